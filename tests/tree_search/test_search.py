"""Planners against exact values, on models, games and envs."""

import functools
import threading
from typing import NamedTuple

import gymnasium
import numpy as np
import pytest
from envs import Scripted
from hypothesis import given, settings, strategies as st

import sterling as sl
from sterling.compiled import kernel
from sterling.compiled.arithmetic import mixed

TIC_TAC_TOE, CONNECT_FOUR = sl.problems.tic_tac_toe(), sl.problems.connect_four()


def random_model(seed, scale=1.0, **options):
    rng = np.random.default_rng(seed)
    P, R = rng.dirichlet(np.full(8, 0.2), (8, 3)), scale * rng.normal(size=(8, 3))
    return sl.MDP.from_arrays(P, R, 0.9, axes="sas", **options)


@settings(max_examples=15)
@given(seed=st.integers(0, 999), depth=st.integers(1, 3), minimize=st.booleans())
def test_forward_search_is_backward_induction(seed, depth, minimize):
    model, final = random_model(seed, minimize=minimize), np.arange(8.0)
    exact = sl.solve(model, horizon=depth, terminal_values=final)
    for planner in (sl.ForwardSearch, sl.AlphaBeta):
        choice = sl.search(planner(depth=depth, value=final), model, 3)
        assert choice.value == pytest.approx(exact.values[0, 3])
        assert choice.action == exact.policy(3, step=0)


@pytest.mark.parametrize("scale", [1e-4, 1e4])
def test_mcts_is_nearly_optimal_on_random_models_at_any_scale(scale):
    good = 0
    for seed in range(60):
        exact = sl.solve(model := random_model(seed, scale))
        action = sl.search(sl.MCTS(simulations=10_000), model, 0, seed=seed).action
        good += exact.values[0] - exact.q[0, action] <= 0.01 * np.ptp(exact.q)
    assert good >= 57


def test_simple_monte_carlo_search_finds_the_rollout_policys_values():
    model, policy = sl.problems.student(), "random"
    choice = sl.search(sl.MonteCarloSearch(simulations=40_000, rollout=policy), model, "C3", seed=0)
    assert choice.to_frame().set_index("action")["q"].to_dict() == pytest.approx(
        {"study": 10, "pub": 4.769231}, abs=0.2
    )
    best = sl.search(
        sl.MonteCarloSearch(simulations=4_000, rollout=sl.solve(model)), model, "C3", seed=0
    )
    assert sorted(best.to_frame()["q"]) == pytest.approx([9.4, 10], abs=0.15)


def test_a_value_function_and_priors_guide_the_tree():
    exact = sl.solve(model := sl.problems.dyna_maze())
    assert sl.evaluate(sl.MCTS(simulations=20, value=exact), model, seed=0).value == pytest.approx(
        exact.start_value
    )
    planner = sl.MCTS(simulations=500, depth=3, priors=lambda cell: [0.1, 0.1, 0.1, 0.7])
    assert sl.search(planner, model, seed=0).visits / 500 == pytest.approx(
        [0.1, 0.1, 0.1, 0.7], abs=0.02
    )


def test_a_search_overrules_the_priors_of_a_greedy_learner():
    model = sl.problems.forest()
    exact = sl.solve(model)
    myopic = sl.train(sl.QLearning(), model, steps=2_000, discount=0, seed=0)
    assert myopic.policy(1) != exact.policy(1)
    assert sl.search(sl.MCTS(priors=myopic), model, 1, seed=0).action == exact.policy(1)


def test_half_of_a_deterministic_prior_is_spread_evenly():
    planner = sl.MCTS(simulations=800, depth=3, priors=lambda cell: [0, 0, 0, 1])
    visits = sl.search(planner, sl.problems.dyna_maze(), seed=0).visits
    assert visits / 800 == pytest.approx([1 / 8, 1 / 8, 1 / 8, 5 / 8], abs=0.02)


def test_td_search_finds_the_optimal_action():
    model = sl.problems.student()
    choice = sl.search(
        sl.TDSearch(simulations=5_000, epsilon=0.02, step_size=0.05), model, "FB", seed=0
    )
    assert (choice.action, choice.value) == ("quit", pytest.approx(6, abs=1))


def test_alpha_beta_solves_tic_tac_toe_in_fewer_steps():
    full, pruned = (
        sl.search(planner(), TIC_TAC_TOE) for planner in (sl.ForwardSearch, sl.AlphaBeta)
    )
    assert (full.simulations, full.exact) == (549_945, True)
    assert pruned.simulations < full.simulations / 10
    assert (full.q == 0).all()
    assert (pruned.q == 0).all()
    replies = [sl.search(sl.AlphaBeta(), TIC_TAC_TOE, TIC_TAC_TOE.after([x])).q for x in (0, 4)]
    assert [np.flatnonzero(q == 0).tolist() for q in replies] == [[4], [0, 2, 6, 8]]


