"""`Prediction` and `Control`: the settings that agents which learn values have in common.

The default rates are ours. They were chosen so that each agent learns the catalog's problems
without tuning.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from sterling import checks
from sterling.agents.importance_sampling import largest_ratio, require_coverage, supported_ratios
from sterling.errors import SterlingError
from sterling.functions import Linear, Table
from sterling.functions.networks.kinds import Neural
from sterling.functions.values import Values
from sterling.policies.exploration import Behavior, EpsilonGreedyChoice, SoftmaxChoice
from sterling.policies.forms import PolicyLike, check_form
from sterling.policies.schedules import Decay, Schedule, Visits, check_rate
from sterling.simulators.replayed import LogSource
from sterling.training.agent import Agent, setting
from sterling.training.function_factory import FunctionKind, check_function
from sterling.training.task import Task
from sterling.training.unused import Unused, if_changed, unused_exploration

# The texts of settings that several classes declare.
INITIAL_VALUE = "The value that every state starts with, or an array of first weights."
POLICY = "π: the policy to evaluate, such as 'random' or the file of a policy's table."
BEHAVIOR = "b: another policy to act by, such as 'random' or the file of a policy's table."
_FUNCTION = "What holds the values, such as Table(), Linear(Tiles(8, 8)) or Network(64, 64)."
_STEP_SIZE = "α: the step size, a number or a schedule. By default it suits the function and fades."

_TABULAR_STEP = Visits(scale=50)
_NETWORK_STEP = Visits(scale=50_000, per="step", start=5e-4)

ON_POLICY_EPSILON = Visits(scale=200_000, per="step", start=0.2)
"""The default ε of the SARSAs on a table.

It fades in all states at once. If it counted each state's visits, a state that is seldom visited
would keep a high ε, which lowers its on-policy value, so that it would stay seldom visited.
"""


@dataclass(frozen=True, kw_only=True)
class Prediction(Agent):
    """The base of agents that learn a given policy's state values by small steps.

    The rule keeps those values in its field `v`.
    """

    initial_value: ArrayLike = setting(0.0, INITIAL_VALUE)
    function: FunctionKind | None = setting(None, _FUNCTION)
    behavior: "PolicyLike | None" = setting(None, BEHAVIOR)
    step_size: Schedule | None = setting(None, _STEP_SIZE)
    policy: "PolicyLike" = setting("random", POLICY)

    takes_logs: ClassVar[bool] = True
    linear_step: ClassVar[Visits] = Visits(scale=20_000, per="step", start=0.1)
    """The default α with features, before it is scaled to them."""

    def __post_init__(self) -> None:
        super().__post_init__()
        check_value_settings(self.initial_value, self.function, self.behavior)
        _check_step_size(self.step_size, self.function)
        check_policy_to_evaluate(self.policy)

    def target(self) -> PolicyLike:
        return self.policy

    def learns_q(self, rule: object) -> bool:
        return False

    def learned(self, rule: Any) -> Any:
        return rule.v

    def is_tabular(self, task: Task) -> bool:
        """Whether the values are a table on this task."""
        return isinstance(task.function(self.function), Table)

    def require_linear(self, method: str) -> None:
        """Refuse a network, which `method` cannot use."""
        require_linear(self.function, method)

    def amplification(self, task: Task) -> float:
        """How many times over one error may count, through importance ratios and traces."""
        return largest_ratio(task, self.policy, self.behavior)

    def alpha(self, task: Task) -> Schedule:
        """The step size that was given, or else the default for this task."""
        if self.step_size is not None:
            return self.step_size
        if isinstance(self.function, Neural):
            return _NETWORK_STEP
        step = _TABULAR_STEP if self.is_tabular(task) else self.linear_step
        return _scaled(step, task, self.function, self.amplification(task))

    def new_v(self, task: Task) -> Values:
        """New state values, with this agent's function, step size and initial value."""
        return task.state_values(self.alpha(task), self.initial_value, self.function)


