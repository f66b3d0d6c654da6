"""An array that grows at its end, in little more memory than it holds."""

import numpy as np
from numpy.typing import DTypeLike

from sterling import checks
from sterling.arrays import Array, frozen
from sterling.errors import SterlingError
from sterling.models.rows import MAX_STORED

_GROWTH = 1.0625
"""The system moves a large block without copying it, so small steps cost little. It is ours."""

_SHARE_OF_MEMORY = 3
"""A model has several such arrays, and solving it takes more. The number is ours."""

_ADVICE = "Use fewer states or actions, or learn from Simulator.from_function, which lists none."


class GrowingArray:
    """Growing may move the items, so no view of them may be kept from one call to the next."""

    def __init__(self, dtype: DTypeLike, expected: int = 0) -> None:
        """Room for the `expected` items is set aside, and takes no memory until it is used."""
        self._room: Array = np.empty(expected, dtype)
        self._size = 0

    def __len__(self) -> int:
        return self._size

    def with_room(self, extra: int) -> Array:
        """The items, followed by room for at least so many more. `keep` says how many were used."""
        needed = self._size + extra
        if needed > len(self._room):
            capacity = int(_GROWTH * needed)
            size = _SHARE_OF_MEMORY * capacity * self._room.itemsize
            checks.fits_in_memory("This model", size, _ADVICE)
            if needed > MAX_STORED:
                raise SterlingError(
                    f"A model holds at most {MAX_STORED:,} pairs of a state and an action, and as "
                    f"many transitions in rows that do not repeat. {_ADVICE}"
                )
            self._room.resize(capacity, refcheck=False)
        return self._room

    def keep(self, size: int) -> None:
        self._size = size

    def extend(self, items: Array) -> None:
        stop = self._size + len(items)
        self.with_room(len(items))[self._size : stop] = items
        self._size = stop

    def widen(self, dtype: DTypeLike) -> None:
        """Make sure that items of this type fit."""
        if not np.can_cast(dtype, self._room.dtype):
            self._room = self._room.astype(dtype)

    def take(self, positions: Array) -> Array:
        return self._room[positions]

    def finish(self) -> Array:
        """Hand over the items, read-only. The array is empty afterward."""
        items = self._room
        items.resize(self._size, refcheck=False)
        self._room = np.empty(0, items.dtype)
        self._size = 0
        return frozen(items)
