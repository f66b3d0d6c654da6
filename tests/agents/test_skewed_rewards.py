"""Default exploration finds rare prizes, and does not depend on the rewards' scale or offset."""

import math

import numpy as np
import pytest

import sterling as sl
from sterling.agents.model_based.sparse_model import SparseModel
from sterling.policies.distributions import ActionMasks

UNITS = [(1e-6, 0), (1e5, 0), (1, 1e3), (0.01, -70)]
"""Scales and offsets."""

SKEWED = {
    "a rare prize": [{1: 1}, {40: 0.08, 0: 0.92}],
    "a rare prize after a coin": [{1: 0.5, 0: 0.5}, {25: 0.08, 0: 0.92}],
    "a rare prize under noise": [{0.9: 0.5, 1.1: 0.5}, {30: 0.1, -0.1: 0.45, 0.1: 0.45}],
    "a rare loss": [{-3: 1}, {-20: 0.08, 0: 0.92}],
}
"""The probabilities of each arm's amounts. Arm 1 is the better."""


def lottery(arms, scale=1, offset=0, depth=0):
    """The arms are `depth` steps away by action 1. On the way, action 0 pays as arm 0 does."""

    def outcomes(level, action):
        if level < depth and action == 1:
            return [(1, level + 1, 0, False)]
        return [(p, level, scale * amount + offset, True) for amount, p in arms[action].items()]

    return sl.MDP.from_function(outcomes, range(len(arms)), start=0, discount=1)


def random_arms(seed):
    rng = np.random.default_rng(seed)
    return [dict(zip(rng.lognormal(0, 2, 3), rng.dirichlet([3, 2, 1]), strict=True)) for _ in "abc"]


@pytest.mark.parametrize("name", SKEWED)
@pytest.mark.parametrize("agent", [sl.UCB(), sl.ThompsonSampling()], ids=repr)
def test_a_bandit_agent_prefers_the_better_of_skewed_arms(agent, name):
    model = lottery(SKEWED[name])
    assert sum(sl.train(agent, model, 5_000, seed=seed).policy(0) for seed in range(30)) >= 29


@pytest.mark.parametrize("depth", [0, 1])
@pytest.mark.parametrize("name", SKEWED)
def test_mcts_prefers_the_better_of_skewed_arms(name, depth):
    model = lottery(SKEWED[name], depth=depth)
    planner = sl.MCTS(simulations=3_000)
    assert sum(sl.search(planner, model, 0, seed=seed).action for seed in range(30)) >= 28


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("agent", [sl.UCB(), sl.ThompsonSampling()], ids=repr)
def test_a_bandit_agent_pulls_the_same_arms_in_any_units(agent, seed):
    arms = random_arms(seed) if seed else [{3: 1}, {3: 0.2, 7: 0.8}]
    usual = sl.train(agent, lottery(arms), 500, seed=seed).returns
    for scale, offset in UNITS:
        rewards = sl.train(agent, lottery(arms, scale, offset), 500, seed=seed).returns
        assert (rewards - offset) / scale == pytest.approx(usual)


@pytest.mark.parametrize("seed", range(4))
def test_mcts_tries_the_same_actions_in_any_units(seed):
    arms = random_arms(seed)
    usual = sl.search(sl.MCTS(), lottery(arms), 0, seed=seed)
    for scale, offset in UNITS:
        choice = sl.search(sl.MCTS(), lottery(arms, scale, offset), 0, seed=seed)
        assert (choice.action, choice.visits.tolist()) == (usual.action, usual.visits.tolist())


@pytest.mark.parametrize("seed", range(4))
def test_posterior_sampling_takes_the_same_steps_in_any_units(seed):
    rng = np.random.default_rng(seed)
    P = rng.dirichlet(np.full(5, 0.3), (5, 2))
    R = rng.normal(size=(5, 2))

    def mean_rewards(scale, offset):
        model = sl.MDP.from_arrays(P, scale * R + offset, 0.9, axes="sas")
        learner = sl.train(sl.PosteriorSampling(), model, 1_000, seed=seed, max_episode_steps=50)
        return (learner.returns / 50 - offset) / scale

    usual = mean_rewards(1, 0)
    for scale, offset in UNITS:
        assert mean_rewards(scale, offset) == pytest.approx(usual, abs=1e-6)


