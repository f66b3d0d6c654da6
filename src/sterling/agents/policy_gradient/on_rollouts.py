"""The settings of agents that learn from rollouts in several envs."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

from sterling import checks
from sterling.agents.policy_gradient.settings import Criticized
from sterling.errors import SterlingError
from sterling.functions.networks.batch import Batch
from sterling.functions.networks.kinds import Neural
from sterling.loop.rollout import BatchedPolicy, Rollout
from sterling.policies.schedules import Rate, Schedule, Visits, check_rate
from sterling.simulators.source import Source
from sterling.simulators.vector_env import VectorSource
from sterling.spaces import Labels
from sterling.training.agent import setting
from sterling.training.task import Kind, Task
from sterling.training.unused import Unused, if_changed

MOST_ENVS = 4_096


@dataclass(frozen=True, kw_only=True)
class OnRollouts(Criticized):
    envs: int | None = setting(None, "How many copies of the env are stepped side by side.")
    rollout: int | None = setting(None, "The steps in each env between updates.")
    trace_decay: float = setting(0.9, "λ of generalized advantage estimation.")
    entropy: Schedule | None = setting(None, "c. By default 0.01, and 0 for continuous actions.")

    default_envs: ClassVar[int] = 8
    default_steps: ClassVar[int]
    """Of a rollout, over all the envs."""

    learns_in_rollouts: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.number("trace_decay", self.trace_decay, 0, 1)
        if self.envs is not None:
            checks.number("envs", checks.count("envs", self.envs), 1, MOST_ENVS)
        if self.rollout is not None:
            checks.count("rollout", self.rollout)
        if self.entropy is not None:
            check_rate("entropy", self.entropy, math.inf, timed=True)

    def unused_settings(self, task: Task) -> Iterator[Unused]:
        yield from super().unused_settings(task)
        if task.source.simulator is None and self.envs not in (1, self.default_envs):
            because = "a live learner is one env"
            yield from if_changed(self, "envs", because=because, fix="Leave it out.")
        if self.entropy and not (self.learn_std or isinstance(task.source.actions, Labels)):
            because = "with learn_std=False the policy's entropy cannot change"
            yield from if_changed(self, "entropy", because=because, fix="Leave out one of the two.")

    def rollout_length(self, task: Task) -> int:
        """The steps in each env."""
        return int(self.rollout or max(self.default_steps // task.source.rows, 5))

    def to_run_on(self, source: Source) -> Source:
        wanted, own = int(self.envs or self.default_envs), isinstance(source, VectorSource)
        if source.simulator is None or source.rows == wanted or (own and not self.envs):
            return source
        wider = None if own else source.another(wanted)
        if wider is None and self.envs:
            raise SterlingError(
                f"envs={self.envs} needs so many envs, and this problem has {source.rows}. Leave "
                "it out, or give an id or a function that makes a new env each time."
            )
        return wider or source

    def _pace(self, task: Task, given: Schedule | None, function: Kind, default: float) -> Schedule:
        """Tables and features learn by Adam too, and need larger steps than a network."""
        if given is not None or isinstance(function, Neural):
            return default if given is None else given
        return Visits(100_000, "step", start=0.05 / task.basis(function).norm)

    def new_parts(
        self, task: Task, pieces: int
    ) -> tuple[BatchedPolicy, Batch, Rollout, float, Rate]:
        """The policy and the critic have room for one of so many `pieces` of a rollout."""
        envs = task.source.rows
        rollout = Rollout.of(task.source, self.rollout_length(task))
        rows = max(-(-len(rollout.last) // pieces), envs)
        (distribution, width), own = self.new_distribution(task), self.chosen(task)
        alpha = self._pace(task, self.step_size, own, self.network_step)
        theta = task.batch(
            own,
            width,
            rows,
            alpha,
            self.initial_preference,
            preferences=True,
            linear_optimizer="adam",
        )
        critic = self.critic_kind(task)
        beta = self._pace(task, self.critic_step_size, critic, 3e-3)
        v = task.batch(critic, 1, rows, beta, 0.0, linear_optimizer="adam")
        entropy = (
            0.01 * isinstance(task.source.actions, Labels) if self.entropy is None else self.entropy
        )
        return (
            BatchedPolicy(theta, distribution),
            v,
            rollout,
            float(self.trace_decay),
            task.rate(entropy),
        )

    def actor(self, rule: Any) -> tuple[Any, Any]:
        return rule.policy.function, rule.policy.distribution
