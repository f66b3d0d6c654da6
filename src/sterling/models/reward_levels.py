"""The logged rewards of each transition, as a distribution on a bounded number of levels.

A transition with few distinct rewards keeps them as they are. Otherwise its sorted rewards are cut
into bins, and each bin is one level, at its own mean. The transition's mean is therefore kept.

The bins are cut twice. Cuts by rank are closer in the tails, as in the t-digest (Dunning and Ertl
2019), and keep the quantiles. Cuts at equal distances keep a rare, large reward apart from the
others. The lowest and the highest reward are levels of their own.
"""

from typing import NamedTuple

import numpy as np

from sterling.arrays import Flags, Floats, Integers, frozen
from sterling.compiled import kernel

_FEWEST_LEVELS = 16
_MOST_LEVELS = 128
_LEVELS_IN_ALL = 2**19
"""The transitions whose rewards vary share this many levels, within the two limits above. The
numbers are ours. Of the variance of a normal reward, 16 levels keep 98%, and 128 keep 99.9%."""

_SHORT = 32
"""Up to so many rewards, an insertion sort is faster than a call of NumPy's sort. It is ours."""


class RewardLevels(NamedTuple):
    """A row for each level, in order of transition and then of reward."""

    transition: Integers
    steps: Integers
    """The number of steps that the level stands for."""
    reward: Floats


def reward_levels(transition: Integers, reward: Floats) -> RewardLevels:
    """From the transition and the reward of each step. Transitions are numbered without gaps."""
    transition, reward = frozen(transition, np.int64), frozen(reward, float)
    count = np.bincount(transition)
    first_reward = np.full(len(count), np.nan)
    varies = np.zeros(len(count), bool)
    _find_varying(transition, reward, first_reward, varies)
    if not varies.any():
        return RewardLevels(np.arange(len(count)), count, first_reward)

    offsets = np.append(0, np.cumsum(count))
    ordered = np.empty(len(reward))
    _group(transition, reward, offsets[:-1].copy(), ordered)
    _sort_short_groups(offsets, ordered)
    is_long = varies & (count > _SHORT)
    for first, stop in zip(offsets[:-1][is_long], offsets[1:][is_long], strict=True):
        ordered[first:stop].sort()

    most = int(np.clip(_LEVELS_IN_ALL // varies.sum(), _FEWEST_LEVELS, _MOST_LEVELS))
    bins = (most - 1) // 2  # Both kinds of cut and the two extremes give 2 · bins + 1 levels.
    rank_cuts = np.sin(np.pi / 2 * np.arange(1, bins + 1) / bins) ** 2
    room = int(np.where(varies, np.minimum(count, most), 1).sum())
    levels = RewardLevels(np.empty(room, np.int64), np.empty(room, np.int64), np.empty(room))
    used = _find_levels(offsets, ordered, most, rank_cuts, *levels)
    return RewardLevels(levels.transition[:used], levels.steps[:used], levels.reward[:used])


@kernel
def _find_varying(
    transition: Integers, reward: Floats, first_reward: Floats, varies: Flags
) -> None:
    for step in range(len(reward)):
        group = transition[step]
        if np.isnan(first_reward[group]):
            first_reward[group] = reward[step]
        elif reward[step] != first_reward[group]:
            varies[group] = True


@kernel
def _group(transition: Integers, reward: Floats, next_place: Integers, out: Floats) -> None:
    """A counting sort by transition."""
    for step in range(len(reward)):
        out[next_place[transition[step]]] = reward[step]
        next_place[transition[step]] += 1


@kernel
def _sort_short_groups(offsets: Integers, reward: Floats) -> None:
    for group in range(len(offsets) - 1):
        first, stop = offsets[group], offsets[group + 1]
        if stop - first > _SHORT:
            continue
        for i in range(first + 1, stop):
            inserted = reward[i]
            place = i
            while place > first and reward[place - 1] > inserted:
                reward[place] = reward[place - 1]
                place -= 1
            reward[place] = inserted


@kernel
def _find_levels(
    offsets: Integers,
    ordered: Floats,
    most: int,
    rank_cuts: Floats,
    transition: Integers,
    count: Integers,
    reward: Floats,
) -> int:
    """Fill the last three arrays, and return the number of levels. Equal rewards stay together."""
    used = 0
    for group in range(len(offsets) - 1):
        first, stop = offsets[group], offsets[group + 1]
        distinct = 1
        for i in range(first + 1, stop):
            distinct += ordered[i] != ordered[i - 1]
        lowest = ordered[first]
        width = (ordered[stop - 1] - lowest) / len(rank_cuts)
        rank_bin = 0
        last_bin = -1
        start = first
        while start < stop:
            value = ordered[start]
            end = start + 1
            while end < stop and ordered[end] == value:
                end += 1
            if distinct <= most or start == first or end == stop:
                this_bin = -1
            else:
                while (start + end) / 2 - first > rank_cuts[rank_bin] * (stop - first):
                    rank_bin += 1
                this_bin = rank_bin + min(int((value - lowest) / width), len(rank_cuts) - 1)
            if this_bin < 0 or this_bin != last_bin:
                transition[used], count[used], reward[used] = group, end - start, value
                used += 1
            else:
                count[used - 1] += end - start
                reward[used - 1] += (value - reward[used - 1]) * ((end - start) / count[used - 1])
            last_bin = this_bin
            start = end
    return used
