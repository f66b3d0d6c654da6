"""The settings that agents which learn action values have in common."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from sterling import checks
from sterling.errors import SterlingError
from sterling.functions import ActionTable, Table
from sterling.loop.agent import Agent, Task, setting
from sterling.policies.exploration import Behavior, EpsilonGreedyChoice, SoftmaxChoice
from sterling.policies.schedules import Schedule, Visits, check_rate

_EPSILON = "ε: the chance of a uniformly random action."


@dataclass(frozen=True, kw_only=True)
class ValueControl(Agent):
    step_size: Schedule = setting(Visits(scale=50), "α: how far a value moves toward its target.")
    epsilon: Schedule = setting(Visits(scale=1_000, per="state"), _EPSILON)
    temperature: Schedule | None = setting(None, "τ: explore by softmax instead of ε-greedy.")
    initial_value: Any = setting(0.0, "The value that every action starts with.")
    function: Table | None = None

    def __post_init__(self) -> None:
        check_rate("step_size", self.step_size, 1, above=True)
        check_rate("epsilon", self.epsilon, 1)
        if self.temperature is not None:
            check_rate("temperature", self.temperature, math.inf, above=True)
            if self.epsilon != type(self).epsilon:
                raise SterlingError(
                    "Give epsilon for ε-greedy or temperature for softmax, not both."
                )
        for name in ("epsilon", "temperature"):
            if getattr(getattr(self, name), "per", None) == "pair":
                raise SterlingError(
                    f"{name} is used before the action is known, so it cannot count visits per "
                    "pair. Give Visits(per='state')."
                )
        if not (np.abs(checks.floats("initial_value", self.initial_value)) <= 1e100).all():
            raise SterlingError("initial_value must be a finite number, or an array of them.")
        if not isinstance(self.function, Table | None):
            raise SterlingError(f"function must be Table(), not {self.function!r:.80}.")

    def new_q(self, task: Task) -> ActionTable:
        return task.action_values(self.step_size, self.initial_value, self.function)

    def new_behavior(self, task: Task) -> Behavior:
        if self.temperature is None:
            return EpsilonGreedyChoice(task.rate(self.epsilon))
        return SoftmaxChoice(task.rate(self.temperature), np.zeros(task.shape[1]))


@dataclass(frozen=True, kw_only=True)
class OnPolicyControl(ValueControl):
    """Exploration fades everywhere at once, or a seldom visited state would look bad for ever."""

    epsilon: Schedule = setting(Visits(scale=50_000, per="step"), _EPSILON)
