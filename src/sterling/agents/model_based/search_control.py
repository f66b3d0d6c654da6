"""Search control: the choice of the states and actions from which Dyna plans."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from sterling.arrays import Array, Floats, Integers, signed
from sterling.compiled import part
from sterling.compiled.rows import put
from sterling.policies.distributions import ActionMasks
from sterling.policies.exploration import State, random_action
from sterling.simulators.steps import Transition
from sterling.training.task import Task

_STATES, _STEPS = range(2)

_RECENT_STEPS = 20_000
"""Ours. This many steps are kept where states are continuous."""


@part
class VisitedPairs(NamedTuple):
    """For finite states. It draws a visited state uniformly, and then an action tried in it."""

    counts: Integers
    """The number of states that were visited, and the number of steps."""
    states: Integers
    tried: ActionMasks
    times: Floats
    """The step at which each pair was last tried."""

    @classmethod
    def of(cls, task: Task) -> "VisitedPairs":
        return cls(
            counts=np.zeros(2, np.int64),
            states=np.zeros(task.shape[0], np.int64),
            tried=ActionMasks.of(np.zeros(task.shape, bool)),
            times=np.zeros(task.shape),
        )

    def add(self, step: Transition) -> None:
        is_new_state = len(self.tried.at(step.state).actions) == 0
        if is_new_state:
            self.states[self.counts[_STATES]] = step.state
            self.counts[_STATES] += 1
        self.counts[_STEPS] += 1
        self.tried.masks[step.state, step.action] = True
        self.times[step.state, step.action] = self.counts[_STEPS]

    def draw(self, rng: Generator) -> tuple[State, int]:
        state = self.states[int(rng.random() * self.counts[_STATES])]
        return state, signed(random_action(self.tried.at(state).actions, rng))

    def steps_since(self, state: State, action: int) -> float:
        """τ of Dyna-Q+."""
        return self.counts[_STEPS] - self.times[state, action]


@part
class RecentSteps(NamedTuple):
    """For continuous states. It draws the state and action of one of the latest steps."""

    steps: Integers
    """One item, the number of steps."""
    states: Array
    actions: Integers

    @classmethod
    def of(cls, task: Task) -> "RecentSteps":
        return cls(
            steps=np.zeros(1, np.int64),
            states=task.states.buffer(_RECENT_STEPS),
            actions=np.zeros(_RECENT_STEPS, np.int64),
        )

    def add(self, step: Transition) -> None:
        row = self.steps[0] % _RECENT_STEPS
        put(self.states, row, step.state)
        self.actions[row] = step.action
        self.steps[0] += 1

    def draw(self, rng: Generator) -> tuple[State, int]:
        row = int(rng.random() * min(self.steps[0], _RECENT_STEPS))
        return self.states[row], self.actions[row]

    def steps_since(self, state: State, action: int) -> float:
        """Dyna-Q+ is refused on continuous states, so this only lets `plan` compile."""
        return 0.0
