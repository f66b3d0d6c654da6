"""Importance weights, and the means that they weight.

Weights are kept as logarithms, because a product of 2,000 ratios overflows.
"""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sterling.arrays import Floats, Integers
from sterling.compiled import kernel
from sterling.offline.logged_data import LoggedData

_LARGEST_LOG = 300.0
_LOG_OF_ZERO = -1e300
"""It stands for -inf where one logarithm is subtracted from another."""

_PLAUSIBLE_ERRORS = 2
_CERTAIN_ERRORS = 3.5
"""Ours. Standard errors within which a shortfall of weight is plausible, and beyond which sure."""


@kernel
def _accumulate_in_episodes(offsets: Integers, logs: Floats) -> None:
    for episode in range(len(offsets) - 1):
        for row in range(np.int64(offsets[episode]) + 1, np.int64(offsets[episode + 1])):
            logs[row] += logs[row - 1]


@kernel
def _add_backward(terms: Floats, logs: Floats) -> None:
    """terms[t] += terms[t + 1] · exp(logs[t] − logs[t + 1]), for logs that never fall."""
    for t in range(len(terms) - 2, -1, -1):
        if logs[t] > -math.inf:
            terms[t] += terms[t + 1] * math.exp(logs[t] - logs[t + 1])


def _log_sums(logs: Floats, groups: Integers, count: int) -> tuple[Floats, Floats]:
    """log Σ W and log Σ W², in each group."""
    largest = np.full(count, _LOG_OF_ZERO)
    np.maximum.at(largest, groups, logs)
    scaled = largest[groups]
    np.exp(np.subtract(logs, scaled, out=scaled), out=scaled)
    with np.errstate(divide="ignore"):
        sums = np.log(np.bincount(groups, scaled, count)) + largest
        squares = np.log(np.bincount(groups, np.square(scaled, out=scaled), count)) + 2 * largest
    return sums, squares


def mean_shortfall(ratios: Floats) -> float:
    """How far the mean ρ surely falls short of 1, which it does where a policy lacks support."""
    error = ratios.std() / math.sqrt(len(ratios))
    return max(float(1 - ratios.mean() - _CERTAIN_ERRORS * error), 0.0)


class Statistic(NamedTuple):
    """An estimate, with what its interval needs."""

    value: float
    influence: Floats
    """Each episode's share in the error, to first order. They sum to 0."""
    residuals: Floats
    """What was weighted, less its mean where the weights were normalized."""
    rarity: float
    """The largest share of the estimate that one step has: 1 over its effective sample size."""

    @classmethod
    def mean_of(cls, values: Floats) -> "Statistic":
        """The plain mean of a value for each episode."""
        mean = float(values.mean())
        return cls(mean, (values - mean) / len(values), values - mean, 1 / len(values))

    def plus(self, other: "Statistic") -> "Statistic":
        return self._replace(
            value=self.value + other.value, influence=self.influence + other.influence
        )


class _Totals(NamedTuple):
    """Sums of the weights at each time."""

    log_ended: Floats
    """log Σ W, over the episodes that have ended."""
    log_all: Floats
    concentration: Floats
    """Σ W² / (Σ W)², which is 1 over the effective sample size."""


