"""TreeStrap, TD-root and TD-leaf, against plain recursion and exact values."""

import math

import gymnasium
import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from saved_learners import SEARCHING, load
from tiny_games import STONES, pile

import sterling as sl
from sterling.agents.self_play import tree_strap
from sterling.agents.self_play.tree_strap import VARIANTS

START = STONES, 0
STEP_SIZE = 0.3


def minimax(rules, v, discount, state, depth):
    """The mover's value, the principal variation's leaf, and the derivative by that's value."""
    if depth == 0:
        return v[state], state, 1.0
    return max(line(rules, v, discount, state, m, depth) for m in rules.moves(state))


def line(rules, v, discount, state, move, depth):
    after, reward, turn = rules.after(state, move)
    if turn == 0:
        return reward, after, 0.0
    value, leaf, weight = minimax(rules, v, discount, after, depth - 1)
    return reward + turn * discount * value, leaf, turn * discount * weight


def alpha_beta(rules, v, discount, state, depth, nodes, alpha=-math.inf, beta=math.inf, root=True):
    """It lists each interior node as (state, value, whether at least that, whether at most)."""
    if depth == 0:
        return v[state]
    best = -math.inf
    for move in rules.moves(state):
        after, q, turn = rules.after(state, move)
        if turn:
            ends = (-math.inf, math.inf) if root else (max(alpha, best), beta)
            low, high = sorted((end - q) / (turn * discount) for end in ends)
            below = alpha_beta(rules, v, discount, after, depth - 1, nodes, low, high, False)
            q += turn * discount * below
        best = max(best, q)
        if best >= beta:
            break
    exact, _, _ = minimax(rules, v, discount, state, depth)
    assert best <= alpha or exact >= best - 1e-9
    assert best >= beta or exact <= best + 1e-9
    nodes.append((state, best, best > alpha, best < beta))
    return best


def update(variant, rules, v, discount, state, move, depth, moves_left):
    now = min(depth, moves_left)
    if variant == "treestrap":
        alpha_beta(rules, v, discount, state, now, nodes := [])
        for y, value, at_least, at_most in nodes:
            if (at_least and v[y] < value) or (at_most and v[y] > value):
                v[y] += STEP_SIZE * (value - v[y])
        return
    value, leaf, weight = line(rules, v, discount, state, move, now)
    if value < minimax(rules, v, discount, state, now)[0]:
        return
    after, target, turn = rules.after(state, move)
    if turn:
        ahead, _, _ = minimax(rules, v, discount, after, min(depth, moves_left - 1))
        target += turn * discount * ahead
    if variant == "td_root":
        v[state] += STEP_SIZE * (target - v[state])
    else:
        v[leaf] += STEP_SIZE * (target - value) * weight


@pytest.mark.parametrize("variant", VARIANTS)
@settings(max_examples=20)
@given(
    seed=st.integers(0, 2**32),
    depth=st.integers(1, 5),
    discount=st.sampled_from([1.0, 0.8]),
    limit=st.sampled_from([3, 100]),
)
def test_updates_match_plain_recursion(variant, seed, depth, discount, limit):
    game = pile(seed, discount=discount, max_episode_steps=limit)
    v = np.random.default_rng(seed + 1).normal(size=(STONES + 1, 2))
    agent = sl.TreeStrap(
        variant=variant, depth=depth, step_size=STEP_SIZE, epsilon=0.3, initial_value=v.flatten()
    )
    learner = sl.train(agent, game, 0, seed=seed)
    state, moves_left = START, limit
    for _ in range(12):
        move = int(learner.train(1)._run.source.steps.action[0])
        update(variant, game.dynamics, v, discount, state, move, depth, moves_left)
        assert learner.values == pytest.approx(v.ravel(), abs=1e-9)
        state, _, turn = game.dynamics.after(state, move)
        moves_left -= 1
        if turn == 0 or moves_left == 0:
            state, moves_left = START, limit


@pytest.mark.parametrize("opponent", [None, "random"])
def test_it_finds_the_minimax_value_whoever_it_plays(opponent):
    game = pile()
    learner = sl.train(sl.TreeStrap(step_size=1, epsilon=1), game, 150, seed=0, opponent=opponent)
    exact = sl.search(sl.AlphaBeta(), game)
    assert learner.value(START) == pytest.approx(exact.value)
    choice = learner.policy.search(game.after())
    assert (choice.action, choice.value) == (exact.action, pytest.approx(exact.value))
    assert {"search_loss", "updates", "value_loss", "epsilon"} <= set(learner.diagnostics)


