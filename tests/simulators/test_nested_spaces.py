"""Observations and actions that are a Dict or a Tuple."""

import numpy as np
import pytest
from envs import Scripted
from gymnasium import spaces
from gymnasium.vector.utils import concatenate, create_empty_array

import sterling as sl

pytestmark = pytest.mark.usefixtures("interpreted")

PAIR = spaces.Box(-1, 1, (2,))


@pytest.mark.parametrize(
    "wrong", [{"mode": 0}, {"mode": 4}, {"dials": np.array([2, 0])}, {"dials": np.array([0, -1])}]
)
def test_an_integer_outside_its_entry_is_not_taken_for_another(wrong):
    space = spaces.Dict(
        x=PAIR, mode=spaces.Discrete(3, start=1), dials=spaces.MultiDiscrete([2, 2])
    )
    right = {"x": np.zeros(2), "mode": 3, "dials": np.array([1, 1])}
    learner = sl.Learner(sl.DQN(function=sl.Network(2)), space, 2, seed=0)
    learner.act(right)
    with pytest.raises(sl.SterlingError, match="not a finite value"):
        learner.observe(0, right | wrong, False, False)


def showing(entry, keys):
    space = spaces.Dict([(key, entry) for key in keys], seed=0)
    return Scripted(lambda env, action: (space.sample(), 1, True, False, {}), space.sample(), space)


@pytest.mark.parametrize("entry", [PAIR, spaces.Discrete(2)])
@pytest.mark.parametrize("keys", ["ba", "ac"])
def test_a_policy_refuses_an_env_whose_entries_it_would_mistake(entry, keys):
    agent = sl.QLearning(function=sl.Network(2) if entry is PAIR else None)
    policy = sl.train(agent, showing(entry, "ab"), steps=1, seed=0).policy
    assert sl.evaluate(policy, showing(entry, "ab"), episodes=2, seed=0).value == 1
    with pytest.raises(sl.SterlingError, match="same keys in the same order"):
        sl.evaluate(policy, showing(entry, keys), episodes=2, seed=0)


@pytest.mark.parametrize(
    "space",
    [
        spaces.Tuple([PAIR, PAIR]),
        spaces.Dict(x=PAIR, more=spaces.Tuple([spaces.Discrete(3), spaces.Box(0, 1, ())])),
    ],
)
@pytest.mark.parametrize("memory", [None, 2])
def test_a_batch_may_be_laid_out_as_a_vector_env_gives_it(space, memory):
    space.seed(0)
    learner = sl.Learner(sl.A2C(function=sl.Network(4, memory=memory)), space, PAIR, seed=0)
    listed = [space.sample(), space.sample()]
    for observation in listed:
        learner.act(observation)
        learner.observe(0, space.sample(), True, False)
    policy = learner.policy.greedy()

    def actions(observations):
        return policy.batch(observations, **({"memory": np.zeros((2, 2))} if memory else {}))

    stacked = concatenate(space, listed, create_empty_array(space, 2))
    assert (actions(listed)[0] != actions(listed)[1]).any()
    assert (actions(stacked) == actions(listed)).all()
    assert (actions(tuple(listed)) == actions(listed)).all()


def test_a_table_obeys_the_masks_in_a_dict_of_arrays():
    space = spaces.Dict(cell=spaces.Discrete(2), action_mask=spaces.MultiBinary(2))
    policy = sl.Learner(sl.QLearning(), space, 2, seed=0).policy
    stacked = {"cell": np.array([0, 1, 1]), "action_mask": np.int8([[0, 1], [1, 0], [0, 1]])}
    assert policy.batch(stacked).tolist() == [1, 0, 1]
    with pytest.raises(sl.SterlingError, match="first axis is the batch"):
        policy.batch(space.sample())
