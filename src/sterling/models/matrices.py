"""One matrix, or one for each action: dense, sparse or frames."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from typing import TYPE_CHECKING, TypeAlias, TypeVar

import numpy as np

from sterling import checks
from sterling.arrays import Flags, Floats, Integers
from sterling.errors import SterlingError
from sterling.models.arguments import MatrixLike
from sterling.spaces.alignment import aligned, has_labels, is_frame
from sterling.spaces.labels import Labels

if TYPE_CHECKING:
    import pandas as pd
    from scipy.sparse import csr_array

Matrix: TypeAlias = "Floats | csr_array"
"""A matrix whose entries are known to be real numbers."""

T = TypeVar("T")


def as_matrix(name: str, given: MatrixLike) -> Matrix:
    """A dense array or a sparse matrix of real numbers. It may share the caller's memory."""
    if checks.is_sparse(given):
        return checks.sparse_rows(name, given)
    return checks.floats(name, given)


def by_action(name: str, given: Mapping[Hashable, T], actions: Labels) -> list[T]:
    """The values of a mapping that has each action as a key, in the order of the actions."""
    keys = Labels.of(given, f"The keys of {name}")
    positions = keys.match(actions)
    if len(keys) != len(actions) or (positions < 0).any():
        raise SterlingError(f"{name} has the keys {keys}, and the actions are {actions}.")
    values = list(given.values())
    return [values[position] for position in positions]


def list_of_matrices(value: object) -> list[MatrixLike] | None:
    """The items of a value that holds sparse matrices or frames, and so is not one dense array."""
    if isinstance(value, np.ndarray) and value.dtype == object and value.ndim == 1:
        return list(value)
    if isinstance(value, list | tuple) and any(checks.is_sparse(m) or is_frame(m) for m in value):
        return list(value)
    return None


def entries_of(name: str, matrix: Matrix, rows: Integers, columns: Integers) -> Floats:
    """The entries of a dense or a sparse matrix at these places."""
    matrix = as_matrix(name, matrix)
    if not len(rows):
        return np.zeros(0)
    return checks.floats(name, matrix[rows, columns]).ravel()


def square_matrix(name: str, given: MatrixLike, states: Labels) -> tuple[Matrix, Flags]:
    """An (S, S) matrix in the order of the states, and whether it was given a row for each."""
    matrix: Matrix
    if is_frame(given):
        cells = aligned(name, with_both_axes_labeled(given, states), states, states, fill=np.nan)
        has_row = np.asarray(~np.isnan(cells).all(axis=1))
        matrix = np.where(np.isnan(cells), 0.0, cells)
    else:
        has_row = np.ones(len(states), bool)
        matrix = as_matrix(name, given)
    if matrix.shape != (len(states), len(states)) or not len(states):
        raise SterlingError(
            f"{name} has a matrix of shape {matrix.shape}. Each must be square, with a row and a "
            f"column for each of the {len(states):,} states."
        )
    return matrix, has_row


def with_both_axes_labeled(frame: pd.DataFrame, states: Labels) -> pd.DataFrame:
    """In a square frame, an axis with no labels is in the order of the other.

    If 0 is a state, then 0, 1, 2... are labels.
    """
    zero_is_a_state = states.match(Labels([0]))[0] >= 0
    if zero_is_a_state or len(frame.index) != len(frame.columns):
        return frame
    if not has_labels(frame.index):
        return frame.set_axis(frame.columns, axis="index")
    if not has_labels(frame.columns):
        return frame.set_axis(frame.index, axis="columns")
    return frame
