"""The outcomes of every (state, action) pair, stored so that rows which repeat are kept once.

Stock, queues, wear and grids move in the same way from many states. Their rows of next states
differ only by a shift, and their rows of probabilities and of rewards do not differ at all.

An array that gives each pair's place in a table is empty if every pair has a place of its own. A
model in which nothing repeats is then in plain compressed sparse rows.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from sterling import checks
from sterling.arrays import (
    INDEX,
    Floats,
    Integers,
    frozen,
    offsets_of,
    signed,
    sizes_of,
    spans,
    unsigned,
)
from sterling.compiled import part
from sterling.compiled.arithmetic import dot
from sterling.errors import SterlingError

MAX_STORED = 2**31 - 1
"""The most states, pairs or stored outcomes. Positions must fit SciPy's signed indices too."""

LONG_ROW = 24
"""From this many outcomes on, a row is long enough for a dense dot product to pay. It is ours."""

BATCH_OUTCOMES = 2**17
"""About so many outcomes are handled at a time, which keeps them in the cache. It is ours."""

_BYTES_PER_LISTED_OUTCOME = 48

NOT_SHARED: Integers = frozen(np.zeros(0, INDEX))


def places(place_of_pair: Integers, pairs: Integers) -> Integers:
    """Where some pairs are in a table."""
    return place_of_pair[pairs] if len(place_of_pair) else pairs


class CompressedRows(NamedTuple):
    """Plain compressed sparse rows: row i has the outcomes `offsets[i]:offsets[i + 1]`."""

    offsets: Integers
    successor: Integers
    probability: Floats


@part
class Row(NamedTuple):
    """The outcomes of one pair, which are numbered from 0 to `length`."""

    distances: Integers
    probabilities: Floats
    first: int
    first_probability: int
    shift: int
    length: int

    def successor(self, i: int) -> int:
        return INDEX(self.shift + self.distances[unsigned(self.first + signed(i))])

    def probability(self, i: int) -> float:
        return self.probabilities[unsigned(self.first_probability + signed(i))]

    def mean(self, values: Floats, ascending: bool) -> float:
        """Σ p(s′) v(s′). `ascending` says that the successors are distinct and in order."""
        length = self.length
        if length >= LONG_ROW and ascending:
            low = signed(self.successor(0))
            is_contiguous = self.successor(length - 1) - low == length - 1
            if is_contiguous:
                first = self.first_probability
                return dot(self.probabilities[first : first + length], values[low : low + length])
        total = 0.0
        for i in range(length):
            position = self.shift + self.distances[unsigned(self.first + i)]
            total += self.probability(i) * values[unsigned(position)]
        return total


@part
class SharedRows(NamedTuple):
    """A sparse matrix of probabilities, with a row for each pair and a column for each state.

    A row is a pattern, moved along by a shift: its successors are the shift plus each distance.
    """

    pattern: Integers
    """The pattern of each pair."""
    shift: Integers
    """The shift of each pair. If it is empty, every shift is 0."""
    offsets: Integers
    """Pattern j has the distances `offsets[j]:offsets[j + 1]`."""
    distance: Integers
    first_probability: Integers
    """Where the probabilities of each pattern begin. Many patterns may have the same ones."""
    probability: Floats

    @classmethod
    def plain(cls, offsets: Integers, successor: Integers, probability: Floats) -> "SharedRows":
        """Rows of which none is shared."""
        offsets = frozen(offsets, INDEX)
        successor = frozen(successor, INDEX)
        return cls(NOT_SHARED, NOT_SHARED, offsets, successor, offsets[:-1], frozen(probability))

    def of(self, pair: int) -> Row:
        pattern = signed(self.pattern[pair]) if len(self.pattern) else signed(pair)
        shift = signed(self.shift[pair]) if len(self.shift) else 0
        first = signed(self.offsets[unsigned(pattern)])
        length = signed(self.offsets[unsigned(pattern + 1)]) - first
        first_probability = signed(self.first_probability[unsigned(pattern)])
        return Row(self.distance, self.probability, first, first_probability, shift, length)

    def length(self, pair: int) -> int:
        return self.of(pair).length

    # What follows is for Python only.

    @property
    def is_shared(self) -> bool:
        """Whether any pair has its pattern in common with another."""
        return len(self.pattern) > 0

    @property
    def num_pairs(self) -> int:
        return len(self.pattern) or len(self.offsets) - 1

    def patterns(self) -> "SharedRows":
        """The matrix whose rows are the patterns, unshifted."""
        return self._replace(pattern=NOT_SHARED, shift=NOT_SHARED)

    def of_pairs(self, pairs: Integers) -> "SharedRows":
        """The matrix of some of the pairs. Their outcomes are not copied."""
        if not len(pairs):
            return SharedRows.plain(np.zeros(1, INDEX), NOT_SHARED, np.zeros(0))
        return self._replace(
            pattern=frozen(places(self.pattern, pairs), INDEX),
            shift=frozen(self.shift[pairs]) if len(self.shift) else NOT_SHARED,
        )

    def lengths(self, pairs: Integers | None = None) -> Integers:
        """The number of outcomes of some pairs, or of all."""
        if pairs is None:
            by_pattern = sizes_of(self.offsets)
            return by_pattern[self.pattern] if self.is_shared else by_pattern
        pattern = places(self.pattern, pairs)
        return self.offsets[pattern + 1] - self.offsets[pattern]

    def first_probabilities(self, pairs: Integers) -> Integers:
        """Where the probabilities of some pairs begin."""
        return self.first_probability[places(self.pattern, pairs)]

    def entries(self, pairs: Integers) -> Integers:
        """The position in `distance` of each outcome of some pairs."""
        return spans(self.offsets[places(self.pattern, pairs)], self.lengths(pairs))

    def listed(self, pairs: Integers | None = None) -> CompressedRows:
        """The rows of some pairs, or of all, with every outcome written out."""
        if pairs is None:
            if not self.is_shared and np.array_equal(self.first_probability, self.offsets[:-1]):
                return CompressedRows(self.offsets, self.distance, self.probability)
            pairs = np.arange(self.num_pairs, dtype=INDEX)
        lengths = self.lengths(pairs)
        check_listable(int(lengths.sum(dtype=np.int64)))
        successor = self.distance[self.entries(pairs)]
        if len(self.shift):
            successor += np.repeat(self.shift[pairs], lengths)
        probability = self.probability[spans(self.first_probabilities(pairs), lengths)]
        return CompressedRows(offsets_of(lengths), successor, probability)

    def batches(self, pairs: Integers | None = None) -> Iterator[Integers]:
        """Some pairs, or all, in runs that are small enough to list."""
        count = self.num_pairs if pairs is None else len(pairs)
        for first in range(0, count, BATCH_OUTCOMES):
            stop = min(first + BATCH_OUTCOMES, count)
            some = np.arange(first, stop, dtype=INDEX) if pairs is None else pairs[first:stop]
            yield from np.split(some, batch_edges(self.lengths(some))[1:-1])


