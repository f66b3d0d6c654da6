"""Double Q-learning."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
from numpy.random import Generator

from sterling.agents.settings import Control
from sterling.arrays import Floats, Integers
from sterling.compiled import part
from sterling.functions.networks.values import NetworkValues
from sterling.functions.values import Values
from sterling.policies.exploration import Behavior, State
from sterling.simulators.steps import Transition
from sterling.training.task import Task


@dataclass(frozen=True, kw_only=True)
class DoubleQLearning(Control):
    """Double Q-learning: Q-learning without maximization bias.

    It keeps two estimates, and acts on their mean. At each step a coin decides which one is Q₁.
    That one picks the next action, and the other one values it:

        Q₁(S, A) ← Q₁(S, A) + α [R + γ Q₂(S′, argmax_a Q₁(S′, a)) − Q₁(S, A)]

    References
    ----------
    Van Hasselt (2010). Sutton and Barto (2018), section 6.7.
    """

    takes_logs: ClassVar[bool] = True

    def build(self, task: Task) -> "DoubleQRule":
        return DoubleQRule(
            first=self.new_q(task),
            second=self.new_q(task),
            behavior=self.new_behavior(task),
            scratch_mean=np.zeros(len(task.actions)),
        )

    def learned(self, rule: "DoubleQRule") -> Values | NetworkValues:
        """The mean of the two estimates, or the first one if they are networks."""
        if isinstance(rule.first, Values) and isinstance(rule.second, Values):
            return rule.first._replace(weights=(rule.first.weights + rule.second.weights) / 2)
        # The mean of two networks' weights does not give the mean of their values.
        return rule.first


@part
class DoubleQRule(NamedTuple):
    first: Values | NetworkValues
    second: Values | NetworkValues
    behavior: Behavior
    scratch_mean: Floats

    def act(self, state: State, actions: Integers, rng: Generator) -> int:
        first = self.first.at(state, actions)
        second = self.second.at(state, actions)
        return self.behavior.choose(first.averaged_with(second, self.scratch_mean), rng)

    def learn(self, step: Transition, rng: Generator) -> None:
        """Q₁(S, A) ← Q₁(S, A) + α [R + γ Q₂(S′, argmax_a Q₁(S′, a)) − Q₁(S, A)]"""
        if rng.random() < 0.5:
            q1, q2 = self.first, self.second
        else:
            q1, q2 = self.second, self.first
        best_action = q1.at(step.next_state, step.next_actions).best_action(rng)
        target = step.reward + step.discount * q2.value(step.next_state, best_action)
        q1.move_toward(step.state, step.action, target)
