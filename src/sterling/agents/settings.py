"""The settings that agents which learn values have in common, and their defaults."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from sterling import checks
from sterling.arrays import Flags, Floats, frozen
from sterling.errors import SterlingError
from sterling.functions import Linear, Table
from sterling.functions.networks.kinds import Neural
from sterling.functions.values import Values
from sterling.policies.exploration import Behavior, EpsilonGreedyChoice, SoftmaxChoice
from sterling.policies.forms import check_form
from sterling.policies.given import Logged, OffPolicy, OnPolicy
from sterling.policies.schedules import Decay, Schedule, Visits, check_rate
from sterling.simulators.replayed import LogSource
from sterling.training.agent import Agent, setting
from sterling.training.task import Kind, Task, check_function
from sterling.training.unused import Unused, if_changed, unused_exploration

BEHAVIOR = "A policy to act by: a table's file, or 'random'."


@dataclass(frozen=True, kw_only=True)
class ValueAgent(Agent):
    initial_value: Any = setting(0.0, "The value that everything starts with.")
    function: Kind | None = setting(None, "Table(), Linear(Tiles(8, 8)) or Network(64, 64).")
    behavior: Any = setting(None, BEHAVIOR)

    default_activation: ClassVar[str | None] = None
    """Of the network that the agent takes on continuous states. Without one, it takes tiles."""

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.finite("initial_value", self.initial_value)
        check_function("function", self.function)
        check_form("behavior", self.behavior)

    def chosen(self, task: Task) -> Kind:
        return task.function(self.function, self.default_activation)

    def is_tabular(self, task: Task) -> bool:
        return isinstance(self.chosen(task), Table)

    def require_linear(self, method: str) -> None:
        if isinstance(self.function, Neural):
            raise SterlingError(f"{method} is for a table or linear features, not for a network.")

    def require_coverage(self, task: Task, needed: Flags) -> None:
        """Nothing can be learned about an action that is never taken."""
        if task.is_asked(self.behavior) or task.is_asked(self.target()):
            return
        missing = np.argwhere(needed & task.available() & (task.chances(self.behavior) == 0))
        for state, action in missing[task.chances(self.behavior)[missing[:, 0]].any(axis=1)]:
            raise SterlingError(
                f"behavior never takes the action {task.actions[action]!r} in state "
                f"{task.states.decode(state)!r}, and the policy that is learned about may."
            )


@dataclass(frozen=True, kw_only=True)
class Stepping(ValueAgent):
    """An agent that learns by small steps."""

    step_size: Schedule | None = setting(None, "α. By default it suits the features, and fades.")

    linear_pace: ClassVar[tuple[float, float]] = (0.1, 20_000)
    """With features, the default step's share of the error, and the steps until that halves."""
    network_step: ClassVar[Schedule] = Visits(50_000, "step", start=5e-4)
    tabular_scale: ClassVar[float] = 50
    """In a table, the visits until the default step halves."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.step_size is not None:
            high = math.inf if isinstance(self.function, Linear | Neural) else 1
            check_rate("step_size", self.step_size, high, above=True)

    def reach(self, task: Task) -> float:
        """How many times over one error may be counted, by traces and importance ratios."""
        return 1.0

    def alpha(self, task: Task) -> Schedule:
        if self.step_size is not None:
            return self.step_size
        if isinstance(self.chosen(task), Neural):
            return self.network_step
        if self.is_tabular(task):
            return Visits(scale=self.tabular_scale, start=1 / self.reach(task))
        share, scale = self.linear_pace
        start = share / (task.basis(self.function).norm * math.sqrt(self.reach(task)))
        return Visits(scale=scale, per="step", start=start)


@dataclass(frozen=True, kw_only=True)
class Prediction(ValueAgent):
    policy: Any = setting("random", "The policy to evaluate: a table's file, or 'random'.")

    takes_logs: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        check_form("policy", "" if self.policy is None else self.policy)

    def target(self) -> Any:
        return self.policy

    def learns_q(self, rule: Any) -> bool:
        return False

    def learned(self, rule: Any) -> Any:
        return rule.v

    def _logged_ratios(self, task: Task) -> Floats:
        """ρ for each row of a log."""
        if (
            self.behavior is not None
            or getattr(self, "trace", None) == "true_online"
            or (getattr(self, "view", None) == "forward" and getattr(self, "online", False))
        ):
            raise SterlingError(
                "A log has its own behavior, so it takes no behavior=, true online traces or "
                "online forward view."
            )
        if task.ratios is None:
            task.ratios = _supported_ratios(task, self.policy)
        return task.ratios

    def new_policies(self, task: Task) -> Any:
        if isinstance(task.source, LogSource):
            cursor = frozen(task.source.simulator.cursor)
            return Logged(frozen(self._logged_ratios(task)), cursor)
        if self.behavior is None:
            return OnPolicy(task.choice(self.policy))
        if task.is_finite:
            self.require_coverage(task, task.chances(self.policy) > 0)
        return OffPolicy(task.choice(self.policy), task.choice(self.behavior), np.ones(1))

    def largest_ratio(self, task: Task) -> float:
        if isinstance(task.source, LogSource):
            return max(float(self._logged_ratios(task).max()), 1.0)
        if self.behavior is None or not task.is_finite or task.is_asked(self.behavior):
            return 1.0 if self.behavior is None else len(task.actions)
        wanted, taken = task.chances(self.policy), task.chances(self.behavior)
        return float((wanted[taken > 0] / taken[taken > 0]).max(initial=1))


@dataclass(frozen=True, kw_only=True)
class SteppingPrediction(Prediction, Stepping):
    def reach(self, task: Task) -> float:
        return self.largest_ratio(task)

    def new_v(self, task: Task) -> Values:
        return task.state_values(self.alpha(task), self.initial_value, self.function)


@dataclass(frozen=True, kw_only=True)
class Control(Stepping):
    epsilon: Schedule | None = setting(
        None, "ε: the chance of a random action. By default it fades."
    )
    temperature: Schedule | None = setting(None, "τ: explore by softmax instead of ε-greedy.")

    linear_pace: ClassVar[tuple[float, float]] = (0.5, 50_000)
    tabular_epsilon: ClassVar[Schedule] = Visits(scale=1_000, per="state")
    fitted_epsilon: ClassVar[Schedule] = Decay(0.1, 0.001, 100_000, shape="exponential")
    on_policy: ClassVar[bool] = False
    """Whether its targets depend on how it explores."""

    def __post_init__(self) -> None:
        super().__post_init__()
        given = [n for n in ("epsilon", "temperature", "behavior") if getattr(self, n) is not None]
        for name, high in [("epsilon", 1), ("temperature", math.inf)]:
            if name in given:
                check_rate(name, getattr(self, name), high, above=name == "temperature")
            if getattr(getattr(self, name), "per", None) == "pair":
                raise SterlingError(
                    f"{name} is used before the action is known, so it cannot count visits per "
                    "pair. Give Visits(per='state')."
                )
        if len(given) > 1:
            raise SterlingError(f"Give one way to explore, not both {given[0]} and {given[1]}.")

    def unused_settings(self, task: Task) -> Iterator[Unused]:
        yield from super().unused_settings(task)
        if task.is_logged and not self.on_policy:
            because = "a log has its own behavior"
            yield from if_changed(self, "behavior", because=because, fix="Leave it out.")
            yield from unused_exploration(self, "epsilon", "temperature")

    def new_q(self, task: Task) -> Values:
        return task.action_values(self.alpha(task), self.initial_value, self.function)

    def new_behavior(self, task: Task) -> Behavior:
        if isinstance(task.source, LogSource) and self.target() is not None:
            _supported_ratios(task, self.target())
        if self.behavior is not None:
            if task.is_finite:
                self.require_coverage(task, self.needed(task))
            return task.choice(self.behavior)
        if self.temperature is not None:
            return SoftmaxChoice(task.rate(self.temperature), np.zeros(len(task.actions)))
        default = self.tabular_epsilon if self.is_tabular(task) else self.fitted_epsilon
        return EpsilonGreedyChoice(task.rate(default if self.epsilon is None else self.epsilon))

    def needed(self, task: Task) -> Flags:
        """The actions that the policy which is learned about may take."""
        return (
            np.ones(task.shape, bool) if self.target() is None else task.chances(self.target()) > 0
        )


@dataclass(frozen=True, kw_only=True)
class OnPolicyControl(Control):
    """Given a `behavior`, it learns the values of that policy."""

    # It fades everywhere at once, or a state that is seldom visited would look bad for ever.
    tabular_epsilon: ClassVar[Schedule] = Visits(scale=200_000, per="step", start=0.2)
    on_policy: ClassVar[bool] = True

    def target(self) -> Any:
        return self.behavior


def _supported_ratios(task: Task, policy: Any) -> Floats:
    source: Any = task.source
    from sterling.offline.estimating import Estimator  # It is slow to import.

    return Estimator(source.log, min(task.discount, 0.999)).ratios(policy)