class ImportanceWeights:
    """W_t = ρ₀ ⋯ ρ_t. An episode that has ended keeps its last weight."""

    def __init__(self, data: LoggedData, logs: Floats, step: Integers, offsets: Integers) -> None:
        self.data = data
        self.discount = data.discount
        self.logs = logs
        self.step = step
        self.offsets = offsets
        self.lengths = np.diff(offsets).astype(np.int64)
        self.final_logs = logs[offsets[1:] - 1]

    @classmethod
    def of(cls, data: LoggedData, ratios: Floats) -> "ImportanceWeights":
        """Per-decision weights, from each row's ρ."""
        with np.errstate(divide="ignore"):
            logs = np.log(ratios)
        _accumulate_in_episodes(data.log.offsets, logs)
        return cls(data, logs, data.step, data.log.offsets)

    def of_whole_episodes(self) -> "ImportanceWeights":
        """Each episode as a single step, with its last weight."""
        episodes = self.data.episodes
        step = np.zeros(episodes, np.int64)
        return ImportanceWeights(self.data, self.final_logs, step, np.arange(episodes + 1))

    @cached_property
    def effective_size(self) -> float:
        """Kish's (Σ W)² / Σ W², over whole episodes."""
        if self.final_logs.max() == -np.inf:
            return 0.0
        scaled = np.exp(self.final_logs - self.final_logs.max())
        return float(scaled.sum() ** 2 / (scaled @ scaled))

    def truncated_share(self) -> float:
        """The discounted share of the policy's future that lies beyond the episodes' cuts."""
        data = self.data
        if not data.truncated.any():
            return 0.0
        largest = self.final_logs.max()
        weights = np.exp(self.final_logs - largest) if largest > -np.inf else np.ones(data.episodes)
        beyond = np.where(data.truncated, data.discount**self.lengths, 0.0)
        return float(weights @ beyond / weights.sum())

    @cached_property
    def _totals(self) -> _Totals:
        times = int(self.lengths.max()) + 1
        ending, ending_squares = _log_sums(self.final_logs, self.lengths, times)
        running, running_squares = _log_sums(self.logs, self.step, times)
        log_ended = np.logaddexp.accumulate(ending)
        log_all = np.maximum(np.logaddexp(log_ended, running), _LOG_OF_ZERO)
        log_squares = np.logaddexp(np.logaddexp.accumulate(ending_squares), running_squares)
        concentration = np.exp(np.minimum(log_squares - 2 * log_all, 0))
        return _Totals(log_ended, log_all, np.where(log_all > _LOG_OF_ZERO, concentration, 1.0))

    @cached_property
    def _discounts(self) -> Floats:
        """γ^t at each time."""
        return self.data.discount ** np.arange(len(self._totals.log_all))

    @cached_property
    def _rarity(self) -> float:
        return float((self._discounts * self._totals.concentration)[:-1].max())

    def _by_episode(self, terms: Floats) -> Floats:
        """Σ_t γ^t x_t, in each episode."""
        return np.add.reduceat(self._discounts[self.step] * terms, self.offsets[:-1])

    def mean(self, terms: Floats) -> Statistic:
        """Σ_t γ^t Σ W_t x_t / n, for a term x in each row."""
        weights = np.exp(np.minimum(self.logs, _LARGEST_LOG))
        mean = Statistic.mean_of(self._by_episode(weights * terms))
        return mean._replace(residuals=terms, rarity=self._rarity)

    def normalized_mean(self, terms: Floats) -> Statistic:
        """Σ_t γ^t Σ W_t x_t / Σ W_t, for a term x in each row."""
        log_sums = self._totals.log_all
        weights = np.exp(self.logs - log_sums[self.step])
        means = np.bincount(self.step, weights * terms, len(log_sums))
        residuals = terms - means[self.step]
        influence = self._by_episode(weights * residuals)
        influence -= self._influence_after_ending(self._discounts * means)
        value = float(self._discounts @ means)
        return Statistic(value, influence - influence.mean(), residuals, self._rarity)

    def predicted_variance(self, term_variance: float) -> float:
        """That of `normalized_mean`, if its terms were independent and had this variance."""
        return term_variance * float((self._discounts**2 * self._totals.concentration)[:-1].sum())

    def chance_of(self, shares: Floats) -> float:
        """The discounted chance of decisions that have these probabilities in the rows' states."""
        before = np.roll(self.logs, 1)
        before[self.offsets[:-1]] = 0
        weights = np.exp(np.minimum(before, _LARGEST_LOG))
        return min(float(self._by_episode(weights * shares).mean()), 1.0)

    def _influence_after_ending(self, discounted_errors: Floats) -> Floats:
        """An episode that has ended still has a share in each later sum of the weights."""
        log_ended = self._totals.log_ended
        later = discounted_errors * np.exp(np.minimum(log_ended - self._totals.log_all, 0))
        _add_backward(later, log_ended)
        own_share = np.exp(self.final_logs - np.maximum(log_ended[self.lengths], _LOG_OF_ZERO))
        return own_share * later[self.lengths]

    def unsupported_share(self, suggested: float) -> float:
        """The discounted chance of a decision that the behavior never makes.

        The mean weight is 1 but for chance, less that share (Sachdeva, Su and Joachims 2020). A
        share that other evidence has `suggested` counts as far as the weights leave it plausible.
        """
        episodes = self.data.episodes
        discounts = self._discounts[:-1]
        mean = np.exp(np.minimum(self._totals.log_all[:-1] - math.log(episodes), 1.0))
        shortfall = 1 - mean
        error = mean * np.sqrt(np.maximum(self._totals.concentration[:-1] - 1 / episodes, 0))
        plausible = discounts * np.clip(shortfall + _PLAUSIBLE_ERRORS * error, 0, 1)
        certain = np.where(shortfall > _CERTAIN_ERRORS * error + 1e-9, discounts * shortfall, 0)
        return max(float(certain.max()), min(suggested, float(plausible.max())))
