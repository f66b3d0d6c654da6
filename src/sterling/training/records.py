"""What some runs recorded of each of their episodes."""

from typing import NamedTuple

import numpy as np

from sterling.arrays import Array, Floats, Integers
from sterling.training.run import Run


class Records(NamedTuple):
    """A row for each run. What a row holds beyond its count of entries means nothing."""

    counts: Integers
    sizes: Integers | None
    """For each entry, of how many episodes it is the mean. None if each is one episode."""
    returns: Floats
    """In rewards, also where the problem has costs."""
    lengths: Array
    gaps: Floats
    """On a bandit, how far each pull's mean was from the best."""

    @classmethod
    def of(cls, run: Run) -> "Records":
        returns = run.returns.values()
        return cls(
            counts=np.array([len(returns)]),
            sizes=run.returns.sizes() if len(run.returns.means) else None,
            returns=returns[None],
            lengths=run.lengths.values()[None],
            gaps=run.gaps.values()[None],
        )

    def totals(self, means: Array) -> Array:
        """From the mean of each entry's episodes to their sum."""
        return means if self.sizes is None else means * self.sizes

    def episodes(self) -> Integers:
        """How many episodes had ended before each entry, and after the last."""
        if self.sizes is None:
            return np.arange(self.returns.shape[1] + 1)
        return np.append(0, np.cumsum(self.sizes))
