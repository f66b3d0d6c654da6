"""What `compare` measures as a learner trains."""

import functools
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple, SupportsFloat, TypeAlias

import numpy as np

from sterling import checks
from sterling.arrays import Array, Flags, Floats, Integers
from sterling.comparison import greedy
from sterling.comparison.result import TrialResult, distinct
from sterling.errors import SterlingError
from sterling.evaluation.binding import policy_on_model
from sterling.evaluation.estimate import ExactEstimate
from sterling.evaluation.exact import evaluate_exactly
from sterling.loop.recurrent_rollouts import has_memory
from sterling.models import MDP
from sterling.policies.base import BasePolicy
from sterling.policies.fixed import Policy
from sterling.simulators.bandits import BanditSource
from sterling.simulators.source import Source
from sterling.solvers.objective import Objective
from sterling.solvers.solution import Solution
from sterling.solvers.solving import Unbounded, solve_mdp
from sterling.training.history import MOST_ENTRIES
from sterling.training.learner import Learner
from sterling.training.records import Records
from sterling.training.run import Run

MetricLike: TypeAlias = str | Callable[[Learner], SupportsFloat]
MetricsLike: TypeAlias = MetricLike | Sequence[MetricLike] | Mapping[str, MetricLike]

EPISODE_METRICS = ("return", "length")
EXACT_METRICS = ("gap", "value_error")
BANDIT_METRICS = ("regret", "best_arm")
_NAMED_METRICS = (*EPISODE_METRICS, "greedy", *EXACT_METRICS, *BANDIT_METRICS)


class Curves(NamedTuple):
    """One metric of some runs: the points of each, and its mean over all of training."""

    points: Floats
    means: Floats


class Timing(NamedTuple):
    """When a run was measured."""

    unit: str
    """Either "steps" or "episodes"."""
    times: Integers
    """The number of those at each point."""
    episodes: Integers | None
    """Where several envs step side by side, how many episodes had ended at each point."""


class PointMetric(NamedTuple):
    """A metric for which training pauses at each point."""

    name: str
    now: Callable[[Learner], SupportsFloat]
    basis: str | None = None
    """What stands behind a point, if it is an estimate."""
    is_of_policy: bool = False
    """Whether a table of actions always has the same score, which then need not be found again."""


class RecordedMetric(NamedTuple):
    """A metric that is read from the records, once training is over."""

    name: str
    read: Callable[[Records, Timing], Curves]
    basis: None = None


Metric: TypeAlias = PointMetric | RecordedMetric


def named_metrics(given: MetricsLike) -> dict[str, MetricLike]:
    """Each metric, by the name that it has in a table."""
    if isinstance(given, Mapping):
        metrics, names = list(given.values()), list(map(str, given))
    else:
        metrics = [given] if isinstance(given, str) or not isinstance(given, Sequence) else [*given]
        names = [_identifier_of(one) if callable(one) else str(one) for one in metrics]
    if not metrics:
        raise SterlingError("compare needs at least one metric, such as 'return'.")
    for metric in metrics:
        if not callable(metric):
            checks.choice("metric", metric, _NAMED_METRICS)
        if metrics.count(metric) > 1:
            raise SterlingError(f"The metric {metric!r:.80} is listed twice. Keep one.")
    return dict(zip(distinct(names), metrics, strict=True))


def is_recorded(metric: MetricLike) -> bool:
    return metric in EPISODE_METRICS + BANDIT_METRICS


def metrics_for(
    metrics: Mapping[str, MetricLike],
    runs: list[Run],
    make_source: Callable[[], Source],
    times: Integers,
) -> list[list[Metric]]:
    """The metrics of each of some runs on one problem."""
    given = runs[0].source if runs[0].source.model is None else make_source()
    model = given.model  # It is the problem as given, before any agent has changed it.
    solve_once = functools.cache(solve_mdp)

    def metric_for(name: str, metric: MetricLike, run: Run) -> Metric:
        if callable(metric):
            return PointMetric(name.replace("_", " "), metric)
        if metric in EPISODE_METRICS:
            return _episode_metric(metric, run)
        if metric in BANDIT_METRICS:
            return _bandit_metric(metric, run, int(times[-1]))
        if metric == "greedy":
            return _greedy_metric(run, model, make_source)
        if model is None:
            raise SterlingError(
                f"metric={metric!r} needs a model, and {run.source.name} is a simulator."
            )
        return _exact_metric(metric, run, model, partial(solve_once, model))

    return [[metric_for(name, metric, run) for name, metric in metrics.items()] for run in runs]


