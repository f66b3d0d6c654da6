"""Monte Carlo tree search (Kocsis and Szepesvári 2006), and simple Monte Carlo search."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from sterling import checks
from sterling.arrays import Floats, Integers
from sterling.compiled import bind, kernel, part
from sterling.errors import SterlingError
from sterling.training.task import Task
from sterling.training.unused import Unused, if_changed
from sterling.tree_search.heuristics import Advice, policy_advice, value_advice
from sterling.tree_search.planner import Budget, Found, Planner
from sterling.tree_search.tree import (
    ACTION,
    CHILD,
    COUNT,
    FIRST,
    MEAN,
    NONE,
    PAID,
    PRIOR,
    TRIES,
    VISITS,
    WIDTH,
    Tree,
    spare_outcomes,
)
from sterling.tree_search.worlds import ROOT

SIMULATIONS = 1_000
_DOUBT = 3
_LONGEST_WAIT = 8
"""The most moves between two searches for which the tree is kept."""


@dataclass(frozen=True, kw_only=True)
class MonteCarloSearch(Planner):
    """Tries each action as often, follows it by the `rollout` policy, and takes the best mean.

    A simulation ends in the `value` after `rollout_steps`: at once, if there is no `rollout`.
    """

    rollout: Any = None
    value: Any = None
    rollout_steps: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.rollout_steps is not None:
            checks.count("rollout_steps", self.rollout_steps, 0)

    def unused_settings(self, task: Task, world: object) -> Iterator[Unused]:
        if self.rollout_steps == 0 or self.reach(task) == 1:
            because = "no step is left for a rollout"
            fix = "Raise rollout_steps or depth, or leave it out."
            yield from if_changed(self, "rollout", because=because, fix=fix, refused=False)

    def start(self, task: Task, world: Any, rng: Generator) -> "_Grower":
        return _Grower(self, task, world, rng, self._search(task, -1.0, None), 1)

    def _search(self, task: Task, exploration: float, priors: Any) -> "Search":
        depth, steps = self.reach(task), self.rollout_steps
        if steps is None:
            steps = 0 if self.value is not None and self.rollout is None else depth
        return Search(
            exploration=float(exploration),
            alone=exploration >= 0 and not task.source.is_game,
            discount=task.discount,
            depth=depth,
            rollout_steps=int(steps),
            rollout=policy_advice(task, self.rollout, False),
            value=value_advice(task, self.value),
            priors=policy_advice(task, priors, True),
            returns=np.zeros(6),
            path=np.zeros((depth, 2), np.int64),
            paid=np.zeros((depth, 2)),
        )


@dataclass(frozen=True, kw_only=True)
class MCTS(MonteCarloSearch):
    """Grows a tree by UCT or, with `priors`, by PUCT, and takes the best of the actions tried most.

    `exploration` is in units of the returns' spread, so the scale of rewards does not matter.
    """

    exploration: float = math.sqrt(2)
    priors: Any = None
    max_nodes: int = 10_000_000

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.number("exploration", self.exploration, 0)
        checks.number("max_nodes", checks.count("max_nodes", self.max_nodes), 1, 2**31)

    def unused_settings(self, task: Task, world: object) -> Iterator[Unused]:
        yield from super().unused_settings(task, world)
        if self.exploration == 0:
            because, fix = "exploration is 0", "Raise that, or leave it out."
            yield from if_changed(self, "priors", because=because, fix=fix, refused=False)

    def start(self, task: Task, world: Any, rng: Generator) -> "_Grower":
        search = self._search(task, self.exploration, self.priors)
        return _Grower(self, task, world, rng, search, int(self.max_nodes))


@part
class Search(NamedTuple):
    exploration: float
    """Negative for simple Monte Carlo search, whose tree is the root alone."""
    alone: bool
    """With one player, values are backed up by Bellman's equation. In a game, means do better."""
    discount: float
    depth: int
    rollout_steps: int
    rollout: Advice
    value: Advice
    priors: Advice
    returns: Floats
    """Their count, mean, squared deviations, least and most, and whether one was cut off."""
    path: Integers
    """Nodes and edges."""
    paid: Floats
    """At each step of the path: the reward, and the side that chose."""

    def simulate(self, tree: Tree, world: Any, root: int, start: int, rng: Generator) -> None:
        """Select down the tree, add one node, roll out from it, and back the return up."""
        world.back(ROOT, rng)
        node, leaf, steps, G, c = root, NONE, 0, 0.0, self.exploration * self.spread()
        while True:
            edge, side = self.select(tree, node, c, rng), world.side()
            reward, ended = world.step(tree.links[edge, ACTION], rng)
            self.path[steps, 0], self.path[steps, 1] = node, edge
            self.paid[steps, 0], self.paid[steps, 1] = reward, side
            steps += 1
            if ended:
                break
            if steps == self.depth or self.exploration < 0:
                G = self.roll_out(world, self.depth - steps, rng)
                break
            key, node = world.key(), tree.links[edge, CHILD]
            if node == NONE or not tree.is_at(node, key, start + steps):
                slot = tree.slot(key, start + steps)
                node = tree.links[edge, CHILD] = tree.table[slot]
                if node == NONE:
                    leaf = self.expand(tree, world, slot, key, start + steps)
                    G = tree.values[leaf] = self.roll_out(world, self.depth - steps, rng)
                    break
        for step in range(steps - 1, -1, -1):
            node, edge, reward = self.path[step, 0], self.path[step, 1], self.paid[step, 0]
            stats, ahead, G = tree.edges[edge], G, reward + self.discount * G
            stats[TRIES] += 1
            stats[WIDTH] = 1 / math.sqrt(stats[TRIES])
            if self.alone:
                listed = leaf != NONE and tree.count_outcome(edge, leaf)
                ahead = ahead if leaf == NONE else tree.values[leaf]
                stats[PAID] += reward + (0.0 if listed else self.discount * ahead)
                self.revalue(tree, node, edge)
                leaf = node
            else:
                stats[MEAN] += (self.paid[step, 1] * G - stats[MEAN]) / stats[TRIES]
        self.note(G)

    def revalue(self, tree: Tree, node: int, edge: int) -> None:
        """V(s) moves from the mean of the tries' Q to the largest, as the visits grow. With no
        rollouts, and so less luck, it is the largest at once; the `value` stands for the actions
        still untried.

        One more action is refreshed in turn, or one that is seldom tried would fall behind.
        """
        first, count, visits = (
            tree.nodes[node, FIRST],
            tree.nodes[node, COUNT],
            tree.nodes[node, VISITS],
        )
        tree.refresh(edge, self.discount)
        tree.refresh(first + visits % count, self.discount)
        mean, best = 0.0, -math.inf
        for stats in tree.edges[first : first + count]:
            mean += stats[TRIES] * stats[MEAN] / visits
            best = max(best, stats[MEAN]) if stats[TRIES] else best
        if self.rollout_steps or not self.value.given:
            tree.values[node] = mean + (best - mean) * visits / (visits + _DOUBT * count)
        else:
            tree.values[node] = best if visits >= count else max(best, tree.values[node])

    def select(self, tree: Tree, node: int, c: float, rng: Generator) -> int:
        """Each untried action first, and then the largest Q + c √(ln N(s) / N(s, a))."""
        first, count, visits = (
            tree.nodes[node, FIRST],
            tree.nodes[node, COUNT],
            tree.nodes[node, VISITS],
        )
        tree.nodes[node, VISITS] += 1
        if self.priors.given:
            return _by_priors(tree.edges[first : first + count], c * math.sqrt(visits + 1)) + first
        if visits < count:
            edge, other = first + visits, first + visits + int(rng.random() * (count - visits))
            tree.links[edge, ACTION], tree.links[other, ACTION] = (
                tree.links[other, ACTION],
                tree.links[edge, ACTION],
            )
            return edge
        if c < 0:
            return first + visits % count
        c, best, choice = c * math.sqrt(math.log(visits)), -math.inf, first
        for edge in range(first, first + count):
            score = tree.edges[edge, MEAN] + c * tree.edges[edge, WIDTH]
            best, choice = max(best, score), edge if score > best else choice
        return choice

    def expand(self, tree: Tree, world: Any, slot: int, key: int, depth: int) -> int:
        actions = world.choices().actions
        node = tree.add(slot, key, depth, actions)
        if self.priors.given:
            priors, first = self.priors.about(world.seen()[0], actions)[0], tree.nodes[node, FIRST]
            total = _total(priors, actions)
            for i, action in enumerate(actions):
                tree.edges[first + i, PRIOR] = priors[action] / total if total else 1 / len(actions)
        return node

    def roll_out(self, world: Any, steps: int, rng: Generator) -> float:
        G, weight = 0.0, 1.0
        for _ in range(min(steps, self.rollout_steps)):
            actions, left = world.choices().actions, rng.random()
            choice = actions[int(left * len(actions))]
            if self.rollout.given:
                chances = self.rollout.about(world.seen()[0], actions)[0]
                left *= _total(chances, actions)
                for action in actions:
                    if left >= 0 and chances[action] > 0:
                        choice, left = action, left - chances[action]
            reward, ended = world.step(choice, rng)
            G, weight = G + weight * reward, weight * self.discount
            if ended:
                return G
        self.returns[5] += steps <= self.rollout_steps
        return G + weight * self.value.value(world)

    def note(self, G: float) -> None:
        if not math.isfinite(G):
            raise SterlingError("The simulator gave a reward that is not finite.")
        stats, before = self.returns, self.returns[1]
        stats[3], stats[4] = (min(stats[3], G), max(stats[4], G)) if stats[0] else (G, G)
        stats[0] += 1
        stats[1] += (G - before) / stats[0]
        stats[2] += (G - before) * (G - stats[1])

    def spread(self) -> float:
        """The returns' deviation. Their range keeps it up when one outcome has become usual."""
        stats = self.returns
        least = max((stats[4] - stats[3]) / 4, 1e-9 * abs(stats[1]), 1e-100)
        return max(math.sqrt(stats[2] / max(stats[0], 1.0)), least)


