"""How a state becomes a network's input."""

from typing import Any, NamedTuple, Protocol

import numpy as np

from sterling.arrays import Floats, Integers, frozen
from sterling.compiled import part
from sterling.errors import SterlingError
from sterling.functions.features import is_bounded
from sterling.spaces import Labels, Product

MOST_ONE_HOT = 100_000


class Inputs(Protocol):
    def size(self) -> int:
        """The number of inputs."""

    def cell(self, state: Any) -> int:
        """Where the state's visits are counted."""

    def write(self, state: Any, out: Floats) -> None:
        """Write the inputs for a state."""


@part
class Scaled(NamedTuple):
    """A state's numbers, each shifted and scaled."""

    center: Floats
    factor: Floats

    @classmethod
    def between(cls, low: Floats, high: Floats) -> "Scaled":
        """From the bounds to -1..1. A number that lacks a bound stays as it is."""
        bounded = is_bounded(low, high) & (high > low)
        low = np.where(bounded, low, -1.0)
        high = np.where(bounded, high, 1.0)
        return cls(frozen((low + high) / 2), frozen(2 / (high - low)))

    def size(self) -> int:
        return len(self.center)

    def cell(self, state: Floats) -> int:
        return 0

    def write(self, state: Floats, out: Floats) -> None:
        for i in range(len(out)):
            out[i] = (state[i] - self.center[i]) * self.factor[i]


@part
class StateAndAction(NamedTuple):
    """The inputs of Q(s, a) for a continuous action: those of the state, and then the action."""

    state: Inputs
    action_size: int

    def size(self) -> int:
        return self.state.size() + self.action_size

    def cell(self, pair: tuple[object, Floats]) -> int:
        return self.state.cell(pair[0])

    def write(self, pair: tuple[object, Floats], out: Floats) -> None:
        state, action = pair
        start = len(out) - self.action_size
        self.state.write(state, out[:start])
        for i in range(self.action_size):
            out[start + i] = action[i]


@part
class OneHotInputs(NamedTuple):
    """A finite state as a one-hot vector, or as one for each integer that it is made of."""

    sizes: Integers

    @classmethod
    def of(cls, states: Labels) -> "OneHotInputs":
        sizes = list(map(len, states.ranges)) if isinstance(states, Product) else [len(states)]
        if sum(sizes) > MOST_ONE_HOT:
            raise SterlingError(
                f"A network takes a finite state as one input for each of its values, and at most "
                f"{MOST_ONE_HOT:,} of those, not {sum(sizes):,}. Give function=Table()."
            )
        return cls(frozen(sizes, np.int64))

    def size(self) -> int:
        return int(self.sizes.sum())

    def cell(self, state: int) -> int:
        return state

    def write(self, state: int, out: Floats) -> None:
        for i in range(len(out)):
            out[i] = 0
        # The integers are the digits of the state's position, and the last one changes fastest.
        start = len(out)
        remaining = state
        for group in range(len(self.sizes) - 1, -1, -1):
            start -= self.sizes[group]
            out[start + remaining % self.sizes[group]] = 1
            remaining //= self.sizes[group]
