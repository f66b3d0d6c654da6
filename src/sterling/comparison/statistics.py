"""Means over seeds, with percentile bootstrap intervals.

A resample is a row of weights, so all resamples of all points of a curve are one matrix product.
`scipy.stats.bootstrap` would copy the curves for each resample instead.
"""

import functools
from typing import NamedTuple

import numpy as np

from sterling.arrays import Floats

_RESAMPLES = 2_000
"""As many as Agarwal et al. (2021) take for the bands around a curve."""
_MOST_RESAMPLED = 1_000
"""Ours. With more samples, the normal interval is as good, and needs no matrix of draws."""
_MOST_WITHOUT_TAILS = 3
"""With so few samples, the bootstrap's percentiles are just the least and the greatest sample."""
_LARGEST_SQUARABLE = 1e150
"""The square of a larger number may overflow."""
_NORMAL_QUANTILE = 1.96
"""A standard normal variable is within this of 0 with probability 0.95."""


class Band(NamedTuple):
    """An estimate and its 95% interval, for each column of the samples."""

    value: Floats
    low: Floats
    high: Floats


def mean(samples: Floats) -> Band:
    """The mean over the first axis."""
    count = len(samples)
    if not count:
        return Band(*np.full((3, *samples.shape[1:]), np.nan))
    if _normal_interval_suffices(samples):
        return _normal_interval(samples.mean(axis=0), samples)
    weights = _resample_counts(count) / count
    return _interval(_weighted_sums(weights, samples), samples)


def interquartile_mean(samples: Floats) -> Band:
    """The mean of the middle half (Agarwal et al. 2021)."""
    count = len(samples)
    if not count:
        return mean(samples)
    if _normal_interval_suffices(samples):
        weights = np.diff(np.clip(np.arange(count + 1.0) / count, 0.25, 0.75)) * 2
        lower, upper = np.quantile(samples, [0.25, 0.75])
        winsorized = np.clip(samples, lower, upper)
        return _normal_interval(weights @ np.sort(samples), 2 * winsorized)
    # Each sample weighs as much as its copies fill of the middle half of the resample's ranks.
    ranks = np.cumsum(np.pad(_resample_counts(count), [(0, 0), (1, 0)]), axis=1)
    weights = np.diff(np.clip(ranks, count / 4, 3 * count / 4)) / (count / 2)
    return _interval(_weighted_sums(weights, np.sort(samples)), samples)


@functools.lru_cache(2)
def _resample_counts(count: int) -> Floats:
    """How often each resample draws each of `count` samples. Row 0 is the samples themselves."""
    draws = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), _RESAMPLES + 1)
    draws[0] = 1
    return draws.astype(float)


def _weighted_sums(weights: Floats, samples: Floats) -> Floats:
    """weights @ samples, in which an infinite or missing sample with no weight does not count."""
    sums = weights @ np.where(np.isfinite(samples), samples, 0)
    for special, is_special in [
        (np.inf, samples == np.inf),
        (-np.inf, samples == -np.inf),
        (np.nan, np.isnan(samples)),
    ]:
        if is_special.any():
            with np.errstate(invalid="ignore"):
                sums += np.where(weights @ is_special > 0, special, 0)
    return sums


def _interval(estimates: Floats, samples: Floats) -> Band:
    """The bootstrap interval, which for two or three samples is at least as wide as Student's."""
    from scipy.special import stdtrit

    count = len(samples)
    band = _percentile_interval(estimates, count)
    if not 2 <= count <= _MOST_WITHOUT_TAILS:
        return band
    with np.errstate(invalid="ignore", over="ignore"):
        margin = stdtrit(count - 1, 0.975) * samples.std(axis=0, ddof=1) / np.sqrt(count)
    margin = np.where(np.isfinite(margin), margin, 0)
    low = np.minimum(band.low, band.value - margin)
    high = np.maximum(band.high, band.value + margin)
    return Band(band.value, low, high)


def _percentile_interval(estimates: Floats, count: int) -> Band:
    """Percentiles alone cover too little with few seeds, so they are widened as Student's are.

    The first of `estimates` is that of the `count` samples, and the others are those of resamples.
    """
    from scipy.special import ndtri, stdtrit

    value = estimates[0]
    if count < 2:
        return Band(value, np.full_like(value, -np.inf), np.full_like(value, np.inf))
    widening = np.sqrt(count / (count - 1)) * stdtrit(count - 1, 0.975) / ndtri(0.975)
    ends = np.quantile(estimates[1:], [0.025, 0.975], axis=0, method="inverted_cdf")
    with np.errstate(invalid="ignore", over="ignore"):
        low, high = np.where(np.isfinite(value), value + widening * (ends - value), ends)
    return Band(value, low, high)


def _normal_interval_suffices(samples: Floats) -> bool:
    return len(samples) > _MOST_RESAMPLED and bool(np.abs(samples).max() < _LARGEST_SQUARABLE)


def _normal_interval(value: Floats, influences: Floats) -> Band:
    """`influences` holds the estimate's influence function at each sample, up to a constant."""
    margin = _NORMAL_QUANTILE * influences.std(axis=0, ddof=1) / np.sqrt(len(influences))
    return Band(value, value - margin, value + margin)
