"""Whether a table is a matrix of probabilities, and where its labels stand."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from sterling.errors import SterlingError
from sterling.formats import cells
from sterling.formats.numbers import read_numbers
from sterling.formats.table import DataTable, simplified
from sterling.spaces.columns import heading_labels, match_headings, read_labels

_LABEL_COLUMNS = 3
"""The labels of the rows are sought in this many columns from the left, and in the last one."""

_SUM_SLACK_PER_ROW = 0.2
_LEAST_SUM_SLACK = 0.6
"""How far the total of a matrix may be from its number of rows. Both limits are ours. They are
loose, so that a matrix with a wrong row is still recognized, and gets an error about that row."""


class MatrixLayout(NamedTuple):
    """Where a table has its matrix."""

    table: DataTable
    rows: list[object]
    """The state of each row."""
    columns: dict[int, object]
    """The state of each column that surely has one."""
    others: list[int]
    """The columns that are left: actions, rewards, and states that have no rows."""


def find_matrix(table: DataTable) -> MatrixLayout | None:
    """The table as a matrix, with labels on both sides, one side or none. None if it is not one."""
    if not len(table) and not table.starts_with_data():
        return None
    with suppress(SterlingError):
        has_rates = table.has("rate") or "rate" in table.renames
        if table.find("next_state") and (table.find("probability") or has_rates):
            return None
    filled = filled_columns(table)
    if (layout := _without_header(table, filled)) is not None:
        return layout
    if not len(table):
        return None

    headings = dict(zip(filled, heading_labels(table, filled), strict=True))
    is_square = len(table) == len(filled)
    if is_square and None not in headings.values() and _hold_probabilities(table, filled):
        return MatrixLayout(table, rows=list(headings.values()), columns=headings, others=[])
    for column in dict.fromkeys(filled[:_LABEL_COLUMNS] + filled[-1:]):
        if (layout := _with_row_labels(table, column, headings)) is not None:
            return layout
    return None


def filled_columns(table: DataTable) -> list[int]:
    """The columns that are not empty."""
    return [column for column in range(len(table.headings)) if not cells.is_empty(table, column)]


def _without_header(table: DataTable, filled: list[int]) -> MatrixLayout | None:
    """The matrix whose first row was taken for a header.

    Its states are those of a first column, or else 0, 1, 2...
    """
    size = len(table) + 1
    if len(filled) not in (size, size + 1) or not table.starts_with_data():
        return None
    whole = table.without_header()
    if whole is None:
        return None
    numeric = filled[-len(whole) :]
    if not _hold_probabilities(whole, numeric):
        return None
    states: list[object] = list(range(len(whole)))
    if len(filled) > len(whole):
        if cells.blanks(whole, filled[0]).any():
            return None
        labels, [positions] = read_labels(whole, filled[:1])
        states = labels.take(positions).tolist()
    if len(set(states)) < len(states):
        return None
    columns = dict(zip(numeric, states, strict=True))
    return MatrixLayout(whole, rows=states, columns=columns, others=[])


def _with_row_labels(
    table: DataTable, label_column: int, headings: dict[int, object]
) -> MatrixLayout | None:
    """The matrix whose rows have their states in one column, if most of those head a column."""
    if simplified(table.headings[label_column]) in ("action", "arm"):
        return None  # This is a log, which may have a further column for each action.
    try:
        labels, [positions] = read_labels(table, [label_column])
    except SterlingError:
        return None
    others = {column: label for column, label in headings.items() if column != label_column}
    if len(labels) >= 2 * len(others):
        return None
    matches = match_headings(labels, list(others.values()))
    columns = {
        column: labels[position]
        for column, position in zip(others, matches, strict=True)
        if position >= 0
    }
    named = [label for label in others.values() if label is not None]
    header_is_data = table.starts_with_data() and len(set(named)) < len(named)
    if 2 * len(columns) <= len(labels) or header_is_data:
        return None
    rest = [column for column in others if column not in columns]
    return MatrixLayout(table, rows=labels.take(positions).tolist(), columns=columns, others=rest)


def _hold_probabilities(table: DataTable, columns: list[int]) -> bool:
    """Whether the columns hold only probabilities, and about sum to 1 across or down."""
    try:
        values = np.column_stack(read_numbers(table, probabilities=columns, blank=0))
    except SterlingError:
        return False
    if not ((values >= 0) & (values <= 1)).all():
        return False
    slack = max(_SUM_SLACK_PER_ROW * len(values), _LEAST_SUM_SLACK)
    return abs(values.sum() - len(values)) < slack
