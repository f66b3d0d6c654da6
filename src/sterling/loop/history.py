"""One number per episode, in memory that hardly grows."""

from array import array

import numpy as np

from sterling.arrays import Floats, Integers

MOST_ENTRIES, BLOCK = 1_000_000, 1_000


class History:
    """Past `MOST_ENTRIES`, the older half gives way to the means of its blocks."""

    def __init__(self) -> None:
        self.means, self.latest = array("d"), array("d")

    def extend(self, values: Floats | Integers) -> None:
        self.latest.frombytes(values.astype(np.float64).tobytes())
        while len(self.latest) > MOST_ENTRIES:
            older = np.array(self.latest[: MOST_ENTRIES // 2])
            self.means.extend(older.reshape(-1, BLOCK).mean(axis=1))
            del self.latest[: len(older)]

    def values(self) -> Floats:
        return np.concatenate([self.means, self.latest])

    def sizes(self) -> Integers:
        """How many episodes each of `values()` stands for."""
        return np.repeat([BLOCK, 1], [len(self.means), len(self.latest)])
