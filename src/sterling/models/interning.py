"""A table of rows in which adding a row that is already there gives its number, by hashing."""

from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from sterling.arrays import INDEX, Array, Integers, frozen, signed, unsigned
from sterling.compiled import kernel, part
from sterling.compiled.arithmetic import mixed
from sterling.models.growing import GrowingArray

_AS_BEFORE = 0
"""The hash of a row that equals the one before it, which is the usual way for a row to repeat."""

_FIRST_SLOTS = 2**10
_FREE_SLOTS = 2**16
_SLOTS_PER_REPEAT = 8
"""Beyond `_FREE_SLOTS`, the index grows only as rows are found to repeat.

Rows for which it has no room are stored without a slot. So a model in which nothing repeats needs
little memory for finding that out, and one that repeats late stores some rows twice.
"""

_NUMBER_BITS = 2**31 - 1
"""A slot holds 31 bits of a row's hash, and below them its number plus 1. An empty one holds 0."""

_POSITION_KEY = 0x9E3779B9
"""Odd and otherwise arbitrary. It makes a row's hash depend on the order of its entries."""


class HashedRows(NamedTuple):
    """Rows that are ready to be added to a table. Any thread may make them."""

    words: Integers
    """The entries, as integers with the same bits."""
    offsets: Integers
    hashes: Integers

    @classmethod
    def of(cls, values: Array, offsets: Integers) -> "HashedRows":
        """Row i is `values[offsets[i]:offsets[i + 1]]`, which are positions or floats."""
        words = frozen(values)
        if words.dtype.kind == "f":
            words = words.view(np.int64)
        offsets = frozen(offsets, INDEX)
        hashes = np.empty(len(offsets) - 1, np.int64)
        _hash_rows(words, offsets, hashes)
        return cls(words, offsets, hashes)


@part
def _are_equal(one: Integers, first: int, other: Integers, other_first: int, length: int) -> bool:
    differences = 0
    for i in range(length):
        differences |= one[unsigned(first + i)] ^ other[unsigned(other_first + i)]
    return differences == 0


@kernel
def _hash_rows(words: Integers, offsets: Integers, hashes: Integers) -> None:
    length_before = -1
    for row in range(len(hashes)):
        first = signed(offsets[row])
        length = signed(offsets[row + 1]) - first
        if length == length_before and _are_equal(words, first, words, first - length, length):
            hashes[row] = _AS_BEFORE
            continue
        combined = 0
        for i in range(length):
            combined ^= mixed((i + 1) * _POSITION_KEY, signed(words[unsigned(first + i)]))
        hashes[row] = combined | 1
        length_before = length


@part
class _Table(NamedTuple):
    slots: Integers
    words: Integers
    offsets: Integers
    tags: Integers

    def holds(self, number: int, words: Integers, first: int, length: int, tag: int) -> bool:
        """Whether a stored row is this one."""
        start = signed(self.offsets[number])
        if signed(self.offsets[number + 1]) - start != length:
            return False
        if len(self.tags) and self.tags[number] != tag:
            return False
        return _are_equal(self.words, start, words, first, length)

    def store(self, number: int, words: Integers, first: int, length: int, tag: int) -> None:
        start = signed(self.offsets[number])
        for i in range(length):
            self.words[unsigned(start + i)] = words[unsigned(first + i)]
        self.offsets[number + 1] = start + length
        if len(self.tags):
            self.tags[number] = tag


@kernel
def _intern(
    table: _Table,
    count: int,
    vacancies: int,
    words: Integers,
    offsets: Integers,
    hashes: Integers,
    tags: Integers,
    numbers: Integers,
) -> tuple[int, int]:
    """Number each row, by open addressing. Returns the new `count` of rows and `vacancies`."""
    mask = len(table.slots) - 1
    row_hash = 0
    number = -1
    tag = 0
    for row in range(len(numbers)):
        tag_before = tag
        tag = signed(tags[row]) if len(tags) else 0
        if hashes[row] != _AS_BEFORE:
            row_hash = hashes[row]
        elif tag == tag_before:
            numbers[row] = number
            continue
        first = signed(offsets[row])
        length = signed(offsets[row + 1]) - first
        key = mixed(row_hash, tag) >> 32
        slot = key & mask
        while table.slots[slot]:
            number = (table.slots[slot] & _NUMBER_BITS) - 1
            if table.slots[slot] >> 31 == key and table.holds(number, words, first, length, tag):
                break
            slot = (slot + 1) & mask
        if not table.slots[slot]:
            number = count
            count += 1
            table.store(number, words, first, length, tag)
            if vacancies:
                vacancies -= 1
                table.slots[slot] = key << 31 | count
        numbers[row] = number
    return count, vacancies


@kernel
def _rehash(old: Integers, new: Integers) -> None:
    mask = len(new) - 1
    for content in old:
        if content:
            slot = (content >> 31) & mask
            while new[slot]:
                slot = (slot + 1) & mask
            new[slot] = content


class RowTable:
    """Distinct rows of positions or of floats, numbered in the order in which they were added.

    In a table with tags, two rows are the same only if their tags are too.
    """

    def __init__(self, dtype: DTypeLike, most_entries: int = 0) -> None:
        self.values = GrowingArray(dtype, most_entries)
        self.offsets = GrowingArray(INDEX)
        self.offsets.extend(np.zeros(1, INDEX))
        self.tags = GrowingArray(INDEX)
        self._slots: Integers = np.zeros(_FIRST_SLOTS, np.int64)
        self._indexed = 0
        self._repeats = 0

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def add(self, rows: HashedRows, tags: Integers | None = None) -> Integers:
        """The number of each row. A table is given tags always or never."""
        added = len(rows.hashes)
        self._enlarge_index(added)
        table = _Table(
            slots=self._slots,
            words=self.values.with_room(len(rows.words)).view(rows.words.dtype),
            offsets=self.offsets.with_room(added),
            tags=self.tags.with_room(0 if tags is None else added),
        )
        given_tags = frozen(np.zeros(0) if tags is None else tags, INDEX)
        numbers = np.empty(added, INDEX)
        most_indexed = len(self._slots) // 2
        vacancies = most_indexed - self._indexed
        count, vacancies = _intern(table, len(self), vacancies, *rows, given_tags, numbers)
        self._indexed = most_indexed - vacancies
        self._repeats += added - (count - len(self))
        self.values.keep(int(table.offsets[count]))
        self.offsets.keep(count + 1)
        self.tags.keep(0 if tags is None else count)
        return numbers

    def _enlarge_index(self, added: int) -> None:
        size = len(self._slots)
        allowed = max(_FREE_SLOTS, _SLOTS_PER_REPEAT * self._repeats)
        while size < 2 * (self._indexed + added) and 2 * size <= allowed:
            size *= 2
        if size > len(self._slots):
            slots = np.zeros(size, np.int64)
            _rehash(self._slots, slots)
            self._slots = slots

    def close(self) -> None:
        """Free the index. No row can be added after this."""
        del self._slots
