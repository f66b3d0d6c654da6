"""Finding the rows of rewards that repeat up to a constant."""

import math

import numpy as np

from sterling.arrays import INDEX, Floats, Integers, frozen
from sterling.compiled import kernel
from sterling.models.growing import GrowingArray
from sterling.models.interning import HashedRows, RowTable
from sterling.models.rows import NOT_SHARED, SharedRewards
from sterling.models.segments import expectations

KEPT_BITS = 44
"""Rounded rewards keep 13 digits of the largest in their row. The rest is a formula's own noise."""

LARGEST_ERROR = 1e-10
"""A row is not rounded if that would change any reward by more than this share of itself."""

_SMALLEST_ROUNDED = 1e-280


class ExcessTable:
    """The entries of a `SharedRewards`, as they are added.

    With `rounds`, the rewards of the outcomes are rounded so that more rows repeat. That serves
    rewards like 0.1 · stock, whose differences vary in the last digit. Expected rewards are never
    rounded, and `Transitions.draft` lists rewards that have them as their mean.
    """

    def __init__(self, rounds: bool, outcomes: int = 0, pairs: int = 0) -> None:
        self._rounds = rounds
        self._excesses = RowTable(float, outcomes)
        self._expected = GrowingArray(float, pairs)
        self._base = GrowingArray(float, pairs)
        self._first = GrowingArray(INDEX, pairs)
        self.cancelled = 0.0
        """The most that rewards of opposite signs cancel within one expectation."""

    def add(self, offsets: Integers, probability: Floats, rewards: Floats) -> None:
        """Add an entry for each row."""
        offsets = frozen(offsets, INDEX)
        expected, cancelled = expectations(probability, rewards, offsets)
        self.cancelled = max(self.cancelled, cancelled)
        base = np.empty(len(expected))
        excess = np.empty(len(rewards))
        _subtract_bases(offsets, frozen(rewards, float), self._rounds, base, excess)
        numbers = self._excesses.add(HashedRows.of(excess, offsets))
        self._expected.extend(expected)
        self._base.extend(base)
        self._first.extend(self._excesses.offsets.take(numbers))

    def finish(self, entry: Integers) -> SharedRewards:
        """The rewards of pairs that have these entries, each of which is first used in turn."""
        excess = self._excesses.values.finish()
        del self._excesses
        return SharedRewards(
            entry=entry if len(entry) > len(self._expected) else NOT_SHARED,
            expected=self._expected.finish(),
            base=self._base.finish(),
            first=self._first.finish(),
            excess=excess,
        )


@kernel
def _subtract_bases(
    offsets: Integers, rewards: Floats, rounds: bool, base: Floats, excess: Floats
) -> None:
    """A row's base is its first reward, or 0 if that would not give each reward back exactly."""
    for row in range(len(base)):
        first, stop = offsets[row], offsets[row + 1]
        lead = rewards[first]
        is_exact = True
        largest = 0.0
        for k in range(first, stop):
            excess[k] = rewards[k] - lead
            restored = lead + excess[k]
            is_exact &= restored == rewards[k] and np.signbit(restored) == np.signbit(rewards[k])
            largest = max(largest, abs(rewards[k]))
        unit = math.ldexp(1.0, math.frexp(largest)[1] - KEPT_BITS)
        is_rounded = rounds and largest > _SMALLEST_ROUNDED
        if is_rounded:
            for k in range(first, stop):
                rounded = (np.rint(lead / unit) + np.rint(excess[k] / unit)) * unit
                is_rounded &= abs(rounded - rewards[k]) <= LARGEST_ERROR * abs(rewards[k])
        if is_rounded:
            lead = np.rint(lead / unit) * unit
            for k in range(first, stop):
                excess[k] = np.rint(excess[k] / unit) * unit + 0.0
        elif not is_exact:
            lead = -0.0  # Adding it changes no bit, even of -0.0.
            for k in range(first, stop):
                excess[k] = rewards[k]
        base[row] = lead
