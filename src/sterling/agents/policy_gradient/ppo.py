"""Proximal policy optimization (Schulman et al. 2017)."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from numpy.random import Generator

from sterling import checks
from sterling.agents.policy_gradient.on_rollouts import OnRollouts
from sterling.arrays import Integers
from sterling.compiled import part
from sterling.functions.networks.batch import Batch
from sterling.loop.rollout import BatchedPolicy, Rollout
from sterling.policies.schedules import Rate, Schedule, check_rate
from sterling.training.agent import setting
from sterling.training.task import Task
from sterling.training.unused import Unused, if_changed


@dataclass(frozen=True, kw_only=True)
class PPO(OnRollouts):
    """Learns from each rollout several times, but stays near the policy that made it."""

    epochs: int = setting(4, "The passes over each rollout.")
    minibatches: int = setting(8, "The updates in each pass.")
    clip: Schedule = setting(0.2, "ε: how far the ratio of probabilities may move from 1.")

    default_steps: ClassVar[int] = 1_024
    network_step: ClassVar[float] = 1e-3

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.count("epochs", self.epochs)
        checks.count("minibatches", self.minibatches)
        check_rate("clip", self.clip, math.inf, above=True, timed=True)

    def unused_settings(self, task: Task) -> Iterator[Unused]:
        yield from super().unused_settings(task)
        if self.minibatches > (steps := self.rollout_length(task) * task.source.rows):
            because = f"a rollout has only {steps:,} steps"
            fix = "Lower it, or raise rollout."
            yield from if_changed(self, "minibatches", because=because, fix=fix)
        if self.epochs == self.minibatches == 1:
            because = "in the one update from each rollout, every ratio is 1"
            fix = "Raise epochs or minibatches, or leave it out."
            yield from if_changed(self, "clip", because=because, fix=fix, refused=False)

    def build(self, task: Task) -> "PPORule":
        counts = int(self.epochs), int(self.minibatches)
        return PPORule(*self.new_parts(task, counts[1]), task.rate(self.clip), *counts)


@part
class PPORule(NamedTuple):
    policy: BatchedPolicy
    v: Batch
    rollout: Rollout
    trace_decay: float
    entropy: Rate
    clip: Rate
    epochs: int
    minibatches: int

    def improve(self, rng: Generator) -> None:
        entries = self.rollout.estimate(self.v, self.trace_decay)[0]
        mean, spread = self.rollout.moments(entries)
        for _ in range(self.epochs):
            _shuffle(entries, rng)
            for k in range(self.minibatches):
                first, stop = k * len(entries), (k + 1) * len(entries)
                batch = entries[first // self.minibatches : stop // self.minibatches]
                if len(batch):
                    self.climb(batch, mean, spread)
                    self.rollout.fit(self.v, batch)

    def climb(self, batch: Integers, mean: float, spread: float) -> None:
        """One step up the mean of min(ρ A, clip(ρ, 1 − ε, 1 + ε) A) + c H, with ρ = π / π_old."""
        policy, epsilon, entropy = self.policy, self.clip.at(0, 0), self.entropy.at(0, 0)
        policy.function.evaluate(self.rollout.states, batch)
        for row, i in enumerate(batch):
            choice = self.rollout.choice(i)
            advantage = (choice.advantage - mean) / spread
            log_ratio = policy.score(row, choice.actions, choice.action) - choice.log_chance
            ratio = math.exp(min(log_ratio, 10.0))
            clipped = ratio > 1 + epsilon if advantage > 0 else ratio < 1 - epsilon
            policy.weigh(row, choice.actions, 0.0 if clipped else ratio * advantage, entropy)
        policy.function.learn(len(batch))


@part
def _shuffle(entries: Integers, rng: Generator) -> None:
    for i in range(len(entries) - 1, 0, -1):
        j = int(rng.random() * (i + 1))
        entries[i], entries[j] = entries[j], entries[i]
