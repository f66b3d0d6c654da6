"""States as columns of named fields, and sums and differences of those."""

import ast
import dataclasses
import math
from collections.abc import Iterator, Mapping, Sequence
from numbers import Real
from typing import NamedTuple

import numpy as np

from sterling.arrays import Flags, Floats, Integers
from sterling.errors import SterlingError
from sterling.spaces.covariates import named_values
from sterling.spaces.labels import Labels, plain
from sterling.spaces.tuples import IntegerTuples
from sterling.text import listing

WHOLE_STATE = "state"
"""The name of the one field of a state that has no parts."""

STEP = "step"
"""The name of the number of steps gone by. A state's own field of that name is `state.step`."""

_DASHES = str.maketrans("\N{MINUS SIGN}\N{EN DASH}", "--")
"""What a word processor may put for a minus."""


class Field(NamedTuple):
    """One field of some states. In each it is a number, or another label, or is absent."""

    numbers: Floats
    """NaN where it is no number."""
    labels: Labels
    label: Integers
    """The position among `labels`, or -1."""

    @classmethod
    def of_numbers(cls, numbers: Floats | Integers) -> "Field":
        return cls(numbers.astype(float), Labels([]), np.broadcast_to(-1, len(numbers)))

    @classmethod
    def of(cls, size: int, entries: Mapping[int, object]) -> "Field":
        """From its value in each of the states that have it."""
        numbers = np.full(size, np.nan)
        label = np.full(size, -1)
        positions: dict[object, int] = {}
        for state, value in entries.items():
            if is_number(value):
                numbers[state] = value
            else:
                label[state] = positions.setdefault(value, len(positions))
        return cls(numbers, Labels(list(positions)), label)

    @property
    def is_everywhere(self) -> bool:
        return not (np.isnan(self.numbers) & (self.label < 0)).any()

    @property
    def is_uniform(self) -> bool:
        """Whether it is a number in every state, or another label in every state."""
        return not np.isnan(self.numbers).any() or bool((self.label >= 0).all())

    def at(self, rows: Integers) -> "Field":
        return Field(self.numbers[rows], self.labels, self.label[rows])

    def is_among(self, values: Sequence[object]) -> Flags:
        """Where the field has one of these values. One from a file matches by its text."""
        is_listed = np.append(Labels(values).match(self.labels) >= 0, False)
        return is_listed[self.label] | np.isin(self.numbers, list(filter(is_number, values)))  # type: ignore[arg-type]


def is_number(value: object) -> bool:
    """Whether a label is a quantity. True and False are not."""
    is_real = isinstance(value, int | float | Real) and not isinstance(value, bool)
    return is_real and math.isfinite(value)  # type: ignore[arg-type]


def fields_of_states(states: Labels) -> dict[str, Field]:
    """The fields of all of a model's states, by name."""
    if isinstance(states.items, range):
        return {WHOLE_STATE: Field.of_numbers(states.take(np.arange(len(states))))}
    if not isinstance(states, IntegerTuples):
        return fields_of_values(list(states))
    names = [name for name, _ in _parts(states[0], "", ())]
    columns = states.field_columns(np.arange(len(states)))
    return {
        name: Field.of_numbers(column)
        if column.dtype != bool
        else Field(np.full(len(states), np.nan), Labels([False, True]), column.astype(np.int8))
        for name, column in zip(names, columns, strict=True)
    }


def fields_of_values(states: Sequence[object], names: Sequence[str] = ()) -> dict[str, Field]:
    """The fields of some states. `names` are those of the positions of a plain tuple."""
    entries: dict[str, dict[int, object]] = {}
    for position, state in enumerate(states):
        for name, value in _parts(state, "", names):
            entries.setdefault(name, {})[position] = value
    return {name: Field.of(len(states), found) for name, found in entries.items()}


def part_names(states: Labels) -> tuple[str, ...]:
    """The names of the parts of the first state that has any."""
    if isinstance(states.items, range) or isinstance(states, IntegerTuples):
        return tuple(_named_parts(states[0]))
    return next((tuple(names) for names in map(_named_parts, states) if names), ())


def _named_parts(state: object) -> Mapping[str, object]:
    if dataclasses.is_dataclass(state):
        return {one.name: getattr(state, one.name) for one in dataclasses.fields(state)}
    return {} if type(state) is tuple else named_values(state)


