"""Differential SARSA (Sutton and Barto 2018, section 10.3)."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from sterling.agents.settings import OnPolicyControl
from sterling.arrays import Floats, Integers
from sterling.compiled import part
from sterling.errors import SterlingError
from sterling.functions.values import Values
from sterling.policies.exploration import Behavior
from sterling.policies.schedules import Rate, Schedule, Visits, check_rate
from sterling.simulators.steps import Transition
from sterling.training.agent import setting
from sterling.training.task import Task

_NEVER_ENDS = (
    "DifferentialSarsa is for problems that never end, and this one terminates. Use Sarsa."
)


@dataclass(frozen=True, kw_only=True)
class DifferentialSarsa(OnPolicyControl):
    """SARSA for the average reward. Its values are relative: defined only up to a constant."""

    gain_step_size: Schedule | None = setting(None, "β, for the estimate of the average reward.")

    @property
    def averages(self) -> bool:
        return True

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.gain_step_size is not None:
            check_rate("gain_step_size", self.gain_step_size, 1, above=True)

    def build(self, task: Task) -> "DifferentialRule":
        if task.model is not None and task.model.transitions.traits.ends:
            raise SterlingError(_NEVER_ENDS)
        beta = task.rate(self.gain_step_size or Visits(1_000, "step", start=0.01))
        return DifferentialRule(self.new_q(task), self.new_behavior(task), beta, np.zeros(1))


@part
class DifferentialRule(NamedTuple):
    q: Values
    behavior: Behavior
    beta: Rate
    gain: Floats

    def act(self, state: Any, actions: Integers, rng: Generator) -> int:
        return self.behavior.choose(self.q.at(state, actions), rng)

    def learn(self, step: Transition, next_action: int, rng: Generator) -> None:
        """δ = R − r̄ + Q(S′, A′) − Q(S, A);  r̄ ← r̄ + βδ;  Q(S, A) ← Q(S, A) + αδ"""
        if step.discount == 0:
            raise SterlingError(_NEVER_ENDS)
        q, state, action = self.q, step.state, step.action
        error = (
            step.reward
            - self.gain[0]
            + q.value(step.next_state, next_action)
            - q.value(state, action)
        )
        self.gain[0] += self.beta.visit(q.cell(state), action) * error
        q.add(state, action, q.next_step_size(state, action) * error)
