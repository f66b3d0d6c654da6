"""The actor: a policy π(a | s, θ) that learns from one step at a time, and its objective."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from sterling.agents.policy_gradient.entropy_bonus import EntropyBonus
from sterling.arrays import Floats, Integers
from sterling.compiled import part
from sterling.errors import SterlingError
from sterling.functions.running_rms import RunningRMS
from sterling.loop.diagnostics import SAMPLE_EVERY, Diagnostic
from sterling.loop.episode import Episode
from sterling.policies.distributions import Distribution
from sterling.policies.exploration import State
from sterling.policies.schedules import Rate
from sterling.simulators.steps import Transition
from sterling.training.task import Task

MUST_NEVER_END = "The average reward is for problems that never end, and this one terminates."

_LARGEST_STEP = 0.6
"""Ours: the most that α · advantage may be while a table explores. The first reward that it finds
is many times the typical advantage, and would fix the policy on the spot."""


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
    bonus: EntropyBonus
    """There is one only if its weight is learned."""
    entropy_gradient: Floats
    """c ∇H in the latest state, with respect to the function's outputs."""
    scratch_step_size: Rate
    """That of `theta`, if there is a bonus."""
    entropy: Diagnostic

    def act(self, state: State, actions: Integers, rng: Generator) -> Any:
        """Draw an action, and keep its score."""
        outputs = self.theta.at(state, self.columns).values
        action = self.distribution.draw(outputs, actions, rng)
        log_probability = self.distribution.score(outputs, actions, action, self.score)
        if self.bonus.is_learned():
            self.bonus.learn(log_probability, len(actions))
            gradient = self.entropy_gradient
            for column in range(len(gradient)):
                gradient[column] = 0
            self.distribution.add_entropy_gradient(outputs, actions, self.bonus.weight(), gradient)
        if self.entropy.is_due():
            # Scoring again here lets the compiler leave the logarithm out of the other steps.
            self.entropy.add(-self.distribution.score(outputs, actions, action, self.score))
            self.bonus.temperature.add(self.bonus.learned[0])
        if self.scales_by_variance:
            self.distribution.scale_by_variance(outputs, self.score)
        return action

    def policy_step(self, state: State, score: Floats, weight: float, advantage: float) -> None:
        """θ ← θ + α · weight · advantage · ψ"""
        alpha = self.theta.next_step_size(state, 0)
        self.theta.add_each(state, score, alpha * weight * self.scaled(advantage, alpha))

    def scaled(self, advantage: float, alpha: float) -> float:
        """The advantage in the unit that the step size α is for."""
        scaled = self.advantage_rms.normalize(advantage)
        if self.bonus.is_learned() and alpha * abs(scaled) > _LARGEST_STEP:
            return math.copysign(_LARGEST_STEP / alpha, scaled)
        return scaled

    def entropy_step(self, state: State, weight: float) -> None:
        """θ ← θ + α · weight · c ∇H, in the state of the latest action."""
        if self.bonus.is_learned():
            alpha = self.scratch_step_size.at(self.theta.cell(state), 0)
            self.theta.add_each(state, self.entropy_gradient, alpha * weight)


@part
class CriticReport(NamedTuple):
    """The diagnostics of a critic that learns from one step at a time."""

    value: Diagnostic
    value_loss: Diagnostic

    @classmethod
    def unused(cls) -> "CriticReport":
        return cls(Diagnostic.unreported(), Diagnostic.unreported())

    @classmethod
    def of(cls, task: Task) -> "CriticReport":
        return cls(task.diagnostic("value"), task.diagnostic("value_loss"))

    def add(self, value: float, error: float) -> None:
        self.value.add(value)
        self.value_loss.add(error * error / 2)

    def sample(self, value: float, error: float) -> None:
        if self.value.is_due():
            self.add(value, error)

    def sample_episode(self, episode: Episode) -> None:
        """The episode has just ended, and its notes are each return and the critic's error."""
        latest = episode.length() - 1 - self.value.steps_since_due()
        for t in range(latest, -1, -SAMPLE_EVERY):
            G, error = episode.notes(t)
            self.add(G - error, error)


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
