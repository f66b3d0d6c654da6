"""A finite set of states or actions, under the user's names."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any, cast

import numpy as np

from sterling import checks
from sterling.arrays import Array, Integers
from sterling.errors import SterlingError
from sterling.formats.table import Label, known_headings, simplified
from sterling.text import listing

_RESULT_HEADINGS = ["value", "tied_actions", "margin", "gain", "visits"]

_MAX_SPAN_PER_VALUE = 4
"""Integers that are at least this dense are numbered by a table, which is quicker than sorting."""

_PLAIN = frozenset([int, str, bool, float])


class Labels(Sequence[Any]):
    """Labels in a fixed order. Arrays over states or actions follow that order."""

    headings: tuple[str, ...] = ()
    """The names of the columns that the labels were read from, if they are known."""

    def __init__(self, items: Sequence[Any], headings: tuple[str, ...] = ()) -> None:
        self.items = items
        self.headings = headings

    @classmethod
    def of(cls, labels: Iterable[object], name: str) -> "Labels":
        """The given labels in the given order, checked to be distinct."""
        items = labels if isinstance(labels, range) else [plain(label) for label in labels]
        try:
            distinct = isinstance(items, range) or len(set(items)) == len(items)
        except TypeError as error:
            raise SterlingError(f"{name} must be hashable, such as text or tuples.") from error
        if not distinct:
            raise SterlingError(f"{name} must all be different, not {listing(items)}.")
        return cls(items)

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, index: Any) -> Any:
        return self.items[index]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.items)

    def __contains__(self, label: object) -> bool:
        return self.find(label) >= 0

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Labels) and self.items == other.items:
            return True
        if not isinstance(other, Sequence):
            return NotImplemented
        return len(self) == len(other) and all(a == b for a, b in zip(self, other, strict=True))

    def __repr__(self) -> str:
        return f"[{listing(self, 12)}]"

    @cached_property
    def _positions(self) -> dict[Label, int]:
        return {label: position for position, label in enumerate(self.items)}

    def find(self, label: object) -> int:
        """The position of a label, or -1."""
        if type(label) is not int:
            label = plain(label)
        if isinstance(self.items, range):
            if isinstance(label, int) or (isinstance(label, float) and label.is_integer()):
                number = int(label)
                if number in self.items:
                    return self.items.index(number)
            return -1
        try:
            return self._positions.get(label, -1)
        except TypeError:
            return -1

    def index(self, label: object, *_: int) -> int:
        return self.encode(label, "label")

    def encode(self, label: object, kind: str) -> int:
        """The position of a label. `kind`, such as "state", is for the error if it is unknown."""
        position = self.find(label)
        if position < 0 and not isinstance(label, str | int | float | np.generic):
            position = self.find(as_json(label))  # A file keeps some labels only as their text.
        if position < 0:
            raise SterlingError(f"Unknown {kind} {label!r}. It must be one of {listing(self)}.")
        return position

    def decode(self, position: Any) -> Any:
        """The value that an env or a user is handed."""
        return self.items[position]

    def decoded(self, positions: Integers) -> list[Any]:
        """What `decode` gives for each of the positions."""
        return list(map(self.decode, positions.tolist()))

    def encode_all(self, labels: object, kind: str) -> Integers:
        listed = checks.sequence(f"The {kind}s", labels)
        return np.array([self.encode(label, kind) for label in listed], np.int64)

    def decode_all(self, positions: Integers) -> Array:
        return self.take(positions)

    def match(self, labels: "Labels") -> Integers:
        """The position of each of `labels`, or -1. A label read from a file matches by its text."""
        if self.items == labels.items:
            return np.arange(len(self))
        positions = np.array([self.find(label) for label in labels], np.int64)
        missing = np.flatnonzero(positions < 0)
        if len(missing):
            by_text = {str(label): position for position, label in enumerate(self)}
            positions[missing] = [by_text.get(str(labels[i]), -1) for i in missing]
        return positions

    def listed(self, positions: Integers) -> list[Any]:
        """The labels at these positions."""
        return list(map(self.items.__getitem__, positions.tolist()))

    def some(self, positions: Integers) -> Sequence[Any]:
        """The labels at these positions, each of which is looked up only when it is used."""
        return _Chosen(self.items, positions)

    def buffer(self, rows: int) -> Array:
        """An array with room for so many encoded values."""
        return np.zeros(rows, np.int64)

    def storage(self, rows: int) -> Array:
        """Like `buffer`, in no more memory than its values need."""
        return self.buffer(rows)

    def take(self, positions: Integers) -> Array:
        """The labels at these positions, as an array. Position -1 gives None."""
        if isinstance(self.items, range) and (positions >= 0).all():
            return self.items.start + self.items.step * positions.astype(np.int64)
        return np.fromiter([*self, None], object, len(self) + 1)[positions]

    @cached_property
    def fields(self) -> tuple[str, ...]:
        """The field names, where every label is the same kind of NamedTuple."""
        names = _field_names(self[0]) if len(self) else ()
        if names and all(_field_names(label) == names for label in self):
            return names
        return ()

    def columns(self, positions: Integers, prefix: str = "") -> dict[str, Array]:
        """States as the columns of a table: `state`, or one column per field."""
        if not self.fields:
            return {f"{prefix}state": self.take(positions)}
        reserved = known_headings({"results": _RESULT_HEADINGS})
        if any(simplified(name) in reserved or name.startswith("next") for name in self.fields):
            prefix += "state_"  # Or the field would be read back as another column.
        names = [prefix + name for name in self.fields]
        return dict(zip(names, self.field_columns(positions), strict=True))

    def field_columns(self, positions: Integers) -> list[Array]:
        """A column for each of `fields`."""
        fields = range(len(self.fields))
        return [Labels([label[i] for label in self]).take(positions) for i in fields]


class _Chosen(Sequence[Any]):
    def __init__(self, items: Sequence[Any], positions: Integers) -> None:
        self._items = items
        self._positions = positions

    def __len__(self) -> int:
        return len(self._positions)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return [self._items[position] for position in self._positions[index].tolist()]
        return self._items[int(self._positions[index])]


def _field_names(label: object) -> tuple[str, ...]:
    return getattr(label, "_fields", ())


def plain(label: object) -> Any:
    """A label with NumPy's numbers as Python's, and lists and arrays as tuples."""
    if type(label) in _PLAIN or (type(label) is tuple and _PLAIN.issuperset(map(type, label))):
        return label
    if isinstance(label, np.generic | np.ndarray):
        label = label.tolist()
    if type(label) is list or type(label) is tuple:  # A NamedTuple stays as it is.
        return tuple(map(plain, label))
    return label


def all_plain(labels: list[Label]) -> list[Label]:
    """Each label as `plain` gives it. The list itself is returned if that changes none."""
    kinds = set(map(type, labels))
    if tuple in kinds:
        kinds.remove(tuple)
        tuples = [label for label in labels if type(label) is tuple]
        kinds.update(map(type, itertools.chain.from_iterable(tuples)))
    return labels if kinds <= _PLAIN else list(map(plain, labels))


def as_json(label: object) -> Label:
    """A label in which whatever JSON cannot hold has become its text."""
    if isinstance(label, tuple):
        return tuple(map(as_json, label))
    if isinstance(label, np.generic):
        label = label.item()
    return label if label is None or isinstance(label, str | int | float) else str(label)


def numbered(labels: list[Label]) -> tuple[Labels, Integers]:
    """Number distinct labels: integers in sorted order, others as they come."""
    if set(map(type, labels)) != {int}:
        return Labels(labels), np.arange(len(labels))
    integers = cast(list[int], labels)
    low, high = min(integers), max(integers)
    if max(-low, high) >= 2**62:
        return Labels(labels), np.arange(len(labels))
    if high - low + 1 == len(integers):
        return Labels(range(low, high + 1)), np.array(integers) - low
    distinct, [positions] = numbered_integers(np.array(integers))
    return distinct, positions


def numbered_integers(*columns: Integers) -> tuple[Labels, list[Integers]]:
    """The distinct values of all the columns in order, and each value's position among them."""
    low = min(int(column.min()) for column in columns)
    high = max(int(column.max()) for column in columns)
    if high - low > _MAX_SPAN_PER_VALUE * sum(map(len, columns)):
        distinct = np.unique(np.concatenate(columns))
        return Labels(distinct.tolist()), [np.searchsorted(distinct, column) for column in columns]

    # Small positive values index the table as they are, which saves a copy of each column.
    origin = 0 if 0 <= low <= len(columns[0]) else low
    offsets = list(columns)
    if origin:
        offsets = [np.subtract(column, origin, dtype=np.int64) for column in columns]
    seen = np.zeros(high - origin + 1, bool)
    for column in offsets:
        seen[column] = True
        if seen[low - origin :].all():
            if low != origin:
                offsets = [np.subtract(column, low, dtype=np.int64) for column in columns]
            return Labels(range(low, high + 1)), offsets
    ranks = np.cumsum(seen) - 1
    return Labels((np.flatnonzero(seen) + origin).tolist()), [ranks[column] for column in offsets]