def test_mcts_never_loses_tic_tac_toe_to_perfect_play():
    rng, exact = np.random.default_rng(0), sl.Searcher(sl.AlphaBeta(), TIC_TAC_TOE)
    for game in range(100):
        position, searcher = (
            TIC_TAC_TOE.after(),
            sl.Searcher(sl.MCTS(simulations=10_000), TIC_TAC_TOE, game),
        )
        while not position.over:
            q = exact.search(position).q
            perfect = int(rng.choice(np.flatnonzero(q == q.max())))
            position.play(searcher(position) if position.player == game % 2 else perfect)
        assert position.score == 0


def test_a_tree_that_was_cut_off_is_not_kept():
    moves = {"a": {"x": ("b", 0)}, "b": {"x": ("c", 1), "y": ("d", 0)}}
    moves |= {"c": {"x": ("end", -1.5)}, "d": {"x": ("end", 0)}, "end": {}}
    model = sl.MDP.from_function(lambda s, a: [(1, *moves[s][a])], moves.get, "a", 1)
    assert sl.evaluate(sl.MCTS(simulations=300, depth=2), model, seed=0).value == 0


def test_the_subtree_is_kept_between_moves():
    searcher = sl.Searcher(sl.MCTS(simulations=3_000), CONNECT_FOUR, seed=0)
    position = CONNECT_FOUR.after()
    for _ in range(6):
        choice = searcher.search(position)
        assert choice.simulations == 3_000
        assert choice.visits.sum() > 3_000 or not position.moves
        position.play(choice.action)


@settings(max_examples=30)
@given(seed=st.integers(0, 9_999))
def test_the_rules_of_connect_four(seed):
    rng, position, board = (
        np.random.default_rng(seed),
        CONNECT_FOUR.after(),
        np.zeros((12, 13), int),
    )
    while not position.over:
        side, column = 1 - 2 * position.player, int(rng.choice(position.legal))
        assert position.legal == np.flatnonzero(board[3, 3:10] == 0).tolist()
        assert (position.observation == side * board[3:9, 3:10]).all()
        board[row := 8 - np.count_nonzero(board[:, column + 3]), column + 3] = side
        position.play(column)
        reach = np.arange(-3, 4)
        lines = [
            board[row + i * reach, column + 3 + j * reach]
            for i, j in [(0, 1), (1, 0), (1, 1), (1, -1)]
        ]
        won = any((np.convolve(line, np.ones(4)) == 4 * side).any() for line in lines)
        assert (position.over, position.score) == (won or len(position.moves) == 42, side * won)


class Again(NamedTuple):
    """Take 1 or 2 from a pile, and move again after taking 2. Whoever takes the last one loses."""

    pile: int

    def start(self, out, rng):
        out[:] = self.pile, 0

    def player(self, state):
        return int(state[1])

    def actions(self, state, out):
        out[:] = 1, 2
        return min(int(state[0]), 2)

    def sample(self, state, taken, out, rng):
        out[:] = state[0] - taken, state[1] if taken == 2 else 1 - state[1]
        return (2 * state[1] - 1) * (out[0] == 0), out[0] == 0


@functools.cache
def worth(pile, taken):
    left = pile - taken
    return -1 if left == 0 else (2 * taken - 3) * max(worth(left, n) for n in (1, 2) if n <= left)


@pytest.mark.parametrize("moves", [[], [1]], ids=["first seat", "second seat"])
def test_values_follow_the_player_to_move(moves):
    spaces = gymnasium.spaces.MultiDiscrete([7, 2]), gymnasium.spaces.Discrete(2, start=1)
    game, pile = sl.Game(Again(5), *spaces), 5 - len(moves)
    exact = [worth(pile, 1), worth(pile, 2)]
    assert sl.search(sl.AlphaBeta(), game, game.after(moves)).q.tolist() == exact
    for planner in (sl.MCTS(simulations=300), sl.TDSearch(simulations=300)):
        assert worth(pile, sl.search(planner, game, game.after(moves), seed=0).action) == max(exact)
    learner = sl.train(sl.QLearning(), game, 1_500, seed=0)
    assert learner.q[2 * pile + len(moves)] == pytest.approx(exact, abs=0.1)


def test_self_play_learns_tic_tac_toe():
    learner = sl.train(sl.QLearning(), TIC_TAC_TOE, 1e6, seed=0)
    assert sl.play(TIC_TAC_TOE, learner, "random", 200, seed=0).losses == 0
    assert sl.play(TIC_TAC_TOE, sl.AlphaBeta(), learner, 2).draws == 2
    assert learner.returns[:300].mean() == pytest.approx(0.584921 - 0.288095, abs=0.15)


def gamble():
    def answer(env, action):
        return 0, env.np_random.choice([-1.0, 1.0]) if action else 0.2, True, False, {}

    return Scripted(answer)


@pytest.mark.parametrize("planner", [sl.MCTS(simulations=400), sl.ForwardSearch(samples=200)])
def test_copies_of_an_env_cannot_see_the_future(planner):
    for seed in range(4):
        (env := gamble()).reset(seed=seed)
        assert sl.search(planner, env, seed=seed).action == 0
        assert env.taken == []


