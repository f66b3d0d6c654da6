"""Random values of a continuous space."""

from typing import TYPE_CHECKING

import numpy as np

from sterling.arrays import Array
from sterling.spaces import Vector

if TYPE_CHECKING:
    from gymnasium.spaces import Box

_NUMBERS_AT_ONCE = 1_024
"""Ours. Drawing this many takes about as long as one call of Gymnasium's `sample`."""


class VectorSampler:
    """Gives what Gymnasium's `sample` gives for a seed, but draws a bounded box in batches."""

    def __init__(self, space: Vector, seed: int) -> None:
        from gymnasium.spaces import Box

        self._vector = space
        self._space = seeded = space.seeded(seed)
        self._box: Box | None = None
        if type(seeded) is Box and seeded.low.dtype.kind == "f" and seeded.is_bounded():
            self._box = seeded
        self._batch: Array = np.zeros(0)
        self._used = 0

    def sample(self) -> object:
        """The next value."""
        return self._space.sample() if self._box is None else self._next_in(self._box)

    def sample_encoded(self) -> Array:
        """The next value, as a flat array."""
        if self._box is None:
            return self._vector.encode(self._space.sample(), "action from the policy,")
        return self._next_in(self._box).ravel()

    def _next_in(self, box: "Box") -> Array:
        if self._used == len(self._batch):
            shape = 1 + _NUMBERS_AT_ONCE // max(box.low.size, 1), *box.shape
            self._batch = box.np_random.uniform(box.low, box.high, shape).astype(box.dtype)
            self._used = 0
        self._used += 1
        return self._batch[self._used - 1, ...]
