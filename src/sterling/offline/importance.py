"""Importance sampling, and the doubly robust estimators (Jiang and Li; Thomas and Brunskill 2016).

All are v(S₀) + Σ γ^t u_t δ_t, where u is a weight. With no model, v is 0 and δ is the reward.
Weights are kept as logarithms, because a product of 2,000 ratios overflows.
"""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sterling.arrays import Floats, Integers
from sterling.compiled import kernel
from sterling.offline.intervals import LOWER, UPPER, Endpoint, OffPolicyEstimate
from sterling.offline.logged_data import LoggedData

_LARGEST_LOG = 300.0
_LOG_OF_ZERO = -1e300
"""It stands for -inf where one logarithm is subtracted from another."""

_PLAUSIBLE_ERRORS = 2
_CERTAIN_ERRORS = 4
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
    scaled = np.exp(logs - largest[groups])
    with np.errstate(divide="ignore"):
        sums = np.log(np.bincount(groups, scaled, count)) + largest
        squares = np.log(np.bincount(groups, scaled**2, count)) + 2 * largest
    return sums, squares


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

    def estimate(
        self,
        method: str,
        start_values: Floats,
        td_errors: Floats,
        *,
        normalized: bool,
        unsupported: float,
    ) -> OffPolicyEstimate:
        """`normalized` divides by the sum of the weights, as weighted importance sampling does.

        `unsupported` is what the counts suggest. The weights may show it to be more, or less.
        """
        data = self.data
        totals = self._totals
        log_divisor = totals.log_all[self.step] if normalized else math.log(data.episodes)
        u = np.exp(np.minimum(self.logs - log_divisor, _LARGEST_LOG))
        mean_errors = np.bincount(self.step, u * td_errors, len(totals.log_all))
        value = float(start_values.mean() + self._discounts @ mean_errors)

        residuals = td_errors - mean_errors[self.step] if normalized else td_errors
        of_rows = self._discounts[self.step] * u * residuals
        influence = start_values / data.episodes + np.add.reduceat(of_rows, self.offsets[:-1])
        if normalized:
            influence -= self._influence_after_ending(self._discounts * mean_errors)
        of_units = data.influence(influence - influence.mean())

        share = self._unsupported_share(unsupported)
        low, high = data.unsupported_range(share)
        rarity = float((self._discounts * totals.concentration)[:-1].max())
        # A plain sum gives the unsupported share nothing, and the others give it some value.
        is_plain_sum = not (normalized or start_values.any())

        def endpoint(side: int, extreme: float, bound: float) -> Endpoint:
            # As if one more episode had come, as surprising as any step that was seen.
            unseen = side * (extreme - value) * float(data.unseen_share(rarity))
            surprise = max((side * residuals).max(), unseen, 0)
            center = value
            if share:
                center += share * (bound if is_plain_sum else side * (high - low))
            # It goes no further than the bound, unless the estimate itself does.
            center = side * min(side * center, max(side * bound, side * value))
            return Endpoint(center, of_units, (rarity * surprise) ** 2, data.episodes)

        lower = endpoint(LOWER, data.low, low)
        upper = endpoint(UPPER, data.high, high)
        return OffPolicyEstimate(method, value, lower, upper, self.effective_size, share)

    def _influence_after_ending(self, discounted_errors: Floats) -> Floats:
        """An episode that has ended still has a share in each later sum of the weights."""
        log_ended = self._totals.log_ended
        later = discounted_errors * np.exp(np.minimum(log_ended - self._totals.log_all, 0))
        _add_backward(later, log_ended)
        own_share = np.exp(self.final_logs - np.maximum(log_ended[self.lengths], _LOG_OF_ZERO))
        return own_share * later[self.lengths]

    def _unsupported_share(self, suggested: float) -> float:
        """The mean weight is 1 but for chance, less the share that the behavior could not show."""
        episodes = self.data.episodes
        discounts = self._discounts[:-1]
        mean = np.exp(np.minimum(self._totals.log_all[:-1] - math.log(episodes), 1.0))
        shortfall = 1 - mean
        error = mean * np.sqrt(np.maximum(self._totals.concentration[:-1] - 1 / episodes, 0))
        plausible = discounts * np.clip(shortfall + _PLAUSIBLE_ERRORS * error, 0, 1)
        certain = np.where(shortfall > _CERTAIN_ERRORS * error + 1e-9, discounts * shortfall, 0)
        return max(float(certain.max()), min(suggested, float(plausible.max())))
