"""The verb `compare`."""

from collections.abc import Mapping
from contextlib import closing

from sterling import checks
from sterling.comparison.arguments import Arguments, ProblemsLike, TimeLimits
from sterling.comparison.executors import ExecutorLike, batch_size_for, check_executor, workers_for
from sterling.comparison.experiment import Experiment, Trial, curve_times
from sterling.comparison.grid import AgentsLike, SeedsLike, seeds_of, variants_of
from sterling.comparison.metrics import MetricsLike, is_recorded, metrics_for
from sterling.comparison.result import Captions, Comparison, Layout
from sterling.comparison.store import holds_comparison, open_store
from sterling.comparison.workers import as_completed
from sterling.errors import SterlingError
from sterling.files import PathLike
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
    problem: ProblemsLike,
    steps: int | None = None,
    episodes: int | None = None,
    *,
    seeds: SeedsLike = 30,
    settings: Mapping[str, object] | None = None,
    metric: MetricsLike = "return",
    points: int | None = None,
    discount: float | None = None,
    max_episode_steps: TimeLimits = None,
    executor: "ExecutorLike | None" = None,
    out: PathLike | None = None,
) -> Comparison:
    """Train every agent, with every combination of settings, on every problem and seed.

    Each run is just what `train` gives for its seed. The runs are spread over all cores.

    Parameters
    ----------
    agents : dict, list or agent
        A dict from names to agents, a list of agents of different classes, or one agent.
    problem : model, simulator, log, function, str or dict
        Anything that `train` takes, except an env object: give a function that makes one.
        Several problems go in a dict, by name.
    steps, episodes : int, optional
        How long each run is. Give one of the two.
    seeds : int or list of int
        How many seeds, counting from 0, or the seeds themselves.
    settings : dict, optional
        A list of values for each setting to vary. An agent varies those settings that it has.
        "discount" is a setting of every agent that uses one. A setting that no run would use is
        refused. Labels that would print alike get a number, as in "TD, n=2 (2)". A comparison that
        cannot fit in memory is refused at once.
    metric : str, function, or a list or dict of those
        What is measured. Several metrics come from the same runs. "return" and "length" are means
        over the episodes of training. "greedy" is the undiscounted return of the greedy policy, in
        episodes of its own. On a model, "gap" is the policy's exact loss against the optimum, and
        "value_error" is the RMS error of the values. On a bandit, "regret" is the total regret, and
        "best_arm" is the share of pulls that took the best arm. A function takes the learner and
        returns a number.

        If no episode has ended since the last point, "return" and "length" repeat that point.
        "greedy" is simulated on another copy of the problem, and does not change the run. Each of
        its points is the mean of 100 episodes on a model or a bandit, and of 10 elsewhere. They are
        cut off after 1,000 steps if there is no time limit. In a game, it is the score against
        random moves.

        "gap" and "value_error" use each run's own discount, and ignore the time limit of an id.
        "gap" is infinite for a policy that never ends at discount 1. "value_error" covers the
        states that are not terminal. Its true values are those of the agent's `policy` if it has
        one, and otherwise the optimal ones.
    points : int, optional
        How many evenly spaced points a curve has. The default is 20 with "greedy", "gap",
        "value_error" or a function, and otherwise 100. There is at most one for each step or
        episode.
    discount : float, optional
        By default it is the problem's own, as in `train`.
    max_episode_steps : int or dict, optional
        Cut episodes off after this many steps. A dict gives the limits of some problems by name.
    executor : Executor, Dask client or str, optional
        Where to make the runs. A string is the address of a Dask scheduler. By default, compiled
        runs share threads, and runs that call Python get a process for each core.

        Thousands of short runs cost little more than their steps, since one compiled call makes
        many of them. That does not hold with `out` or `executor`, for a network, or for a metric
        that pauses training. In the last two cases, 200 runs or more get a process for each core.
        Agents with a PyTorch network run one at a time, since PyTorch uses every core itself.

        The processes take about a second to start. Each gets a copy of the lambdas, classes and
        globals of your script or notebook, and of the environments that you registered, but imports
        your modules for itself. If that could change the results, as after `my_module.PRICE = 2`,
        or if something cannot be pickled, `compare` says why and makes the runs one at a time.

        The processes of your own executor import your modules without that check, so they need the
        same modules. Each reads the problem once from a temporary file or, if it cannot see that
        file, gets the problem with each run. The executor stays open afterward.

        A Dask cluster sends the problem to each worker once. Its scheduler must answer, and have a
        worker, within 5 seconds. If it is later left without workers for 30 seconds, the comparison
        ends with an error, and the runs in `out` stay.
    out : str or Path, optional
        A folder that keeps each run as it ends. The same call goes on from those runs, and `load`
        reads them. A folder that holds another experiment is refused. The error names the argument
        that differs. A run whose file is damaged is made again.

        The folder records a digest of your own code. It covers your functions and classes, the
        helpers that they call and the globals that they read, in a script, a notebook or your own
        modules. It also covers the Gymnasium environments that you register, and the environment
        variables that your code names. Such a global must have the same value at each call, so seed
        any global random generator, and call `torch.manual_seed` before you make a PyTorch module.

        A folder whose `experiment.json` has `version` 1 holds no names, so `load` calls its agents
        "agent 0", "agent 1" and so on. It can be resumed if the arguments are Sterling's own
        agents, problems and metrics, and it then gains the names. One run of each agent is first
        made again. The folder is refused if that run differs, as it does for an agent with a
        network.

    Returns
    -------
    Comparison
        The mean of each agent and its learning curve, with 95% intervals over the seeds.

    Notes
    -----
    A run's `mean` is the mean of its curve. With `steps`, every stretch of training counts alike,
    however many episodes ended in it, and points before the end of the first episode are left out.
    With `episodes`, the mean return or length counts every episode alike. For "regret", `mean` is
    the total of the whole run.

    The intervals are percentile bootstrap intervals over the seeds, widened by the ratio of
    Student's quantile to the normal one. With two or three seeds, they are at least as wide as
    Student's t interval. With more than 1,000 seeds, they are normal intervals.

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
    configured = variants_of(agents, {} if settings is None else settings)
    if discount is not None and any(one.discount is not None for one in configured):
        raise SterlingError("The discount is given both as discount= and in settings. Keep one.")
    arguments = Arguments.of(problem, max_episode_steps, metric)
    metrics = arguments.metrics.values()
    if points is None:
        points = POINTS if all(map(is_recorded, metrics)) else POINTS_OF_A_COSTLY_METRIC
    points = min(length, checks.count("points", points))
    _check_size(len(arguments.problems) * len(configured) * len(seeds), points, len(metrics))
    times = curve_times(length, points)
    experiment = Experiment(configured, arguments.compared_problems(), discount, unit, times)

    # Every variant is built first, so that a bad one is refused before anything compiles.
    unused_settings: list[list[unused.Unused]] = []
    indices = range(experiment.variant_count)
    samples = [
        experiment.sample(Trial(i, seeds[0]), review=unused_settings.append) for i in indices
    ]
    if not holds_comparison(out):  # One that has begun can go on only with the same settings.
        unused.report(unused.unused_by_all([run.agent for run in samples], unused_settings))
    layout = _choose_metrics(experiment, arguments, samples)

    store = None if out is None else open_store(out, experiment, arguments, samples, layout)
    trials = [Trial(index, seed) for index in indices for seed in seeds]
    results = store.load(trials) if store else {}
    if left := [trial for trial in trials if trial not in results]:
        # A folder keeps each run as soon as it ends, and a cluster loses least with single runs.
        is_batched = executor is None and not store
        batch_size = batch_size_for(experiment, samples, len(left)) if is_batched else 1
        with (
            workers_for(
                executor, experiment, samples, left, any(map(callable, metrics))
            ) as workers,
            closing(as_completed(workers, left, batch_size, _IF_LOST)) as completed,
            progress("Comparing") as report,
        ):
            for trial, result in completed:
                results[trial] = result
                if store:
                    store.save(trial, result)
                report(len(results) / len(trials), f"{len(results):,} of {len(trials):,} runs")

    ordered = [results[trial] for trial in trials]
    variants = [one.variant for one in configured]
    comparison = Comparison(variants, list(seeds), unit, times, ordered, layout)
    files = [file for run in samples for file in run.inputs()]
    return comparison.computed_from(*files)


def _check_size(runs: int, points: int, metrics: int) -> None:
    what = f"A comparison of {plural(runs, 'run')} with {plural(points, 'point')} each"
    advice = "Ask for fewer seeds, settings or points."
    checks.fits_in_memory(what, runs * (_RUN_BYTES + _POINT_BYTES * points * metrics), advice)


def _choose_metrics(experiment: Experiment, arguments: Arguments, samples: list[Run]) -> Layout:
    """Give the experiment the metrics of each variant, and return what the panels are called."""
    captions = []
    count = len(experiment.agents)
    for index, problem in enumerate(experiment.problems):
        runs = samples[index * count : (index + 1) * count]
        of_runs = metrics_for(arguments.metrics, runs, problem.make_source, experiment.times)
        experiment.metrics += of_runs
        source = runs[0].source
        name = arguments.problem_names[index] if arguments.problem_names else source.name
        discounts = {run.episode_stats.discount for run in runs if run.is_discounted()}
        discount = discounts.pop() if len(discounts) == 1 else None
        for given, metric in zip(arguments.metrics.values(), of_runs[0], strict=True):
            bound = None
            if given == "regret" and isinstance(source, BanditSource):
                bound = source.bandit.lower_bound
            captions.append(Captions(name, metric.name, discount, bound, metric.basis))
    return Layout(captions, arguments.problem_names, arguments.metric_names)
