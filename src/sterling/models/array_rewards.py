"""The rewards of a model that is given as arrays."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from sterling import checks
from sterling.arrays import Array, owners
from sterling.errors import SterlingError
from sterling.models.arguments import ArrayRewardsLike, MatrixLike
from sterling.models.draft import Draft
from sterling.models.endings import with_rewards_of_empty_states
from sterling.models.matrices import by_action, entries_of, list_of_matrices, square_matrix
from sterling.models.records import replaced
from sterling.spaces import Labels
from sterling.spaces.alignment import aligned, is_frame

if TYPE_CHECKING:
    import pandas as pd
    from scipy.sparse import sparray

AXES = {"sas": (0, 1, 2), "ass": (1, 0, 2), "ssa": (0, 2, 1)}
"""How to transpose each layout to (state, action, next state)."""


def with_array_rewards(draft: Draft, R: ArrayRewardsLike, axes: str) -> Draft:
    """The draft with the rewards of `MDP.from_arrays`, whose P has these `axes`."""
    if isinstance(R, Mapping):
        R = _array_of_mapping(R, draft.states, draft.actions)
    if (matrices := list_of_matrices(R)) is not None:
        return _with_matrix_rewards(draft, matrices)
    if checks.is_sparse(R):
        R = _dense(R)
    array = aligned("R", R, draft.states, draft.actions, fill=np.nan)

    by_state = (len(draft.states),)
    by_pair = (len(draft.states), len(draft.actions))
    like_P = tuple(len(draft.actions if axis == "a" else draft.states) for axis in axes)
    if array.shape == like_P:
        array = array.transpose(AXES[axes])
        pair = owners(draft.outcomes)
        reward = array[draft.state[pair], draft.action[pair], draft.next_state]
        paid = replaced(draft, reward=reward, reward_per_outcome=True)
        return with_rewards_of_empty_states("R", paid, array)
    if array.shape == by_pair:
        paid = replaced(draft, reward=array[draft.state, draft.action])
        return with_rewards_of_empty_states("R", paid, array)
    if array.shape == by_state:
        return replaced(draft, reward=array[draft.state], state_reward=array)
    raise SterlingError(
        f"R has shape {array.shape}. It must be {by_pair} for each state and action, "
        f"{by_state} for each state, or {like_P} like P."
    )


def with_chain_rewards(draft: Draft, R: ArrayRewardsLike) -> Draft:
    """The draft with the rewards of an `MRP`."""
    size = len(draft.states)
    if isinstance(R, Mapping):
        R = _array_of_mapping(R, draft.states, draft.actions)
    if is_frame(R) and size > 1:
        R = _series_if_one_column(R)
    if checks.is_sparse(R) or is_frame(R):
        return _with_matrix_rewards(draft, [R])
    array = aligned("R", R, draft.states, fill=np.nan)
    if array.shape == (size, size):
        return _with_matrix_rewards(draft, [array])
    if array.shape == (size,):
        return replaced(draft, reward=array[draft.state], state_reward=array)
    raise SterlingError(
        f"R has shape {array.shape}. It must be {(size,)} for each state, or {(size, size)} like P."
    )


def _dense(R: sparray) -> Array:
    if R.ndim == 2:
        R = checks.sparse_rows("R", R)
    return R.toarray()


def _series_if_one_column(frame: pd.DataFrame) -> pd.DataFrame | pd.Series:
    return frame.iloc[:, 0] if frame.shape[1] == 1 else frame


def _array_of_mapping(R: Mapping[Hashable, Any], states: Labels, actions: Labels) -> Array:
    """From each state's reward, or from each action's, which is a number, a vector or a matrix.

    The result has shape (S,) or (S, A), or is an array of objects with a matrix for each action.
    """
    keys = Labels.of(R, "The keys of R")
    are_states = (states.match(keys) >= 0).all()
    are_matrices = all(checks.is_sparse(value) or np.ndim(value) == 2 for value in R.values())
    if are_states and (keys.match(actions) >= 0).all() and not are_matrices:
        raise SterlingError(f"The keys of R, {keys}, could be states or actions. Give an array.")
    if are_states and all(map(np.isscalar, R.values())):
        rewards = np.full(len(states), np.nan)
        rewards[states.match(keys)] = checks.floats("R", list(R.values()))
        return rewards
    values = by_action("R", R, actions)
    if are_matrices:
        return np.fromiter(values, object)
    vectors = [aligned("R", value, states, fill=np.nan) for value in values]
    if any(vector.shape not in [(), (len(states),)] for vector in vectors):
        raise SterlingError(f"R must give each action a reward for each of the states, {states}.")
    return np.column_stack([np.broadcast_to(vector, len(states)) for vector in vectors])


def _with_matrix_rewards(draft: Draft, matrices: list[MatrixLike]) -> Draft:
    """From an (S, S) matrix of rewards for each action."""
    if len(matrices) != len(draft.actions):
        raise SterlingError(f"R has {len(matrices)} matrices, and P has {len(draft.actions)}.")
    squares = [square_matrix("R", matrix, draft.states)[0] for matrix in matrices]
    pair = owners(draft.outcomes)
    action = draft.action[pair]
    order = np.argsort(action, kind="stable")
    boundaries = np.searchsorted(action[order], np.arange(1, len(matrices)))
    reward = np.empty(len(draft.probability))
    for square, outcomes in zip(squares, np.split(order, boundaries), strict=True):
        rows = draft.state[pair[outcomes]]
        reward[outcomes] = entries_of("R", square, rows, draft.next_state[outcomes])
    paid = replaced(draft, reward=reward, reward_per_outcome=True)
    if any(map(checks.is_sparse, squares)):
        return paid
    return with_rewards_of_empty_states("R", paid, np.hstack(squares))
