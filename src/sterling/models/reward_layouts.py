"""Reading a table of rewards, which is either a list of them or a grid."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sterling.arrays import Flags, Floats, Integers
from sterling.errors import SterlingError
from sterling.formats import cells
from sterling.formats.numbers import read_numbers
from sterling.formats.table import DataTable, Renames, by_position, looks_numeric, simplified
from sterling.models.draft import Draft
from sterling.models.from_table import find_payoff, read_measures
from sterling.models.matrix_layout import filled_columns
from sterling.spaces import Labels
from sterling.spaces.columns import heading_labels, match_headings, read_labels
from sterling.text import plural

_KEYS = ("state", "action", "next_state")
"""The roles by which a reward may be given."""


class RewardList(NamedTuple):
    """A table as a list of rewards. Each array has an entry for each reward."""

    row: Integers
    """The row of the table."""
    keys: dict[str, Integers]
    """For each role that the table has, the position among the model's states or actions."""
    reward: Floats
    measures: dict[str, Floats]
    payoff: str | None
    """Whether the table calls its numbers a "reward" or a "cost", if it says."""
    unused: list[int]
    """The columns that were not used."""


def read_reward_list(draft: Draft, table: DataTable, model_columns: Renames) -> RewardList:
    """The rewards of a table in any layout. The arguments are those of `with_reward_table`."""
    filled = filled_columns(table)
    if len(table) and (rewards := _read_grid(draft, table, filled)) is not None:
        return rewards
    return _read_list(draft, table, filled, model_columns)


def has_payoff_column(table: DataTable) -> bool:
    """Whether a table surely has one column of rewards. The headings r and c may be labels."""
    named = [table.renames[role] for role in ("reward", "cost") if role in table.renames]
    return any(map(table.has, [*named, "reward", "rewards", "cost", "costs"]))


def labels_by_role(draft: Draft) -> dict[str, Labels]:
    """The labels that each key of a reward may have."""
    return {"state": draft.states, "action": draft.actions, "next_state": draft.states}


def _positions(table: DataTable, columns: list[int], known: Labels, role: str) -> Integers:
    """The position among the model's labels of what some columns hold in each row."""
    kind = "action" if role == "action" else "state"
    has_fields = bool(known.fields) and kind == "state"
    labels, [rows] = read_labels(table, columns, named=has_fields)
    positions = known.match(labels)[rows]
    if (positions < 0).any():
        row = int(positions.argmin())
        raise SterlingError(f"{table.place(row)}: the model has no {kind} {labels[rows[row]]!r}.")
    return positions


# A list has a row for each reward.


def _read_list(
    draft: Draft, table: DataTable, filled: list[int], model_columns: Renames
) -> RewardList:
    has_no_header = looks_numeric(table.headings[filled[-1]]) and not has_payoff_column(table)
    if has_no_header:
        table = table.without_header() or table
        table = replace(table, renames=_roles_by_position(draft, table, filled, model_columns))
        payoff = None
        payoff_columns = filled[-1:]
    else:
        payoff, payoff_columns = find_payoff(table)
    if not payoff_columns:
        raise table.lacking("reward")
    table.require_rows()

    key_columns = _key_columns(draft, table, payoff_columns)
    labels = labels_by_role(draft)
    keys = {
        role: _positions(table, columns, labels[role], role)
        for role, columns in key_columns.items()
    }
    if not keys:
        keys["state"] = _states_in_order(draft, table)
    used = set(payoff_columns).union(*key_columns.values())
    others = sorted(set(filled) - used)
    measures, unused = read_measures(table, others, payoff_columns, [])
    possible_keys = [column for column in others if column in unused or column < payoff_columns[0]]
    missing_roles = {role: known for role, known in labels.items() if role not in keys}
    _check_no_unrecognized_keys(table, possible_keys, missing_roles)
    [reward] = read_numbers(table, payoff_columns)
    return RewardList(np.arange(len(table)), keys, reward, measures, payoff, unused)


def _roles_by_position(
    draft: Draft, table: DataTable, filled: list[int], model_columns: Renames
) -> Renames:
    """In a table with no header, the reward comes last, and the keys come before it."""
    state_width = max(len(draft.states.fields), 1)
    widths = {"state": state_width, "action": 1, "next_state": state_width}
    possible = [role for role in _KEYS if role != "action" or draft.has_choices]
    for count in range(len(possible) + 1):
        roles = possible[:count]
        if sum(widths[role] for role in roles) + 1 != len(filled):
            continue
        if by_position(model_columns) and set(roles) <= set(model_columns):
            roles.sort(key=lambda role: np.min(model_columns[role]))
        columns = iter(filled)
        return {role: [next(columns) for _ in range(widths[role])] for role in roles}
    raise SterlingError(
        f"{table.name} has no header, and its {len(filled)} columns are not a state, then perhaps "
        "an action and a next state, and then a reward. Give it a header."
    )


