"""The design matrix: the features of many states at once, as a sparse matrix."""

from typing import TYPE_CHECKING

import numpy as np

from sterling import checks
from sterling.arrays import Array, Floats, Integers
from sterling.compiled import bind, kernel
from sterling.functions.encoding import Encoding
from sterling.functions.kinds import Basis

if TYPE_CHECKING:
    from scipy.sparse import csr_array

BYTES_PER_ENTRY = 16
"""An entry of a sparse matrix is an index and a value."""

_SAMPLED_STATES = 32


@kernel
def _fill(
    features: Encoding, states: Array, offsets: Integers, indices: Integers, values: Floats
) -> None:
    """Write the rows of the matrix. If `values` is empty, only `offsets` is written."""
    for row in range(len(states)):
        x = features.of(states[row])
        offsets[row + 1] = offsets[row] + x.size()
        if len(values):
            for i in range(x.size()):
                indices[offsets[row] + i], values[offsets[row] + i] = x.item(i)


def _row_offsets(basis: Basis, states: Array) -> Integers:
    offsets = np.zeros(len(states) + 1, np.int64)
    states = np.ascontiguousarray(states)
    bind(_fill, basis.encoding, states, offsets, np.zeros(0, np.int64), np.zeros(0))()
    return offsets


def mean_active_features(basis: Basis, states: Array) -> float:
    """The mean number of features that are not 0, estimated from the first few states."""
    sample = states[:_SAMPLED_STATES]
    return int(_row_offsets(basis, sample)[-1]) / max(len(sample), 1)


def design_matrix(basis: Basis, states: Array) -> "csr_array":
    """A row of features for each of the states."""
    from scipy import sparse

    size = BYTES_PER_ENTRY * len(states) * mean_active_features(basis, states)
    what = f"A matrix of the features of {len(states):,} states"
    checks.fits_in_memory(what, size, "Use fewer states, or fewer features.")
    states = np.ascontiguousarray(states)
    offsets = _row_offsets(basis, states)
    indices = np.zeros(offsets[-1], np.int64)
    values = np.zeros(offsets[-1])
    bind(_fill, basis.encoding, states, offsets, indices, values)()
    return sparse.csr_array((values, indices, offsets), (len(states), basis.size))
