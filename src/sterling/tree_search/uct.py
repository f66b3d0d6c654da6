"""One simulation of Monte Carlo tree search: selection, expansion, rollout and backup."""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from sterling.arrays import Flags, Floats, Integers
from sterling.compiled import kernel, part
from sterling.errors import SterlingError
from sterling.tree_search.generative import ROOT, GenerativeModel
from sterling.tree_search.heuristics import Heuristic
from sterling.tree_search.tree import (
    ACTION,
    BONUS,
    CHILD,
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

    @classmethod
    def empty(cls) -> "ReturnSpread":
        return cls(np.zeros(5))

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


@part
class UCT(NamedTuple):
    flat: bool
    """True for simple Monte Carlo search, whose tree is the root alone."""
    bellman_backups: bool
    """With one player, values are backed up by Bellman's equation. In a game, means do better."""
    exploration: float
    forced: ForcedTries
    discount: float
    depth: int
    rollout_steps: int
    rollout: Heuristic
    value: Heuristic
    priors: Heuristic
    returns: ReturnSpread
    cut_off: Flags
    """One item: whether any simulation came to the depth limit before its episode ended."""
    path: Integers
    """At each step of a simulation within the tree: the node and the edge."""
    path_rewards: Floats
    """At each of those steps: the reward, and the side that chose."""

    def simulate(
        self, tree: SearchTree, model: GenerativeModel, root: int, root_depth: int, rng: Generator
    ) -> None:
        """Select down the tree, add one node, roll out from it, and back the return up."""
        model.restore(ROOT, rng)
        c = self.exploration * self.returns.spread()
        node = root
        leaf = NONE
        steps = 0
        G = 0.0
        while True:
            edge = self.select(tree, node, c, steps == 0, rng)
            side = model.side()
            reward, ended = model.step(tree.links[edge, ACTION], rng)
            self.path[steps, _NODE] = node
            self.path[steps, _EDGE] = edge
            self.path_rewards[steps, _REWARD] = reward
            self.path_rewards[steps, _SIDE] = side
            steps += 1
            if ended:
                break
            if steps == self.depth or self.flat:
                G = self.roll_out(model, self.depth - steps, rng)
                break

            # The edge's latest child is most often the right one, which saves a look in the table.
            key = model.key()
            depth = root_depth + steps
            node = tree.links[edge, CHILD]
            if node == NONE or not tree.is_at(node, key, depth):
                slot = tree.slot(key, depth)
                node = tree.table[slot]
                tree.links[edge, CHILD] = node
                if node == NONE:
                    leaf = self.expand(tree, model, slot, key, depth)
                    G = self.roll_out(model, self.depth - steps, rng)
                    tree.values[leaf] = G
                    break
        self.back_up(tree, steps, leaf, G)

    def select(self, tree: SearchTree, node: int, c: float, is_root: bool, rng: Generator) -> int:
        """An action that is untried or due, or else the largest Q + c √(ln N(s) / N(s, a))."""
        first = tree.nodes[node, FIRST_EDGE]
        count = tree.nodes[node, EDGE_COUNT]
        visits = tree.nodes[node, VISITS]
        tree.nodes[node, VISITS] += 1
        if self.priors.given:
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

    def expand(
        self, tree: SearchTree, model: GenerativeModel, slot: int, key: int, depth: int
    ) -> int:
        """Add a node for the model's current state."""
        actions = model.choices().actions
        node = tree.add(slot, key, depth, actions)
        if self.priors.given:
            priors = self.priors.at(model, actions)[0]
            total = _total(priors, actions)
            first = tree.nodes[node, FIRST_EDGE]
            for i, action in enumerate(actions):
                tree.edges[first + i, PRIOR] = priors[action] / total if total else 1 / len(actions)
        return node

    def roll_out(self, model: GenerativeModel, steps_left: int, rng: Generator) -> float:
        """The first player's return from the current state, ending in the value function's."""
        G = 0.0
        weight = 1.0
        for _ in range(min(steps_left, self.rollout_steps)):
            reward, ended = model.step(self.rollout_action(model, rng), rng)
            G += weight * reward
            weight *= self.discount
            if ended:
                return G
        if steps_left <= self.rollout_steps:
            self.cut_off[0] = True
        return G + weight * self.value.leaf_value(model)

    def rollout_action(self, model: GenerativeModel, rng: Generator) -> int:
        """A draw from the rollout policy, or a uniform one where that gives no available action."""
        actions = model.choices().actions
        draw = rng.random()
        chosen = actions[int(draw * len(actions))]
        if self.rollout.given:
            probabilities = self.rollout.at(model, actions)[0]
            draw *= _total(probabilities, actions)
            for action in actions:
                if draw >= 0 and probabilities[action] > 0:
                    chosen = action
                    draw -= probabilities[action]
        return chosen

    def back_up(self, tree: SearchTree, steps: int, leaf: int, G: float) -> None:
        """Update the path from its end. `G` is the return from there, and `leaf` its node."""
        child = leaf
        for step in range(steps - 1, -1, -1):
            node = self.path[step, _NODE]
            edge = self.path[step, _EDGE]
            reward = self.path_rewards[step, _REWARD]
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
                stats[Q] += (self.path_rewards[step, _SIDE] * G - stats[Q]) / stats[TRIES]
        self.returns.add(G)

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
        if self.rollout_steps or not self.value.given:
            halfway = _VISITS_TO_TRUST_MAX * count
            tree.values[node] = mean + (best - mean) * visits / (visits + halfway)
        elif visits >= count:
            tree.values[node] = best
        else:
            tree.values[node] = max(best, tree.values[node])


@part
def _total(probabilities: Floats, actions: Integers) -> float:
    total = 0.0
    for action in actions:
        total += probabilities[action]
    return total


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


@kernel
def run_simulations(
    uct: UCT,
    tree: SearchTree,
    model: GenerativeModel,
    root_depth: Integers,
    count: Integers,
    rng: Generator,
    spare_rng: Generator,
) -> int:
    """Returns the root's node. The two numbers come in arrays, to be changed between calls.

    The clock decides how many calls there are, so what happens once a call draws from `spare_rng`.
    """
    model.restore(ROOT, spare_rng)
    slot = tree.slot(model.key(), root_depth[0])
    if tree.table[slot] == NONE:
        uct.expand(tree, model, slot, model.key(), root_depth[0])
    for _ in range(count[0]):
        uct.simulate(tree, model, tree.table[slot], root_depth[0], rng)
    return tree.table[slot]
