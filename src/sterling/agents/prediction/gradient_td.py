"""Gradient TD and gradient Q-learning (Sutton et al. 2009; Maei et al. 2010)."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

from numpy.random import Generator

from sterling import checks
from sterling.agents.multistep import Traced
from sterling.agents.settings import Control, Stepping, SteppingPrediction
from sterling.arrays import Integers
from sterling.compiled import part
from sterling.errors import SterlingError
from sterling.functions.values import Trace, Values, trace_for
from sterling.policies.exploration import Behavior
from sterling.policies.given import OffPolicy, OnPolicy
from sterling.policies.schedules import Schedule, Visits, check_rate
from sterling.simulators.steps import Transition
from sterling.training.agent import setting
from sterling.training.task import Task
from sterling.training.unused import Unused, if_changed


@dataclass(frozen=True, kw_only=True)
class Corrected(Stepping):
    """An agent with second weights h, which estimate the expected TD error from the features."""

    second_step_size: Schedule | None = setting(None, "β, for the second weights.")

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_linear(type(self).__name__)
        if self.second_step_size is not None:
            check_rate("second_step_size", self.second_step_size, math.inf)

    def beta(self, task: Task) -> Schedule:
        if self.second_step_size is not None:
            return self.second_step_size
        norm = task.basis(self.function).norm
        if self.leans_on_h(task):
            return Visits(100_000, "step", 0.6, start=0.1 / norm)
        return Visits(scale=50, start=1e-4) if self.is_tabular(task) else 1e-4 / norm

    def leans_on_h(self, task: Task) -> bool:
        """Quick second weights make learning safe, and much slower than the plain TD update."""
        return False


@dataclass(frozen=True, kw_only=True)
class GradientTD(Corrected, Traced, SteppingPrediction):
    """TD that converges off-policy with features, by descending the projected Bellman error."""

    variant: str = setting("tdc", "tdc, or gtd2.")

    linear_pace: ClassVar[tuple[float, float]] = (0.05, 100_000)

    def __post_init__(self) -> None:
        super().__post_init__()
        if checks.choice("variant", self.variant, ("tdc", "gtd2")) == "gtd2" and self.trace_decay:
            raise SterlingError("variant='gtd2' has no traces. Use variant='tdc' with trace_decay.")

    def unused_settings(self, task: Task) -> Iterator[Unused]:
        yield from super().unused_settings(task)
        if self.trace_decay == 1:
            because = "the correction vanishes at trace_decay=1"
            fix = "Lower trace_decay, or leave it out."
            yield from if_changed(self, "second_step_size", because=because, fix=fix, refused=False)

    def leans_on_h(self, task: Task) -> bool:
        return self.variant == "gtd2" or not self.is_tabular(task)

    def alpha(self, task: Task) -> Schedule:
        if self.step_size is None and self.variant == "gtd2" and self.is_tabular(task):
            return Visits(scale=5_000, start=0.5 / self.reach(task))
        return super().alpha(task)

    def build(self, task: Task) -> Any:
        v, h = self.new_v(task), task.state_values(self.beta(task), 0.0, self.function)
        if self.variant == "gtd2":
            return GTD2Rule(v, h, self.new_policies(task))
        return TDCRule(v, h, self.new_policies(task), trace_for(v), float(self.trace_decay))


@part
class GTD2Rule(NamedTuple):
    v: Values
    h: Values
    policies: OnPolicy | OffPolicy

    def act(self, state: Any, actions: Integers, rng: Generator) -> int:
        return self.policies.act(state, actions, rng)

    def learn(self, step: Transition, rng: Generator) -> None:
        """w ← w + αρ (x − γx′) h·x;  h ← h + β (ρδ − h·x) x"""
        v, state, ratio = self.v, step.state, self.policies.ratio()
        error = step.reward + step.discount * v.value(step.next_state, 0) - v.value(state, 0)
        change = v.next_step_size(state, 0) * ratio * self.h.value(state, 0)
        v.add(state, 0, change)
        v.add(step.next_state, 0, -step.discount * change)
        self.h.move_toward(state, 0, ratio * error)


@part
class TDCRule(NamedTuple):
    v: Values
    h: Values
    policies: OnPolicy | OffPolicy
    z: Trace
    trace_decay: float

    def act(self, state: Any, actions: Integers, rng: Generator) -> int:
        return self.policies.act(state, actions, rng)

    def learn(self, step: Transition, rng: Generator) -> None:
        """z ← ρ (γλz + x);  w ← w + α (δz − γ (1 − λ) (h·z) x′);  h ← h + β (δz − (h·x) x)"""
        v, h, z, state = self.v, self.h, self.z, step.state
        if step.first:
            z.clear()
        z.add(state, 0, 1.0)
        z.decay(self.policies.ratio())
        error = step.reward + step.discount * v.value(step.next_state, 0) - v.value(state, 0)
        alpha, beta, expected = (
            v.next_step_size(state, 0),
            h.next_step_size(state, 0),
            h.value(state, 0),
        )
        v.add_trace(z, alpha * error)
        v.add(step.next_state, 0, -alpha * step.discount * (1 - self.trace_decay) * h.dot(z))
        h.add_trace(z, beta * error)
        h.add(state, 0, -beta * expected)
        z.decay(step.discount * self.trace_decay)


@dataclass(frozen=True, kw_only=True)
class GradientQ(Corrected, Control):
    """Greedy-GQ: Q-learning with the correction that keeps it stable with features."""

    takes_logs: ClassVar[bool] = True

    def build(self, task: Task) -> "GreedyGQRule":
        h = task.action_values(self.beta(task), 0.0, self.function)
        return GreedyGQRule(self.new_q(task), h, self.new_behavior(task))


@part
class GreedyGQRule(NamedTuple):
    q: Values
    h: Values
    behavior: Behavior

    def act(self, state: Any, actions: Integers, rng: Generator) -> int:
        return self.behavior.choose(self.q.at(state, actions), rng)

    def learn(self, step: Transition, rng: Generator) -> None:
        """w ← w + α (δx − γ (h·x) x′);  h ← h + β (δ − h·x) x, with x′ for the best next action"""
        q, state, action = self.q, step.state, step.action
        ahead = q.at(step.next_state, step.next_actions)
        error = step.reward + step.discount * ahead.best_value() - q.value(state, action)
        best, alpha = ahead.first_best(), q.next_step_size(state, action)
        q.add(state, action, alpha * error)
        q.add(step.next_state, best, -alpha * step.discount * self.h.value(state, action))
        self.h.move_toward(state, action, error)