def _parts(state: object, path: str, names: Sequence[str]) -> Iterator[tuple[str, object]]:
    """Each value in a state, under a name such as `stock`, `state[0]` or `truck.load`."""
    if isinstance(state, int | float | str):
        yield path or WHOLE_STATE, state
        return
    state = plain(state)
    named = _named_parts(state)
    if not named and isinstance(state, tuple) and len(state) == len(names):
        named = dict(zip(names, state, strict=True))
    if named:
        for name, value in named.items():
            parent = path or (WHOLE_STATE if name == STEP else "")
            yield from _parts(value, f"{parent}.{name}" if parent else str(name), ())
    elif isinstance(state, tuple) and state:
        for index, value in enumerate(state):
            yield from _parts(value, f"{path or WHOLE_STATE}[{index}]", ())
    else:
        yield path or WHOLE_STATE, state


class Formula(NamedTuple):
    """A constant, plus some fields, less some others."""

    added: tuple[str, ...] = ()
    subtracted: tuple[str, ...] = ()
    constant: float = 0

    @classmethod
    def parse(cls, text: str) -> "Formula":
        """From text such as `14 - (stock + on_order)`, which is never run as code."""
        typed = " ".join(text.translate(_DASHES).split())
        try:
            terms = list(_terms(ast.parse(typed, mode="eval").body, 1))
        except (SyntaxError, ValueError, OverflowError, RecursionError, MemoryError):
            raise SterlingError(
                f"{text!r:.80} is not a field, nor a sum or a difference of fields and numbers."
            ) from None
        return cls(
            tuple(term for term, sign in terms if isinstance(term, str) and sign > 0),
            tuple(term for term, sign in terms if isinstance(term, str) and sign < 0),
            tidy(sum(sign * term for term, sign in terms if not isinstance(term, str))),
        )

    @property
    def names(self) -> tuple[str, ...]:
        return self.added + self.subtracted

    def negated(self) -> "Formula":
        return Formula(self.subtracted, self.added, -self.constant)

    def plus(self, amount: float) -> "Formula":
        return self._replace(constant=tidy(self.constant + amount))

    def values(self, fields: Mapping[str, Field]) -> Floats:
        """Its value in each state, which is NaN where a field is no number."""
        total = np.full(len(next(iter(fields.values())).numbers), float(self.constant))
        for name in self.added:
            total += field_named(fields, name).numbers
        for name in self.subtracted:
            total -= field_named(fields, name).numbers
        return total

    def __str__(self) -> str:
        added = list(self.added)
        subtracted = list(self.subtracted)
        if self.constant > 0 or not (added or self.constant) or (self.constant < 0 and not added):
            added.append(str(self.constant))
        text = " + ".join(added)
        if len(subtracted) > 1:
            text += f" - ({' + '.join(subtracted)})"
        elif subtracted:
            text += f" - {subtracted[0]}"
        if self.constant < 0 and self.added:
            text += f" - {-self.constant}"
        return "-" + text.removeprefix("0 - ") if text.startswith("0 - ") else text


def tidy(number: float) -> float:
    """A number without the last digits that arithmetic has left, and as an int if it is whole."""
    rounded = number if float(number).is_integer() else float(f"{number:.12g}")
    return int(rounded) if float(rounded).is_integer() else rounded


def field_named(fields: Mapping[str, Field], name: str) -> Field:
    if name not in fields:
        raise SterlingError(
            f"The state has no field {name!r}. Its fields are {listing(list(fields), 12)}."
        )
    return fields[name]


def _terms(node: ast.expr, sign: int) -> Iterator[tuple[str | float, int]]:
    match node:
        case ast.BinOp(left, ast.Add() | ast.Sub() as operator, right):
            yield from _terms(left, sign)
            yield from _terms(right, -sign if isinstance(operator, ast.Sub) else sign)
        case ast.UnaryOp(ast.USub(), operand):
            yield from _terms(operand, -sign)
        case ast.Constant(int() | float() as number) if is_number(number):
            yield number, sign
        case ast.Name() | ast.Attribute() | ast.Subscript():
            yield ast.unparse(node), sign
        case _:
            raise ValueError
