"""Q-learning (Watkins 1989; Silver, lecture 5)."""

from dataclasses import dataclass
from typing import NamedTuple

from numpy.random import Generator

from sterling.agents.control import ValueControl
from sterling.arrays import Integers
from sterling.compiled import part
from sterling.functions import ActionTable
from sterling.loop.agent import Task
from sterling.policies.exploration import Behavior
from sterling.simulators.steps import Transition


@dataclass(frozen=True, kw_only=True)
class QLearning(ValueControl):
    """Off-policy TD control: learns the greedy policy's values while it explores."""

    def build(self, task: Task) -> "QLearningRule":
        return QLearningRule(self.new_q(task), self.new_behavior(task))


@part
class QLearningRule(NamedTuple):
    q: ActionTable
    behavior: Behavior

    def act(self, state: int, actions: Integers, rng: Generator) -> int:
        return self.behavior.choose(self.q.at(state, actions), rng)

    def learn(self, step: Transition, rng: Generator) -> None:
        """Q(S, A) ← Q(S, A) + α [R + γ max_a Q(S′, a) − Q(S, A)]"""
        best = self.q.at(step.next_state, step.next_actions).best_value()
        self.q.move_toward(step.state, step.action, step.reward + step.discount * best)
