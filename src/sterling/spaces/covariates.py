"""States of named columns, in which numbers, booleans and text mix."""

from __future__ import annotations

from collections import namedtuple
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import accumulate
from numbers import Real
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from sterling import checks
from sterling.arrays import Array, Flags, Floats, Integers
from sterling.errors import SterlingError
from sterling.formats.table import Label
from sterling.spaces.alignment import is_frame, is_series
from sterling.spaces.labels import Labels
from sterling.spaces.records import IntegerRecord, MixedRecord, Record, Schema, numeric_record
from sterling.spaces.structured import Vector
from sterling.text import listing, plural

MOST_INDICATORS = 50
"""Only so many of a column's commonest levels have an indicator each. The limit is ours."""

_RARE_STEP = 2.0**-44
"""The other levels share one indicator, whose last bits tell them apart: 1, 1 + this, and so on."""

_LARGEST_EXACT_INTEGER = 2**53

Kind: TypeAlias = Literal["number", "integer", "boolean", "text"]

_EXACT_TYPES: dict[Kind, type[int]] = {"integer": int, "boolean": bool}


class Covariate(NamedTuple):
    """One column of a state. Its codes are its numbers, or the positions of its levels."""

    name: str
    kind: Kind = "number"
    levels: tuple[Label, ...] = ()
    """The values of a column of text. Those with indicators come first."""

    @property
    def slots(self) -> int:
        """How many numbers it takes in a flat row."""
        return min(len(self.levels), MOST_INDICATORS + 1) if self.kind == "text" else 1

    def values(self, codes: Array) -> Array:
        """The user's values. A level that was never seen has the code -1, and is None."""
        if self.kind == "text":
            return Labels(self.levels).take(codes)
        if self.kind == "number" or (codes % 1).any():
            return codes.copy()
        return codes.astype(_EXACT_TYPES[self.kind])


class CodedColumn(NamedTuple):
    """A covariate with its code in each of some rows."""

    covariate: Covariate
    codes: Array

    @classmethod
    def of_numbers(cls, name: str, numbers: Array) -> CodedColumn:
        """A column of numbers or booleans, in which NaN is a blank."""
        kind: Kind = "number"
        if numbers.dtype == bool:
            kind = "boolean"
        elif not (has_fractions(numbers) or (np.abs(numbers) > _LARGEST_EXACT_INTEGER).any()):
            kind = "integer"
        return cls(Covariate(name, kind), numbers.astype(np.float64, copy=False))

    @classmethod
    def of_levels(cls, name: str, levels: Sequence[Label], positions: Integers) -> CodedColumn:
        """A column of text, in which -1 is a blank. The rows' order does not affect the levels'."""
        counts = np.bincount(positions + 1, minlength=len(levels) + 1)[1:]
        alphabetical = np.array(sorted(range(len(levels)), key=lambda i: str(levels[i])))
        by_count = np.argsort(-counts[alphabetical], kind="stable")
        common, rare = np.split(by_count, [MOST_INDICATORS])
        order = alphabetical[np.r_[np.sort(common), np.sort(rare)]]
        new_position = np.append(np.argsort(order), -1)
        covariate = Covariate(name, "text", tuple(levels[i] for i in order))
        return cls(covariate, new_position[positions])


def has_fractions(numbers: Array) -> bool:
    """Whether any of the numbers has a fractional part. NaN has none."""
    if numbers.dtype.kind != "f":
        return False
    # Most columns that have fractions show it at once.
    return any(bool((part > np.floor(part)).any()) for part in (numbers[:100], numbers))


def component_names(count: int) -> tuple[str, ...]:
    """The names of the numbers in a vector that has none of its own."""
    return tuple(f"state_{i}" for i in range(count))


