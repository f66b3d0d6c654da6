"""Action values as a table."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from sterling import checks
from sterling.arrays import Floats, Integers
from sterling.compiled import part
from sterling.errors import SterlingError
from sterling.policies.exploration import Options
from sterling.policies.schedules import Rate


@part
def finite(error: float) -> float:
    """Stop learning before a weight becomes NaN."""
    if not abs(error) < 1e290:
        raise FloatingPointError("the values have diverged")
    return error


@part
class ActionTable(NamedTuple):
    weights: Floats
    step_size: Rate

    def at(self, state: int, actions: Integers) -> Options:
        """Q(S, ·) over the available actions."""
        return Options(state, actions, self.weights[state])

    def value(self, state: int, action: int) -> float:
        return self.weights[state, action]

    def move_toward(self, state: int, action: int, target: float) -> None:
        """Q(S, A) ← Q(S, A) + α [target − Q(S, A)]"""
        error = finite(target - self.value(state, action))
        self.weights[state, action] += self.step_size.visit(state, action) * error


@dataclass(frozen=True)
class Table:
    """One weight for each state and action."""

    def action_values(self, shape: tuple[int, int], initial: Any, step_size: Rate) -> ActionTable:
        """`initial` is a number, or an array with one value per state, or per state and action."""
        values = checks.floats("initial_value", initial)
        if values.shape not in [(), shape[:1], shape]:
            raise SterlingError(
                f"initial_value has shape {values.shape}. It must be a number, or have shape "
                f"{shape[:1]} or {shape}."
            )
        return ActionTable(
            np.full(shape, values[:, None] if values.ndim == 1 else values), step_size
        )
