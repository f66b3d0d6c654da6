"""Drafts from tables with one row per outcome."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sterling.arrays import Array, Flags, Floats, Integers
from sterling.errors import SterlingError
from sterling.formats import cells
from sterling.formats.numbers import read_numbers
from sterling.formats.table import DataTable, simplified
from sterling.models.draft import NO_CHOICE, Draft
from sterling.spaces.columns import read_labels

ROLES = ("state", "action", "next_state", "probability", "reward", "cost", "terminated")


class TableDraft(NamedTuple):
    draft: Draft
    payoff: str | None
    """The heading of the table's numbers: "reward", "cost" or "unnamed". None if it has none."""


def draft_of_table(table: DataTable) -> TableDraft:
    """A table with no column of actions gives a draft with no choices."""
    here, there = state_columns(table)
    acting, ending = table.find("action"), table.find("terminated")
    [chance] = table.require("probability")
    payoff, paying = payoff_column(table)
    table.require_rows()
    states, (state, next_state) = read_labels(table, here, there, named=not table.find("state"))
    if acting:
        actions, [action] = read_labels(table, acting)
    else:
        actions, action = NO_CHOICE, np.zeros(len(table), np.int64)
    *rewards, probability = read_numbers(table, paying, [chance])
    rows: dict[str, Array] = {"next_state": next_state, "probability": probability}
    rows["reward"] = rewards[0] if rewards else np.zeros(len(table))
    if ending:
        rows["terminated"] = cells.flags(table, ending[0])

    used = {*here, *there, *acting, chance, *paying, *ending}
    others = [column for column in range(len(table.headings)) if column not in used]
    if not acting and np.bincount(state, probability).max() > 1.5:
        raise SterlingError(
            f"{table.lacking('action')} If instead it stacks several chains, keep the rows of one."
        )
    if others:
        _check_one_model(table, others, (state == state[0]) & (action == action[0]), probability)
    measures, unused = read_measures(table, others, paying, [chance])
    rows |= {f"measure {name}": values for name, values in measures.items()}
    roles = {"state": here, "action": acting, "next_state": there, "probability": [chance]}
    roles |= {payoff or "reward": paying, "terminated": ending}
    draft = Draft.of_rows(states, actions, state, action, **rows)
    return TableDraft(
        replace(draft, place=table.place, notes=table.describe(roles, unused)), payoff
    )


def read_measures(
    table: DataTable, columns: list[int], amounts: list[int], probabilities: list[int]
) -> tuple[dict[str, Floats], list[int]]:
    """The further columns that hold finite numbers, by heading, and the others that hold anything.

    They must be in the notation of the columns `amounts` and `probabilities`.
    """
    measures, unused = {}, []
    for column in columns:
        heading = table.headings[column]
        is_named = bool(heading) and table.headings.count(heading) == 1
        values = _measure(table, column, amounts, probabilities) if is_named else None
        if values is not None:
            measures[heading] = values
        elif not cells.is_empty(table, column):
            unused.append(column)
    return measures, unused


def _measure(
    table: DataTable, column: int, amounts: list[int], probabilities: list[int]
) -> Floats | None:
    try:
        values = read_numbers(table, [column], beside=(amounts, probabilities))[0]
    except SterlingError:
        cells.check_no_errors_among_numbers(table, column)
        return None
    return values if np.isfinite(values).all() else None


def state_columns(table: DataTable) -> tuple[list[int], list[int]]:
    """`state` and `next_state`, or every X that has a column next_X."""
    names = list(map(simplified, table.headings))
    fields = [i for i, name in enumerate(names) if name and f"next{name}" in names]
    if "state" not in (*table.renames, *names) and len(fields) > len(table.find("state")):
        return fields, [names.index(f"next{names[i]}") for i in fields]
    return table.require("state"), table.require("next_state")


def payoff_column(table: DataTable) -> tuple[str | None, list[int]]:
    """Whether the table has a "reward" or a "cost", and its column."""
    found = {role: columns for role in ("reward", "cost") if (columns := table.find(role))}
    if len(found) == 2:
        headings = [table.headings[columns[0]] for columns in found.values()]
        found = {role: columns for role, columns in found.items() if role in table.renames}
        if len(found) != 1:
            raise SterlingError(
                f"{table.name} has both {headings[0]!r} and {headings[1]!r}. Combine them, or "
                "choose one with columns={'reward': HEADING} or {'cost': HEADING} (--column "
                "reward=HEADING)."
            )
    return next(iter(found.items()), (None, []))


def minimizes(name: str, payoff: str | None, minimize: bool | None) -> bool:
    """A cost is minimized, and a reward is if the user says so."""
    if payoff == "cost" and minimize is not None and not minimize:
        raise SterlingError(
            f"{name} has a cost column, but minimize=False. To maximize that column, give "
            "columns={'reward': HEADING}."
        )
    return payoff == "cost" if minimize is None else minimize


def _check_one_model(
    table: DataTable, others: list[int], first: Flags, probability: Floats
) -> None:
    """Name the column that tells several stacked models apart, given the first pair's rows."""
    rows: Integers = np.flatnonzero(first)
    total = probability[rows].sum()
    if not total > 1.5:
        return
    for column in others:
        groups = cells.labels(table, [column], optional=True)[0][0, rows]
        totals = np.bincount(groups, probability[rows])[np.unique(groups)]
        if np.allclose(totals, 1, atol=0.01):
            name = table.headings[column]
            raise SterlingError(
                f"{table.place(0)}: the probabilities of this state and action sum to {total:.7g}, "
                f"not 1, because the table stacks {len(totals)} models, told apart by the column "
                f"{name!r}. Keep the rows of one value of {name!r}."
            )
