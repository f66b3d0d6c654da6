"""The verb `compare`."""

import dataclasses
import itertools
import multiprocessing
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Executor, ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np

from sterling import checks
from sterling.arrays import Integers
from sterling.compiled import is_compiled
from sterling.compiled.threads import cores
from sterling.errors import Diverged, SterlingError, unknown
from sterling.experiments.comparison import Comparison, Outcome, Variant
from sterling.experiments.metrics import Metric, metric_for
from sterling.experiments.problems import for_agent, source_maker
from sterling.loop.agent import Agent
from sterling.loop.learner import Learner
from sterling.loop.run import Run, check_is_agent
from sterling.progress import progress
from sterling.simulators.env import EnvSimulator
from sterling.simulators.source import Source


def compare(
    agents: Any,
    problem: Any,
    steps: int | None = None,
    episodes: int | None = None,
    *,
    seeds: Any = 30,
    settings: Mapping[str, Any] | None = None,
    metric: Any = "return",
    points: int | None = None,
    discount: float | None = None,
    max_episode_steps: int | None = None,
) -> Comparison:
    """Train every agent, with every combination of `settings`, on every seed, on all cores.

    `agents` maps names to agents, or lists them. `seeds` is a count or a list, and each run is just
    what `train` gives for its seed. `metric` is "return", "length", "gap", "value_error",
    "regret", "best_arm" or a function of the learner, and a curve has it at `points` evenly spaced
    times.
    """
    if (steps is None) == (episodes is None):
        raise SterlingError("Say how long to train, with either steps= or episodes=.")
    unit, length = ("steps", steps) if episodes is None else ("episodes", episodes)
    length = checks.count(unit, length)
    seeds = (
        list(map(checks.seed, seeds))
        if np.ndim(seeds) == 1
        else range(checks.count("seeds", seeds))
    )
    if not seeds or len(set(seeds)) < len(seeds):
        raise SterlingError("seeds must be a count, or a list of different seeds.")
    variants, make = _variants(agents, settings or {}), source_maker(problem, max_episode_steps)
    online = isinstance(metric, str) and metric in ("return", "length", "regret", "best_arm")
    count = min(
        length, (100 if online else 20) if points is None else checks.count("points", points)
    )
    marks = -(-np.arange(1, count + 1) * length // count)
    checks.fits_in_memory("These curves", 50 * len(variants) * len(seeds) * count, "Ask for fewer.")
    plan = _Plan(variants, make, discount, max_episode_steps, unit, marks)

    # Every variant is built first, so that a bad one is refused before anything compiles.
    samples = [plan.run(index, seeds[0]) for index in range(len(variants))]
    plan.metrics = [metric_for(metric, run, getattr(make(), "model", None)) for run in samples]
    for run in samples:
        run.compiled("interact")
    jobs = list(itertools.product(range(len(variants)), seeds))
    needs_python = callable(metric) or any(map(_needs_python, samples))
    may_fork = all(run.task.callbacks.survives_fork for run in samples)
    outcomes = list(_carry_out(plan, jobs, needs_python, may_fork))
    first = samples[0]
    facts: dict[str, Any] = {
        "problem": first.source.name,
        "discount": None
        if first.agent.averages or hasattr(first.source, "bandit")
        else first.tally.discount,
        "bound": vars(first.source)["bandit"].lower_bound if metric == "regret" else None,
    }
    return Comparison(variants, list(seeds), unit, marks, plan.metrics[0].name, outcomes, **facts)


def _variants(agents: Any, settings: Any) -> list[Variant]:
    if not isinstance(agents, Mapping):
        listed = list(agents) if isinstance(agents, list | tuple) else [agents]
        agents = {type(agent).__name__: agent for agent in listed}
        if len(agents) < len(listed):
            raise SterlingError("Agents of one kind need names. Give a dict from names to agents.")
    if not agents:
        raise SterlingError("compare needs at least one agent.")
    lists = isinstance(settings, Mapping) and all(
        isinstance(values, list | tuple | range | np.ndarray) and len(values)
        for values in settings.values()
    )
    if not lists:
        raise SterlingError("settings must map names to lists, as in {'step_size': [0.1, 0.5]}.")
    variants, known = [], set()
    for name, agent in agents.items():
        check_is_agent(agent)
        known |= (own := {field.name for field in dataclasses.fields(agent)})
        varied = {key: values for key, values in settings.items() if key in own}
        for values in itertools.product(*varied.values()):
            chosen = dict(
                zip(
                    varied,
                    (v.item() if isinstance(v, np.generic) else v for v in values),
                    strict=True,
                )
            )
            variants.append(Variant(str(name), chosen, dataclasses.replace(agent, **chosen)))
    for name in set(settings) - known:
        raise unknown("setting", name, sorted(known))
    return variants


def _needs_python(run: Run) -> bool:
    return (
        isinstance(run.source.simulator, EnvSimulator)
        or bool(run.task.callbacks.calls)
        or not is_compiled((run.actor, run.source.simulator))
    )


@dataclass
class _Plan:
    variants: list[Variant]
    make_source: Callable[[], Source]
    discount: float | None
    max_episode_steps: int | None
    unit: str
    marks: Integers
    metrics: list[Metric] = dataclasses.field(default_factory=list)
    stopped: Any = dataclasses.field(default_factory=threading.Event)

    def run(self, variant: int, seed: int) -> Run:
        agent: Agent = self.variants[variant].agent
        source = for_agent(agent, self.make_source())
        return Run(agent, source, self.discount, seed, self.max_episode_steps)

    def outcome(self, variant: int, seed: int) -> Outcome:
        run = self.run(variant, seed)
        run.watch = self._check_stopped
        try:
            return Outcome(*self.metrics[variant].measure(Learner.of(run), self.unit, self.marks))
        except Diverged as error:
            return Outcome(np.full(len(self.marks), np.nan), np.nan, str(error))

    def _check_stopped(self) -> None:
        if self.stopped.is_set():
            raise SterlingError("The comparison was stopped.")


_inherited: list[_Plan] = []
"""What a forked worker works on. Closures and env makers could not be sent to it."""


def _inherited_outcome(variant: int, seed: int) -> Outcome:
    return _inherited[-1].outcome(variant, seed)


def _carry_out(
    plan: _Plan, jobs: list[tuple[int, int]], needs_python: bool, may_fork: bool
) -> Iterator[Outcome]:
    """Compiled runs share threads. Runs that need the interpreter get a process each, on Linux."""
    workers, work = min(cores(), len(jobs)), plan.outcome
    pool: Executor = ThreadPoolExecutor(1 if needs_python else workers)
    if needs_python and may_fork and workers > 1 and sys.platform == "linux":
        context = multiprocessing.get_context("fork")
        plan.stopped, work = context.Event(), _inherited_outcome
        pool = ProcessPoolExecutor(workers, context, _inherited.append, (plan,))
    try:
        with progress("Comparing") as report:
            futures = [pool.submit(work, *job) for job in jobs]
            for done, future in enumerate(futures):
                report(done / len(jobs), f"{done:,} of {len(jobs):,} runs")
                yield future.result()
    finally:
        plan.stopped.set()
        pool.shutdown(cancel_futures=True)
