"""The settings of the agents that learn from rollouts in several envs: A2C, A3C and PPO."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

from sterling import checks
from sterling.agents.policy_gradient.entropy_bonus import EntropyBonus
from sterling.agents.policy_gradient.settings import (
    CRITIC_FUNCTION_HELP,
    PolicyGradientAgent,
    check_critic,
    critic_function_for,
)
from sterling.errors import SterlingError
from sterling.functions.networks.batched_network import BatchedNetwork
from sterling.functions.networks.kinds import Neural
from sterling.loop.rollout import BatchedPolicy, Rollout
from sterling.policies.distributions import Distribution
from sterling.policies.schedules import Schedule, Visits, check_rate
from sterling.simulators.source import Source
from sterling.simulators.vector_env import VectorSource
from sterling.spaces import Labels, Parts
from sterling.training.agent import setting
from sterling.training.function_factory import FunctionKind, Outputs
from sterling.training.task import Task
from sterling.training.unused import Unused, if_changed

MOST_ENVS = 4_096

_LEAST_DEFAULT_ROLLOUT = 5
_ENTROPY_WEIGHT = 0.01
"""This and the least rollout are those of Mnih et al. (2016). The step sizes are ours."""
_CRITIC_NETWORK_STEP_SIZE = 3e-3
_LINEAR_STEP_SIZE = 0.05
_LINEAR_STEP_SCALE = 100_000


@dataclass(frozen=True, kw_only=True)
class RolloutAgent(PolicyGradientAgent):
    """An actor-critic that steps several envs side by side, and learns from whole rollouts."""

    critic_function: FunctionKind | None = setting(None, CRITIC_FUNCTION_HELP)
    critic_step_size: Schedule | None = setting(
        None, "β, the critic's step size. By default it suits the function."
    )
    envs: int | None = setting(
        None, "How many copies of the env are stepped side by side. By default 8, or 1 for A3C."
    )
    rollout: int | None = setting(None, "The number of steps in each env between updates.")
    entropy: Schedule | None = setting(
        None,
        "The weight of the entropy bonus. By default a table learns it, to follow a target entropy "
        "that fades. Otherwise it is 0.01, or 0 for continuous actions.",
    )

    default_envs: ClassVar[int] = 8
    default_rollout_steps: ClassVar[int]
    """The size of a rollout, over all the envs."""

    learns_in_rollouts: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        check_critic(self.critic_function, self.critic_step_size)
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
        if self.entropy and not (self.learn_std or isinstance(task.source.actions, Labels | Parts)):
            because = "with learn_std=False the policy's entropy cannot change"
            yield from if_changed(self, "entropy", because=because, fix="Leave out one of the two.")

    def to_run_on(self, source: Source) -> Source:
        wanted = int(self.envs or self.default_envs)
        if source.simulator is None or source.rows == wanted:
            return source
        # A user's vector env has the number of envs that it has.
        wider = None if isinstance(source, VectorSource) else source.another(wanted)
        if wider is None and self.envs:
            raise SterlingError(
                f"envs={self.envs} needs so many envs, and this problem has {source.rows}. Leave "
                "it out, or give an id or a function that makes a new env each time."
            )
        return wider or source

    def actor(self, rule: Any) -> tuple[BatchedNetwork, Distribution]:
        return rule.policy.network, rule.policy.distribution

    def _rollout_length(self, task: Task) -> int:
        """The number of steps in each env."""
        return int(self.rollout or rollout_length(self.default_rollout_steps, task.source))

    def _network_step_sizes(self, task: Task) -> tuple[Schedule, Schedule]:
        """The defaults for the policy and for the critic."""
        return self.network_step_size, _CRITIC_NETWORK_STEP_SIZE

    def _new_rollout(self, task: Task) -> Rollout:
        return Rollout.of(task.source, self._rollout_length(task), task.diagnostic)

    def _new_batched_policy(self, task: Task, rows: int) -> BatchedPolicy:
        distribution, outputs = self._new_distribution(task)
        function = self._policy_function(task)
        alpha, _ = self._network_step_sizes(task)
        network = task.functions.batch(
            function,
            outputs,
            rows,
            _adam_step_size(task, function, self.step_size, alpha),
            self.initial_preference,
            Outputs.PREFERENCES,
            linear_optimizer="adam",
            rollout=self._rollout_length(task),
        )
        return BatchedPolicy(network, distribution)

    def _new_batched_critic(self, task: Task, rows: int) -> BatchedNetwork:
        function = critic_function_for(task, self.critic_function or self.function)
        _, for_networks = self._network_step_sizes(task)
        beta = _adam_step_size(task, function, self.critic_step_size, for_networks)
        outputs = Outputs.RESCALED_VALUES
        length = self._rollout_length(task)
        return task.functions.batch(
            function, 1, rows, beta, 0.0, outputs, linear_optimizer="adam", rollout=length
        )

    def _entropy_bonus(self, task: Task) -> EntropyBonus:
        if self.entropy is not None:
            return EntropyBonus.scheduled(task, self.entropy)
        if self._is_tabular(task):
            return EntropyBonus.with_target(task)
        is_finite = isinstance(task.source.actions, Labels | Parts)
        return EntropyBonus.scheduled(task, _ENTROPY_WEIGHT if is_finite else 0.0)


def rollout_length(steps: int, source: Source) -> int:
    """The steps in each env, for a default rollout of about so many in all."""
    return max(steps // source.rows, _LEAST_DEFAULT_ROLLOUT)


def _adam_step_size(
    task: Task, function: FunctionKind, given: Schedule | None, for_networks: Schedule
) -> Schedule:
    """Tables and features learn by Adam too, and need larger steps than a network."""
    if given is not None:
        return given
    if isinstance(function, Neural):
        return for_networks
    start = _LINEAR_STEP_SIZE / task.basis(function).norm
    return Visits(_LINEAR_STEP_SCALE, "step", start=start)
