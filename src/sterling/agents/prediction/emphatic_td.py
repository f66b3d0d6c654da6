"""Emphatic TD(λ)."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from sterling.agents.importance_sampling import new_policies
from sterling.agents.multistep.settings import TRACE_DECAY, check_trace_decay, geometric_sum
from sterling.agents.settings import Prediction
from sterling.arrays import Floats, Integers
from sterling.compiled import part
from sterling.functions.values import Trace, Values, trace_for
from sterling.policies.exploration import State
from sterling.policies.given import Policies
from sterling.simulators.steps import Transition
from sterling.training.agent import setting
from sterling.training.task import Task


@dataclass(frozen=True, kw_only=True)
class EmphaticTD(Prediction):
    """Emphatic TD(λ): TD prediction that converges off-policy with linear features.

    It weights each update by an emphasis M, which grows with the followon trace F in states that
    the policy would lead to. All states are of equal interest. With the TD error δ:

        F ← γ ρ_previous F + 1;  M = λ + (1 − λ) F;  z ← ρ (γλz + Mx);  w ← w + αδz

    References
    ----------
    Sutton, Mahmood and White (2016). Sutton and Barto (2018), sections 11.8 and 12.11.
    """

    trace_decay: float = setting(0.0, TRACE_DECAY)

    def __post_init__(self) -> None:
        super().__post_init__()
        check_trace_decay(self.trace_decay)

    def amplification(self, task: Task) -> float:
        by_traces = geometric_sum(super().amplification(task), task.discount * self.trace_decay)
        return geometric_sum(by_traces, task.discount)  # The followon trace decays by γ.

    def build(self, task: Task) -> "EmphaticRule":
        v = self.new_v(task)
        policies = new_policies(task, self.policy, self.behavior)
        return EmphaticRule(v, policies, trace_for(v), float(self.trace_decay), np.zeros(1))


@part
class EmphaticRule(NamedTuple):
    v: Values
    policies: Policies
    z: Trace
    trace_decay: float
    carried: Floats
    """One item, γρF of the previous step."""

    def act(self, state: State, actions: Integers, rng: Generator) -> int:
        return self.policies.act(state, actions, rng)

    def learn(self, step: Transition, rng: Generator) -> None:
        """F ← γ ρ_previous F + 1;  M = λ + (1 − λ) F;  z ← ρ (γλz + αMx);  w ← w + δz"""
        v, z = self.v, self.z
        if step.first:
            z.clear()
            self.carried[0] = 0.0
        ratio = self.policies.ratio()
        followon = 1 + self.carried[0]
        emphasis = self.trace_decay + (1 - self.trace_decay) * followon
        z.add(step.state, 0, v.next_step_size(step.state, 0) * emphasis)
        z.decay(ratio)
        target = step.reward + step.discount * v.value(step.next_state, 0)
        v.add_trace(z, target - v.value(step.state, 0))
        z.decay(step.discount * self.trace_decay)
        # In a game the discount is negative where the turn passes, and an emphasis never is.
        self.carried[0] = abs(step.discount) * ratio * followon
