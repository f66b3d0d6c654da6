"""The features of many states at once, as a sparse matrix."""

from typing import Any

import numpy as np

from sterling import checks
from sterling.arrays import Array, Floats, Integers
from sterling.compiled import bind, kernel
from sterling.functions.kinds import Basis

_SAMPLE = 32


@kernel
def _fill(
    features: Any, states: Array, offsets: Integers, indices: Integers, values: Floats
) -> None:
    """With no room for the entries, it only counts them."""
    for row in range(len(states)):
        x = features.of(states[row])
        offsets[row + 1] = offsets[row] + x.size()
        for i in range(x.size() if len(values) else 0):
            indices[offsets[row] + i], values[offsets[row] + i] = x.item(i)


def _offsets(basis: Basis, states: Array) -> Integers:
    offsets, states = np.zeros(len(states) + 1, np.int64), np.ascontiguousarray(states)
    bind(_fill, basis.encoding, states, offsets, np.zeros(0, np.int64), np.zeros(0))()
    return offsets


def typically_active(basis: Basis, states: Array) -> float:
    """The mean number of active features, over the first few states."""
    few = states[:_SAMPLE]
    return int(_offsets(basis, few)[-1]) / max(len(few), 1)


def design_matrix(basis: Basis, states: Array) -> Any:
    from scipy import sparse

    size = 16 * len(states) * typically_active(basis, states)
    what = f"A matrix of the features of {len(states):,} states"
    checks.fits_in_memory(what, size, "Use fewer states, or fewer features.")
    offsets, states = _offsets(basis, states), np.ascontiguousarray(states)
    indices, values = np.zeros(offsets[-1], np.int64), np.zeros(offsets[-1])
    bind(_fill, basis.encoding, states, offsets, indices, values)()
    return sparse.csr_array((values, indices, offsets), (len(states), basis.size))
