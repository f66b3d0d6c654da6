"""The rewards of a model that is given as arrays."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from sterling import checks
from sterling.arrays import owners
from sterling.errors import SterlingError
from sterling.models.draft import Draft
from sterling.models.endings import with_idle_rewards
from sterling.models.matrices import by_action, entries_of, is_list_of_matrices, square_matrix
from sterling.spaces import Labels
from sterling.spaces.alignment import aligned, is_frame

AXES = {"sas": (0, 1, 2), "ass": (1, 0, 2), "ssa": (0, 2, 1)}
"""How to transpose each layout to (state, action, next state)."""


def with_array_rewards(draft: Draft, R: Any, axes: str) -> Draft:
    """The draft with the rewards of `MDP.from_arrays`, whose P has these `axes`."""
    states, actions = draft.states, draft.actions
    if isinstance(R, Mapping):
        R = _of_mapping(R, states, actions)
    if is_list_of_matrices(R):
        return _paid_by_matrices(draft, list(R))
    if checks.is_sparse(R):
        R = checks.sparse_rows("R", R).toarray() if R.ndim == 2 else R.toarray()
    R = aligned("R", R, states, actions, fill=np.nan)
    size, width = len(states), len(actions)
    like_P = tuple(width if axis == "a" else size for axis in axes)
    if R.shape == like_P:
        R, pair = R.transpose(AXES[axes]), owners(draft.outcomes)
        reward = R[draft.state[pair], draft.action[pair], draft.next_state]
        return with_idle_rewards("R", replace(draft, reward=reward, reward_per_outcome=True), R)
    if R.shape == (size, width):
        return with_idle_rewards("R", replace(draft, reward=R[draft.state, draft.action]), R)
    if R.shape == (size,):
        return replace(draft, reward=R[draft.state], state_reward=R)
    raise SterlingError(
        f"R has shape {R.shape}. It must be {(size, width)} for each state and action, "
        f"{(size,)} for each state, or {like_P} like P."
    )


def with_chain_rewards(draft: Draft, R: Any) -> Draft:
    """The draft with the rewards of an `MRP`."""
    size = len(draft.states)
    if isinstance(R, Mapping):
        R = _of_mapping(R, draft.states, draft.actions)
    if is_frame(R) and R.shape[1] == 1 < size:
        R = R.iloc[:, 0]
    if checks.is_sparse(R) or is_frame(R):
        return _paid_by_matrices(draft, [R])
    R = aligned("R", R, draft.states, fill=np.nan)
    if R.shape == (size, size):
        return _paid_by_matrices(draft, [R])
    if R.shape != (size,):
        raise SterlingError(
            f"R has shape {R.shape}. It must be {(size,)} for each state, or {(size, size)} like P."
        )
    return replace(draft, reward=R[draft.state], state_reward=R)


def _of_mapping(R: Mapping[Any, Any], states: Labels, actions: Labels) -> Any:
    """From each state's reward, or from each action's: a number, a vector or a matrix."""
    keys = Labels.of(R, "The keys of R")
    are_states = (states.match(keys) >= 0).all()
    are_matrices = all(checks.is_sparse(one) or np.ndim(one) == 2 for one in R.values())
    if are_states and (keys.match(actions) >= 0).all() and not are_matrices:
        raise SterlingError(f"The keys of R, {keys}, could be states or actions. Give an array.")
    if are_states and all(map(np.isscalar, R.values())):
        rewards = np.full(len(states), np.nan)
        rewards[states.match(keys)] = checks.floats("R", list(R.values()))
        return rewards
    listed = by_action("R", R, actions)
    if are_matrices:
        return np.fromiter(listed, object)
    vectors = [aligned("R", one, states, fill=np.nan) for one in listed]
    if any(vector.shape not in [(), (len(states),)] for vector in vectors):
        raise SterlingError(f"R must give each action a reward for each of the states, {states}.")
    return np.column_stack([np.broadcast_to(vector, len(states)) for vector in vectors])


def _paid_by_matrices(draft: Draft, matrices: list[Any]) -> Draft:
    if len(matrices) != len(draft.actions):
        raise SterlingError(f"R has {len(matrices)} matrices, and P has {len(draft.actions)}.")
    squares = [square_matrix("R", matrix, draft.states)[0] for matrix in matrices]
    pair, reward = owners(draft.outcomes), np.empty(len(draft.probability))
    order = np.argsort(draft.action[pair], kind="stable")
    firsts = np.searchsorted(draft.action[pair][order], np.arange(1, len(matrices)))
    for square, own in zip(squares, np.split(order, firsts), strict=True):
        reward[own] = entries_of("R", square, draft.state[pair[own]], draft.next_state[own])
    paid = replace(draft, reward=reward, reward_per_outcome=True)
    if any(map(checks.is_sparse, squares)):
        return paid
    return with_idle_rewards("R", paid, np.hstack(squares))
