"""SARSA (Rummery and Niranjan 1994; Silver, lecture 5)."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from numpy.random import Generator

from sterling.agents.multistep import MultiStep
from sterling.agents.settings import OnPolicyControl
from sterling.arrays import Integers
from sterling.compiled import part
from sterling.errors import SterlingError
from sterling.functions.values import Values
from sterling.policies.exploration import Behavior
from sterling.simulators.steps import Transition
from sterling.training.agent import setting
from sterling.training.task import Task


@dataclass(frozen=True, kw_only=True)
class Sarsa(MultiStep, OnPolicyControl):
    """On-policy TD control: learns the values of the exploring policy that it follows."""

    online: bool = setting(True, "With view=forward, false waits for the end of each episode.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.online and self.view != "forward":
            raise SterlingError("Sarsa takes online=False only with view='forward'.")

    def build(self, task: Task) -> Any:
        q, behavior = self.new_q(task), self.new_behavior(task)
        method = self.new_method(task, q, self.online)
        return SarsaRule(q, behavior) if method is None else MultiStepSarsaRule(q, behavior, method)


@part
class SarsaRule(NamedTuple):
    q: Values
    behavior: Behavior

    def act(self, state: Any, actions: Integers, rng: Generator) -> int:
        return self.behavior.choose(self.q.at(state, actions), rng)

    def learn(self, step: Transition, next_action: int, rng: Generator) -> None:
        """Q(S, A) ← Q(S, A) + α [R + γ Q(S′, A′) − Q(S, A)]"""
        target = step.reward + step.discount * self.q.value(step.next_state, next_action)
        self.q.move_toward(step.state, step.action, target)


@part
class MultiStepSarsaRule(NamedTuple):
    """n-step SARSA and SARSA(λ) are the methods of prediction, on pairs of state and action."""

    q: Values
    behavior: Behavior
    method: Any

    def act(self, state: Any, actions: Integers, rng: Generator) -> int:
        return self.behavior.choose(self.q.at(state, actions), rng)

    def learn(self, step: Transition, next_action: int, rng: Generator) -> None:
        self.method.update(self.q, step, next_action, 1.0)
