"""Double Q-learning (van Hasselt 2010; Sutton and Barto 2018, section 6.7)."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from sterling.agents.control import ValueControl
from sterling.arrays import Floats, Integers
from sterling.compiled import part
from sterling.functions import ActionTable
from sterling.loop.agent import Task
from sterling.policies.exploration import Behavior
from sterling.simulators.steps import Transition


@dataclass(frozen=True, kw_only=True)
class DoubleQLearning(ValueControl):
    """Q-learning without maximization bias: one table picks the best action, another values it."""

    def build(self, task: Task) -> "DoubleQRule":
        first, second = self.new_q(task), self.new_q(task)
        return DoubleQRule(first, second, self.new_behavior(task), np.zeros(task.shape[1]))

    def action_values(self, rule: "DoubleQRule") -> Floats:
        return (rule.first.weights + rule.second.weights) / 2


@part
class DoubleQRule(NamedTuple):
    first: ActionTable
    second: ActionTable
    behavior: Behavior
    scratch: Floats

    def act(self, state: int, actions: Integers, rng: Generator) -> int:
        first, second = self.first.at(state, actions), self.second.at(state, actions)
        return self.behavior.choose(first.averaged_with(second, self.scratch), rng)

    def learn(self, step: Transition, rng: Generator) -> None:
        """Q₁(S, A) ← Q₁(S, A) + α [R + γ Q₂(S′, argmax_a Q₁(S′, a)) − Q₁(S, A)]

        A coin decides which table is Q₁.
        """
        q1, q2 = (self.first, self.second) if rng.random() < 0.5 else (self.second, self.first)
        best = q1.at(step.next_state, step.next_actions).best_action(rng)
        target = step.reward + step.discount * q2.value(step.next_state, best)
        q1.move_toward(step.state, step.action, target)
