"""A running root mean square, by which default step sizes suit any scale of reward."""

import math
from typing import NamedTuple

import numpy as np

from sterling.arrays import Floats
from sterling.compiled import part

_MEAN_SQUARE, _COUNT = range(2)


@part
class RunningRMS(NamedTuple):
    """The root mean square of about the latest `window` numbers. With a window of 0, it stays 1."""

    window: int
    statistics: Floats
    """The mean square, and how many numbers are in the window."""

    @classmethod
    def over(cls, window: int) -> "RunningRMS":
        return cls(window, np.zeros(2))

    def add(self, number: float) -> None:
        if self.window:
            count = min(self.statistics[_COUNT] + 1, self.window)
            mean_square = self.statistics[_MEAN_SQUARE]
            self.statistics[_COUNT] = count
            self.statistics[_MEAN_SQUARE] = mean_square + (number * number - mean_square) / count

    def is_known(self) -> bool:
        """Whether any number but 0 has been added."""
        return self.statistics[_MEAN_SQUARE] > 0

    def value(self) -> float:
        return math.sqrt(self.statistics[_MEAN_SQUARE]) if self.is_known() else 1.0

    def normalize(self, number: float) -> float:
        """Add a number, and return it as a multiple of the root mean square."""
        self.add(number)
        return number / self.value()
