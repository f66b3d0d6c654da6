"""What `compare` measures as a learner trains."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from sterling import checks
from sterling.api.evaluate import evaluate
from sterling.arrays import Floats, Integers
from sterling.errors import SterlingError
from sterling.models import MDP
from sterling.simulators.bandits import BanditSource
from sterling.solvers.solving import Unbounded, solve_mdp
from sterling.training.history import MOST_ENTRIES
from sterling.training.learner import Learner
from sterling.training.run import Run


class Metric(NamedTuple):
    name: str
    measure: Callable[[Learner, str, Integers], tuple[Floats, float]]
    """Trains to each mark of "steps" or "episodes". Returns the curve, and the run's mean."""


def metrics_for(metric: Any, runs: list[Run], model: MDP | None) -> list[Metric]:
    """`model` is the problem as given, before an agent has changed it. It is solved once."""
    solved = functools.cache(solve_mdp)
    return [_metric(metric, run, model, solved) for run in runs]


def _metric(metric: Any, run: Run, model: MDP | None, solved: Callable[..., Any]) -> Metric:
    if callable(metric):
        return Metric(
            getattr(metric, "__name__", "<").replace("_", " ").partition("<")[0] or "metric",
            _at_marks(metric),
        )
    checks.choice(
        "metric", metric, ("return", "length", "gap", "value_error", "regret", "best_arm")
    )
    if metric in ("regret", "best_arm"):
        if not isinstance(run.source, BanditSource):
            raise SterlingError(f"metric={metric!r} needs a Bandit, not {run.source.name}.")
        name = "total regret" if metric == "regret" else "share of pulls of the best arm"
        return Metric(name, functools.partial(_of_pulls, metric))
    if metric in ("return", "length"):
        name = "cost" if metric == "return" and run.source.sign < 0 else metric
        if run.task.is_logged:  # The agents have no part in these.
            name += " as logged"
        return Metric(f"episode {name}", functools.partial(_online, metric))
    if model is None:
        raise SterlingError(
            f"metric={metric!r} needs a model, and {run.source.name} is a simulator."
        )
    objective: Any = (
        {"criterion": "average"} if run.agent.averages else {"discount": run.episode_stats.discount}
    )
    if metric == "gap":
        best = solved(model, **objective).start_value
        return Metric("gap to the optimal policy", _at_marks(_gap(model, objective, best)))
    if run.agent.averages:
        raise SterlingError("Relative values have no exact error. Use metric='gap'.")
    target = run.agent.target()
    exact: Any = (
        solved(model, **objective) if target is None else evaluate(target, model, **objective)
    )
    truth = exact.values
    counted = ~model.terminal & np.isfinite(truth)

    def error(learner: Learner) -> float:
        with np.errstate(over="ignore"):
            return float(np.sqrt(np.mean((learner.values[counted] - truth[counted]) ** 2)))

    return Metric("RMS value error", _at_marks(error))


def _gap(model: Any, objective: dict[str, Any], best: float) -> Callable[[Learner], float]:
    def gap(learner: Learner) -> float:
        try:
            return max(
                0.0, model.sign * (best - evaluate(learner.policy, model, **objective).value)
            )
        except Unbounded:
            return np.inf

    return gap


def _at_marks(function: Callable[[Learner], float]) -> Callable[..., tuple[Floats, float]]:
    def measure(learner: Learner, unit: str, marks: Integers) -> tuple[Floats, float]:
        more: Any = np.diff(marks, prepend=0).tolist()
        found = [function(learner.train(**{unit: n})) for n in more]
        curve = checks.floats("What metric returns", found)
        if curve.shape != marks.shape or None in found:
            raise SterlingError("metric must return one number.")
        return curve, float(curve.mean())

    return measure


def _online(metric: str, learner: Learner, unit: str, marks: Integers) -> tuple[Floats, float]:
    """The mean over the episodes that ended since the last mark, or else the latest such mean."""
    side_by_side = unit == "steps" and learner._run.is_parallel()
    if side_by_side:  # An episode's end cannot be told from the lengths before it.
        counted = np.array([learner.train(n).episodes for n in np.diff(marks, prepend=0).tolist()])
    else:
        learner.train(**{unit: int(marks[-1])})  # type: ignore[arg-type]
    sizes, lengths = learner._run.returns.sizes(), learner.lengths
    values = learner.returns if metric == "return" else lengths
    ends = np.cumsum(sizes if unit == "episodes" or side_by_side else sizes * lengths)
    stops = np.searchsorted(ends, (counted if side_by_side else marks) + 0.5)
    totals, counts = (
        np.diff(np.append(0, np.cumsum(x))[stops], prepend=0) for x in (sizes * values, sizes)
    )
    latest = np.maximum.accumulate(np.where(counts > 0, np.arange(len(marks)), 0))
    with np.errstate(invalid="ignore"):
        return totals[latest] / counts[latest], float(totals.sum() / counts.sum())


def _of_pulls(metric: str, learner: Learner, unit: str, marks: Integers) -> tuple[Floats, float]:
    """The regret at each mark and in the end, or the best arm's share since the last mark."""
    if metric == "best_arm" and marks[-1] > MOST_ENTRIES:
        raise SterlingError(f"metric='best_arm' takes at most {MOST_ENTRIES:,} steps. Use regret.")
    gaps = learner.train(int(marks[-1]))._run.gaps
    if metric == "regret":
        curve = np.interp(marks, np.cumsum(gaps.sizes()), np.cumsum(gaps.values() * gaps.sizes()))
        return curve, float(curve[-1])
    best = np.cumsum(gaps.values() == 0)[marks - 1]
    return np.diff(best, prepend=0) / np.diff(marks, prepend=0), best[-1] / marks[-1]
