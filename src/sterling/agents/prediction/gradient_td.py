"""Gradient-TD methods: TDC, GTD2 and Greedy-GQ.

Each keeps second weights h beside the weights w, so that h·x estimates the expected TD error.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from numpy.random import Generator

from sterling import checks
from sterling.agents.importance_sampling import new_policies
from sterling.agents.multistep.settings import TRACE_DECAY, check_trace_decay, geometric_sum
from sterling.agents.settings import Control, Prediction, require_linear
from sterling.arrays import Integers
from sterling.compiled import part
from sterling.errors import SterlingError
from sterling.functions import Table
from sterling.functions.values import Trace, Values, trace_for
from sterling.policies.exploration import Behavior, State
from sterling.policies.given import Policies
from sterling.policies.schedules import Schedule, Visits, check_rate
from sterling.simulators.steps import Transition
from sterling.training.agent import setting
from sterling.training.function_factory import FunctionKind
from sterling.training.task import Task
from sterling.training.unused import Unused, if_changed

_SECOND_STEP_SIZE = "β: the step size of the second weights, a number or a schedule."

_SMALL_BETA = 1e-4
"""Ours. A large β makes learning safe, but much slower than the plain TD update."""


def _check_second_step_size(beta: Schedule | None) -> None:
    if beta is not None:
        check_rate("second_step_size", beta, math.inf)


def _small_beta(task: Task, function: FunctionKind | None) -> Schedule:
    """The default β of the methods that should learn about as quickly as plain TD."""
    if isinstance(task.function(function), Table):
        return Visits(scale=50, start=_SMALL_BETA)
    return _SMALL_BETA / task.basis(function).norm


@dataclass(frozen=True, kw_only=True)
class GradientTD(Prediction):
    """Gradient TD: prediction that converges off-policy with linear features.

    It descends the mean squared projected Bellman error, with second weights h that estimate the
    expected TD error δ. At λ = 0, its two variants are:

        TDC:   w ← w + αρ (δx − γ (h·x) x′)
        GTD2:  w ← w + αρ (h·x) (x − γx′)
        both:  h ← h + β (ρδ − h·x) x

    For TDC on a table, the default β starts at 1e-4, which keeps it about as quick as TD. If it
    diverges, raise `second_step_size`. GTD2 is much slower than TD where the horizon is long.

    References
    ----------
    Sutton et al. (2009). Sutton and Barto (2018), sections 11.7 and 12.11.
    """

    trace_decay: float = setting(0.0, TRACE_DECAY)
    second_step_size: Schedule | None = setting(None, _SECOND_STEP_SIZE)
    variant: str = setting("tdc", "'tdc' for TD with gradient correction, or 'gtd2'.")

    linear_step: ClassVar[Visits] = Visits(scale=100_000, per="step", start=0.05)

    def __post_init__(self) -> None:
        super().__post_init__()
        check_trace_decay(self.trace_decay)
        require_linear(self.function, type(self).__name__)
        _check_second_step_size(self.second_step_size)
        checks.choice("variant", self.variant, ("tdc", "gtd2"))
        if self.variant == "gtd2" and self.trace_decay > 0:
            raise SterlingError("variant='gtd2' has no traces. Use variant='tdc' with trace_decay.")

    def unused_settings(self, task: Task) -> Iterator[Unused]:
        yield from super().unused_settings(task)
        if self.trace_decay == 1:
            because = "the correction vanishes at trace_decay=1"
            fix = "Lower trace_decay, or leave it out."
            yield from if_changed(self, "second_step_size", because=because, fix=fix, refused=False)

    def amplification(self, task: Task) -> float:
        return geometric_sum(super().amplification(task), task.discount * self.trace_decay)

    def alpha(self, task: Task) -> Schedule:
        if self.step_size is None and self.variant == "gtd2" and self.is_tabular(task):
            # GTD2 learns only through h, so its step size must fade more slowly than TD's.
            return Visits(scale=5_000, start=0.5 / self.amplification(task))
        return super().alpha(task)

    def _beta(self, task: Task) -> Schedule:
        if self.second_step_size is not None:
            return self.second_step_size
        if self.variant == "tdc" and self.is_tabular(task):
            return _small_beta(task, self.function)  # A table is stable without the correction.
        start = 0.1 / task.basis(self.function).norm
        return Visits(scale=100_000, per="step", power=0.6, start=start)

    def build(self, task: Task) -> "GTD2Rule | TDCRule":
        v = self.new_v(task)
        h = task.state_values(self._beta(task), 0.0, self.function)
        policies = new_policies(task, self.policy, self.behavior)
        if self.variant == "gtd2":
            return GTD2Rule(v, h, policies)
        return TDCRule(v, h, policies, trace_for(v), float(self.trace_decay))


@part
class GTD2Rule(NamedTuple):
    v: Values
    h: Values
    policies: Policies

    def act(self, state: State, actions: Integers, rng: Generator) -> int:
        return self.policies.act(state, actions, rng)

    def learn(self, step: Transition, rng: Generator) -> None:
        """w ← w + αρ (h·x) (x − γx′);  h ← h + β (ρδ − h·x) x"""
        v, h = self.v, self.h
        ratio = self.policies.ratio()
        target = step.reward + step.discount * v.value(step.next_state, 0)
        td_error = target - v.value(step.state, 0)
        change = v.next_step_size(step.state, 0) * ratio * h.value(step.state, 0)
        v.add(step.state, 0, change)
        v.add(step.next_state, 0, -step.discount * change)
        h.move_toward(step.state, 0, ratio * td_error)


@part
class TDCRule(NamedTuple):
    v: Values
    h: Values
    policies: Policies
    z: Trace
    trace_decay: float

    def act(self, state: State, actions: Integers, rng: Generator) -> int:
        return self.policies.act(state, actions, rng)

    def learn(self, step: Transition, rng: Generator) -> None:
        """z ← ρ (γλz + x);  w ← w + α (δz − γ (1 − λ) (h·z) x′);  h ← h + β (δz − (h·x) x)"""
        v, h, z = self.v, self.h, self.z
        if step.first:
            z.clear()
        z.add(step.state, 0, 1.0)
        z.decay(self.policies.ratio())
        target = step.reward + step.discount * v.value(step.next_state, 0)
        td_error = target - v.value(step.state, 0)

        alpha = v.next_step_size(step.state, 0)
        v.add_trace(z, alpha * td_error)
        v.add(step.next_state, 0, -alpha * step.discount * (1 - self.trace_decay) * h.dot(z))

        beta = h.next_step_size(step.state, 0)
        expected_error = h.value(step.state, 0)
        h.add_trace(z, beta * td_error)
        h.add(step.state, 0, -beta * expected_error)
        z.decay(step.discount * self.trace_decay)


@dataclass(frozen=True, kw_only=True)
class GradientQ(Control):
    """Greedy-GQ: Q-learning with a gradient correction that keeps it stable with linear features.

    With Q-learning's TD error δ, and x′ for the features of the best next action:

        w ← w + α (δx − γ (h·x) x′);  h ← h + β (δ − h·x) x

    The default β starts at 1e-4, which keeps it about as quick as Q-learning. If it diverges, raise
    `second_step_size`.

    References
    ----------
    Maei, Szepesvári, Bhatnagar and Sutton (2010).
    """

    second_step_size: Schedule | None = setting(None, _SECOND_STEP_SIZE)

    takes_logs: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        require_linear(self.function, type(self).__name__)
        _check_second_step_size(self.second_step_size)

    def build(self, task: Task) -> "GreedyGQRule":
        beta = self.second_step_size
        if beta is None:
            beta = _small_beta(task, self.function)
        h = task.action_values(beta, 0.0, self.function)
        return GreedyGQRule(self.new_q(task), h, self.new_behavior(task))


@part
class GreedyGQRule(NamedTuple):
    q: Values
    h: Values
    behavior: Behavior

    def act(self, state: State, actions: Integers, rng: Generator) -> int:
        return self.behavior.choose(self.q.at(state, actions), rng)

    def learn(self, step: Transition, rng: Generator) -> None:
        """w ← w + α (δx − γ (h·x) x′);  h ← h + β (δ − h·x) x, with x′ for the best next action"""
        q, h = self.q, self.h
        next_values = q.at(step.next_state, step.next_actions)
        best_action = next_values.first_best()
        target = step.reward + step.discount * next_values.best_value()
        td_error = target - q.value(step.state, step.action)
        expected_error = h.value(step.state, step.action)
        alpha = q.next_step_size(step.state, step.action)
        q.add(step.state, step.action, alpha * td_error)
        q.add(step.next_state, best_action, -alpha * step.discount * expected_error)
        h.move_toward(step.state, step.action, td_error)
