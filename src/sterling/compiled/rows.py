"""Arrays whose rows are numbers or vectors, which compiled code cannot assign alike."""

from typing import Any

from sterling.arrays import Array
from sterling.compiled.parts import part


@part
def put(target: Array, row: int, state: Any) -> None:
    """target[row] = state"""
    if target.ndim == 1:
        target[row] = state
    else:
        for axis in range(target.shape[1]):
            target[row, axis] = state[axis]
