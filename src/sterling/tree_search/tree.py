"""The tree of Monte Carlo search, in arrays.

A node is a state at a depth, and is found by a hash of the two. Lines that meet therefore share it,
and the nodes under a move that was made serve the next search as they are.
"""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from sterling import checks
from sterling.arrays import Floats, Integers, members
from sterling.compiled import kernel, part
from sterling.compiled.arithmetic import mixed

NONE = -1
KEY, DEPTH, FIRST, COUNT, VISITS = range(5)
MEAN, TRIES, WIDTH, PRIOR, PAID = range(5)
ACTION, CHILD, OUTCOME = range(3)
_NODE, _TIMES, _SIBLING = range(3)

_MOST_OUTCOMES = 64
"""Of one edge. Further ones count as their returns, as in plain UCT."""
_LINE_BYTES = 300
"""Of a line's row as Python objects, without its actions."""


@part
class Tree(NamedTuple):
    used: Integers
    """Nodes, edges and outcomes."""
    nodes: Integers
    values: Floats
    edges: Floats
    """For the player who chooses: Q, the tries N, 1 / √N, the prior, and the sum of rewards."""
    links: Integers
    """Each edge's action, the node that it led to last, and the first of its outcomes."""
    outcomes: Integers
    """A node that an edge led to, how often, and the edge's next outcome."""
    table: Integers

    @classmethod
    def of(cls, nodes: int, edges: int, outcomes: int) -> "Tree":
        checks.fits_in_memory("The search tree", 120 * nodes + 100 * edges, "Lower the budget.")
        return cls(
            used=np.zeros(3, np.int64),
            nodes=np.empty((nodes, 5), np.int64),
            values=np.empty(nodes),
            edges=np.empty((edges, 5)),
            links=np.empty((edges, 3), np.int32),
            outcomes=np.empty((outcomes, 3), np.int32),
            table=np.full(2 << (nodes - 1).bit_length(), NONE, np.int32),
        )

    def is_at(self, node: int, key: int, depth: int) -> bool:
        return self.nodes[node, KEY] == key and self.nodes[node, DEPTH] == depth

    def slot(self, key: int, depth: int) -> int:
        """The place in the table that holds the node, or else would."""
        at = mixed(mixed(1, int(key)), int(depth)) & len(self.table) - 1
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
            self.links[first + i, OUTCOME] = NONE
            for column in range(5):
                self.edges[first + i, column] = 0
        return node

    def count_outcome(self, edge: int, node: int) -> bool:
        """False if the edge has too many to list it."""
        at, listed = self.links[edge, OUTCOME], 0
        while at != NONE and self.outcomes[at, _NODE] != node:
            at, listed = self.outcomes[at, _SIBLING], listed + 1
        if at == NONE:
            if listed == _MOST_OUTCOMES:
                return False
            at, self.used[2] = self.used[2], self.used[2] + 1
            self.outcomes[at, _NODE], self.outcomes[at, _TIMES] = node, 0
            self.outcomes[at, _SIBLING], self.links[edge, OUTCOME] = self.links[edge, OUTCOME], at
        self.outcomes[at, _TIMES] += 1
        return True

    def refresh(self, edge: int, discount: float) -> None:
        """Q(s, a) = the mean reward + γ Σ p(s′) V(s′), by the outcomes' frequencies."""
        at, total = self.links[edge, OUTCOME], 0.0
        while at != NONE:
            total += self.outcomes[at, _TIMES] * self.values[self.outcomes[at, _NODE]]
            at = self.outcomes[at, _SIBLING]
        tries = max(self.edges[edge, TRIES], 1.0)
        self.edges[edge, MEAN] = (self.edges[edge, PAID] + discount * total) / tries

    def lines(self, node: int, depth: int) -> Iterator[tuple[tuple[int, ...], int, float]]:
        """Each tried line of at most `depth` actions from a node, with its last one's N and Q."""
        self.check_lines_fit(node, depth)
        waiting: list[tuple[tuple[int, ...], int]] = [
            ((), edge) for edge in reversed(self.tried_edges(node))
        ]
        while waiting:
            before, edge = waiting.pop()
            action, child = self.links[edge, [ACTION, CHILD]].tolist()
            line = (*before, action)
            yield line, int(self.edges[edge, TRIES]), float(self.edges[edge, MEAN])
            if child != NONE and len(line) < depth:
                waiting += [(line, later) for later in reversed(self.tried_edges(child))]

    def tried_edges(self, node: int) -> list[int]:
        """In the order of their actions."""
        first, count = self.nodes[node, FIRST : COUNT + 1]
        edges = first + np.argsort(self.links[first : first + count, ACTION])
        return edges[self.edges[edges, TRIES] > 0].tolist()

    def check_lines_fit(self, node: int, depth: int) -> None:
        """Lines that meet share their nodes, so a small tree can have countless lines."""
        lines_to, size, length = Counter({node: 1}), 0, 0
        while lines_to and length < depth:
            length += 1
            arrived, lines_to = lines_to, Counter()
            for at, count in arrived.items():
                for edge in self.tried_edges(at):
                    size += count * (_LINE_BYTES + 16 * length)
                    if (child := int(self.links[edge, CHILD])) != NONE:
                        lines_to[child] += count
            checks.fits_in_memory(f"A list of the lines to depth {length:,}", size, "Lower depth.")

    def room(self, width: int, steps: int) -> int:
        """The simulations that surely still fit. Each adds a node, and up to `steps` outcomes."""
        nodes, edges, outcomes = [len(self.nodes), len(self.edges), len(self.outcomes)] - self.used
        return min(nodes, edges // width, outcomes // steps if steps else nodes)

    def moved(self, depth: int, spare: int, width: int, steps: int) -> "Tree":
        """A tree of the nodes from this depth on, with room for `spare` more."""
        nodes, outcomes = self.nodes[: self.used[0]], self.outcomes[: self.used[2]]
        kept = np.flatnonzero(nodes[:, DEPTH] >= depth)
        edges, offsets = members(np.append(nodes[:, FIRST], self.used[1]), kept)
        listed = np.flatnonzero(nodes[outcomes[:, _NODE], DEPTH] > depth)
        more = 2 * len(listed) + spare_outcomes(spare, steps)
        tree = Tree.of(len(kept) + spare, len(edges) + spare * width, more)
        tree.used[:] = len(kept), len(edges), len(listed)
        for name, rows in [
            ("nodes", kept),
            ("values", kept),
            ("edges", edges),
            ("links", edges),
            ("outcomes", listed),
        ]:
            getattr(tree, name)[: len(rows)] = getattr(self, name)[rows]
        tree.nodes[: len(kept), FIRST] = offsets[:-1]
        links, moved = tree.links[: len(edges)], tree.outcomes[: len(listed)]
        for column, rows in [
            (links[:, CHILD], kept),
            (moved[:, _NODE], kept),
            (links[:, OUTCOME], listed),
            (moved[:, _SIBLING], listed),
        ]:
            column[:] = np.where(column == NONE, NONE, np.searchsorted(rows, column))
        _index(tree)
        return tree


def spare_outcomes(simulations: int, steps: int) -> int:
    return steps and 2 * simulations + 256 * steps


@kernel
def _index(tree: Tree) -> None:
    for node in range(tree.used[0]):
        tree.table[tree.slot(tree.nodes[node, KEY], tree.nodes[node, DEPTH])] = node
