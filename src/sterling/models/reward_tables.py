"""Rewards from a table of their own: by state, by state and action, or by transition."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sterling.arrays import Flags, Floats, Integers, owners
from sterling.errors import SterlingError
from sterling.formats import cells
from sterling.formats.numbers import read_numbers
from sterling.formats.table import DataTable, Renames, by_position, looks_numeric, simplified
from sterling.models.draft import Draft
from sterling.models.endings import with_dead_ends
from sterling.models.from_table import TableDraft, payoff_column, read_measures
from sterling.spaces import Labels
from sterling.spaces.columns import heading_labels, match_headings, read_labels
from sterling.text import plural

_KEYS = ("state", "action", "next_state")


class _Listed(NamedTuple):
    """The table as a list of rewards, each with its row and with the positions of its keys."""

    row: Integers
    keys: dict[str, Integers]
    reward: Floats
    measures: dict[str, Floats]
    payoff: str | None
    unused: list[int]


def with_reward_table(draft: Draft, table: DataTable, order: Renames) -> TableDraft:
    """The draft with the table's rewards, and 0 for whatever the table does not list.

    `order` is the `columns=` of the model's own table. A table with no header has its keys in that
    order if it gives positions, and otherwise as state, action and next state.
    """
    table = replace(table, renames={r: h for r, h in table.renames.items() if table.has(h)})
    listed = _as_list(draft, table, order)
    by_outcome = "next_state" in listed.keys
    own = {"state": draft.state, "action": draft.action}
    if by_outcome:
        own = {name: key[owners(draft.outcomes)] for name, key in own.items()}
        own["next_state"] = draft.next_state
    entry = _entries(draft, table, listed, own)
    reward = np.append(listed.reward, 0.0)[entry]
    outcome_entry = entry if by_outcome else entry[owners(draft.outcomes)]
    measures = {name: np.append(m, 0.0)[outcome_entry] for name, m in listed.measures.items()}
    state_reward = None
    if list(listed.keys) == ["state"]:
        state_reward = np.zeros(len(draft.states))
        state_reward[listed.keys["state"]] = listed.reward
    else:
        _check_all_paid(draft, table, listed)

    note = f"from {table.name}, by {' and '.join(listed.keys).replace('_', ' ')}"
    if lacking := int((entry < 0).sum()):
        noun = "transition" if by_outcome else "row" if not draft.has_choices else "action"
        note += f"; 0 for {plural(lacking, noun)} that it does not list"
    notes = {f"rewards' {name}": fact for name, fact in table.describe({}, listed.unused).items()}
    paid = replace(
        draft,
        reward=reward,
        reward_per_outcome=by_outcome,
        state_reward=state_reward,
        measures={**draft.measures, **measures},
    )
    if state_reward is None and "state" in listed.keys:
        idle = ~draft.has_pairs()[listed.keys["state"]]
        paid = with_dead_ends(paid, listed.keys["state"][idle], listed.reward[idle])
    return TableDraft(paid.with_notes({"rewards": note} | notes), listed.payoff or "unnamed")


def has_payoffs(table: DataTable) -> bool:
    """Whether a table surely has one column of rewards. The headings r and c may be labels."""
    named = [table.renames[role] for role in ("reward", "cost") if role in table.renames]
    return any(map(table.has, [*named, "reward", "rewards", "cost", "costs"]))


def _as_list(draft: Draft, table: DataTable, order: Renames) -> _Listed:
    filled = [column for column in range(len(table.headings)) if not cells.is_empty(table, column)]
    if len(table) and (wide := _of_matrix(draft, table, filled)) is not None:
        return wide
    payoff, paying = None, filled[-1:]
    if looks_numeric(table.headings[filled[-1]]) and not has_payoffs(table):
        bare = table.without_header() or table
        table = replace(bare, renames=_roles_by_width(draft, bare, filled, order))
    else:
        payoff, paying = payoff_column(table)
    if not paying:
        raise table.lacking("reward")
    table.require_rows()

    columns = _key_columns(draft, table, paying)
    labels = {"state": draft.states, "action": draft.actions, "next_state": draft.states}
    keys = {name: _positions(table, own, labels[name], name) for name, own in columns.items()}
    if not keys:
        keys["state"] = _in_order(draft, table)
    used = {*paying, *(column for own in columns.values() for column in own)}
    others = sorted({*filled} - used)
    measures, unused = read_measures(table, others, paying, [])
    _check_no_further_keys(table, [c for c in others if c in unused or c < paying[0]], labels, keys)
    [reward] = read_numbers(table, paying)
    return _Listed(np.arange(len(table)), keys, reward, measures, payoff, unused)


def _check_no_further_keys(
    table: DataTable, others: list[int], labels: dict[str, Labels], keys: dict[str, Integers]
) -> None:
    """A column of actions or of states that went unrecognized would widen every reward."""
    for column in others:
        own, _ = read_labels(table, [column], optional=True)
        for role in [role for role in labels if role not in keys]:
            if (labels[role].match(own) >= 0).all():
                raise SterlingError(
                    f"{table.name}: the column {table.headings[column]!r} looks like the {role}. "
                    f"Give it the heading {role!r} or, if it is something else, remove it."
                )


def _key_columns(draft: Draft, table: DataTable, paying: list[int]) -> dict[str, list[int]]:
    """A state of several fields has a column for each, and so has the next state."""
    names = list(map(simplified, table.headings))
    columns = {role: table.find(role) for role in _KEYS}
    for role, prefix in [("state", ""), ("next_state", "next_")]:
        fields = list(map(simplified, draft.states.columns(np.arange(0), prefix)))
        if draft.states.fields and set(fields) <= set(names):
            columns[role] = list(map(names.index, fields))
    if columns["action"] and not draft.has_choices:
        raise SterlingError(
            f"{table.name} has a column of actions, and the model's table has none."
        )
    rest = [c for c in range(len(names)) if c not in paying and not cells.is_empty(table, c)]
    if rest and not any(columns.values()):
        if len(rest) > 1 or table.headings[rest[0]]:
            raise table.lacking("state")
        columns["state"] = rest  # The index of a pandas Series has no heading.
    return {role: own for role, own in columns.items() if own}


def _roles_by_width(draft: Draft, table: DataTable, filled: list[int], order: Renames) -> Renames:
    """In a table with no header, the reward comes last, and the keys before it."""
    fields = max(len(draft.states.fields), 1)
    roles = [role for role in _KEYS if role != "action" or draft.has_choices]
    for count in range(len(roles) + 1):
        widths = {role: 1 if role == "action" else fields for role in roles[:count]}
        if sum(widths.values()) + 1 == len(filled):
            if by_position(order) and set(widths) <= set(order):
                widths = dict(sorted(widths.items(), key=lambda item: np.min(order[item[0]])))
            columns = iter(filled)
            return {role: [next(columns) for _ in range(width)] for role, width in widths.items()}
    raise SterlingError(
        f"{table.name} has no header, and its {len(filled)} columns are not a state, then perhaps "
        "an action and a next state, and then a reward. Give it a header."
    )


def _in_order(draft: Draft, table: DataTable) -> Integers:
    """A lone column has a reward for each state. Only numbered states have an order to go by."""
    if not isinstance(draft.states.items, range) and "layout" not in draft.notes:
        raise table.lacking("state")
    if len(table) != len(draft.states):
        raise SterlingError(
            f"{table.name} has {plural(len(table), 'reward')} and no column of states, and the "
            f"model has {plural(len(draft.states), 'state')}. Add a column 'state'."
        )
    return np.arange(len(table))


def _of_matrix(draft: Draft, table: DataTable, filled: list[int]) -> _Listed | None:
    """From a row for each state, and a column for each action or for each next state."""
    key, *others = filled
    [corner, *headings] = heading_labels(table, filled)
    is_list = has_payoffs(replace(table, headings=table.headings[key + 1 :]))
    if not others or corner in draft.states or is_list:
        return None
    axes = {"action": draft.actions, "next_state": draft.states}
    role = _role_of_headings(table, headings, axes)
    if role is None:
        return None
    found = dict(zip(others, match_headings(axes[role], headings), strict=True))
    columns = [column for column in others if found[column] >= 0]
    unused = [column for column in others if found[column] < 0]
    for column in unused:
        _check_is_note(table, column, axes[role])

    values = np.column_stack(read_numbers(table, columns, blank=np.nan))
    state = _positions(table, [key], draft.states, "state")
    across = np.array([found[column] for column in columns])
    if role == "action":
        pairs = state[:, None] * len(draft.actions) + across
        _check_no_gaps(draft, table, columns, np.isnan(values), pairs)
    row, column_of = np.nonzero(~np.isnan(values))
    word = simplified(table.headings[key]).removesuffix("s")
    payoff = word if word in ("reward", "cost") else None
    keys = {"state": state[row], role: across[column_of]}
    return _Listed(row, keys, values[row, column_of], {}, payoff, unused)


def _role_of_headings(
    table: DataTable, headings: list[object], axes: dict[str, Labels]
) -> str | None:
    """Whether most headings are actions, or next states. Among numbers, all must be."""
    named = sum(heading is not None for heading in headings)
    least = max(named if table.starts_with_data() else named / 2, 1)
    counts = {
        role: sum(position >= 0 for position in match_headings(labels, headings))
        for role, labels in axes.items()
    }
    fitting = [role for role in axes if counts[role] >= max(least, *counts.values())]
    if len(fitting) == 2:
        fitting = [role for role in fitting if counts[role] == len(axes[role])]
        if len(fitting) != 1:
            raise SterlingError(
                f"The columns of {table.name} could be actions or next states. Give it a row for "
                "each reward, under the headings state, action or next_state, and reward."
            )
    return fitting[0] if fitting else None


def _check_is_note(table: DataTable, column: int, labels: Labels) -> None:
    """A column of numbers that is none of the model's is likely one of them, misspelled."""
    try:
        read_numbers(table, [column], blank=0)
    except SterlingError:
        return
    raise SterlingError(
        f"{table.place(0)}: the column {table.headings[column]!r} has numbers, but is not one of "
        f"the model's {labels}. Correct its heading, or remove it."
    )