class Covariates(Vector):
    """States of named columns. In a flat row, a number takes one slot, and text has indicators.

    `low` and `high` bound the flat rows. With `is_scalar`, a state of one whole number is decoded
    as that number rather than as an array.
    """

    def __init__(
        self, columns: Sequence[Covariate], low: Floats, high: Floats, is_scalar: bool = False
    ) -> None:
        from gymnasium.spaces import Box

        super().__init__(Box(low, high, dtype=np.float64))
        self.columns = tuple(columns)
        self.names = tuple(column.name for column in columns)
        self.is_scalar = is_scalar
        self.has_text = any(column.kind == "text" for column in columns)
        self._starts = [0, *accumulate(column.slots for column in columns)][:-1]
        self._levels = [Labels(column.levels) for column in columns]
        self._schema = Schema(
            positions={name: position for position, name in enumerate(self.names)},
            exact_types=tuple(_EXACT_TYPES.get(column.kind) for column in columns),
        )

    @classmethod
    def of(cls, space: Vector) -> Covariates:
        """The space itself, or else one with the same flat rows and the names state_0..."""
        if isinstance(space, Covariates):
            return space
        return cls(list(map(Covariate, component_names(space.size))), *space.bounds())

    @classmethod
    def holding(
        cls, coded: Sequence[CodedColumn], is_scalar: bool = False
    ) -> tuple[Covariates, Floats]:
        """The space that just holds some rows, and those rows. A blank number stays NaN."""
        low: list[float] = []
        high: list[float] = []
        for covariate, codes in coded:
            if covariate.kind == "text":
                last_rare = max(len(covariate.levels) - MOST_INDICATORS - 1, 0)
                low += [0.0] * covariate.slots
                high += [1.0] * (covariate.slots - 1) + [1 + last_rare * _RARE_STEP]
            else:
                low.append(np.nanmin(codes))
                high.append(np.nanmax(codes))
        covariates = [column.covariate for column in coded]
        space = cls(covariates, np.array(low), np.array(high), is_scalar)
        return space, space._flat([column.codes for column in coded])

    @classmethod
    def of_labels(cls, labels: Labels) -> tuple[Covariates, Floats]:
        """The space with a column for each field of some labels, and each label's flat row."""
        widths = {len(label) if isinstance(label, tuple) else 0 for label in labels}
        if len(widths) == 1 and 0 not in widths:
            columns = list(zip(*labels, strict=True))
            unnamed = component_names(len(columns))
        else:
            columns = [tuple(labels)]
            unnamed = ("state",)
        names = labels.headings if len(labels.headings) == len(columns) else labels.fields
        coded = list(map(_coded, names or unnamed, columns))
        is_scalar = widths == {0} and coded[0].covariate.kind == "integer"
        return cls.holding(coded, is_scalar)

    def __repr__(self) -> str:
        return f"the covariates {listing(self.names, 12)}"

    def __eq__(self, other: object) -> bool:
        same_columns = not isinstance(other, Covariates) or self.columns == other.columns
        return same_columns and super().__eq__(other)

    def __reduce__(self) -> tuple[object, ...]:
        return Covariates, (self.columns, *self.bounds(), self.is_scalar)

    @property
    def has_fractions(self) -> bool:
        """Whether any column may hold numbers that are not whole."""
        return any(column.kind == "number" for column in self.columns)

    @cached_property
    def exact_slots(self) -> Flags:
        """The slots of a flat row that hold no fractions, and so are never rounded."""
        is_exact = [column.kind != "number" for column in self.columns]
        return np.repeat(is_exact, [column.slots for column in self.columns])

    def table(self, flat: Floats) -> dict[str, Array]:
        """The user's values in many rows, by name. Text is an array of objects."""
        coded = zip(self.columns, self._codes(flat), strict=True)
        return {column.name: column.values(codes) for column, codes in coded}

    @cached_property
    def design_columns(self) -> list[tuple[str, Label | None]]:
        """For each column of `design`, its name, and its level if it is an indicator."""
        return [
            (column.name, level)
            for column in self.columns
            for level in column.levels[:MOST_INDICATORS] or [None]
        ]

    def design(self, flat: Floats) -> Floats:
        """The design matrix of many rows, for regressions. It may be `flat` itself."""
        shared = [
            start + MOST_INDICATORS
            for column, start in zip(self.columns, self._starts, strict=True)
            if column.slots > MOST_INDICATORS
        ]
        return np.delete(flat, shared, axis=1) if shared else flat

    def decode(self, flat: Any) -> Any:
        """The record that a user's function is handed."""
        record: Record
        if self.is_scalar and flat[0].is_integer():
            record = IntegerRecord(flat[0])
        elif not self.has_text:
            return numeric_record(flat, self._schema)
        else:
            record = MixedRecord(self._values(flat))
        record._schema = self._schema
        return record

    def decode_all(self, flat: Floats) -> Array:
        if not self.has_text:
            return super().decode_all(flat)
        return np.fromiter(map(self.decode, flat), object, len(flat))

    def label(self, flat: Floats) -> Label:
        """The label that a row has when the columns are not read as covariates."""
        return self._label(self._values(flat))

    def labels(self, flat: Floats) -> tuple[Labels, Integers]:
        """The distinct labels of many rows, and the position of each row's among them."""
        from pandas import factorize

        positions: Integers = np.zeros(len(flat), np.int64)
        for codes in self._codes(flat):
            # One column of numbers is put in order, as it is when it is read as labels.
            own, distinct = factorize(codes, sort=True)
            positions, _ = factorize(positions * len(distinct) + own, sort=self.size == 1)
        example = np.zeros(positions.max() + 1, np.int64)
        example[positions] = np.arange(len(flat))
        columns = [column.tolist() for column in self.table(flat[example]).values()]
        items = [self._label(values) for values in zip(*columns, strict=True)]
        return Labels(items, self.names), positions

    def encode(self, value: object, kind: str) -> Floats:
        """The flat row of a state whose values are given by name or by position."""
        if type(value) is np.ndarray and value.shape == (self.size,) and not self.has_text:
            return super().encode(value, kind)
        flat = np.zeros(self.size)
        for position, cell in enumerate(self._in_order(value, kind)):
            start = self._starts[position]
            code = self._code(position, cell, kind)
            if self.columns[position].kind != "text":
                flat[start] = code
            elif code >= 0:
                slot = min(int(code), MOST_INDICATORS)
                flat[start + slot] = 1 + (code - slot) * _RARE_STEP
        return flat

    def encode_all(self, values: object, kind: str) -> Floats:
        """The flat rows of many states, which may be a frame or a dict of columns."""
        if is_frame(values):
            values = {name: column.to_numpy() for name, column in values.items()}
        if isinstance(values, Mapping):
            columns = self._by_name(values, kind)
            return self._flat([self._column_codes(*pair, kind) for pair in enumerate(columns)])
        return super().encode_all(values, kind)

    def converted(self, other: Covariates, flat: Floats) -> Floats:
        """The rows of another space as rows of this one, going by names and levels."""
        if self.columns == other.columns:
            return flat
        return self.encode_all(other.table(flat), "log's state")

    def samples(self, count: int) -> list[object]:
        rng = np.random.default_rng(0)
        box = self.seeded(0)
        drawn = np.array([box.sample() for _ in range(count)])
        codes: list[Array] = []
        for column, start in zip(self.columns, self._starts, strict=True):
            if column.kind == "text":
                codes.append(rng.integers(len(column.levels), size=count))
            else:
                codes.append(
                    drawn[:, start] if column.kind == "number" else drawn[:, start].round()
                )
        return list(map(self.decode, self._flat(codes)))

    def _flat(self, codes: Sequence[Array]) -> Floats:
        count = len(codes[0])
        what = f"{plural(count, 'state')} of {self.size:,} numbers and indicators"
        checks.fits_in_memory(what, 8 * count * self.size, "Use fewer columns of text.")
        flat = np.zeros((count, self.size))
        for column, start, own in zip(self.columns, self._starts, codes, strict=True):
            if column.kind == "text":
                rows = np.flatnonzero(own >= 0)
                slots = np.minimum(own[rows], MOST_INDICATORS)
                flat[rows, start + slots] = 1 + (own[rows] - slots) * _RARE_STEP
            else:
                flat[:, start] = own
        return flat

    def _codes(self, flat: Floats) -> list[Array]:
        """The inverse of `_flat`."""
        codes = []
        for column, start in zip(self.columns, self._starts, strict=True):
            if column.kind != "text":
                codes.append(flat[:, start])
                continue
            slots = flat[:, start : start + column.slots].argmax(axis=1)
            indicator = flat[np.arange(len(flat)), start + slots]
            rare = np.rint((indicator - 1) / _RARE_STEP).astype(np.int64)
            codes.append(np.where(indicator >= 1, slots + rare, -1))
        return codes

    @cached_property
    def _layout(self) -> list[tuple[int, int, tuple[Label, ...], type[int] | None]]:
        """For each column: its first slot, the one after its last, its levels and its type."""
        return [
            (start, start + column.slots, column.levels, _EXACT_TYPES.get(column.kind))
            for column, start in zip(self.columns, self._starts, strict=True)
        ]

    def _values(self, flat: Floats) -> list[Label]:
        """As `table` for one row. It is called for every row of a log, so it avoids NumPy."""
        numbers = flat.tolist()
        values: list[Label] = []
        for start, stop, levels, exact_type in self._layout:
            if not levels:
                number = numbers[start]
                values.append(exact_type(number) if exact_type and number.is_integer() else number)
                continue
            try:
                values.append(levels[numbers.index(1.0, start, stop) - start])
            except ValueError:
                rare = round((numbers[stop - 1] - 1) / _RARE_STEP)
                values.append(levels[MOST_INDICATORS + rare] if rare > 0 else None)
        return values

    @cached_property
    def _label_type(self) -> Any:
        fields = self.names
        if fields == component_names(len(fields)):
            fields = tuple(name.removeprefix("state_") for name in fields)
        return namedtuple("State", fields, rename=True)

    def _label(self, values: Sequence[Label]) -> Label:
        return values[0] if len(values) == 1 else self._label_type._make(values)

    def _in_order(self, value: object, kind: str) -> Sequence[object]:
        """The values of one state, in the order of the columns."""
        if named := named_values(value):
            return self._by_name(named, kind)
        if isinstance(value, np.ndarray):
            value = np.asarray(value).ravel().tolist()
        values = value if isinstance(value, list | tuple) else [value]
        if len(values) != len(self.names):
            raise SterlingError(f"The {kind} {value!r:.200} needs a value for each of {self}.")
        return values

    def _by_name(self, given: Mapping[Any, object], kind: str) -> list[object]:
        """Names that only count, such as state_0, say nothing, and so go by position."""
        found = {str(name).removeprefix("state_"): value for name, value in given.items()}
        found |= {str(name): value for name, value in given.items()}
        lacking = [name for name in self.names if name not in found]
        if not lacking:
            return [found[name] for name in self.names]
        if len(given) == len(self.names) and (_only_count(given) or _only_count(self.names)):
            return list(given.values())
        raise SterlingError(
            f"The {kind} has no {lacking[0]!r}. It has {listing(list(given))}, and needs {self}."
        )

    def _code(self, position: int, cell: object, kind: str) -> float:
        column = self.columns[position]
        if column.kind == "text":
            code = self._levels[position].find(cell)
            if code >= 0 or isinstance(cell, str | type(column.levels[0])):
                return code
        elif isinstance(cell, Real | np.bool_) and abs(float(cell)) < np.inf:
            return float(cell)
        wanted = f"text such as {column.levels[0]!r}" if column.levels else "a finite number"
        raise SterlingError(f"The {kind}'s {column.name!r} is {cell!r:.80}, but must be {wanted}.")

    def _column_codes(self, position: int, cells: object, kind: str) -> Array:
        from pandas import factorize

        listed = checks.sequence(f"The column {self.names[position]!r}", cells)
        array = listed if isinstance(listed, np.ndarray) else np.fromiter(listed, object)
        is_text = self.columns[position].kind == "text"
        if not is_text and array.dtype.kind in "biuf" and np.isfinite(array).all():
            return array
        which, distinct = factorize(array, use_na_sentinel=False)
        return np.array([self._code(position, cell, kind) for cell in distinct])[which]


