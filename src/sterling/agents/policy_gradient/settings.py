"""The settings that policy-gradient agents have in common, and their defaults."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from sterling import checks
from sterling.agents.policy_gradient.actor import ParameterizedPolicy
from sterling.agents.policy_gradient.entropy_bonus import EntropyBonus
from sterling.arrays import INDEX
from sterling.functions import Table
from sterling.functions.networks.kinds import Neural
from sterling.functions.networks.values import NetworkValues
from sterling.functions.running_rms import RunningRMS
from sterling.functions.values import Values, offline
from sterling.policies.distributions import Distribution, Gaussian, Softmax, SoftmaxByPart
from sterling.policies.schedules import Schedule, Visits, check_rate, counts_visits
from sterling.probabilities import effective_horizon
from sterling.spaces import Labels, Parts
from sterling.training.agent import Agent, setting
from sterling.training.function_factory import FunctionKind, check_function
from sterling.training.task import Task
from sterling.training.unused import Unused, changed_settings, if_changed

OBJECTIVES = ("start_value", "average_value", "average_reward")

CRITIC_FUNCTION_HELP = "The critic's function. By default it is of the same kind as function."

# These constants, and the default step sizes in this package, are ours.
_FARTHEST_DRAW = 3.0
"""About one normal draw in 700 is more than this many standard deviations above the mean."""
ADVANTAGE_WINDOW = 10_000
"""The typical size of an advantage is taken from about this many of the latest."""
_NEGLIGIBLE_DISCOUNT = 1e-3
_STEP_SIZE_POWER = 0.6
_TABULAR_STEP_SIZE = Visits(200, "state", _STEP_SIZE_POWER, start=0.3)
"""It counts each state's visits, so that a state which is found late still learns quickly."""
_CRITIC_NETWORK_STEP_SIZE = 1e-3
_CRITIC_LINEAR_SHARE = 0.1
"""The share of its error that a linear critic corrects in one step."""
_LONGEST_TRACE = 50


def discounted_time_limit(discount: float) -> int | None:
    """The step at which γ^t is negligible, so that the rest of an episode would teach nothing."""
    return effective_horizon(discount, _NEGLIGIBLE_DISCOUNT) if discount < 1 else None


def check_critic(function: object, step_size: object) -> None:
    check_function("critic_function", function)
    if step_size is not None:
        check_rate("critic_step_size", step_size, math.inf, above=True)


def critic_function_for(task: Task, given: FunctionKind | None) -> FunctionKind:
    """A critic that cannot tell states apart misleads the actor, so by default it sees them all."""
    if given is not None:
        return given
    return Table() if task.is_finite else task.function(None, "tanh")


