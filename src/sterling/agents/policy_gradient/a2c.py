"""Advantage actor-critic, in step or in threads (Mnih et al. 2016)."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

from numpy.random import Generator

from sterling import checks
from sterling.agents.policy_gradient.on_rollouts import OnRollouts
from sterling.compiled import part
from sterling.compiled.threads import cores
from sterling.errors import SterlingError
from sterling.functions.networks.batch import Batch
from sterling.loop.rollout import BatchedPolicy, Rollout
from sterling.policies.schedules import Rate
from sterling.simulators.source import Source
from sterling.training.agent import setting
from sterling.training.task import Task
from sterling.training.unused import Unused, if_changed


@dataclass(frozen=True, kw_only=True)
class A2C(OnRollouts):
    """Steps several envs for a few steps each, and then makes one update from their returns."""

    trace_decay: float = setting(1.0, "λ. At 1, the advantages are of n-step returns.")

    default_steps: ClassVar[int] = 128
    network_step: ClassVar[float] = 1e-3

    def build(self, task: Task) -> "A2CRule":
        return A2CRule(*self.new_parts(task, 1))


@dataclass(frozen=True, kw_only=True)
class A3C(A2C):
    """A2C in several threads, each with an env of its own, that update shared weights unlocked."""

    threads: int | None = setting(None, "By default, one for each core, from 2 to 4.")

    default_envs: ClassVar[int] = 1
    default_steps: ClassVar[int] = 64

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.threads is not None:
            checks.number("threads", checks.count("threads", self.threads), 1, 256)

    def unused_settings(self, task: Task) -> Iterator[Unused]:
        yield from super().unused_settings(task)
        if task.source.simulator is None and self.threads != 1:
            because = "a live learner is one env"
            yield from if_changed(self, "threads", because=because, fix="Leave it out.")

    def helpers_for(self, source: Source) -> list[Any]:
        count = int(self.threads or min(max(cores(), 2), 4))
        helpers = [source.another(source.rows) for _ in range(count - 1)]
        if None in helpers and self.threads:
            raise SterlingError(
                f"threads={self.threads} needs an env for each thread. Give an id, or a function "
                "that makes a new env each time."
            )
        return [] if None in helpers else helpers


@part
class A2CRule(NamedTuple):
    policy: BatchedPolicy
    v: Batch
    rollout: Rollout
    trace_decay: float
    entropy: Rate

    def improve(self, rng: Generator) -> None:
        """One step up the mean of (G − v(S)) log π(A | S) + c H(π(· | S)), and of v toward G."""
        policy, rollout = self.policy, self.rollout
        entries = rollout.estimate(self.v, self.trace_decay)[0]
        if len(entries) == 0:
            return
        policy.function.evaluate(rollout.states, entries)
        for row, i in enumerate(entries):
            choice = rollout.choice(i)
            policy.score(row, choice.actions, choice.action)
            policy.weigh(row, choice.actions, choice.advantage, self.entropy.at(0, 0))
        policy.function.learn(len(entries))
        rollout.fit(self.v, entries)
