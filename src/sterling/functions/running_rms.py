"""The typical size of a stream of numbers, by which default steps suit any scale of reward."""

import math
from typing import NamedTuple

import numpy as np

from sterling.arrays import Floats
from sterling.compiled import part


@part
class Magnitude(NamedTuple):
    """The root mean square of about the latest `memory` numbers. With no memory, it is 1."""

    memory: int
    state: Floats

    @classmethod
    def over(cls, memory: int) -> "Magnitude":
        return cls(memory, np.zeros(2))

    def add(self, number: float) -> None:
        if self.memory:
            self.state[1] = min(self.state[1] + 1, self.memory)
            self.state[0] += (number * number - self.state[0]) / self.state[1]

    def size(self) -> float:
        return math.sqrt(self.state[0]) if self.state[0] > 0 else 1.0

    def scaled(self, number: float) -> float:
        """A number, which is counted, as a multiple of the typical size."""
        self.add(number)
        return number / self.size()
