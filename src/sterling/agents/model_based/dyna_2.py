"""Dyna-2."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

from numpy.random import Generator

from sterling import checks
from sterling.agents.multistep.eligibility import BackwardView
from sterling.agents.multistep.settings import TRACE_DECAY, check_trace_decay, geometric_sum
from sterling.agents.settings import ON_POLICY_EPSILON, Control
from sterling.arrays import Integers
from sterling.compiled import part
from sterling.errors import SterlingError
from sterling.functions import Linear, Table
from sterling.functions.values import Values, trace_for
from sterling.learned_models import NeuralModel, TableLookup
from sterling.learned_models.kind import ModelKind, check_kind
from sterling.policies.exploration import Behavior, State
from sterling.policies.schedules import Schedule
from sterling.simulators.steps import Transition
from sterling.training.agent import setting
from sterling.training.task import Task
from sterling.training.unused import Unused, if_changed
from sterling.tree_search.compiled_models import LearnedSampleModel, generative_model_of
from sterling.tree_search.td_search import SimulatedSarsa, TDSearch

_SLOTS = 2
"""TD search keeps two states: its root, and the one that a simulation has reached."""


@dataclass(frozen=True, kw_only=True)
class Dyna2(Control):
    """Dyna-2: SARSA(λ) with a permanent memory, and TD search with a transient one.

    It acts on the sum of the two memories:

        Q̄(s, a) = Q_permanent(s, a) + Q_transient(s, a)

    Real steps update the permanent memory. Before each action, simulations from the current state
    update the transient one, which is cleared when the episode ends. Both learn by SARSA(λ).

    References
    ----------
    Silver, Sutton and Müller (2008). Silver, lecture 8.
    """

    trace_decay: float = setting(0.0, TRACE_DECAY)
    simulations: int = setting(5, "The number of simulations of TD search before each action.")
    depth: int = setting(20, "The largest number of steps in a simulation.")
    transient_function: Table | Linear | None = setting(
        None, "What holds the transient memory. By default a table on finite states, else tiles."
    )
    transient_step_size: float | None = setting(None, "The step size of the transient memory.")
    permanent: bool = setting(
        True, "False leaves the permanent memory as it starts, which gives plain TD search."
    )
    model: ModelKind | None = setting(
        None, "A model to learn and search in. By default it searches in the problem's own."
    )

    on_policy: ClassVar[bool] = True
    tabular_epsilon: ClassVar[Schedule] = ON_POLICY_EPSILON

    def __post_init__(self) -> None:
        super().__post_init__()
        check_trace_decay(self.trace_decay)
        check_kind(self.model)
        checks.count("simulations", self.simulations, 0)
        checks.count("depth", self.depth)
        if self.transient_step_size is not None:
            checks.number("transient_step_size", self.transient_step_size, 0, above=True)
        if not isinstance(self.transient_function, Table | Linear | None):
            raise SterlingError("transient_function must be Table() or Linear(...).")

    def unused_settings(self, task: Task) -> Iterator[Unused]:
        yield from super().unused_settings(task)
        if self.simulations == 0:
            names = "depth", "transient_function", "transient_step_size", "model"
            because = "simulations is 0"
            fix = "Raise that, or leave it out."
            yield from if_changed(self, *names, because=because, fix=fix, refused=False)
        if not self.permanent:
            because = "permanent=False learns nothing from real steps"
            fix = "The search takes transient_step_size."
            yield from if_changed(self, "step_size", because=because, fix=fix)

    def amplification(self, task: Task) -> float:
        return geometric_sum(1.0, task.discount * self.trace_decay)

    def build(self, task: Task) -> "Dyna2Rule":
        q = self.new_q(task)
        world = None if self.model else generative_model_of(task.source, _SLOTS)
        if world is None:
            model = self.model or (TableLookup() if task.is_finite else NeuralModel())
            world = LearnedSampleModel(model.build(task).part, task.states.buffer(_SLOTS))
        planner = TDSearch(
            function=self.transient_function,
            step_size=self.transient_step_size,
            trace_decay=self.trace_decay,
        )
        return Dyna2Rule(
            search=planner.simulated_sarsa(task, int(self.depth), q),
            world=world,
            behavior=self.new_behavior(task),
            traces=BackwardView(float(self.trace_decay), trace_for(q), replacing=False),
            simulations=int(self.simulations),
            learns_permanent=self.permanent,
        )

    def learned(self, rule: "Dyna2Rule") -> Values:
        return rule.search.permanent


@part
class Dyna2Rule(NamedTuple):
    search: SimulatedSarsa
    world: Any
    behavior: Behavior
    traces: BackwardView
    simulations: int
    learns_permanent: bool

    def act(self, state: State, actions: Integers, rng: Generator) -> int:
        """Search from S, and act on the sum of the two memories."""
        self.world.place(state, actions)
        for _ in range(self.simulations):
            self.search.simulate(self.world, rng)
        return self.behavior.choose(self.search.at(state, actions), rng)

    def learn(self, step: Transition, next_action: int, rng: Generator) -> None:
        """Real steps teach the permanent memory alone. The transient one lasts an episode."""
        self.world.update(step)
        if self.learns_permanent:
            self.traces.update(self.search.permanent, step, next_action, 1.0)
        if step.last:
            self.search.forget()
