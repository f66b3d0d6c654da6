"""One matrix, or one for each action: dense, sparse or frames."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from sterling import checks
from sterling.arrays import Flags, Floats, Integers
from sterling.errors import SterlingError
from sterling.spaces.alignment import aligned, has_labels, is_frame
from sterling.spaces.labels import Labels

if TYPE_CHECKING:
    import pandas as pd


def by_action(name: str, given: Mapping[Any, Any], actions: Labels) -> list[Any]:
    """The values of a mapping that has each action as a key, in the order of the actions."""
    keys = Labels.of(given, f"The keys of {name}")
    positions = keys.match(actions)
    if len(keys) != len(actions) or (positions < 0).any():
        raise SterlingError(f"{name} has the keys {keys}, and the actions are {actions}.")
    values = list(given.values())
    return [values[position] for position in positions]


def is_list_of_matrices(value: Any) -> bool:
    """Whether a value holds sparse matrices or frames, which do not make one dense array."""
    if isinstance(value, np.ndarray):
        return value.dtype == object and value.ndim == 1
    return isinstance(value, list | tuple) and any(
        checks.is_sparse(m) or is_frame(m) for m in value
    )


def entries_of(name: str, matrix: Any, rows: Integers, columns: Integers) -> Floats:
    """The entries of a dense or a sparse matrix at these places."""
    matrix = checks.sparse_rows(name, matrix) if checks.is_sparse(matrix) else matrix
    return checks.floats(name, matrix[rows, columns]).ravel() if len(rows) else np.zeros(0)


def square_matrix(name: str, matrix: Any, states: Labels) -> tuple[Any, Flags]:
    """An (S, S) matrix in the order of the states, and whether it has a row for each."""
    listed = np.ones(len(states), bool)
    if is_frame(matrix):
        matrix = with_both_axes_labelled(matrix, states)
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


def with_both_axes_labelled(frame: "pd.DataFrame", states: Labels) -> "pd.DataFrame":
    """In a square frame, an axis with no labels is in the order of the other.

    Where 0 is a state, 0, 1, 2... are labels.
    """
    if states.match(Labels([0]))[0] >= 0:
        return frame
    for bare, other in [(0, 1), (1, 0)]:
        labels = frame.axes[other]
        if not has_labels(frame.axes[bare]) and len(labels) == len(frame.axes[bare]):
            return frame.set_axis(labels, axis=bare)
    return frame
