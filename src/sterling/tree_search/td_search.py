"""Temporal-difference search (Silver, Sutton and Müller 2012)."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from sterling import checks
from sterling.arrays import Array, Floats, Integers
from sterling.compiled import bind, kernel, part
from sterling.compiled.rows import put
from sterling.errors import SterlingError
from sterling.functions import Linear, Table
from sterling.functions.values import Nothing, Trace, Values, trace_for
from sterling.policies.exploration import ActionValues, EpsilonGreedyChoice
from sterling.training.task import Task
from sterling.tree_search.mcts import SIMULATIONS
from sterling.tree_search.planner import Budget, Found, Planner
from sterling.tree_search.worlds import ROOT


@dataclass(frozen=True, kw_only=True)
class TDSearch(Planner):
    """Runs SARSA(λ) on simulations from the state, and takes the greedy action.

    Its `function`, a table or linear features, carries what it learns to states that look alike.
    """

    function: Table | Linear | None = None
    step_size: float | None = None
    epsilon: float = 0.1
    trace_decay: float = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.number("epsilon", self.epsilon, 0, 1)
        checks.number("trace_decay", self.trace_decay, 0, 1)
        if self.step_size is not None:
            checks.number("step_size", self.step_size, 0, above=True)
        if not isinstance(self.function, Table | Linear | None):
            raise SterlingError("TDSearch's function must be Table() or Linear(...).")

    def imagination(self, task: Task, depth: int, permanent: Any) -> "Imagination":
        function = self.function or (Table() if task.is_finite else None)
        q = task.action_values(self.step_size or 0.2 / task.basis(function).norm, 0.0, function)
        return Imagination(
            permanent=permanent,
            transient=q,
            z=trace_for(q),
            behavior=EpsilonGreedyChoice(task.rate(self.epsilon)),
            trace_decay=float(self.trace_decay),
            discount=task.discount,
            depth=depth,
            scratch_values=np.zeros(len(task.actions)),
            scratch_state=task.states.buffer(1),
        )

    def start(self, task: Task, world: Any, rng: Generator) -> "_Imaginer":
        return _Imaginer(
            self, self.imagination(task, self.reach(task), Nothing(0)), task, world, rng
        )


@part
class Imagination(NamedTuple):
    """Its values are the sum of a permanent memory, which it leaves alone, and a transient one."""

    permanent: Any
    transient: Values
    z: Trace
    behavior: EpsilonGreedyChoice
    trace_decay: float
    discount: float
    depth: int
    scratch_values: Floats
    scratch_state: Array

    def value(self, state: Any, action: int) -> float:
        return self.permanent.value(state, action) + self.transient.value(state, action)

    def at(self, state: Any, actions: Integers) -> ActionValues:
        for action in actions:
            self.scratch_values[action] = self.value(state, action)
        return ActionValues(state, self.permanent.cell(state), actions, self.scratch_values)

    def simulate(self, world: Any, rng: Generator) -> int:
        """One episode of SARSA(λ) from the root. Returns its first action."""
        world.back(ROOT, rng)
        self.z.clear()
        first = action = self.behavior.choose(
            self.at(world.seen()[0], world.choices().actions), rng
        )
        for _ in range(self.depth):
            if not world.knows(action):
                break
            put(self.scratch_state, 0, world.seen()[0])
            state, side, next_action = self.scratch_state[0], world.side(), action
            reward, ended = world.step(action, rng)
            target, discount = side * reward, 0.0 if ended else self.discount * side * world.side()
            if not ended:
                options = self.at(world.seen()[0], world.choices().actions)
                next_action = self.behavior.choose(options, rng)
                target += discount * options.values[next_action]
            self.z.add(state, action, self.transient.next_step_size(state, action))
            self.transient.add_trace(self.z, target - self.value(state, action))
            self.z.decay(discount * self.trace_decay)
            action = next_action
            if ended:
                break
        return first

    def forget(self) -> None:
        for i in range(len(self.transient.scratch_flat)):
            self.transient.scratch_flat[i] = 0


@kernel
def _imagine(
    search: Imagination, world: Any, count: Integers, visits: Integers, q: Floats, rng: Generator
) -> None:
    for _ in range(count[0]):
        visits[search.simulate(world, rng)] += 1
    world.back(ROOT, rng)
    for action in world.choices().actions:
        q[action] = search.value(world.seen()[0], action)


class _Imaginer:
    def __init__(
        self, planner: TDSearch, search: Imagination, task: Task, world: Any, rng: Generator
    ) -> None:
        self._planner, self._search, self._world, self._rng = planner, search, world, rng

    def think(self, depth: int) -> Found:
        budget, width = Budget(self._planner, SIMULATIONS), len(self._search.scratch_values)
        count, visits, q = np.zeros(1, np.int64), np.zeros(width, np.int64), np.full(width, -np.inf)
        search = self._search._replace(depth=depth)
        imagine = bind(_imagine, search, self._world, count, visits, q, self._rng)
        try:
            for size in budget.chunks():
                count[0] = size
                imagine()
        except FloatingPointError:
            raise SterlingError("TD search diverged. Lower its step_size.") from None
        q[(visits == 0) & np.isfinite(q)] = np.nan
        return Found(int(np.nanargmax(q)), q, visits, budget.spent, depth)