def _key_columns(draft: Draft, table: DataTable, payoff_columns: list[int]) -> dict[str, list[int]]:
    """The columns of each key that the table has. A state of several fields has one for each."""
    names = list(map(simplified, table.headings))
    found = {role: table.find(role) for role in _KEYS}
    for role, prefix in [("state", ""), ("next_state", "next_")]:
        fields = list(map(simplified, draft.states.columns(np.arange(0), prefix)))
        if draft.states.fields and set(fields) <= set(names):
            found[role] = list(map(names.index, fields))
    if found["action"] and not draft.has_choices:
        raise SterlingError(
            f"{table.name} has a column of actions, and the model's table has none."
        )
    others = [column for column in filled_columns(table) if column not in payoff_columns]
    if others and not any(found.values()):
        if len(others) > 1 or table.headings[others[0]]:
            raise table.lacking("state")
        found["state"] = others  # The index of a pandas Series has no heading.
    return {role: columns for role, columns in found.items() if columns}


def _states_in_order(draft: Draft, table: DataTable) -> Integers:
    """A lone column has a reward for each state, if the states are numbered or from a matrix."""
    if not isinstance(draft.states.items, range) and "layout" not in draft.notes:
        raise table.lacking("state")
    if len(table) != len(draft.states):
        raise SterlingError(
            f"{table.name} has {plural(len(table), 'reward')} and no column of states, and the "
            f"model has {plural(len(draft.states), 'state')}. Add a column 'state'."
        )
    return np.arange(len(table))


def _check_no_unrecognized_keys(
    table: DataTable, columns: list[int], missing_roles: dict[str, Labels]
) -> None:
    """If a column of actions or of states went unrecognized, each reward would apply too widely."""
    for column in columns:
        labels, _ = read_labels(table, [column], optional=True)
        for role, known in missing_roles.items():
            if (known.match(labels) >= 0).all():
                raise SterlingError(
                    f"{table.name}: the column {table.headings[column]!r} looks like the {role}. "
                    f"Give it the heading {role!r} or, if it is something else, remove it."
                )


# A grid has a row for each state, and a column for each action or for each next state.


def _read_grid(draft: Draft, table: DataTable, filled: list[int]) -> RewardList | None:
    """The rewards of a grid, or None if the table is not one."""
    state_column, *others = filled
    corner, *headings = heading_labels(table, filled)
    is_list = has_payoff_column(replace(table, headings=table.headings[state_column + 1 :]))
    if not others or corner in draft.states or is_list:
        return None
    candidates = {"action": draft.actions, "next_state": draft.states}
    role = _role_of_headings(table, headings, candidates)
    if role is None:
        return None
    position_of = dict(zip(others, match_headings(candidates[role], headings), strict=True))
    columns = [column for column in others if position_of[column] >= 0]
    unused = [column for column in others if position_of[column] < 0]
    for column in unused:
        _check_holds_no_numbers(table, column, candidates[role])

    grid = np.column_stack(read_numbers(table, columns, blank=np.nan))
    is_blank = np.isnan(grid)
    state = _positions(table, [state_column], draft.states, "state")
    across = np.array([position_of[column] for column in columns])
    if role == "action":
        pair = state[:, None] * len(draft.actions) + across
        _check_no_gaps(table, columns, is_blank & np.isin(pair, draft.pair_keys()))
    row, grid_column = np.nonzero(~is_blank)
    corner_word = simplified(table.headings[state_column]).removesuffix("s")
    return RewardList(
        row=row,
        keys={"state": state[row], role: across[grid_column]},
        reward=grid[row, grid_column],
        measures={},
        payoff=corner_word if corner_word in ("reward", "cost") else None,
        unused=unused,
    )


def _role_of_headings(
    table: DataTable, headings: list[object], candidates: dict[str, Labels]
) -> str | None:
    """Whether most headings are actions, or next states. If any is a number, all must be."""
    named = sum(heading is not None for heading in headings)
    needed = named if table.starts_with_data() else named / 2
    matches = {
        role: sum(position >= 0 for position in match_headings(labels, headings))
        for role, labels in candidates.items()
    }
    most = max(matches.values())
    if most < max(needed, 1):
        return None
    best = [role for role in candidates if matches[role] == most]
    if len(best) > 1:
        best = [role for role in best if matches[role] == len(candidates[role])]
    if len(best) != 1:
        raise SterlingError(
            f"The columns of {table.name} could be actions or next states. Give it a row for "
            "each reward, under the headings state, action or next_state, and reward."
        )
    return best[0]


def _check_holds_no_numbers(table: DataTable, column: int, labels: Labels) -> None:
    """A column of numbers whose heading is none of the labels is likely a misspelling of one."""
    try:
        read_numbers(table, [column], blank=0)
    except SterlingError:
        return
    raise SterlingError(
        f"{table.place(0)}: the column {table.headings[column]!r} has numbers, but is not one of "
        f"the model's {labels}. Correct its heading, or remove it."
    )


def _check_no_gaps(table: DataTable, columns: list[int], is_gap: Flags) -> None:
    """Only an action that is not available may have no reward."""
    if is_gap.any():
        row, grid_column = np.argwhere(is_gap)[0]
        fault = "but that action is available there. Fill it in, with 0 if it pays nothing"
        raise cells.bad_cell(table, columns[grid_column], row, fault)
