"""Drafts from a matrix with a row for each available pair of state and action."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from sterling import checks
from sterling.arrays import Integers, owners
from sterling.errors import SterlingError
from sterling.models.arguments import LabelsLike, MatrixLike
from sterling.models.draft import Draft
from sterling.models.from_arrays import draft_of_matrix
from sterling.models.matrices import Matrix, as_matrix, entries_of
from sterling.spaces.alignment import (
    aligned,
    has_labels,
    is_frame,
    is_pandas,
    is_series,
    labels_of,
    positions_of,
)
from sterling.spaces.labels import Labels, numbered, numbered_integers, plain

if TYPE_CHECKING:
    import pandas as pd
    from scipy.sparse import sparray


def draft_of_pairs(states: LabelsLike, actions: LabelsLike, P: MatrixLike, R: MatrixLike) -> Draft:
    """The arguments are those of `MDP.from_pairs`."""
    checks.sequence("states", states)
    checks.sequence("actions", actions)
    rows = _RowOrder()
    states = rows.applied_to("states", states)
    actions = rows.applied_to("actions", actions)
    P = rows.applied_to("P", P, pairs=(states, actions))
    R = rows.applied_to("R", R, pairs=(states, actions))

    state_labels = None
    if is_frame(P):
        P, state_labels = _with_column_labels(P)
    matrix = as_matrix("P", P)
    if matrix.ndim != 2 or not len(states) or not matrix.shape[0] == len(states) == len(actions):
        raise SterlingError(
            f"P must have one row per pair, but its shape is {matrix.shape}, with {len(states)} "
            f"entries in states and {len(actions)} in actions."
        )
    if state_labels is None:
        state_labels = Labels(range(matrix.shape[1]))
        state = _checked_positions(states, len(state_labels))
    else:
        state = _positions_of_labels(states, state_labels)
    action_labels, action = _number_actions(actions)
    draft = draft_of_matrix(state_labels, action_labels, state, action, matrix)
    return _with_rewards(draft, R)


class _RowOrder:
    """Puts the rows of several pandas objects in one order: that of the first that has labels."""

    def __init__(self) -> None:
        self.index: pd.Index | None = None

    def applied_to(
        self, name: str, value: Any, pairs: tuple[LabelsLike, LabelsLike] | None = None
    ) -> Any:
        """The value with its rows in order, and as an array if it was a Series.

        `pairs` holds each row's state and action. An index that holds those is matched to them.
        """
        if is_pandas(value) and has_labels(value.index):
            positions = None if pairs is None else _positions_among_pairs(value.index, *pairs)
            if positions is None:
                positions = self._positions(name, value.index)
            value = value.iloc[np.argsort(positions)]
        return value.to_numpy() if is_series(value) else value

    def _positions(self, name: str, index: pd.Index) -> Integers:
        if self.index is None:
            self.index = index
        if index.equals(self.index):
            return np.arange(len(index))
        if len(index) != len(self.index):
            raise SterlingError(f"{name} has {len(index):,} rows, not {len(self.index):,}.")
        return positions_of(name, index, labels_of("the pairs", self.index))


def _positions_among_pairs(
    index: pd.Index, states: LabelsLike, actions: LabelsLike
) -> Integers | None:
    """Each row's pair, if the index holds the pairs, as (state, action) or as (action, state)."""
    if index.nlevels != 2 or not len(index) == len(states) == len(actions):
        return None
    readings = [(states, actions), (actions, states)]
    if index.names[0] == "action":
        readings.reverse()
    for first, second in readings:
        pairs = Labels([plain(pair) for pair in zip(first, second, strict=True)])
        positions = pairs.match(Labels(index.tolist()))
        if np.array_equal(np.sort(positions), np.arange(len(pairs))):
            return positions
    return None


def _with_column_labels(P: pd.DataFrame) -> tuple[pd.DataFrame, Labels | None]:
    """A frame and the labels of its columns, if it has any. A missing cell is then 0."""
    if not has_labels(P.columns):
        return P, None
    labels = labels_of("P", P.columns)
    return P.fillna(0), labels


def _positions_of_labels(states: LabelsLike, labels: Labels) -> Integers:
    """The column of P that each pair's state has."""
    positions = labels.match(Labels([plain(state) for state in states]))
    if (positions < 0).any():
        unknown = list(states)[int(positions.argmin())]
        raise SterlingError(
            f"The state {unknown!r} is not among the labels of P's columns. To go by "
            "position, give P.to_numpy()."
        )
    return positions


def _checked_positions(states: LabelsLike, size: int) -> Integers:
    positions = np.asarray(states)
    are_integers = positions.ndim == 1 and positions.dtype.kind in "iu"
    if not (are_integers and 0 <= positions.min() <= positions.max() < size):
        raise SterlingError(f"states must be integers from 0 to {size - 1}: columns of P.")
    return positions.astype(np.int64, copy=False)


def _number_actions(actions: LabelsLike) -> tuple[Labels, Integers]:
    """The distinct actions, and the position of each pair's among them."""
    if isinstance(actions, np.ndarray) and actions.dtype.kind in "iu" and actions.ndim == 1:
        labels, [positions] = numbered_integers(actions)
        return labels, positions
    seen: dict[Hashable, int] = {}
    codes = [seen.setdefault(plain(action), len(seen)) for action in actions]
    labels, position_of_code = numbered(list(seen))
    return labels, position_of_code[codes]


def _with_rewards(draft: Draft, given: MatrixLike) -> Draft:
    """The draft with a reward for each row of P, or for each of its entries."""
    R = _reward_array(given, draft.states)
    like_P = (len(draft.state), len(draft.states))
    if R.shape == like_P:
        reward = entries_of("R", R, owners(draft.outcomes), draft.next_state)
        return replace(draft, reward=reward, reward_per_outcome=True)
    if R.shape == draft.state.shape:
        dense = R if isinstance(R, np.ndarray) else R.toarray()
        return replace(draft, reward=checks.floats("R", dense))
    raise SterlingError(
        f"R has shape {R.shape}. It must be {draft.state.shape} for each pair, or {like_P} like P."
    )


def _reward_array(given: MatrixLike, states: Labels) -> Matrix:
    """R as an array or a sparse matrix. A frame's columns are put in the order of the states."""
    if is_frame(given):
        frame: pd.DataFrame = given
        return aligned("R", frame.T, states, fill=np.nan).T
    if checks.is_sparse(given):
        matrix: sparray = given
        return matrix
    return checks.floats("R", given)
