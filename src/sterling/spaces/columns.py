"""The label columns of a table, numbered."""

import re
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from sterling.arrays import Integers
from sterling.errors import SterlingError
from sterling.formats import cells
from sterling.formats.table import DataTable, Label, simplified
from sterling.spaces.labels import Labels, numbered, numbered_integers
from sterling.spaces.spelling import essence
from sterling.spaces.storage import with_fields

_PREFIX = re.compile(r"^((from|to)[ _.:]+|x(?=\d+$))")

_Positions: TypeAlias = Integers | list[Integers]
"""For each of some columns, the position of each row's label."""


def read_labels(
    table: DataTable, *groups: list[int], optional: bool = False, named: bool = False
) -> tuple[Labels, _Positions]:
    """One set of labels for all the groups, and their positions in it, shaped (groups, rows).

    A group of several columns gives NamedTuples with a field per column, as one does if `named`.
    """
    if len({len(group) for group in groups}) > 1:
        raise SterlingError(f"{table.name}: state and next_state must have as many columns.")
    fields = [_field(table, list(columns), optional) for columns in zip(*groups, strict=True)]
    if len(fields) == 1 and not named:
        return fields[0]
    rows, positions = _combinations(fields, len(groups) * len(table))
    names = [table.headings[column] for column in groups[0]]
    if all(name.startswith("state_") for name in names):
        names = [name.removeprefix("state_") for name in names]
    return with_fields(rows, names), positions.reshape(len(groups), -1)


def _combinations(
    fields: list[tuple[Labels, _Positions]], count: int
) -> tuple[list[tuple[Label, ...]], Integers]:
    """The distinct tuples of the fields as they first appear, and which each of the rows has."""
    codes: Integers = np.zeros(count, np.int64)
    for labels, positions in fields:
        # Numbering them again after each field keeps the codes from overflowing.
        distinct, [codes] = numbered_integers(codes * len(labels) + np.concatenate(positions))
    first_rows = np.full(len(distinct), count)
    np.minimum.at(first_rows, codes, np.arange(count))
    ranks = np.argsort(np.argsort(first_rows))
    first_rows.sort()
    values = [
        labels.take(np.concatenate(positions)[first_rows]).tolist() for labels, positions in fields
    ]
    return list(zip(*values, strict=True)), ranks[codes]


def _field(table: DataTable, columns: list[int], optional: bool) -> tuple[Labels, _Positions]:
    """One set of labels for columns that hold the same field, such as state and next_state."""
    attempts = [cells.integers(table, column) for column in columns]
    integers = [values for values in attempts if values is not None]
    if len(integers) == len(columns):
        return numbered_integers(*integers)
    codes, found = cells.labels(table, columns, optional)
    labels, positions = numbered(found)
    keeps_order = labels.items is found
    return labels, codes if keeps_order else positions[codes]


def heading_labels(table: DataTable, columns: list[int]) -> list[Label]:
    """The labels that some headings stand for, as those of a matrix do. An empty one is None."""
    for column in columns:
        if table.headings[column] in cells.ERRORS:
            raise SterlingError(
                f"{table.name} has the heading {table.headings[column]!r}, which is a "
                "spreadsheet's error. Correct the formula."
            )
    return [cells.text_label(table, table.headings[column]) for column in columns]


def match_headings(labels: Labels, headings: Sequence[Label]) -> list[int]:
    """The position of each heading among the labels, or -1.

    A heading may have another letter case, "to" where its label has "from", or the X that R puts
    before a number.
    """

    def bare(label: object) -> str:
        return _PREFIX.sub("", essence(label))

    found = labels.match(Labels(headings)).tolist()
    unmatched = {bare(labels[at]): at for at in set(range(len(labels))) - set(found)}
    for i, heading in enumerate(headings):
        if found[i] < 0:
            found[i] = unmatched.pop(bare(heading), -1)
    return found


def check_spelled_alike(
    table: DataTable, column: int, labels: Labels, positions: _Positions
) -> None:
    """In a file of text, two words that differ only by a slip are most likely one."""
    if not table.is_text(column) or isinstance(labels.items, range):
        return
    seen: dict[str, Label] = {}
    for position, label in enumerate(labels):
        word = essence(label) if isinstance(label, str) else ""
        if len(word) <= 1:
            continue
        other = seen.setdefault(word, label)
        if other != label:
            row = int(np.equal(positions, position).any(axis=0).argmax())
            raise SterlingError(
                f"{table.place(row)}: {label!r} is elsewhere written {other!r}. Spell them alike "
                "or, if they do differ, use a Parquet file or a frame."
            )


def find_states(table: DataTable, states: Labels) -> tuple[Labels, Integers]:
    """The states that a table names, in the form of `states`, and each row's position."""
    names = list(map(simplified, states.columns(np.arange(0)))) if states.fields else []
    headings = list(map(simplified, table.headings))
    named = bool(names) and set(names) <= set(headings)
    columns = list(map(headings.index, names)) if named else table.require("state")
    labels, [positions] = read_labels(table, columns, named=named)
    return labels, positions
