"""Drafts from tables that are matrices: a row for each state, and a column for each next state."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sterling.arrays import Array, Floats, Integers
from sterling.errors import SterlingError
from sterling.formats.numbers import read_numbers
from sterling.formats.table import DataTable, simplified
from sterling.models.draft import NO_CHOICE, Draft
from sterling.models.endings import with_dead_ends
from sterling.models.from_table import TableDraft, payoff_column, read_measures
from sterling.models.matrix_layout import Matrix
from sterling.spaces.columns import heading_labels, read_labels
from sterling.spaces.labels import Labels, numbered
from sterling.text import plural

_TOTALS = ("total", "sum", "rowsum", "rowtotal", "check")


class _Part(NamedTuple):
    """One table's matrix as numbers, with what its other columns say about each row."""

    table: DataTable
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


def _as_role(table: DataTable, column: int, others: list[int]) -> str:
    """A column's heading, if that may name a role. A single letter more likely names a state."""
    heading = table.headings[column]
    is_named = any(heading in np.ravel(names) for names in table.renames.values())
    return heading if is_named or (column in others and len(heading) > 1) else ""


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


class _Stack(NamedTuple):
    """The rows of all the tables, one after another."""

    states: Labels
    actions: Labels
    state: Integers
    action: Integers
    probability: Floats
    numbers: dict[str, Floats]
    sources: list[tuple[DataTable, int]]
    """The table that each row came from, and its position there."""

    @classmethod
    def of(cls, parts: Mapping[object, _Part]) -> "_Stack":
        rows = [label for part in parts.values() for label in part.rows]
        columns = [label for part in parts.values() for label in part.columns]
        in_order = list(dict.fromkeys(rows + columns))
        counting = range(len(in_order))
        states = Labels(counting if in_order == list(counting) else in_order)
        taken: list[object] = []
        blocks = []
        for action, part in parts.items():
            taken += part.actions or [action] * len(part.rows)
            block = np.zeros((len(part.rows), len(states)))
            block[:, states.match(Labels(part.columns))] = part.probability
            blocks.append(block)
        actions = NO_CHOICE if taken[0] is None else numbered(list(dict.fromkeys(taken)))[0]
        names = next(iter(parts.values())).numbers
        return cls(
            states,
            actions,
            states.match(Labels(rows)),
            np.maximum(actions.match(Labels(taken)), 0),
            np.vstack(blocks),
            {name: np.concatenate([p.numbers[name] for p in parts.values()]) for name in names},
            [(part.table, row) for part in parts.values() for row in range(len(part.rows))],
        )

    def place(self, row: int) -> str:
        table, own_row = self.sources[row]
        return table.place(own_row)

    def draft(self) -> Draft:
        row, next_state = np.nonzero(self.probability)
        outcomes: dict[str, Array] = {name: values[row] for name, values in self.numbers.items()}
        outcomes |= {"next_state": next_state, "probability": self.probability[row, next_state]}
        state, action = self.state[row], self.action[row]
        draft = Draft.of_rows(self.states, self.actions, state, action, **outcomes)
        return replace(draft, place=lambda outcome: self.place(row[outcome]), from_matrix=True)


def draft_of_matrices(matrices: Mapping[object, Matrix]) -> TableDraft:
    """From each action's matrix, or from one under the key None.

    That one is a Markov chain, unless it has a column of actions. A row of blanks or zeros stands
    for an action that is not available, or for a terminal state.
    """
    parts = {action: _part(matrix) for action, matrix in matrices.items()}
    first = next(iter(parts.values()))
    for action, part in parts.items():
        _check_alike(part, first, action)
    stack = _Stack.of(parts)
    _check_distinct(stack)
    draft = _with_blank_rows_paid(stack.draft(), stack)

    each = f" for each of {plural(len(stack.actions), 'action')}" if draft.has_choices else ""
    notes = {"layout": f"a matrix{each}, from the state of each row to that of each column"}
    for part in parts.values():
        notes |= part.notes
    rows = {label for part in parts.values() for label in part.rows}
    columns = {label for part in parts.values() for label in part.columns}
    stray = [state for state in stack.states if state not in columns] if columns - rows else []
    return TableDraft(replace(draft, stray_rows=stray, notes=notes), first.payoff)


def _with_blank_rows_paid(draft: Draft, stack: _Stack) -> Draft:
    """Without choices, a row's reward is its state's, which a terminal state pays once."""
    reward = stack.numbers["reward"]
    if not draft.has_choices:
        by_state = np.full(len(draft.states), np.nan)
        by_state[stack.state] = reward
        return replace(draft, state_reward=by_state)
    is_blank = ~stack.probability.any(axis=1)
    unpaid = np.flatnonzero(is_blank & (reward != 0) & np.isfinite(reward))
    if len(unpaid):
        raise SterlingError(
            f"{stack.place(unpaid[0])} has a reward but no probabilities, so its action is "
            "unavailable or its state terminal. Fill them in, or remove the reward."
        )
    idle = is_blank & ~draft.has_pairs()[stack.state]
    return with_dead_ends(draft, stack.state[idle], reward[idle])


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


def _check_distinct(stack: _Stack) -> None:
    pairs = stack.state * len(stack.actions) + stack.action
    is_first = np.zeros(len(pairs), bool)
    is_first[np.unique(pairs, return_index=True)[1]] = True
    if not is_first.all():
        raise SterlingError(
            f"{stack.place(int(is_first.argmin()))}: this state has had a row already. If there "
            "is a matrix for each action, name the action in a column with the heading 'action'."
        )
