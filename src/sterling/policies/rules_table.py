"""If-then rules from their table, which has a row for each rule."""

import json
import re
from contextlib import suppress
from dataclasses import replace
from itertools import starmap

import numpy as np

from sterling.arrays import Integers
from sterling.errors import SterlingError
from sterling.formats import cells
from sterling.formats.numbers import read_numbers
from sterling.formats.table import DataTable, Label, simplified
from sterling.policies.advice import AS_BEFORE
from sterling.policies.provenance import HEADING, read_provenance
from sterling.policies.rules import ABOVE, AT_MOST, ONE_OF, SYMBOLS, Condition, Rule, RulePolicy
from sterling.policies.state_rules import FIRST, NEAREST, StateRules
from sterling.policies.substitution import numbers_of
from sterling.spaces import Labels
from sterling.spaces.fields import Formula
from sterling.spaces.labels import plain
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
    if table.has(["if_unavailable"]):
        return _state_rules(table, conditions, action_column)
    defers = [isinstance(one, str) and one.casefold() == AS_BEFORE for one in advised]
    actions = Labels(list(dict.fromkeys(a for a, d in zip(advised, defers, strict=True) if not d)))
    rules = zip(map(tuple, conditions), map(actions.find, advised), _steps(table), strict=True)
    return RulePolicy(tuple(starmap(Rule, rules)), actions, provenance=read_provenance(table))


def _state_rules(
    table: DataTable, conditions: list[list[Condition]], action_column: int
) -> StateRules:
    """A model's rules, whose table also lists the actions, and may have formulas among them."""
    if table.find("step"):
        raise SterlingError(f"{table.name}: in a model's rules, test the step as a covariate.")
    actions = _listed_actions(table)
    are_numbers = numbers_of(actions) is not None
    rules = []
    for row, advised in enumerate(_cells(table, action_column)):
        position = int(actions.match(Labels([advised]))[0])
        if position < 0 and not are_numbers:
            raise cells.bad_cell(table, action_column, row, f"which is none of {listing(actions)}")
        formula = None if position >= 0 else _formula(table, row, advised)
        for condition in conditions[row]:
            _formula(table, row, condition.covariate)
        rules.append(Rule(tuple(conditions[row]), position, formula=formula))

    def limit(heading: str) -> Formula | None:
        text = _setting(table, heading)
        if text and not are_numbers:
            raise SterlingError(f"{table.name}: {heading!r} needs actions that are numbers.")
        return _formula(table, 0, text) if text else None

    def names(heading: str) -> tuple[str, ...]:
        return tuple(_setting(table, heading).replace(",", " ").split())

    return StateRules(
        tuple(rules),
        actions,
        provenance=read_provenance(table),
        part_names=names("fields"),
        optional=names("optional_fields"),
        lowest=limit("lowest"),
        highest=limit("highest"),
    )


def _setting(table: DataTable, heading: str) -> str:
    """The one text in a column that holds for all the rules, or "" if there is none."""
    if not table.has([heading]):
        return ""
    column = list(map(simplified, table.headings)).index(simplified(heading))
    texts = {str(cell) for cell in _cells(table, column) if cell is not None}
    if len(texts) > 1:
        raise SterlingError(f"{table.name}: {heading!r} holds for all the rules. Fill in one cell.")
    return texts.pop() if texts else ""


def _listed_actions(table: DataTable) -> Labels:
    text = _setting(table, "if_unavailable").replace("\N{NO-BREAK SPACE}", " ")
    if ends := re.fullmatch(rf"{NEAREST} (-?\d{{1,7}}) to (-?\d{{1,7}})", text):
        actions = Labels(range(int(ends[1]), int(ends[2]) + 1))
    else:
        listed = _list_in(text.removeprefix(NEAREST).removeprefix(FIRST))
        actions = Labels.of(listed, f"{table.name}: the actions")
    if not len(actions) or not text.startswith(FIRST if numbers_of(actions) is None else NEAREST):
        raise SterlingError(
            f"{table.name}: 'if_unavailable' must list the actions, as in `{NEAREST} 0 to 10`, "
            f'`{NEAREST} [0, 5, 10]` or `{FIRST} ["run", "repair"]`, not {text!r:.80}.'
        )
    return actions


def _list_in(cell: object) -> tuple[Label, ...]:
    """The labels that a cell lists as JSON, or none if it does not."""
    with suppress(ValueError, TypeError, RecursionError):
        listed = json.loads(str(cell))
        if isinstance(listed, list):
            hash(labels := plain(listed))
            return labels
    return ()


def _formula(table: DataTable, row: int, cell: object) -> Formula:
    try:
        return Formula.parse(str(cell))
    except SterlingError as error:
        raise SterlingError(f"{table.place(row)}: {error}") from None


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
        if word == ONE_OF:
            found[row] = found[row]._replace(value=_list_in(parts[2]))
            if not found[row].value:
                raise cells.bad_cell(table, value, row, 'but must be a list, such as ["a", "b"]')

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
