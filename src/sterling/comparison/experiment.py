"""All that a worker needs to carry out any run of a comparison."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from sterling.arrays import Integers
from sterling.comparison.metrics import Metric
from sterling.comparison.result import TrialResult, Variant
from sterling.errors import Diverged, SterlingError
from sterling.inputs.problems import for_agent
from sterling.simulators.source import Source
from sterling.training.learner import Learner
from sterling.training.run import Run
from sterling.training.unused import Unused


class Trial(NamedTuple):
    variant: int
    seed: int


@dataclass
class Experiment:
    variants: list[Variant]
    make_source: Callable[[], Source]
    discount: float | None
    max_episode_steps: int | None
    unit: str
    marks: Integers
    metrics: list[Metric] = field(default_factory=list)
    registration: Any = None
    """The spec of an env that is given by its id, which a worker may not have registered."""

    def run(self, job: Trial, review: Callable[[list[Unused]], None] | None = None) -> Run:
        agent = self.variants[job.variant].agent
        source = for_agent(agent, self.make_source())
        return Run(agent, source, self.discount, job.seed, self.max_episode_steps, review=review)

    def outcomes(self, jobs: list[Trial], stopped: Any = None) -> list[TrialResult]:
        """`stopped` is an event, which ends the work within a chunk once it is set."""
        return [self._outcome(job, stopped or threading.Event()) for job in jobs]

    def _outcome(self, job: Trial, stopped: Any) -> TrialResult:
        def watch() -> None:
            if stopped.is_set():
                raise SterlingError("The comparison was stopped.")

        run = self.run(job)
        run.watch = watch
        try:
            measure = self.metrics[job.variant].measure
            return TrialResult(*measure(Learner.of(run), self.unit, self.marks))
        except Diverged as error:
            return TrialResult(np.full(len(self.marks), np.nan), np.nan, str(error))