@pytest.mark.usefixtures("interpreted")
def test_on_a_model_it_finds_the_optimum_and_its_policy_can_be_judged():
    model = sl.problems.forest()
    best = sl.solve(model)
    learner = sl.train(sl.TreeStrap(step_size=1), model, 200, seed=0, keep_best=200)
    assert learner.values == pytest.approx(best.values, rel=1e-3)
    assert learner.evaluations[200] == pytest.approx(best.start_value)


def test_several_outcomes_are_drawn_only_where_there_is_chance():
    def after_one_search(slip):
        game = pile(slip=slip)
        agent = sl.TreeStrap(depth=1, samples=2_000, step_size=1)
        learner = sl.train(agent, game, 1, seed=0)
        pays = game.dynamics.pays[START]
        expected = max(slip * pays[0] + (1 - slip) * pays)
        assert learner.value(START) == pytest.approx(expected, abs=0.05)
        return learner._run.rule.scratch_search.samples

    assert (after_one_search(0.0), after_one_search(0.5)) == (1, 2_000)


@pytest.mark.usefixtures("interpreted")
def test_td_leaf_follows_each_outcome_as_often_as_it_happens():
    """From state 0, the error is 1 whatever happens, and the leaf is the next state."""
    chances = {1: 0.2, 2: 0.5, 3: 0.3}

    def outcomes(state, action):
        if state == 0:
            return [(p, after, 0) for after, p in chances.items()]
        return [(1, state, 1, True)]

    model = sl.MDP.from_function(outcomes, [0], 0, 1)
    agent = sl.TreeStrap(variant="td_leaf", depth=1, step_size=1e-9)
    learner = sl.train(agent, model, episodes=600, seed=0)
    shares = {state: learner.value(state) / 600e-9 for state in chances}
    assert shares == pytest.approx(chances, abs=0.06)


def test_a_search_with_too_many_nodes_teaches_the_last_and_the_root(monkeypatch):
    monkeypatch.setattr(tree_strap, "_MOST_NODES", 2)
    game = pile()
    learner = sl.train(sl.TreeStrap(depth=STONES, step_size=1), game, 1, seed=0)
    assert np.count_nonzero(learner.values) == 2
    assert learner.value(START) == pytest.approx(sl.search(sl.AlphaBeta(), game).value)


@pytest.mark.usefixtures("interpreted")
@pytest.mark.parametrize("variant", VARIANTS)
def test_a_learner_loads_without_its_game_and_goes_on_with_it(variant, tmp_path):
    game, path = pile(slip=0.2), tmp_path / "learner"
    agent = sl.TreeStrap(variant=variant, samples=2)
    learner = sl.train(agent, game, 21, seed=0, checkpoint=path)
    alone = sl.load(path)
    assert alone.values.any()
    assert (alone.values == learner.values).all()
    with pytest.raises(sl.SterlingError, match="problem="):
        _ = alone.policy
    with pytest.raises(sl.SterlingError, match="cannot learn live"):
        alone.act(START)
    assert (sl.load(path, problem=game).train(9).values == learner.train(9).values).all()


@pytest.mark.usefixtures("interpreted")
@pytest.mark.usefixtures("interpreted")
def test_its_policy_says_why_it_cannot_be_saved(tmp_path):
    learner = sl.train(sl.TreeStrap(depth=1), "student", 1, seed=0)
    with pytest.raises(sl.SterlingError, match="save the learner"):
        learner.policy.save(tmp_path / "policy.csv")


def test_the_saved_learner_has_the_values_that_it_had_and_trains_on():
    learner, expected = load("tree-strap", 2), SEARCHING["tree-strap"]
    game = sl.problems.connect_four()
    observations = [game.after(moves).observation for moves in expected["moves"]]
    assert list(map(learner.value, observations)) == pytest.approx(expected["values"], rel=1e-4)
    learner.train(3)
    assert list(map(learner.value, observations)) != pytest.approx(expected["values"], rel=1e-4)


@pytest.mark.parametrize(
    ("problem", "options", "words"),
    [
        (lambda: gymnasium.make("CartPole-v1"), {}, "Give a game, a model or a Simulator"),
        ("tiger", {}, "searches from the true state"),
        ("forest", {"samples": 3}, "samples=3, because it follows every outcome"),
        ("forest", {"variant": "leaf"}, "variant"),
        ("forest", {"depth": 0}, "depth"),
    ],
)
def test_refusals(problem, options, words):
    with pytest.raises(sl.SterlingError, match=words):
        sl.train(sl.TreeStrap(**options), problem, 1)
