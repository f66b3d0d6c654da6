"""Temporal-difference prediction (Sutton 1988; Silver, lectures 4 and 5)."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from numpy.random import Generator

from sterling.agents.multistep import MultiStep
from sterling.agents.settings import SteppingPrediction
from sterling.arrays import Integers
from sterling.compiled import part
from sterling.errors import SterlingError
from sterling.functions.values import Function, offline
from sterling.policies.given import OffPolicy, OnPolicy
from sterling.simulators.steps import Transition
from sterling.training.agent import setting
from sterling.training.task import Task


@dataclass(frozen=True, kw_only=True)
class TD(MultiStep, SteppingPrediction):
    """Learns a policy's values from its own next guesses: TD(0), n-step TD or TD(λ)."""

    summed: bool = setting(True, "False makes offline λ-return updates in turn, not as one sum.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.summed and (self.online or self.view != "forward"):
            raise SterlingError("summed=False goes with view='forward' and online=False.")
        exact = self.trace == "true_online" or (self.online and self.view == "forward")
        if exact and not (self.online and self.behavior is None):
            raise SterlingError(
                "True online traces and the online forward view are on-policy and online, so they "
                "take neither behavior= nor online=False."
            )

    def build(self, task: Task) -> Any:
        values = self.new_v(task)
        v: Function = offline(values) if self.summed and not self.online else values
        policies, method = self.new_policies(task), self.new_method(task, v, self.summed)
        return TDRule(v, policies) if method is None else MultiStepTDRule(v, policies, method)


@part
class TDRule(NamedTuple):
    v: Function
    policies: OnPolicy | OffPolicy

    def act(self, state: Any, actions: Integers, rng: Generator) -> int:
        return self.policies.act(state, actions, rng)

    def learn(self, step: Transition, rng: Generator) -> None:
        """V(S) ← V(S) + α ρ [R + γ V(S′) − V(S)]"""
        v, state = self.v, step.state
        error = step.reward + step.discount * v.value(step.next_state, 0) - v.value(state, 0)
        v.add(state, 0, v.next_step_size(state, 0) * self.policies.ratio() * error)
        if step.last:
            v.end_episode()


@part
class MultiStepTDRule(NamedTuple):
    v: Function
    policies: OnPolicy | OffPolicy
    method: Any

    def act(self, state: Any, actions: Integers, rng: Generator) -> int:
        return self.policies.act(state, actions, rng)

    def learn(self, step: Transition, rng: Generator) -> None:
        self.method.update(self.v, step, 0, self.policies.ratio())
        if step.last:
            self.v.end_episode()