@part
def _total(chances: Floats, actions: Integers) -> float:
    total = 0.0
    for action in actions:
        total += chances[action]
    return total


@part
def _by_priors(edges: Floats, c: float) -> int:
    """The largest Q + c P √N(s) / (1 + N(s, a)). An untried action has the state's mean for Q."""
    total, tries, best, choice = 0.0, 0.0, -math.inf, 0
    for edge in edges:
        total, tries = total + edge[TRIES] * edge[MEAN], tries + edge[TRIES]
    for i, edge in enumerate(edges):
        mean = edge[MEAN] if edge[TRIES] else total / max(tries, 1.0)
        score = mean + c * edge[PRIOR] / (1 + edge[TRIES])
        best, choice = max(best, score), i if score > best else choice
    return choice


@kernel
def _grow(search: Search, tree: Tree, world: Any, plan: Integers, rng: Generator) -> int:
    """`plan` holds the root's depth, and the simulations to run. Returns the root."""
    world.back(ROOT, rng)
    slot = tree.slot(world.key(), plan[0])
    if tree.table[slot] == NONE:
        search.expand(tree, world, slot, world.key(), plan[0])
    for _ in range(plan[1]):
        search.simulate(tree, world, tree.table[slot], plan[0], rng)
    return tree.table[slot]


