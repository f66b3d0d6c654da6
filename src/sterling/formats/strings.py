"""Checks and conversions that work on the bytes of Arrow's arrays of strings.

On millions of cells, regular expressions for these jobs would take most of the time of reading.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from sterling.arrays import Array, Integers, frozen, signed, sizes_of, unsigned
from sterling.compiled import kernel, part

_SPACE, _COMMA, _MINUS, _PERIOD, _ZERO = b" ,-.0"
_LARGEST = 2**63 - 1


@part
class Strings(NamedTuple):
    """String i is the UTF-8 of `data[offsets[i]:offsets[i + 1]]`."""

    offsets: Integers
    data: Array

    @classmethod
    def of(cls, array: pa.StringArray) -> "Strings":
        """A view of an array that has no nulls."""
        _, offsets, data = array.buffers()
        if not len(array):
            return cls(frozen(np.zeros(1, np.int32)), frozen(np.zeros(0, np.uint8)))
        own = np.frombuffer(offsets, np.int32, len(array) + 1, 4 * array.offset)
        return cls(frozen(own), frozen(np.frombuffer(data or b"", np.uint8)))


def _characters(array: pa.StringArray) -> Array:
    """The bytes of all the strings, end to end."""
    offsets, data = Strings.of(array)
    return data[offsets[0] : offsets[-1]]


def longest(text: pa.ChunkedArray) -> int:
    """The most bytes that a string has."""
    lengths = (sizes_of(Strings.of(chunk).offsets) for chunk in text.chunks)
    return max((int(own.max(initial=0)) for own in lengths), default=0)


def contains(text: pa.ChunkedArray, character: str) -> bool:
    """Whether any string has this ASCII character."""
    return any(ord(character) in _characters(chunk) for chunk in text.chunks)


def with_marks_swapped(array: pa.StringArray) -> pa.StringArray:
    """With a period for each comma, and a comma for each period."""
    offsets = Strings.of(array).offsets
    characters = _characters(array)
    is_mark = (characters == _COMMA) | (characters == _PERIOD)
    swapped = characters ^ (is_mark * np.uint8(_COMMA ^ _PERIOD))
    buffers = pa.py_buffer(offsets - offsets[0]), pa.py_buffer(swapped)
    return pa.StringArray.from_buffers(len(array), *buffers)


def are_all_visible(array: pa.StringArray) -> bool:
    """Whether every string has some characters, and all of those are ASCII other than spaces."""
    offsets = Strings.of(array).offsets
    characters = _characters(array).view(np.int8)
    return bool((offsets[1:] > offsets[:-1]).all() and (characters > _SPACE).all())


def parse_integers(array: pa.StringArray, out: Integers) -> None:
    """Fill `out`, or raise ValueError unless each string is an integer as Python writes it."""
    if not _parse_integers(Strings.of(array), out):
        raise ValueError("some strings are not integers in their usual form")


@kernel
def _parse_integers(strings: Strings, out: Integers) -> bool:
    offsets, data = strings
    for row in range(len(out)):
        first = signed(offsets[row])
        stop = signed(offsets[row + 1])
        is_negative = first < stop and data[unsigned(first)] == _MINUS
        lead = first + is_negative
        if lead == stop or (data[unsigned(lead)] == _ZERO and stop - first > 1):
            return False
        value = 0
        for at in range(lead, stop):
            digit = signed(data[unsigned(at)]) - _ZERO
            overflows = value >= _LARGEST // 10 and value > (_LARGEST - abs(digit)) // 10
            if not 0 <= digit <= 9 or overflows:
                return False
            value = 10 * value + digit
        out[row] = -value if is_negative else value
    return True


def dictionary_encode(arrays: Sequence[pa.StringArray]) -> tuple[Integers, pa.Array]:
    """The position of each string among the distinct ones, and those, in order of first use."""
    encoded = pa.chunked_array(arrays, pa.string()).dictionary_encode().combine_chunks()
    return np.array(encoded.indices), encoded.dictionary
