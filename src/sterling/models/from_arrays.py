"""Drafts from dense and sparse arrays, and from pandas objects, which are read by label."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from sterling import checks
from sterling.arrays import Flags, Floats, Integers, offsets_of
from sterling.errors import SterlingError
from sterling.models.arguments import (
    ArrayRewardsLike,
    FlagsLike,
    LabelsLike,
    MatricesLike,
    MatrixLike,
)
from sterling.models.array_rewards import AXES, with_array_rewards, with_chain_rewards
from sterling.models.draft import NO_CHOICE, Draft
from sterling.models.matrices import (
    Matrix,
    by_action,
    list_of_matrices,
    square_matrix,
    with_both_axes_labeled,
)
from sterling.models.validation import ROUNDED_SUM_GAP
from sterling.spaces.alignment import (
    aligned,
    has_labels,
    is_frame,
    is_pandas,
    labels_of,
    positions_of,
)
from sterling.spaces.labels import Labels

if TYPE_CHECKING:
    import pandas as pd

_ROWS = 0
_COLUMNS = 1


def draft_of_arrays(
    P: MatricesLike,
    R: ArrayRewardsLike,
    axes: str | None,
    available: FlagsLike | None,
    states: LabelsLike | None,
    actions: LabelsLike | None,
) -> Draft:
    """The arguments are those of `MDP.from_arrays`."""
    if checks.is_sparse(P) or is_frame(P):
        raise SterlingError(
            "P is one matrix. Give one per action, or use MDP.from_pairs for a row per state and "
            "action, or MRP if there are no actions."
        )
    matrices = list_of_matrices(P)
    if isinstance(P, Mapping):
        if actions is None:
            actions = list(P)
        matrices = by_action("P", P, Labels.of(actions, "actions"))

    if matrices is not None:
        axes = checks.choice("axes for a list of matrices", axes or "ass", ["ass"])
        draft = _draft_of_matrices(matrices, states, actions, others=[R, available])
    else:
        array = checks.floats("P", P)
        if array.ndim != 3:
            raise SterlingError(
                f"P must have three axes, such as (S, A, S), not shape {array.shape}."
            )
        axes = _infer_axes(array) if axes is None else checks.choice("axes", axes, AXES)
        draft = _draft_of_dense(array, axes, states, actions, others=[R, available])
    if available is not None:
        allowed = availability(available, draft.states, draft.actions)
        draft = draft.with_pairs(np.flatnonzero(allowed[draft.state, draft.action]))
    return with_array_rewards(draft, R, axes)


def draft_of_chain(P: MatrixLike, R: ArrayRewardsLike | None, states: LabelsLike | None) -> Draft:
    """The arguments are those of `MRP`. R is None for a Markov chain."""
    draft = _draft_of_matrices([P], states, actions=None, others=[R])
    draft = replace(draft, actions=NO_CHOICE)
    return draft if R is None else with_chain_rewards(draft, R)


def draft_of_matrix(
    states: Labels, actions: Labels, state: Integers, action: Integers, P: Matrix
) -> Draft:
    """A draft with rewards of 0, from a matrix with a row for each pair."""
    offsets, columns, values = _compressed_rows(P)
    return Draft(
        states=states,
        actions=actions,
        state=state,
        action=action,
        outcomes=offsets,
        next_state=columns,
        probability=values,
        reward=np.zeros(len(state)),
        reward_per_outcome=False,
        from_matrix=not checks.is_sparse(P),
        may_have_typos=False,
    )


def availability(available: FlagsLike, states: Labels, actions: Labels) -> Flags:
    """An array or a frame of flags, as an (S, A) array."""
    allowed = aligned("available", available, states, actions)
    shape = len(states), len(actions)
    if allowed.shape != shape or not np.isin(allowed, (0, 1)).all():
        raise SterlingError(
            f"available must hold true or false for each state and action, in shape {shape}; "
            f"it has shape {allowed.shape}."
        )
    return allowed == 1


def _compressed_rows(P: Matrix) -> tuple[Integers, Integers, Floats]:
    """The offsets, columns and values of the nonzero entries, row by row, along the last axis."""
    if checks.is_sparse(P):
        rows = checks.sparse_rows("P", P)
        return rows.indptr, rows.indices, rows.data
    nonzero = P != 0
    columns = np.broadcast_to(np.arange(P.shape[-1], dtype=np.int32), P.shape)
    return offsets_of(nonzero.sum(axis=-1).ravel()), columns[nonzero], P[nonzero]


def _draft_of_dense(
    P: Floats,
    axes: str,
    states: LabelsLike | None,
    actions: LabelsLike | None,
    others: Sequence[object],
) -> Draft:
    """A draft with no rewards yet. `others` are the arguments that may lend it their labels."""
    ordered = P.transpose(AXES[axes])
    state_count, action_count, next_state_count = ordered.shape
    if state_count != next_state_count:
        raise SterlingError(f"P has shape {P.shape}, which does not fit axes={axes!r}.")
    state_labels = _labels("states", states, state_count, _pandas_axes(others, _ROWS))
    action_labels = _labels("actions", actions, action_count, _pandas_axes(others, _COLUMNS))
    state, action = np.divmod(np.arange(state_count * action_count), action_count)
    return draft_of_matrix(state_labels, action_labels, state, action, ordered)


def _infer_axes(P: Floats) -> str:
    """The one layout that fits the shape of P or, if several do, the sums of its rows."""
    readings = {axes: P.transpose(order) for axes, order in AXES.items()}
    fitting = [axes for axes, array in readings.items() if array.shape[0] == array.shape[2]]
    if not fitting:
        raise SterlingError(f"P has shape {P.shape}, but two of its axes must count the states.")
    if len(fitting) > 1:
        stochastic = [axes for axes in fitting if _rows_sum_to_one_or_zero(readings[axes])]
        fitting = stochastic or fitting
    first, *others = fitting
    if not all(np.array_equal(readings[first], readings[axes]) for axes in others):
        raise SterlingError(
            f"P has shape {P.shape}, which can be read in more than one way. Give axes='sas' for "
            "P[state, action, next], 'ass' for P[action, state, next] or 'ssa' for "
            "P[state, next, action]."
        )
    return first


def _rows_sum_to_one_or_zero(P: Floats) -> bool:
    totals = P.sum(axis=2)
    return np.allclose(totals, np.where(totals > 0, 1, 0), atol=ROUNDED_SUM_GAP)


def _draft_of_matrices(
    matrices: list[MatrixLike],
    states: LabelsLike | None,
    actions: LabelsLike | None,
    others: Sequence[object],
) -> Draft:
    """A draft with no rewards yet, from an (S, S) matrix for each action.

    A state for which a frame has no row, or a row of blanks, lacks that frame's action.
    """
    from scipy import sparse

    state_labels = _states_of_matrices(matrices, states, others)
    action_labels = _labels("actions", actions, len(matrices), _pandas_axes(others, _COLUMNS))
    squares = [square_matrix("P", matrix, state_labels) for matrix in matrices]
    stacked = sparse.vstack([sparse.csr_array(square) for square, _ in squares], format="csr")
    has_row = np.array([flags for _, flags in squares])
    action, state = np.divmod(np.arange(has_row.size), len(state_labels))
    draft = replace(
        draft_of_matrix(state_labels, action_labels, state, action, stacked),
        from_matrix=not any(map(checks.is_sparse, matrices)),
        may_have_typos=states is None,
    )
    if has_row.all():
        return draft
    has_any_row = np.asarray(has_row.any(axis=0))
    if all(map(is_frame, matrices)) and not has_any_row.all():
        unmatched = _rows_without_columns(matrices, state_labels, has_any_row)
        draft = replace(draft, rows_without_columns=unmatched)
    return draft.with_pairs(np.flatnonzero(has_row))


def _rows_without_columns(
    frames: Sequence[pd.DataFrame], states: Labels, has_row: Flags
) -> list[object]:
    """The states that have a row in some frame, but a column in none."""
    axes = [with_both_axes_labeled(frame, states).columns for frame in frames]
    with_column = np.concatenate([positions_of("P", axis, states) for axis in axes])
    return states.take(np.setdiff1d(np.flatnonzero(has_row), with_column)).tolist()


def _states_of_matrices(
    matrices: list[MatrixLike], states: LabelsLike | None, others: Sequence[object]
) -> Labels:
    """The given states, or else all the labels of the frames among the matrices."""
    axes = _pandas_axes(matrices, _ROWS) + _pandas_axes(matrices, _COLUMNS)
    labeled = [axis for axis in axes if has_labels(axis)]
    if not labeled:
        first = matrices[0]
        shape = np.shape(first if checks.is_sparse(first) else checks.floats("P", first))
        size = max([*shape, *map(len, axes)], default=0)
        return _labels("states", states, size, _pandas_axes(others, _ROWS))
    if states is not None:
        return Labels.of(checks.sequence("states", states), "states")

    # An axis of 0, 1, 2... holds states too if the labeled ones count from 0, as numbers or text,
    # or if it belongs to one of several frames that number their states.
    count_from_zero = any("0" in map(str, axis) for axis in labeled)
    are_numbered = len(matrices) > 1 and all(axis.dtype.kind in "iu" for axis in labeled)
    state_axes = axes if count_from_zero or are_numbered else labeled
    found = Labels([])
    for axis in state_axes:
        labels = labels_of("P", axis)
        new = [labels[position] for position in np.flatnonzero(found.match(labels) < 0)]
        found = Labels([*found, *new])
    return found


def _labels(name: str, given: LabelsLike | None, size: int, axes: Sequence[pd.Index]) -> Labels:
    """The given labels, or else those of a pandas axis of this size, or else 0, 1, 2..."""
    if given is None:
        for axis in axes:
            if len(axis) == size and set(axis) != set(range(size)):
                return labels_of(name, axis)
        return Labels(range(size))
    if isinstance(given, set | frozenset):
        raise SterlingError(f"{name} must be a list in the order of P. A set has no order.")
    labels = Labels.of(checks.sequence(name, given), name)
    if len(labels) != size:
        raise SterlingError(f"{name} has {len(labels)} labels, and P has {size} {name}.")
    return labels


def _pandas_axes(arguments: Sequence[object], axis: int) -> list[pd.Index]:
    """The rows, or the columns, of those arguments that are pandas objects."""
    tables: list[pd.Series | pd.DataFrame] = [one for one in arguments if is_pandas(one)]
    return [table.axes[axis] for table in tables if table.ndim > axis]
