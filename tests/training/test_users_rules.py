"""What a user's rule may look like. These rules are plain Python, so nothing is compiled."""

from dataclasses import dataclass
from typing import NamedTuple

import gymnasium
import numpy as np
import pytest

import sterling as sl


def switch():
    """The action is the next state. At discount 0.5, the optimal values are 3 and 4."""
    P = np.tile(np.eye(2), (2, 1, 1))
    return sl.MDP.from_arrays(P, [[0, 1], [0, 2]], discount=0.5, axes="sas", start=0)


def act_at_random(self, state, actions, rng):
    return actions[int(rng.random() * len(actions))]


def learn_q(self, step, rng):
    ahead = self.q.at(step.next_state, step.next_actions).best_value()
    self.q.move_toward(step.state, step.action, step.reward + step.discount * ahead)


def not_for_sterling(self, *arguments):
    raise AssertionError("Sterling called a method that the agent did not declare.")


class WithFields(NamedTuple):
    q: object
    v: np.ndarray
    gain: np.ndarray
    rule: np.ndarray
    policy: np.ndarray
    rollout: np.ndarray
    enlarged: np.ndarray
    room: np.ndarray
    features: np.ndarray

    act = act_at_random
    learn = learn_q


class WithMethods(NamedTuple):
    q: object

    act = act_at_random
    learn = learn_q
    v = gain = rule = rollout = improve = enlarged = room = chance = cut_off = not_for_sterling


@dataclass(frozen=True)
class Fields(sl.Agent):
    def build(self, task):
        return WithFields(task.action_values(1.0), *np.zeros((8, 2)))


@dataclass(frozen=True)
class Methods(sl.Agent):
    def build(self, task):
        return WithMethods(task.action_values(1.0))


@pytest.mark.parametrize("agent", [Fields(), Methods()], ids=repr)
def test_a_rule_may_choose_its_own_names(agent, tmp_path):
    sl.train(agent, switch(), steps=500, seed=0, checkpoint=tmp_path / "saved")
    learner = sl.load(tmp_path / "saved", agent=agent).train(500)
    assert learner.q == pytest.approx(np.array([[1.5, 3], [1.5, 4]]), abs=1e-4)
    assert learner.values == pytest.approx([3, 4], abs=1e-4)
    assert learner.policy(0) == 1
    assert learner.gain is None


def take_last(self, state, actions, rng):
    return actions[-1]


class StateValueRule(NamedTuple):
    v: object

    act = take_last

    def learn(self, step, rng):
        target = step.reward + step.discount * self.v.value(step.next_state, 0)
        self.v.move_toward(step.state, 0, target)


class ArrayRule(NamedTuple):
    v: np.ndarray

    act = take_last

    def learn(self, step, rng):
        self.v[step.state] = step.reward + step.discount * self.v[step.next_state]


@dataclass(frozen=True)
class StateValues(sl.Agent):
    shape: tuple | None = None

    def build(self, task):
        if self.shape is None:
            return StateValueRule(task.state_values(1.0))
        return ArrayRule(np.zeros(self.shape))

    def learned(self, rule):
        return rule.v


@pytest.mark.parametrize("shape", [None, (2,), (2, 1)])
def test_an_agent_may_learn_state_values(shape):
    learner = sl.train(StateValues(shape), switch(), steps=500, seed=0, max_episode_steps=5)
    assert learner.values == pytest.approx([3, 4], abs=1e-4)
    assert learner.weights == pytest.approx([3, 4], abs=1e-4)
    with pytest.raises(sl.SterlingError, match="values of states"):
        _ = learner.q


@pytest.mark.parametrize("states", [2, gymnasium.spaces.Box(0.0, 1.0, (1,))], ids=str)
def test_state_values_alone_make_no_policy(states):
    with pytest.raises(sl.SterlingError, match="no greedy policy"):
        _ = sl.Learner(StateValues(), states, 2).policy
