"""The actor: a policy π(a | s, θ) that learns from one step at a time, and its objective."""

from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from sterling.arrays import Floats, Integers
from sterling.compiled import part
from sterling.errors import SterlingError
from sterling.functions.running_rms import RunningRMS
from sterling.policies.distributions import Distribution
from sterling.policies.exploration import State
from sterling.simulators.steps import Transition

MUST_NEVER_END = "The average reward is for problems that never end, and this one terminates."


@part
class ParameterizedPolicy(NamedTuple):
    """A distribution over actions, whose parameters are the outputs of the function `theta`."""

    theta: Any
    """`Values` or `NetworkValues`, which Reinforce wraps in `Offline`."""
    distribution: Distribution
    columns: Integers
    """All the columns of `theta`."""
    score: Floats
    """ψ = ∇ log π(A | S) for the latest action, with respect to the function's outputs."""
    advantage_rms: RunningRMS
    """Default step sizes are for an advantage of this size."""
    scales_by_variance: bool

    def act(self, state: State, actions: Integers, rng: Generator) -> Any:
        """Draw an action, and keep its score."""
        outputs = self.theta.at(state, self.columns).values
        action = self.distribution.draw(outputs, actions, rng)
        self.distribution.score(outputs, actions, action, self.score)
        if self.scales_by_variance:
            self.distribution.scale_by_variance(outputs, self.score)
        return action

    def policy_step(self, state: State, score: Floats, weight: float, advantage: float) -> None:
        """θ ← θ + α · weight · advantage · ψ"""
        alpha = self.theta.next_step_size(state, 0)
        self.theta.add_each(state, score, alpha * weight * self.advantage_rms.normalize(advantage))


@part
class GradientObjective(NamedTuple):
    """What the three objectives differ in: the weight I of a step, and the gain r̄ in its error."""

    from_start: bool
    gain_step_size: float
    """η for the average reward, and 0 for the other objectives."""
    discount_so_far: Floats

    @classmethod
    def named(cls, name: str, gain_step_size: float) -> "GradientObjective":
        return cls(
            from_start=name == "start_value",
            gain_step_size=float(gain_step_size) if name == "average_reward" else 0.0,
            discount_so_far=np.ones(1),
        )

    def weight(self, step: Transition) -> float:
        """I = γ^t for the value of the start, and 1 for an average. Call it once a step."""
        weight = self.discount_so_far[0] if self.from_start and not step.first else 1.0
        self.discount_so_far[0] = weight * abs(step.discount)
        return weight

    def td_error(self, step: Transition, value: float, next_value: float, gain: Floats) -> float:
        """δ = R − r̄ + γ v′ − v;  r̄ ← r̄ + η δ"""
        if self.gain_step_size and step.discount == 0:
            raise SterlingError(MUST_NEVER_END)
        td_error = step.reward - gain[0] + step.discount * next_value - value
        gain[0] += self.gain_step_size * td_error
        return td_error
