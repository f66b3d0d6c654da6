"""Emphatic TD(λ) (Sutton, Mahmood and White 2016), with equal interest in all states."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from sterling.agents.multistep import Traced
from sterling.agents.settings import SteppingPrediction
from sterling.arrays import Floats, Integers
from sterling.compiled import part
from sterling.functions.values import Trace, Values, trace_for
from sterling.policies.given import OffPolicy, OnPolicy
from sterling.simulators.steps import Transition
from sterling.training.task import Task


@dataclass(frozen=True, kw_only=True)
class EmphaticTD(Traced, SteppingPrediction):
    """TD that converges off-policy, by stressing the states that the policy would lead to."""

    def reach(self, task: Task) -> float:
        return super().reach(task) / max(1 - task.discount, 0.02)

    def build(self, task: Task) -> "EmphaticRule":
        v, decay = self.new_v(task), float(self.trace_decay)
        return EmphaticRule(v, self.new_policies(task), trace_for(v), decay, np.zeros(1))


@part
class EmphaticRule(NamedTuple):
    v: Values
    policies: OnPolicy | OffPolicy
    z: Trace
    trace_decay: float
    carried: Floats

    def act(self, state: Any, actions: Integers, rng: Generator) -> int:
        return self.policies.act(state, actions, rng)

    def learn(self, step: Transition, rng: Generator) -> None:
        """F ← γ ρ_previous F + 1;  M = λ + (1 − λ) F;  z ← ρ (γλz + αMx);  w ← w + δz"""
        v, z, state, ratio = self.v, self.z, step.state, self.policies.ratio()
        if step.first:
            z.clear()
        follow_on = 1 + (0.0 if step.first else self.carried[0])
        emphasis = self.trace_decay + (1 - self.trace_decay) * follow_on
        z.add(state, 0, v.next_step_size(state, 0) * emphasis)
        z.decay(ratio)
        v.add_trace(
            z, step.reward + step.discount * v.value(step.next_state, 0) - v.value(state, 0)
        )
        z.decay(step.discount * self.trace_decay)
        self.carried[0] = abs(step.discount) * ratio * follow_on
