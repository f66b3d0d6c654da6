"""An experiment: all that a worker needs to make any run of a comparison."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from sterling.arrays import Integers
from sterling.comparison.grid import Configured
from sterling.comparison.metrics import Metric, measure
from sterling.comparison.result import TrialResult
from sterling.errors import Diverged, SterlingError
from sterling.inputs.problems import for_agent
from sterling.simulators.source import Source, closed_on_error
from sterling.training.learner import Learner
from sterling.training.run import Run
from sterling.training.unused import Unused


class Trial(NamedTuple):
    """One run of a comparison: the index of its variant, and its seed.

    The variants of the first problem come first, then those of the second, and so on.
    """

    variant: int
    seed: int


class ComparedProblem(NamedTuple):
    """One of the problems, as its runs are made."""

    make_source: Callable[[], Source]
    max_episode_steps: int | None


@dataclass
class Experiment:
    """The agents, the problems and what is measured."""

    agents: list[Configured]
    problems: list[ComparedProblem]
    discount: float | None
    unit: str
    """Either "steps" or "episodes"."""
    times: Integers
    """The number of steps or episodes at each point of a curve."""
    metrics: list[list[Metric]] = field(default_factory=list)
    """Those of each variant."""

    @property
    def variant_count(self) -> int:
        return len(self.problems) * len(self.agents)

    def build(self, trial: Trial, review: Callable[[list[Unused]], None] | None = None) -> Run:
        """The trial's run, before any training."""
        problem, index = divmod(trial.variant, len(self.agents))
        make_source, max_episode_steps = self.problems[problem]
        _, agent, varied_discount = self.agents[index]
        discount = self.discount if varied_discount is None else varied_discount
        source = for_agent(agent, make_source())
        with closed_on_error(source):
            return Run(agent, source, discount, trial.seed, max_episode_steps, review=review)

    def sample(self, trial: Trial, review: Callable[[list[Unused]], None]) -> Run:
        """The trial's run, to look at but not to train, since its envs are closed."""
        run = self.build(trial, review)
        run.source.close()
        return run

    def run(self, trials: list[Trial], stopped: threading.Event | None = None) -> list[TrialResult]:
        """Make the trials one after another. Once `stopped` is set, training soon raises."""
        return [self._run_one(trial, stopped) for trial in trials]

    def _run_one(self, trial: Trial, stopped: threading.Event | None) -> TrialResult:
        def raise_if_stopped() -> None:
            if stopped is not None and stopped.is_set():
                raise SterlingError("The comparison was stopped.")

        run = self.build(trial)
        run.watch = raise_if_stopped
        metrics = self.metrics[trial.variant]
        try:
            return measure(metrics, Learner.of(run), self.unit, self.times)
        except Diverged as error:
            curves = np.full((len(metrics), len(self.times)), np.nan)
            return TrialResult(curves, curves[:, 0], str(error))
        finally:
            run.source.close()


def curve_times(length: int, points: int) -> Integers:
    """⌈i · length / points⌉ for i from 1 to `points`, in a form that cannot overflow."""
    whole, rest = divmod(length, points)
    indices = np.arange(1, points + 1)
    return indices * whole - (-indices * rest // points)
