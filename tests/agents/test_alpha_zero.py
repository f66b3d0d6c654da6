"""AlphaZero against its equations, and against perfect play."""

import functools
import time
from typing import NamedTuple

import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given, strategies as st
from saved_learners import SEARCHING, load
from scipy.special import softmax

import sterling as sl
from sterling.comparison.executors import _needs_python
from sterling.compiled import shares_state, threads
from sterling.tree_search.learned_heuristics import learned_policy, learned_values
from sterling.tree_search.root_selection import GumbelRoot, halving_schedule
from sterling.tree_search.tree import PRIOR, TRIES, Q

SMALL = {"function": sl.Network(16), "simulations": 4, "envs": 3, "batch_size": 8, "train_every": 4}


class Race(NamedTuple):
    """Take 1 or 2 stones, and score as many. Whoever leaves a multiple of 4 moves again."""

    stones: int

    def start(self, out, rng):
        out[0], out[1] = self.stones, 0

    def player(self, state):
        return int(state[1])

    def sample(self, state, action, out, rng):
        out[0] = max(state[0] - action - 1, 0)
        out[1] = state[1] if out[0] % 4 == 0 else 1 - state[1]
        return (1 - 2 * state[1]) * (action + 1), out[0] == 0


RACE = sl.Game(Race(9), spaces.MultiDiscrete([10, 2]), 2, discount=0.9)


@functools.cache
def tic_tac_toe():
    agent = sl.AlphaZero(function=sl.Network(128, 64))
    return sl.train(agent, "tic-tac-toe", 120_000, seed=0)


def test_sequential_halving_as_in_the_papers_figure():
    """16 candidates and 200 simulations get 3, 6 and 12 tries, and the last two get the rest."""
    counts = np.bincount(halving_schedule(16, 200))
    assert counts.tolist() == [16] * 3 + [8] * 6 + [4] * 12 + [2] * 28


@given(st.integers(0, 10_000), st.integers(2, 20), st.integers(2, 40))
def test_the_gumbel_policy_is_better_than_its_priors(seed, count, simulations):
    rng = np.random.default_rng(seed)
    priors, q = rng.dirichlet(np.ones(count)), rng.normal(size=count)
    value = rng.normal()
    edges, policy = np.zeros((count, 5)), np.zeros(count)
    edges[:, PRIOR] = priors
    root = GumbelRoot.of(simulations, 1, count)
    root.begin(0, edges, rng)
    sampled = root.scratch[0, :, :2].sum(axis=1).argmax()
    for simulation in range(simulations):
        edge = root.select(0, edges, value, simulation)
        edges[edge, TRIES] += 1
        edges[edge, Q] = q[edge]
    chosen = root.conclude(0, edges, value, policy, rng)

    tried = edges[:, TRIES] > 0
    mean = np.average(q[tried], weights=priors[tried])
    completed = np.where(tried, q, (value + simulations * mean) / (1 + simulations))
    scaled = (completed - completed.min()) / np.ptp(completed)
    sigma = (50 + edges[:, TRIES].max()) * 0.1 * scaled
    assert policy == pytest.approx(softmax(np.log(priors) + sigma), abs=1e-6)
    assert tried.sum() == min(count, simulations, 16)
    assert q[chosen] >= q[sampled]


@pytest.mark.usefixtures("interpreted")
def test_at_a_trace_decay_of_one_the_targets_are_the_movers_returns():
    agent = sl.AlphaZero(
        **SMALL | {"envs": 1, "train_every": 1_000}, trace_decay=1, epsilon=0, opening=0
    )
    learner = sl.train(agent, RACE, episodes=1, seed=0)
    rule = learner._run.rule
    states = [learner.states[s] for s in rule.games.states[: learner.steps]]
    taken = rule.games.rewards[: learner.steps]
    targets = rule.trainer.positions.values[: learner.steps][::-1]
    sides = np.array([1 - 2 * player for _, player in states])
    assert len(set(sides[:-1] * sides[1:])) == 2
    for t, side in enumerate(sides):
        outcome = (0.9 ** np.arange(len(sides) - t)) @ (sides * taken)[t:]
        assert targets[t] == pytest.approx(side * outcome)


@pytest.mark.usefixtures("interpreted")
@pytest.mark.parametrize("variant", ["gumbel", "dirichlet"])
def test_the_result_depends_neither_on_the_cores_nor_on_the_rewards_unit(variant, monkeypatch):
    class Scaled(Race):
        def sample(self, state, action, out, rng):
            reward, ended = super().sample(state, action, out, rng)
            return reward * 2.0**-30, ended

    agent = sl.AlphaZero(**SMALL | {"envs": 34, "train_every": 20}, variant=variant)
    usual = sl.train(agent, RACE, 340, seed=0)
    monkeypatch.setattr(threads, "tasks_ahead", lambda: 1)
    scaled = sl.train(
        agent, sl.Game(Scaled(9), RACE.observation_space, 2, discount=0.9), 340, seed=0
    )
    assert scaled.returns * 2**30 == pytest.approx(usual.returns)
    assert scaled.values * 2**30 == pytest.approx(usual.values, abs=1e-4)
    assert usual.values.any()


@sl.part
class Noted(NamedTuple):
    """A game of one move, whose reward passes through scratch space."""

    note: np.ndarray

    def start(self, out, rng):
        out[0] = 0

    def sample(self, state, action, out, rng):
        self.note[0] = drawn = rng.random()
        time.sleep(1e-4)
        assert self.note[0] == drawn
        return drawn, True


