"""Full-width forward search, and alpha-beta (Knuth and Moore 1975)."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.random import Generator

from sterling import checks
from sterling.arrays import Floats, Integers
from sterling.compiled import bind, is_compiled, kernel, part
from sterling.errors import SterlingError
from sterling.training.task import Task
from sterling.training.unused import Unused, if_changed
from sterling.tree_search.heuristics import Advice, value_advice
from sterling.tree_search.planner import Budget, Found, Planner
from sterling.tree_search.worlds import ROOT, ModelWorld

MOST_STEPS = 200_000_000
"""A search with no budget of its own that needs more is an error."""

_COUNT, _ACTION, _OUTCOME, _OUTCOMES = range(4)
_SIDE, _BEST, _TOTAL, _CHANCE, _REWARD, _ALPHA, _BETA = range(7)
_LEVEL, _DEPTH, _SAMPLES, _LEFT, _CUT = range(5)


@dataclass(frozen=True, kw_only=True)
class ForwardSearch(Planner):
    """Tries every action and outcome to a `depth`, where it takes the `value`, or 0.

    With a budget it deepens step by step, and a simulation is one step. Where chance cannot be
    listed, it draws `samples` outcomes of each action (Kearns et al. 2002).
    """

    value: Any = None
    samples: int = 8

    prunes: ClassVar[bool] = False

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.count("samples", self.samples)

    def unused_settings(self, task: Task, world: object) -> Iterator[Unused]:
        if isinstance(world, ModelWorld):
            because = "it follows every outcome of a model"
            yield from if_changed(self, "samples", because=because, fix="Leave it out.")

    def start(self, task: Task, world: Any, rng: Generator) -> "_Deepener":
        return _Deepener(self, task, world, rng)


@dataclass(frozen=True, kw_only=True)
class AlphaBeta(ForwardSearch):
    """Forward search that skips the moves of a game which cannot matter. It has the same values."""

    prunes: ClassVar[bool] = True


@part
class _Stack(NamedTuple):
    """A row for each level, whose values are for the player to move there."""

    prunes: bool
    discount: float
    value: Advice
    state: Integers
    actions: Integers
    cursors: Integers
    numbers: Floats
    q: Floats

    def enter(self, world: Any, level: int, alpha: float, beta: float) -> None:
        actions, cursor, own = world.choices().actions, self.cursors[level], self.numbers[level]
        for i, action in enumerate(actions):
            self.actions[level, i] = action
        cursor[_COUNT], cursor[_ACTION], cursor[_OUTCOME] = len(actions), 0, 0
        own[_SIDE], own[_BEST], own[_TOTAL] = world.side(), -math.inf, 0.0
        own[_ALPHA], own[_BETA], self.state[_LEVEL] = alpha, beta, level

    def absorb(self, level: int, ahead: float) -> None:
        """Q(s, a) = Σ p (r + γ v(s′)), and v(s) = max_a Q(s, a). `ahead` is the first player's."""
        cursor, own = self.cursors[level], self.numbers[level]
        own[_TOTAL] += own[_CHANCE] * own[_SIDE] * (own[_REWARD] + self.discount * ahead)
        if not math.isfinite(own[_TOTAL]):
            raise SterlingError("The simulator gave a reward that is not finite.")
        cursor[_OUTCOME] += 1
        if cursor[_OUTCOME] == cursor[_OUTCOMES]:
            if level == 0:
                self.q[self.actions[0, cursor[_ACTION]]] = own[_TOTAL]
            own[_BEST], own[_TOTAL], cursor[_OUTCOME] = max(own[_BEST], own[_TOTAL]), 0.0, 0
            cursor[_ACTION] += 1

    def window(self, level: int, side: float) -> tuple[float, float]:
        """Outside these, the next state's value cannot change the root's."""
        own = self.numbers[level]
        if (
            not self.prunes
            or level == 0
            or self.cursors[level, _OUTCOMES] > 1
            or self.discount == 0
        ):
            return -math.inf, math.inf
        low = (max(own[_ALPHA], own[_BEST]) - own[_SIDE] * own[_REWARD]) / self.discount
        high = (own[_BETA] - own[_SIDE] * own[_REWARD]) / self.discount
        return (low, high) if side == own[_SIDE] else (-high, -low)


