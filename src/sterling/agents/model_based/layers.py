"""Whether the steps seen so far fit a problem in which each state has a fixed time left."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from sterling.arrays import INDEX, Floats, Integers
from sterling.compiled import part

_UNKNOWN = -1


@part
class Layers(NamedTuple):
    """A layer is the states with the same number of steps left. The last state is termination."""

    steps_left: Integers
    members: Integers
    """The states whose layer is known, in the order in which they were found."""

    @classmethod
    def empty(cls, states: int) -> "Layers":
        return cls(np.zeros(states + 1, np.int64), np.zeros(states + 1, INDEX))

    def find(self, counts: Floats) -> int:
        """Search breadth first from termination, along the steps N(s, a, s′) in both directions.

        Returns the number of members, or 0 if some step does not lead to the next layer.
        """
        end = len(counts)
        for state in range(end):
            self.steps_left[state] = _UNKNOWN
        self.steps_left[end] = 0
        self.members[0] = end
        size = 1
        searched = 0
        while searched < size:
            state = self.members[searched]
            left = self.steps_left[state]
            searched += 1
            for other in range(end):
                for action in range(counts.shape[1]):
                    if size and counts[other, action, state]:
                        size = self.place(other, left + 1, size)
                    if size and state != end and counts[state, action, other]:
                        size = self.place(other, left - 1, size)
        return size

    def place(self, state: int, steps_left: int, size: int) -> int:
        """Returns the new number of members, or 0 if the state cannot be in that layer."""
        if steps_left == 0:
            return 0
        if self.has(state):
            return size if self.steps_left[state] == steps_left else 0
        self.steps_left[state] = steps_left
        self.members[size] = state
        return size + 1

    def has(self, state: int) -> bool:
        return self.steps_left[state] != _UNKNOWN

    def draw_next(self, state: int, size: int, rng: Generator) -> int:
        """A random state of the next layer, or termination if the state's own is unknown."""
        wanted = max(self.steps_left[state] - 1, 0)
        drawn = self.members[0]
        while self.steps_left[drawn] != wanted:
            drawn = self.members[int(rng.random() * size)]
        return drawn
