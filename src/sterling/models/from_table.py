"""Drafts from tables with one row for each outcome."""

import re
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sterling.arrays import Flags, Floats
from sterling.errors import SterlingError
from sterling.formats import cells
from sterling.formats.numbers import read_numbers
from sterling.formats.table import DataTable, simplified
from sterling.models.draft import NO_CHOICE, Draft
from sterling.models.named_amounts import warn_of_maximized_cost
from sterling.models.time_columns import (
    SEVERAL_DISTRIBUTIONS,
    find_rates,
    find_reward_rates,
    find_steps,
    payoff_of_reward_rates,
    with_duration,
    with_rates_of_table,
    with_steps,
)
from sterling.spaces.columns import read_labels
from sterling.text import listing

ROLES = (
    "state",
    "action",
    "next_state",
    "probability",
    "reward",
    "cost",
    "terminated",
    "step",
    "rate",
    "reward_rate",
)


class TableDraft(NamedTuple):
    """A draft, and what its table called the numbers that it pays."""

    draft: Draft
    payoff: str | None
    """It is "reward", "cost" or "unnamed", or None if the table has no such numbers."""


def draft_of_table(table: DataTable) -> TableDraft:
    """A table with no column of actions gives a draft with no choices."""
    state_columns, next_state_columns = _state_columns(table)
    action_columns = table.find("action")
    terminated_columns = table.find("terminated")
    rate_columns = find_rates(table, state_columns)
    probability_columns = rate_columns or table.require("probability")
    payoff, payoff_columns, reward_name = _find_objective(table)
    table.require_rows()

    has_fields = not table.find("state")
    states, (state, next_state) = read_labels(
        table, state_columns, next_state_columns, named=has_fields
    )
    if action_columns:
        actions, [action] = read_labels(table, action_columns)
    else:
        actions = NO_CHOICE
        action = np.zeros(len(table), np.int64)
    # Rates are read as amounts are: they may be large, and are no percentages.
    amounts = payoff_columns + rate_columns
    shares = [] if rate_columns else probability_columns
    numbers = read_numbers(table, amounts, shares, copy=False)
    reward = numbers[0] if payoff_columns else np.zeros(len(table))
    probability = numbers[-1]
    per_time_columns = find_reward_rates(table, rate_columns, reward_name)
    if per_time_columns:
        payoff = payoff_of_reward_rates(table, per_time_columns[0], payoff)
    chances = None if rate_columns else probability
    step_columns = find_steps(table, state_columns, state, action, chances)
    terminated = cells.flags(table, terminated_columns[0]) if terminated_columns else None

    roles = {
        "state": state_columns,
        "action": action_columns,
        "next_state": next_state_columns,
        "rate" if rate_columns else "probability": probability_columns,
        "cost_rate" if payoff == "cost" else "reward_rate": per_time_columns,
        "step": step_columns,
        payoff or "reward": payoff_columns,
        "terminated": terminated_columns,
    }
    used = {column for columns in roles.values() for column in columns}
    others = [column for column in range(len(table.headings)) if column not in used]
    is_one_matrix = not (rate_columns or step_columns)
    if (
        is_one_matrix
        and not action_columns
        and np.bincount(state, probability).max() > SEVERAL_DISTRIBUTIONS
    ):
        raise SterlingError(
            f"{table.lacking('action')} If instead it stacks several chains, keep the rows of one. "
            "If they are the steps of one chain, name that column with columns={'step': HEADING}."
        )
    if is_one_matrix and others:
        first_pair = (state == state[0]) & (action == action[0])
        _check_one_model(table, others, first_pair, probability)
    measures, unused = read_measures(table, others, amounts, shares)
    draft = Draft.of_rows(
        states,
        actions,
        state,
        action,
        next_state=next_state,
        probability=probability,
        reward=reward,
        terminated=terminated,
        measures=measures,
    )
    if reward_name is None and measures and payoff in table.renames:
        heading = table.headings[payoff_columns[0]]
        reward_name = heading if heading.isidentifier() and heading not in measures else None
    if reward_name in measures:
        raise SterlingError(f"{table.name} has two measures named {reward_name!r}. Rename one.")
    notes = table.describe(roles, unused)
    draft = replace(draft, place=table.place, notes=notes, reward_name=reward_name)
    if rate_columns:
        draft = with_rates_of_table(table, per_time_columns, amounts, draft)
    draft = with_duration(table, draft)
    if step_columns:
        draft = with_steps(table, step_columns[0], draft)
    return TableDraft(draft, payoff)


