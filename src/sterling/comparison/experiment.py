"""An experiment: all that a worker needs to make any run of a comparison."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from sterling.arrays import Integers
from sterling.comparison.metrics import Metric
from sterling.comparison.result import TrialResult, Variant
from sterling.errors import Diverged, SterlingError
from sterling.inputs.problems import for_agent
from sterling.simulators.source import Source, closed_on_error
from sterling.training.agent import Agent
from sterling.training.learner import Learner
from sterling.training.run import Run
from sterling.training.unused import Unused


class Trial(NamedTuple):
    """One run of a comparison: the index of its variant, and its seed."""

    variant: int
    seed: int


@dataclass
class Experiment:
    """The agents, the problem and what is measured."""

    variants: list[Variant]
    agents: list[Agent]
    """One for each variant."""
    make_source: Callable[[], Source]
    discount: float | None
    max_episode_steps: int | None
    unit: str
    """Either "steps" or "episodes"."""
    times: Integers
    """The number of steps or episodes at each point of a curve."""
    metrics: list[Metric] = field(default_factory=list)
    """One for each variant."""

    def build(self, trial: Trial, review: Callable[[list[Unused]], None] | None = None) -> Run:
        """The trial's run, before any training."""
        agent = self.agents[trial.variant]
        source = for_agent(agent, self.make_source())
        with closed_on_error(source):
            limit = self.max_episode_steps
            return Run(agent, source, self.discount, trial.seed, limit, review=review)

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
        try:
            return self.metrics[trial.variant].measure(Learner.of(run), self.unit, self.times)
        except Diverged as error:
            return TrialResult(np.full(len(self.times), np.nan), np.nan, str(error))
        finally:
            run.source.close()


def curve_times(length: int, points: int) -> Integers:
    """⌈i · length / points⌉ for i from 1 to `points`, in a form that cannot overflow."""
    whole, rest = divmod(length, points)
    indices = np.arange(1, points + 1)
    return indices * whole - (-indices * rest // points)
