"""The tree of a Monte Carlo search from move to move: reusing it, enlarging it and reading it."""

import numpy as np
from numpy.random import Generator

from sterling.compiled import bind
from sterling.errors import SterlingError
from sterling.tree_search.env_copies import GenerativeEnv
from sterling.tree_search.generative import ROOT, GenerativeModel
from sterling.tree_search.planner import (
    DEFAULT_SIMULATIONS,
    NEGLIGIBLE_DISCOUNT,
    UNLIMITED,
    Budget,
    Planner,
    SearchResult,
)
from sterling.tree_search.simulation import LeafEvaluation, run_simulations
from sterling.tree_search.tree import ACTION, NONE, TRIES, Line, Q, SearchTree, outcome_capacity
from sterling.tree_search.uct import UCT

_MAX_MOVES_BETWEEN_SEARCHES = 8
"""Ours. The next root is looked for down to this depth under the last one."""

_LEAST_SHARE_OF_TRIES = 3
"""Ours. An action can be chosen only if no other was tried so many times as often."""

# These are ours, and change only how often the tree is copied.
_INITIAL_NODES = 2**14
_MAX_INITIAL_EDGES = 2**22
_MIN_ADDED_NODES = 2**10
_MIN_CHUNK = 64


class MCTSState:
    def __init__(
        self,
        planner: Planner,
        uct: UCT,
        leaves: LeafEvaluation,
        model: GenerativeModel,
        action_count: int,
        max_nodes: int,
        rng: Generator,
    ) -> None:
        self._planner = planner
        self._uct = uct
        self._leaves = leaves
        self._model = model
        self._action_count = action_count
        self._max_nodes = max_nodes
        self._rng = rng
        self._spare_rng = np.random.default_rng(0)
        self._new_outcomes = uct.depth if uct.bellman_backups else 0
        """The most outcomes that one simulation adds to the tree."""
        self._root_depth = np.zeros(1, np.int64)
        self._chunk = np.zeros(1, np.int64)
        self._clear()

    def search(self, depth: int) -> SearchResult:
        if depth != self._uct.depth:
            self._uct = self._uct._replace(depth=depth)
            self._use(self._tree)
        budget = Budget(self._planner, DEFAULT_SIMULATIONS)
        self._move_root()
        try:
            for size in budget.chunks(self._make_room):
                self._chunk[0] = size
                self._root = self._run()
        except BaseException:
            self._clear()  # A simulation that was stopped leaves its counts half updated.
            raise
        return self._result(budget.spent)

    def lines(self, depth: int, *, spanning: bool = False) -> list[Line]:
        """The lines of the latest search, of at most `depth` actions.

        If they are `spanning`, what follows a node is listed only once.
        """
        if self._root == NONE:
            return []
        if spanning:
            return self._tree.spanning_lines(self._root, depth)
        return list(self._tree.lines(self._root, depth))

    def _result(self, simulations: int) -> SearchResult:
        own = self._tree.edges_of(self._root)
        actions = self._tree.links[own, ACTION]
        tries = self._tree.edges[own, TRIES]
        values = self._tree.edges[own, Q]

        q = np.full(self._action_count, -np.inf)
        q[actions] = np.where(tries > 0, values, np.nan)
        visits = np.zeros(self._action_count, np.int64)
        visits[actions] = tries
        is_well_tried = tries > tries.max() / _LEAST_SHARE_OF_TRIES
        best = np.lexsort((values, is_well_tried))[-1]
        return SearchResult(actions[best], q, visits, simulations, self._uct.depth)

    def _clear(self) -> None:
        wanted = self._planner.simulations or _INITIAL_NODES
        nodes = int(min(wanted, self._max_nodes, _MAX_INITIAL_EDGES // self._action_count)) + 2
        outcomes = outcome_capacity(nodes, self._new_outcomes)
        self._use(SearchTree.empty(nodes, nodes * self._action_count, outcomes))
        self._uct.forget_returns(0)
        self._leaves.cut_off[0] = False
        self._root = NONE

    def _use(self, tree: SearchTree) -> None:
        self._tree = tree
        self._run = bind(
            run_simulations,
            self._uct,
            self._leaves,
            tree,
            self._model,
            self._root_depth,
            self._chunk,
            self._rng,
            self._spare_rng,
        )

    def _move_root(self) -> None:
        """Find the model's root in the tree, where it was or a few moves on, or else start anew."""
        tree = self._tree
        if not tree.node_count:
            return
        self._model.restore(ROOT, self._rng)
        key = self._model.key()
        if self._can_reuse_tree():
            last_depth = int(self._root_depth[0])
            for depth in range(last_depth, last_depth + _MAX_MOVES_BETWEEN_SEARCHES + 1):
                if tree.table[tree.slot(key, depth)] != NONE:
                    self._root_depth[0] = depth
                    return
        self._clear()

    def _can_reuse_tree(self) -> bool:
        uct = self._uct
        # An env's keys count from its root, and so mean nothing in another search.
        if uct.flat or isinstance(self._model, GenerativeEnv):
            return False
        # What was cut off at the old depth would mislead a search that looks further.
        return not self._leaves.cut_off[0] or uct.discount**uct.depth < 1.1 * NEGLIGIBLE_DISCOUNT

    def _make_room(self) -> int:
        """Enlarge the tree if it is nearly full, and return how many simulations surely fit."""
        if self._uct.flat:
            return UNLIMITED
        if self._is_nearly_full():
            added = max(self._tree.node_count, _MIN_ADDED_NODES)
            tree = self._tree.compacted(
                int(self._root_depth[0]), added, self._action_count, self._new_outcomes
            )
            if tree.node_count >= self._max_nodes:
                raise SterlingError(
                    f"The tree has reached max_nodes={self._max_nodes:,}. Raise it, or search less."
                )
            self._use(tree)
        room = min(self._room(), self._max_nodes - self._tree.node_count)
        return max(room - 1, 1)  # The root may need a node too.

    def _room(self) -> int:
        return self._tree.room(self._action_count, self._new_outcomes)

    def _is_nearly_full(self) -> bool:
        tree = self._tree
        needed = 2  # For the root and one simulation.
        if tree.outcome_count > len(tree.outcomes) / 2:
            # Outcomes are reserved for the worst case, so tiny chunks would go on for long.
            needed += _MIN_CHUNK
        return self._room() < needed or tree.node_count >= self._max_nodes
