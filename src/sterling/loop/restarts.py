"""Making many runs in one call of the loop.

All the state of a run is in arrays. Between two runs, the results of the last are copied out of
those, and the state with which the next begins is copied in.
"""

from typing import NamedTuple

import numpy as np

from sterling.arrays import Array, Integers, frozen
from sterling.compiled import part
from sterling.compiled.linked import Linked, routine
from sterling.compiled.memory import copy_bytes


class Copy(NamedTuple):
    """A copy that is made before each run. An address moves on by its stride from run to run."""

    target: int
    target_stride: int
    source: int
    source_stride: int
    size: int

    @classmethod
    def unchanging(cls, target: Array, source: Array) -> "Copy":
        """Every run begins with `source` in `target`."""
        return cls(target.ctypes.data, 0, source.ctypes.data, 0, target.nbytes)

    @classmethod
    def into(cls, target: Array, rows: Array) -> "Copy":
        """Run i begins with `rows[i]` in `target`."""
        return cls(target.ctypes.data, 0, rows.ctypes.data, rows.strides[0], target.nbytes)

    @classmethod
    def out_of(cls, source: Array, rows: Array) -> "Copy":
        """`rows[i + 1]` gets what run i leaves in `source`."""
        return cls(rows.ctypes.data, rows.strides[0], source.ctypes.data, 0, source.nbytes)


@routine
def _make_copies(copies: Integers, run: float) -> None:
    for i in range(len(copies)):
        target = copies[i, 0] + int(run) * copies[i, 1]
        source = copies[i, 2] + int(run) * copies[i, 3]
        copy_bytes(target, source, copies[i, 4])


@part
class Restarts(NamedTuple):
    """The runs that follow the one under way."""

    make_copies: Linked
    copies: Integers
    """A row for each `Copy`. They are also made after the last run, so each needs a spare row."""
    counts: Integers
    """How many runs have begun, and how many there are."""

    @classmethod
    def of(cls, copies: list[Copy]) -> "Restarts":
        table = frozen(np.array(copies, np.int64))
        return cls(Linked.to(_make_copies, table), table, np.zeros(2, np.int64))

    def begin_next(self) -> bool:
        """False if there is no other run."""
        if len(self.copies) == 0:
            return False
        self.make_copies.call(self.copies, self.counts[0])
        self.counts[0] += 1
        return self.counts[0] <= self.counts[1]


NO_RESTARTS = Restarts(Linked(0), frozen(np.zeros((0, 5), np.int64)), np.zeros(2, np.int64))