def batch_edges(lengths: Integers) -> Integers:
    """Where to cut rows of these lengths into batches, from 0 to their number."""
    batch = np.cumsum(lengths, dtype=np.int64) // BATCH_OUTCOMES
    return np.concatenate([[0], np.flatnonzero(np.diff(batch)) + 1, [len(lengths)]])


def check_listable(outcomes: int, bytes_each: int = _BYTES_PER_LISTED_OUTCOME) -> None:
    """Refuse a job that needs more outcomes written out than there is room for."""
    what = f"Listing all {outcomes:,} transitions of this model, as this call must,"
    advice = "Use a smaller model. To save this one, give a name that ends in .npz."
    checks.fits_in_memory(what, bytes_each * outcomes, advice)
    if outcomes > MAX_STORED:
        raise SterlingError(f"{what} passes the limit of {MAX_STORED:,}. {advice}")


@part
class SharedRewards(NamedTuple):
    """A reward, or another measure, for each outcome of each pair.

    Pairs with the same probabilities and rewards have the same entry. The rewards of an entry are
    its base plus a row of excesses, which entries with other bases may have too.
    """

    entry: Integers
    """The entry of each pair."""
    expected: Floats
    """The expected reward of each entry."""
    base: Floats
    first: Integers
    """Where the excesses of each entry begin."""
    excess: Floats

    @classmethod
    def by_outcome(cls, expected: Floats, offsets: Integers, rewards: Floats) -> "SharedRewards":
        """Rewards of which none is shared."""
        zeros = frozen(np.full(len(expected), -0.0))  # Adding these changes no bit, even of -0.0.
        first = frozen(offsets[:-1], INDEX)
        return cls(NOT_SHARED, frozen(expected), zeros, first, frozen(rewards))

    @classmethod
    def by_pair(cls, rewards: Floats, longest: int) -> "SharedRewards":
        """Rewards that do not depend on the outcome, for rows of at most `longest` outcomes."""
        rewards = frozen(rewards)
        first = frozen(np.zeros(len(rewards), INDEX))
        return cls(NOT_SHARED, rewards, rewards, first, frozen(np.zeros(longest)))

    def of(self, pair: int, i: int) -> float:
        """The reward of a pair's outcome."""
        entry = self.entry_of(pair)
        return self.base[entry] + self.excess[unsigned(self.first[entry] + signed(i))]

    def entry_of(self, pair: int) -> int:
        return unsigned(self.entry[pair]) if len(self.entry) else unsigned(pair)

    # What follows is for Python only.

    def of_pairs(self, pairs: Integers) -> "SharedRewards":
        """The rewards of some of the pairs. The excesses are not copied."""
        entry = places(self.entry, pairs)
        new_entry = NOT_SHARED
        if len(self.entry):  # The entries that no pair has any more are dropped.
            is_used = np.zeros(len(self.expected), bool)
            is_used[entry] = True
            new_entry = frozen(offsets_of(is_used)[entry])
            entry = np.flatnonzero(is_used)
        expected, base, first = (frozen(a[entry]) for a in (self.expected, self.base, self.first))
        return SharedRewards(new_entry, expected, base, first, self.excess)

    def expectations(self, pairs: Integers | None = None) -> Floats:
        """The expected reward of some pairs, or of all."""
        if pairs is not None:
            return self.expected[places(self.entry, pairs)]
        return frozen(self.expected[self.entry]) if len(self.entry) else self.expected

    def listed(self, pairs: Integers, lengths: Integers) -> Floats:
        """The reward of each outcome of some pairs, which have rows of these lengths."""
        entry = places(self.entry, pairs)
        rewards = self.excess[spans(self.first[entry], lengths)]
        rewards += np.repeat(self.base[entry], lengths)
        return rewards
