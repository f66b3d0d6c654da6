"""Differential SARSA."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
from numpy.random import Generator

from sterling.agents.settings import ON_POLICY_EPSILON, Control
from sterling.arrays import Floats, Integers
from sterling.compiled import part
from sterling.errors import SterlingError
from sterling.functions.values import Values
from sterling.policies.exploration import Behavior, State
from sterling.policies.schedules import Rate, Schedule, Visits, check_rate
from sterling.simulators.steps import Transition
from sterling.training.agent import setting
from sterling.training.task import Task

_TERMINATES = (
    "DifferentialSarsa is for problems that never end, and this one terminates. Use Sarsa."
)

_GAIN_STEP_SIZE = Visits(scale=1_000, per="step", start=0.01)
"""The default β. It starts at Sutton and Barto's 0.01, and the fading is ours."""


@dataclass(frozen=True, kw_only=True)
class DifferentialSarsa(Control):
    """Differential SARSA: SARSA for the average reward, on problems that never terminate.

    It learns the average reward r̄ beside the values, which are defined only up to a constant:

        δ = R − r̄ + Q(S′, A′) − Q(S, A);  r̄ ← r̄ + βδ;  Q(S, A) ← Q(S, A) + αδ

    References
    ----------
    Sutton and Barto (2018), section 10.3.
    """

    gain_step_size: Schedule | None = setting(
        None, "β: the step size of the average reward. By default it fades from 0.01."
    )

    on_policy: ClassVar[bool] = True
    tabular_epsilon: ClassVar[Schedule] = ON_POLICY_EPSILON

    @property
    def averages(self) -> bool:
        return True

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.gain_step_size is not None:
            check_rate("gain_step_size", self.gain_step_size, 1, above=True)

    def build(self, task: Task) -> "DifferentialRule":
        if task.model is not None and task.model.transitions.traits.ends:
            raise SterlingError(_TERMINATES)
        beta = task.rate(self.gain_step_size or _GAIN_STEP_SIZE)
        return DifferentialRule(self.new_q(task), self.new_behavior(task), beta, np.zeros(1))


@part
class DifferentialRule(NamedTuple):
    q: Values
    behavior: Behavior
    beta: Rate
    gain: Floats
    """One item, the average reward r̄."""

    def act(self, state: State, actions: Integers, rng: Generator) -> int:
        return self.behavior.choose(self.q.at(state, actions), rng)

    def learn(self, step: Transition, next_action: int, rng: Generator) -> None:
        """δ = R − r̄ + Q(S′, A′) − Q(S, A);  r̄ ← r̄ + βδ;  Q(S, A) ← Q(S, A) + αδ"""
        if step.discount == 0:
            raise SterlingError(_TERMINATES)
        q = self.q
        target = step.reward - self.gain[0] + q.value(step.next_state, next_action)
        td_error = target - q.value(step.state, step.action)
        beta = self.beta.visit(q.cell(step.state), step.action)
        self.gain[0] += beta * td_error
        alpha = q.next_step_size(step.state, step.action)
        q.add(step.state, step.action, alpha * td_error)