def test_a_planner_is_a_policy_on_simulators_and_envs():
    assert (
        sl.evaluate(sl.MCTS(simulations=100), "CartPole-v1", 2, seed=0, max_episode_steps=150).value
        == 150
    )
    lake = gymnasium.make("FrozenLake-v1", desc=["SF", "HG"], is_slippery=False)
    assert sl.evaluate(sl.ForwardSearch(depth=2), lake, 2, seed=0).value == 1


def test_a_budget_in_seconds_and_continuous_actions():
    planner = sl.ForwardSearch(seconds=0.05)
    choice = sl.search(planner, "Pendulum-v1", [0.2, 0], actions=[-2, 0, 2])
    assert choice.action == -2
    assert choice.depth >= 2


def own_dice():
    """An env whose luck comes from a generator of its own."""

    def answer(env, action):
        return 0, env.dice.random(), True, False, {}

    env = Scripted(answer)
    env.dice = np.random.default_rng(0)
    return env


@pytest.mark.parametrize(
    ("planner", "problem"),
    [(sl.MCTS, "tiger"), (sl.MCTS, own_dice), (sl.TDSearch, own_dice)],
)
def test_a_seeded_search_does_not_depend_on_the_clock(planner, problem, monkeypatch):
    usual = sl.search(planner(simulations=100), problem, seed=0)
    monkeypatch.setattr("sterling.tree_search.planner._CHUNK_SECONDS", 0)
    on_a_slow_machine = sl.search(planner(simulations=100), problem, seed=0)
    assert on_a_slow_machine.q.tolist() == usual.q.tolist()


def locked():
    (env := gamble()).lock = threading.Lock()
    env.reset()
    return env


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: sl.search(sl.MCTS(), "student", "nowhere"), "Unknown state"),
        (lambda: sl.search(sl.MCTS(), "gambler", 100), "is over"),
        (lambda: sl.search(sl.MCTS(), TIC_TAC_TOE, TIC_TAC_TOE.after([0, 3, 1, 4, 2])), "is over"),
        (lambda: sl.search(sl.MCTS(), TIC_TAC_TOE, [0, 1, 0]), "game.after"),
        (lambda: sl.search(sl.MCTS(max_nodes=50), CONNECT_FOUR), "max_nodes=50"),
        (lambda: sl.search(sl.MCTS(max_nodes=1), CONNECT_FOUR), "max_nodes=1"),
        (lambda: sl.search(sl.MCTS(), "CartPole-v1", [50, 0, 0, 0]), "Unknown state"),
        (lambda: sl.search(sl.MCTS(), locked()), "cannot be copied"),
        (lambda: sl.search(sl.MCTS(), gymnasium.make("CartPole-v1")), "Reset it"),
        (lambda: sl.search(sl.MCTS(), "Pendulum-v1"), "actions="),
        (lambda: sl.search(sl.MCTS(), "testbed"), "Search needs"),
        (lambda: sl.search(sl.QLearning(), "student"), "such as MCTS"),
        (lambda: TIC_TAC_TOE.after([4, 4]), "not a legal move"),
        (lambda: sl.play(TIC_TAC_TOE, lambda board: 0, "random"), "not a legal move"),
        (lambda: sl.MCTS(seconds=0), "seconds"),
    ],
)
def test_bad_input(make, message):
    with pytest.raises(sl.SterlingError, match=message):
        make()


@kernel
def _hashed(key, bits):
    return mixed(mixed(1, key), bits)


@given(st.integers(0, 2**63 - 1), st.integers(-(2**63), 2**63 - 1))
def test_a_hash_is_the_same_compiled_or_not(key, bits):
    assert _hashed(key, bits) == mixed(mixed(1, key), bits)


class Delay(NamedTuple):
    """Player 0's first move picks how many forced moves follow. It then gets `score`."""

    lengths: tuple[int, ...]
    score: float

    def start(self, out, rng):
        out[0], out[1] = 0, 0

    def player(self, state):
        return int(state[1] % 2)

    def actions(self, state, out):
        count = 1 if state[1] else len(self.lengths)
        out[:count] = range(count)
        return count

    def sample(self, state, move, out, rng):
        out[0] = state[0] - 1 if state[1] else self.lengths[move]
        out[1] = state[1] + 1
        return self.score * (out[0] == 0), out[0] == 0


@pytest.mark.parametrize("planner", [sl.ForwardSearch, sl.AlphaBeta])
@pytest.mark.parametrize("simulations", [None, 1_000])
@pytest.mark.parametrize(("score", "move"), [(1, 1), (-1, 2), (0, 0)])
def test_forward_search_wins_soon_and_loses_late(planner, simulations, score, move):
    lengths = (3, 0, 6, 5, 1)
    game = sl.Game(Delay(lengths, score), gymnasium.spaces.MultiDiscrete([8, 8]), 5)
    choice = sl.search(planner(simulations=simulations), game, game.after())
    assert choice.action == move
    assert (choice.q == score).all()
    if simulations is None:
        assert choice.simulations == sum(lengths) + len(lengths)
