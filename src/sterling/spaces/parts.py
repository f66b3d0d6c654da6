"""Actions of several integers, whose combinations are too many to list."""

import math
from decimal import Decimal
from typing import Any

import numpy as np
from numpy.random import Generator

from sterling import checks
from sterling.arrays import Array, Flags, Floats, offsets_of
from sterling.errors import SterlingError
from sterling.spaces.structured import (
    Layout,
    Product,
    Space,
    Vector,
    flatten,
    layout_of,
    nest,
    space_of,
)

# These two are ours.
MOST_JOINT = 1_000
"""With more joint actions, an agent that can choose each part by itself does so."""
MOST_LISTED = 1_000_000
"""With more joint actions, no agent is given a list of them."""


class Parts(Vector):
    """Actions that travel as a vector, with one integer for each part.

    Each value of each part is an *option*. The options are numbered part after part, and part i
    has those from `offsets[i]` up to `offsets[i + 1]`.
    """

    def __init__(self, ranges: list[range], layout: Layout) -> None:
        from gymnasium import spaces

        low, high = np.array([(values[0], values[-1]) for values in ranges]).T
        super().__init__(spaces.Box(low, high, dtype=np.int64))
        self.ranges = ranges
        self.layout = layout
        self.offsets = offsets_of(high - low + 1)
        self.options = int(self.offsets[-1])

    def __repr__(self) -> str:
        count = math.prod(map(len, self.ranges))
        written = f"{count:,}" if count < 10**15 else f"{Decimal(count):.1e}"
        return f"{written} joint actions of {self.size:,} parts"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Parts) and self.ranges == other.ranges

    def __reduce__(self) -> tuple[object, ...]:
        return Parts, (self.ranges, self.layout)

    def encode(self, value: object, kind: str) -> Floats:
        try:
            integers = flatten(value, self.layout)
            if all(one in values for one, values in zip(integers, self.ranges, strict=True)):
                return np.array(integers, float)
        except (LookupError, TypeError, ValueError):
            pass
        raise SterlingError(f"The {kind} {value!r:.200} is not one of the {self}.")

    def encode_all(self, values: object, kind: str) -> Floats:
        listed = checks.sequence(f"The {kind}s", values)
        return np.array([self.encode(value, kind) for value in listed]).reshape(-1, self.size)

    def decode(self, flat: Any) -> Any:
        return nest(map(int, flat), self.layout)

    def decode_all(self, flat: Floats) -> Array:
        if "array" in self.layout:
            return flat.astype(self.layout["dtype"]).reshape(-1, *self.layout["array"])
        return np.fromiter(map(self.decode, flat), object)

    def by_part(self, row: Array) -> tuple[Array, ...]:
        """An entry for each option, as an array for each part."""
        return tuple(np.split(row, self.offsets[1:-1]))

    def has_action(self, allowed: Flags) -> bool:
        """Whether these options leave each part a value."""
        return bool(np.logical_or.reduceat(allowed, self.offsets[:-1]).all())

    def options_of(self, flat: Floats) -> list[int]:
        """The option that an action takes in each part."""
        return (self.offsets[:-1] + flat.astype(np.int64) - self.space.low).tolist()

    def sample(self, rng: Generator, allowed: Flags | None) -> Any:
        """An action, each part of which is uniform over its allowed options."""
        keys = rng.random(self.options) + (0 if allowed is None else allowed)
        return self.decode(self.space.low + [part.argmax() for part in self.by_part(keys)])


def _have_parts(ranges: list[range], most_joint: int) -> bool:
    """Whether there are more joint actions than that, and yet few enough options to list."""
    counts = [values.stop - values.start for values in ranges]
    return len(counts) > 1 and sum(counts) <= MOST_LISTED and math.prod(counts) > most_joint


def action_space_of(space: object, name: str) -> Space:
    """As `space_of`, except that joint actions which are too many to list have parts."""
    from gymnasium import spaces

    ranges: list[range] = []
    layout = layout_of(space, ranges) if isinstance(space, spaces.Space) else None
    if layout is not None and _have_parts(ranges, MOST_LISTED):
        return Parts(ranges, layout)
    return space_of(space, name)


def parts_of(actions: Space) -> Parts | None:
    """The parts of listed joint actions, where those are many. Otherwise None."""
    if not isinstance(actions, Product) or actions.fields:
        return None
    are_consecutive = all(values.step == 1 for values in actions.ranges)
    if are_consecutive and _have_parts(actions.ranges, MOST_JOINT):
        return Parts(actions.ranges, actions.layout)
    return None