def _check_no_gaps(
    draft: Draft, table: DataTable, columns: list[int], blank: Flags, pair: Integers
) -> None:
    """In a grid, only an action that is not available may have no reward."""
    gaps = np.argwhere(blank & np.isin(pair, draft.pair_keys()))
    if len(gaps):
        fault = "but that action is available there. Fill it in, with 0 if it pays nothing"
        raise cells.bad_cell(table, columns[gaps[0, 1]], gaps[0, 0], fault)


def _positions(table: DataTable, columns: list[int], known: Labels, role: str) -> Integers:
    is_named = known.fields and role != "action"
    labels, [rows] = read_labels(table, columns, named=bool(is_named))
    positions = known.match(labels)[rows]
    if (positions < 0).any():
        row = int(positions.argmin())
        kind = "action" if role == "action" else "state"
        raise SterlingError(f"{table.place(row)}: the model has no {kind} {labels[rows[row]]!r}.")
    return positions


def _entries(draft: Draft, table: DataTable, listed: _Listed, own: dict[str, Integers]) -> Integers:
    """The entry of the list that each of the draft's pairs or outcomes has, or -1."""
    sizes = [len(draft.actions if name == "action" else draft.states) for name in listed.keys]
    keys = np.ravel_multi_index(list(listed.keys.values()), sizes)
    order = np.argsort(keys, kind="stable")
    rewards = listed.reward[order]
    repeats = np.flatnonzero((np.diff(keys[order]) == 0) & (rewards[1:] != rewards[:-1]))
    if len(repeats):
        first, second = listed.row[order[repeats[0] : repeats[0] + 2]].tolist()
        raise SterlingError(
            f"{table.place(second)} gives another reward to the same {' and '.join(listed.keys)} "
            f"as {table.locate(first)}. Keep one of them."
        )
    wanted = np.ravel_multi_index([own[name] for name in listed.keys], sizes)
    found = np.searchsorted(keys[order], wanted)
    is_listed = np.append(keys[order], -1)[found] == wanted
    return np.where(is_listed, np.append(order, -1)[found], -1)


def _check_all_paid(draft: Draft, table: DataTable, listed: _Listed) -> None:
    """Refuse a reward for an action that a state lacks. One for a move of probability 0 is idle."""
    if "state" not in listed.keys:
        return
    state = listed.keys["state"]
    if "action" in listed.keys:
        width = len(draft.actions)
        possible = np.isin(state * width + listed.keys["action"], draft.pair_keys())
    else:
        possible = draft.has_pairs()[state]
    lost = np.flatnonzero(~possible & (listed.reward != 0) & np.isfinite(listed.reward))
    if len(lost):
        label = draft.states[state[lost[0]]]
        cause = "lacks that action" if draft.has_pairs()[state[lost[0]]] else "is terminal"
        raise SterlingError(
            f"{table.place(listed.row[lost[0]])}: this reward can never be paid, because in the "
            f"model the state {label!r} {cause}. Remove it, or set it to 0."
        )
