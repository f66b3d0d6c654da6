"""PUCT from many roots at once, so that one forward pass evaluates a leaf of each."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from sterling.arrays import Floats, Integers
from sterling.compiled import kernel, part
from sterling.functions.networks.two_heads import PolicyValueNetwork
from sterling.tree_search.generative import ROOT, GenerativeModel
from sterling.tree_search.root_selection import DirichletRoot, GumbelRoot, mixed_value
from sterling.tree_search.tree import (
    ACTION,
    EDGE_COUNT,
    FIRST_EDGE,
    NONE,
    TRIES,
    Q,
    SearchTree,
)
from sterling.tree_search.uct import UCT

UNAVAILABLE = -1.0
"""In a policy, in place of the probability of an action that its state does not offer."""

_SEARCH, _STEPS, _LEAF, _SIDE = range(4)


@part
class Findings(NamedTuple):
    """What the searches found. Each array has a row for each."""

    actions: Integers
    policies: Floats
    """π′, which improves on the network's policy."""
    values: Floats
    """Σ π′(a) Q(s, a), for the player to move."""

    @classmethod
    def empty(cls, searches: int, action_count: int) -> "Findings":
        policies = np.zeros((searches, action_count))
        return cls(np.zeros(searches, np.int64), policies, np.zeros(searches))

    def only(self, rows: slice) -> "Findings":
        return Findings(self.actions[rows], self.policies[rows], self.values[rows])


@part
class BatchedSearch(NamedTuple):
    """Search i starts from the model's slot `ROOT + i`, and its root is node i of the one tree."""

    simulations: int
    uct: UCT
    at_root: GumbelRoot | DirichletRoot
    tree: SearchTree
    model: GenerativeModel
    net: PolicyValueNetwork
    found: Findings
    waiting: Integers
    """For each row of the network: the search, its steps, its new node and the side to move."""
    root_values: Floats
    """The network's, for the player to move."""
    scratch_policy: Floats

    @classmethod
    def of(
        cls,
        simulations: int,
        exploration: float,
        discount: float,
        gumbel: bool,
        model: GenerativeModel,
        net: PolicyValueNetwork,
        found: Findings,
    ) -> "BatchedSearch":
        searches, action_count = found.policies.shape
        nodes = searches * (simulations + 1)
        at_root: GumbelRoot | DirichletRoot = DirichletRoot(np.zeros(action_count))
        if gumbel:
            at_root = GumbelRoot.of(simulations, searches, action_count)
        return cls(
            simulations=simulations,
            tree=SearchTree.empty(nodes, nodes * action_count, 0),
            uct=UCT.of(exploration, discount, simulations, searches)._replace(has_priors=True),
            at_root=at_root,
            model=model,
            net=net,
            found=found,
            waiting=np.zeros((searches, 4), np.int64),
            root_values=np.zeros(searches),
            scratch_policy=np.zeros(action_count),
        )

    def root_edges(self, search: int) -> tuple[int, Floats]:
        first = self.tree.nodes[search, FIRST_EDGE]
        return first, self.tree.edges[first : first + self.tree.nodes[search, EDGE_COUNT]]

    def set_priors(self, row: int, node: int) -> None:
        first = self.tree.nodes[node, FIRST_EDGE]
        actions = self.tree.links[first : first + self.tree.nodes[node, EDGE_COUNT], ACTION]
        self.tree.set_priors(node, self.net.policy(row, actions)[0])

    def plant_roots(self, rng: Generator) -> None:
        tree, model = self.tree, self.model
        searches = len(self.root_values)
        tree.clear()
        for search in range(searches):
            model.restore(ROOT + search, rng)
            # Depths that no other search reaches keep their nodes apart in the table.
            depth = search * (self.simulations + 1)
            tree.add(tree.slot(model.key(), depth), model.key(), depth, model.choices().actions)
            self.net.network.load(search, model.seen()[0])
            self.uct.forget_returns(search)
        self.net.network.forward(searches)
        for search in range(searches):
            self.set_priors(search, search)
            self.root_values[search] = self.net.value(search)
            self.at_root.begin(search, self.root_edges(search)[1], rng)

    def simulate_each(self, simulation: int, rng: Generator) -> None:
        """One simulation of every search."""
        tree, model, waiting = self.tree, self.model, self.waiting
        rows = 0
        for search in range(len(self.root_values)):
            first, edges = self.root_edges(search)
            chosen = self.at_root.select(search, edges, self.root_values[search], simulation)
            edge = NONE if chosen == NONE else first + chosen
            steps, leaf, ended = self.uct.descend(tree, model, search, search, edge, rng)
            if ended:
                self.uct.back_up(tree, search, steps, leaf, 0.0)
                continue
            self.net.network.load(rows, model.seen()[0])
            waiting[rows, _SEARCH] = search
            waiting[rows, _STEPS] = steps
            waiting[rows, _LEAF] = leaf
            waiting[rows, _SIDE] = model.side()
            rows += 1
        if rows:
            self.net.network.forward(rows)
        for row in range(rows):
            leaf = waiting[row, _LEAF]
            if leaf != NONE:
                self.set_priors(row, leaf)
            G = waiting[row, _SIDE] * self.net.value(row)
            self.uct.back_up(tree, waiting[row, _SEARCH], waiting[row, _STEPS], leaf, G)

    def conclude(self, search: int, rng: Generator) -> None:
        found, policy = self.found, self.scratch_policy
        first, edges = self.root_edges(search)
        chosen = self.at_root.conclude(search, edges, self.root_values[search], policy, rng)
        found.actions[search] = self.tree.links[first + chosen, ACTION]
        for action in range(len(policy)):
            found.policies[search, action] = UNAVAILABLE
        untried = mixed_value(edges, self.root_values[search])
        found.values[search] = 0.0
        for i in range(len(edges)):
            found.policies[search, self.tree.links[first + i, ACTION]] = policy[i]
            found.values[search] += policy[i] * (edges[i, Q] if edges[i, TRIES] else untried)


@kernel
def search_all(batch: BatchedSearch, rng: Generator) -> None:
    batch.plant_roots(rng)
    for simulation in range(batch.simulations):
        batch.simulate_each(simulation, rng)
    for search in range(len(batch.root_values)):
        batch.conclude(search, rng)
