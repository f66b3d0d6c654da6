"""Drafts from tables that are matrices: a row for each state, and a column for each next state."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sterling.arrays import Floats, Integers
from sterling.errors import SterlingError
from sterling.formats.numbers import read_numbers
from sterling.formats.table import DataTable, simplified
from sterling.models.draft import NO_CHOICE, Draft
from sterling.models.endings import with_dead_ends
from sterling.models.from_table import TableDraft, find_payoff, read_measures
from sterling.models.matrix_layout import MatrixLayout
from sterling.models.validation import ROUNDED_SUM_GAP
from sterling.spaces.columns import heading_labels, read_labels
from sterling.spaces.labels import Labels, numbered
from sterling.text import plural

_TOTALS = ("total", "sum", "rowsum", "rowtotal", "check")
"""The headings of a column that only adds up each row."""


def draft_of_matrices(layouts: Mapping[object, MatrixLayout]) -> TableDraft:
    """From each action's matrix, or from one under the key None.

    That one is a Markov chain, unless it has a column of actions. A row of blanks or zeros stands
    for an action that is not available, or for a terminal state.
    """
    blocks = {action: _read_block(layout) for action, layout in layouts.items()}
    first = next(iter(blocks.values()))
    for action, block in blocks.items():
        _check_alike(block, first, action)
    stack = _Stack.of(blocks)
    _check_distinct_rows(stack)
    draft = _with_rewards_of_blank_rows(stack.draft(), stack)

    each = f" for each of {plural(len(stack.actions), 'action')}" if draft.has_choices else ""
    notes = {"layout": f"a matrix{each}, from the state of each row to that of each column"}
    for block in blocks.values():
        notes |= block.notes
    rows = {label for block in blocks.values() for label in block.rows}
    columns = {label for block in blocks.values() for label in block.columns}
    unmatched = []
    if columns - rows:
        unmatched = [state for state in stack.states if state not in columns]
    return TableDraft(replace(draft, rows_without_columns=unmatched, notes=notes), first.payoff)


class _Block(NamedTuple):
    """One table's matrix as numbers, with what its other columns say about each row."""

    table: DataTable
    rows: list[object]
    """The state of each row."""
    columns: list[object]
    """The state of each column."""
    probability: Floats
    actions: list[object] | None
    """The action of each row, if the table has a column of them."""
    payoff: str | None
    reward: Floats
    measures: dict[str, Floats]
    notes: dict[str, str]


def _read_block(layout: MatrixLayout) -> _Block:
    table = layout.table
    by_role = replace(table, headings=_role_headings(layout))
    action_columns = by_role.find("action")
    payoff, payoff_columns = find_payoff(by_role)
    others = [column for column in layout.others if column not in action_columns + payoff_columns]
    candidates = _on_the_side_of_the_states(layout, others, payoff_columns)
    state_of_column, probability = _read_probabilities(layout, candidates)
    probability_columns = list(state_of_column)

    others = [column for column in others if column not in state_of_column]
    totals = [column for column in others if simplified(table.headings[column]) in _TOTALS]
    further = sorted(set(others) - set(totals))
    measures, unused = read_measures(table, further, payoff_columns, probability_columns)
    reward = np.zeros(len(table))
    if payoff_columns:
        [given] = read_numbers(
            table, payoff_columns, beside=([], probability_columns), blank=np.nan
        )
        is_blank = ~probability.any(axis=1)
        reward = np.where(is_blank & np.isnan(given), 0.0, given)
    actions = None
    if action_columns:
        labels, [positions] = read_labels(table, action_columns)
        actions = labels.take(positions).tolist()
    roles = {"action": action_columns, payoff or "reward": payoff_columns}
    return _Block(
        table=table,
        rows=layout.rows,
        columns=list(state_of_column.values()),
        probability=probability,
        actions=actions,
        payoff=payoff,
        reward=reward,
        measures=measures,
        notes=table.describe(roles, sorted(unused + totals)),
    )


def _role_headings(layout: MatrixLayout) -> list[str]:
    """The headings that may name a role, and "" for the rest.

    A single letter more likely names a state, unless `columns=` names it.
    """
    table = layout.table
    headings = []
    for column, heading in enumerate(table.headings):
        is_named = any(heading in np.ravel(names) for names in table.renames.values())
        may_be_role = is_named or (column in layout.others and len(heading) > 1)
        headings.append(heading if may_be_role else "")
    return headings


def _on_the_side_of_the_states(
    layout: MatrixLayout, columns: list[int], payoff_columns: list[int]
) -> list[int]:
    """The columns that the column of rewards does not separate from those of the states."""
    if not payoff_columns:
        return columns
    payoff_column = payoff_columns[0]
    states_are_left = min(layout.columns) < payoff_column
    return [column for column in columns if (column < payoff_column) == states_are_left]


def _read_probabilities(
    layout: MatrixLayout, candidates: list[int]
) -> tuple[dict[int, object], Floats]:
    """The state of each column of probabilities, and the matrix of their values.

    The `candidates` are taken for states that have no rows, if the sums of the rows need them.
    """
    table = layout.table
    matrix = np.column_stack(read_numbers(table, probabilities=list(layout.columns), blank=0))
    further = {
        column: label
        for column, label in zip(candidates, heading_labels(table, candidates), strict=True)
        if label is not None and simplified(label) not in _TOTALS and _fits(table, column, matrix)
    }
    if not further:
        return layout.columns, matrix
    wider_columns = dict(sorted((layout.columns | further).items()))
    wider = np.column_stack(read_numbers(table, probabilities=list(wider_columns), blank=0))
    filled = wider.any(axis=1)
    if _largest_gap(wider[filled]) < _largest_gap(matrix[filled]):
        return wider_columns, wider
    return layout.columns, matrix