def _coded(name: str, values: Sequence[Label]) -> CodedColumn:
    """A column of labels is one of numbers if every label is a number."""
    numbers = np.array(values if all(isinstance(value, Real) for value in values) else [None])
    if numbers.dtype.kind in "biuf" and (np.abs(numbers) <= _LARGEST_EXACT_INTEGER).all():
        return CodedColumn.of_numbers(name, numbers)
    levels = Labels(list(dict.fromkeys(values)))
    return CodedColumn.of_levels(name, levels, levels.match(Labels(values)))


def named_values(value: object) -> Mapping[Any, object]:
    """The values of a state by name, or none if it has no names."""
    if isinstance(value, Record):
        return value._asdict()
    if isinstance(value, Mapping):
        return value
    if is_series(value):
        return dict(value.items())
    fields = Labels([value]).fields
    if not isinstance(value, tuple) or any(field.startswith("_") for field in fields):
        return {}  # A NamedTuple numbers the fields whose names are no identifiers.
    return dict(zip(fields, value, strict=False))


def _only_count(names: Iterable[object]) -> bool:
    """Whether some names are 0, 1... or state_0, state_1..., or only `state`."""
    bare = [str(name).removeprefix("state_") for name in names]
    return bare in (["state"], [str(i) for i in range(len(bare))])
