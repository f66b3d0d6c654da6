"""Drafts from tables with one row per outcome."""

from dataclasses import replace

import numpy as np

from sterling.arrays import Array, Flags, Floats, Integers
from sterling.errors import SterlingError
from sterling.formats import cells
from sterling.formats.table import Table, simplified
from sterling.models.transitions import Draft, sum_slack
from sterling.spaces import Labels
from sterling.spaces.columns import essence, read_labels

ROLES = ("state", "action", "next_state", "probability", "reward", "cost", "terminated")


def draft_of_table(table: Table, minimize: bool | None) -> tuple[Draft, bool]:
    """The draft, and whether its rewards are costs."""
    here, there = _state_columns(table)
    acting, chance = table.require("action"), table.require("probability")[0]
    payoff, minimize = _payoff_column(table, minimize)
    ending = table.find("terminated")
    table.require_rows()
    states, (state, next_state) = read_labels(table, here, there, named=not table.find("state"))
    actions, [action] = read_labels(table, acting)
    probability, reward = cells.numbers(table, [chance, payoff])
    _check_spelling(table, states, state, next_state)

    used = {*here, *there, *acting, chance, payoff, *ending}
    others = [column for column in range(len(table.headings)) if column not in used]
    if others:
        _check_one_model(table, others, (state == state[0]) & (action == action[0]), probability)
    rows: dict[str, Array] = {"next_state": next_state, "probability": probability}
    if ending:
        rows["terminated"] = cells.flags(table, ending[0])
    for column in others:
        if table.headings[column] and (values := _measure(table, column, chance)) is not None:
            rows[f"measure {table.headings[column]}"] = values
    draft = Draft.of_rows(states, actions, state, action, reward=reward, **rows)
    return replace(draft, place=table.place), minimize


def _measure(table: Table, column: int, chance: int) -> Floats | None:
    """A further column, if it holds numbers in the same style as the probabilities."""
    try:
        values = cells.numbers(table, [chance, column])[1]
    except SterlingError:
        return None
    return values if np.isfinite(values).all() else None


def _state_columns(table: Table) -> tuple[list[int], list[int]]:
    """`state` and `next_state`, or every X that has a column next_X."""
    names = list(map(simplified, table.headings))
    fields = [i for i, name in enumerate(names) if name and f"next{name}" in names]
    if "state" not in (*table.renames, *names) and len(fields) > len(table.find("state")):
        return fields, [names.index(f"next{names[i]}") for i in fields]
    return table.require("state"), table.require("next_state")


def _payoff_column(table: Table, minimize: bool | None) -> tuple[int, bool]:
    reward, cost = table.find("reward"), table.find("cost")
    if reward and cost:
        named = [role for role in ("reward", "cost") if role in table.renames]
        if len(named) != 1:
            raise SterlingError(
                f"{table.name} has both {table.headings[reward[0]]!r} and "
                f"{table.headings[cost[0]]!r}. Combine them, or choose one with "
                "columns={'reward': HEADING} or {'cost': HEADING} (--column reward=HEADING)."
            )
        cost = cost if named == ["cost"] else []
    if cost and minimize is False:
        raise SterlingError(
            f"{table.name} has a cost column, but minimize=False. To maximize that column, give "
            f"columns={{'reward': {table.headings[cost[0]]!r}}}."
        )
    return (cost[0], True) if cost else (table.require("reward")[0], bool(minimize))


def _check_spelling(table: Table, states: Labels, state: Integers, next_state: Integers) -> None:
    """A state with no rows is terminal, so a misspelled next state would end episodes unseen."""
    if isinstance(states.items, range):
        return
    listed = np.zeros(len(states), bool)
    listed[state] = True
    if listed.all():
        return

    spellings = {
        essence(states[position]): position for position in np.flatnonzero(listed).tolist()
    }
    for position in np.flatnonzero(~listed).tolist():
        if (alike := spellings.get(essence(states[position]))) is not None:
            raise SterlingError(
                f"{table.place(int(np.argmax(next_state == position)))}: the next state "
                f"{states[position]!r} has no rows, but {states[alike]!r} "
                "has. Spell them alike or, if it is terminal, give it a row that loops with "
                "reward 0."
            )


def _check_one_model(table: Table, others: list[int], first: Flags, probability: Floats) -> None:
    """Name the column that tells several stacked models apart, given the first pair's rows."""
    rows = np.flatnonzero(first)
    total = probability[rows].sum()
    for column in others if total > 1.5 else []:
        groups = cells.labels(table, [column], optional=True)[0][0, rows]
        totals = np.bincount(groups, probability[rows])[np.unique(groups)]
        if (np.abs(totals - 1) <= sum_slack(len(rows))).all():
            name = table.headings[column]
            raise SterlingError(
                f"{table.place(0)}: the probabilities of this state and action sum to {total:.7g}, "
                f"not 1, because the table stacks {len(totals)} models, told apart by the column "
                f"{name!r}. Keep the rows of one value of {name!r}."
            )