def _fits(table: DataTable, column: int, matrix: Floats) -> bool:
    """Whether a column holds probabilities for which the rows of a matrix have room."""
    try:
        [values] = read_numbers(table, probabilities=[column], blank=0)
    except SterlingError:
        return False
    has_room = (matrix.sum(axis=1) + values <= 1 + ROUNDED_SUM_GAP).all()
    return bool(has_room and values.min() >= 0 and values.any())


def _largest_gap(matrix: Floats) -> float:
    """The most by which the sum of a row misses 1."""
    return float(np.abs(matrix.sum(axis=1) - 1).max())


class _Stack(NamedTuple):
    """The rows of all the tables, one after another."""

    states: Labels
    actions: Labels
    state: Integers
    action: Integers
    probability: Floats
    reward: Floats
    measures: dict[str, Floats]
    sources: list[tuple[DataTable, int]]
    """The table that each row came from, and its position there."""

    @classmethod
    def of(cls, by_action: Mapping[object, _Block]) -> "_Stack":
        blocks = list(by_action.values())
        rows = [label for block in blocks for label in block.rows]
        columns = [label for block in blocks for label in block.columns]
        labels = list(dict.fromkeys(rows + columns))
        counting = range(len(labels))
        states = Labels(counting if labels == list(counting) else labels)

        row_actions: list[object] = []
        matrices = []
        for action, block in by_action.items():
            row_actions += block.actions or [action] * len(block.rows)
            matrix = np.zeros((len(block.rows), len(states)))
            matrix[:, states.match(Labels(block.columns))] = block.probability
            matrices.append(matrix)
        if row_actions[0] is None:
            actions = NO_CHOICE
        else:
            actions, _ = numbered(list(dict.fromkeys(row_actions)))
        return cls(
            states=states,
            actions=actions,
            state=states.match(Labels(rows)),
            action=np.maximum(actions.match(Labels(row_actions)), 0),
            probability=np.vstack(matrices),
            reward=np.concatenate([block.reward for block in blocks]),
            measures={
                name: np.concatenate([block.measures[name] for block in blocks])
                for name in blocks[0].measures
            },
            sources=[(block.table, row) for block in blocks for row in range(len(block.rows))],
        )

    def place(self, row: int) -> str:
        """Where a row stands, for error messages."""
        table, table_row = self.sources[row]
        return table.place(table_row)

    def draft(self) -> Draft:
        """The draft with an outcome for each probability that is not 0."""
        row, next_state = np.nonzero(self.probability)
        draft = Draft.of_rows(
            self.states,
            self.actions,
            self.state[row],
            self.action[row],
            next_state=next_state,
            probability=self.probability[row, next_state],
            reward=self.reward[row],
            measures={name: values[row] for name, values in self.measures.items()},
        )
        return replace(draft, place=lambda outcome: self.place(row[outcome]), from_matrix=True)


def _with_rewards_of_blank_rows(draft: Draft, stack: _Stack) -> Draft:
    """Account for the rewards of the rows that have no probabilities.

    Without choices, a row's reward is its state's, which a terminal state pays once. With choices,
    such a row may only have 0, or -inf to make a dead end.
    """
    if not draft.has_choices:
        by_state = np.full(len(draft.states), np.nan)
        by_state[stack.state] = stack.reward
        return replace(draft, state_reward=by_state)
    is_blank = ~stack.probability.any(axis=1)
    never_paid = np.flatnonzero(is_blank & (stack.reward != 0) & np.isfinite(stack.reward))
    if len(never_paid):
        raise SterlingError(
            f"{stack.place(never_paid[0])} has a reward but no probabilities, so its action is "
            "unavailable or its state terminal. Fill them in, or remove the reward."
        )
    in_empty_state = is_blank & ~draft.has_pairs()[stack.state]
    return with_dead_ends(draft, stack.state[in_empty_state], stack.reward[in_empty_state])


def _check_alike(block: _Block, first: _Block, action: object) -> None:
    """Refuse the matrix of an action if its columns cannot be stacked under those of the first."""
    if action is not None and block.actions is not None:
        raise SterlingError(
            f"{block.table.name} is the matrix of {action!r}, but has a column of actions."
        )
    if block.payoff != first.payoff or block.measures.keys() != first.measures.keys():
        raise SterlingError(
            f"{block.table.place(0)}: this matrix and that at {first.table.place(0)} must have the "
            "same columns of rewards or costs."
        )
    if len(set(block.columns)) < len(block.columns):
        raise SterlingError(f"{block.table.name} has two columns for one state. Keep one of them.")


def _check_distinct_rows(stack: _Stack) -> None:
    pairs = stack.state * len(stack.actions) + stack.action
    _, first_rows = np.unique(pairs, return_index=True)
    repeats = np.setdiff1d(np.arange(len(pairs)), first_rows)
    if len(repeats):
        raise SterlingError(
            f"{stack.place(int(repeats[0]))}: this state has had a row already. If there "
            "is a matrix for each action, name the action in a column with the heading 'action'."
        )
