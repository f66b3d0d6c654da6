"""The default policy gradients on a table keep exploring, whatever the scale of the rewards."""

import numpy as np
import pytest
from scipy import special

import sterling as sl

AGENTS = [sl.Reinforce(), sl.ActorCritic(), sl.A2C(), sl.PPO()]


def name_of(agent):
    return type(agent).__name__


def two_arms(gap, noise=0, actions=2):
    """Of the two available actions, the first pays `gap` more. A coin adds or takes `noise`."""
    rewards = np.full((2, actions, 2), [noise, -noise], float)
    rewards[:, 0] += gap
    moves = np.full((2, actions, 2), 0.5)
    available = np.tile(np.arange(actions) < 2, (2, 1))
    return sl.MDP.from_arrays(moves, rewards, 0.0, axes="sas", available=available)


@pytest.mark.parametrize("agent", [*AGENTS, sl.MonteCarloControl()], ids=name_of)
def test_the_goal_of_the_cliff_is_found(agent):
    model = sl.MDP.from_gymnasium("CliffWalking-v1", discount=0.99)
    policy = sl.train(agent, model, 600_000, seed=0).policy.greedy()
    along_the_far_edge = -100 * (1 - 0.99**17)
    assert sl.evaluate(policy, model).value > along_the_far_edge - 1e-6


@pytest.mark.parametrize("agent", AGENTS, ids=name_of)
def test_a_table_does_not_depend_on_the_scale_of_rewards(agent):
    def weights(scale):
        rng = np.random.default_rng(0)
        moves, rewards = rng.dirichlet(np.ones(4), (4, 3)), rng.normal(size=(4, 3))
        model = sl.MDP.from_arrays(moves, scale * rewards, 0.8, axes="sas")
        return sl.train(agent, model, 5_000, seed=0).weights

    assert np.ptp(weights(1)) > 0.1
    for scale in 2.0**-20, 2.0**20:
        assert weights(scale) == pytest.approx(weights(1), abs=1e-4)


@pytest.mark.parametrize("actions", [2, 5])
def test_the_entropy_follows_its_target_over_the_available_actions(actions):
    frame = sl.train(sl.A2C(), two_arms(0.3, 1, actions), 60_000, seed=0).diagnostics
    late = frame[frame.index > 30_000]
    target = 0.9 * np.log(2) * (20_000 / (20_000 + late.index.to_numpy())) ** 2
    assert late["entropy"].mean() == pytest.approx(target.mean(), rel=0.5)
    assert late["temperature"].between(1e-3, 1).all()


def test_an_entropy_weight_that_is_given_to_a2c_is_in_the_unit_of_the_rewards():
    """The policy that maximizes r + c H is the softmax of r / c."""
    learner = sl.train(sl.A2C(entropy=20), two_arms(30), 300_000, seed=0)
    assert learner.policy.probabilities(0) == pytest.approx(special.softmax([1.5, 0]), abs=0.02)
    assert "temperature" not in learner.diagnostics


def test_the_threads_of_a3c_share_the_weight():
    leader = sl.train(sl.A3C(threads=2), "forest", 0, seed=0)._run
    helper = type(leader)(leader.agent, leader.source.another(), None, 1, None, leader)
    assert helper.rule.entropy.learned is leader.rule.entropy.learned
