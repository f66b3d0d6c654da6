"""Drafts from tables that are matrices: a row for each state, and a column for each next state."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sterling.arrays import Floats, Integers
from sterling.errors import SterlingError
from sterling.formats import cells
from sterling.formats.numbers import read_numbers
from sterling.formats.table import Table, simplified
from sterling.models.draft import NO_CHOICE, Draft
from sterling.models.endings import with_dead_ends
from sterling.models.from_table import TableDraft, payoff_column, read_measures
from sterling.spaces.columns import heading_labels, match_headings, read_labels
from sterling.spaces.labels import Labels, numbered
from sterling.text import plural

_TOTALS = ("total", "sum", "rowsum", "rowtotal", "check")
_KEY_COLUMNS = 3
"""The labels of the rows stand within so many columns of the left edge, or in the last one."""


class Matrix(NamedTuple):
    """Where a table has its matrix."""

    table: Table
    rows: list[object]
    """The state of each row."""
    columns: dict[int, object]
    """The state of each column that surely has one."""
    others: list[int]
    """The columns that are left: actions, rewards, and states that have no rows."""


def find_matrix(table: Table) -> Matrix | None:
    """The table as a matrix, with labels on both sides, one side or none. None if it is not one."""
    if not len(table) and not table.starts_with_data():
        return None
    with suppress(SterlingError):
        if table.find("next_state") and table.find("probability"):
            return None
    filled = [column for column in range(len(table.headings)) if not cells.is_empty(table, column)]
    if len(table) + 1 in (len(filled), len(filled) - 1) and table.starts_with_data():
        bare = table.without_header()
        found = None if bare is None else _without_headings(bare, filled)
        if found is not None:
            return found
    if not len(table):
        return None
    headings = dict(zip(filled, heading_labels(table, filled), strict=True))
    if len(table) == len(filled) and None not in headings.values() and _are_rows(table, filled):
        return Matrix(table, list(headings.values()), headings, [])
    for key in dict.fromkeys([*filled[:_KEY_COLUMNS], *filled[-1:]]):
        if (found := _labelled_by(table, key, headings)) is not None:
            return found
    return None


def _labelled_by(table: Table, key: int, headings: dict[int, object]) -> Matrix | None:
    """The matrix whose rows have their states in one column, if most of those head a column."""
    try:
        labels, [positions] = read_labels(table, [key])
    except SterlingError:
        return None
    others = {c: label for c, label in headings.items() if c != key}
    if len(labels) >= 2 * len(others):
        return None
    found = match_headings(labels, list(others.values()))
    columns = {column: labels[at] for column, at in zip(others, found, strict=True) if at >= 0}
    named = [label for label in others.values() if label is not None]
    is_first_row = table.starts_with_data() and len(set(named)) < len(named)
    if 2 * len(columns) <= len(labels) or is_first_row:
        return None
    rest = [column for column in others if column not in columns]
    return Matrix(table, labels.take(positions).tolist(), columns, rest)


def _without_headings(table: Table, filled: list[int]) -> Matrix | None:
    """The states are those of a first column, or else 0, 1, 2..."""
    numeric = filled[-len(table) :]
    if not _are_rows(table, numeric):
        return None
    rows: list[object] = list(range(len(table)))
    if len(filled) > len(table):
        if cells.blanks(table, filled[0]).any():
            return None
        labels, [positions] = read_labels(table, filled[:1])
        rows = labels.take(positions).tolist()
    if len(set(rows)) < len(rows):
        return None
    return Matrix(table, rows, dict(zip(numeric, rows, strict=True)), [])


def _are_rows(table: Table, columns: list[int]) -> bool:
    """Whether the columns hold only probabilities, and about sum to 1 across or down."""
    try:
        values = np.column_stack(read_numbers(table, probabilities=columns, blank=0))
    except SterlingError:
        return False
    in_range = bool(((values >= 0) & (values <= 1)).all())
    return in_range and abs(values.sum() - len(values)) < max(0.2 * len(values), 0.6)


class _Part(NamedTuple):
    """One table's matrix as numbers, with what its other columns say about each row."""

    table: Table
    rows: list[object]
    columns: list[object]
    probability: Floats
    actions: list[object] | None
    payoff: str | None
    numbers: dict[str, Floats]
    """Each row's "reward", and its other measures."""
    notes: dict[str, str]


