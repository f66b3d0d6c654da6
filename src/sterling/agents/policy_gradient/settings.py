"""The settings that policy-gradient agents have in common, and their defaults."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from sterling import checks
from sterling.agents.policy_gradient.actor import PolicyParameters
from sterling.arrays import INDEX
from sterling.functions import Table
from sterling.functions.running_rms import Magnitude
from sterling.functions.networks.kinds import Neural
from sterling.functions.values import offline
from sterling.policies.distributions import Distribution, Gaussian, Softmax
from sterling.policies.schedules import Schedule, Visits, check_rate, counts_visits
from sterling.spaces import Labels
from sterling.training.agent import Agent, setting
from sterling.training.task import Kind, Task, check_function
from sterling.training.unused import Unused, if_changed

OBJECTIVES = ("start_value", "average_value", "average_reward")


def faded(discount: float) -> int | None:
    """The step at which γ^t is a thousandth. An episode that went on would teach nothing more."""
    return math.ceil(math.log(1e-3) / math.log(max(discount, 1e-3))) if discount < 1 else None


@dataclass(frozen=True, kw_only=True)
class PolicyGradientAgent(Agent):
    function: Kind | None = setting(None, "Table(), Linear(...) or such as Network(64, 64).")
    step_size: Schedule | None = setting(None, "α, for the policy.")
    initial_preference: Any = setting(0.0, "The policy's first weights, on a table or features.")
    std: float = setting(0.5, "A Gaussian policy's first σ, as a share of half the actions' range.")
    learn_std: bool = setting(True, "False keeps σ as it is.")

    takes_continuous_actions: ClassVar[bool] = True
    linear_pace: ClassVar[tuple[float, float]] = (0.05, 20_000)
    """Without a network, the default step for an advantage of typical size, and when it halves."""
    network_step: ClassVar[float] = 1e-3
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
        if isinstance(task.source.actions, Labels):
            because = "finite actions are drawn from a softmax, not from a Gaussian"
            yield from if_changed(self, "std", "learn_std", because=because, fix="Leave it out.")
        if self.moves_all_weights and counts_visits(self.step_size):
            because = "each of its updates moves the weights of all states"
            fix = "Count per='step' or per='episode'."
            yield from if_changed(self, "step_size", because=because, fix=fix)

    def chosen(self, task: Task) -> Kind:
        return task.function(self.function, "tanh")

    def alpha(self, task: Task) -> Schedule:
        if self.step_size is not None:
            return self.step_size
        if isinstance(function := self.chosen(task), Neural):
            return self.network_step
        share, scale = self.linear_pace
        return Visits(scale, "step", 0.6, share / task.basis(function).norm)

    def new_distribution(self, task: Task) -> tuple[Distribution, int]:
        """It comes with the number of outputs that it needs."""
        actions = task.source.actions
        if isinstance(actions, Labels):
            return Softmax(np.zeros(len(actions))), len(actions)
        return Gaussian.over(actions, self.std), actions.size * (1 + self.learn_std)

    def new_actor(self, task: Task, *, summed: bool = False) -> PolicyParameters:
        """With `summed`, the weights change only when an episode ends."""
        distribution, width = self.new_distribution(task)
        function = self.chosen(task)
        theta = task.preferences(width, self.alpha(task), self.initial_preference, function)
        scaled = self.step_size is None and not isinstance(function, Neural)
        columns, sizes = np.arange(width, dtype=INDEX), Magnitude.over(10_000 * scaled)
        own = offline(theta) if summed else theta
        return PolicyParameters(own, distribution, columns, np.zeros(width), sizes, scaled)

    def actor(self, rule: Any) -> tuple[Any, Any]:
        return rule.policy.theta, rule.policy.distribution


@dataclass(frozen=True, kw_only=True)
class Criticized(PolicyGradientAgent):
    critic_function: Kind | None = setting(None, "For the values. By default it is like function.")
    critic_step_size: Schedule | None = setting(None, "β, for the values.")

    def __post_init__(self) -> None:
        super().__post_init__()
        check_function("critic_function", self.critic_function)
        if self.critic_step_size is not None:
            check_rate("critic_step_size", self.critic_step_size, math.inf, above=True)

    def critic_kind(self, task: Task) -> Kind:
        """A critic that cannot tell states apart misleads the actor, so it sees a model's own."""
        given = self.critic_function or self.function
        return given or (Table() if task.is_finite else task.function(None, "tanh"))

    def beta(self, task: Task) -> Schedule:
        if self.critic_step_size is not None:
            return self.critic_step_size
        if isinstance(function := self.critic_kind(task), Neural):
            return 1e-3
        reach = 1 / max(1 - task.discount * getattr(self, "trace_decay", 0), 0.02)
        if isinstance(function, Table):
            return Visits(scale=20, start=1 / reach, end=0.02 / reach)
        return 0.1 / (task.basis(function).norm * reach)

    def new_v(self, task: Task) -> Any:
        return task.state_values(self.beta(task), 0.0, self.critic_kind(task))

    def learns_q(self, rule: Any) -> bool:
        return False

    def learned(self, rule: Any) -> Any:
        return rule.v
