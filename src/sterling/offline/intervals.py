"""An off-policy estimate, and its interval: a bootstrap-t on its influence function."""

import functools
from typing import NamedTuple

import numpy as np

from sterling.arrays import Floats, Integers

LOWER = -1
UPPER = 1

_LEVEL = 0.975
_NORMAL_QUANTILE = 1.96
"""Both are for one side of a 95% interval."""

_RESAMPLES = 1_000
_BLOCKS = 512
"""Ours. More sampling units than this are summed in random blocks, to keep the bootstrap quick."""


class Endpoint(NamedTuple):
    """One end of an interval, before its sampling error is added."""

    center: float
    influence: Floats
    """For each sampling unit. To first order, their sum is the sampling error."""
    unseen_variance: float
    """Further variance, for outcomes that are too rare to have been seen."""
    units: int

    def shifted(self, amount: float) -> "Endpoint":
        return self._replace(center=self.center + amount)

    def minus(self, other: "Endpoint") -> "Endpoint":
        return Endpoint(
            self.center - other.center,
            self.influence - other.influence,
            self.unseen_variance + other.unseen_variance,
            min(self.units, other.units),
        )

    def standard_error(self) -> float:
        squares = self.influence @ self.influence
        return float(np.sqrt(squares * self.units / max(self.units - 1, 1)))

    def limit(self, side: int, seed: int) -> float:
        """The 95% limit on one side, from one to two times as far as Student's."""
        from scipy.special import stdtrit

        if self.units < 2 or not np.isfinite(self.center):
            return side * np.inf
        student = stdtrit(self.units - 1, _LEVEL)
        bootstrap = np.quantile(-side * _bootstrap_t(self.influence, seed), _LEVEL)
        sampling = np.clip(bootstrap, student, 2 * student) * self.standard_error()
        unseen = _NORMAL_QUANTILE * self.unseen_variance**0.5
        return self.center + side * float(np.hypot(sampling, unseen))


def _bootstrap_t(influence: Floats, seed: int) -> Floats:
    """The t statistic of each resample."""
    if len(influence) > _BLOCKS:
        blocks = _random_blocks(len(influence), seed)
        influence = np.bincount(blocks, influence, _BLOCKS).astype(float)
    centered = influence - influence.mean()
    counts = _resampling_counts(len(centered), seed)
    sums = counts @ centered
    variances = counts @ centered**2 - sums**2 / len(centered)
    return sums / np.sqrt(np.maximum(variances, 1e-300))


@functools.lru_cache(2)
def _random_blocks(units: int, seed: int) -> Integers:
    return np.random.default_rng(seed).integers(_BLOCKS, size=units, dtype=np.int16)


@functools.lru_cache(4)
def _resampling_counts(units: int, seed: int) -> Floats:
    """How often each resample draws each unit."""
    uniform = np.full(units, 1 / units)
    return np.random.default_rng(seed).multinomial(units, uniform, _RESAMPLES).astype(float)


class OffPolicyEstimate(NamedTuple):
    """What one estimator makes of one policy.

    The centers of `low` and `high` differ where the log leaves part of the value unidentified.
    """

    method: str
    value: float
    low: Endpoint
    high: Endpoint
    effective_size: float
    unsupported: float

    def limits(self, seed: int = 0) -> tuple[float, float]:
        """The 95% interval. `seed` is that of the bootstrap."""
        low = min(self.low.limit(LOWER, seed), self.value)
        high = max(self.high.limit(UPPER, seed), self.value)
        return low, high

    def shifted(self, low: float, high: float) -> "OffPolicyEstimate":
        """With each end of the interval moved by so much."""
        return self._replace(low=self.low.shifted(low), high=self.high.shifted(high))

    def minus(self, other: "OffPolicyEstimate") -> "OffPolicyEstimate":
        """The paired difference from another estimate on the same log."""
        return self._replace(
            value=self.value - other.value,
            low=self.low.minus(other.high),
            high=self.high.minus(other.low),
        )
