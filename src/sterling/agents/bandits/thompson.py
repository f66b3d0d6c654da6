"""Thompson sampling."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from sterling.agents.bandits.arms import Arms, greedy_probability
from sterling.agents.bandits.settings import UncertaintyAgent
from sterling.arrays import Flags, Floats, Integers
from sterling.compiled import part
from sterling.policies.exploration import State, argmax, maximum, random_action
from sterling.simulators.bandits import BanditSource
from sterling.simulators.steps import Transition
from sterling.training.task import Task

# Ours: an arm's probability is integrated over these quantiles, of itself and of the leading arms.
_QUANTILE_Z_SCORES = np.linspace(-6, 6, 97)
_LEADING_ARMS = 4

_LEAST_PROBABILITY = 1e-12
"""Ours. An arm that was pulled must not be logged with probability 0."""


@dataclass(frozen=True, kw_only=True)
class ThompsonSampling(UncertaintyAgent):
    """Thompson sampling: pulls each arm with the posterior probability that it is the best.

    It draws a mean for each arm from its posterior, and pulls the arm with the highest draw. While
    the rewards have been of two amounts, the higher is a success, and the draw is the first of
    these. Otherwise it is the second:

        θ(a) ~ Beta(1 + successes(a), 1 + failures(a))
        θ(a) ~ Q(a) + σ(a) / √N(a) · Student's t

    σ is that of Bayesian `UCB`, and forced exploration works as it does in `UCB`.

    References
    ----------
    Thompson (1933). Silver, lecture 9.
    """

    def build(self, task: Task) -> "ThompsonRule":
        arms = Arms.of(task)
        if isinstance(task.source, BanditSource) and task.source.bandit.std is None:
            arms.widen_range(0.0)
            arms.widen_range(1.0)
        return ThompsonRule(arms, self.forces_exploration(task), np.zeros(len(task.actions)))

    def deferred_probability(
        self, rule: "ThompsonRule", state: State, actions: Integers, action: int
    ) -> Callable[[], float]:
        """A function that works out the probability that `action` has under today's posteriors."""
        arms = rule.arms
        context = arms.q.cell(state)
        means = arms.q.weights[context, actions]
        pulls = arms.pulls[context, actions]
        errors = None
        if arms.rewards_are_binary():
            means = arms.success_rate(means)
        else:
            errors = np.array([arms.standard_error(context, arm) for arm in actions])
        forced = rule.scratch_forced[actions]
        return functools.partial(_probability, forced, means, pulls, errors, actions == action)


@part
class ThompsonRule(NamedTuple):
    arms: Arms
    forces_exploration: bool
    scratch_forced: Floats
    """For each arm, the probability that the latest decision forced a pull of it."""

    def act(self, state: State, actions: Integers, rng: Generator) -> int:
        """Draw a mean for each arm from its posterior, and pull the highest."""
        arms = self.arms
        context = arms.q.cell(state)
        draws = arms.scratch_scores
        rewards_are_binary = arms.rewards_are_binary()
        for arm in actions:
            mean = arms.q.weights[context, arm]
            pulls = arms.pulls[context, arm]
            if rewards_are_binary:
                rate = arms.success_rate(mean)
                draws[arm] = rng.beta(1 + pulls * rate, 1 + pulls * (1 - rate))
            elif pulls == 0:
                draws[arm] = math.inf
            else:
                draws[arm] = mean + arms.standard_error(context, arm) * rng.standard_t(pulls + 1)
        if self.forces_exploration:
            candidate = random_action(actions, rng)
            if rng.random() < self.forced_probability(context, candidate):
                return candidate
        return argmax(draws, actions, rng)

    def forced_probability(self, context: int, arm: int) -> float:
        """Pulls that come at the rate k / 2N in each of t / K rounds add up to √(k t / K)."""
        k = self.arms.forced_rate(context, arm)
        return k / (k + 2 * self.arms.pulls[context, arm])

    def probability(self, state: State, actions: Integers, action: int) -> float:
        """NaN where it takes an integral, which `deferred_probability` then provides."""
        context = self.arms.q.cell(state)
        forced = self.scratch_forced
        unforced = 1.0
        if self.forces_exploration:
            for arm in actions:
                forced[arm] = self.forced_probability(context, arm) / len(actions)
                unforced -= forced[arm]
        draws = self.arms.scratch_scores
        if maximum(draws, actions) == math.inf:  # An arm is untried.
            return forced[action] + unforced * greedy_probability(draws, actions, action)
        return math.nan

    def learn(self, step: Transition, rng: Generator) -> None:
        self.arms.add_with_spread(step)


def _probability(
    forced: Floats, means: Floats, pulls: Floats, standard_errors: Floats | None, is_chosen: Flags
) -> float:
    """The probability that the chosen arm's pull is forced, or else that its draw is the best."""
    of_best = _probability_of_best(means, pulls, standard_errors, is_chosen)
    return float(forced[is_chosen.argmax()] + (1 - forced.sum()) * of_best)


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
