"""Soft actor-critic, with a learned temperature (Haarnoja et al. 2018)."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from sterling import checks
from sterling.agents.continuous_control.critics import TwinCritics
from sterling.agents.continuous_control.noise import ActionNoise
from sterling.agents.continuous_control.settings import OffPolicyActorCritic, UpdateSchedule
from sterling.agents.continuous_control.temperature import Temperature
from sterling.agents.replay import ReplayBuffer
from sterling.arrays import Floats, Integers
from sterling.compiled import part
from sterling.functions.networks.batched_network import BatchedNetwork
from sterling.loop.diagnostics import Diagnostic
from sterling.policies.distributions import SquashedGaussian, tanh_and_log_slope
from sterling.policies.exploration import State
from sterling.simulators.steps import Transition
from sterling.training.agent import setting
from sterling.training.task import Task
from sterling.training.unused import Unused, if_changed

_LOG_SQRT_2_PI = math.log(math.tau) / 2


@dataclass(frozen=True, kw_only=True)
class SAC(OffPolicyActorCritic):
    """Soft actor-critic, for continuous actions with bounds (Haarnoja et al. 2018).

    It maximizes the rewards plus α times the policy's entropy. By default it learns the
    temperature α, so that the entropy stays near a target. `policy.greedy()` leaves out the noise.

    An n-step return counts the entropy only in the state at its end. A dimension whose bounds are
    equal is a constant, and does not count toward the entropy. There is no update until some reward
    is not 0.

    Examples
    --------
    >>> agent = sl.SAC(function=sl.Network(256, 256), batch_size=256)
    """

    temperature: float | None = setting(None, "α: a fixed weight of the entropy, as a reward.")
    target_entropy: float | None = setting(
        None, "The entropy to keep, of actions scaled to -1..1. By default -1 for each dimension."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.temperature is not None:
            checks.number("temperature", self.temperature, 0, above=True)
        if self.target_entropy is not None:
            checks.number("target_entropy", self.target_entropy)

    def unused_settings(self, task: Task) -> Iterator[Unused]:
        yield from super().unused_settings(task)
        if self.temperature is not None:
            because, fix = "the temperature is fixed", "Leave out one of the two."
            yield from if_changed(self, "target_entropy", because=because, fix=fix)

    def build(self, task: Task) -> "SACRule":
        actions = self._actions(task)
        shape = int(self.batch_size), actions.size
        distribution = SquashedGaussian.over(actions, std=1.0)
        policy = self._new_actor(task, 2 * actions.size)
        critics = self._new_critics(task)
        free = int(critics.is_free.sum())
        return SACRule(
            distribution=distribution,
            policy=policy,
            critics=critics,
            temperature=Temperature.of(task, self.temperature, self.target_entropy, free),
            replay=self._new_replay(task),
            noise=self._new_noise(task),
            schedule=self._new_schedule(),
            entropy=task.diagnostic("entropy"),
            scratch_actions=np.zeros(shape),
            scratch_deviations=np.zeros(shape),
            scratch_log_probabilities=np.zeros(shape[0]),
            scratch_targets=np.zeros(shape[0]),
        )

    def actor(self, rule: "SACRule") -> tuple[BatchedNetwork, SquashedGaussian]:
        return rule.policy, rule.distribution


@part
class SACRule(NamedTuple):
    distribution: SquashedGaussian
    policy: BatchedNetwork
    critics: TwinCritics
    temperature: Temperature
    replay: ReplayBuffer
    noise: ActionNoise
    schedule: UpdateSchedule
    entropy: Diagnostic
    scratch_actions: Floats
    scratch_deviations: Floats
    scratch_log_probabilities: Floats
    scratch_targets: Floats

    def act(self, state: State, actions: Integers, rng: Generator) -> tuple[Floats]:
        """A = tanh(μ(S) + σ(S) ε)"""
        self.policy.load(0, state)
        self.policy.forward(1)
        outputs, distribution = self.policy.scratch_outputs[0], self.distribution
        for i in range(len(distribution.low)):
            deviation = distribution.sigma(outputs, i) * self.noise.draw(i, rng)
            distribution.set_action(i, math.tanh(outputs[i] + deviation))
        return (distribution.scratch,)

    def learn(self, step: Transition, rng: Generator) -> None:
        self.replay.add(step)
        if self.schedule.is_due_after(step):
            self.update(rng)

    def update(self, rng: Generator) -> None:
        critics, states = self.critics, self.replay.states
        actions, log_pi = self.scratch_actions, self.scratch_log_probabilities
        batch = self.replay.sample(0.0, rng)
        alpha = self.temperature.value(critics.unit())

        # y = R + γ [min_k Q(S′, A′; w⁻_k) − α log π(A′ | S′)], where A′ is drawn from π.
        y = self.scratch_targets
        self.draw_actions(batch.next_slots, rng)
        (next_q,) = critics.target_values(states, batch.next_slots, actions)
        for row in range(len(y)):
            y[row] = batch.rewards[row] + batch.discounts[row] * (next_q[row] - alpha * log_pi[row])
        critics.learn(states, batch, y)
        critics.update_targets()

        entropy = self.draw_actions(batch.slots, rng)
        (slopes,) = critics.slopes(states, batch.slots, actions, 2)
        self.policy_step(slopes, alpha / critics.unit())
        self.temperature.learn(entropy, critics.unit())
        self.entropy.add(entropy)

    def draw_actions(self, slots: Integers, rng: Generator) -> float:
        """Draw A = tanh(μ + σ ε) for each state, with log π(A | S). Returns the mean entropy."""
        self.policy.evaluate(self.replay.states, slots)
        entropy = 0.0
        for row in range(len(slots)):
            outputs = self.policy.scratch_outputs[row]
            log_pi = 0.0
            for i in range(self.scratch_actions.shape[1]):
                if not self.critics.is_free[i]:
                    continue
                epsilon = rng.standard_normal()
                log_sigma, _ = self.distribution.log_sigma(outputs, i)
                deviation = math.exp(log_sigma) * epsilon
                action, log_slope = tanh_and_log_slope(outputs[i] + deviation)
                log_pi -= epsilon**2 / 2 + log_sigma + _LOG_SQRT_2_PI + log_slope
                self.scratch_actions[row, i] = action
                self.scratch_deviations[row, i] = deviation
            self.scratch_log_probabilities[row] = log_pi
            entropy -= log_pi
        return entropy / len(slots)

    def policy_step(self, slopes: Floats, alpha: float) -> None:
        """One step up the mean of min_k Q(S, A; w_k) − α log π(A | S), with each ε held fixed."""
        rows, size = slopes.shape
        for row in range(rows):
            for i in range(size):
                if not self.critics.is_free[i]:
                    continue
                action = self.scratch_actions[row, i]
                by_mean = slopes[row, i] * (1 - action**2) - 2 * alpha * action
                by_log_sigma = by_mean * self.scratch_deviations[row, i] + alpha
                _, chain = self.distribution.log_sigma(self.policy.scratch_outputs[row], i)
                self.policy.set_output_gradient(row, i, by_mean)
                self.policy.set_output_gradient(row, size + i, by_log_sigma * chain)
        self.policy.learn(rows)