def _find_objective(table: DataTable) -> tuple[str | None, list[int], str | None]:
    """As `find_payoff`, with the name that a heading such as "maximize qaly" gives."""
    aims = {
        column: aim
        for column, heading in enumerate(table.headings)
        if (aim := re.fullmatch(r"(min|max)imi[sz]e (.+)", heading, re.IGNORECASE))
    }
    if not aims or {"reward", "cost"} & set(table.renames):
        return *find_payoff(table), None
    if len(aims) > 1:
        raise SterlingError(
            f"{table.name} has several objectives: {listing([aim[0] for aim in aims.values()])}. "
            "Keep 'maximize' or 'minimize' in the heading of one."
        )
    [(column, aim)] = aims.items()
    return "cost" if aim[1].lower() == "min" else "reward", [column], aim[2]


def find_payoff(table: DataTable) -> tuple[str | None, list[int]]:
    """Whether the table has a "reward" or a "cost", and its column. None if it has neither."""
    reward = table.find("reward")
    cost = table.find("cost")
    if reward and cost:
        if ("reward" in table.renames) == ("cost" in table.renames):
            raise SterlingError(
                f"{table.name} has both {table.headings[reward[0]]!r} and "
                f"{table.headings[cost[0]]!r}. Combine them, or choose one with "
                "columns={'reward': HEADING} or {'cost': HEADING} (--column reward=HEADING)."
            )
        return ("reward", reward) if "reward" in table.renames else ("cost", cost)
    if reward:
        return "reward", reward
    if cost:
        return "cost", cost
    return None, []


def minimizes(table: DataTable, payoff: str | None, minimize: bool | None) -> bool:
    """A cost is minimized, and a reward is if the user says so."""
    if minimize is None:
        if payoff == "reward":
            warn_of_maximized_cost(table, "If more is better, give minimize=False.")
        return payoff == "cost"
    if payoff == "cost" and not minimize:
        raise SterlingError(
            f"{table.name} has a cost column, but minimize=False. To maximize that column, give "
            "columns={'reward': HEADING}."
        )
    return minimize


def read_measures(
    table: DataTable, columns: list[int], amounts: list[int], probabilities: list[int]
) -> tuple[dict[str, Floats], list[int]]:
    """The further columns that hold finite numbers, by heading, and the others that hold anything.

    They must be in the notation of the columns `amounts` and `probabilities`.
    """
    measures = {}
    unused = []
    for column in columns:
        heading = table.headings[column]
        has_own_heading = bool(heading) and table.headings.count(heading) == 1
        values = _finite_numbers(table, column, amounts, probabilities) if has_own_heading else None
        if values is not None:
            measures[heading] = values
        elif not cells.is_empty(table, column):
            unused.append(column)
    return measures, unused


def _finite_numbers(
    table: DataTable, column: int, amounts: list[int], probabilities: list[int]
) -> Floats | None:
    try:
        [values] = read_numbers(table, [column], beside=(amounts, probabilities), copy=False)
    except SterlingError:
        cells.check_no_errors_among_numbers(table, column)
        return None
    return values if np.isfinite(values).all() else None


def _state_columns(table: DataTable) -> tuple[list[int], list[int]]:
    """The columns `state` and `next_state`, or else every X that has a twin next_X, and those."""
    names = list(map(simplified, table.headings))
    fields = [column for column, name in enumerate(names) if name and f"next{name}" in names]
    names_state = "state" in table.renames or "state" in names
    if not names_state and len(fields) > len(table.find("state")):
        return fields, [names.index(f"next{names[column]}") for column in fields]
    return table.require("state"), table.require("next_state")


def _check_one_model(
    table: DataTable, others: list[int], first_pair: Flags, probability: Floats
) -> None:
    """Name the column that tells several stacked models apart, given the first pair's rows."""
    rows = np.flatnonzero(first_pair)
    total = probability[rows].sum()
    if not total > SEVERAL_DISTRIBUTIONS:
        return
    for column in others:
        codes, _ = cells.labels(table, [column], optional=True)
        groups = codes[0, rows]
        totals = np.bincount(groups, probability[rows])[np.unique(groups)]
        if np.allclose(totals, 1, atol=0.01):
            name = table.headings[column]
            raise SterlingError(
                f"{table.place(0)}: the probabilities of this state and action sum to {total:.7g}, "
                f"not 1, because the table stacks {len(totals)} models, told apart by the column "
                f"{name!r}. Keep the rows of one value of {name!r}. Or, if it counts the steps, "
                f"name it with columns={{'step': {name!r}}} (--column step={name})."
            )
