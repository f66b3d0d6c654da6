"""Gittins indices for rewards of 0 or 1."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
from numpy.random import Generator

from sterling import checks
from sterling.agents.bandits.arms import SAMPLE_MEAN, Arms, greedy_probability
from sterling.agents.bandits.settings import BanditAgent
from sterling.arrays import Floats, Integers
from sterling.compiled import kernel, part
from sterling.errors import SterlingError
from sterling.policies.exploration import State, argmax
from sterling.probabilities import effective_horizon
from sterling.simulators.steps import Transition
from sterling.training.task import Task

# All of these constants are ours.
_LARGEST_DISCOUNT = 0.999
"""The work grows with the square of the horizon, 1 / (1 − γ)."""

# The lookahead ends where γ^t falls to this, in `gittins_index` and in the agent.
_NEGLIGIBLE = 1e-6
_NEGLIGIBLE_WHILE_ACTING = 1e-2

_MOST_ITERATIONS = 50
_TOLERANCE = 1e-9

_CACHED_PULLS = 128
"""The indices of arms with fewer pulls than this are cached."""


def gittins_index(a: float, b: float, discount: float) -> float:
    """The Gittins index of an arm that pays 0 or 1, whose posterior is Beta(a, b).

    The index is the most reward per discounted pull that any rule for when to stop pulling can
    expect. Always pulling the arm with the highest index maximizes the discounted reward.

    Parameters
    ----------
    a : float
        The number of successes, with those of the prior. It is 1 for an untried, uniform prior.
    b : float
        The number of failures, with those of the prior.
    discount : float
        γ, from 0 to 0.999.

    Returns
    -------
    float
        The index. It is the posterior mean a / (a + b) at γ = 0, and grows with γ.

    Examples
    --------
    >>> round(sl.gittins_index(1, 1, 0.9), 4)
    0.7029
    """
    a = checks.number("a", a, 0, above=True)
    b = checks.number("b", b, 0, above=True)
    scratch = _new_scratch(discount, _NEGLIGIBLE)
    return _index_kernel(a, b, float(discount), scratch)


def _new_scratch(discount: float, negligible: float) -> Floats:
    """Two rows, with an entry for each number of successes within the lookahead."""
    checks.number("The discount of a Gittins index", discount, 0, _LARGEST_DISCOUNT)
    return np.zeros((2, effective_horizon(discount, negligible) + 1))


@part
def _index(a: float, b: float, discount: float, scratch: Floats) -> float:
    """max over stopping rules of E[discounted reward] / E[discounted pulls], by Dinkelbach's method

    Backward induction finds the best stopping rule against a rival arm that pays `index`. That
    rule's ratio is the next `index`, until it no longer rises.
    """
    rewards = scratch[0]
    pulls = scratch[1]
    depth = scratch.shape[1] - 1
    index = a / (a + b)
    for _ in range(_MOST_ITERATIONS):
        # At the end of the lookahead, the arm is either pulled for ever or dropped.
        for wins in range(depth + 1):
            p = (a + wins) / (a + b + depth)
            pulls[wins] = 1 / (1 - discount) if p > index else 0.0
            rewards[wins] = p * pulls[wins]
        for t in range(depth - 1, -1, -1):
            inverse_total = 1 / (a + b + t)
            for wins in range(t + 1):
                p = (a + wins) * inverse_total
                reward = p + discount * (p * rewards[wins + 1] + (1 - p) * rewards[wins])
                count = 1 + discount * (p * pulls[wins + 1] + (1 - p) * pulls[wins])
                goes_on = reward > index * count or t == 0
                rewards[wins] = reward if goes_on else 0.0
                pulls[wins] = count if goes_on else 0.0
        previous = index
        index = rewards[0] / pulls[0]
        if index < previous + _TOLERANCE:
            break
    return index


@kernel
def _index_kernel(a: float, b: float, discount: float, scratch: Floats) -> float:
    return _index(a, b, discount, scratch)


@dataclass(frozen=True, kw_only=True)
class Gittins(BanditAgent):
    """Gittins indices: the Bayes-optimal bandit agent for discounted rewards of 0 or 1.

    From a uniform prior, and at the learner's discount γ, it pulls:

        A = argmax_a gittins_index(1 + successes(a), 1 + failures(a), γ)

    The discount is 0.99 by default, and at most 0.999.

    References
    ----------
    Gittins (1979). Silver, lecture 9.
    """

    uses_discount: ClassVar[bool] = True

    def build(self, task: Task) -> "GittinsRule":
        arms = Arms.of(task)
        scratch = _new_scratch(task.discount, _NEGLIGIBLE_WHILE_ACTING)
        untried = _index_kernel(1.0, 1.0, task.discount, scratch)
        return GittinsRule(
            arms=arms,
            discount=task.discount,
            indices=np.full(arms.q.weights.shape, untried),
            scratch=scratch,
            scratch_cache=np.zeros((_CACHED_PULLS, _CACHED_PULLS)),
        )


@part
class GittinsRule(NamedTuple):
    arms: Arms
    discount: float
    indices: Floats
    """An index that is out of date is held as minus its lower bound, the posterior mean."""
    scratch: Floats
    scratch_cache: Floats
    """The indices found so far, by pulls and wins, or 0. Many arms pass through the same few."""

    def act(self, state: State, actions: Integers, rng: Generator) -> int:
        """The leader's index is not worked out while its lower bound beats all other indices."""
        context = self.arms.q.cell(state)
        indices = self.indices[context]
        leader = actions[0]
        for arm in actions:
            if abs(indices[arm]) > abs(indices[leader]):
                leader = arm
        for arm in actions:
            if arm != leader:
                self.refresh(context, arm)
        for arm in actions:
            if arm != leader and indices[arm] >= abs(indices[leader]):
                self.refresh(context, leader)
        for arm in actions:
            self.arms.scratch_scores[arm] = abs(indices[arm])
        return argmax(self.arms.scratch_scores, actions, rng)

    def refresh(self, context: int, arm: int) -> None:
        """Work out an arm's index, if it is out of date."""
        if self.indices[context, arm] >= 0:
            return
        pulls = self.arms.pulls[context, arm]
        wins = np.rint(pulls * self.arms.q.weights[context, arm])
        fits_cache = pulls < _CACHED_PULLS
        index = self.scratch_cache[int(pulls), int(wins)] if fits_cache else 0.0
        if index == 0:
            index = _index(1 + wins, 1 + pulls - wins, self.discount, self.scratch)
        if fits_cache:
            self.scratch_cache[int(pulls), int(wins)] = index
        self.indices[context, arm] = index

    def probability(self, state: State, actions: Integers, action: int) -> float:
        return greedy_probability(self.arms.scratch_scores, actions, action)

    def learn(self, step: Transition, rng: Generator) -> None:
        if step.reward != 0 and step.reward != 1:
            raise SterlingError("Gittins needs rewards of 0 or 1. Use ThompsonSampling.")
        self.arms.add(step, SAMPLE_MEAN)
        context = self.arms.q.cell(step.state)
        pulls = self.arms.pulls[context, step.action]
        wins = pulls * self.arms.q.weights[context, step.action]
        posterior_mean = (1 + wins) / (2 + pulls)
        self.indices[context, step.action] = -posterior_mean
