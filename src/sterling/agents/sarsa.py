"""SARSA (Rummery and Niranjan 1994; Silver, lecture 5)."""

from dataclasses import dataclass
from typing import NamedTuple

from numpy.random import Generator

from sterling.agents.control import OnPolicyControl
from sterling.arrays import Integers
from sterling.compiled import part
from sterling.functions import ActionTable
from sterling.loop.agent import Task
from sterling.policies.exploration import Behavior
from sterling.simulators.steps import Transition


@dataclass(frozen=True, kw_only=True)
class Sarsa(OnPolicyControl):
    """On-policy TD control: learns the values of the exploring policy that it follows."""

    def build(self, task: Task) -> "SarsaRule":
        return SarsaRule(self.new_q(task), self.new_behavior(task))


@part
class SarsaRule(NamedTuple):
    q: ActionTable
    behavior: Behavior

    def act(self, state: int, actions: Integers, rng: Generator) -> int:
        return self.behavior.choose(self.q.at(state, actions), rng)

    def learn(self, step: Transition, next_action: int, rng: Generator) -> None:
        """Q(S, A) ← Q(S, A) + α [R + γ Q(S′, A′) − Q(S, A)]"""
        target = step.reward + step.discount * self.q.value(step.next_state, next_action)
        self.q.move_toward(step.state, step.action, target)
