"""Parts that fill up as learning goes on, and are replaced by larger ones between chunks.

Compiled code cannot allocate, so a chunk is never longer than the room that such parts have left.
"""

from collections.abc import Iterator
from typing import NamedTuple, Protocol, Self, TypeGuard, TypeVar, runtime_checkable

import numpy as np

from sterling import checks
from sterling.arrays import Array
from sterling.compiled import is_ours

NEVER = 2**62
"""A count of steps or episodes that is never reached."""

_PEAK_COPIES = 4
"""Ours: a part's peak memory over its size, as it is copied to be enlarged, saved or read out."""

PartT = TypeVar("PartT", bound=NamedTuple)


@runtime_checkable
class GrowingPart(Protocol):
    """A NamedTuple whose last fields are arrays with a row for each entry that it can hold."""

    def room(self) -> int:
        """How many more steps surely fit. `NEVER` means that it never fills up."""

    def enlarged(self, size: int, /) -> Self:
        """A copy with this capacity."""

    def __iter__(self) -> Iterator[object]: ...


def grows(item: object) -> TypeGuard[GrowingPart]:
    """Only Sterling's own parts grow, whatever the methods of a user's parts are called."""
    return _can_grow(item) and item.room() < NEVER


def _can_grow(item: object) -> TypeGuard[GrowingPart]:
    kind = type(item)
    return is_ours(kind) and issubclass(kind, GrowingPart)  # Unlike isinstance, it is cached.


def capacity(part: GrowingPart) -> int:
    *_, last_field = part
    assert isinstance(last_field, np.ndarray)
    return len(last_field)


def capacity_for(part: GrowingPart, steps: int) -> int:
    """A capacity with room for so many more steps. Parts rely on only ever being doubled."""
    size = capacity(part)
    while part.room() + size - capacity(part) < steps:
        size *= 2
    return size


def is_cramped(part: GrowingPart) -> bool:
    """Whether it is over three quarters full."""
    return part.room() < capacity(part) // 4


def check_room(part: NamedTuple, first: int, size: int, what: str, advice: str) -> None:
    """Refuse a size to which `padded` could not bring the part."""
    row_bytes = sum(array[:1].nbytes for array in part[first:])
    checks.fits_in_memory(what, _PEAK_COPIES * size * row_bytes, advice)


def padded(part: PartT, first: int, size: int, what: str, advice: str) -> PartT:
    """The part, with `size` rows in each of its fields from the `first` on."""
    check_room(part, first, size, what, advice)
    longer = [_with_rows(array, size) for array in part[first:]]
    return part._make([*part[:first], *longer])


def _with_rows(array: Array, rows: int) -> Array:
    longer = np.zeros((rows, *array.shape[1:]), array.dtype)
    longer[: len(array)] = array
    return longer
