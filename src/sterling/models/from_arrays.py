"""Drafts from dense and sparse arrays, and from pandas objects, whose labels are honored."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from sterling import checks
from sterling.arrays import Flags, Floats, Integers, offsets_of
from sterling.errors import SterlingError
from sterling.models.array_rewards import AXES, with_array_rewards, with_chain_rewards
from sterling.models.draft import NO_CHOICE, Draft
from sterling.models.matrices import (
    by_action,
    is_list_of_matrices,
    square_matrix,
    with_both_axes_labelled,
)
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


def draft_of_arrays(
    P: Any, R: Any, axes: str | None, available: Any, states: Any, actions: Any
) -> Draft:
    """The arguments are those of `MDP.from_arrays`."""
    if checks.is_sparse(P) or is_frame(P):
        raise SterlingError(
            "P is one matrix. Give one per action, or use MDP.from_pairs for a row per state and "
            "action, or MRP if there are no actions."
        )
    if isinstance(P, Mapping):
        actions = list(P) if actions is None else actions
        P = np.fromiter(by_action("P", P, Labels.of(actions, "actions")), object)
    if is_list_of_matrices(P):
        axes = checks.choice("axes for a list of matrices", axes or "ass", ["ass"])
        draft = _moves_of_matrices(list(P), states, actions, (R, available))
    else:
        P = checks.floats("P", P)
        if P.ndim != 3:
            raise SterlingError(f"P must have three axes, such as (S, A, S), not shape {P.shape}.")
        axes = _infer_axes(P) if axes is None else checks.choice("axes", axes, AXES)
        draft = _moves_of_array(P, axes, states, actions, (R, available))
    if available is not None:
        allowed = availability(available, draft.states, draft.actions)
        draft = draft.with_pairs(np.flatnonzero(allowed[draft.state, draft.action]))
    return with_array_rewards(draft, R, axes)


def draft_of_chain(P: Any, R: Any, states: Any) -> Draft:
    """The arguments are those of `MRP`. R is None for a Markov chain."""
    draft = replace(_moves_of_matrices([P], states, None, (R,)), actions=NO_CHOICE)
    return draft if R is None else with_chain_rewards(draft, R)


def availability(available: Any, states: Labels, actions: Labels) -> Flags:
    """An array or a frame of flags, as an (S, A) array."""
    allowed = aligned("available", available, states, actions)
    shape = len(states), len(actions)
    if allowed.shape != shape or not np.isin(allowed, (0, 1)).all():
        raise SterlingError(
            f"available must hold true or false for each state and action, in shape {shape}; "
            f"it has shape {allowed.shape}."
        )
    return allowed == 1


def _labels(name: str, given: Any, size: int, hints: Sequence["pd.Index"] = ()) -> Labels:
    """The given labels, or else those of a pandas axis of this size, or else 0, 1, 2..."""
    if given is None:
        for axis in hints:
            if len(axis) == size and set(axis) != set(range(size)):
                return labels_of(name, axis)
        return Labels(range(size))
    if isinstance(given, set | frozenset):
        raise SterlingError(f"{name} must be a list in the order of P. A set has no order.")
    labels = Labels.of(checks.sequence(name, given), name)
    if len(labels) != size:
        raise SterlingError(f"{name} has {len(labels)} labels, and P has {size} {name}.")
    return labels


def _hints(others: Sequence[Any], axis: int) -> list["pd.Index"]:
    """The rows, or the columns, of those arguments that are pandas objects."""
    return [other.axes[axis] for other in others if is_pandas(other) and other.ndim > axis]


def _rows(name: str, matrix: Any) -> tuple[Integers, Integers, Floats]:
    """The offsets, columns and values of a matrix's nonzero entries, row by row."""
    if checks.is_sparse(matrix):
        matrix = checks.sparse_rows(name, matrix)
        return matrix.indptr, matrix.indices, matrix.data
    filled = matrix != 0
    columns = np.broadcast_to(np.arange(matrix.shape[-1], dtype=np.int32), matrix.shape)
    return offsets_of(filled.sum(axis=-1).ravel()), columns[filled], matrix[filled]


def draft_of_matrix(
    states: Labels, actions: Labels, state: Integers, action: Integers, P: Any
) -> Draft:
    """A draft with rewards of 0, from a matrix with a row for each pair."""
    rewards = np.zeros(len(state))
    is_dense = not checks.is_sparse(P)
    return Draft(
        states,
        actions,
        state,
        action,
        *_rows("P", P),
        rewards,
        False,
        from_matrix=is_dense,
        may_have_slips=False,
    )


