"""The tree of Monte Carlo search, in preallocated arrays.

A node is a state at a depth, and a transposition table finds it by a hash of the two. Lines that
meet therefore share it, and the nodes under a move that was made serve the next search as they are.
"""

from collections import Counter, deque
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from sterling import checks
from sterling.arrays import Floats, Integers, members
from sterling.compiled import kernel, part
from sterling.compiled.arithmetic import mixed

NONE = -1

# The columns of `used`, `nodes`, `edges`, `links` and `outcomes`.
_NODES, _EDGES, _OUTCOMES = range(3)
KEY, DEPTH, FIRST_EDGE, EDGE_COUNT, VISITS = range(5)
Q, TRIES, BONUS, PRIOR, REWARD_SUM = range(5)
ACTION, CHILD, FIRST_OUTCOME = range(3)
_NODE, _TIMES, _NEXT_OUTCOME = range(3)

_MAX_OUTCOMES = 64
"""Ours. Further outcomes of one edge count as their returns, as in plain UCT."""

_LINE_BYTES = 300
"""The size of a line as Python objects, without its actions."""


class Line(NamedTuple):
    """A sequence of actions from the root, with the statistics of its last one."""

    actions: tuple[int, ...]
    visits: int
    q: float


@part
def total_weight(weights: Floats, actions: Integers) -> float:
    total = 0.0
    for action in actions:
        total += weights[action]
    return total


