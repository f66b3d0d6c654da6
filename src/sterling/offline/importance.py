"""Importance sampling, and the doubly robust estimates (Jiang and Li 2016; Thomas and Brunskill
2016). All are v(S₀) + Σ γ^t u_t δ_t, where u is a weight, and with no model δ is the reward.

Weights are kept as logarithms, because a product of 2,000 ratios overflows.
"""

import math
from functools import cached_property

import numpy as np

from sterling.arrays import Floats, Integers
from sterling.compiled import kernel
from sterling.offline.logged_data import End, Evidence, OffPolicyEstimate

_LARGEST_LOG = 300.0


@kernel
def _multiply(offsets: Integers, logs: Floats) -> None:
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
    top = np.full(count, -1e300)
    np.maximum.at(top, groups, logs)
    scaled = np.exp(logs - top[groups])
    with np.errstate(divide="ignore"):
        sums = (np.log(np.bincount(groups, scaled**power, count)) + power * top for power in (1, 2))
        return next(sums), next(sums)


class Weights:
    """W_t = ρ₀ ⋯ ρ_t. An episode that has ended keeps its last weight."""

    def __init__(self, evidence: Evidence, logs: Floats, step: Integers, offsets: Integers) -> None:
        self.evidence, self.logs, self.step, self.offsets = evidence, logs, step, offsets
        self.lengths, self.final = np.diff(offsets).astype(np.int64), logs[offsets[1:] - 1]

    @classmethod
    def of(cls, evidence: Evidence, ratios: Floats) -> "Weights":
        with np.errstate(divide="ignore"):
            logs = np.log(ratios)
        _multiply(evidence.log.offsets, logs)
        return cls(evidence, logs, evidence.step, evidence.log.offsets)

    def of_whole_episodes(self) -> "Weights":
        count = len(self.final)
        return Weights(self.evidence, self.final, np.zeros(count, np.int64), np.arange(count + 1))

    @cached_property
    def effective_size(self) -> float:
        """(Σ W)² / Σ W², over whole episodes."""
        if self.final.max() == -np.inf:
            return 0.0
        scaled = np.exp(self.final - self.final.max())
        return float(scaled.sum() ** 2 / (scaled @ scaled))

    @cached_property
    def _sums(self) -> tuple[Floats, Floats, Floats]:
        """At each time: log Σ W over the ended episodes and over all, and Σ W² / (Σ W)²."""
        times = int(self.lengths.max()) + 1
        ended = [np.logaddexp.accumulate(x) for x in _log_sums(self.final, self.lengths, times)]
        total, squares = np.logaddexp(ended, _log_sums(self.logs, self.step, times))
        total = np.maximum(total, -1e300)
        return (
            ended[0],
            total,
            np.where(total > -1e300, np.exp(np.minimum(squares - 2 * total, 0)), 1.0),
        )

    def reading(
        self, method: str, starts: Floats, errors: Floats, normalized: bool, unsupported: float
    ) -> OffPolicyEstimate:
        """`unsupported` is what the counts suggest. The weights may show it to be more, or less."""
        e, (ended, total, squares), count = self.evidence, self._sums, len(self.final)
        fading, firsts = e.discount ** np.arange(len(total)), self.offsets[:-1]
        scale = total[self.step] if normalized else math.log(count)
        u = np.exp(np.minimum(self.logs - scale, _LARGEST_LOG))
        means = np.bincount(self.step, u * errors, len(total))
        value = float(starts.mean() + fading @ means)
        centered = errors - means[self.step] if normalized else errors
        terms = starts / count + np.add.reduceat(fading[self.step] * u * centered, firsts)
        if normalized:  # An ended episode still has a share in each later total.
            later = fading * means * np.exp(np.minimum(ended - total, 0))
            _add_backward(later, ended)
            terms -= (
                np.exp(self.final - np.maximum(ended[self.lengths], -1e300)) * later[self.lengths]
            )

        # The mean weight is 1 but for chance, less the share that the behavior could not show.
        mean = np.exp(np.minimum(total[:-1] - math.log(count), 1.0))
        fading, squares = fading[:-1], squares[:-1]
        short, noise = 1 - mean, mean * np.sqrt(np.maximum(squares - 1 / count, 0))
        plausible = float((fading * np.clip(short + 2 * noise, 0, 1)).max())
        share = max(
            float((fading * short * (short > 4 * noise + 1e-9)).max()), min(unsupported, plausible)
        )

        ends, rarity = [], float((fading * squares).max())
        low, high = e.unknown(share)
        for side, fill in [(-1, e.low), (1, e.high)]:
            # As if one more episode had come, as surprising as any step that was seen.
            surprise = max((side * centered).max(), side * (fill - value) * e.jump(rarity), 0)
            # A plain sum gives the unsupported share nothing, and the others give it some value.
            filled = (
                (high - low) * side if normalized or starts.any() else low if side < 0 else high
            )
            center = value + share * filled if share else value
            center = side * min(
                side * center, max(side * (low if side < 0 else high), side * value)
            )
            ends.append(End(center, e.terms(terms - terms.mean()), (rarity * surprise) ** 2, count))
        return OffPolicyEstimate(method, value, ends[0], ends[1], self.effective_size, share)

    def tail(self) -> float:
        """The discounted share of the policy's future that lies beyond the episodes' cuts."""
        e = self.evidence
        if not e.cut.any():
            return 0.0
        top = self.final.max()
        weights = np.exp(self.final - top) if top > -np.inf else np.ones(e.count)
        return float(weights @ (e.cut * e.discount**self.lengths) / weights.sum())
