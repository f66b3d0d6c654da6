"""Proximal policy optimization (Schulman et al. 2017)."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from sterling import checks
from sterling.agents.policy_gradient import ppo_defaults
from sterling.agents.policy_gradient.entropy_bonus import EntropyBonus
from sterling.agents.policy_gradient.on_rollouts import RolloutAgent, rollout_length
from sterling.agents.policy_gradient.shuffling import ByEpisodes, BySteps, order_for
from sterling.arrays import Floats, Integers
from sterling.compiled import part
from sterling.functions.networks.batched_network import BatchedNetwork
from sterling.functions.networks.kinds import Neural
from sterling.loop.diagnostics import Diagnostic
from sterling.loop.rollout import BatchedPolicy, Rollout
from sterling.policies.schedules import Rate, Schedule, check_rate
from sterling.spaces import Labels, Parts
from sterling.training.agent import setting
from sterling.training.task import Task
from sterling.training.unused import Unused, if_changed

_LARGEST_LOG_RATIO = 10.0
"""Where the advantage is negative, clipping does not bound the ratio, so this does. It is ours."""
_SMALLEST_RATIO = 1e-300


@dataclass(frozen=True, kw_only=True)
class PPO(RolloutAgent):
    """Proximal policy optimization, with the clipped objective (Schulman et al. 2017).

    It learns from each rollout several times, but stays near the policy that made the rollout. By
    default a rollout has 1,024 steps in all, and a network's step size fades from 1e-3. For a
    network with continuous actions, those are 2,048 and 3e-4.

    Its rollouts, its critic and its entropy bonus work as those of `A2C` do. The critic's step size
    starts at 3e-3, or at 1e-3 with continuous actions. A network's step sizes fade toward a tenth,
    and are halfway there after 200,000 steps, or 500,000 with continuous actions. The advantages of
    each rollout are standardized, and `entropy` is relative to them. A rollout needs at least as
    many steps as there are minibatches.

    Examples
    --------
    >>> agent = sl.PPO(envs=16, rollout=128, epochs=10)
    """

    trace_decay: float | None = setting(
        None, "λ of generalized advantage estimation (GAE). By default 0.9, or 0.95 with a network."
    )
    epochs: int | None = setting(
        None, "The passes over each rollout. By default 4, or 10 for a Gaussian network."
    )
    minibatches: int | None = setting(
        None, "The updates in each pass. By default 8, or 16 for a Gaussian network."
    )
    clip: Schedule = setting(0.2, "ε: how far the ratio of probabilities may move from 1.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.trace_decay is not None:
            checks.number("trace_decay", self.trace_decay, 0, 1)
        if self.epochs is not None:
            checks.count("epochs", self.epochs)
        if self.minibatches is not None:
            checks.count("minibatches", self.minibatches)
        check_rate("clip", self.clip, math.inf, above=True, timed=True)

    def unused_settings(self, task: Task) -> Iterator[Unused]:
        yield from super().unused_settings(task)
        steps = self._rollout_length(task) * task.source.rows
        if self.minibatches is not None and self.minibatches > steps:
            because = f"a rollout has only {steps:,} steps"
            fix = "Lower it, or raise rollout."
            yield from if_changed(self, "minibatches", because=because, fix=fix)
        if self.epochs == self.minibatches == 1:
            because = "in the one update from each rollout, every ratio is 1"
            fix = "Raise epochs or minibatches, or leave it out."
            yield from if_changed(self, "clip", because=because, fix=fix, refused=False)

    def _defaults(self, task: Task) -> ppo_defaults.Defaults:
        if not isinstance(self._policy_function(task), Neural):
            return ppo_defaults.LINEAR
        is_finite = isinstance(task.source.actions, Labels | Parts)
        return ppo_defaults.NETWORK if is_finite else ppo_defaults.GAUSSIAN_NETWORK

    def _rollout_length(self, task: Task) -> int:
        return int(self.rollout or rollout_length(self._defaults(task).rollout_steps, task.source))

    def _network_step_sizes(self, task: Task) -> tuple[Schedule, Schedule]:
        return self._defaults(task).step_sizes

    def build(self, task: Task) -> "PPORule":
        defaults = self._defaults(task)
        minibatches = int(self.minibatches or defaults.minibatches)
        trace_decay = defaults.trace_decay if self.trace_decay is None else self.trace_decay
        rollout = self._new_rollout(task)
        # The networks need a row for each step of a minibatch, and for each env when acting.
        rows = max(math.ceil(rollout.capacity() / minibatches), rollout.envs)
        policy = self._new_batched_policy(task, rows)
        v = self._new_batched_critic(task, rows)
        return PPORule(
            policy=policy,
            v=v,
            rollout=rollout,
            order=order_for(rollout, (policy, v)),
            trace_decay=float(trace_decay),
            entropy=self._entropy_bonus(task),
            clip=task.rate(self.clip),
            epochs=int(self.epochs or defaults.epochs),
            minibatches=minibatches,
            policy_loss=task.diagnostic("policy_loss"),
            kl=task.diagnostic("kl"),
            clip_fraction=task.diagnostic("clip_fraction"),
            scratch_ratios=np.ones(rollout.capacity()),
        )


@part
class PPORule(NamedTuple):
    policy: BatchedPolicy
    v: BatchedNetwork
    rollout: Rollout
    order: BySteps | ByEpisodes
    trace_decay: float
    entropy: EntropyBonus
    clip: Rate
    epochs: int
    minibatches: int
    policy_loss: Diagnostic
    kl: Diagnostic
    clip_fraction: Diagnostic
    scratch_ratios: Floats

    def update(self, rng: Generator) -> None:
        entries = self.rollout.compute_gae(self.v, self.trace_decay).indices
        mean, std = self.rollout.advantage_moments(entries)
        self.entropy.learn_from(self.rollout, entries)
        for _ in range(self.epochs):
            self.order.shuffle(entries, rng)
            for k in range(self.minibatches):
                start = k * len(entries) // self.minibatches
                stop = (k + 1) * len(entries) // self.minibatches
                minibatch = entries[start:stop]
                if len(minibatch):
                    self.policy_step(minibatch, mean, std)
                    self.rollout.critic_step(self.v, minibatch)
        if len(entries):
            self.report(entries, mean, std)

    def policy_step(self, minibatch: Integers, mean: float, std: float) -> None:
        """One step up the mean of min(ρ Â, clip(ρ, 1 − ε, 1 + ε) Â) + c H, with ρ = π / π_old."""
        policy = self.policy
        epsilon = self.clip.at(0, 0)
        entropy_weight = self.entropy.weight()
        policy.network.evaluate(self.rollout.states, minibatch)
        for row, entry in enumerate(minibatch):
            step = self.rollout.step(entry)
            advantage = (step.advantage - mean) / std
            log_probability = policy.log_probability(row, step.available, step.action)
            ratio = math.exp(min(log_probability - step.log_probability, _LARGEST_LOG_RATIO))
            self.scratch_ratios[entry] = ratio
            is_clipped = ratio > 1 + epsilon if advantage > 0 else ratio < 1 - epsilon
            # The gradient of ρ Â is ρ Â ∇ log π, and that of the clipped term is 0.
            weight = 0.0 if is_clipped else ratio * advantage
            policy.set_output_gradient(row, step.available, weight, entropy_weight)
        policy.network.learn(len(minibatch))

    def report(self, entries: Integers, mean: float, std: float) -> None:
        """From the ratios of the last pass. KL(π_old ‖ π) is the mean of ρ − 1 − log ρ."""
        epsilon = self.clip.at(0, 0)
        objective = kl = clipped = 0.0
        for entry in entries:
            ratio = max(self.scratch_ratios[entry], _SMALLEST_RATIO)
            advantage = (self.rollout.scratch_advantage[entry] - mean) / std
            nearest = min(max(ratio, 1 - epsilon), 1 + epsilon)
            objective += min(ratio * advantage, nearest * advantage)
            kl += ratio - 1 - math.log(ratio)
            clipped += nearest != ratio
        self.policy_loss.add(-objective / len(entries))
        self.kl.add(kl / len(entries))
        self.clip_fraction.add(clipped / len(entries))
