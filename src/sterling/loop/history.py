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
        self.latest.frombytes(
            np.ascontiguousarray(values, np.float64).data.cast("B") if len(values) else b""
        )
        self._fold()

    def append(self, value: float) -> None:
        self.latest.append(value)
        self._fold()

    def _fold(self) -> None:
        while len(self.latest) > MOST_ENTRIES:
            older = np.frombuffer(self.latest, count=MOST_ENTRIES // 2)
            self.means.frombytes(older.reshape(-1, BLOCK).mean(axis=1).tobytes())
            del older, self.latest[: MOST_ENTRIES // 2]

    def values(self) -> Floats:
        # Copies, since an array that another thread is reading could not grow.
        return np.concatenate([self.means[:], self.latest[:]])

    def sizes(self) -> Integers:
        """How many episodes each of `values()` stands for."""
        return np.repeat([BLOCK, 1], [len(self.means), len(self.latest)])
