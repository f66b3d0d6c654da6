"""Finding the rows of next states that repeat up to a shift."""

from typing import NamedTuple

import numpy as np

from sterling.arrays import INDEX, Flags, Floats, Integers, frozen, signed, unsigned
from sterling.compiled import kernel
from sterling.models.growing import GrowingArray
from sterling.models.interning import HashedRows, RowTable
from sterling.models.rows import NOT_SHARED, SharedRows

_TERMINATED = INDEX(2**31)
"""No state needs this bit, so until the table is finished it marks an outcome that ends."""


class HashedPatterns(NamedTuple):
    """Rows of next states, each as its lowest state and the distances from that."""

    shift: Integers
    distances: HashedRows
    has_terminated: bool

    @classmethod
    def of(
        cls,
        offsets: Integers,
        next_state: Integers,
        terminated: Flags | None,
        scratch: Integers | None = None,
    ) -> "HashedPatterns":
        """`scratch`, if it is given, has room for the distances."""
        count = len(next_state)
        distance = np.empty(count, INDEX) if scratch is None else scratch[:count]
        shift = np.empty(len(offsets) - 1, INDEX)
        _subtract_lowest(frozen(offsets, INDEX), frozen(next_state, INDEX), shift, distance)
        has_terminated = terminated is not None and bool(terminated.any())
        if has_terminated:
            distance[terminated] |= _TERMINATED
        return cls(shift, HashedRows.of(distance, offsets), has_terminated)


@kernel
def _subtract_lowest(
    offsets: Integers, next_state: Integers, shift: Integers, distance: Integers
) -> None:
    for row in range(len(shift)):
        first = signed(offsets[row])
        stop = signed(offsets[row + 1])
        lowest = _TERMINATED
        for k in range(first, stop):
            lowest = min(lowest, next_state[unsigned(k)])
        for k in range(first, stop):
            distance[unsigned(k)] = next_state[unsigned(k)] - lowest
        shift[row] = lowest


@kernel
def _add_shifts(offsets: Integers, shift: Integers, distance: Integers) -> None:
    for row in range(len(shift)):
        for k in range(offsets[row], offsets[row + 1]):
            distance[k] += shift[row]


class PatternTable:
    """The rows of a model, as they are added pair by pair."""

    def __init__(self, pairs: int = 0, outcomes: int = 0) -> None:
        """The numbers of pairs and of outcomes, where they are known, save time."""
        self._table = RowTable(INDEX, outcomes)
        self._pattern = GrowingArray(INDEX, pairs)
        self._shift = GrowingArray(INDEX, pairs)
        self._has_terminated = False

    def add(self, rows: HashedPatterns, first_probability: Integers) -> None:
        """`first_probability` is where the probabilities of each row begin, in their own table."""
        self._pattern.extend(self._table.add(rows.distances, tags=first_probability))
        self._shift.extend(rows.shift)
        self._has_terminated |= rows.has_terminated

    def finish(self, probability: Floats) -> tuple[SharedRows, Flags | None]:
        """The rows, and which entries of their `distance` end the episode, if any does."""
        table = self._table
        table.close()
        pattern = self._pattern.finish()
        shift = self._shift.finish()
        offsets = table.offsets.finish()
        distance = table.values.with_room(0)[: len(table.values)]
        terminated = None
        if self._has_terminated:
            terminated = frozen(distance >= _TERMINATED)
            distance &= ~_TERMINATED
        if len(pattern) == len(offsets) - 1:  # No row repeats.
            _add_shifts(offsets, shift, distance)
            pattern = shift = NOT_SHARED
        rows = SharedRows(
            pattern, shift, offsets, table.values.finish(), table.tags.finish(), probability
        )
        return rows, terminated
