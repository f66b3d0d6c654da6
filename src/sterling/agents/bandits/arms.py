"""The statistics that bandit agents keep: each arm's count, mean and spread."""

import math
from typing import NamedTuple, TypeVar

import numpy as np

from sterling.arrays import Floats, Integers
from sterling.compiled import part
from sterling.functions.encoding import OneHot, OneHotVector
from sterling.functions.values import Values
from sterling.policies.exploration import State, maximum
from sterling.simulators.steps import Transition
from sterling.training.task import Task

SAMPLE_MEAN = -1.0
"""Stands for the step size 1 / N. It cannot be 0, at which a schedule may end."""

Amounts = TypeVar("Amounts", float, Floats)

_LOWEST, _HIGHEST, _THIRD_AMOUNTS = range(3)

# Ours: the k of forced exploration, for an arm whose rewards have all been equal and for another.
_FORCED_IF_CONSTANT = 4.0
_FORCED_IF_VARIED = 1.0


@part
class NoContext(NamedTuple):
    """Features that are the same in every context."""

    unused: int

    def of(self, state: State) -> OneHotVector:
        return OneHotVector(0)

    def cell(self, state: State) -> int:
        return 0


@part
class Arms(NamedTuple):
    """Each finite context has its own row of arms. Continuous contexts all share one row."""

    q: Values
    pulls: Floats
    """N for each context and arm. A last column holds each context's total."""
    squares: Floats
    """For each context and arm, the sum of the rewards' squared deviations from their mean."""
    seen: Floats
    """The lowest reward, the highest, and how many differed from two that came before them."""
    scratch_scores: Floats
    """The score of each arm, of which the agent pulls the highest."""

    @classmethod
    def of(cls, task: Task, initial_value: float = 0.0) -> "Arms":
        contexts, arms = task.shape if task.is_finite else (1, len(task.actions))
        features = OneHot(contexts) if task.is_finite else NoContext(0)
        weights = np.full((contexts, arms), task.source.sign * float(initial_value))
        return cls(
            q=Values.of(features, weights, task.rate(0)),
            pulls=np.zeros((contexts, arms + 1)),
            squares=np.zeros((contexts, arms)),
            seen=np.array([np.inf, -np.inf, 0]),
            scratch_scores=np.zeros(arms),
        )

    def total_pulls(self, context: int) -> float:
        return self.pulls[context, len(self.scratch_scores)]

    def add(self, step: Transition, step_size: float) -> None:
        """Q(A) ← Q(A) + α [R − Q(A)], where α is 1 / N(A) for `SAMPLE_MEAN`."""
        context = self.q.cell(step.state)
        arm = step.action
        self.pulls[context, arm] += 1
        self.pulls[context, len(self.scratch_scores)] += 1
        error = step.reward - self.q.weights[context, arm]
        change = error / self.pulls[context, arm] if step_size == SAMPLE_MEAN else step_size * error
        self.q.weights[context, arm] += change

    def add_with_spread(self, step: Transition) -> None:
        """Update the sample mean, and by Welford's method the sum of squares too."""
        context = self.q.cell(step.state)
        reward = step.reward
        old_mean = self.q.weights[context, step.action]
        self.add(step, SAMPLE_MEAN)
        new_mean = self.q.weights[context, step.action]
        self.squares[context, step.action] += (reward - old_mean) * (reward - new_mean)
        self.widen_range(reward)

    def widen_range(self, reward: float) -> None:
        lowest = self.seen[_LOWEST]
        highest = self.seen[_HIGHEST]
        if lowest < highest and reward != lowest and reward != highest:
            self.seen[_THIRD_AMOUNTS] += 1
        self.seen[_LOWEST] = min(lowest, reward)
        self.seen[_HIGHEST] = max(highest, reward)

    def rewards_are_binary(self) -> bool:
        """Whether the rewards have been of two amounts at most, such as 0 and 1."""
        return self.seen[_THIRD_AMOUNTS] == 0 or self.reward_range() == 0

    def reward_range(self) -> float:
        return max(self.seen[_HIGHEST] - self.seen[_LOWEST], 0.0)

    def success_rate(self, mean: Amounts) -> Amounts:
        """The share of the higher amount among binary rewards that have this mean."""
        if self.reward_range() == 0:
            return 0 * mean
        return (mean - self.seen[_LOWEST]) / self.reward_range()

    def forced_rate(self, context: int, arm: int) -> float:
        """The k of forced exploration, which gives each of K arms √(k t / K) of t pulls.

        No sample bounds a prize that has not been seen, so where the rewards' distribution is
        unknown, no agent has logarithmic regret (Hadiji and Stoltz 2023). These pulls number at
        most √(k K t), which is the order of any agent's regret in the worst case. An arm that
        has paid both of the only two amounts is taken to be a coin, and needs none.
        """
        if self.squares[context, arm] == 0:
            return _FORCED_IF_CONSTANT
        return 0.0 if self.rewards_are_binary() else _FORCED_IF_VARIED

    def standard_error(self, context: int, arm: int) -> float:
        """σ / √N. A few equal rewards prove little, so σ also counts the range of all rewards."""
        squares = self.squares[context, arm] + self.reward_range() ** 2
        return math.sqrt(squares) / self.pulls[context, arm]


@part
def greedy_probability(scores: Floats, actions: Integers, action: int) -> float:
    """The probability that an action is chosen as the best, with ties broken at random."""
    best = maximum(scores, actions)
    if scores[action] != best:
        return 0.0
    ties = 0
    for other in actions:
        if scores[other] == best:
            ties += 1
    return 1 / ties
