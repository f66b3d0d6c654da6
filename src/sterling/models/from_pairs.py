"""Drafts from a matrix with a row for each available pair of state and action."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from sterling import checks
from sterling.arrays import Integers, owners
from sterling.errors import SterlingError
from sterling.models.draft import Draft
from sterling.models.from_arrays import draft_of_matrix
from sterling.models.matrices import entries_of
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


def draft_of_pairs(states: Any, actions: Any, P: Any, R: Any) -> Draft:
    """The arguments are those of `MDP.from_pairs`."""
    checks.sequence("states", states)
    checks.sequence("actions", actions)
    states, actions, P, R = _in_one_order(states, actions, P, R)
    labels = None
    if is_frame(P) and has_labels(P.columns):
        labels, P = labels_of("P", P.columns), P.fillna(0)
    P = checks.sparse_rows("P", P) if checks.is_sparse(P) else checks.floats("P", P)
    if P.ndim != 2 or not len(states) or not P.shape[0] == len(states) == len(actions):
        raise SterlingError(
            f"P must have one row per pair, but its shape is {P.shape}, with {len(states)} "
            f"entries in states and {len(actions)} in actions."
        )
    state = _positions(states, labels, P.shape[1])
    labels = Labels(range(P.shape[1])) if labels is None else labels
    action_labels, action = _number_actions(actions)
    draft = draft_of_matrix(labels, action_labels, state, action, P)

    if is_frame(R):
        R = aligned("R", R.T, labels, fill=np.nan).T
    elif not checks.is_sparse(R):
        R = checks.floats("R", R)
    if R.shape == P.shape:
        reward = entries_of("R", R, owners(draft.outcomes), draft.next_state)
        return replace(draft, reward=reward, reward_per_outcome=True)
    if R.shape != state.shape:
        raise SterlingError(
            f"R has shape {R.shape}. It must be {state.shape} for each pair, or {P.shape} like P."
        )
    return replace(draft, reward=checks.floats("R", R.toarray() if checks.is_sparse(R) else R))


def _in_one_order(states: Any, actions: Any, P: Any, R: Any) -> list[Any]:
    """The arguments, with the rows of every pandas object in one order.

    An index that holds the pairs is matched to them, and any other to the first that has labels.
    """
    first: pd.Index | None = None
    ordered: list[Any] = []
    for name, value in {"states": states, "actions": actions, "P": P, "R": R}.items():
        if is_pandas(value) and has_labels(value.index):
            positions = _among_pairs(value.index, *ordered[:2]) if len(ordered) >= 2 else None
            if positions is None:
                first = value.index if first is None else first
                positions = _among_labels(name, value.index, first)
            value = value.iloc[np.argsort(positions)]
        ordered.append(value.to_numpy() if is_series(value) else value)
    return ordered


def _among_pairs(index: "pd.Index", states: Any, actions: Any) -> Integers | None:
    """Each row's pair, if the index holds the pairs, as (state, action) or as (action, state)."""
    if index.nlevels == 2 and len(index) == len(states) == len(actions):
        readings = [(states, actions), (actions, states)]
        for columns in readings[::-1] if index.names[0] == "action" else readings:
            pairs = Labels([plain(pair) for pair in zip(*columns, strict=True)])
            positions = pairs.match(Labels(index.tolist()))
            if np.array_equal(np.sort(positions), np.arange(len(pairs))):
                return positions
    return None


def _among_labels(name: str, index: "pd.Index", first: "pd.Index") -> Integers:
    if index.equals(first):
        return np.arange(len(index))
    if len(index) != len(first):
        raise SterlingError(f"{name} has {len(index):,} rows, not {len(first):,}.")
    return positions_of(name, index, labels_of("the pairs", first))


def _positions(states: Any, labels: Labels | None, size: int) -> Integers:
    """The column of P that each pair's state has."""
    if labels is not None:
        state = labels.match(Labels([plain(one) for one in states]))
        if (state < 0).any():
            unknown = list(states)[int(state.argmin())]
            raise SterlingError(
                f"The state {unknown!r} is not among the labels of P's columns. To go by "
                "position, give P.to_numpy()."
            )
        return state
    state = np.asarray(states)
    if (
        state.ndim != 1
        or state.dtype.kind not in "iu"
        or not 0 <= state.min() <= state.max() < size
    ):
        raise SterlingError(f"states must be integers from 0 to {size - 1}: columns of P.")
    return state.astype(np.int64, copy=False)


def _number_actions(actions: Any) -> tuple[Labels, Integers]:
    if isinstance(actions, np.ndarray) and actions.dtype.kind in "iu" and actions.ndim == 1:
        labels, [positions] = numbered_integers(actions)
        return labels, positions
    seen: dict[Any, int] = {}
    codes = [seen.setdefault(plain(action), len(seen)) for action in actions]
    labels, order = numbered(list(seen))
    return labels, order[codes]