@kernel
def _expand(stack: _Stack, world: Any, rng: Generator) -> bool:
    """Go on for the steps that are left, and return whether the search is done."""
    state = stack.state
    if state[_LEVEL] < 0:
        world.back(ROOT, rng)
        stack.enter(world, 0, -math.inf, math.inf)
    while True:
        level = state[_LEVEL]
        cursor, own = stack.cursors[level], stack.numbers[level]
        if cursor[_ACTION] == cursor[_COUNT] or own[_BEST] >= own[_BETA]:
            if level == 0:
                return True
            state[_LEVEL] -= 1
            stack.absorb(level - 1, own[_SIDE] * own[_BEST])
            continue
        if state[_LEFT] == 0:
            return False
        state[_LEFT] -= 1
        world.back(ROOT + level, rng)
        action = stack.actions[level, cursor[_ACTION]]
        outcome = world.branch(action, cursor[_OUTCOME], state[_SAMPLES], rng)
        cursor[_OUTCOMES], own[_CHANCE], own[_REWARD], ended = outcome
        if ended or level + 1 == state[_DEPTH]:
            state[_CUT] |= not ended
            stack.absorb(level, 0.0 if ended else stack.value.value(world))
        else:
            world.keep(ROOT + level + 1)
            alpha, beta = stack.window(level, world.side())
            stack.enter(world, level + 1, alpha, beta)


class _Deepener:
    def __init__(self, planner: ForwardSearch, task: Task, world: Any, rng: Generator) -> None:
        self._planner, self._rng = planner, rng
        self._most = MOST_STEPS if is_compiled(world) else MOST_STEPS // 1_000
        depth, width = planner.reach(task), len(task.actions)
        checks.fits_in_memory("This search", 8 * depth * width, "Lower depth.")
        self._stack = _Stack(
            prunes=planner.prunes,
            discount=task.discount,
            value=value_advice(task, planner.value),
            state=np.zeros(5, np.int64),
            actions=np.zeros((depth, width), np.int64),
            cursors=np.zeros((depth, 4), np.int64),
            numbers=np.zeros((depth, 7)),
            q=np.zeros(width),
        )
        self._expand, self._samples = bind(_expand, self._stack, world, rng), 1

    def _to(self, depth: int, budget: Budget) -> bool:
        """One outcome stands for all, until a step is seen to draw a random number."""
        state, before = self._stack.state, repr(self._rng.bit_generator.state)
        state[:], self._stack.q[:] = (-1, depth, self._samples, 0, 0), -np.inf
        for size in budget.chunks():
            state[_LEFT] = size
            done = self._expand()
            if self._samples < self._planner.samples and before != repr(
                self._rng.bit_generator.state
            ):
                self._samples = int(self._planner.samples)
                return self._to(depth, budget)
            if done:
                budget.spend(size - int(state[_LEFT]))
                return True
        return False

    def think(self, reach: int) -> Found:
        planner, stack, found = self._planner, self._stack, None
        budget, limited = Budget(planner, self._most), planner.simulations or planner.seconds
        first = Budget(Planner(), self._most)  # One step ahead is the least that gives an action.
        for depth in range(1, reach + 1) if limited else [reach]:
            before = repr(self._rng.bit_generator.state)
            if not self._to(depth, first if depth == 1 else budget):
                break
            exact = not stack.state[_CUT] and before == repr(self._rng.bit_generator.state)
            visits = np.isfinite(stack.q).astype(np.int64)
            found = Found(int(stack.q.argmax()), stack.q.copy(), visits, 0, depth, exact)
            if not stack.state[_CUT]:
                break
        if found is None:
            raise SterlingError(
                f"A search to depth {depth:,} takes over {self._most:,} steps. Give it a lower "
                "depth=, or seconds= or simulations=."
            )
        return found._replace(simulations=first.spent + budget.spent)
