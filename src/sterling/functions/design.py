"""The features of many states at once, as a sparse matrix."""

from typing import Any

import numpy as np

from sterling.arrays import Array, Floats, Integers
from sterling.compiled import bind, kernel
from sterling.functions.kinds import Basis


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


def design_matrix(basis: Basis, states: Array) -> Any:
    from scipy import sparse

    offsets, states = np.zeros(len(states) + 1, np.int64), np.ascontiguousarray(states)
    for _ in range(2):
        indices, values = np.zeros(offsets[-1], np.int64), np.zeros(offsets[-1])
        bind(_fill, basis.encoding, states, offsets, indices, values)()
    return sparse.csr_array((values, indices, offsets), (len(states), basis.size))
