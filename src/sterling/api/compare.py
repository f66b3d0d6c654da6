"""The verb `compare`."""

import dataclasses
import itertools
import math
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, closing
from typing import Any

import numpy as np

from sterling import checks
from sterling.arrays import Integers
from sterling.comparison.cluster import is_cluster, on_cluster
from sterling.comparison.executors import Workers, finished, on_executor, on_this_machine
from sterling.comparison.experiment import Experiment, Trial
from sterling.comparison.metrics import metrics_for
from sterling.comparison.result import Comparison, Variant
from sterling.comparison.store import Store, description, has_begun
from sterling.errors import SterlingError, unknown
from sterling.files import PathLike
from sterling.inputs.problems import source_maker
from sterling.models.from_gymnasium import registration
from sterling.progress import progress
from sterling.simulators.env import EnvSource
from sterling.text import plural
from sterling.training import unused
from sterling.training.run import Run, check_is_agent

_VARIANT_BYTES, _RUN_BYTES, _POINT_BYTES = 20_000, 500, 50
"""What is kept, at the least, of each variant's first learner, of each run and of each point."""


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
    executor: Any = None,
    out: PathLike | None = None,
) -> Comparison:
    """Train every agent, with every combination of `settings`, on every seed, on all cores.

    `agents` maps names to agents, or lists them. `seeds` is a count or a list, and each run is just
    what `train` gives for its seed. `metric` is "return", "length", "gap", "value_error",
    "regret", "best_arm" or a function of the learner, and a curve has it at `points` evenly spaced
    times. `executor` is a `concurrent.futures.Executor`, a Dask client or its scheduler's address.
    The folder `out` keeps each finished run, and the same call goes on from those.
    """
    if not (executor is None or is_cluster(executor) or hasattr(executor, "submit")):
        raise SterlingError(
            f"executor must be an Executor, a Dask client or an address, not {executor!r:.80}."
        )
    if (steps is None) == (episodes is None):
        raise SterlingError("Say how long to train, with either steps= or episodes=.")
    unit, length = ("steps", steps) if episodes is None else ("episodes", episodes)
    length = checks.count(unit, length)
    seeds = _seeds(seeds)
    variants = _variants(agents, {} if settings is None else settings)
    make = source_maker(problem, max_episode_steps)
    online = isinstance(metric, str) and metric in ("return", "length", "regret", "best_arm")
    count = min(
        length, (100 if online else 20) if points is None else checks.count("points", points)
    )
    runs = len(variants) * len(seeds)
    what = f"A comparison of {plural(runs, 'run')} with {plural(count, 'point')} each"
    advice = "Ask for fewer seeds, settings or points."
    checks.fits_in_memory(what, runs * (_RUN_BYTES + _POINT_BYTES * count), advice)
    marks = _marks(length, count)
    experiment = Experiment(variants, make, discount, max_episode_steps, unit, marks)

    # Every variant is built first, so that a bad one is refused before anything compiles.
    found: list[list[unused.Unused]] = []
    samples = [
        experiment.run(Trial(index, seeds[0]), found.append) for index in range(len(variants))
    ]
    if not has_begun(out):  # One that has can go on only with the very same settings.
        unused.report(unused.unused_by_all([variant.agent for variant in variants], found))
    given = make()
    experiment.metrics = metrics_for(metric, samples, getattr(given, "model", None))
    if isinstance(given, EnvSource) and given.origin:
        experiment.registration = registration(given.origin.id)
    jobs = [Trial(*pair) for pair in itertools.product(range(len(variants)), seeds)]
    store = None if out is None else Store(out, description(experiment, given, problem, metric))
    done = store.load(jobs) if store else {}
    if left := [job for job in jobs if job not in done]:
        with (
            _workers(executor, experiment, samples, len(left), callable(metric)) as workers,
            closing(finished(workers._replace(block=1) if store else workers, left)) as ended,
            progress("Comparing") as report,
        ):
            for job, done[job] in ended:
                if store:
                    store.save(job, done[job])
                report(len(done) / len(jobs), f"{len(done):,} of {len(jobs):,} runs")
    outcomes = [done[job] for job in jobs]
    first = samples[0]
    facts: dict[str, Any] = {
        "problem": first.source.name,
        "discount": next(
            (run.episode_stats.discount for run in samples if run.is_discounted()), None
        ),
        "bound": vars(first.source)["bandit"].lower_bound if metric == "regret" else None,
    }
    table = Comparison(
        variants, list(seeds), unit, marks, experiment.metrics[0].name, outcomes, **facts
    )
    return table.computed_from(*(file for run in samples for file in run.inputs()))


def _seeds(given: Any) -> Sequence[int]:
    """A range stays one, so that its length can be refused before it takes any memory."""
    seeds: Sequence[int]
    if isinstance(given, range):
        seeds, is_valid = given, bool(given) and min(given[0], given[-1]) >= 0
        checks.number("The number of seeds", (given.stop - given.start) // given.step, high=2**62)
    elif np.ndim(given) == 1:
        seeds = list(map(checks.seed, given))
        is_valid = 0 < len(set(seeds)) == len(seeds)
    else:
        seeds, is_valid = range(checks.count("seeds", given)), True
    if not is_valid:
        raise SterlingError("seeds must be a count, or a list of different seeds.")
    return seeds


def _marks(length: int, count: int) -> Integers:
    """⌈i · length / count⌉ for i from 1 to `count`, in a form that cannot overflow."""
    whole, rest = divmod(length, count)
    points = np.arange(1, count + 1)
    return points * whole - (-points * rest // count)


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
    variants: list[Variant] = []
    known: set[str] = set()
    for name, agent in agents.items():
        check_is_agent(agent)
        known |= (own := {field.name for field in dataclasses.fields(agent)})
        varied = {key: values for key, values in settings.items() if key in own}
        count = len(variants) + math.prod(map(len, varied.values()))
        what = f"A comparison of {count:,} combinations of settings"
        checks.fits_in_memory(what, _VARIANT_BYTES * count, "Vary fewer settings.")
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


def _workers(
    executor: Any, experiment: Experiment, samples: list[Run], count: int, in_python: bool
) -> AbstractContextManager[Workers]:
    if executor is None:
        return on_this_machine(experiment, samples, count, in_python)
    return (
        on_cluster(executor, experiment)
        if is_cluster(executor)
        else on_executor(executor, experiment)
    )
