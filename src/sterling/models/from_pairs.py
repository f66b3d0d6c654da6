"""Drafts from a matrix with a row for each available pair of state and action."""

from dataclasses import replace
from typing import Any

import numpy as np

from sterling import checks
from sterling.arrays import Integers, owners
from sterling.errors import SterlingError
from sterling.models.draft import Draft
from sterling.models.from_arrays import draft_of_matrix, entries_of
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


def draft_of_pairs(states: Any, actions: Any, P: Any, R: Any) -> Draft:
    """The arguments are those of `MDP.from_pairs`."""
    states, actions, P, R = _in_one_order(states=states, actions=actions, P=P, R=R)
    checks.sequence("states", states)
    checks.sequence("actions", actions)
    labels = None
    if is_frame(P) and has_labels(P.columns):
        labels = numbered(list(labels_of("P", P.columns)))[0]
        P = np.nan_to_num(aligned("P", P.T, labels).T, posinf=np.inf, neginf=-np.inf)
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


def _in_one_order(**arguments: Any) -> list[Any]:
    """The arguments, with the rows of each pandas object in the order of the first one's."""
    labelled = [one.index for one in arguments.values() if is_pandas(one) and has_labels(one.index)]
    ordered = []
    for name, value in arguments.items():
        if labelled and is_pandas(value) and not value.index.equals(labelled[0]):
            if len(value) != len(labelled[0]):
                raise SterlingError(f"{name} has {len(value):,} rows, not {len(labelled[0]):,}.")
            positions = positions_of(name, value.index, labels_of("the pairs", labelled[0]))
            value = value.iloc[np.argsort(positions)]
        ordered.append(value.to_numpy() if is_series(value) else value)
    return ordered


def _positions(states: Any, labels: Labels | None, size: int) -> Integers:
    """The column of P that each pair's state has."""
    if labels is not None:
        state = labels.match(Labels([plain(one) for one in states]))
        if (state < 0).any():
            unknown = list(states)[int(state.argmin())]
            raise SterlingError(f"The state {unknown!r} is not among the labels of P's columns.")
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
