"""Means over seeds, with bootstrap intervals."""

import functools
from typing import NamedTuple

import numpy as np

from sterling.arrays import Floats

_RESAMPLES = 2_000
_MOST_RESAMPLED = 1_000
"""With more samples, the normal interval is as good, and needs no matrix of draws."""


class Spread(NamedTuple):
    """An estimate and its 95% interval, for each column of the samples."""

    value: Floats
    low: Floats
    high: Floats


@functools.lru_cache(2)
def _draws(count: int) -> Floats:
    """How often each of `count` samples is drawn in each resample. The first is the samples."""
    draws = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), _RESAMPLES + 1)
    draws[0] = 1
    return 1.0 * draws


def _spread(estimates: Floats, count: int) -> Spread:
    """Percentiles alone cover too little with few seeds, so they are widened as Student's are."""
    from scipy.special import ndtri, stdtrit

    value = estimates[0]
    if count < 2:
        return Spread(value, np.full_like(value, -np.inf), np.full_like(value, np.inf))
    widening = np.sqrt(count / (count - 1)) * stdtrit(count - 1, 0.975) / ndtri(0.975)
    ends = np.quantile(estimates[1:], [0.025, 0.975], axis=0, method="inverted_cdf")
    with np.errstate(invalid="ignore", over="ignore"):
        low, high = np.where(np.isfinite(value), value + widening * (ends - value), ends)
    return Spread(value, low, high)


def _normal(value: Floats, influences: Floats) -> Spread:
    margin = 1.96 * influences.std(axis=0, ddof=1) / np.sqrt(len(influences))
    return Spread(value, value - margin, value + margin)


def _weighted(weights: Floats, samples: Floats) -> Floats:
    """weights @ samples, in which an infinite or missing sample with no weight does not count."""
    usable = np.isfinite(samples)
    means = weights @ np.where(usable, samples, 0)
    for odd, where in [
        (np.inf, samples == np.inf),
        (-np.inf, samples == -np.inf),
        (np.nan, np.isnan(samples)),
    ]:
        with np.errstate(invalid="ignore"):
            means += np.where(weights @ where > 0, odd, 0) if where.any() else 0
    return means


def mean(samples: Floats) -> Spread:
    """Over the first axis."""
    if not len(samples):
        return Spread(*np.full((3, *samples.shape[1:]), np.nan))
    if len(samples) > _MOST_RESAMPLED and np.abs(samples).max() < 1e150:
        return _normal(samples.mean(axis=0), samples)
    return _spread(_weighted(_draws(len(samples)) / len(samples), samples), len(samples))


def interquartile_mean(samples: Floats) -> Spread:
    """The mean of the middle half (Agarwal et al. 2021)."""
    count = len(samples)
    if not count:
        return mean(samples)
    if count > _MOST_RESAMPLED and np.abs(samples).max() < 1e150:
        shares = np.diff(np.clip(np.arange(count + 1.0) / count, 0.25, 0.75)) * 2
        winsorized = np.clip(samples, *np.quantile(samples, [0.25, 0.75]))
        return _normal(shares @ np.sort(samples), 2 * winsorized)
    ranks = np.cumsum(np.pad(_draws(count), [(0, 0), (1, 0)]), axis=1)
    weights = np.diff(np.clip(ranks, count / 4, 3 * count / 4)) / (count / 2)
    return _spread(_weighted(weights, np.sort(samples)), count)
