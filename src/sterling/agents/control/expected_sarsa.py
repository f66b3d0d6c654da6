"""Expected SARSA (Sutton and Barto 2018, section 6.6)."""

from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

from numpy.random import Generator

from sterling.agents.settings import OnPolicyControl
from sterling.arrays import Integers
from sterling.compiled import part
from sterling.functions.values import Values
from sterling.policies.exploration import Behavior
from sterling.simulators.steps import Transition
from sterling.training.task import Task


@dataclass(frozen=True, kw_only=True)
class ExpectedSarsa(OnPolicyControl):
    """SARSA that averages over the next action instead of sampling it."""

    takes_logs: ClassVar[bool] = True

    def build(self, task: Task) -> "ExpectedSarsaRule":
        return ExpectedSarsaRule(self.new_q(task), self.new_behavior(task))


@part
class ExpectedSarsaRule(NamedTuple):
    q: Values
    behavior: Behavior

    def act(self, state: Any, actions: Integers, rng: Generator) -> int:
        return self.behavior.choose(self.q.at(state, actions), rng)

    def learn(self, step: Transition, rng: Generator) -> None:
        """Q(S, A) ← Q(S, A) + α [R + γ Σ_a π(a | S′) Q(S′, a) − Q(S, A)]"""
        expected = self.behavior.expectation(self.q.at(step.next_state, step.next_actions))
        self.q.move_toward(step.state, step.action, step.reward + step.discount * expected)
