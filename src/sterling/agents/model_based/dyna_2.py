"""Dyna-2 (Silver, Sutton and Müller 2008; Silver, lecture 8)."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from numpy.random import Generator

from sterling import checks
from sterling.agents.multistep import Traced
from sterling.agents.multistep.eligibility import BackwardView
from sterling.agents.settings import OnPolicyControl
from sterling.arrays import Integers
from sterling.compiled import part
from sterling.errors import SterlingError
from sterling.functions import Linear, Table
from sterling.functions.values import trace_for
from sterling.learned_models import NeuralModel, TableLookup
from sterling.learned_models.kind import ModelKind, check_kind
from sterling.policies.exploration import Behavior
from sterling.simulators.steps import Transition
from sterling.training.agent import setting
from sterling.training.task import Task
from sterling.training.unused import Unused, if_changed
from sterling.tree_search.td_search import Imagination, TDSearch
from sterling.tree_search.worlds import Imagined, compiled_world


@dataclass(frozen=True, kw_only=True)
class Dyna2(Traced, OnPolicyControl):
    """SARSA(λ) keeps a permanent memory, and TD search adds a transient one before each action."""

    simulations: int = setting(5, "Of TD search, before each action.")
    depth: int = setting(20, "The most steps of a simulation.")
    transient_function: Table | Linear | None = setting(None, "By default a table, or else tiles.")
    transient_step_size: float | None = setting(None, "α of the search.")
    permanent: bool = setting(True, "False leaves the permanent memory as it starts: TD search.")
    model: ModelKind | None = setting(None, "A model to learn. By default, the problem's own.")

    def __post_init__(self) -> None:
        super().__post_init__()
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
            because, fix = "simulations is 0", "Raise that, or leave it out."
            yield from if_changed(self, *names, because=because, fix=fix, refused=False)
        if not self.permanent:
            because = "permanent=False learns nothing from real steps"
            fix = "The search takes transient_step_size."
            yield from if_changed(self, "step_size", because=because, fix=fix)

    def build(self, task: Task) -> "Dyna2Rule":
        q, world = self.new_q(task), None if self.model else compiled_world(task.source, 2)
        if world is None:
            kind = self.model or (TableLookup() if task.is_finite else NeuralModel())
            world = Imagined(kind.build(task).part, task.states.buffer(2))
        search = TDSearch(
            function=self.transient_function,
            step_size=self.transient_step_size,
            trace_decay=self.trace_decay,
        ).imagination(task, int(self.depth), q)
        traces = BackwardView(float(self.trace_decay), trace_for(q), False)
        return Dyna2Rule(
            search, world, self.new_behavior(task), traces, int(self.simulations), self.permanent
        )

    def learned(self, rule: Any) -> Any:
        return rule.search.permanent


@part
class Dyna2Rule(NamedTuple):
    search: Imagination
    world: Any
    behavior: Behavior
    traces: BackwardView
    simulations: int
    learns: bool

    def act(self, state: Any, actions: Integers, rng: Generator) -> int:
        """Search from S, and act on the sum of the two memories."""
        self.world.place(state, actions)
        for _ in range(self.simulations):
            self.search.simulate(self.world, rng)
        return self.behavior.choose(self.search.at(state, actions), rng)

    def learn(self, step: Transition, next_action: int, rng: Generator) -> None:
        """Real steps teach the permanent memory alone. The transient one lasts an episode."""
        self.world.update(step)
        if self.learns:
            self.traces.update(self.search.permanent, step, next_action, 1.0)
        if step.last:
            self.search.forget()
