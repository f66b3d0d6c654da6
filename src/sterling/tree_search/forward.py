"""Full-width forward search, and alpha-beta (Knuth and Moore 1975), with iterative deepening."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.random import Generator

from sterling import checks
from sterling.arrays import Floats, Integers
from sterling.compiled import bind, is_compiled
from sterling.errors import SterlingError
from sterling.training.task import Task
from sterling.training.unused import Unused, if_changed
from sterling.tree_search.compiled_models import GenerativeMDP
from sterling.tree_search.expectimax import MAX_COMPILED_STEPS, Expectimax, run_expectimax
from sterling.tree_search.generative import GenerativeModel
from sterling.tree_search.heuristics import ValueLike, value_heuristic
from sterling.tree_search.observers import NoObserver
from sterling.tree_search.planner import Budget, Planner, SearchResult, SearchState

_MAX_PYTHON_STEPS = 200_000
"""Ours. It takes the place of `MAX_COMPILED_STEPS` for a search in plain Python."""

_TIE_BREAK_SHARE = 0.02
_LEAST_TIE_BREAK_STEPS = 1_000
"""Ours. Breaking a tie takes at most that share of the search's steps, or this many if more."""


@dataclass(frozen=True, kw_only=True)
class ForwardSearch(Planner):
    """Forward search, or expectimax: it tries every action and outcome to a depth.

    With a budget it uses iterative deepening, and answers from the deepest search that it finished.
    With none it goes straight to `depth`, and more than 200,000,000 steps is an error, or 200,000
    in plain Python.

    Among moves of equal value in a game, it takes the best by shallower searches, and so prefers
    the quickest win and the slowest loss. With no budget, those searches stop after 2% more steps,
    or 1,000 if that is more, and `Choice.simulations` leaves them out.

    Parameters
    ----------
    simulations : int, optional
        The most steps of the problem that one search takes.
    seconds : float, optional
        The most time that one search takes.
    depth : int, optional
        How many steps it looks ahead. By default, that is until the discount has shrunk rewards to
        1%, or the time limit if that is less, or else 1,000.
    value : function, learner, solution, dict or array, optional
        What a state at that depth is worth to the player to move. By default it is 0.
    samples : int
        How many outcomes of each action are drawn where they cannot be listed, as in sparse
        sampling (Kearns, Mansour and Ng 2002). A model lists them, and so takes no `samples`.
    """

    value: ValueLike | None = None
    samples: int = 8

    prunes: ClassVar[bool] = False

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.count("samples", self.samples)

    def unused_settings(self, task: Task, model: GenerativeModel) -> Iterator[Unused]:
        if isinstance(model, GenerativeMDP):
            because = "it follows every outcome of a model"
            yield from if_changed(self, "samples", because=because, fix="Leave it out.")

    def start(self, task: Task, model: GenerativeModel, rng: Generator) -> SearchState:
        return _IterativeDeepening(self, task, model, rng)


@dataclass(frozen=True, kw_only=True)
class AlphaBeta(ForwardSearch):
    """Forward search that skips the moves of a game which cannot matter. It has the same values.

    Like `ForwardSearch`, it prefers a quick win and a slow loss among moves of equal value.

    Parameters
    ----------
    simulations : int, optional
        The most steps of the game that one search takes. With a budget, it deepens iteratively.
    seconds : float, optional
        The most time that one search takes.
    depth : int, optional
        How many moves it looks ahead. By default it goes as deep as `ForwardSearch` does, which in
        a small game is to the end.
    value : function, learner, solution, dict or array, optional
        What a position at that depth is worth to the player to move. By default it is 0.
    samples : int
        How many outcomes of each move are drawn in a game of chance.
    """

    prunes: ClassVar[bool] = True


