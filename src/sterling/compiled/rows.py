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


@part
def put_action(target: Array, row: int, action: Any) -> None:
    """A method cannot return a bare view, so a continuous action travels as a tuple of one."""
    if target.ndim == 1:
        target[row] = action
    else:
        put(target, row, action[0])


@part
def action_at(actions: Array, row: int) -> Any:
    """The inverse of `put_action`."""
    if actions.ndim == 1:
        return actions[row]
    return (actions[row],)
