"""Drafts from dense and sparse arrays."""

from dataclasses import replace
from typing import Any

import numpy as np

from sterling import checks
from sterling.arrays import Flags, Floats, Integers, offsets_of, owners
from sterling.errors import SterlingError
from sterling.models.transitions import Draft
from sterling.spaces.labels import Labels, numbered, numbered_integers, plain

_AXES = {"sas": (0, 1, 2), "ass": (1, 0, 2), "ssa": (0, 2, 1)}
"""How to transpose each layout to (state, action, next state)."""


def _is_sparse(matrix: Any) -> bool:
    return hasattr(matrix, "tocsr")


def _is_list_of_matrices(value: Any) -> bool:
    if isinstance(value, np.ndarray):
        return value.dtype == object and value.ndim == 1
    return isinstance(value, list | tuple) and any(map(_is_sparse, value))


def _labels(given: Any, size: int, name: str) -> Labels:
    labels = Labels(range(size)) if given is None else Labels.of(given, name)
    if len(labels) != size:
        raise SterlingError(f"{name} has {len(labels)} labels, and P has {size} {name}.")
    return labels


def _rows(matrix: Any, name: str) -> tuple[Integers, Integers, Floats]:
    """The offsets, columns and values of a matrix's nonzero entries, row by row."""
    if _is_sparse(matrix):
        matrix = matrix.tocsr()
        try:
            matrix.check_format()
        except ValueError as error:
            raise SterlingError(f"{name} is not a valid sparse matrix: {error}.") from error
        return matrix.indptr, matrix.indices, checks.floats(name, matrix.data)
    filled = matrix != 0
    columns = np.broadcast_to(np.arange(matrix.shape[-1], dtype=np.int32), matrix.shape)
    return offsets_of(filled.sum(axis=-1).ravel()), columns[filled], matrix[filled]


def _entries(matrix: Any, rows: Integers, columns: Integers) -> Floats:
    matrix = matrix.tocsr() if _is_sparse(matrix) else matrix
    return checks.floats("R", matrix[rows, columns]).ravel() if len(rows) else np.zeros(0)


def _stacked(matrices: Any, name: str) -> Any:
    """One sparse (S, S) matrix per action, as one matrix with a row per (action, state)."""
    from scipy import sparse

    blocks = [m if _is_sparse(m) else checks.floats(name, m) for m in matrices]
    shapes = sorted({block.shape for block in blocks})
    if len(shapes) != 1 or len(shapes[0]) != 2 or shapes[0][0] != shapes[0][1]:
        raise SterlingError(f"The matrices in {name} must share one square shape, not {shapes}.")
    return sparse.vstack([sparse.csr_array(block) for block in blocks], format="csr")


def _infer_axes(P: Floats) -> str:
    readings = {axes: P.transpose(order) for axes, order in _AXES.items()}
    fitting = [axes for axes, array in readings.items() if array.shape[0] == array.shape[2]]
    if len(fitting) > 1:
        totals = {axes: readings[axes].sum(axis=2) for axes in fitting}
        whole = {axes: np.isclose(t, t > 0, atol=1e-3).all() for axes, t in totals.items()}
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


def availability(available: Any, shape: tuple[int, int]) -> Flags:
    allowed = checks.floats("available", available)
    if allowed.shape != shape or not np.isin(allowed, (0, 1)).all():
        raise SterlingError(
            f"available must hold true or false for each state and action, in shape {shape}; "
            f"it has shape {allowed.shape}."
        )
    return allowed == 1