@dataclass(frozen=True, kw_only=True)
class Control(Agent):
    """The base of agents that learn action values by small steps, and explore around them.

    A subclass writes `build`, where `new_q` makes the action values and `new_behavior` makes the
    exploring policy. It then runs on tables, features and networks, and takes every way of
    exploring that `QLearning` does.
    """

    initial_value: ArrayLike = setting(0.0, INITIAL_VALUE)
    function: FunctionKind | None = setting(None, _FUNCTION)
    behavior: "PolicyLike | None" = setting(None, BEHAVIOR)
    step_size: Schedule | None = setting(None, _STEP_SIZE)
    epsilon: Schedule | None = setting(
        None, "ε: the probability of a random action, a number or a schedule. By default it fades."
    )
    temperature: Schedule | None = setting(
        None, "τ: explore by a softmax of the values at this temperature, instead of ε-greedily."
    )

    on_policy: ClassVar[bool] = False
    """Whether it learns the values of the policy that it follows, exploration included."""
    default_activation: ClassVar[str | None] = None
    """If this is set, the default function on continuous states is a network instead of tiles."""

    # The default α for each kind of function. The first two are then scaled to the task.
    tabular_step: ClassVar[Visits] = _TABULAR_STEP
    linear_step: ClassVar[Visits] = Visits(scale=50_000, per="step", start=0.5)
    network_step: ClassVar[Schedule] = _NETWORK_STEP

    # The default ε on a table, and with features or a network.
    tabular_epsilon: ClassVar[Schedule] = Visits(scale=1_000, per="state")
    fitted_epsilon: ClassVar[Schedule] = Decay(0.1, 0.001, 100_000, shape="exponential")

    def __post_init__(self) -> None:
        super().__post_init__()
        check_value_settings(self.initial_value, self.function, self.behavior)
        _check_step_size(self.step_size, self.function)
        if self.epsilon is not None:
            check_rate("epsilon", self.epsilon, 1)
            _refuse_counting_pairs("epsilon", self.epsilon)
        if self.temperature is not None:
            check_rate("temperature", self.temperature, math.inf, above=True)
            _refuse_counting_pairs("temperature", self.temperature)
        given = self._given_exploration()
        if len(given) > 1:
            raise SterlingError(f"Give one way to explore, not both {given[0]} and {given[1]}.")

    def _given_exploration(self) -> list[str]:
        """The names of those ways to explore that the user gave."""
        ways = {"epsilon": self.epsilon, "temperature": self.temperature, "behavior": self.behavior}
        return [name for name, way in ways.items() if way is not None]

    def unused_settings(self, task: Task) -> Iterator[Unused]:
        yield from super().unused_settings(task)
        if task.is_logged and not self.on_policy:
            because = "a log has its own behavior"
            yield from if_changed(self, "behavior", because=because, fix="Leave it out.")
            yield from unused_exploration(self, "epsilon", "temperature")

    def target(self) -> "PolicyLike | None":
        return self.behavior if self.on_policy else None

    def chosen(self, task: Task) -> FunctionKind:
        """The function that was given, or else the default for `task`."""
        return task.function(self.function, self.default_activation)

    def is_tabular(self, task: Task) -> bool:
        """Whether the values are a table on `task`."""
        return isinstance(self.chosen(task), Table)

    def amplification(self, task: Task) -> float:
        """How many times over one error may count on `task`. Traces raise it above 1."""
        return 1.0

    def alpha(self, task: Task) -> Schedule:
        """The step size that was given, or else the default for `task`."""
        if self.step_size is not None:
            return self.step_size
        if isinstance(self.chosen(task), Neural):
            return self.network_step
        step = self.tabular_step if self.is_tabular(task) else self.linear_step
        return _scaled(step, task, self.function, self.amplification(task))

    def new_q(self, task: Task) -> Values:
        """New action values for `task`, with this agent's function, step size and initial value."""
        return task.action_values(self.alpha(task), self.initial_value, self.function)

    def new_behavior(self, task: Task) -> Behavior:
        """A new exploring policy for `task`: ε-greedy, softmax or the given `behavior`."""
        behavior = self._exploring_policy(task)
        if not task.is_logged:
            task.watched.note_exploration(behavior)
        if self.on_policy:
            task.watched.policy = behavior
        elif self.target() is not None:
            task.watched.policy = task.policy_part(self.target())
        return behavior

    def _exploring_policy(self, task: Task) -> Behavior:
        target = self.target()
        if isinstance(task.source, LogSource) and target is not None:
            supported_ratios(task.source, target, task.discount)  # Only its check is needed.
        if self.behavior is not None:
            require_coverage(task, target, self.behavior)
            return task.policy_part(self.behavior)
        if self.temperature is not None:
            return SoftmaxChoice(task.rate(self.temperature), np.zeros(len(task.actions)))
        if self.epsilon is not None:
            return EpsilonGreedyChoice(task.rate(self.epsilon))
        epsilon = self.tabular_epsilon if self.is_tabular(task) else self.fitted_epsilon
        return EpsilonGreedyChoice(task.rate(epsilon))


def check_value_settings(initial_value: object, function: object, behavior: object) -> None:
    checks.finite("initial_value", initial_value)
    check_function("function", function)
    check_form("behavior", behavior)


def check_policy_to_evaluate(policy: object) -> None:
    # check_form lets None pass, as "no policy". Here one is required.
    check_form("policy", "" if policy is None else policy)


def require_linear(function: FunctionKind | None, method: str) -> None:
    if isinstance(function, Neural):
        raise SterlingError(f"{method} is for a table or linear features, not for a network.")


def _check_step_size(step_size: Schedule | None, function: FunctionKind | None) -> None:
    if step_size is not None:
        high = math.inf if isinstance(function, Linear | Neural) else 1
        check_rate("step_size", step_size, high, above=True)


def _refuse_counting_pairs(name: str, rate: Schedule) -> None:
    if isinstance(rate, Visits) and rate.per == "pair":
        raise SterlingError(
            f"{name} is used before the action is known, so it cannot count visits per "
            "pair. Give Visits(per='state')."
        )


def _scaled(
    step: Visits, task: Task, function: FunctionKind | None, amplification: float
) -> Visits:
    """Lower a default step size, so that amplified errors and large features do not overshoot."""
    if isinstance(task.function(function), Table):
        return replace(step, start=step.start / amplification)
    squared_length = task.basis(function).norm
    return replace(step, start=step.start / (squared_length * math.sqrt(amplification)))
