"""Whether probabilities that were typed or printed sum to 1, and how long a discount lasts."""

import math

import numpy as np

from sterling.arrays import Array, Flags, Floats, Integers, members, owners

_FEWEST_DECIMALS = 3
"""A shorter number is taken as exact, so 0.33 three times is a mistake and 0.333 is not."""

_MOST_DECIMALS = 9

_MOST_ROUNDING = 0.02
"""However many numbers were rounded, a sum that is further from 1 has more likely lost one."""


def sums_to_one(
    probability: Floats,
    offsets: Integers,
    totals: Array,
    *,
    zeros: Integers | int = 0,
    tolerance: float = 0.0,
) -> Flags:
    """Whether each distribution sums to 1, but for what rounding to the digits typed explains.

    Distribution i is `probability[offsets[i]:offsets[i + 1]]`, and sums to `totals[i]`. It was
    given with `zeros[i]` more entries of 0, which may have been rounded down. A sum within
    `tolerance` of 1 needs no explanation.
    """
    lengths = np.diff(offsets)
    gaps = np.abs(totals - 1)
    # Arithmetic in float32 leaves errors of this size, with no trace in the digits.
    arithmetic = np.minimum(1e-5 + 5e-7 * lengths, 1e-3)
    whole = gaps <= np.maximum(arithmetic, tolerance)
    doubtful = np.flatnonzero(~whole & (gaps < _MOST_ROUNDING))
    if len(doubtful):
        entries, own_offsets = members(offsets, doubtful)
        # Entries that were rounded down to 0 can only explain a sum that is too small.
        rounded_away = np.where(totals < 1, np.minimum(zeros, lengths), 0)[doubtful]
        explained = _rounding_errors(probability[entries], own_offsets, rounded_away)
        whole[doubtful] = gaps[doubtful] < explained * (1 - 1e-6)
    return whole


def is_distribution(probability: Floats, tolerance: float = 0.0) -> bool:
    """Whether one list of probabilities has none below 0, and sums to 1 as `sums_to_one` asks."""
    if not (probability >= 0).all():
        return False
    positive = probability[probability > 0]
    offsets = np.array([0, len(positive)])
    totals = np.array([positive.sum()])
    zeros = len(probability) - len(positive)
    return bool(sums_to_one(positive, offsets, totals, zeros=zeros, tolerance=tolerance)[0])


def _rounding_errors(probability: Floats, offsets: Integers, zeros: Integers) -> Floats:
    """The most that rounding can have moved each sum: half a unit of each entry's last digit."""
    owner = owners(offsets)
    decimals = _decimals(probability)
    finest = np.maximum.reduceat(decimals, offsets[:-1])
    # Beside 0.3333, the number 0.5 stands for 0.5000.
    decimals = np.where(decimals < _FEWEST_DECIMALS, finest[owner], decimals)
    errors = np.bincount(owner, 0.5 * 10.0**-decimals) + zeros * 0.5 * 10.0**-finest
    return np.where(finest < _FEWEST_DECIMALS, 0.0, errors)


def _decimals(probability: Floats) -> Integers:
    """The fewest decimals that write each number, which may have passed through float32."""
    decimals = np.full(len(probability), _MOST_DECIMALS)
    for count in reversed(range(_MOST_DECIMALS)):
        decimals[np.abs(probability.round(count) - probability) <= 1e-7 * probability] = count
    return decimals


def effective_horizon(discount: float, share: float) -> int:
    """The first number of steps t, at least 1, at which γ^t is at most `share`. It needs γ < 1."""
    if discount == 0:
        return 1
    return max(1, math.ceil(math.log(share) / math.log(discount)))