@part
class SearchTree(NamedTuple):
    used: Integers
    """How many nodes, edges and outcomes there are."""
    nodes: Integers
    values: Floats
    """V(s) of each node, where values are backed up by Bellman's equation."""
    edges: Floats
    """For the player who chooses: Q, the tries N, 1 / √N, the prior, and the sum of rewards."""
    links: Integers
    """Each edge's action, the node that it led to last, and the first of its outcomes."""
    outcomes: Integers
    """Linked lists: a node that an edge led to, how often, and the edge's next outcome."""
    table: Integers
    """The transposition table, with linear probing. Its size is a power of 2."""

    @classmethod
    def empty(cls, nodes: int, edges: int, outcomes: int) -> "SearchTree":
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
        mask = len(self.table) - 1
        slot = mixed(mixed(1, int(key)), int(depth)) & mask
        while self.table[slot] != NONE and not self.is_at(self.table[slot], key, depth):
            slot = (slot + 1) & mask
        return slot

    def add(self, slot: int, key: int, depth: int, actions: Integers) -> int:
        """A new node, with an edge for each action."""
        node = self.used[_NODES]
        first = self.used[_EDGES]
        self.used[_NODES] = node + 1
        self.used[_EDGES] = first + len(actions)
        self.table[slot] = node
        self.nodes[node, KEY] = key
        self.nodes[node, DEPTH] = depth
        self.nodes[node, FIRST_EDGE] = first
        self.nodes[node, EDGE_COUNT] = len(actions)
        self.nodes[node, VISITS] = 0
        for i, action in enumerate(actions):
            self.links[first + i, ACTION] = action
            self.links[first + i, CHILD] = NONE
            self.links[first + i, FIRST_OUTCOME] = NONE
            for column in range(5):
                self.edges[first + i, column] = 0
        return node

    def set_priors(self, node: int, weights: Floats) -> None:
        """Make the node's priors proportional to `weights[action]`, or equal if those are all 0."""
        first = self.nodes[node, FIRST_EDGE]
        count = self.nodes[node, EDGE_COUNT]
        actions = self.links[first : first + count, ACTION]
        total = total_weight(weights, actions)
        for i in range(count):
            self.edges[first + i, PRIOR] = weights[actions[i]] / total if total else 1 / count

    def soften_certain_prior(self, node: int, share: float) -> None:
        """If only one action has a prior above 0, spread `share` of it over all the actions."""
        first = self.nodes[node, FIRST_EDGE]
        count = self.nodes[node, EDGE_COUNT]
        possible = 0
        for edge in range(first, first + count):
            possible += self.edges[edge, PRIOR] > 0
        if possible == 1:
            for edge in range(first, first + count):
                self.edges[edge, PRIOR] = (1 - share) * self.edges[edge, PRIOR] + share / count

    def clear(self) -> None:
        for i in range(len(self.used)):
            self.used[i] = 0
        for slot in range(len(self.table)):
            self.table[slot] = NONE

    def swap_actions(self, edge: int, other: int) -> None:
        """Exchange the actions of two edges that have not been tried."""
        action = self.links[edge, ACTION]
        self.links[edge, ACTION] = self.links[other, ACTION]
        self.links[other, ACTION] = action

    def count_outcome(self, edge: int, node: int) -> bool:
        """Note that the edge has led to the node. False if it has too many outcomes to list it."""
        outcome = self.links[edge, FIRST_OUTCOME]
        listed = 0
        while outcome != NONE and self.outcomes[outcome, _NODE] != node:
            outcome = self.outcomes[outcome, _NEXT_OUTCOME]
            listed += 1
        if outcome == NONE:
            if listed == _MAX_OUTCOMES:
                return False
            outcome = self.used[_OUTCOMES]
            self.used[_OUTCOMES] += 1
            self.outcomes[outcome, _NODE] = node
            self.outcomes[outcome, _TIMES] = 0
            self.outcomes[outcome, _NEXT_OUTCOME] = self.links[edge, FIRST_OUTCOME]
            self.links[edge, FIRST_OUTCOME] = outcome
        self.outcomes[outcome, _TIMES] += 1
        return True

    def update_q(self, edge: int, discount: float) -> None:
        """Q(s, a) = the mean reward + γ Σ p(s′) V(s′), by the outcomes' frequencies."""
        total = 0.0
        outcome = self.links[edge, FIRST_OUTCOME]
        while outcome != NONE:
            total += self.outcomes[outcome, _TIMES] * self.values[self.outcomes[outcome, _NODE]]
            outcome = self.outcomes[outcome, _NEXT_OUTCOME]
        tries = max(self.edges[edge, TRIES], 1.0)
        self.edges[edge, Q] = (self.edges[edge, REWARD_SUM] + discount * total) / tries

    # The rest runs only as Python.

    @property
    def node_count(self) -> int:
        return int(self.used[_NODES])

    @property
    def outcome_count(self) -> int:
        return int(self.used[_OUTCOMES])

    def edges_of(self, node: int) -> slice:
        first = self.nodes[node, FIRST_EDGE]
        return slice(first, first + self.nodes[node, EDGE_COUNT])

    def tried_edges(self, node: int) -> list[int]:
        """The node's edges that have been tried, in the order of their actions."""
        own = self.edges_of(node)
        edges = own.start + np.argsort(self.links[own, ACTION])
        return edges[self.edges[edges, TRIES] > 0].tolist()

    def lines(self, node: int, depth: int) -> Iterator[Line]:
        """Each tried line of at most `depth` actions from a node, depth first."""
        self.check_lines_fit(node, depth)
        stack: list[tuple[tuple[int, ...], int]]
        stack = [((), edge) for edge in reversed(self.tried_edges(node))]
        while stack:
            earlier, edge = stack.pop()
            actions = (*earlier, int(self.links[edge, ACTION]))
            yield Line(actions, int(self.edges[edge, TRIES]), float(self.edges[edge, Q]))
            child = int(self.links[edge, CHILD])
            if child != NONE and len(actions) < depth:
                stack += [(actions, later) for later in reversed(self.tried_edges(child))]

    def spanning_lines(self, node: int, depth: int) -> list[Line]:
        """As `lines`, but where several meet in a node, only the first of the shortest goes on."""
        lines = []
        expanded = {node}
        queue: deque[tuple[tuple[int, ...], int]] = deque([((), node)])
        while queue:
            earlier, parent = queue.popleft()
            for edge in self.tried_edges(parent):
                actions = (*earlier, int(self.links[edge, ACTION]))
                lines.append(
                    Line(actions, int(self.edges[edge, TRIES]), float(self.edges[edge, Q]))
                )
                child = int(self.links[edge, CHILD])
                if child != NONE and child not in expanded and len(actions) < depth:
                    expanded.add(child)
                    queue.append((actions, child))
        return sorted(lines)

    def check_lines_fit(self, root: int, depth: int) -> None:
        """Lines that meet share their nodes, so a small tree can have countless lines."""
        lines_to = Counter({root: 1})
        size = 0
        length = 0
        while lines_to and length < depth:
            length += 1
            longer_lines_to: Counter[int] = Counter()
            for node, count in lines_to.items():
                for edge in self.tried_edges(node):
                    size += count * (_LINE_BYTES + 16 * length)
                    child = int(self.links[edge, CHILD])
                    if child != NONE:
                        longer_lines_to[child] += count
            lines_to = longer_lines_to
            checks.fits_in_memory(f"A list of the lines to depth {length:,}", size, "Lower depth.")

    def room(self, action_count: int, new_outcomes: int) -> int:
        """The simulations that surely still fit. Each adds a node, and up to `new_outcomes`."""
        free_nodes = len(self.nodes) - self.node_count
        free_edges = len(self.edges) - int(self.used[_EDGES])
        room = min(free_nodes, free_edges // action_count)
        if new_outcomes:
            room = min(room, (len(self.outcomes) - self.outcome_count) // new_outcomes)
        return room

    def compacted(
        self, root_depth: int, spare: int, action_count: int, new_outcomes: int
    ) -> "SearchTree":
        """A copy without the nodes above `root_depth`, and with room for `spare` more."""
        depths = self.nodes[: self.node_count, DEPTH]
        edge_offsets = np.append(self.nodes[: self.node_count, FIRST_EDGE], self.used[_EDGES])
        nodes = np.flatnonzero(depths >= root_depth)
        edges, offsets = members(edge_offsets, nodes)
        outcomes = np.flatnonzero(depths[self.outcomes[: self.outcome_count, _NODE]] > root_depth)

        tree = SearchTree.empty(
            len(nodes) + spare,
            len(edges) + spare * action_count,
            2 * len(outcomes) + outcome_capacity(spare, new_outcomes),
        )
        tree.used[:] = len(nodes), len(edges), len(outcomes)
        tree.nodes[: len(nodes)] = self.nodes[nodes]
        tree.values[: len(nodes)] = self.values[nodes]
        tree.edges[: len(edges)] = self.edges[edges]
        tree.links[: len(edges)] = self.links[edges]
        tree.outcomes[: len(outcomes)] = self.outcomes[outcomes]

        tree.nodes[: len(nodes), FIRST_EDGE] = offsets[:-1]
        _renumber(tree.links[: len(edges), CHILD], nodes)
        _renumber(tree.links[: len(edges), FIRST_OUTCOME], outcomes)
        _renumber(tree.outcomes[: len(outcomes), _NODE], nodes)
        _renumber(tree.outcomes[: len(outcomes), _NEXT_OUTCOME], outcomes)
        _fill_table(tree)
        return tree


def outcome_capacity(simulations: int, new_outcomes: int) -> int:
    """Ours: room for two outcomes a simulation, and for the worst case in 256 of them."""
    if not new_outcomes:
        return 0
    return 2 * simulations + 256 * new_outcomes


def _renumber(references: Integers, kept: Integers) -> None:
    """Replace old row numbers by their positions among the rows that were kept."""
    references[:] = np.where(references == NONE, NONE, np.searchsorted(kept, references))


@kernel
def _fill_table(tree: SearchTree) -> None:
    for node in range(tree.used[_NODES]):
        tree.table[tree.slot(tree.nodes[node, KEY], tree.nodes[node, DEPTH])] = node
