"""A finite set of states or actions, under the user's names."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from sterling import checks
from sterling.arrays import Array, Flags, Integers
from sterling.errors import SterlingError
from sterling.formats.table import known_headings, simplified
from sterling.text import listing

_RESULTS = ["value", "tied_actions", "margin", "gain", "visits"]


class Labels(Sequence[Any]):
    """Labels in a fixed order. Arrays over states or actions follow that order."""

    def __init__(self, items: Sequence[Any]) -> None:
        self.items = items

    @classmethod
    def of(cls, labels: Iterable[Any], name: str) -> "Labels":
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
    def _positions(self) -> dict[Hashable, int]:
        return {label: position for position, label in enumerate(self.items)}

    def find(self, label: Any) -> int:
        """The position of a label, or -1."""
        if type(label) is not int:
            label = plain(label)
        if isinstance(self.items, range):
            whole = isinstance(label, int) or (isinstance(label, float) and label.is_integer())
            return self.items.index(int(label)) if whole and int(label) in self.items else -1
        try:
            return self._positions.get(label, -1)
        except TypeError:
            return -1

    def index(self, label: Any, *_: int) -> int:
        return self.encode(label, "label")

    def encode(self, label: Any, kind: str) -> int:
        position = self.find(label)
        if position < 0 and not isinstance(label, str | int | float | np.generic):
            position = self.find(as_json(label))  # A file keeps some labels only as their text.
        if position < 0:
            raise SterlingError(f"Unknown {kind} {label!r}. It must be one of {listing(self)}.")
        return position

    def decode(self, position: Any) -> Any:
        """The value that an env or a user is handed."""
        return self.items[position]

    def encode_all(self, labels: Any, kind: str) -> Integers:
        checks.sequence(f"The {kind}s", labels)
        return np.array([self.encode(label, kind) for label in labels], np.int64)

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

    def buffer(self, rows: int) -> Array:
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
        names = getattr(self[0], "_fields", ()) if len(self) else ()
        same = names and all(getattr(label, "_fields", ()) == names for label in self)
        return names if same else ()

    def columns(self, positions: Integers, prefix: str = "") -> dict[str, Array]:
        """States as the columns of a table: `state`, or one column per field."""
        if not self.fields:
            return {f"{prefix}state": self.take(positions)}
        reserved = known_headings({"results": _RESULTS})
        clash = any(simplified(name) in reserved or name.startswith("next") for name in self.fields)
        prefix += "state_" * clash
        return {
            prefix + name: Labels([label[i] for label in self]).take(positions)
            for i, name in enumerate(self.fields)
        }


def plain(label: Any) -> Any:
    """A label with NumPy's numbers as Python's, and lists and arrays as tuples."""
    if isinstance(label, np.generic | np.ndarray):
        label = label.tolist()
    return tuple(map(plain, label)) if type(label) in (list, tuple) else label


def as_json(label: Any) -> Any:
    """A label in which whatever JSON cannot hold has become its text."""
    if isinstance(label, tuple):
        return tuple(map(as_json, label))
    label = label.item() if isinstance(label, np.generic) else label
    return label if label is None or isinstance(label, str | int | float) else str(label)


def numbered(labels: list[Any]) -> tuple[Labels, Integers]:
    """Number distinct labels: integers in sorted order, others as they come."""
    if len(labels) and all(type(label) is int and abs(label) < 2**62 for label in labels):
        distinct, [positions] = numbered_integers(np.array(labels))
        return distinct, positions
    return Labels(labels), np.arange(len(labels))


def numbered_integers(*columns: Integers) -> tuple[Labels, list[Integers]]:
    """The distinct values of all the columns in order, and each value's position among them."""
    low, high = min(int(c.min()) for c in columns), max(int(c.max()) for c in columns)
    if high - low > 4 * sum(map(len, columns)):
        distinct = np.unique(np.concatenate(columns))
        return Labels(distinct.tolist()), [np.searchsorted(distinct, c) for c in columns]
    positions = [np.subtract(c, low, dtype=np.int64) if low else c for c in columns]
    seen = np.zeros(high - low + 1, bool)
    if not any(_mark(seen, column) for column in positions):
        ranks = np.cumsum(seen) - 1
        return Labels((np.flatnonzero(seen) + low).tolist()), [ranks[c] for c in positions]
    return Labels(range(low, high + 1)), positions


def _mark(seen: Flags, positions: Integers) -> bool:
    """Whether every position has now been seen."""
    seen[positions] = True
    return bool(seen.all())
