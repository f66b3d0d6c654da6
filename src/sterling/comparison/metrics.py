"""What `compare` measures as a learner trains."""

import functools
from collections.abc import Callable
from functools import partial
from typing import NamedTuple, SupportsFloat, TypeAlias

import numpy as np

from sterling import checks
from sterling.arrays import Flags, Floats, Integers
from sterling.comparison.result import TrialResult
from sterling.errors import SterlingError
from sterling.evaluation.binding import policy_on_model
from sterling.evaluation.estimate import ExactEstimate
from sterling.evaluation.exact import evaluate_exactly
from sterling.models import MDP
from sterling.simulators.bandits import BanditSource
from sterling.solvers.objective import Objective
from sterling.solvers.solution import Solution
from sterling.solvers.solving import Unbounded, solve_mdp
from sterling.training.history import MOST_ENTRIES
from sterling.training.learner import Learner
from sterling.training.run import Run

MetricLike: TypeAlias = str | Callable[[Learner], SupportsFloat]

EPISODE_METRICS = ("return", "length")
EXACT_METRICS = ("gap", "value_error")
BANDIT_METRICS = ("regret", "best_arm")


class Metric(NamedTuple):
    name: str
    measure: Callable[[Learner, str, Integers], TrialResult]
    """Trains a learner, and measures it at the given numbers of "steps" or "episodes"."""


def metrics_for(metric: MetricLike, runs: list[Run], model: MDP | None) -> list[Metric]:
    """A metric for each run. `model` is the problem as given, before any agent has changed it."""
    if callable(metric):
        return [Metric(_name_of(metric), partial(_at_each_time, metric))] * len(runs)
    checks.choice("metric", metric, (*EPISODE_METRICS, *EXACT_METRICS, *BANDIT_METRICS))
    if metric in EPISODE_METRICS:
        return [_episode_metric(metric, run) for run in runs]
    if metric in BANDIT_METRICS:
        return [_bandit_metric(metric, run) for run in runs]
    if model is None:
        raise SterlingError(
            f"metric={metric!r} needs a model, and {runs[0].source.name} is a simulator."
        )
    solve_once = functools.cache(partial(solve_mdp, model))
    return [_exact_metric(metric, run, model, solve_once) for run in runs]


def mean_of_curve(curve: Floats) -> float:
    """The mean of the points that have a value. None has before the first episode ends."""
    known = curve[~np.isnan(curve)]
    return float(known.sum() / len(known)) if len(known) else np.nan


def _name_of(function: Callable[[Learner], SupportsFloat]) -> str:
    name = getattr(function, "__name__", "metric")
    return "metric" if name == "<lambda>" else name.replace("_", " ")


def _episode_metric(metric: str, run: Run) -> Metric:
    name = "cost" if metric == "return" and run.source.sign < 0 else metric
    if run.source.log is not None:  # The agents have no part in logged episodes.
        name += " as logged"
    return Metric(f"episode {name}", partial(_over_episodes, metric))


def _bandit_metric(metric: str, run: Run) -> Metric:
    if not isinstance(run.source, BanditSource):
        raise SterlingError(f"metric={metric!r} needs a Bandit, not {run.source.name}.")
    if metric == "regret":
        return Metric("total regret", _total_regret)
    return Metric("share of pulls of the best arm", _share_of_best_arm)


def _exact_metric(
    metric: str, run: Run, model: MDP, solve: Callable[[float | None, str | None], Solution]
) -> Metric:
    criterion = "average" if run.agent.averages else None
    discount = None if run.agent.averages else run.episode_stats.discount
    objective = Objective.of(model, discount, criterion, None, None)
    if metric == "gap":
        gap = partial(_optimality_gap, model, objective, solve(discount, criterion).start_value)
        return Metric("gap to the optimal policy", partial(_at_each_time, gap))
    if run.agent.averages:
        raise SterlingError("Relative values have no exact error. Use metric='gap'.")
    target = run.agent.target()
    if target is None:
        true_values = solve(discount, criterion).values
    else:
        true_values = _evaluate(target, model, objective).values
    counted = ~model.terminal & np.isfinite(true_values)
    error = partial(_rms_error, true_values, counted)
    return Metric("RMS value error", partial(_at_each_time, error))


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


def _stretches(times: Integers) -> list[int]:
    """How long to train between one point of the curve and the next."""
    return np.diff(times, prepend=0).tolist()


def _at_each_time(
    function: Callable[[Learner], SupportsFloat], learner: Learner, unit: str, times: Integers
) -> TrialResult:
    values = [function(_train(learner, unit, amount)) for amount in _stretches(times)]
    curve = checks.floats("What metric returns", values)
    if curve.shape != times.shape or None in values:
        raise SterlingError("metric must return one number.")
    return TrialResult(curve, float(curve.mean()))


def _over_episodes(metric: str, learner: Learner, unit: str, times: Integers) -> TrialResult:
    """The mean over the episodes that ended since the last point, or else the latest such mean."""
    by_episodes = unit == "episodes"
    # Where several envs step side by side, lengths do not tell when an episode ended.
    side_by_side = not by_episodes and learner._run.is_parallel()
    if side_by_side:
        limits = np.array([learner.train(steps).episodes for steps in _stretches(times)])
    else:
        _train(learner, unit, int(times[-1]))
        limits = times

    # In a long history, one entry is the mean of a block of episodes.
    sizes = learner._run.returns.sizes()
    lengths = learner.lengths
    values = learner.returns if metric == "return" else lengths
    ends = np.cumsum(sizes if by_episodes or side_by_side else sizes * lengths)
    stops = np.searchsorted(ends, limits + 0.5)
    totals = _sums_between(sizes * values, stops)
    counts = _sums_between(sizes, stops)

    latest = np.maximum.accumulate(np.where(counts > 0, np.arange(len(times)), 0))
    with np.errstate(invalid="ignore"):
        curve = totals[latest] / counts[latest]
        if by_episodes:
            return TrialResult(curve, float(totals.sum() / counts.sum()))
        # A mean over episodes would give most weight to the times when episodes were short.
        return TrialResult(curve, mean_of_curve(curve))


def _sums_between(values: Floats | Integers, stops: Integers) -> Floats:
    """The sum of the values from each stop to the next, starting from 0."""
    return np.diff(np.append(0, np.cumsum(values))[stops], prepend=0)


def _total_regret(learner: Learner, unit: str, times: Integers) -> TrialResult:
    """The regret so far. Its last point already covers the whole run, and so is the `mean`."""
    gaps = learner.train(int(times[-1]))._run.gaps
    sizes = gaps.sizes()
    curve = np.interp(times, np.cumsum(sizes), np.cumsum(gaps.values() * sizes))
    return TrialResult(curve, float(curve[-1]))


def _share_of_best_arm(learner: Learner, unit: str, times: Integers) -> TrialResult:
    """The share of the pulls since the last point that took the best arm."""
    if times[-1] > MOST_ENTRIES:
        raise SterlingError(f"metric='best_arm' takes at most {MOST_ENTRIES:,} steps. Use regret.")
    gaps = learner.train(int(times[-1]))._run.gaps
    best_so_far = np.cumsum(gaps.values() == 0)[times - 1]
    curve = np.diff(best_so_far, prepend=0) / np.diff(times, prepend=0)
    return TrialResult(curve, best_so_far[-1] / times[-1])