def draft_of_arrays(
    P: Any, R: Any, axes: str | None, available: Any, states: Any, actions: Any
) -> Draft:
    if _is_sparse(P):
        raise SterlingError("P is one sparse matrix. Give one per action, or use MDP.from_pairs.")
    listed = _is_list_of_matrices(P)
    if listed:
        axes, P = (
            checks.choice("axes for a list of matrices", axes or "ass", ["ass"]),
            _stacked(P, "P"),
        )
        size, width = P.shape[1], P.shape[0] // max(P.shape[1], 1)
        given_shape = (width, size, size)
        action, state = np.divmod(np.arange(size * width), size)
    else:
        P = checks.floats("P", P)
        given_shape = P.shape
        if P.ndim != 3:
            raise SterlingError(f"P must have three axes, such as (S, A, S), not shape {P.shape}.")
        axes = _infer_axes(P) if axes is None else checks.choice("axes", axes, _AXES)
        P = P.transpose(_AXES[axes])
        size, width, _ = P.shape
        if size != P.shape[2]:
            raise SterlingError(f"P has shape {given_shape}, which does not fit axes={axes!r}.")
        state, action = np.divmod(np.arange(size * width), width)
    outcomes, next_state, probability = _rows(P, "P")

    R = _stacked(R, "R") if _is_list_of_matrices(R) else checks.floats("R", _dense(R))
    per_outcome = _is_sparse(R) or R.shape == given_shape
    if _is_sparse(R) and R.shape == (size * width, size):
        reward = _entries(R, (action * size + state)[owners(outcomes)], next_state)
    elif R.shape == given_shape:
        pair = owners(outcomes)
        reward = R.transpose(_AXES[axes])[state[pair], action[pair], next_state]
    elif not _is_sparse(R) and R.shape in [(size, width), (size,)]:
        reward = R[state, action] if R.ndim == 2 else R[state]
    else:
        raise SterlingError(
            f"R has shape {R.shape}. It must be {(size, width)} for each state and action, "
            f"{(size,)} for each state, or {given_shape} like P."
        )
    draft = Draft(
        _labels(states, size, "states"),
        _labels(actions, width, "actions"),
        state,
        action,
        outcomes,
        next_state,
        probability,
        reward,
        per_outcome,
    )
    if available is None:
        return draft
    return draft.with_pairs(np.flatnonzero(availability(available, (size, width))[state, action]))


def _dense(matrix: Any) -> Any:
    return matrix.toarray() if _is_sparse(matrix) else matrix


def _number_actions(actions: Any) -> tuple[Labels, Integers]:
    if isinstance(actions, np.ndarray) and actions.dtype.kind in "iu" and actions.ndim == 1:
        labels, [positions] = numbered_integers(actions)
        return labels, positions
    seen: dict[Any, int] = {}
    codes = [seen.setdefault(plain(action), len(seen)) for action in actions]
    labels, order = numbered(list(seen))
    return labels, order[codes]


def draft_of_pairs(states: Any, actions: Any, P: Any, R: Any) -> Draft:
    P = P if _is_sparse(P) else checks.floats("P", P)
    state = np.asarray(states)
    if P.ndim != 2 or not len(state) or state.shape != P.shape[:1] or len(actions) != len(state):
        raise SterlingError(
            f"P must have one row per pair, but its shape is {P.shape}, with {state.size} "
            f"entries in states and {len(actions)} in actions."
        )
    if state.dtype.kind not in "iu" or not 0 <= state.min() <= state.max() < P.shape[1]:
        raise SterlingError(f"states must be integers from 0 to {P.shape[1] - 1}: columns of P.")
    outcomes, next_state, probability = _rows(P, "P")
    R = R if _is_sparse(R) else checks.floats("R", R)
    if R.shape not in (P.shape, state.shape):
        raise SterlingError(
            f"R has shape {R.shape}. It must be {state.shape} for each pair, or {P.shape} like P."
        )
    reward = _entries(R, owners(outcomes), next_state) if R.ndim == 2 else _dense(R)
    labels, action = _number_actions(actions)
    return Draft(
        Labels(range(P.shape[1])),
        labels,
        state.astype(np.int64, copy=False),
        action,
        outcomes,
        next_state,
        probability,
        reward,
        R.ndim == 2,
    )


NO_CHOICE = Labels(["go"])
"""The one action of a model without choices."""


def draft_of_chain(P: Any, R: Any, states: Any) -> Draft:
    if hasattr(P, "columns") and set(P.columns) == set(P.index):
        states = list(P.index) if states is None else states
        P = P.loc[states, states] if set(states) == set(P.index) else P[P.index]
    P = P if _is_sparse(P) else checks.floats("P", P)
    if P.ndim != 2 or P.shape[0] != P.shape[1] or not P.shape[0]:
        raise SterlingError(f"P must be a square matrix, not of shape {P.shape}.")
    size = P.shape[0]
    draft = draft_of_pairs(
        np.arange(size), np.zeros(size, int), P, np.zeros(size) if R is None else R
    )
    return replace(draft, states=_labels(states, size, "states"), actions=NO_CHOICE)
