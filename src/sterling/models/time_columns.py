"""The columns of a model's table that speak of time: rates, rewards per unit of time, and steps."""

from dataclasses import replace

import numpy as np

from sterling.arrays import Floats, Integers, owners
from sterling.errors import SterlingError
from sterling.formats.numbers import read_numbers
from sterling.formats.table import DataTable, simplified
from sterling.models.clock import DURATION_HEADING, paid_per_time, with_rates
from sterling.models.draft import Draft

SEVERAL_DISTRIBUTIONS = 1.5
"""Probabilities that sum to more than this, halfway from 1 to 2, are taken for several rows."""

_ALIASES = {"rate": (), "reward_rate": ("cost_rate",)}
"""These roles are not among the usual ones, since a log does not have them."""


def _find(table: DataTable, role: str) -> list[int]:
    return replace(table, aliases=_ALIASES).find(role)


def find_rates(table: DataTable, state_columns: list[int]) -> list[int]:
    """The column of rates. Beside probabilities, one that is headed "rate" is only a measure."""
    if "rate" in table.renames and "probability" in table.renames:
        raise SterlingError("columns= names both a probability and a rate. Keep one.")
    if "rate" not in table.renames and table.find("probability"):
        return []
    return [column for column in _find(table, "rate") if column not in state_columns]


def find_reward_rates(
    table: DataTable, rate_columns: list[int], objective: str | None
) -> list[int]:
    """The column of what the objective pays per unit of time, which only a table of rates has.

    If the `objective` has a name, "cost_rate" is that of the measure "cost".
    """
    if rate_columns:
        aliases = {"reward_rate": ()} if objective else _ALIASES
        return replace(table, aliases=aliases).find("reward_rate")
    if "reward_rate" in table.renames:
        raise table.lacking("rate")
    return []


def payoff_of_reward_rates(table: DataTable, column: int, payoff: str | None) -> str:
    """Whether the table has rewards or costs. Its two columns of them must agree."""
    heading = table.headings[column]
    own = {"costrate": "cost", "rewardrate": "reward"}.get(simplified(heading))
    if own and payoff and own != payoff:
        raise SterlingError(
            f"{table.name} has a {payoff} for each event, and {heading!r}. Make both rewards or "
            "both costs."
        )
    return payoff or own or "reward"


def with_rates_of_table(
    table: DataTable, columns: list[int], amounts: list[int], draft: Draft
) -> Draft:
    """As `with_rates`. Per unit of time, `columns` pay the objective, and NAME_rate pays NAME."""
    given: list[tuple[str | None, str, Floats]] = []
    if columns:
        [by_row] = read_numbers(table, columns, beside=(amounts, []))
        by_outcome = by_row if draft.origin is None else by_row[draft.origin]
        given.append((None, table.headings[columns[0]], by_outcome))
    measures = dict(draft.measures)
    for heading in draft.measures:
        if name := paid_per_time(heading):
            is_objective = simplified(name) == simplified(draft.reward_name or "")
            name = next((one for one in measures if simplified(one) == simplified(name)), name)
            given.append((None if is_objective else name, heading, measures.pop(heading)))
    per_time: dict[str | None, Floats] = {}
    for name, heading, by_outcome in given:
        if name in per_time:
            raise SterlingError(f"{table.name} has what {heading!r} pays in two columns. Keep one.")
        per_time[name] = _by_pair(heading, by_outcome, draft)
        if name is not None:
            measures.setdefault(name, np.zeros(len(by_outcome)))
    return with_rates(replace(draft, measures=measures), per_time)


def _by_pair(heading: str, by_outcome: Floats, draft: Draft) -> Floats:
    by_pair = by_outcome[draft.outcomes[:-1]]
    differs = np.flatnonzero(by_outcome != by_pair[owners(draft.outcomes)])
    if len(differs):
        raise draft.outcome_error(
            int(differs[0]),
            f"{{pair}} has more than one {heading!r}. It is paid whichever event comes next, so "
            "give it the same number in each of their rows.",
        )
    return by_pair


def with_duration(table: DataTable, draft: Draft) -> Draft:
    """The draft in which a measure that is headed as in "duration: days" has its own name."""
    marked = [name for name in table.headings if name.lower().startswith(DURATION_HEADING)]
    if not marked:
        return draft
    heading = marked[0]
    if len(marked) > 1 or draft.has_rates:
        raise SterlingError(
            f"{table.name} gives times both in {heading!r} and elsewhere. Keep one."
        )
    if heading not in draft.measures:
        raise SterlingError(f"{table.name}: {heading!r} must have a finite number in every row.")
    name = heading[len(DURATION_HEADING) :].strip()
    measures = dict(draft.measures)
    time = measures.pop(heading)
    namesake = draft.reward if name == draft.reward_name else measures.setdefault(name, time)
    if not np.array_equal(namesake[np.isfinite(namesake)], time[np.isfinite(namesake)]):
        raise SterlingError(f"{table.name} has two measures named {name!r}. Rename one.")
    return replace(draft, measures=measures, duration=name)


def find_steps(
    table: DataTable,
    state_columns: list[int],
    state: Integers,
    action: Integers,
    probability: Floats | None,
) -> list[int]:
    """The column of steps, given each row's state and action, and its probability if it has one.

    Unless `columns=` names it, it is only a measure where no pair has rows for several steps.
    """
    columns = [column for column in table.find("step") if column not in state_columns]
    if not columns:
        return []
    if probability is None:
        raise SterlingError(
            f"{table.name} has both rates and steps. A model in continuous time is the same at all "
            "times, so leave out the steps, or give probabilities."
        )
    pair = state.astype(np.int64) * (int(action.max()) + 1) + action
    totals = np.bincount(np.unique(pair, return_inverse=True)[1], probability)
    return columns if "step" in table.renames or totals.max() > SEVERAL_DISTRIBUTIONS else []


def with_steps(table: DataTable, column: int, draft: Draft) -> Draft:
    """The draft of all the table's rows, with a draft for each of its steps."""
    [number] = read_numbers(table, [column])
    fractional = np.flatnonzero(~np.isfinite(number) | (number != np.floor(number)))
    if len(fractional):
        row = int(fractional[0])
        raise SterlingError(
            f"{table.place(row)}: a step must be a whole number, not {number[row]:g}."
        )
    numbers, step = np.unique(number, return_inverse=True)
    gaps = np.flatnonzero(np.diff(numbers) > 1)
    if len(gaps):
        raise SterlingError(
            f"{table.name} has no rows for step {numbers[gaps[0]] + 1:.0f}. Give rows for every "
            "step from the first to the last."
        )
    if numbers[0]:
        draft = draft.with_notes({"step 0": f"the table's step {numbers[0]:.0f}"})
    outcome_step = step if draft.origin is None else step[draft.origin]
    order = np.argsort(outcome_step, kind="stable")
    outcomes = np.split(order, np.cumsum(np.bincount(outcome_step))[:-1])
    if draft.terminated is None:
        draft = replace(draft, terminated=np.zeros(len(order), bool))
    return replace(draft, by_step=[draft.with_only(kept) for kept in outcomes])
