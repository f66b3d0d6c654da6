"""The methods that dynamics have. Only `start` and `sample` are required."""

from typing import Any, Protocol, runtime_checkable

from numpy.random import Generator

from sterling.arrays import Floats, Integers


class Dynamics(Protocol):
    """They work on a state that is a vector of floats, and that the caller keeps."""

    def start(self, out: Floats, rng: Generator, /) -> None:
        """Write every entry of the first state."""

    def sample(
        self, state: Floats, action: Any, out: Floats, rng: Generator, /
    ) -> tuple[float, bool]:
        """Write the next state to `out`, a copy of `state`, and return (reward, terminated)."""


@runtime_checkable
class HasActions(Protocol):
    def actions(self, state: Floats, out: Integers, /) -> int:
        """Write the available actions at the front of `out`, and return how many there are."""


@runtime_checkable
class HasPlayer(Protocol):
    def player(self, state: Floats, /) -> int:
        """Who is to move: 0 or 1."""


@runtime_checkable
class HasObserve(Protocol):
    def observe(self, state: Floats, out: Floats, /) -> None:
        """Write the numbers of the observation."""
