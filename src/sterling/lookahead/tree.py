"""The tree of Monte Carlo search, in arrays.

A node is a state at a depth, and is found by a hash of the two. Lines that meet therefore share it,
and the nodes under a move that was made serve the next search as they are.
"""

from typing import NamedTuple

import numpy as np

from sterling import checks
from sterling.arrays import Floats, Integers, members
from sterling.compiled import kernel, part
from sterling.lookahead.worlds import mixed

NONE = -1
KEY, DEPTH, FIRST, COUNT, VISITS = range(5)
MEAN, TRIES, WIDTH, PRIOR = range(4)
ACTION, CHILD = range(2)


@part
class Tree(NamedTuple):
    used: Integers
    """Nodes and edges."""
    nodes: Integers
    edges: Floats
    """For the player who chooses: the mean return, the tries N, 1 / √N and the prior."""
    links: Integers
    """Each edge's action, and the node that it led to last."""
    table: Integers

    @classmethod
    def of(cls, nodes: int, edges: int) -> "Tree":
        checks.fits_in_memory("The search tree", 120 * nodes + 80 * edges, "Lower the budget.")
        table = np.full(2 << (nodes - 1).bit_length(), NONE, np.int32)
        arrays = (
            np.empty((nodes, 5), np.int64),
            np.empty((edges, 4)),
            np.empty((edges, 2), np.int32),
        )
        return cls(np.zeros(2, np.int64), *arrays, table)

    def is_at(self, node: int, key: int, depth: int) -> bool:
        return self.nodes[node, KEY] == key and self.nodes[node, DEPTH] == depth

    def slot(self, key: int, depth: int) -> int:
        """The place in the table that holds the node, or else would."""
        at = mixed(int(key), int(depth)) & len(self.table) - 1
        while self.table[at] != NONE and not self.is_at(self.table[at], key, depth):
            at = at + 1 & len(self.table) - 1
        return at

    def add(self, slot: int, key: int, depth: int, actions: Integers) -> int:
        node, first = self.used[0], self.used[1]
        self.used[0], self.used[1], self.table[slot] = node + 1, first + len(actions), node
        self.nodes[node, KEY], self.nodes[node, DEPTH], self.nodes[node, FIRST] = key, depth, first
        self.nodes[node, COUNT], self.nodes[node, VISITS] = len(actions), 0
        for i, action in enumerate(actions):
            self.links[first + i, ACTION], self.links[first + i, CHILD] = action, NONE
            for column in range(4):
                self.edges[first + i, column] = 0
        return node

    def room(self, width: int) -> int:
        """The nodes that surely still fit."""
        return min(len(self.nodes) - self.used[0], (len(self.edges) - self.used[1]) // width)

    def moved(self, depth: int, spare: int, width: int) -> "Tree":
        """A tree of the nodes from this depth on, with room for `spare` more."""
        nodes = self.nodes[: self.used[0]]
        kept = np.flatnonzero(nodes[:, DEPTH] >= depth)
        edges, offsets = members(np.append(nodes[:, FIRST], self.used[1]), kept)
        tree = Tree.of(len(kept) + spare, len(edges) + spare * width)
        tree.used[:], tree.nodes[: len(kept)] = (len(kept), len(edges)), nodes[kept]
        tree.nodes[: len(kept), FIRST], tree.edges[: len(edges)] = offsets[:-1], self.edges[edges]
        tree.links[: len(edges), ACTION], tree.links[: len(edges), CHILD] = (
            self.links[edges, ACTION],
            NONE,
        )
        _index(tree)
        return tree


@kernel
def _index(tree: Tree) -> None:
    for node in range(tree.used[0]):
        tree.table[tree.slot(tree.nodes[node, KEY], tree.nodes[node, DEPTH])] = node