class _IterativeDeepening:
    def __init__(
        self, planner: ForwardSearch, task: Task, model: GenerativeModel, rng: Generator
    ) -> None:
        self._planner = planner
        self._rng = rng
        self._is_game = task.source.is_game
        self._max_steps = MAX_COMPILED_STEPS if is_compiled(model) else _MAX_PYTHON_STEPS
        depth = planner.search_depth(task)
        action_count = len(task.actions)
        checks.fits_in_memory("This search", 8 * depth * action_count, "Lower depth.")
        value = value_heuristic(task, planner.value)
        self._expectimax = Expectimax.of(
            depth, action_count, task.discount, value, planner.prunes, NoObserver(0)
        )
        self._run = bind(run_expectimax, self._expectimax, model, rng)
        self._samples = 1
        """One outcome stands for all, until a step is seen to draw a random number."""

    def search(self, depth: int) -> SearchResult:
        planner = self._planner
        budget = Budget(planner, self._max_steps)
        # One step ahead is the least that gives an action, so the planner's budget cannot stop it.
        first_budget = Budget(Planner(), self._max_steps)
        has_budget = planner.simulations or planner.seconds
        limits = range(1, depth + 1) if has_budget else [depth]
        result = None
        q_by_depth = []
        for limit in limits:
            rng_before = self._rng_state()
            if not self._search_to(limit, first_budget if limit == 1 else budget):
                break
            was_cut_off = self._expectimax.was_cut_off()
            exact = not was_cut_off and self._rng_state() == rng_before
            q = self._expectimax.q.copy()
            q_by_depth.append(q)
            visits = np.isfinite(q).astype(np.int64)
            result = SearchResult(int(q.argmax()), q, visits, 0, limit, exact)
            if not was_cut_off:
                break
        if result is None:
            raise SterlingError(
                f"A search to depth {depth:,} takes over {self._max_steps:,} steps. Give it a "
                "lower depth=, or seconds= or simulations=."
            )
        result = result._replace(simulations=first_budget.spent + budget.spent)
        # A draw is as good late as early.
        if self._is_game and result.q[result.action] != 0:
            tied = np.flatnonzero(result.q == result.q[result.action])
            if len(tied) > 1:
                shallower = q_by_depth if has_budget else self._shallower_q(result, tied)
                result = result._replace(action=_best_of(tied, shallower))
        return result

    def _shallower_q(self, result: SearchResult, tied: Integers) -> list[Floats]:
        """The root's values at depths 1, 2 and so on, until they decide among the `tied` moves."""
        search = self._expectimax
        value = result.q[result.action]
        state_before = self._rng.bit_generator.state
        search.allow(max(int(_TIE_BREAK_SHARE * result.simulations), _LEAST_TIE_BREAK_STEPS))
        q_by_depth = []
        for depth in range(1, result.depth):
            search.restart(depth, self._samples)
            if not self._run():
                break
            q_by_depth.append(search.q.copy())
            settled = np.count_nonzero(search.q[tied] == value)
            # It takes one move that has won, or all but one that have lost.
            if settled >= (1 if value > 0 else len(tied) - 1):
                break
        self._rng.bit_generator.state = state_before  # Later searches draw as if there were no tie.
        return q_by_depth

    def _search_to(self, depth: int, budget: Budget) -> bool:
        """One depth-limited search. Returns whether it finished within the budget."""
        rng_before = self._rng_state()
        state_before = self._rng.bit_generator.state
        self._expectimax.restart(depth, self._samples)
        for steps in budget.chunks():
            self._expectimax.allow(steps)
            finished = self._run()
            if self._samples < self._planner.samples and self._rng_state() != rng_before:
                self._samples = int(self._planner.samples)
                # The result then does not depend on when chance was first seen.
                self._rng.bit_generator.state = state_before
                return self._search_to(depth, budget)
            if finished:
                budget.spend(steps - self._expectimax.steps_left())
                return True
        return False

    def _rng_state(self) -> str:
        """It changes whenever a random number is drawn."""
        return repr(self._rng.bit_generator.state)


def _best_of(actions: Integers, q_by_depth: list[Floats]) -> int:
    """The best by the deepest search, then by the next deepest, and at last the first."""
    for q in reversed(q_by_depth):
        actions = actions[q[actions] == q[actions].max()]
    return int(actions[0])