def _moves_of_array(
    P: Floats, axes: str, states: Any, actions: Any, others: Sequence[Any]
) -> Draft:
    """A draft with no rewards yet. `others` are the arguments that may lend it their labels."""
    ordered = P.transpose(AXES[axes])
    size, width, next_size = ordered.shape
    if size != next_size:
        raise SterlingError(f"P has shape {P.shape}, which does not fit axes={axes!r}.")
    own_states = _labels("states", states, size, _hints(others, 0))
    own_actions = _labels("actions", actions, width, _hints(others, 1))
    state, action = np.divmod(np.arange(size * width), width)
    return draft_of_matrix(own_states, own_actions, state, action, ordered)


def _infer_axes(P: Floats) -> str:
    readings = {axes: P.transpose(order) for axes, order in AXES.items()}
    fitting = [axes for axes, array in readings.items() if array.shape[0] == array.shape[2]]
    if len(fitting) > 1:
        totals = {axes: readings[axes].sum(axis=2) for axes in fitting}
        whole = {axes: np.isclose(t, t > 0, atol=0.02).all() for axes, t in totals.items()}
        fitting = [axes for axes in fitting if whole[axes]] or fitting
    if not fitting:
        raise SterlingError(f"P has shape {P.shape}, but two of its axes must count the states.")
    if not all(np.array_equal(readings[fitting[0]], readings[axes]) for axes in fitting[1:]):
        raise SterlingError(
            f"P has shape {P.shape}, which can be read in more than one way. Give axes='sas' for "
            "P[state, action, next], 'ass' for P[action, state, next] or 'ssa' for "
            "P[state, next, action]."
        )
    return fitting[0]


def _moves_of_matrices(
    matrices: list[Any], states: Any, actions: Any, others: Sequence[Any]
) -> Draft:
    """A state that a frame has no row for, or a row of blanks, lacks that frame's action."""
    from scipy import sparse

    own_states = _states_of_matrices(matrices, states, others)
    own_actions = _labels("actions", actions, len(matrices), _hints(others, 1))
    size = len(own_states)
    blocks, listed = zip(
        *(square_matrix("P", matrix, own_states) for matrix in matrices), strict=True
    )
    action, state = np.divmod(np.arange(size * len(matrices)), size)
    stacked = sparse.vstack([sparse.csr_array(block) for block in blocks], format="csr")
    draft = draft_of_matrix(own_states, own_actions, state, action, stacked)
    is_dense = not any(map(checks.is_sparse, matrices))
    draft = replace(draft, from_matrix=is_dense, may_have_slips=states is None)
    has_row = np.concatenate(listed)
    if all(map(is_frame, matrices)) and not np.any(listed, axis=0).all():
        frames = [with_both_axes_labelled(matrix, own_states) for matrix in matrices]
        headed = np.concatenate([positions_of("P", f.columns, own_states) for f in frames])
        stray = np.setdiff1d(np.flatnonzero(np.any(listed, axis=0)), headed)
        draft = replace(draft, stray_rows=own_states.take(stray).tolist())
    return draft if has_row.all() else draft.with_pairs(np.flatnonzero(has_row))


def _states_of_matrices(matrices: list[Any], states: Any, others: Sequence[Any]) -> Labels:
    """The given states, or else all the labels of the frames among the matrices."""
    axes = [axis for side in (0, 1) for axis in _hints(matrices, side)]
    if not any(map(has_labels, axes)):
        first = matrices[0] if checks.is_sparse(matrices[0]) else checks.floats("P", matrices[0])
        size = max([*first.shape, *map(len, axes)], default=0)
        return _labels("states", states, size, _hints(others, 0))
    if states is not None:
        return Labels.of(checks.sequence("states", states), "states")
    labelled = [axis for axis in axes if has_labels(axis)]
    # An axis of 0, 1, 2... holds states too if the labelled ones count from 0, as numbers or text,
    # or if it is one of several frames that number their states.
    counts_from_zero = any("0" in map(str, axis) for axis in labelled)
    counts_from_zero |= len(matrices) > 1 and all(axis.dtype.kind in "iu" for axis in labelled)
    found = Labels([])
    for axis in axes if counts_from_zero else labelled:
        own = labels_of("P", axis)
        new = np.flatnonzero(found.match(own) < 0)
        found = Labels([*found, *(own[position] for position in new)])
    return found
