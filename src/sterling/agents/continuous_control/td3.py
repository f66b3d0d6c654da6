"""Twin delayed deep deterministic policy gradient (Fujimoto et al. 2018)."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from sterling import checks
from sterling.agents.continuous_control.critics import TwinCritics
from sterling.agents.continuous_control.noise import ActionNoise
from sterling.agents.continuous_control.settings import OffPolicyActorCritic, UpdateSchedule
from sterling.agents.replay import ReplayBuffer
from sterling.arrays import Floats, Integers
from sterling.compiled import part
from sterling.functions.networks.batched_network import BatchedNetwork
from sterling.policies.distributions import SquashedGaussian
from sterling.policies.exploration import State
from sterling.policies.schedules import Decay, Rate, Schedule, check_rate
from sterling.simulators.steps import Transition
from sterling.training.agent import setting
from sterling.training.task import Task

_TARGET_NOISE_CLIP = 2.5
"""In standard deviations. The paper clips noise of 0.2 at 0.5."""


@dataclass(frozen=True, kw_only=True)
class TD3(OffPolicyActorCritic):
    """Twin delayed DDPG, for continuous actions with bounds (Fujimoto et al. 2018).

    Its policy is deterministic, and it explores by adding noise. Each noise is given as a share of
    half the actions' range.

    The noise in the critics' targets is clipped at 2.5 times `target_noise`. The target networks
    move when the actor is updated. There is no update until some reward is not 0.

    Examples
    --------
    >>> agent = sl.TD3(noise=0.1, policy_delay=2)
    """

    noise: Schedule = setting(Decay(1, 0.2, 10_000), "σ of the noise with which it explores.")
    target_noise: float = setting(0.2, "σ of the noise that smooths the critics' targets.")
    policy_delay: int = setting(2, "The number of the critics' updates for each of the actor's.")

    def __post_init__(self) -> None:
        super().__post_init__()
        check_rate("noise", self.noise, math.inf, timed=True)
        checks.number("target_noise", self.target_noise, 0)
        checks.count("policy_delay", self.policy_delay)

    def build(self, task: Task) -> "TD3Rule":
        actions = self._actions(task)
        distribution = SquashedGaussian.over(actions, std=0.0)
        policy = self._new_actor(task, actions.size)
        target_policy = self._new_actor(task, actions.size)
        target_policy.copy_from(policy)
        return TD3Rule(
            distribution=distribution,
            policy=policy,
            target_policy=target_policy,
            critics=self._new_critics(task),
            replay=self._new_replay(task),
            noise=self._new_noise(task),
            sigma=task.rate(self.noise),
            target_sigma=float(self.target_noise),
            policy_delay=int(self.policy_delay),
            schedule=self._new_schedule(),
            updates=np.zeros(1, np.int64),
            scratch_actions=np.zeros((int(self.batch_size), actions.size)),
            scratch_targets=np.zeros(int(self.batch_size)),
        )

    def actor(self, rule: "TD3Rule") -> tuple[BatchedNetwork, SquashedGaussian]:
        return rule.policy, rule.distribution


@part
class TD3Rule(NamedTuple):
    distribution: SquashedGaussian
    policy: BatchedNetwork
    target_policy: BatchedNetwork
    critics: TwinCritics
    replay: ReplayBuffer
    noise: ActionNoise
    sigma: Rate
    target_sigma: float
    policy_delay: int
    schedule: UpdateSchedule
    updates: Integers
    scratch_actions: Floats
    scratch_targets: Floats

    def act(self, state: State, actions: Integers, rng: Generator) -> tuple[Floats]:
        """A = π(S) + σ ε, clipped to the bounds, where π is the tanh of the network's outputs."""
        self.policy.load(0, state)
        self.policy.forward(1)
        for i in range(self.policy.width()):
            noise = self.sigma.at(0, 0) * self.noise.draw(i, rng)
            self.distribution.set_action(i, math.tanh(self.policy.output(0, i)) + noise)
        return (self.distribution.scratch,)

    def learn(self, step: Transition, rng: Generator) -> None:
        self.replay.add(step)
        if self.schedule.is_due_after(step):
            self.update(rng)

    def update(self, rng: Generator) -> None:
        critics, states, actions = self.critics, self.replay.states, self.scratch_actions
        batch = self.replay.sample(0.0, rng)
        rows, size = actions.shape

        # y = R + γ min_k Q(S′, A′; w⁻_k), where A′ is π(S′; θ⁻) with clipped noise.
        y = self.scratch_targets
        self.target_policy.evaluate(states, batch.next_slots)
        for row in range(rows):
            for i in range(size):
                noise = self.target_sigma * _clipped(rng.standard_normal(), _TARGET_NOISE_CLIP)
                actions[row, i] = _clipped(
                    math.tanh(self.target_policy.output(row, i)) + noise, 1.0
                )
        (next_q,) = critics.target_values(states, batch.next_slots, actions)
        for row in range(rows):
            y[row] = batch.rewards[row] + batch.discounts[row] * next_q[row]
        critics.learn(states, batch, y)

        self.updates[0] += 1
        if self.updates[0] % self.policy_delay == 0:
            self.policy_step(batch.slots)
            self.target_policy.move_toward(self.policy, critics.target_step_size)
            critics.update_targets()

    def policy_step(self, slots: Integers) -> None:
        """One step up the mean of Q(S, π(S; θ); w₁): the deterministic policy gradient."""
        policy, actions = self.policy, self.scratch_actions
        rows, size = actions.shape
        policy.evaluate(self.replay.states, slots)
        for row in range(rows):
            for i in range(size):
                actions[row, i] = math.tanh(policy.output(row, i))
        (slopes,) = self.critics.slopes(self.replay.states, slots, actions, 1)
        for row in range(rows):
            for i in range(size):
                policy.set_output_gradient(row, i, slopes[row, i] * (1 - actions[row, i] ** 2))
        policy.learn(rows)


@part
def _clipped(x: float, bound: float) -> float:
    return min(max(x, -bound), bound)
