"""If-then rules from their table, which has a row for each rule."""

from dataclasses import replace

import numpy as np

from sterling.arrays import Integers
from sterling.errors import SterlingError
from sterling.formats import cells
from sterling.formats.numbers import read_numbers
from sterling.formats.table import DataTable, Label, simplified
from sterling.policies.advice import AS_BEFORE
from sterling.policies.provenance import HEADING, read_provenance
from sterling.policies.rules import ABOVE, AT_MOST, SYMBOLS, Condition, Rule, RulePolicy
from sterling.spaces import Labels
from sterling.text import listing

_TESTS = {simplified(text): word for word, symbol in SYMBOLS.items() for text in (word, symbol)}


def holds_rules(table: DataTable) -> bool:
    return table.has(["covariate_1", "test_1", "value_1"])


def read_rules(table: DataTable) -> RulePolicy:
    """A rule's conditions are in `covariate_1`, `test_1`, `value_1`, and so on."""
    table.require_rows()
    [action_column] = table.require("action")
    used = {action_column, *table.find("step")}
    conditions: list[list[Condition]] = [[] for _ in range(len(table))]
    headings = list(map(simplified, table.headings))
    number = 1
    while table.has(names := [f"{name}_{number}" for name in Condition._fields]):
        columns = [headings.index(simplified(name)) for name in names]
        for row, condition in _conditions(table, *columns).items():
            conditions[row].append(condition)
        used |= set(columns)
        number += 1
    for column, heading in enumerate(headings):
        is_known = column in used or heading in ("rule", simplified(HEADING))
        if not is_known and heading.startswith(Condition._fields):
            raise SterlingError(
                f"{table.name}: {table.headings[column]!r} is no part of a whole condition. Number "
                "them from 1, each with its covariate, test and value."
            )

    advised = _cells(table, action_column, optional=False)
    defers = [isinstance(one, str) and one.casefold() == AS_BEFORE for one in advised]
    actions = Labels(list(dict.fromkeys(a for a, d in zip(advised, defers, strict=True) if not d)))
    rules = zip(map(tuple, conditions), map(actions.find, advised), _steps(table), strict=True)
    return RulePolicy(tuple(map(Rule._make, rules)), actions, provenance=read_provenance(table))


def _cells(table: DataTable, column: int, optional: bool = True) -> list[Label]:
    [codes], labels = cells.labels(table, [column], optional)
    return [labels[code] for code in codes]


def _steps(table: DataTable) -> list[int | None]:
    if not table.find("step"):
        return [None] * len(table)
    [column] = table.find("step")
    steps: list[int | None] = []
    for row, step in enumerate(_cells(table, column)):
        if not (step is None or (isinstance(step, int) and step >= 0)):
            raise cells.bad_cell(table, column, row, "but a step is a whole number, from 0")
        steps.append(step)
    return steps


def _conditions(table: DataTable, covariate: int, test: int, value: int) -> dict[int, Condition]:
    """By row, for the rows that have one in these columns."""
    found = {}
    columns = (covariate, test, value)
    for row, parts in enumerate(zip(*(_cells(table, c) for c in columns), strict=True)):
        if parts == (None, None, None):
            continue
        if None in parts:
            fault = "but a condition needs a covariate, a test and a value"
            raise cells.bad_cell(table, columns[parts.index(None)], row, fault)
        word = _TESTS.get(simplified(parts[1]))
        if word is None:
            raise cells.bad_cell(table, test, row, f"which is none of {listing(list(SYMBOLS))}")
        found[row] = Condition(str(parts[0]), word, parts[2])

    numeric = [row for row, condition in found.items() if condition.test in (AT_MOST, ABOVE)]
    if numeric:
        [thresholds] = read_numbers(_only(table, np.array(numeric)), [value])
        for row, threshold in zip(numeric, thresholds.tolist(), strict=True):
            if not np.isfinite(threshold):
                raise cells.bad_cell(table, value, row, "but must be a finite number")
            number = int(threshold) if threshold.is_integer() else threshold
            found[row] = found[row]._replace(value=number)
    return found


def _only(table: DataTable, rows: Integers) -> DataTable:
    stored = table.stored_numbers
    return replace(
        table,
        columns=[column.take(rows) for column in table.columns],
        locate=lambda row: table.locate(int(rows[row])),
        stored_numbers=None if stored is None else [flags[rows] for flags in stored],
    )
