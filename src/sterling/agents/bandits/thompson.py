"""Thompson sampling."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from sterling.agents.bandits.arms import Arms, greedy_probability
from sterling.agents.bandits.settings import BanditAgent
from sterling.arrays import Flags, Floats, Integers
from sterling.compiled import part
from sterling.policies.exploration import State, argmax
from sterling.simulators.steps import Transition
from sterling.training.task import Task

# Ours: an arm's probability is integrated over these quantiles, of itself and of the leading arms.
_QUANTILE_Z_SCORES = np.linspace(-6, 6, 97)
_LEADING_ARMS = 4

_LEAST_PROBABILITY = 1e-12
"""Ours. An arm that was pulled must not be logged with probability 0."""


@dataclass(frozen=True, kw_only=True)
class ThompsonSampling(BanditAgent):
    """Thompson sampling: pulls each arm with the posterior probability that it is the best.

    It draws a mean for each arm from its posterior, and pulls the arm with the highest draw. While
    every reward has been 0 or 1, the draw is the first of these, and otherwise the second:

        θ(a) ~ Beta(1 + successes(a), 1 + failures(a))
        θ(a) ~ Q(a) + σ(a) / √N(a) · Student's t

    References
    ----------
    Thompson (1933). Silver, lecture 9.
    """

    def build(self, task: Task) -> "ThompsonRule":
        return ThompsonRule(Arms.of(task))

    def deferred_probability(
        self, rule: "ThompsonRule", state: State, actions: Integers, action: int
    ) -> Callable[[], float]:
        """A function that works out the probability that `action` has under today's posteriors."""
        arms = rule.arms
        context = arms.q.cell(state)
        means = arms.q.weights[context, actions]
        pulls = arms.pulls[context, actions]
        errors = None
        if not arms.rewards_are_binary():
            errors = np.array([arms.standard_error(context, arm) for arm in actions])
        return functools.partial(_probability_of_best, means, pulls, errors, actions == action)


@part
class ThompsonRule(NamedTuple):
    arms: Arms

    def act(self, state: State, actions: Integers, rng: Generator) -> int:
        """Draw a mean for each arm from its posterior, and pull the highest."""
        arms = self.arms
        context = arms.q.cell(state)
        draws = arms.scratch_scores
        for arm in actions:
            mean = arms.q.weights[context, arm]
            pulls = arms.pulls[context, arm]
            if arms.rewards_are_binary():
                draws[arm] = rng.beta(1 + pulls * mean, 1 + pulls * (1 - mean))
            elif pulls == 0:
                draws[arm] = math.inf
            else:
                draws[arm] = mean + arms.standard_error(context, arm) * rng.standard_t(pulls + 1)
        return argmax(draws, actions, rng)

    def probability(self, state: State, actions: Integers, action: int) -> float:
        """NaN where it takes an integral, which `deferred_chance` then provides."""
        draws = self.arms.scratch_scores
        is_untried = draws[action] == math.inf
        has_no_spread = not self.arms.rewards_are_binary() and self.arms.reward_range() == 0
        if is_untried or has_no_spread:
            return greedy_probability(draws, actions, action)
        return math.nan

    def learn(self, step: Transition, rng: Generator) -> None:
        self.arms.add_with_spread(step)


def _probability_of_best(
    means: Floats, pulls: Floats, standard_errors: Floats | None, is_chosen: Flags
) -> float:
    """∫ Π F_other dF_chosen, where F is each arm's posterior distribution function

    Without standard errors the posteriors are Beta, and with them Student's t.
    """
    from scipy import special

    levels = special.ndtr(_QUANTILE_Z_SCORES)[:, None]
    near = np.append(np.argsort(-means)[:_LEADING_ARMS], is_chosen.argmax())
    if standard_errors is None:
        a = 1 + pulls * means
        b = 1 + pulls * (1 - means)
        grid = np.unique(special.betaincinv(a[near], b[near], levels))
        cdf = special.betainc(a, b, grid[:, None])
    else:
        degrees = pulls + 1
        t_quantiles = special.stdtrit(degrees[near], levels)
        grid = np.unique(means[near] + standard_errors[near] * t_quantiles)
        cdf = special.stdtr(degrees, (grid[:, None] - means) / standard_errors)
    others_are_lower = cdf[:, ~is_chosen].prod(axis=1)
    probability = np.trapezoid(others_are_lower, cdf[:, is_chosen.argmax()])
    return max(float(probability), _LEAST_PROBABILITY)
