"""Gittins indices for rewards of 0 or 1 (Gittins 1979; Silver, lecture 9)."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.random import Generator

from sterling import checks
from sterling.agents.bandits.arms import SAMPLE_MEAN, Arms, BanditAgent, share
from sterling.arrays import Floats, Integers
from sterling.compiled import kernel, part
from sterling.errors import SterlingError
from sterling.simulators.steps import Transition
from sterling.training.task import Task

LARGEST_DISCOUNT = 0.999
_REMEMBERED = 128


def gittins_index(a: float, b: float, discount: float) -> float:
    """Of an arm whose chance of success has the posterior Beta(a, b), with a counting successes."""
    a, b = checks.number("a", a, 0, above=True), checks.number("b", b, 0, above=True)
    scratch = _scratch(discount, 1e-6)
    return _index_of(a, b, float(discount), scratch)


def _scratch(discount: float, neglected: float) -> Floats:
    checks.number("The discount of a Gittins index", discount, 0, LARGEST_DISCOUNT)
    return np.zeros((2, 2 + int(math.log(neglected) / math.log(max(discount, 0.01)))))


@part
def _index(a: float, b: float, discount: float, scratch: Floats) -> float:
    """The most reward per discounted pull that any rule for stopping gets.

    The best rule against a rival arm that pays `index` gives a higher ratio, until none does.
    """
    rewards, pulls, index, depth = scratch[0], scratch[1], a / (a + b), scratch.shape[1] - 1
    for _ in range(50):
        for wins in range(depth + 1):
            p = (a + wins) / (a + b + depth)
            pulls[wins] = (p > index) / (1 - discount)
            rewards[wins] = p * pulls[wins]
        for made in range(depth - 1, -1, -1):
            each = 1 / (a + b + made)
            for wins in range(made + 1):
                p = (a + wins) * each
                reward = p + discount * (p * rewards[wins + 1] + (1 - p) * rewards[wins])
                count = 1 + discount * (p * pulls[wins + 1] + (1 - p) * pulls[wins])
                goes_on = reward > index * count or made == 0
                rewards[wins], pulls[wins] = reward * goes_on, count * goes_on
        index, before = rewards[0] / pulls[0], index
        if index < before + 1e-9:
            break
    return index


@kernel
def _index_of(a: float, b: float, discount: float, scratch: Floats) -> float:
    return _index(a, b, discount, scratch)


@dataclass(frozen=True, kw_only=True)
class Gittins(BanditAgent):
    """Pulls the arm with the highest Gittins index, which is optimal for the learner's discount."""

    uses_discount: ClassVar[bool] = True

    def build(self, task: Task) -> "GittinsRule":
        arms, scratch = Arms.of(task), _scratch(task.discount, 1e-2)
        indices = np.full(arms.q.weights.shape, _index_of(1.0, 1.0, task.discount, scratch))
        return GittinsRule(arms, task.discount, indices, scratch, np.zeros((_REMEMBERED,) * 2))


@part
class GittinsRule(NamedTuple):
    arms: Arms
    discount: float
    indices: Floats
    """One that is out of date is held as minus the posterior mean, which it is never below."""
    scratch: Floats
    scratch_known: Floats
    """By pulls and wins, the indices found so far. Many arms pass through the same few."""

    def act(self, state: Any, actions: Integers, rng: Generator) -> int:
        cell = self.arms.q.cell(state)
        indices, leader = self.indices[cell], actions[0]
        for arm in actions:
            leader = arm if abs(indices[arm]) > abs(indices[leader]) else leader
        for arm in actions:
            if arm != leader:
                self.refresh(cell, arm)
        for arm in actions:
            if arm != leader and indices[arm] >= abs(indices[leader]):
                self.refresh(cell, leader)
        for arm in actions:
            self.arms.scratch[arm] = abs(indices[arm])
        return self.arms.best(actions, rng)

    def refresh(self, cell: int, arm: int) -> None:
        if self.indices[cell, arm] < 0:
            count = self.arms.pulls[cell, arm]
            wins = np.rint(count * self.arms.q.weights[cell, arm])
            remembered = count < _REMEMBERED
            index = self.scratch_known[int(count), int(wins)] if remembered else 0.0
            index = index or _index(1 + wins, 1 + count - wins, self.discount, self.scratch)
            self.indices[cell, arm] = index
            if remembered:
                self.scratch_known[int(count), int(wins)] = index

    def chance(self, state: Any, actions: Integers, action: int) -> float:
        return share(self.arms.scratch, actions, action)

    def learn(self, step: Transition, rng: Generator) -> None:
        if step.reward != 0 and step.reward != 1:
            raise SterlingError("Gittins needs rewards of 0 or 1. Use ThompsonSampling.")
        self.arms.add(step, SAMPLE_MEAN)
        cell, arm = self.arms.q.cell(step.state), step.action
        count = self.arms.pulls[cell, arm]
        self.indices[cell, arm] = -(1 + count * self.arms.q.weights[cell, arm]) / (2 + count)
