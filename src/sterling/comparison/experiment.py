"""An experiment: all that a worker needs to make any run of a comparison."""

import itertools
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from sterling.arrays import Integers
from sterling.comparison.grid import Configured
from sterling.comparison.metrics import Metric, RecordedMetric, Timing, measure, results_of
from sterling.comparison.result import TrialResult
from sterling.errors import Diverged, SterlingError
from sterling.inputs.problems import for_agent
from sterling.loop.growing import NEVER
from sterling.loop.seeding import LARGEST_BATCHED_SEED
from sterling.simulators.source import Source, closed_on_error
from sterling.training.learner import Learner
from sterling.training.repetition import Repetition, may_repeat
from sterling.training.run import Run
from sterling.training.run_training import Duration
from sterling.training.unused import Unused

_CALL_SECONDS = 0.1
"""Ours. Ctrl-C waits for a call of the loop, which makes as many runs as fit in this time."""
_LEAST_REPEATED_RUNS = 6
"""Ours. Setting up a repetition takes as long as building about so many runs."""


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

        def raise_if_stopped() -> None:
            if stopped is not None and stopped.is_set():
                raise SterlingError("The comparison was stopped.")

        results = []
        for _, alike in itertools.groupby(trials, attrgetter("variant")):
            results += self._run_seeds(list(alike), raise_if_stopped)
        return results

    def only_reads_records(self, variant: int) -> bool:
        """Whether training never has to pause for a metric."""
        return all(isinstance(metric, RecordedMetric) for metric in self.metrics[variant])

    def _run_seeds(self, trials: list[Trial], watch: Callable[[], None]) -> list[TrialResult]:
        """The first run shows whether the others are short enough to share its building."""
        first, *others = trials
        began = time.thread_time()
        run = self.build(first)
        result = self._measure(first, run, watch)
        runs_per_call = int(_CALL_SECONDS / max(time.thread_time() - began, 1e-4))
        worth_it = min(len(others), runs_per_call) >= _LEAST_REPEATED_RUNS
        if worth_it and result.failure is None and (repetition := self._repetition(others, run)):
            return [result, *self._repeat(others, repetition, runs_per_call, watch)]
        return [result, *(self._measure(trial, self.build(trial), watch) for trial in others)]

    def _repetition(self, trials: list[Trial], trained: Run) -> Repetition | None:
        if not (self.only_reads_records(trials[0].variant) and may_repeat(trained)):
            return None
        if max(trial.seed for trial in trials) > LARGEST_BATCHED_SEED:
            return None
        length = int(self.times[-1])
        budget = Duration(length, NEVER) if self.unit == "steps" else Duration(NEVER, length)
        typical = Duration(trained.steps, trained.episodes)
        return Repetition.of(self.build(trials[0]), self.build(trials[1]), budget, typical)

    def _repeat(
        self, trials: list[Trial], repetition: Repetition, most: int, watch: Callable[[], None]
    ) -> list[TrialResult]:
        metrics = [
            one for one in self.metrics[trials[0].variant] if isinstance(one, RecordedMetric)
        ]
        timing = Timing(self.unit, self.times, None)
        results: list[TrialResult] = []
        for records, is_done in repetition.batches([trial.seed for trial in trials], most):
            watch()
            first = len(results)
            results += results_of([metric.read(records, timing) for metric in metrics])
            for i in first + np.flatnonzero(~is_done):
                results[i] = self._measure(trials[i], self.build(trials[i]), watch)
        return results

    def _measure(self, trial: Trial, run: Run, watch: Callable[[], None]) -> TrialResult:
        run.watch = watch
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
