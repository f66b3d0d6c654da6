"""The part of a simulation that is within the tree: selection, expansion and backup.

Several searches can share one tree. Search i starts from the model's slot `ROOT + i`.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from sterling.arrays import Floats, Integers
from sterling.compiled import part
from sterling.errors import SterlingError
from sterling.tree_search.generative import ROOT, GenerativeModel
from sterling.tree_search.tree import (
    ACTION,
    BONUS,
    CHILD,
    DEPTH,
    EDGE_COUNT,
    FIRST_EDGE,
    NONE,
    PRIOR,
    REWARD_SUM,
    TRIES,
    VISITS,
    Q,
    SearchTree,
)

_VISITS_TO_TRUST_MAX = 3
"""Ours. After so many visits for each action, V(s) is halfway from the mean Q to the largest."""

_COUNT, _MEAN, _SQUARES, _MIN, _MAX = range(5)
_NODE, _EDGE = range(2)
_REWARD, _SIDE = range(2)


@part
class ReturnSpread(NamedTuple):
    """The spread of the returns from the root, which is the unit of the exploration constant."""

    stats: Floats
    """Their count, mean, sum of squared deviations, least and most."""

    def add(self, G: float) -> None:
        """Welford's update."""
        if not math.isfinite(G):
            raise SterlingError("The simulator gave a reward that is not finite.")
        stats = self.stats
        if stats[_COUNT]:
            stats[_MIN] = min(stats[_MIN], G)
            stats[_MAX] = max(stats[_MAX], G)
        else:
            stats[_MIN] = stats[_MAX] = G
        deviation = G - stats[_MEAN]
        stats[_COUNT] += 1
        stats[_MEAN] += deviation / stats[_COUNT]
        stats[_SQUARES] += deviation * (G - stats[_MEAN])

    def spread(self) -> float:
        """The standard deviation. The range keeps it up when one outcome has become usual."""
        stats = self.stats
        least = max((stats[_MAX] - stats[_MIN]) / 4, 1e-9 * abs(stats[_MEAN]), 1e-100)
        return max(math.sqrt(stats[_SQUARES] / max(stats[_COUNT], 1.0)), least)


@part
class ForcedTries(NamedTuple):
    """The tries that each of a node's K actions gets in N visits, however bad it looks.

    The returns so far say nothing of a prize that none of them included, so UCT's logarithmic
    bonus can miss it for ever. Tries that grow as a power of N find it (Shah, Xie and Xu 2020).
    """

    root_share: float = 0.0
    """At the root, this share of N / K."""
    root_rate: float = 0.0
    """At the root, also √(root_rate N / K)."""
    rate: float = 0.0
    """Below it, √(rate N / K)."""

    def is_due(self, tries: float, visits: int, count: int, is_root: bool) -> bool:
        if is_root and tries * count < self.root_share * visits:
            return True
        return tries * tries * count < (self.root_rate if is_root else self.rate) * visits


class Descent(NamedTuple):
    """How far a simulation went within the tree."""

    steps: int
    leaf: int
    """The node that it added, or `NONE`."""
    ended: bool
    """Whether the episode ended, so that nothing is left to evaluate."""