@pytest.mark.usefixtures("interpreted")
def test_two_searches_never_use_the_scratch_space_of_the_rules_at_once():
    rules = Noted(np.zeros(1))
    sl.train(sl.AlphaZero(**SMALL | {"envs": 64}), sl.Simulator(rules, 1, 2), 64, seed=0)
    assert not shares_state(rules, Noted(np.zeros(1)))
    for game in (sl.problems.tic_tac_toe(), sl.problems.connect_four(), sl.problems.othello()):
        assert not shares_state(game.dynamics, game.dynamics)


@pytest.mark.usefixtures("interpreted")
def test_the_value_loss_is_half_the_squared_error_as_in_other_agents():
    class Prize:
        def start(self, out, rng):
            out[0] = 0

        def sample(self, state, action, out, rng):
            return 3.0, True

    agent = sl.AlphaZero(**SMALL | {"step_size": 1e-9})
    learner = sl.train(agent, sl.Simulator(Prize(), 1, 2), 12, seed=0)
    assert learner.diagnostics["value_loss"].mean() == pytest.approx(4.5, rel=1e-3)


@pytest.mark.usefixtures("interpreted")
def test_neither_do_two_runs_of_a_comparison_or_the_threads_of_a3c():
    run = sl.train(sl.A3C(), sl.Simulator(Noted(np.zeros(1)), 1, 2), 100, seed=0)._run
    assert run.agent.helpers_for(run.source) == []
    assert _needs_python(run)


def test_no_line_of_play_beats_the_network_at_tic_tac_toe():
    game, policy = sl.problems.tic_tac_toe(), tic_tac_toe().policy
    seen = set()

    def never_loses(moves, seat):
        position = game.after(moves)
        if position.over:
            return (1 - 2 * seat) * position.score >= 0
        if (key := (seat, *position.observation)) in seen:
            return True
        seen.add(key)
        is_own = position.player == seat
        options = [policy(position.observation, position.mask)] if is_own else position.legal
        return all(never_loses([*moves, move], seat) for move in options)

    assert never_loses([], 0)
    assert never_loses([], 1)


def test_a_search_with_the_learner_has_both_heads_of_its_network():
    learner, game = tic_tac_toe(), sl.problems.tic_tac_toe()
    position = game.after([0, 4])
    task = learner._run.task
    policy = learned_policy(task, learner, as_priors=True)
    assert policy.snapshot.joined(learned_values(task, learner).snapshot).columns == 10

    def priors(observation):
        [logits] = policy.snapshot.table(learner.states.encode_all([observation], "observation"))
        return softmax(np.where(np.array(observation) == 0, logits, -np.inf))

    compiled, called = (
        sl.search(sl.MCTS(priors=p, value=v, simulations=60), game, position, seed=0)
        for p, v in [(learner, learner), (priors, learner.value)]
    )
    assert compiled.visits.tolist() == called.visits.tolist()
    assert compiled.q == pytest.approx(called.q, abs=1e-5, nan_ok=True)


def test_it_solves_a_model_with_costs():
    rng = np.random.default_rng(1)
    P, C = rng.dirichlet(np.full(6, 0.3), (6, 3)), rng.uniform(0, 1_000, (6, 3))
    model = sl.MDP.from_arrays(P, C, 0.8, axes="sas", minimize=True)
    learner = sl.train(sl.AlphaZero(function=sl.Network(16)), model, 40_000, seed=0)
    best = sl.solve(model)
    assert sl.evaluate(learner.policy, model).values == pytest.approx(best.values, rel=0.02)
    assert learner.values == pytest.approx(best.values, rel=0.2)


@pytest.mark.usefixtures("interpreted")
def test_a_learner_plays_without_its_game_but_learns_only_with_it(tmp_path):
    learner = sl.train(sl.AlphaZero(**SMALL), RACE, 60, seed=0)
    learner.save(tmp_path / "race")
    alone = sl.load(tmp_path / "race")
    assert (alone.values == learner.values).all()
    with pytest.raises(sl.SterlingError, match="without the rules"):
        alone.act((9, 0))
    named = spaces.Dict(left=spaces.Discrete(10), mover=spaces.Discrete(2))
    with pytest.raises(sl.SterlingError, match="their spaces differ"):
        sl.load(tmp_path / "race", problem=sl.Game(Race(9), named, 2))
    resumed = sl.load(tmp_path / "race", problem=RACE).train(60)
    assert (resumed.values == learner.train(60).values).all()


def test_it_refuses_what_it_cannot_search():
    import gymnasium

    for problem in (gymnasium.make("CartPole-v1"), "tiger", "testbed"):
        with pytest.raises(sl.SterlingError, match="needs a game, a simulator or a model"):
            sl.train(sl.AlphaZero(), problem, 1)
    with pytest.raises(sl.SterlingError, match="finite action space"):
        sl.train(sl.AlphaZero(), "Pendulum-v1", 1)


def test_the_saved_learner_has_the_values_that_it_had_and_trains_on():
    learner, expected = load("alpha-zero", 2), SEARCHING["alpha-zero"]
    game = sl.problems.tic_tac_toe()
    observations = [game.after(moves).observation for moves in expected["moves"]]
    assert list(map(learner.value, observations)) == pytest.approx(expected["values"], rel=1e-4)
    learner.train(40)
    assert list(map(learner.value, observations)) != pytest.approx(expected["values"], rel=1e-4)
