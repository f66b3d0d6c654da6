"""One number per episode, in memory that hardly grows."""

import numpy as np

from sterling.arrays import Floats, Integers

MOST_ENTRIES = 1_000_000
BLOCK = 1_000


class History:
    """Past `MOST_ENTRIES`, the older half gives way to the means of blocks of `BLOCK` entries."""

    def __init__(self) -> None:
        self.means: Floats = np.zeros(0)
        self._buffer: Floats = np.zeros(0)
        self.latest: Floats = self._buffer
        """The entries after those blocks. It is the filled part of the buffer."""

    def extend(self, values: Floats | Integers) -> None:
        used = len(self.latest)
        count = used + len(values)
        if count > len(self._buffer):
            self._buffer = np.empty(2 * count)
            self._buffer[:used] = self.latest
        self._buffer[used:count] = values
        self.latest = self._buffer[:count]
        while len(self.latest) > MOST_ENTRIES:
            self._average_oldest(MOST_ENTRIES // 2)

    def _average_oldest(self, count: int) -> None:
        means = self.latest[:count].reshape(-1, BLOCK).mean(axis=1)
        rest = len(self.latest) - count
        self._buffer[:rest] = self.latest[count:]
        self.latest = self._buffer[:rest]
        self.means = np.append(self.means, means)

    def values(self) -> Floats:
        return np.concatenate([self.means, self.latest])

    def sizes(self) -> Integers:
        """How many episodes each of `values()` stands for."""
        return np.repeat([BLOCK, 1], [len(self.means), len(self.latest)])
