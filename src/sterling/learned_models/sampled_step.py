"""What a learned model draws."""

from typing import Any, NamedTuple

from sterling.arrays import Integers


class SampledStep(NamedTuple):
    reward: float
    next_state: Any
    """The position of a finite state, or else a vector."""
    terminated: bool
    next_actions: Integers
