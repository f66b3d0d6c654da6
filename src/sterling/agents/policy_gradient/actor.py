"""A policy π(a | s, θ) that learns from one step at a time."""

from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from sterling.arrays import Floats, Integers
from sterling.compiled import part
from sterling.errors import SterlingError
from sterling.functions.running_rms import Magnitude
from sterling.simulators.steps import Transition

NEVER_ENDS = "The average reward is for problems that never end, and this one terminates."


@part
class PolicyParameters(NamedTuple):
    theta: Any
    distribution: Any
    columns: Integers
    score: Floats
    """ψ for the latest action, with respect to the function's outputs."""
    sizes: Magnitude
    tempered: bool

    def act(self, state: Any, actions: Integers, rng: Generator) -> Any:
        outputs = self.theta.at(state, self.columns).values
        action = self.distribution.draw(outputs, actions, rng)
        self.distribution.score(outputs, actions, action, self.score)
        if self.tempered:
            self.distribution.temper(outputs, self.score)
        return action

    def reinforce(self, state: Any, score: Floats, weight: float, advantage: float) -> None:
        """θ ← θ + α · weight · advantage · ψ"""
        alpha = self.theta.next_step_size(state, 0)
        self.theta.add_each(state, score, alpha * weight * self.sizes.scaled(advantage))


@part
class GradientObjective(NamedTuple):
    """What the three objectives change: the weight I of a step, and the gain r̄ in its error."""

    from_start: bool
    gain_step_size: float
    weights: Floats

    @classmethod
    def named(cls, name: str, gain_step_size: float = 0.0) -> "GradientObjective":
        return cls(name == "start_value", gain_step_size * (name == "average_reward"), np.ones(1))

    def weight(self, step: Transition) -> float:
        """I = γ^t for the value of the start, and 1 for an average. Call it once a step."""
        weight = 1.0 if step.first or not self.from_start else self.weights[0]
        self.weights[0] = weight * abs(step.discount)
        return weight

    def error(self, step: Transition, value: float, ahead: float, gain: Floats) -> float:
        """δ = R − r̄ + γ v′ − v;  r̄ ← r̄ + η δ"""
        if self.gain_step_size and step.discount == 0:
            raise SterlingError(NEVER_ENDS)
        error = step.reward - gain[0] + step.discount * ahead - value
        gain[0] += self.gain_step_size * error
        return error
