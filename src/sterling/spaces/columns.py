"""The label columns of a table, numbered."""

import re
from typing import Any

import numpy as np

from sterling.arrays import Integers
from sterling.errors import SterlingError
from sterling.formats import cells
from sterling.formats.table import DataTable, simplified
from sterling.spaces.labels import Labels, numbered, numbered_integers
from sterling.spaces.spelling import essence
from sterling.spaces.storage import with_fields

_PREFIX = re.compile(r"^((from|to)[ _.:]+|x(?=\d+$))")


def read_labels(
    table: DataTable, *groups: list[int], optional: bool = False, named: bool = False
) -> tuple[Labels, Any]:
    """One set of labels for all the groups, and their positions in it, shaped (groups, rows).

    A group of several columns gives NamedTuples with a field per column, as one does if `named`.
    """
    if len({len(group) for group in groups}) > 1:
        raise SterlingError(f"{table.name}: state and next_state must have as many columns.")
    fields = [_field(table, list(columns), optional) for columns in zip(*groups, strict=True)]
    if len(fields) == 1 and not named:
        return fields[0]
    codes: Integers = np.zeros(len(groups) * len(table), np.int64)
    for labels, field in fields:
        distinct, [codes] = numbered_integers(codes * len(labels) + np.concatenate(field))
    first = np.full(len(distinct), len(codes))
    np.minimum.at(first, codes, np.arange(len(codes)))
    positions = np.argsort(np.argsort(first))[codes].reshape(len(groups), -1)
    first.sort()
    rows = zip(
        *(own.take(np.concatenate(field)[first]).tolist() for own, field in fields), strict=True
    )
    names = [table.headings[column] for column in groups[0]]
    if all(name.startswith("state_") for name in names):
        names = [name.removeprefix("state_") for name in names]
    return with_fields(rows, names), positions


def _field(table: DataTable, columns: list[int], optional: bool) -> tuple[Labels, Any]:
    integers: list[Any] = [cells.integers(table, column) for column in columns]
    if all(values is not None for values in integers):
        return numbered_integers(*integers)
    codes, found = cells.labels(table, columns, optional)
    labels, positions = numbered(found)
    return labels, codes if labels.items is found else positions[codes]


def heading_labels(table: DataTable, columns: list[int]) -> list[Any]:
    """The labels that some headings stand for, as those of a matrix do. An empty one is None."""
    for column in columns:
        if table.headings[column] in cells.ERRORS:
            raise SterlingError(
                f"{table.name} has the heading {table.headings[column]!r}, which is a "
                "spreadsheet's error. Correct the formula."
            )
    return [cells.text_label(table, table.headings[column]) for column in columns]


def match_headings(labels: Labels, headings: list[Any]) -> list[int]:
    """The position of each heading among the labels, or -1.

    A heading may have another letter case, "to" where its label has "from", or the X that R puts
    before a number.
    """

    def bare(label: object) -> str:
        return _PREFIX.sub("", essence(label))

    found = labels.match(Labels(headings)).tolist()
    unmatched = {bare(labels[at]): at for at in set(range(len(labels))) - set(found)}
    return [
        unmatched.pop(bare(h), -1) if at < 0 else at for h, at in zip(headings, found, strict=True)
    ]


def check_spelled_alike(table: DataTable, column: int, labels: Labels, positions: Any) -> None:
    """In a file of text, two words that differ only by a slip are most likely one."""
    if not table.is_text(column) or isinstance(labels.items, range):
        return
    seen: dict[str, Any] = {}
    for position, label in enumerate(labels):
        word = essence(label) if isinstance(label, str) else ""
        if len(word) > 1 and (other := seen.setdefault(word, label)) != label:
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
