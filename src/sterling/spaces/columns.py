"""The label columns of a table, numbered."""

from typing import Any

import numpy as np

from sterling.arrays import Integers
from sterling.errors import SterlingError
from sterling.formats import cells
from sterling.formats.table import Table
from sterling.spaces.labels import Labels, numbered, numbered_integers
from sterling.spaces.storage import with_fields


def read_labels(table: Table, *groups: list[int], optional: bool = False) -> tuple[Labels, Any]:
    """One set of labels for all the groups, and their positions in it, shaped (groups, rows).

    A group of several columns gives NamedTuples, with a field per column.
    """
    if len({len(group) for group in groups}) > 1:
        raise SterlingError(f"{table.name}: state and next_state must have as many columns.")
    fields = [_field(table, list(columns), optional) for columns in zip(*groups, strict=True)]
    if len(fields) == 1:
        return fields[0]
    positions: Integers = np.zeros(fields[0][1].shape, np.int64)
    for labels, field in fields:
        positions, first = _in_order_of_appearance(positions * len(labels) + field)
    rows = zip(
        *(labels.take(field.T.ravel()[first]).tolist() for labels, field in fields), strict=True
    )
    names = [table.headings[column] for column in groups[0]]
    if all(name.startswith("state_") for name in names):
        names = [name.removeprefix("state_") for name in names]
    return with_fields(rows, names), positions


def _field(table: Table, columns: list[int], optional: bool) -> tuple[Labels, Integers]:
    integers: list[Any] = [cells.integers(table, column) for column in columns]
    if all(values is not None for values in integers):
        labels, positions = numbered_integers(np.concatenate(integers))
        return labels, positions.reshape(len(columns), -1)
    seen: dict[Any, int] = {}
    codes = []
    for column in columns:
        local, found = cells.labels(table, column, optional)
        codes.append(np.array([seen.setdefault(label, len(seen)) for label in found])[local])
    positions, first = _in_order_of_appearance(np.array(codes))
    labels, order = numbered(Labels(list(seen)).take(np.array(codes).T.ravel()[first]).tolist())
    return labels, order[positions]


def _in_order_of_appearance(codes: Integers) -> tuple[Integers, Integers]:
    """Renumber codes as a reader meets them, row by row. Also returns where each comes first."""
    distinct, flat = numbered_integers(codes.T.ravel())
    first = np.full(len(distinct), len(flat))
    np.minimum.at(first, flat, np.arange(len(flat)))
    order = np.argsort(first)
    return np.argsort(order)[flat].reshape(-1, len(codes)).T, first[order]


def state_columns(table: Table, states: Labels) -> list[int]:
    """The columns in which a table names the given states."""
    names = list(states.columns(np.arange(0)))
    if states.fields and all(name in table.headings for name in names):
        return [table.headings.index(name) for name in names]
    return table.require("state")


def find_states(table: Table, states: Labels) -> tuple[Labels, Integers]:
    """The states that a table names, in the form of `states`, and each row's position."""
    labels, [positions] = read_labels(table, state_columns(table, states))
    if len(states.fields) == 1 and not labels.fields:
        labels = with_fields([(label,) for label in labels], list(states.fields))
    return labels, positions