def measure(metrics: list[Metric], learner: Learner, unit: str, times: Integers) -> TrialResult:
    """Train a learner once, and measure each metric at the given numbers of steps or episodes."""
    at_points = {i: metric for i, metric in enumerate(metrics) if isinstance(metric, PointMetric)}
    # Where several envs step side by side, lengths do not tell when an episode ended.
    side_by_side = unit == "steps" and learner._run.is_parallel()
    pauses = times if at_points or side_by_side else times[-1:]

    values: list[list[SupportsFloat]] = [[] for _ in metrics]
    episodes = []
    watches_policy = any(metric.is_of_policy for metric in at_points.values())
    policy: BasePolicy | None = None
    for amount in np.diff(pauses, prepend=0).tolist():
        _train(learner, unit, amount)
        episodes.append(learner.episodes)
        earlier, policy = policy, learner.policy if watches_policy else None
        is_unchanged = _is_same_table(earlier, policy)
        for i, metric in at_points.items():
            is_known = metric.is_of_policy and is_unchanged
            values[i].append(values[i][-1] if is_known else metric.now(learner))

    timing = Timing(unit, times, np.array(episodes) if side_by_side else None)
    records = Records.of(learner._run)
    curves = [
        _curve_of(own) if isinstance(metric, PointMetric) else metric.read(records, timing)
        for metric, own in zip(metrics, values, strict=True)
    ]
    [result] = results_of(curves)
    return result


def _is_same_table(one: BasePolicy | None, other: BasePolicy | None) -> bool:
    if not (isinstance(one, Policy) and isinstance(other, Policy)):
        return False
    return (
        np.array_equal(one.action, other.action)
        and np.array_equal(one.offsets, other.offsets)
        and np.array_equal(one.probability, other.probability)
    )


def results_of(curves: list[Curves]) -> list[TrialResult]:
    """From the curves of each metric to the result of each run."""
    points = np.stack([one.points for one in curves], axis=1)
    means = np.stack([one.means for one in curves], axis=1)
    return list(map(TrialResult, points, means))


def mean_of_curve(points: Floats) -> Floats:
    """Of each row, the mean of the points with a value. None has before an episode has ended."""
    with np.errstate(invalid="ignore"):
        return np.nansum(points, axis=1) / np.count_nonzero(~np.isnan(points), axis=1)


def _identifier_of(function: Callable[[Learner], SupportsFloat]) -> str:
    name = getattr(function, "__name__", "metric")
    return "metric" if name == "<lambda>" else name


def _episode_metric(metric: str, run: Run) -> Metric:
    name = "cost" if metric == "return" and run.source.sign < 0 else metric
    if run.source.log is not None:  # The agents have no part in logged episodes.
        name += " as logged"
    return RecordedMetric(f"episode {name}", partial(_over_episodes, metric, run.source.sign))


def _greedy_metric(run: Run, model: MDP | None, make_source: Callable[[], Source]) -> Metric:
    greedy.check_has_greedy_return(run)
    amount = "score" if run.source.is_game else "cost" if run.source.sign < 0 else "return"
    now = partial(greedy.greedy_return, make_source)
    is_of_policy = greedy.is_deterministic(model)
    return PointMetric(f"greedy policy's {amount}", now, greedy.how_measured(run), is_of_policy)


def _bandit_metric(metric: str, run: Run, pulls: int) -> Metric:
    if not isinstance(run.source, BanditSource):
        raise SterlingError(f"metric={metric!r} needs a Bandit, not {run.source.name}.")
    if metric == "regret":
        return RecordedMetric("total regret", _total_regret)
    if pulls > MOST_ENTRIES:
        raise SterlingError(f"metric='best_arm' takes at most {MOST_ENTRIES:,} steps. Use regret.")
    return RecordedMetric("share of pulls of the best arm", _share_of_best_arm)


def _exact_metric(
    metric: str, run: Run, model: MDP, solve: Callable[[float | None, str | None], Solution]
) -> Metric:
    if has_memory(run.rule):
        raise SterlingError(
            f"metric={metric!r} is exact, and an agent with memory can only be simulated. Use "
            "metric='greedy'."
        )
    criterion = "average" if run.agent.averages else None
    discount = None if run.agent.averages else run.episode_stats.discount
    objective = Objective.of(model, discount, criterion, None, None)
    if metric == "gap":
        gap = partial(_optimality_gap, model, objective, solve(discount, criterion).start_value)
        return PointMetric("gap to the optimal policy", gap, is_of_policy=True)
    if run.agent.averages:
        raise SterlingError("Relative values have no exact error. Use metric='gap'.")
    target = run.agent.target()
    if target is None:
        true_values = solve(discount, criterion).values
    else:
        true_values = _evaluate(target, model, objective).values
    counted = ~model.terminal & np.isfinite(true_values)
    error = partial(_rms_error, true_values, counted)
    return PointMetric("RMS value error", error)


