"""Drafts from dense and sparse arrays, and from pandas objects, whose labels are honored."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from sterling import checks
from sterling.arrays import Flags, Floats, Integers, offsets_of, owners
from sterling.errors import SterlingError
from sterling.models.draft import NO_CHOICE, Draft
from sterling.models.endings import check_no_action_rewards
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

_AXES = {"sas": (0, 1, 2), "ass": (1, 0, 2), "ssa": (0, 2, 1)}
"""How to transpose each layout to (state, action, next state)."""


class _Moves(NamedTuple):
    """P as a draft with no rewards yet, and the layout in which it came."""

    draft: Draft
    axes: str

    @property
    def shape(self) -> tuple[int, ...]:
        size, width = len(self.draft.states), len(self.draft.actions)
        return tuple(width if axis == "a" else size for axis in self.axes)


def draft_of_arrays(
    P: Any, R: Any, axes: str | None, available: Any, states: Any, actions: Any, sign: float
) -> Draft:
    """The arguments are those of `MDP.from_arrays`. `sign` is -1 where rewards are costs."""
    if checks.is_sparse(P) or is_frame(P):
        raise SterlingError(
            "P is one matrix. Give one per action, or use MDP.from_pairs for a row per state and "
            "action, or MRP if there are no actions."
        )
    if isinstance(P, Mapping):
        actions = list(P) if actions is None else actions
        P = by_action("P", P, Labels.of(actions, "actions"))
    if _is_list_of_matrices(P):
        checks.choice("axes for a list of matrices", axes or "ass", ["ass"])
        moves = _moves_of_matrices(list(P), states, actions, (R, available))
    else:
        moves = _moves_of_array(checks.floats("P", P), axes, states, actions, (R, available))
    draft, by_pair = _with_rewards(moves, R)
    if available is not None:
        draft = _only_available(draft, availability(available, draft.states, draft.actions), sign)
    if by_pair is not None:
        check_no_action_rewards("R", by_pair, ~draft.has_pairs(), draft.states)
    return draft


def by_action(name: str, given: Mapping[Any, Any], actions: Labels) -> list[Any]:
    """The values of a mapping that has each action as a key, in the order of the actions."""
    keys = Labels.of(given, f"The keys of {name}")
    positions = keys.match(actions)
    if len(keys) != len(actions) or (positions < 0).any():
        raise SterlingError(f"{name} has the keys {keys}, and the actions are {actions}.")
    values = list(given.values())
    return [values[position] for position in positions]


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


def _only_available(draft: Draft, allowed: Flags, sign: float) -> Draft:
    """A state whose rewards are all -inf keeps its pairs, which show it to be a dead end."""
    finite = draft.reward != -sign * np.inf
    has_finite = np.bincount(draft.payers(), finite, len(draft.states)) > 0
    has_barred = np.bincount(draft.payers(), ~finite, len(draft.states)) > 0
    kept = allowed[draft.state, draft.action]
    is_dead_end = has_barred & ~has_finite & ~allowed.any(axis=1)
    kept |= is_dead_end[draft.state] & (
        np.diff(draft.outcomes) > 0 if draft.reward_per_outcome else True
    )
    return draft.with_pairs(np.flatnonzero(kept))


def _is_list_of_matrices(value: Any) -> bool:
    if isinstance(value, np.ndarray):
        return value.dtype == object and value.ndim == 1
    return isinstance(value, list | tuple) and any(
        checks.is_sparse(m) or is_frame(m) for m in value
    )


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


def entries_of(name: str, matrix: Any, rows: Integers, columns: Integers) -> Floats:
    """The entries of a dense or a sparse matrix at these places."""
    matrix = checks.sparse_rows(name, matrix) if checks.is_sparse(matrix) else matrix
    return checks.floats(name, matrix[rows, columns]).ravel() if len(rows) else np.zeros(0)


def draft_of_matrix(
    states: Labels, actions: Labels, state: Integers, action: Integers, P: Any
) -> Draft:
    """A draft with rewards of 0, from a matrix with a row for each pair."""
    rewards = np.zeros(len(state))
    is_dense = not checks.is_sparse(P)
    return Draft(
        states, actions, state, action, *_rows("P", P), rewards, False, from_matrix=is_dense
    )


def _moves_of_array(
    P: Floats, axes: str | None, states: Any, actions: Any, others: Sequence[Any]
) -> _Moves:
    if P.ndim != 3:
        raise SterlingError(f"P must have three axes, such as (S, A, S), not shape {P.shape}.")
    axes = _infer_axes(P) if axes is None else checks.choice("axes", axes, _AXES)
    ordered = P.transpose(_AXES[axes])
    size, width, next_size = ordered.shape
    if size != next_size:
        raise SterlingError(f"P has shape {P.shape}, which does not fit axes={axes!r}.")
    own_states = _labels("states", states, size, _hints(others, 0))
    own_actions = _labels("actions", actions, width, _hints(others, 1))
    state, action = np.divmod(np.arange(size * width), width)
    return _Moves(draft_of_matrix(own_states, own_actions, state, action, ordered), axes)


def _infer_axes(P: Floats) -> str:
    readings = {axes: P.transpose(order) for axes, order in _AXES.items()}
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
) -> _Moves:
    """A state that a frame has no row for, or a row of blanks, lacks that frame's action."""
    from scipy import sparse

    own_states = _states_of_matrices(matrices, states, others)
    own_actions = _labels("actions", actions, len(matrices), _hints(others, 1))
    size = len(own_states)
    blocks, listed = zip(*(_square("P", matrix, own_states) for matrix in matrices), strict=True)
    action, state = np.divmod(np.arange(size * len(matrices)), size)
    stacked = sparse.vstack([sparse.csr_array(block) for block in blocks], format="csr")
    draft = draft_of_matrix(own_states, own_actions, state, action, stacked)
    draft = replace(draft, from_matrix=not any(map(checks.is_sparse, matrices)))
    has_row = np.concatenate(listed)
    if all(map(is_frame, matrices)) and not np.any(listed, axis=0).all():
        frames = map(_with_both_axes_labelled, matrices)
        headed = np.concatenate([positions_of("P", f.columns, own_states) for f in frames])
        stray = np.setdiff1d(np.flatnonzero(np.any(listed, axis=0)), headed)
        draft = replace(draft, stray_rows=own_states.take(stray).tolist())
    return _Moves(draft if has_row.all() else draft.with_pairs(np.flatnonzero(has_row)), "ass")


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
    # An axis of 0, 1, 2... holds states too if the labelled ones count from 0, as numbers or text.
    counts_from_zero = any("0" in map(str, axis) for axis in labelled)
    found = Labels([])
    for axis in axes if counts_from_zero else labelled:
        own = labels_of("P", axis)
        new = np.flatnonzero(found.match(own) < 0)
        found = Labels([*found, *(own[position] for position in new)])
    return found