def _part(matrix: Matrix) -> _Part:
    table = matrix.table
    rest = replace(
        table,
        headings=[_as_role(table, column, matrix.others) for column in range(len(table.headings))],
    )
    acting = rest.find("action")
    payoff, paying = payoff_column(rest)
    others = [column for column in matrix.others if column not in acting + paying]
    columns, probability = _probabilities(matrix, _beside_states(matrix, others, paying))
    others = [column for column in others if column not in columns]
    totals = [column for column in others if simplified(table.headings[column]) in _TOTALS]
    measures, unused = read_measures(table, sorted({*others} - {*totals}), paying, list(columns))
    numbers = {f"measure {name}": values for name, values in measures.items()}
    numbers["reward"] = np.zeros(len(table))
    if paying:
        is_blank = ~probability.any(axis=1)
        [rewards] = read_numbers(table, paying, beside=([], list(columns)), blank=np.nan)
        numbers["reward"] = np.where(is_blank & np.isnan(rewards), 0.0, rewards)
    actions = None
    if acting:
        labels, [positions] = read_labels(table, acting)
        actions = labels.take(positions).tolist()
    notes = table.describe({"action": acting, payoff or "reward": paying}, sorted(unused + totals))
    return _Part(
        table, matrix.rows, list(columns.values()), probability, actions, payoff, numbers, notes
    )


def _beside_states(matrix: Matrix, others: list[int], paying: list[int]) -> list[int]:
    """The columns that the rewards' column does not part from those of the states."""
    if not paying:
        return others
    is_left = min(matrix.columns) < paying[0]
    return [column for column in others if (column < paying[0]) == is_left]


def _as_role(table: Table, column: int, others: list[int]) -> str:
    """A column's heading, if that may name a role. A single letter more likely names a state."""
    heading = table.headings[column]
    is_named = any(heading in np.ravel(names) for names in table.renames.values())
    return heading if column in others and (len(heading) > 1 or is_named) else ""


def _probabilities(matrix: Matrix, others: list[int]) -> tuple[dict[int, object], Floats]:
    """The state of each column of probabilities, and their values.

    Further columns are states that have no rows, if the sums of the rows need them.
    """
    table, columns = matrix.table, matrix.columns
    values = np.column_stack(read_numbers(table, probabilities=list(columns), blank=0))
    further = {}
    for column, label in zip(others, heading_labels(table, others), strict=True):
        if label is not None and simplified(label) not in _TOTALS:
            with suppress(SterlingError):
                [own] = read_numbers(table, probabilities=[column], blank=0)
                if (values.sum(axis=1) + own <= 1.02).all() and own.min() >= 0 and own.any():
                    further[column] = label
    if not further:
        return columns, values
    wider = dict(sorted((columns | further).items()))
    more = np.column_stack(read_numbers(table, probabilities=list(wider), blank=0))
    listed = more.any(axis=1)

    def misfit(candidate: Floats) -> float:
        return float(np.abs(candidate[listed].sum(axis=1) - 1).max())

    return (wider, more) if misfit(more) < misfit(values) else (columns, values)


