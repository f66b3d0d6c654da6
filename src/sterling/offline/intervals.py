"""An off-policy estimate and its interval: Student's t on the influence of each episode.

The steps of one episode may depend on each other in any way, so the episode is the cluster
(Cameron and Miller 2015).
"""

from typing import NamedTuple

import numpy as np

from sterling.arrays import Floats

LOWER = -1
UPPER = 1

_LEVEL = 0.975
_NORMAL_QUANTILE = 1.96
"""Both are for one side of a 95% interval."""


def student_quantile(clusters: float, level: float = _LEVEL) -> float:
    """The quantile of Student's t for the mean of so many clusters."""
    from scipy.special import stdtrit

    return float(stdtrit(clusters - 1, level)) if clusters >= 2 else np.inf


def standard_error(influence: Floats, clusters: float) -> float:
    """From each cluster's centered share in the error."""
    return float(np.sqrt(influence @ influence * clusters / max(clusters - 1, 1)))


class Endpoint(NamedTuple):
    """One end of an interval, before its sampling error is added."""

    center: float
    influence: Floats
    """For each cluster. To first order, their sum is the sampling error."""
    unseen_variance: float
    """Ours, "one more surprise": further variance, for outcomes too rare to have been seen."""
    clusters: float
    """Their effective number, which is less than their count if they differ in size."""

    def shifted(self, amount: float) -> "Endpoint":
        return self._replace(center=self.center + amount)

    def minus(self, other: "Endpoint") -> "Endpoint":
        return Endpoint(
            self.center - other.center,
            self.influence - other.influence,
            self.unseen_variance + other.unseen_variance,
            min(self.clusters, other.clusters),
        )

    def standard_error(self) -> float:
        return standard_error(self.influence, self.clusters)

    def limit(self, side: int) -> float:
        """The 95% limit on one side."""
        if self.clusters < 2 or not np.isfinite(self.center):
            return side * np.inf
        # The side of the long tail gets the Cornish-Fisher term for skewness (Johnson 1978).
        for_skewness = side * self._skewness() * (2 * _NORMAL_QUANTILE**2 + 1) / 6
        quantile = student_quantile(self.clusters) + max(for_skewness, 0)
        sampling = quantile * self.standard_error()
        unseen = _NORMAL_QUANTILE * self.unseen_variance**0.5
        return self.center + side * float(np.hypot(sampling, unseen))

    def _skewness(self) -> float:
        """That of the estimate, which is the sum of the influences."""
        scaled = self.influence / (np.linalg.norm(self.influence) or 1.0)
        return float((scaled * scaled) @ scaled)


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
    rival: "OffPolicyEstimate | None" = None
    """Ours, "two fits": the estimate by another model, which the interval covers too."""
    start_doubt: tuple[float, float] = (0.0, 0.0)
    """How far the value may be moved by what happened before the log began. That moves the values
    of all policies alike.
    """

    def limits(self) -> tuple[float, float]:
        """The 95% interval."""
        low = min(self.low.limit(LOWER) + self.start_doubt[0], self.value)
        high = max(self.high.limit(UPPER) + self.start_doubt[1], self.value)
        if self.rival is None:
            return low, high
        rival_low, rival_high = self.rival.limits()
        return min(low, rival_low), max(high, rival_high)

    def width(self) -> float:
        """That of the interval by this model alone."""
        return self.high.limit(UPPER) - self.low.limit(LOWER)

    def standard_error(self) -> float:
        return max(self.low.standard_error(), self.high.standard_error())

    def shifted(self, low: float, high: float) -> "OffPolicyEstimate":
        """With each end of the interval moved by so much."""
        return self._replace(low=self.low.shifted(low), high=self.high.shifted(high))

    def minus(self, other: "OffPolicyEstimate") -> "OffPolicyEstimate":
        """The paired difference from another estimate on the same log."""
        if other is self:
            zero = Endpoint(0.0, np.zeros(2), 0.0, clusters=2)
            return self._replace(value=0.0, low=zero, high=zero, rival=None, start_doubt=(0, 0))
        rival = None
        if self.rival is not None or other.rival is not None:
            one = self._replace(rival=None) if self.rival is None else self.rival
            rival = one.minus(other if other.rival is None else other.rival)
        return self._replace(
            value=self.value - other.value,
            low=self.low.minus(other.high),
            high=self.high.minus(other.low),
            rival=rival,
            start_doubt=(0, 0),
        )
