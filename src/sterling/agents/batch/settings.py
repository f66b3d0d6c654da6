"""What the agents that fit a whole log at once have in common."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from numpy.random import Generator

from sterling import checks
from sterling.arrays import Integers
from sterling.errors import SterlingError
from sterling.functions.networks.values import NetworkValues
from sterling.functions.regressors import RegressorPerAction
from sterling.functions.values import Values
from sterling.policies.exploration import State
from sterling.simulators.replayed import LogSource
from sterling.simulators.source import Source
from sterling.training.agent import Agent, setting
from sterling.training.task import Task
from sterling.training.unused import Unused, if_changed


@dataclass(frozen=True, kw_only=True)
class BatchAgent(Agent):
    """An agent whose `build` fits a whole log, so that there are no steps to take."""

    iterations: int | None = setting(
        None, "The most iterations. By default they go on until little or nothing changes."
    )
    regularization: float = setting(
        1e-3, "The ridge penalty on linear features, as the weight of so many steps."
    )

    takes_logs: ClassVar[bool] = True
    fits_at_once: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.number("regularization", self.regularization, 0, above=True)
        if self.iterations is not None:
            checks.count("iterations", self.iterations)

    def unused_settings(self, task: Task) -> Iterator[Unused]:
        yield from super().unused_settings(task)
        if not self._is_linear(task):
            because = "it is the ridge on linear features"
            fix = "Give function=Linear(...), or leave it out."
            yield from if_changed(self, "regularization", because=because, fix=fix)

    def to_run_on(self, source: Source) -> Source:
        if source.simulator is not None and not isinstance(source, LogSource):
            raise SterlingError(f"{type(self).__name__} learns from a log. Make one with collect.")
        return source

    def _is_linear(self, task: Task) -> bool:
        """Whether its function on this task is `Linear`."""
        raise NotImplementedError

    @property
    def _most_iterations(self) -> int | None:
        return None if self.iterations is None else int(self.iterations)


class FittedRule(NamedTuple):
    """A rule that has learned all that it will."""

    q: Values | NetworkValues
    regressor: RegressorPerAction | None = None
    """The fitted regressors that `q` calls, if any. No file can hold them, so saving is refused."""

    def act(self, state: State, actions: Integers, rng: Generator) -> int:
        return self.q.at(state, actions).first_best()

    def learn(self, step: object, rng: Generator) -> None:
        raise SterlingError("This agent learns from a whole log, not from one step.")
