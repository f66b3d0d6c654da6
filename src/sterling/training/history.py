"""One number per episode, in memory that hardly grows."""

import numpy as np

from sterling.arrays import Floats, Integers

MOST_ENTRIES, BLOCK = 1_000_000, 1_000


class History:
    """Past `MOST_ENTRIES`, the older half gives way to the means of its blocks."""

    def __init__(self) -> None:
        self.means: Floats = np.zeros(0)
        self._room: Floats = np.zeros(0)
        self.latest: Floats = self._room

    def extend(self, values: Floats | Integers) -> None:
        used, count = len(self.latest), len(self.latest) + len(values)
        if count > len(self._room):
            self._room = np.empty(2 * count)
            self._room[:used] = self.latest
        self._room[used:count] = values
        while count > MOST_ENTRIES:
            half = MOST_ENTRIES // 2
            means = self._room[:half].reshape(-1, BLOCK).mean(axis=1)
            self._room[: count - half] = self._room[half:count]
            self.latest = self._room[: (count := count - half)]
            self.means = np.append(self.means, means)
        self.latest = self._room[:count]

    def values(self) -> Floats:
        return np.concatenate([self.means, self.latest])

    def sizes(self) -> Integers:
        """How many episodes each of `values()` stands for."""
        return np.repeat([BLOCK, 1], [len(self.means), len(self.latest)])
