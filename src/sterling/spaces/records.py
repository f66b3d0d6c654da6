"""One state of named covariates, as a user's function receives it.

A column's name comes before any attribute of the same name, such as `size` or `count`.
"""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from sterling.arrays import Array
from sterling.errors import SterlingError
from sterling.text import listing


class Schema(NamedTuple):
    """What all the records of one space share."""

    positions: Mapping[str, int]
    exact_types: tuple[type[int] | None, ...]
    """For each column, `int` or `bool` if its numbers are of that type."""

    def position(self, name: str) -> int:
        if name not in self.positions:
            raise SterlingError(self.lacking(name))
        return self.positions[name]

    def lacking(self, name: str) -> str:
        return f"The state has no {name!r}. Its columns are {listing(list(self.positions), 12)}."


_NAMELESS = Schema({}, ())


class Record:
    """Values that are found by name, as in `s.age` and `s["age"]`, or by position."""

    _schema = _NAMELESS

    def __getattribute__(self, name: str) -> Any:
        schema = object.__getattribute__(self, "_schema")
        if name in schema.positions:
            return self[schema.positions[name]]
        try:
            return object.__getattribute__(self, name)
        except AttributeError:
            raise AttributeError(schema.lacking(name)) from None

    def __getitem__(self, key: Any) -> Any:
        raise NotImplementedError

    def _asdict(self) -> dict[str, object]:
        """The values by name, as a NamedTuple gives them."""
        return {name: self[position] for name, position in self._schema.positions.items()}

    def __repr__(self) -> str:
        values = self._asdict().items()
        shown = [f"{name}={np.asarray(value).tolist()!r}" for name, value in values]
        return f"State({', '.join(shown)})"


class MixedRecord(Record, tuple[object, ...]):
    """A state with some text in it, which is a tuple."""

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, str):
            key = self._schema.position(key)
        return tuple.__getitem__(self, key)


class IntegerRecord(Record, int):
    """A state of one whole number, which is that number."""

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, str):
            key = self._schema.position(key)
        return (int(self),)[key]

    def __repr__(self) -> str:
        return int.__repr__(self)


class NumericRecord(Record, np.ndarray[Any, Any]):
    """A state of numbers, which is a NumPy array. What is computed from it has no names."""

    def __getitem__(self, key: Any) -> Any:
        schema = object.__getattribute__(self, "_schema")
        if isinstance(key, str):
            key = schema.position(key)
        if type(key) is not int or schema is _NAMELESS:
            return np.asarray(self)[key]
        value = np.ndarray.__getitem__(self, key)
        exact_type = schema.exact_types[key]
        return exact_type(value) if exact_type and value.is_integer() else value

    def __iter__(self) -> Iterator[Any]:
        return (self[position] for position in range(len(self)))

    def __array_wrap__(self, array: Array, context: Any = None, scalar: bool = False, /) -> Any:
        if scalar:
            return array[()]
        # With one column, `int(s > 60)` needs a result that converts to a number.
        return array.view(NumericRecord if array.shape == (1,) else np.ndarray)

    def __array_function__(
        self, function: Callable[..., Any], types: Any, arguments: Any, options: Any
    ) -> Any:
        """NumPy's functions call methods, such as `mean`, that a column's name may hide."""
        plain = [np.asarray(one) if isinstance(one, NumericRecord) else one for one in arguments]
        return np.ndarray.__array_function__(self, function, types, tuple(plain), options)

    def __int__(self) -> int:
        return int(np.asarray(self).item())

    def __float__(self) -> float:
        return float(np.asarray(self).item())

    def __eq__(self, other: object) -> Any:
        """Beside a tuple or a record it is one whole value, so that it can be a dict's key."""
        if isinstance(other, tuple | NumericRecord) and self._schema is not _NAMELESS:
            return np.bool_(tuple(self) == tuple(other))
        return np.ndarray.__eq__(self, other)

    def __ne__(self, other: object) -> Any:
        return ~(self == other)

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(tuple(self))

    def __reduce__(self) -> tuple[Any, ...]:
        return numeric_record, (np.array(self), self._schema)

    def __repr__(self) -> str:
        return Record.__repr__(self) if self._schema.positions else repr(np.asarray(self))

    def __str__(self) -> str:
        return repr(self) if self._schema.positions else str(np.asarray(self))


def numeric_record(numbers: Array, schema: Schema) -> NumericRecord:
    """A record that holds a copy of the numbers."""
    record = np.array(numbers, np.float64).view(NumericRecord)
    if schema.positions:
        record._schema = schema
    return record
