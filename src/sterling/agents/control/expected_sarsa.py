"""Expected SARSA."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from numpy.random import Generator

from sterling.agents.settings import ON_POLICY_EPSILON, Control
from sterling.arrays import Integers
from sterling.compiled import part
from sterling.functions.values import Values
from sterling.policies.exploration import Behavior, State
from sterling.policies.schedules import Schedule
from sterling.simulators.steps import Transition
from sterling.training.task import Task


@dataclass(frozen=True, kw_only=True)
class ExpectedSarsa(Control):
    """Expected SARSA: SARSA that averages over the next action instead of sampling it.

    With π for the exploring policy that it follows:

        Q(S, A) ← Q(S, A) + α [R + γ Σ_a π(a | S′) Q(S′, a) − Q(S, A)]

    References
    ----------
    Van Seijen et al. (2009). Sutton and Barto (2018), section 6.6.
    """

    takes_logs: ClassVar[bool] = True
    on_policy: ClassVar[bool] = True
    tabular_epsilon: ClassVar[Schedule] = ON_POLICY_EPSILON

    def build(self, task: Task) -> "ExpectedSarsaRule":
        return ExpectedSarsaRule(self.new_q(task), self.new_behavior(task))


@part
class ExpectedSarsaRule(NamedTuple):
    q: Values
    behavior: Behavior

    def act(self, state: State, actions: Integers, rng: Generator) -> int:
        return self.behavior.choose(self.q.at(state, actions), rng)

    def learn(self, step: Transition, rng: Generator) -> None:
        """Q(S, A) ← Q(S, A) + α [R + γ Σ_a π(a | S′) Q(S′, a) − Q(S, A)]"""
        expected_q = self.behavior.expectation(self.q.at(step.next_state, step.next_actions))
        target = step.reward + step.discount * expected_q
        self.q.move_toward(step.state, step.action, target)