def _square(name: str, matrix: Any, states: Labels) -> tuple[Any, Flags]:
    """An (S, S) matrix in the order of the states, and whether it has a row for each."""
    listed = np.ones(len(states), bool)
    if is_frame(matrix):
        matrix = _with_both_axes_labelled(matrix)
        matrix = aligned(name, matrix, states, states, fill=np.nan)
        listed = ~np.isnan(matrix).all(axis=1)
        matrix = np.where(np.isnan(matrix), 0.0, matrix)
    elif checks.is_sparse(matrix):
        matrix = checks.sparse_rows(name, matrix)
    else:
        matrix = checks.floats(name, matrix)
    if matrix.shape != (len(states), len(states)) or not len(states):
        raise SterlingError(
            f"{name} has a matrix of shape {matrix.shape}. Each must be square, with a row and a "
            f"column for each of the {len(states):,} states."
        )
    return matrix, listed


def _with_both_axes_labelled(frame: "pd.DataFrame") -> "pd.DataFrame":
    """In a square frame, an axis with no labels is in the order of the other."""
    for bare, other in [(0, 1), (1, 0)]:
        labels = frame.axes[other]
        only_counts = not has_labels(frame.axes[bare]) and "0" not in map(str, labels)
        if only_counts and len(labels) == len(frame.axes[bare]):
            return frame.set_axis(labels, axis=bare)
    return frame


