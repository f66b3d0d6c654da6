"""Numbers that an agent reports as it learns, such as its losses, averaged over stretches of steps.

The stretches double in length whenever the run has, so that a run of any length needs little room.
Each is then a whole number of the earlier ones, which are merged when they are read.
"""

import math
from typing import NamedTuple

import numpy as np

from sterling.arrays import Floats, Integers, frozen
from sterling.compiled import part
from sterling.compiled.hints import rarely
from sterling.loop.interaction import STEPS

_ROW_BITS = 7
"""There are 2⁷ rows for each doubling of the run."""
_FIRST_WIDTH_BITS = 7
"""At first, a row stands for 2⁷ steps."""
_ROWS = 32 << _ROW_BITS
"""That is enough for 2⁴⁵ steps."""

SAMPLE_EVERY = 61
"""It is prime, so that episodes of a fixed length are seldom sampled at the same steps."""

_TOTAL, _COUNT = range(2)


@part
def _width_bits(step: int) -> int:
    """The row of this step stands for 2 to the power of so many steps."""
    _, bits = math.frexp(step)
    return max(bits - _ROW_BITS - 1, _FIRST_WIDTH_BITS)


@part
def _row(step: int) -> int:
    bits = _width_bits(step)
    return min(((bits - _FIRST_WIDTH_BITS) << _ROW_BITS) + (step >> bits), _ROWS - 1)


def new_sums(columns: int) -> Floats:
    """Room for several diagnostics that are reported together. `[:, column]` is one's own."""
    return np.zeros((_ROWS, columns, 2))


@part
def add_together(sums: Floats, step: int, numbers: tuple[float, ...]) -> None:
    """Report a number for each column of `new_sums`, which is quicker than one at a time."""
    row = _row(step)
    for column in range(len(numbers)):
        sums[row, column, _TOTAL] += numbers[column]
        sums[row, column, _COUNT] += 1


@part
class Diagnostic(NamedTuple):
    """One column of `learner.diagnostics`. An agent's `build` gets it from `task.diagnostic`."""

    clock: Integers
    scratch_sums: Floats
    """A checkpoint holds the rows that are in use, by the diagnostic's name."""

    @classmethod
    def on(cls, clock: Integers) -> "Diagnostic":
        return cls(frozen(clock), np.zeros((_ROWS, 2)))

    @classmethod
    def unreported(cls) -> "Diagnostic":
        """One that no learner shows, for a rule that has nothing to say with its settings."""
        return cls.on(np.zeros(2, np.int64))

    def add(self, number: float) -> None:
        """Report a `number` at the present step."""
        row = _row(self.clock[STEPS])
        self.scratch_sums[row, _TOTAL] += number
        self.scratch_sums[row, _COUNT] += 1

    def steps_since_due(self) -> int:
        return self.clock[STEPS] % SAMPLE_EVERY

    def is_due(self) -> bool:
        """Whether to report on this step, for an agent whose steps are too quick to report all."""
        return rarely(self.steps_since_due() == 0)

    def used(self) -> Floats:
        """A view of the rows up to the present step."""
        return self.scratch_sums[: _row(int(self.clock[STEPS])) + 1]

    def means(self) -> tuple[Integers, Floats]:
        """The last step of each of up to 256 equal stretches, and its mean, or NaN for none."""
        steps = int(self.clock[STEPS])
        sums = self.used()
        rows = np.arange(len(sums))
        doublings = np.maximum((rows >> _ROW_BITS) - 1, 0)
        starts = (rows - (doublings << _ROW_BITS)) << (doublings + _FIRST_WIDTH_BITS)
        bits = _width_bits(max(steps - 1, 0))
        stretch = np.minimum(starts, max(steps - 1, 0)) >> bits
        totals, counts = (np.bincount(stretch, column) for column in sums.T)
        ends = np.minimum(np.arange(1, len(counts) + 1) << bits, steps)
        return ends, np.divide(totals, counts, out=np.full(len(counts), np.nan), where=counts > 0)


class IterationReports:
    """What an agent that fits a whole log at once reports of its iterations."""

    def __init__(self) -> None:
        self.columns: dict[str, list[float]] = {}
        """One of them is "iteration"."""

    def add(self, iteration: int, **numbers: float) -> None:
        for name, number in {"iteration": iteration, **numbers}.items():
            self.columns.setdefault(name, []).append(number)
