"""The order in which PPO goes through a rollout, and so which steps share a minibatch."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from sterling.arrays import Flags, Integers
from sterling.compiled import part
from sterling.loop.recurrent_rollouts import has_memory
from sterling.loop.rollout import Rollout


@part
def _shuffle(entries: Integers, rng: Generator) -> None:
    """The Fisher-Yates shuffle."""
    for i in range(len(entries) - 1, 0, -1):
        j = int(rng.random() * (i + 1))
        entries[i], entries[j] = entries[j], entries[i]


@part
class BySteps(NamedTuple):
    """Each step goes anywhere."""

    unused: int

    def shuffle(self, entries: Integers, rng: Generator) -> None:
        _shuffle(entries, rng)


@part
class ByEpisodes(NamedTuple):
    """The steps of an episode stay together, so that gradients can flow back through them."""

    envs: int
    scratch_first: Flags
    """The rollout's `first`."""
    scratch_is_given: Flags
    scratch_starts: Integers

    def shuffle(self, entries: Integers, rng: Generator) -> None:
        is_given = self.scratch_is_given
        for entry in entries:
            is_given[entry] = True
        stretches = 0
        for entry in range(len(is_given)):
            if is_given[entry] and not self.goes_on(entry):
                self.scratch_starts[stretches] = entry
                stretches += 1
        starts = self.scratch_starts[:stretches]
        _shuffle(starts, rng)
        count = 0
        for start in starts:
            for entry in range(start, len(is_given), self.envs):
                if entry > start and not self.goes_on(entry):
                    break
                entries[count] = entry
                count += 1
        for entry in entries:
            is_given[entry] = False

    def goes_on(self, entry: int) -> bool:
        """Whether an entry and the one before it in its episode are both to be shuffled."""
        if entry < self.envs or self.scratch_first[entry]:
            return False
        return self.scratch_is_given[entry] and self.scratch_is_given[entry - self.envs]


def order_for(rollout: Rollout, networks: tuple[object, ...]) -> BySteps | ByEpisodes:
    if not has_memory(networks):
        return BySteps(0)
    size = rollout.capacity()
    return ByEpisodes(rollout.envs, rollout.first, np.zeros(size, bool), np.zeros(size, np.int64))