def _with_rewards(moves: _Moves, R: Any) -> tuple[Draft, Floats | None]:
    """The draft with its rewards, and the (S, A) array if that is how they came."""
    draft = moves.draft
    states, actions = draft.states, draft.actions
    if isinstance(R, Mapping):
        R = _rewards_of_mapping(R, states, actions)
    if _is_list_of_matrices(R):
        return _paid_by_matrices(draft, list(R)), None
    if checks.is_sparse(R):
        R = checks.sparse_rows("R", R).toarray() if R.ndim == 2 else R.toarray()
    R = aligned("R", R, states, actions, fill=np.nan)
    size, width = len(states), len(actions)
    if R.shape == moves.shape:
        pair = owners(draft.outcomes)
        reward = R.transpose(_AXES[moves.axes])[
            draft.state[pair], draft.action[pair], draft.next_state
        ]
        return replace(draft, reward=reward, reward_per_outcome=True), None
    if R.shape == (size, width):
        return replace(draft, reward=R[draft.state, draft.action]), R
    if R.shape == (size,):
        return replace(draft, reward=R[draft.state], state_reward=R), None
    raise SterlingError(
        f"R has shape {R.shape}. It must be {(size, width)} for each state and action, "
        f"{(size,)} for each state, or {moves.shape} like P."
    )


def _rewards_of_mapping(R: Mapping[Any, Any], states: Labels, actions: Labels) -> Any:
    """From each state's reward, or from each action's: a number, a vector or a matrix."""
    keys = Labels.of(R, "The keys of R")
    are_states = (states.match(keys) >= 0).all() and all(map(np.isscalar, R.values()))
    if are_states:
        rewards = np.full(len(states), np.nan)
        rewards[states.match(keys)] = checks.floats("R", list(R.values()))
        return rewards
    listed = by_action("R", R, actions)
    if all(checks.is_sparse(one) or np.ndim(one) == 2 for one in listed):
        return np.fromiter(listed, object)
    vectors = [aligned("R", one, states, fill=np.nan) for one in listed]
    if any(vector.shape not in [(), (len(states),)] for vector in vectors):
        raise SterlingError(f"R must give each action a reward for each of the states, {states}.")
    return np.column_stack([np.broadcast_to(vector, len(states)) for vector in vectors])


def _paid_by_matrices(draft: Draft, matrices: list[Any]) -> Draft:
    if len(matrices) != len(draft.actions):
        raise SterlingError(f"R has {len(matrices)} matrices, and P has {len(draft.actions)}.")
    pair, reward = owners(draft.outcomes), np.empty(len(draft.probability))
    order = np.argsort(draft.action[pair], kind="stable")
    firsts = np.searchsorted(draft.action[pair][order], np.arange(1, len(matrices)))
    for matrix, own in zip(matrices, np.split(order, firsts), strict=True):
        square, _ = _square("R", matrix, draft.states)
        reward[own] = entries_of("R", square, draft.state[pair[own]], draft.next_state[own])
    return replace(draft, reward=reward, reward_per_outcome=True)


def draft_of_chain(P: Any, R: Any, states: Any) -> Draft:
    """The arguments are those of `MRP`. R is None for a Markov chain."""
    draft = _moves_of_matrices([P], states, None, (R,)).draft
    draft = replace(draft, actions=NO_CHOICE)
    if R is None:
        return draft
    size = len(draft.states)
    if isinstance(R, Mapping):
        R = _rewards_of_mapping(R, draft.states, NO_CHOICE)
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
