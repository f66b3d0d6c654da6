"""The kinds of array that the package passes around, and helpers for grouped items and rings."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

Array: TypeAlias = NDArray[Any]
Floats: TypeAlias = NDArray[np.floating[Any]]
Integers: TypeAlias = NDArray[np.integer[Any]]
Flags: TypeAlias = NDArray[np.bool_]

INDEX: Any = np.uint32
"""Positions are unsigned, which spares compiled code the test for a negative index."""

signed: Callable[[Any], int] = np.int64  # type: ignore[assignment]
"""Makes a position safe to subtract from. Compiled code turns a mix of signs into a float."""

unsigned: Callable[[Any], int] = np.uint64  # type: ignore[assignment]
"""Makes a computed position an index that compiled code need not test for being negative."""


def offsets_of(counts: Integers | Flags) -> Integers:
    """Where each group begins, and where the last one ends, given the groups' sizes."""
    offsets = np.zeros(len(counts) + 1, INDEX)
    np.add.accumulate(counts, dtype=INDEX, out=offsets[1:])
    return offsets


def sizes_of(offsets: Integers) -> Integers:
    """The size of each group, given where each begins. On few groups, `np.diff` is much slower."""
    return offsets[1:] - offsets[:-1]


def inner(rows: Floats, vector: Floats) -> Floats:
    """`rows @ vector` without BLAS, whose threads would then spin and slow the solvers' own."""
    return np.einsum("...i,i", rows, vector)


def owners(offsets: Integers) -> Integers:
    """The group of each item, given where each group begins."""
    return np.arange(len(offsets) - 1, dtype=INDEX).repeat(sizes_of(offsets))


def spans(firsts: Integers, counts: Integers) -> Integers:
    """The positions `first:first + count` for each first and count, one run after another."""
    stops = np.add.accumulate(counts, dtype=np.int64)
    positions = (firsts.astype(np.int64) - stops + counts).repeat(counts)
    positions += np.arange(len(positions))
    return positions


def members(offsets: Integers, groups: Integers) -> tuple[Integers, Integers]:
    """The items of the given groups, in that order, and their new offsets."""
    first = offsets[groups].astype(np.int64)
    counts = offsets[groups + 1] - first
    return spans(first, counts), offsets_of(counts)


def stable_sort(keys: Integers) -> tuple[Integers, Integers]:
    """Keys that are not negative in ascending order, and the position that each had.

    NumPy sorts integers many times as fast as it finds their order, so each key carries its
    position in its low bits, if there is room.
    """
    bits = len(keys).bit_length()
    if int(keys.max(initial=0)).bit_length() + bits > 63:
        order = np.argsort(keys, kind="stable")
        return keys[order], order
    packed = np.left_shift(keys, bits, dtype=np.int64)
    packed |= np.arange(len(keys))
    packed.sort()
    return packed >> bits, packed & (2**bits - 1)


def frozen(array: ArrayLike, dtype: DTypeLike | None = None) -> Array:
    """A contiguous, read-only view. Compiled code is specialized on both properties."""
    view = np.ascontiguousarray(array, dtype).view()
    view.setflags(write=False)
    return view


def latest(ring: Array, written: int, count: int) -> Array:
    """A copy of the last `count` of the items that were written round a ring."""
    stop = written % len(ring)
    if count <= stop:
        return ring[stop - count : stop].copy()
    wrapped = count - stop
    return np.concatenate([ring[-wrapped:], ring[:stop]])