def _evaluate(given: object, model: MDP, objective: Objective) -> ExactEstimate:
    """A policy's exact values. No returns are sampled, so the episodes and the seed are unused."""
    policy = policy_on_model(given, model, objective.discount, seed=0)
    return evaluate_exactly(policy, model, objective, "auto", episodes=1, seed=0)


def _optimality_gap(model: MDP, objective: Objective, optimum: float, learner: Learner) -> float:
    try:
        value = _evaluate(learner.policy, model, objective).value
    except Unbounded:
        return np.inf
    return max(0.0, model.sign * (optimum - value))


def _rms_error(true_values: Floats, counted: Flags, learner: Learner) -> float:
    with np.errstate(over="ignore"):
        errors = learner.values[counted] - true_values[counted]
        return float(np.sqrt(np.mean(errors**2)))


def _train(learner: Learner, unit: str, amount: int) -> Learner:
    return learner.train(steps=amount) if unit == "steps" else learner.train(episodes=amount)


def _curve_of(values: list[SupportsFloat]) -> Curves:
    points = checks.floats("What metric returns", values)
    if points.ndim != 1 or None in values:
        raise SterlingError("metric must return one number.")
    return Curves(points[None], points.mean(keepdims=True))


def _over_episodes(metric: str, sign: float, records: Records, timing: Timing) -> Curves:
    """The mean over the episodes that ended since the last point, or else the latest such mean."""
    unit, times, ended = timing
    episodes = records.episodes()
    if unit == "episodes" or ended is not None:
        limits = times if ended is None else ended
        stops = np.tile(np.searchsorted(episodes[1:], limits, "right"), (len(records.counts), 1))
    else:
        steps = np.cumsum(records.totals(records.lengths), axis=1)
        ends = times if records.sizes is None else times + 0.5  # The means of blocks are rounded.
        rows = zip(steps, records.counts.tolist(), strict=True)
        stops = np.array([row[:count].searchsorted(ends, "right") for row, count in rows])
    values = records.totals(records.returns if metric == "return" else records.lengths)
    totals = _sums_between(values, stops) * (sign if metric == "return" else 1) + 0.0
    counts = np.diff(episodes[stops], prepend=0)

    latest = np.maximum.accumulate(np.where(counts > 0, np.arange(len(times)), 0), axis=1)
    with np.errstate(invalid="ignore"):
        points = np.take_along_axis(totals / counts, latest, axis=1)
        if unit == "episodes":
            return Curves(points, totals.sum(axis=1) / counts.sum(axis=1))
        # A mean over episodes would give most weight to the times when episodes were short.
        return Curves(points, mean_of_curve(points))


def _sums_between(values: Array, stops: Integers) -> Floats:
    """In each row, the sum of the values from each stop to the next, starting from 0."""
    return np.diff(_sums_until(values, stops), prepend=0)


def _sums_until(values: Array, stops: Integers) -> Floats:
    """In each row, the sum of the values before each stop."""
    sums = np.zeros((len(values), values.shape[1] + 1))
    with np.errstate(invalid="ignore", over="ignore"):  # Beyond the last stop may be anything.
        np.cumsum(values, axis=1, out=sums[:, 1:])
    return np.take_along_axis(sums, stops, axis=1)


def _total_regret(records: Records, timing: Timing) -> Curves:
    """The regret so far. Its last point already covers the whole run, and so is the `mean`."""
    pulls = records.episodes()
    stops = np.searchsorted(pulls, timing.times)
    points = _sums_until(records.totals(records.gaps), stops[None])
    points -= (pulls[stops] - timing.times) * records.gaps[:, stops - 1]  # The rest of a block.
    return Curves(points, points[:, -1])


def _share_of_best_arm(records: Records, timing: Timing) -> Curves:
    """The share of the pulls since the last point that took the best arm."""
    times = timing.times
    best = _sums_between(records.gaps == 0, times[None])
    return Curves(best / np.diff(times, prepend=0), best.sum(axis=1) / times[-1])
