"""Labels that are tuples of integers, of which there may be too many to keep as Python objects."""

import abc
import bisect
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, TypeAlias

import numpy as np

from sterling.arrays import Array, Integers
from sterling.spaces.labels import Labels, plain

TupleMaker: TypeAlias = Callable[[Iterable[int]], tuple[int, ...]]

_LABELS_AT_ONCE = 2**14


@dataclass(frozen=True)
class StateForm:
    """How a user's function has the integers of a state."""

    size: int
    """How many there are."""
    kind: type
    """`int`, `tuple`, a NamedTuple class, or `np.ndarray`."""
    booleans: tuple[int, ...] = ()
    """The places in a NamedTuple where 0 and 1 stand for False and True."""

    @classmethod
    def of(cls, state: object) -> "StateForm | None":
        """The form of a state, or None if it is not made of integers."""
        if _is_integer(state):
            return cls(1, int)
        if not isinstance(state, tuple | np.ndarray):
            return None
        if isinstance(state, np.ndarray) and state.ndim != 1:
            return None
        if not len(state) or not all(map(_is_integer, state)):
            return None
        return cls(len(state), type(state))

    @property
    def fields(self) -> tuple[str, ...]:
        """The names of a NamedTuple's fields."""
        return getattr(self.kind, "_fields", ())

    @property
    def make_tuple(self) -> TupleMaker:
        if self.booleans:
            return self._with_booleans
        return partial(tuple.__new__, self.kind) if self.fields else tuple

    def _with_booleans(self, integers: Iterable[int]) -> tuple[int, ...]:
        entries = list(integers)
        for place in self.booleans:
            entries[place] = bool(entries[place])
        return tuple.__new__(self.kind, entries)

    def label(self, integers: Iterable[int]) -> Any:
        """A state as a label, which is hashable: an array's is a tuple."""
        return next(iter(integers)) if self.kind is int else self.make_tuple(integers)

    def value(self, label: Any) -> Any:
        """A label as the user's function takes it."""
        return np.array(label) if self.kind is np.ndarray else label


def _is_integer(value: object) -> bool:
    return isinstance(value, int | np.integer | np.bool_)


class IntegerTuples(Labels, abc.ABC):
    """Tuples of one length, which are made only when they are asked for."""

    form: StateForm

    @abc.abstractmethod
    def integers(self, positions: Integers) -> Integers:
        """The labels at these positions, as the rows of an array."""

    @abc.abstractmethod
    def positions(self, integers: Integers) -> Integers:
        """The position of each row of an array, or -1."""

    @property
    def fields(self) -> tuple[str, ...]:
        return self.form.fields

    def __iter__(self) -> Iterator[Any]:
        for first in range(0, len(self), _LABELS_AT_ONCE):
            yield from self.listed(np.arange(first, min(first + _LABELS_AT_ONCE, len(self))))

    def listed(self, positions: Integers) -> list[Any]:
        rows = zip(*self.integers(positions).T.tolist(), strict=True)
        return list(map(self.form.make_tuple, rows))

    def decoded(self, positions: Integers) -> list[Any]:
        if self.form.kind is np.ndarray:
            return list(self.integers(positions))
        return self.listed(positions)

    def take(self, positions: Integers) -> Array:
        labels = np.fromiter(self.listed(np.maximum(positions, 0).ravel()), object, positions.size)
        labels[positions.ravel() < 0] = None
        return labels.reshape(positions.shape)

    def match(self, labels: Labels) -> Integers:
        if self.items == labels.items or not isinstance(labels, IntegerTuples):
            return super().match(labels)
        if labels.form.size != self.form.size:
            return np.full(len(labels), -1)
        return self.positions(labels.integers(np.arange(len(labels))))

    def field_columns(self, positions: Integers) -> list[Array]:
        columns = list(self.integers(positions).T)
        for place in self.form.booleans:
            columns[place] = columns[place].astype(bool)
        return columns


class _Rows(Sequence[tuple[int, ...]]):
    """The rows of an array, as tuples."""

    def __init__(self, table: Integers, form: StateForm) -> None:
        self.table = table
        self._form = form

    def __len__(self) -> int:
        return len(self.table)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Rows) and np.array_equal(self.table, other.table)

    def __getitem__(self, index: int | slice) -> Any:
        rows = self.table[index].tolist()
        make = self._form.make_tuple
        return list(map(make, rows)) if isinstance(index, slice) else make(rows)


class ListedTuples(IntegerTuples):
    """The rows of an array, which are distinct."""

    def __init__(self, table: Integers, form: StateForm) -> None:
        narrowest = np.min_scalar_type(-max(abs(int(table.min())), abs(int(table.max()))) - 1)
        self.table = table.astype(narrowest if narrowest.kind == "i" else np.int64)
        self.form = form
        super().__init__(_Rows(self.table, form))

    @cached_property
    def _order(self) -> Integers:
        return np.lexsort(self.table.T[::-1])

    def integers(self, positions: Integers) -> Integers:
        return self.table[positions].astype(np.int64)

    def positions(self, integers: Integers) -> Integers:
        both = np.concatenate([self.table, integers])
        order = np.lexsort(both.T[::-1])
        # The sort is stable, so each of the labels comes just before the rows that equal it.
        before = order[np.maximum.accumulate(np.where(order < len(self), np.arange(len(both)), 0))]
        found = np.empty(len(both), np.int64)
        is_equal = (before < len(self)) & (both[before] == both[order]).all(axis=1)
        found[order] = np.where(is_equal, before, -1)
        return found[len(self) :]

    def find(self, label: object) -> int:
        label = plain(label)
        if not isinstance(label, tuple):
            return -1
        try:
            rank = bisect.bisect_left(self._order, label, key=self.items.__getitem__)
        except TypeError:
            return -1
        is_there = rank < len(self) and self.items[self._order[rank]] == label
        return int(self._order[rank]) if is_there else -1

    def decode(self, position: Any) -> Any:
        return self.form.value(self.items[position])
