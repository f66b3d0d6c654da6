"""Double Q-learning (van Hasselt 2010; Sutton and Barto 2018, section 6.7)."""

from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.random import Generator

from sterling.agents.settings import Control
from sterling.arrays import Floats, Integers
from sterling.compiled import part
from sterling.functions.values import Values
from sterling.policies.exploration import Behavior
from sterling.simulators.steps import Transition
from sterling.training.task import Task


@dataclass(frozen=True, kw_only=True)
class DoubleQLearning(Control):
    """Q-learning without maximization bias: one estimate picks an action, another values it."""

    takes_logs: ClassVar[bool] = True

    def build(self, task: Task) -> "DoubleQRule":
        first, second = self.new_q(task), self.new_q(task)
        return DoubleQRule(first, second, self.new_behavior(task), np.zeros(len(task.actions)))

    def learned(self, rule: "DoubleQRule") -> Any:
        """The mean of two networks' weights is not the mean of their values, so one is taken."""
        if not isinstance(rule.first, Values):
            return rule.first
        return rule.first._replace(weights=(rule.first.weights + rule.second.weights) / 2)


@part
class DoubleQRule(NamedTuple):
    first: Values
    second: Values
    behavior: Behavior
    scratch: Floats

    def act(self, state: Any, actions: Integers, rng: Generator) -> int:
        first, second = self.first.at(state, actions), self.second.at(state, actions)
        return self.behavior.choose(first.averaged_with(second, self.scratch), rng)

    def learn(self, step: Transition, rng: Generator) -> None:
        """Q₁(S, A) ← Q₁(S, A) + α [R + γ Q₂(S′, argmax_a Q₁(S′, a)) − Q₁(S, A)]

        A coin decides which estimate is Q₁.
        """
        q1, q2 = (self.first, self.second) if rng.random() < 0.5 else (self.second, self.first)
        best = q1.at(step.next_state, step.next_actions).best_action(rng)
        target = step.reward + step.discount * q2.value(step.next_state, best)
        q1.move_toward(step.state, step.action, target)
