"""A priority queue over a fixed set of items."""

from typing import NamedTuple

import numpy as np

from sterling.arrays import Floats
from sterling.compiled.parts import part


@part
class PriorityQueue(NamedTuple):
    """A tournament tree: entry i holds the larger of entries 2i and 2i + 1.

    The items are its leaves, and a priority of 0 means that an item is not in the queue.
    """

    priority: Floats

    @classmethod
    def of(cls, items: int) -> "PriorityQueue":
        return cls(np.zeros(2 << (items - 1).bit_length()))

    def at(self, item: int) -> float:
        return self.priority[len(self.priority) // 2 + item]

    def put(self, item: int, priority: float) -> None:
        node = len(self.priority) // 2 + item
        while node >= 1 and self.priority[node] != priority:
            self.priority[node] = priority
            sibling = node ^ 1
            priority = max(priority, self.priority[sibling])
            node >>= 1

    def highest(self) -> float:
        return self.priority[1]

    def top(self) -> int:
        """The item that has the highest priority."""
        leaves = len(self.priority) // 2
        node = 1
        while node < leaves:
            # Adding the comparison picks the larger child without a branch to mispredict.
            node = 2 * node + (self.priority[2 * node + 1] > self.priority[2 * node])
        return node - leaves
