"""The verb `compare`."""

import math
from collections.abc import Mapping
from contextlib import closing

from sterling import checks
from sterling.comparison.executors import MOST_BATCHES, ExecutorLike, check_executor, workers_for
from sterling.comparison.experiment import Experiment, Trial, curve_times
from sterling.comparison.grid import AgentsLike, SeedsLike, seeds_of, variants_of
from sterling.comparison.metrics import BANDIT_METRICS, EPISODE_METRICS, MetricLike, metrics_for
from sterling.comparison.result import Captions, Comparison
from sterling.comparison.store import holds_comparison, open_store
from sterling.comparison.workers import as_completed
from sterling.errors import SterlingError
from sterling.files import PathLike
from sterling.inputs.problems import ProblemLike, source_maker
from sterling.progress import progress
from sterling.simulators.bandits import BanditSource
from sterling.text import plural
from sterling.training import unused
from sterling.training.run import Run

POINTS = 100
POINTS_OF_A_COSTLY_METRIC = 20
"""Where training has to pause for each point."""

_IF_LOST = " With out=, the same call goes on from the runs that did."

_RUN_BYTES = 500
_POINT_BYTES = 50
"""Ours. The least that is kept of each run, and of each point of its curve."""


def compare(
    agents: AgentsLike,
    problem: ProblemLike,
    steps: int | None = None,
    episodes: int | None = None,
    *,
    seeds: SeedsLike = 30,
    settings: Mapping[str, object] | None = None,
    metric: MetricLike = "return",
    points: int | None = None,
    discount: float | None = None,
    max_episode_steps: int | None = None,
    executor: "ExecutorLike | None" = None,
    out: PathLike | None = None,
) -> Comparison:
    """Train every agent, with every combination of settings, on every seed, on all cores.

    Each run is just what `train` gives for its seed.

    Parameters
    ----------
    agents : dict, list or agent
        A dict from names to agents, a list of agents of different classes, or one agent.
    problem : model, simulator, log, function or str
        Anything that `train` takes, except an env object: give a function that makes one.
    steps, episodes : int, optional
        How long each run is. Give one of the two.
    seeds : int or list of int
        How many seeds, counting from 0, or the seeds themselves.
    settings : dict, optional
        A list of values for each setting to vary. An agent varies those settings that it has.
    metric : str or function
        What is measured. "return" and "length" are means over the episodes of training. On a model,
        "gap" is the policy's exact loss against the optimum, and "value_error" is the RMS error of
        the values. On a bandit, "regret" is the total regret, and "best_arm" is the share of pulls
        that took the best arm. A function takes the learner and returns a number.
    points : int, optional
        How many evenly spaced points a curve has. The default is 20 for "gap", "value_error" and a
        function, and otherwise 100. There is at most one for each step or episode.
    discount : float, optional
        By default it is the problem's own, as in `train`.
    max_episode_steps : int, optional
        Cut episodes off after this many steps.
    executor : Executor, Dask client or str, optional
        Where to make the runs. A string is the address of a Dask scheduler. By default, compiled
        runs share threads, and runs that call Python get a process for each core.
    out : str or Path, optional
        A folder that keeps each run as it ends. The same call goes on from those runs, and `load`
        reads them. A folder that holds another experiment is refused.

    Returns
    -------
    Comparison
        The mean of each agent and its learning curve, with 95% intervals over the seeds.

    Examples
    --------
    >>> grid = {"step_size": [0.01, 0.5]}
    >>> table = sl.compare(sl.QLearning(), "cliff-walking", episodes=100, seeds=5, settings=grid)
    >>> slow, fast = table.labels
    >>> fast
    'QLearning, step_size=0.5'
    >>> table.difference(fast, slow).low > 0
    True
    """
    check_executor(executor)
    if (steps is None) == (episodes is None):
        raise SterlingError("Say how long to train, with either steps= or episodes=.")
    unit = "steps" if episodes is None else "episodes"
    length = checks.count(unit, steps if episodes is None else episodes)
    seeds = seeds_of(seeds)
    variants, configured = variants_of(agents, {} if settings is None else settings)
    make_source = source_maker(problem, max_episode_steps)
    points = min(
        length, _default_points(metric) if points is None else checks.count("points", points)
    )
    _check_size(len(variants) * len(seeds), points)
    times = curve_times(length, points)
    experiment = Experiment(
        variants, configured, make_source, discount, max_episode_steps, unit, times
    )

    # Every variant is built first, so that a bad one is refused before anything compiles.
    unused_settings: list[list[unused.Unused]] = []
    samples = [
        experiment.sample(Trial(index, seeds[0]), review=unused_settings.append)
        for index in range(len(variants))
    ]
    if not holds_comparison(out):  # One that has begun can go on only with the same settings.
        unused.report(unused.unused_by_all(configured, unused_settings))
    source = make_source()
    source.close()  # It is only looked at.
    experiment.metrics = metrics_for(metric, samples, source.model)
    captions = _captions(experiment, samples, metric)

    store = None if out is None else open_store(out, experiment, source, problem, metric, captions)
    trials = [Trial(index, seed) for index in range(len(variants)) for seed in seeds]
    results = store.load(trials) if store else {}
    if left := [trial for trial in trials if trial not in results]:
        # A folder keeps each run as soon as it ends, and a cluster loses least with single runs.
        batch_size = math.ceil(len(left) / MOST_BATCHES) if executor is None and not store else 1
        with (
            workers_for(executor, experiment, samples, left, callable(metric)) as workers,
            closing(as_completed(workers, left, batch_size, _IF_LOST)) as completed,
            progress("Comparing") as report,
        ):
            for trial, result in completed:
                results[trial] = result
                if store:
                    store.save(trial, result)
                report(len(results) / len(trials), f"{len(results):,} of {len(trials):,} runs")

    ordered = [results[trial] for trial in trials]
    comparison = Comparison(variants, list(seeds), unit, times, ordered, captions)
    files = [file for run in samples for file in run.inputs()]
    return comparison.computed_from(*files)


def _default_points(metric: MetricLike) -> int:
    is_recorded = isinstance(metric, str) and metric in EPISODE_METRICS + BANDIT_METRICS
    return POINTS if is_recorded else POINTS_OF_A_COSTLY_METRIC


def _check_size(runs: int, points: int) -> None:
    what = f"A comparison of {plural(runs, 'run')} with {plural(points, 'point')} each"
    advice = "Ask for fewer seeds, settings or points."
    checks.fits_in_memory(what, runs * (_RUN_BYTES + _POINT_BYTES * points), advice)


def _captions(experiment: Experiment, samples: list[Run], metric: MetricLike) -> Captions:
    source = samples[0].source
    discounts = (run.episode_stats.discount for run in samples if run.is_discounted())
    regret_bound = None
    if metric == "regret" and isinstance(source, BanditSource):
        regret_bound = source.bandit.lower_bound
    return Captions(source.name, experiment.metrics[0].name, next(discounts, None), regret_bound)
