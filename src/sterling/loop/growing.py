"""Parts that fill up as learning goes on, and are replaced by larger ones between chunks.

Such a part has `room()`, the steps that surely still fit, and `enlarged(size)`. The length of its
last field is its capacity.
"""

from typing import Any

import numpy as np

from sterling import checks

NEVER = 2**62


def grows(item: Any) -> bool:
    return isinstance(item, tuple) and hasattr(item, "enlarged") and item.room() < NEVER  # type: ignore[attr-defined]


def capacity(part: Any) -> int:
    return len(part[-1])


def is_cramped(part: Any) -> bool:
    return part.room() < capacity(part) // 4


def check_room(part: Any, first: int, size: int, what: str, advice: str) -> None:
    """Refuse a size to which `padded` could not bring the part."""
    row = sum(array[:1].nbytes for array in part[first:])
    checks.fits_in_memory(what, 4 * size * row, advice)


def padded(part: Any, first: int, size: int, what: str, advice: str) -> Any:
    """The part, with `size` rows in each of its fields from the `first` on."""
    arrays = part[first:]
    check_room(part, first, size, what, advice)
    longer = [np.pad(a, [(0, size - len(a))] + [(0, 0)] * (a.ndim - 1)) for a in arrays]
    return part._make([*part[:first], *longer])