@dataclass(frozen=True, kw_only=True)
class PolicyGradientAgent(Agent):
    """An agent that learns a softmax policy, or a Gaussian one where actions are continuous."""

    function: FunctionKind | None = setting(
        None, "The policy's function: Table(), Linear(...) or such as Network(64, 64)."
    )
    step_size: Schedule | None = setting(
        None, "α, the policy's step size. By default it suits the function."
    )
    initial_preference: ArrayLike = setting(
        0.0, "The policy's first weights, on a table or features."
    )
    std: float = setting(0.5, "A Gaussian policy's first σ, as a share of half the actions' range.")
    learn_std: bool = setting(True, "Learn a Gaussian policy's σ. False keeps it at std.")

    takes_continuous_actions: ClassVar[bool] = True
    linear_step_size: ClassVar[float] = 0.05
    """On a table or features, the default first step for an advantage of typical size."""
    linear_step_scale: ClassVar[float] = 20_000
    """The number of steps over which that begins to fall."""
    network_step_size: ClassVar[float] = 1e-3
    moves_all_weights: ClassVar[bool] = False
    """Whether an update of the policy belongs to no one state, whose visits could set its size."""

    def __post_init__(self) -> None:
        super().__post_init__()
        check_function("function", self.function)
        checks.number("std", self.std, 0, above=True)
        checks.finite("initial_preference", self.initial_preference)
        if self.step_size is not None:
            check_rate("step_size", self.step_size, math.inf, above=True)

    def unused_settings(self, task: Task) -> Iterator[Unused]:
        yield from super().unused_settings(task)
        if isinstance(task.source.actions, Labels | Parts):
            because = "finite actions are drawn from a softmax, not from a Gaussian"
            yield from if_changed(self, "std", "learn_std", because=because, fix="Leave it out.")
        elif "initial_preference" not in changed_settings(self):
            yield from self._unused_by_clipping(Gaussian.over(task.source.actions, self.std))
        if self.moves_all_weights and counts_visits(self.step_size):
            because = "each of its updates moves the weights of all states"
            fix = "Count per='step' or per='episode'."
            yield from if_changed(self, "step_size", because=because, fix=fix)

    def _unused_by_clipping(self, gaussian: Gaussian) -> Iterator[Unused]:
        """Actions with one bound are drawn around 0, which may lie far outside that bound."""
        outside = np.maximum(gaussian.low - gaussian.center, gaussian.center - gaussian.high)
        is_stuck = (outside > _FARTHEST_DRAW * gaussian.std) & (gaussian.low < gaussian.high)
        if is_stuck.any():
            because = (
                f"the actions' dimensions {np.flatnonzero(is_stuck).tolist()} have only one bound, "
                "to which every draw around 0 is clipped, so that nothing is learned about them"
            )
            fix = "Give the action space both bounds."
            yield Unused(type(self).__name__, "std", self.std, because, fix, refused=False)

    @property
    def takes_action_parts(self) -> bool:
        return True

    def actor(self, rule: Any) -> tuple[Any, Distribution]:
        return rule.policy.theta, rule.policy.distribution

    def learned(self, rule: Any) -> Any:
        return rule.v

    def learns_q(self, rule: object) -> bool:
        return False

    def _policy_function(self, task: Task) -> FunctionKind:
        return task.function(self.function, "tanh")

    def _is_tabular(self, task: Task) -> bool:
        """Whether the policy has a preference for each state and action."""
        is_table = isinstance(self._policy_function(task), Table)
        return is_table and isinstance(task.source.actions, Labels)

    def _has_target_entropy(self, task: Task) -> bool:
        """A step size that is given is for the textbook's update, which has no entropy bonus."""
        return self.step_size is None and not self.moves_all_weights and self._is_tabular(task)

    def _scales_advantages(self, task: Task) -> bool:
        """A given step size is used as it is, unless the optimizer ignores the scale."""
        function = self._policy_function(task)
        if isinstance(function, Neural):
            return function.normalize and (self.step_size is None or function.optimizer != "sgd")
        return self.step_size is None

    def _policy_step_size(self, task: Task) -> Schedule:
        if self.step_size is not None:
            return self.step_size
        if self._has_target_entropy(task):
            return _TABULAR_STEP_SIZE
        function = self._policy_function(task)
        if isinstance(function, Neural):
            return self.network_step_size
        start = self.linear_step_size / task.basis(function).norm
        return Visits(self.linear_step_scale, "step", _STEP_SIZE_POWER, start)

    def _new_distribution(self, task: Task) -> tuple[Distribution, int]:
        """The distribution, and the number of outputs that it needs."""
        actions = task.source.actions
        if isinstance(actions, Labels):
            return Softmax(np.zeros(len(actions))), len(actions)
        if isinstance(actions, Parts):
            return SoftmaxByPart.over(actions), actions.options
        outputs = 2 * actions.size if self.learn_std else actions.size
        return Gaussian.over(actions, self.std), outputs

    def _new_policy(self, task: Task, *, once_an_episode: bool = False) -> ParameterizedPolicy:
        """With `once_an_episode`, the updates add up, and are made when an episode ends."""
        distribution, outputs = self._new_distribution(task)
        function = self._policy_function(task)
        step_size = self._policy_step_size(task)
        theta = task.preferences(outputs, step_size, self.initial_preference, function)
        adapts = self._scales_advantages(task)
        entropy = task.diagnostic("entropy")
        explores = self._has_target_entropy(task)
        return ParameterizedPolicy(
            theta=offline(theta) if once_an_episode else theta,
            distribution=distribution,
            columns=np.arange(outputs, dtype=INDEX),
            score=np.zeros(outputs),
            advantage_rms=RunningRMS.over(ADVANTAGE_WINDOW if adapts else 0),
            scales_by_variance=adapts and not isinstance(function, Neural),
            bonus=EntropyBonus.with_target(task) if explores else EntropyBonus.scheduled(task, 0),
            entropy_gradient=np.zeros(outputs),
            scratch_step_size=theta.step_size if explores else task.rate(0),
            entropy=entropy,
        )


@dataclass(frozen=True, kw_only=True)
class AgentWithCritic(PolicyGradientAgent):
    """A policy-gradient agent whose critic learns from one step at a time."""

    critic_function: FunctionKind | None = setting(None, CRITIC_FUNCTION_HELP)
    critic_step_size: Schedule | None = setting(
        None, "β, the critic's step size. By default it suits the function."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        check_critic(self.critic_function, self.critic_step_size)

    def _critic_function(self, task: Task) -> FunctionKind:
        return critic_function_for(task, self.critic_function or self.function)

    def _critic_step_size(self, task: Task, trace_decay: float = 0.0) -> Schedule:
        if self.critic_step_size is not None:
            return self.critic_step_size
        function = self._critic_function(task)
        if isinstance(function, Neural):
            return _CRITIC_NETWORK_STEP_SIZE
        # A trace counts each error about this many times.
        trace_length = 1 / max(1 - task.discount * trace_decay, 1 / _LONGEST_TRACE)
        if isinstance(function, Table):
            return Visits(scale=20, start=1 / trace_length, end=0.02 / trace_length)
        return _CRITIC_LINEAR_SHARE / (task.basis(function).norm * trace_length)

    def _new_critic(self, task: Task, trace_decay: float = 0.0) -> Values | NetworkValues:
        step_size = self._critic_step_size(task, trace_decay)
        return task.state_values(step_size, 0.0, self._critic_function(task))