@pytest.mark.parametrize("seed", range(3))
def test_posterior_sampling_takes_the_same_steps_in_any_units_if_episodes_have_one_length(seed):
    rng = np.random.default_rng(seed)
    next_columns = rng.integers(3, size=(4, 3, 2))
    rewards = rng.normal(size=(4, 3, 2))

    def returns(scale, offset):
        def outcomes(cell, action):
            row, _ = cell
            next_cell = min(row + 1, 3), int(next_columns[cell][action])
            return [(1, next_cell, scale * rewards[cell][action] + offset, row == 3)]

        model = sl.MDP.from_function(outcomes, range(2), start=(0, 0), discount=0.9)
        return (
            sl.train(sl.PosteriorSampling(), model, 800, seed=seed).returns - 4 * offset
        ) / scale

    usual = returns(1, 0)
    for scale, offset in UNITS:
        assert returns(scale, offset) == pytest.approx(usual, abs=1e-6)


@pytest.mark.parametrize("prize", [1e-3, 1e3])
def test_posterior_sampling_opens_a_combination_lock(prize):
    """Each right digit costs a little, and a wrong one ends the episode. Luck needs 3^12 tries."""
    code = np.random.default_rng(0).integers(3, size=12)

    def outcomes(place, digit):
        if digit != code[place]:
            return [(1, place, 0, True)]
        if place == len(code) - 1:
            return [(1, place, prize, True)]
        return [(1, place + 1, -prize / 1_000, False)]

    model = sl.MDP.from_function(outcomes, range(3), start=0, discount=0.99)
    for seed in range(3):
        learner = sl.train(sl.PosteriorSampling(), model, episodes=5_000, seed=seed)
        assert learner.returns[-500:].mean() > 0.9 * prize


def test_a_sparse_model_has_the_values_of_its_mdp():
    rng = np.random.default_rng(0)
    weights = rng.random((3, 2, 3))
    model = SparseModel.empty(3, 2, most_outcomes=3)
    model.rewards[:] = rng.normal(size=(3, 2))
    for state, action in np.ndindex(3, 2):
        pair = model.begin(state, action)
        for next_state in range(3):
            model.add(pair, next_state, weights[state, action, next_state])
        model.end(pair)
    q = np.zeros((3, 2))
    model.value_iteration(ActionMasks.of(np.ones((3, 2), bool)), 0.5, 1e-9, q, np.zeros(3))
    P = weights / weights.sum(axis=2, keepdims=True)
    exact = sl.solve(sl.MDP.from_arrays(P, model.rewards, 0.5, axes="sas"))
    assert q == pytest.approx(exact.q, abs=1e-5)


@pytest.mark.parametrize(
    ("agent", "fewest", "most"),
    [
        (sl.UCB(), 141, 142),
        (sl.ThompsonSampling(), 110, 170),
        (sl.UCB(exploration=1, forced_exploration=True), 141, 142),
        (sl.UCB(forced_exploration=False), 16, 19),
        (sl.UCB(variant="ucb1"), 16, 19),
        (sl.UCB(exploration=math.sqrt(2)), 16, 19),
        (sl.ThompsonSampling(forced_exploration=False), 1, 10),
    ],
    ids=repr,
)
def test_the_pulls_of_an_arm_that_never_pays(agent, fewest, most):
    """Forced, they are √(4 t / K). UCB1's are just under 2 ln t."""
    rewards = sl.train(agent, lottery([{0: 1}, {1: 1}]), 10_000, seed=0).returns
    assert fewest <= (rewards == 0).sum() <= most


def test_default_ucb_is_ucb1_on_a_bernoulli_bandit():
    coins = sl.Bandit.bernoulli([0.9, 0.5, 0.01])
    default, ucb1 = (
        sl.train(agent, coins, 2_000, seed=0) for agent in (sl.UCB(), sl.UCB(variant="ucb1"))
    )
    assert (default.regret == ucb1.regret).all()


def test_mcts_forces_no_tries_if_exploration_is_given():
    model = lottery([{0: 1}, {1: 1}])
    assert sl.search(sl.MCTS(), model, 0, seed=0).visits[0] == 200
    assert sl.search(sl.MCTS(exploration=math.sqrt(2)), model, 0, seed=0).visits[0] < 5


def test_a_forced_decision_has_its_probability_while_an_arm_is_untried():
    live = sl.Learner(sl.ThompsonSampling(), 1, 3, seed=0)
    for arm, reward in [(0, 5), (1, 6), (1, 7)]:
        live.record(None, arm, reward)
    decisions = [live.decide() for _ in range(10_000)]
    for arm, probability in {each.action: each.probability for each in decisions}.items():
        share = np.mean([each.action == arm for each in decisions])
        assert share == pytest.approx(probability, abs=0.02)