def draft_of_matrices(matrices: Mapping[object, Matrix]) -> TableDraft:
    """From each action's matrix, or from one under the key None.

    That one is a Markov chain, unless it has a column of actions. A row of blanks or zeros stands
    for an action that is not available, or for a terminal state.
    """
    parts = {action: _part(matrix) for action, matrix in matrices.items()}
    first = next(iter(parts.values()))
    for action, part in parts.items():
        _check_alike(part, first, action)
    names = [label for part in parts.values() for label in part.rows]
    names += [label for part in parts.values() for label in part.columns]
    in_order = list(dict.fromkeys(names))
    states = Labels(range(len(in_order)) if in_order == list(range(len(in_order))) else in_order)
    listed = [part.actions or [action] * len(part.rows) for action, part in parts.items()]
    taken = [action for own in listed for action in own]
    actions = NO_CHOICE if taken[0] is None else numbered(list(dict.fromkeys(taken)))[0]

    # The rows of all the tables are numbered one after another.
    sources = [(part.table, row) for part in parts.values() for row in range(len(part.rows))]
    state = states.match(Labels(names[: len(sources)]))
    action = np.maximum(actions.match(Labels(taken)), 0)
    _check_distinct(sources, state * len(actions) + action)
    probability = np.zeros((len(sources), len(states)))
    first_row = 0
    for part in parts.values():
        own = slice(first_row, first_row + len(part.rows))
        probability[own, states.match(Labels(part.columns))] = part.probability
        first_row = own.stop
    numbers = {
        name: np.concatenate([p.numbers[name] for p in parts.values()]) for name in first.numbers
    }
    row, next_state = np.nonzero(probability)
    outcomes = {name: values[row] for name, values in numbers.items()}
    draft = Draft.of_rows(
        states,
        actions,
        state[row],
        action[row],
        next_state=next_state,
        probability=probability[row, next_state],
        **outcomes,
    )

    def place(outcome: int) -> str:
        table, own_row = sources[row[outcome]]
        return table.place(own_row)

    layout = (
        "a matrix"
        if actions is NO_CHOICE
        else f"a matrix for each of {plural(len(actions), 'action')}"
    )
    notes = {"layout": f"{layout}, from the state of each row to that of each column"}
    for part in parts.values():
        notes |= part.notes
    rows, columns = set(names[: len(sources)]), set(names[len(sources) :])
    stray = [state for state in states if state not in columns] if columns - rows else []
    draft = replace(draft, place=place, from_matrix=True, stray_rows=stray, notes=notes)
    return TableDraft(
        _with_blank_rows_paid(draft, sources, state, numbers["reward"], probability), first.payoff
    )


def _with_blank_rows_paid(
    draft: Draft,
    sources: list[tuple[Table, int]],
    state: Integers,
    reward: Floats,
    probability: Floats,
) -> Draft:
    """Without choices, a row's reward is its state's, which a terminal state pays once."""
    if not draft.has_choices:
        by_state = np.full(len(draft.states), np.nan)
        by_state[state] = reward
        return replace(draft, state_reward=by_state)
    is_blank = ~probability.any(axis=1)
    unpaid = np.flatnonzero(is_blank & (reward != 0) & np.isfinite(reward))
    if len(unpaid):
        table, row = sources[unpaid[0]]
        raise SterlingError(
            f"{table.place(row)} has a reward but no probabilities, so its action is unavailable "
            "or its state terminal. Fill them in, or remove the reward."
        )
    idle = is_blank & ~draft.has_pairs()[state]
    return with_dead_ends(draft, state[idle], reward[idle])


def _check_alike(part: _Part, first: _Part, action: object) -> None:
    if action is not None and part.actions is not None:
        raise SterlingError(
            f"{part.table.name} is the matrix of {action!r}, but has a column of actions."
        )
    if (part.payoff, part.numbers.keys()) != (first.payoff, first.numbers.keys()):
        raise SterlingError(
            f"{part.table.place(0)}: this matrix and that at {first.table.place(0)} must have the "
            "same columns of rewards or costs."
        )
    if len(set(part.columns)) < len(part.columns):
        raise SterlingError(f"{part.table.name} has two columns for one state. Keep one of them.")


def _check_distinct(sources: list[tuple[Table, int]], pairs: Integers) -> None:
    is_first = np.zeros(len(pairs), bool)
    is_first[np.unique(pairs, return_index=True)[1]] = True
    if not is_first.all():
        table, row = sources[int(is_first.argmin())]
        raise SterlingError(
            f"{table.place(row)}: this state has had a row already. If there is a matrix for each "
            "action, name the action in a column with the heading 'action'."
        )
