"""Exploration noise that is correlated in time, so that a system with inertia gets somewhere."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from sterling.arrays import Floats, frozen
from sterling.compiled import part

_TIME_SCALES = np.array([1.0, 4.0, 16.0, 64.0])
"""In steps. They are ours."""


@part
class ActionNoise(NamedTuple):
    """Standard normal noise for each dimension of an action, which is white or pink.

    Pink noise has the same power at every time scale, and explores well on most control problems
    (Eberhard et al. 2023). Here it is the sum of a few first-order autoregressions.
    """

    persistence: Floats
    components: Floats

    @classmethod
    def of(cls, size: int, is_pink: bool) -> "ActionNoise":
        persistence = np.exp(-1 / _TIME_SCALES) if is_pink else np.zeros(1)
        return cls(frozen(persistence), np.zeros((size, len(persistence))))

    def draw(self, dimension: int, rng: Generator) -> float:
        """Call it once a step for each dimension."""
        components = self.components[dimension]
        total = 0.0
        for k, kept in enumerate(self.persistence):
            components[k] = kept * components[k] + (1 - kept**2) ** 0.5 * rng.standard_normal()
            total += components[k]
        return total / len(components) ** 0.5
