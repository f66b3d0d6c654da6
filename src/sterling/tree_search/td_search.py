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
from sterling.functions.values import Trace, Values, ZeroValues, trace_for
from sterling.policies.exploration import ActionValues, EpsilonGreedyChoice
from sterling.training.task import Task
from sterling.tree_search.generative import ROOT, GenerativeModel, SampleModel
from sterling.tree_search.planner import (
    DEFAULT_SIMULATIONS,
    Budget,
    Planner,
    SearchResult,
    SearchState,
)

_SHARE_OF_ERROR = 0.2
"""Ours. By default, an update removes about this share of the error, whatever the features."""


@dataclass(frozen=True, kw_only=True)
class TDSearch(Planner):
    """TD search: it runs SARSA(λ) on simulations from the state, and takes the greedy action.

    Its values are those of the ε-greedy policy, and a `Searcher` keeps them from move to move.

    Parameters
    ----------
    simulations : int, optional
        The most simulations in one search. Without `seconds`, it is 1,000 by default.
    seconds : float, optional
        The most time that one search takes.
    depth : int, optional
        The most steps of a simulation. By default, that is until the discount has shrunk rewards
        to 1%, or the time limit if that is less, or else 1,000.
    function : Table or Linear, optional
        What holds the values. Linear features carry what is learned to states that look alike. By
        default it is a table on finite states, and otherwise tiles.
    step_size : float, optional
        α. By default it is 0.2, scaled down to suit the features.
    epsilon : float
        ε: the chance of a random action in a simulation.
    trace_decay : float
        λ: how slowly the eligibility traces fade.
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

    def simulated_sarsa(self, task: Task, depth: int, permanent: Any) -> "SimulatedSarsa":
        """The compiled search, whose values are added to those of a `permanent` memory."""
        function = self.function
        if function is None and task.is_finite:
            function = Table()
        step_size = self.step_size or _SHARE_OF_ERROR / task.basis(function).norm
        q = task.action_values(step_size, 0.0, function)
        return SimulatedSarsa(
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

    def start(self, task: Task, model: GenerativeModel, rng: Generator) -> SearchState:
        sarsa = self.simulated_sarsa(task, self.search_depth(task), ZeroValues(0))
        return _TDSearchState(self, sarsa, model, rng, np.random.default_rng(0))


@part
class SimulatedSarsa(NamedTuple):
    """SARSA(λ) on simulated episodes.

    Its values are the sum of a permanent memory, which it leaves alone, and a transient one.
    """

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

    def simulate(self, model: SampleModel, rng: Generator) -> int:
        """One episode of SARSA(λ) from the root. Returns its first action."""
        model.restore(ROOT, rng)
        self.z.clear()
        first_action = self.behavior.choose(self.at(model.seen()[0], model.choices().actions), rng)
        action = first_action
        for _ in range(self.depth):
            if not model.can_sample(action):
                break
            # The model writes its next observation over this one, so it is copied.
            put(self.scratch_state, 0, model.seen()[0])
            state = self.scratch_state[0]
            side = model.side()
            reward, ended = model.step(action, rng)

            # Values are for the player to move, so the discount is negative when the turn passes.
            target = side * reward
            discount = 0.0
            next_action = action
            if not ended:
                discount = self.discount * side * model.side()
                next_q = self.at(model.seen()[0], model.choices().actions)
                next_action = self.behavior.choose(next_q, rng)
                target += discount * next_q.values[next_action]

            self.z.add(state, action, self.transient.next_step_size(state, action))
            self.transient.add_trace(self.z, target - self.value(state, action))
            self.z.decay(discount * self.trace_decay)
            if ended:
                break
            action = next_action
        return first_action

    def forget(self) -> None:
        """Clear the transient memory."""
        for i in range(len(self.transient.scratch_flat)):
            self.transient.scratch_flat[i] = 0


@kernel
def _run_simulations(
    sarsa: SimulatedSarsa,
    model: SampleModel,
    count: Integers,
    visits: Integers,
    q: Floats,
    rng: Generator,
    spare_rng: Generator,
) -> None:
    """Run `count[0]` simulations, and write the visits and the values of the root's actions.

    The clock decides how many calls there are, so what happens once a call draws from `spare_rng`.
    """
    for _ in range(count[0]):
        visits[sarsa.simulate(model, rng)] += 1
    model.restore(ROOT, spare_rng)
    for action in model.choices().actions:
        q[action] = sarsa.value(model.seen()[0], action)


@dataclass
class _TDSearchState:
    planner: TDSearch
    sarsa: SimulatedSarsa
    model: SampleModel
    rng: Generator
    spare_rng: Generator

    def search(self, depth: int) -> SearchResult:
        budget = Budget(self.planner, DEFAULT_SIMULATIONS)
        action_count = len(self.sarsa.scratch_values)
        chunk = np.zeros(1, np.int64)
        visits = np.zeros(action_count, np.int64)
        q = np.full(action_count, -np.inf)
        sarsa = self.sarsa._replace(depth=depth)
        run = bind(_run_simulations, sarsa, self.model, chunk, visits, q, self.rng, self.spare_rng)
        try:
            for size in budget.chunks():
                chunk[0] = size
                run()
        except FloatingPointError:
            raise SterlingError("TD search diverged. Lower its step_size.") from None
        q[(visits == 0) & np.isfinite(q)] = np.nan
        return SearchResult(int(np.nanargmax(q)), q, visits, budget.spent, depth)
