"""The base of the bandit agents."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

from sterling import checks
from sterling.errors import SterlingError
from sterling.functions.values import Values
from sterling.simulators.bandits import BanditSource
from sterling.simulators.dynamics import DynamicsSource
from sterling.simulators.env import EnvSource
from sterling.simulators.source import Source
from sterling.training.agent import Agent, setting
from sterling.training.task import Task
from sterling.training.unused import Unused, unused_exploration


@dataclass(frozen=True, kw_only=True)
class BanditAgent(Agent):
    """An agent that maximizes each reward alone.

    Its rule has `probability(state, actions, action)`, the probability of the action that `act` has
    just chosen. By default, what it has learned is the estimates in the rule's field `arms`.
    """

    for_bandits: ClassVar[bool] = True
    uses_discount: ClassVar[bool] = False
    uses_continuous_contexts: ClassVar[bool] = False

    def unused_settings(self, task: Task) -> Iterator[Unused]:
        yield from super().unused_settings(task)
        if not (task.is_finite or self.uses_continuous_contexts):
            because = "it tells only finite contexts apart"
            fix = "LinUCB uses continuous ones."
            yield Unused(type(self).__name__, "context", task.states, because, fix, refused=False)

    def needs_finite_states(self) -> bool:
        return not self.uses_continuous_contexts or super().needs_finite_states()

    def to_run_on(self, source: Source) -> Source:
        source = super().to_run_on(source)
        is_live = source.simulator is None
        for_bandits = f"{type(self).__name__} is for bandits, whose episodes end after one step"
        if isinstance(source, EnvSource):
            source.refusal_to_go_on = f"The episode did not end. {for_bandits}. Use QLearning."
        elif isinstance(source, DynamicsSource):
            raise SterlingError(
                f"{for_bandits}, and it cannot check that in a simulator such as {source.name}. "
                "Use QLearning, or give a Bandit, a model or a Gymnasium env."
            )
        elif not (isinstance(source, BanditSource) or is_live or source.is_one_step()):
            raise SterlingError(f"{for_bandits}, and those of {source.name} go on. Use QLearning.")
        return source

    def learned(self, rule: Any) -> Values:
        return rule.arms.q


@dataclass(frozen=True, kw_only=True)
class UncertaintyAgent(BanditAgent):
    """An agent that explores by its uncertainty, which a rare prize makes it underestimate."""

    forced_exploration: bool | None = setting(
        None,
        "Whether each arm's pulls grow as √t, in case it has a rare prize. By default they do, "
        "except on a `Bandit`, which has no such prizes.",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.forced_exploration is not None:
            checks.flag("forced_exploration", self.forced_exploration)

    def unused_settings(self, task: Task) -> Iterator[Unused]:
        yield from super().unused_settings(task)
        if task.is_logged:
            yield from unused_exploration(self, "forced_exploration")

    def forces_exploration(self, task: Task) -> bool:
        if self.forced_exploration is None:
            return not isinstance(task.source, BanditSource)
        return bool(self.forced_exploration)
