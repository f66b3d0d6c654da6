"""Whether a table is a matrix of probabilities, and where its labels stand."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from sterling.errors import SterlingError
from sterling.formats import cells
from sterling.formats.numbers import read_numbers
from sterling.formats.table import DataTable, simplified
from sterling.spaces.columns import heading_labels, match_headings, read_labels

_KEY_COLUMNS = 3
"""The labels of the rows stand within so many columns of the left edge, or in the last one."""


class Matrix(NamedTuple):
    """Where a table has its matrix."""

    table: DataTable
    rows: list[object]
    """The state of each row."""
    columns: dict[int, object]
    """The state of each column that surely has one."""
    others: list[int]
    """The columns that are left: actions, rewards, and states that have no rows."""


def find_matrix(table: DataTable) -> Matrix | None:
    """The table as a matrix, with labels on both sides, one side or none. None if it is not one."""
    if not len(table) and not table.starts_with_data():
        return None
    with suppress(SterlingError):
        if table.find("next_state") and table.find("probability"):
            return None
    filled = [column for column in range(len(table.headings)) if not cells.is_empty(table, column)]
    if len(table) + 1 in (len(filled), len(filled) - 1) and table.starts_with_data():
        bare = table.without_header()
        found = None if bare is None else _without_headings(bare, filled)
        if found is not None:
            return found
    if not len(table):
        return None
    headings = dict(zip(filled, heading_labels(table, filled), strict=True))
    if len(table) == len(filled) and None not in headings.values() and _are_rows(table, filled):
        return Matrix(table, list(headings.values()), headings, [])
    for key in dict.fromkeys([*filled[:_KEY_COLUMNS], *filled[-1:]]):
        if (found := _labelled_by(table, key, headings)) is not None:
            return found
    return None


def _labelled_by(table: DataTable, key: int, headings: dict[int, object]) -> Matrix | None:
    """The matrix whose rows have their states in one column, if most of those head a column."""
    if simplified(table.headings[key]) in ("action", "arm"):  # A log may have a column for each.
        return None
    try:
        labels, [positions] = read_labels(table, [key])
    except SterlingError:
        return None
    others = {c: label for c, label in headings.items() if c != key}
    if len(labels) >= 2 * len(others):
        return None
    found = match_headings(labels, list(others.values()))
    columns = {column: labels[at] for column, at in zip(others, found, strict=True) if at >= 0}
    named = [label for label in others.values() if label is not None]
    is_first_row = table.starts_with_data() and len(set(named)) < len(named)
    if 2 * len(columns) <= len(labels) or is_first_row:
        return None
    rest = [column for column in others if column not in columns]
    return Matrix(table, labels.take(positions).tolist(), columns, rest)


def _without_headings(table: DataTable, filled: list[int]) -> Matrix | None:
    """The states are those of a first column, or else 0, 1, 2..."""
    numeric = filled[-len(table) :]
    if not _are_rows(table, numeric):
        return None
    rows: list[object] = list(range(len(table)))
    if len(filled) > len(table):
        if cells.blanks(table, filled[0]).any():
            return None
        labels, [positions] = read_labels(table, filled[:1])
        rows = labels.take(positions).tolist()
    if len(set(rows)) < len(rows):
        return None
    return Matrix(table, rows, dict(zip(numeric, rows, strict=True)), [])


def _are_rows(table: DataTable, columns: list[int]) -> bool:
    """Whether the columns hold only probabilities, and about sum to 1 across or down."""
    try:
        values = np.column_stack(read_numbers(table, probabilities=columns, blank=0))
    except SterlingError:
        return False
    in_range = bool(((values >= 0) & (values <= 1)).all())
    return in_range and abs(values.sum() - len(values)) < max(0.2 * len(values), 0.6)
