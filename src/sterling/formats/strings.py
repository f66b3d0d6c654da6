"""Compiled loops over the bytes of Arrow's arrays of strings.

On millions of cells, Arrow's own kernels for these jobs take most of the time of reading a file.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from sterling.arrays import Array, Integers, frozen, signed, sizes_of, unsigned
from sterling.compiled import kernel, part
from sterling.compiled.arithmetic import mixed
from sterling.compiled.threads import in_order

_SPACE, _COMMA, _MINUS, _PERIOD, _ZERO = b" ,-.0"
_LARGEST = 2**63 - 1

_LONGEST_EXACT = 7
"""A string of up to so many bytes fits in its key, which is then equal to no other string's."""

_HASHED = 1 << 62
"""The bit that marks the key of a longer string, which is only a hash."""

_LEAST_COMPILED = 2**20
"""Arrow encodes fewer strings than this, since they would not repay compiling. It is ours."""

_FIRST_SLOTS = 2**6

_FETCHED = 2**8
"""The strings whose slots are brought into the cache together."""

_BATCH = 2**16
"""The strings whose keys one thread makes at a time."""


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
    total = sum(map(len, arrays))
    if total < _LEAST_COMPILED:
        encoded = pa.chunked_array(arrays, pa.string()).combine_chunks().dictionary_encode()
        return np.array(encoded.indices), encoded.dictionary
    batches = [
        Strings.of(array[first : first + _BATCH])
        for array in arrays
        for first in range(0, len(array), _BATCH)
    ]
    codes = np.empty(total, np.int32)
    dictionary = _Dictionary.empty()
    count = done = 0
    for strings, keys in zip(batches, in_order(_keys_of, batches), strict=True):
        own = codes[done : done + len(keys)]
        row, count = _encode(dictionary, count, strings, keys, 0, own)
        while row < len(keys):
            dictionary = dictionary.enlarged(count, strings.offsets[row + 1] - strings.offsets[row])
            row, count = _encode(dictionary, count, strings, keys, row, own)
        done += len(keys)
    buffers = pa.py_buffer(dictionary.offsets), pa.py_buffer(dictionary.data)
    return codes, pa.LargeStringArray.from_buffers(count, *buffers)


def _keys_of(strings: Strings) -> Integers:
    keys = np.empty(len(strings.offsets) - 1, np.int64)
    _make_keys(strings, keys)
    return keys


@kernel
def _make_keys(strings: Strings, keys: Integers) -> None:
    """No key is 0. That of a short string is a 1 followed by its bytes."""
    offsets, data = strings
    for row in range(len(keys)):
        first = signed(offsets[row])
        stop = signed(offsets[row + 1])
        key = 0
        for start in range(first, max(stop, first + 1), _LONGEST_EXACT):
            word = 1
            for at in range(start, min(start + _LONGEST_EXACT, stop)):
                word = word << 8 | signed(data[unsigned(at)])
            key = word if start == first else mixed(mixed(int(key), 0), int(word)) | _HASHED
        keys[row] = key


@part
class _Dictionary(NamedTuple):
    """The distinct strings, in a hash table with open addressing that is at most half full."""

    slots: Integers
    """Each row has a string's key and its code, or else zeros."""
    offsets: Integers
    data: Array

    @classmethod
    def empty(cls) -> "_Dictionary":
        slots = np.zeros((_FIRST_SLOTS, 2), np.int64)
        return cls(slots, np.zeros(_FIRST_SLOTS // 2 + 1, np.int64), np.empty(0, np.uint8))

    def enlarged(self, count: int, length: int) -> "_Dictionary":
        """With room for a string of this length, after the `count` that it has."""
        slots, offsets, data = self
        if count == len(offsets) - 1:
            slots = np.zeros((2 * len(slots), 2), np.int64)
            _rehash(self.slots, slots)
            offsets = np.append(offsets, np.zeros(count, np.int64))
        if offsets[count] + length > len(data):
            data = np.append(data, np.empty(len(data) + int(length), np.uint8))
        return _Dictionary(slots, offsets, data)

    def holds(self, code: int, data: Array, first: int, length: int) -> bool:
        """Whether the string with this code is `data[first:first + length]`."""
        start = self.offsets[code]
        if self.offsets[code + 1] - start != length:
            return False
        differences = 0
        for i in range(length):
            differences |= self.data[unsigned(start + i)] ^ data[unsigned(first + i)]
        return differences == 0


@kernel
def _rehash(old: Integers, new: Integers) -> None:
    mask = len(new) - 1
    for old_slot in range(len(old)):
        if old[old_slot, 0]:
            slot = mixed(int(old[old_slot, 0]), 0) & mask
            while new[slot, 0]:
                slot = (slot + 1) & mask
            new[slot, 0] = old[old_slot, 0]
            new[slot, 1] = old[old_slot, 1]


@kernel
def _encode(
    dictionary: _Dictionary,
    count: int,
    strings: Strings,
    keys: Integers,
    first_row: int,
    codes: Integers,
) -> tuple[int, int]:
    """Returns the first row for which the dictionary has no room, and its new `count`."""
    slots = dictionary.slots
    mask = len(slots) - 1
    for row in range(first_row, len(keys)):
        if row % _FETCHED == 0:
            # With no branch between these loads, the processor waits for all of them at once.
            for later in range(row, min(row + _FETCHED, len(keys))):
                codes[later] = slots[mixed(int(keys[later]), 0) & mask, 1]
        key = int(keys[row])
        first = signed(strings.offsets[row])
        length = strings.offsets[row + 1] - first
        slot = mixed(key, 0) & mask
        while slots[slot, 0]:
            if slots[slot, 0] == key and (
                key < _HASHED or dictionary.holds(slots[slot, 1], strings.data, first, length)
            ):
                break
            slot = (slot + 1) & mask
        if not slots[slot, 0]:
            start = dictionary.offsets[count]
            if count == len(dictionary.offsets) - 1 or start + length > len(dictionary.data):
                return row, count
            for i in range(length):
                dictionary.data[start + i] = strings.data[first + i]
            dictionary.offsets[count + 1] = start + length
            slots[slot, 0] = key
            slots[slot, 1] = count
            count += 1
        codes[row] = slots[slot, 1]
    return len(keys), count