@part
class UCT(NamedTuple):
    flat: bool
    """True for simple Monte Carlo search, whose tree is the root alone."""
    bellman_backups: bool
    """With one player, values are backed up by Bellman's equation. In a game, means do better."""
    has_priors: bool
    trusts_leaves: bool
    """Whether leaves are valued by a function alone, and so have none of the luck of a rollout."""
    exploration: float
    forced: ForcedTries
    discount: float
    depth: int
    return_stats: Floats
    """For each search, the numbers of a `ReturnSpread`."""
    path: Integers
    """For each search, at each step of its latest descent: the node and the edge."""
    path_rewards: Floats
    """At each of those steps: the reward, and the side that chose."""

    @classmethod
    def of(cls, exploration: float, discount: float, depth: int, searches: int = 1) -> "UCT":
        """Plain UCT, which backs up means."""
        return cls(
            flat=False,
            bellman_backups=False,
            has_priors=False,
            trusts_leaves=False,
            exploration=float(exploration),
            forced=ForcedTries(),
            discount=discount,
            depth=depth,
            return_stats=np.zeros((searches, 5)),
            path=np.zeros((searches, depth, 2), np.int64),
            path_rewards=np.zeros((searches, depth, 2)),
        )

    def forget_returns(self, search: int) -> None:
        for i in range(self.return_stats.shape[1]):
            self.return_stats[search, i] = 0

    def descend(
        self,
        tree: SearchTree,
        model: GenerativeModel,
        search: int,
        root: int,
        first_edge: int,
        rng: Generator,
    ) -> Descent:
        """Select down the tree and add one node. The model is left in the state that was reached.

        `first_edge` is the root's edge to take, or `NONE` to select it as any other.
        """
        model.restore(ROOT + search, rng)
        c = self.exploration * ReturnSpread(self.return_stats[search]).spread()
        root_depth = tree.nodes[root, DEPTH]
        node = root
        steps = 0
        while True:
            if steps == 0 and first_edge != NONE:
                edge = first_edge
            else:
                edge = self.select(tree, node, c, steps == 0, rng)
            tree.nodes[node, VISITS] += 1
            side = model.side()
            reward, ended = model.step(tree.links[edge, ACTION], rng)
            self.path[search, steps, _NODE] = node
            self.path[search, steps, _EDGE] = edge
            self.path_rewards[search, steps, _REWARD] = reward
            self.path_rewards[search, steps, _SIDE] = side
            steps += 1
            if ended or steps == self.depth or self.flat:
                return Descent(steps, NONE, ended)

            # The edge's latest child is most often the right one, which saves a look in the table.
            key = model.key()
            depth = root_depth + steps
            node = tree.links[edge, CHILD]
            if node == NONE or not tree.is_at(node, key, depth):
                slot = tree.slot(key, depth)
                node = tree.table[slot]
                tree.links[edge, CHILD] = node
                if node == NONE:
                    leaf = tree.add(slot, key, depth, model.choices().actions)
                    return Descent(steps, leaf, False)

    def select(self, tree: SearchTree, node: int, c: float, is_root: bool, rng: Generator) -> int:
        """An action that is untried or due, or else the largest Q + c √(ln N(s) / N(s, a))."""
        first = tree.nodes[node, FIRST_EDGE]
        count = tree.nodes[node, EDGE_COUNT]
        visits = tree.nodes[node, VISITS]
        if self.has_priors:
            return first + _puct(tree.edges[first : first + count], c * math.sqrt(visits + 1))
        if visits < count:
            # One step of a Fisher-Yates shuffle puts a random untried action next in line.
            edge = first + visits
            tree.swap_actions(edge, edge + int(rng.random() * (count - visits)))
            return edge
        if self.flat:
            return first + visits % count
        if is_root or self.forced.rate:
            in_turn = first + visits % count
            if self.forced.is_due(tree.edges[in_turn, TRIES], visits, count, is_root):
                return in_turn
        weight = c * math.sqrt(math.log(visits))
        best_score = -math.inf
        best_edge = first
        for edge in range(first, first + count):
            score = tree.edges[edge, Q] + weight * tree.edges[edge, BONUS]
            if score > best_score:
                best_score = score
                best_edge = edge
        return best_edge

    def back_up(self, tree: SearchTree, search: int, steps: int, leaf: int, G: float) -> None:
        """Update the path from its end. `G` is the return from there, and `leaf` its node."""
        if leaf != NONE:
            tree.values[leaf] = G
        child = leaf
        for step in range(steps - 1, -1, -1):
            node = self.path[search, step, _NODE]
            edge = self.path[search, step, _EDGE]
            reward = self.path_rewards[search, step, _REWARD]
            next_value = G
            G = reward + self.discount * G
            stats = tree.edges[edge]
            stats[TRIES] += 1
            stats[BONUS] = 1 / math.sqrt(stats[TRIES])
            if self.bellman_backups:
                # A listed outcome's value is read anew at each backup. Any other is added once.
                if child != NONE:
                    is_listed = tree.count_outcome(edge, child)
                    next_value = 0.0 if is_listed else tree.values[child]
                stats[REWARD_SUM] += reward + self.discount * next_value
                self.update_value(tree, node, edge)
                child = node
            else:
                side = self.path_rewards[search, step, _SIDE]
                stats[Q] += (side * G - stats[Q]) / stats[TRIES]
        ReturnSpread(self.return_stats[search]).add(G)

    def update_value(self, tree: SearchTree, node: int, edge: int) -> None:
        """V(s) moves from the mean of the tries' Q to the largest Q, as the visits grow.

        With no rollouts there is less luck, so it is the largest at once. The value function then
        stands for the actions that are still untried.
        """
        first = tree.nodes[node, FIRST_EDGE]
        count = tree.nodes[node, EDGE_COUNT]
        visits = tree.nodes[node, VISITS]
        tree.update_q(edge, self.discount)
        # One more action is updated in turn, or one that is seldom tried would fall behind.
        tree.update_q(first + visits % count, self.discount)
        mean = 0.0
        best = -math.inf
        for stats in tree.edges[first : first + count]:
            mean += stats[TRIES] * stats[Q] / visits
            if stats[TRIES]:
                best = max(best, stats[Q])
        if not self.trusts_leaves:
            halfway = _VISITS_TO_TRUST_MAX * count
            tree.values[node] = mean + (best - mean) * visits / (visits + halfway)
        elif visits >= count:
            tree.values[node] = best
        else:
            tree.values[node] = max(best, tree.values[node])


@part
def _puct(edges: Floats, weight: float) -> int:
    """The largest Q + c P √N(s) / (1 + N(s, a)), where `weight` is c √N(s) (Silver et al. 2017).

    An untried action has the state's mean for its Q.
    """
    total = 0.0
    tries = 0.0
    for edge in edges:
        total += edge[TRIES] * edge[Q]
        tries += edge[TRIES]
    best_score = -math.inf
    best = 0
    for i, edge in enumerate(edges):
        q = edge[Q] if edge[TRIES] else total / max(tries, 1.0)
        score = q + weight * edge[PRIOR] / (1 + edge[TRIES])
        if score > best_score:
            best_score = score
            best = i
    return best