class _Grower:
    def __init__(
        self, planner: Planner, task: Task, world: Any, rng: Generator, search: Search, most: int
    ) -> None:
        self._planner, self._world, self._rng, self._search = planner, world, rng, search
        self._most, self._width, self._plan = most, len(task.actions), np.zeros(2, np.int64)
        self._steps = search.depth * search.alone
        self._clear()

    def _clear(self) -> None:
        size = min(self._planner.simulations or 2**14, self._most, 2**22 // self._width) + 2
        self._adopt(
            Tree.of(int(size), int(size) * self._width, spare_outcomes(int(size), self._steps))
        )
        self._search.returns[:], self._root = 0, NONE

    def _adopt(self, tree: Tree) -> None:
        self._tree = tree
        self._grow = bind(_grow, self._search, tree, self._world, self._plan, self._rng)

    def _find_root(self) -> None:
        """The same state, or else one a few moves on. Without either, the tree starts anew."""
        tree, start = self._tree, int(self._plan[0])
        if tree.used[0]:
            self._world.back(ROOT, self._rng)
            key, later = self._world.key(), range(start + 1, start + _LONGEST_WAIT + 1)
            depths = [d for d in (start, *later) if tree.table[tree.slot(key, d)] != NONE]
            # What was cut off at the old depth would mislead a search that looks further.
            search = self._search
            sound = not search.returns[5] or search.discount**search.depth < 0.011
            if depths and sound and search.exploration >= 0 and isinstance(self._world, tuple):
                self._plan[0] = depths[0]
            else:
                self._clear()

    def _room(self) -> int:
        if self._search.exploration < 0:
            return 2**62
        tree = self._tree
        if (
            tree.room(self._width, self._steps) < 2 + 64 * (tree.used[2] > len(tree.outcomes) / 2)
            or tree.used[0] >= self._most
        ):
            tree = tree.moved(
                self._plan[0], max(int(tree.used[0]), 2**10), self._width, self._steps
            )
            if tree.used[0] >= self._most:
                raise SterlingError(
                    f"The tree has reached max_nodes={self._most:,}. Raise it, or search less."
                )
            self._adopt(tree)
        return max(int(min(tree.room(self._width, self._steps), self._most - tree.used[0])) - 1, 1)

    def lines(self, depth: int) -> list[tuple[tuple[int, ...], int, float]]:
        return [] if self._root == NONE else list(self._tree.lines(self._root, depth))

    def think(self, depth: int) -> Found:
        if depth != self._search.depth:
            self._search = self._search._replace(depth=depth)
            self._adopt(self._tree)
        budget = Budget(self._planner, SIMULATIONS)
        self._find_root()
        try:
            for size in budget.chunks(self._room):
                self._plan[1] = size
                self._root = self._grow()
        except BaseException:
            self._clear()
            raise
        first, count = self._tree.nodes[self._root, FIRST : COUNT + 1]
        edges, actions = (
            self._tree.edges[first : first + count],
            self._tree.links[first : first + count, ACTION],
        )
        q, visits = np.full(self._width, -np.inf), np.zeros(self._width, np.int64)
        q[actions], visits[actions] = (
            np.where(edges[:, TRIES] > 0, edges[:, MEAN], np.nan),
            edges[:, TRIES],
        )
        tries = edges[:, TRIES] > edges[:, TRIES].max() / 3
        return Found(
            actions[np.lexsort((edges[:, MEAN], tries))[-1]],
            q,
            visits,
            budget.spent,
            self._search.depth,
        )
