"""Off-policy evaluation: the value of a policy from a log."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from sterling import checks
from sterling.arrays import Array, Floats
from sterling.errors import SterlingError
from sterling.evaluation.estimate import Estimate
from sterling.files import PathLike
from sterling.models.log import UNUSED_ROWS, Log
from sterling.models.log_identity import episodes_that_chose
from sterling.models.objectives import default_name
from sterling.offline.estimating import METHODS, Estimator
from sterling.offline.intervals import OffPolicyEstimate
from sterling.offline.nuisance import NuisanceModels
from sterling.offline.study import Study
from sterling.offline.targets import policy_on_log, steps_that_matter
from sterling.policies.base import BasePolicy
from sterling.policies.forms import is_named
from sterling.policies.function import FunctionPolicy
from sterling.policies.provenance import combined
from sterling.solvers.interval import Interval
from sterling.text import figure, plural
from sterling.training.unused import report, unused_discount

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(eq=False, repr=False, kw_only=True)
class LogEstimate(Estimate):
    """What `evaluate` returns on a log: an off-policy estimate, with its 95% interval.

    Attributes
    ----------
    value, low, high : float
        The policy's value from the states in which the log's episodes began, and its interval.
    method : str
        The estimator that was used.
    standard_error : float
        The sampling error alone. The interval also allows for what the log does not show.
    effective_sample_size : float
        How many episodes of the policy itself the log is worth.
    unsupported : float
        The discounted chance that the policy comes to a decision which the log never shows. The
        interval lets all that follows one be anything in `return_range`.
    return_range : (float, float)
        The least and the most that the rest of an episode is taken to return.
    behavior_estimated : bool
        Whether the behavior's probabilities were estimated, because the log has none.
    baseline : LogEstimate or None
        The estimate for the baseline, if one was given.
    difference : Interval or None
        The value less the baseline's, with its own `low` and `high`.
    episodes : int
        How many of the log's episodes were used. Those that chose the policy are not.
    reading : dict
        How the log was read: its episodes, order, endings, states, and unused columns and rows.
    discount : float
        The discount of the values.
    seed : int
        The seed that parted the episodes into folds, for cross-fitting.
    """

    method: str
    standard_error: float
    effective_sample_size: float
    unsupported: float
    behavior_estimated: bool
    return_range: tuple[float, float]
    reading: dict[str, object]

    def _facts(self) -> dict[str, object]:
        return super()._facts() | self.reading

    def _intervals(self) -> dict[str, Interval]:
        intervals = {"policy": self.interval}
        if self.baseline is not None:
            intervals["baseline"] = self.baseline.interval
        return intervals

    def _columns(self) -> dict[str, Array]:
        rows = self._intervals()
        if self.difference is not None:
            rows["difference"] = self.difference
        return {
            "of": np.array(list(rows), object),
            "value": np.array([interval.value for interval in rows.values()]),
            "low": np.array([interval.low for interval in rows.values()]),
            "high": np.array([interval.high for interval in rows.values()]),
        }

    def plot(self, path: PathLike | None = None) -> "Figure":
        """Draw the estimate and its interval, beside the baseline's.

        Parameters
        ----------
        path : str or Path, optional
            A file to save the picture in.

        Returns
        -------
        Figure
            Matplotlib's figure.
        """
        from sterling.plots import estimates, saved

        title = f"Estimated from {plural(self.episodes, 'episode')} of {self.problem}"
        return saved(estimates(self._intervals(), title, self.measure), path)


def study_of(
    verb: str,
    log: Log,
    discount: float | None,
    return_range: ArrayLike | None,
    seed: int,
    models: NuisanceModels,
) -> Study:
    """The checked arguments that `evaluate` and `improve` share."""
    discount = log.discount(discount)
    report(unused_discount(verb, log, discount))
    if log.rows.probability is not None:
        reason = f"estimates the probabilities that {log.name} has logged"
        checks.no_effect(reason, behavior_model=models.behavior)
    if models.are_given:
        log = log.as_covariates()
    return Study(log, discount, return_range, checks.seed(seed), models)


def evaluate_on_log(given: Sequence[object], study: Study, method: str) -> LogEstimate:
    """`given` holds the policy and, if there is one, its baseline."""
    log = study.log
    checks.choice("method", method, METHODS)
    policies = [None if is_named(one, "logged") else policy_on_log(one, log) for one in given]
    chosen = [policy for policy in policies if policy is not None]
    if not chosen and (method != "auto" or study.models.are_given):
        unused = f"method={method!r}" if method != "auto" else "a model"
        raise SterlingError(
            f"evaluate cannot use {unused}, because the value of 'logged' is read from the log's "
            "own returns. Leave it out."
        )
    if method in ("ordinary", "weighted", "per_decision"):
        checks.no_effect("is not for importance sampling", outcome_model=study.models.outcome)

    chose = episodes_that_chose(combined(*(policy.provenance for policy in chosen)), log)
    if chose.all():
        raise SterlingError(
            f"The policy was learned from these same episodes of {log.name}, on which it looks "
            "better than it is. Evaluate it on others: hold some out with log.select before you "
            "learn, or use improve, which does so."
        )
    steps = tuple({step for policy in chosen for step in steps_that_matter(policy, log)})
    estimator = study.estimator(~chose if chose.any() else None, steps)
    result = log_estimate(estimator, policies, method, study)
    if chose.any():
        result.facts["left out"] = f"{plural(int(chose.sum()), 'episode')} that chose the policy"
    if any(isinstance(one, FunctionPolicy) and one.depends_on_mask for one in chosen):
        result.facts["mask"] = "a log has none, so the function was offered every action"
    return result


def log_estimate(
    estimator: Estimator, policies: Sequence[BasePolicy | None], method: str, study: Study
) -> LogEstimate:
    """The result for a policy and, if there is one, its baseline. None stands for the behavior."""
    estimate, *others = estimator.estimates(policies, method)
    reading = _reading(study)
    result = _log_estimate(estimate, estimator, reading)
    if others:
        [baseline] = others
        result.baseline = _log_estimate(baseline, estimator, reading)
        result.difference = _interval(estimate.minus(baseline), study.log.sign)
    return result


def _reading(study: Study) -> dict[str, object]:
    """How the log was read. An estimate may use first rows that the log itself counts as unused."""
    lines = study.log.reading()
    lines.pop(UNUSED_ROWS, None)
    if unused := study.data.log.notes.get(UNUSED_ROWS):
        lines[UNUSED_ROWS] = unused
    return lines


def _log_estimate(
    estimate: OffPolicyEstimate, estimator: Estimator, reading: dict[str, object]
) -> LogEstimate:
    """The result in the user's own terms, in which costs are positive."""
    data = estimator.data
    log = data.log
    least, most = sorted([log.sign * data.low + 0.0, log.sign * data.high + 0.0])
    interval = _interval(estimate, log.sign)
    if data.has_given_range:
        value = interval.value
        low, high = np.clip([interval.low, interval.high], min(least, value), max(most, value))
        interval = Interval(value, low, high)
    measure = "Return" if log.sign > 0 else "Cost"
    if data.discount < 1 and not log.is_bandit:
        measure += f" at discount {data.discount:g}"
    return LogEstimate(
        interval=interval,
        problem=log.name,
        discount=data.discount,
        seed=data.seed,
        episodes=data.episodes,
        facts=_facts(estimate, estimator, least, most),
        sample=_refuse_to_sample,
        measure=measure,
        objective=default_name(minimize=log.sign < 0),
        method=estimate.method,
        standard_error=estimate.standard_error(),
        effective_sample_size=estimate.effective_size,
        unsupported=abs(estimate.unsupported),
        behavior_estimated=data.rows.probability is None,
        return_range=(least, most),
        reading=reading,
    )


def _interval(estimate: OffPolicyEstimate, sign: float) -> Interval:
    low, high = sorted(sign * limit for limit in estimate.limits())
    return Interval(sign * estimate.value + 0.0, low, high)


def _refuse_to_sample() -> Floats:
    raise SterlingError(
        "A log does not show the returns of another policy, only their mean. To simulate them, fit "
        "a model with MDP.from_log(log, discount), and evaluate the policy on that."
    )


def _facts(
    estimate: OffPolicyEstimate, estimator: Estimator, least: float, most: float
) -> dict[str, object]:
    """The lines of the summary."""
    data = estimator.data
    unsupported = "none"
    if estimate.unsupported > 1e-12:
        share = max(estimate.unsupported, 1e-4)  # So that it never prints as 0.00%.
        unsupported = f"{share:.2%}, counted as anything from {figure(least)} to {figure(most)}"

    return {
        "method": estimate.method.replace("_", " "),
        **estimator.models(estimate.method),
        "from": f"{plural(data.episodes, 'episode')}, effectively {estimate.effective_size:,.0f}",
        "unsupported": unsupported,
        "discount": None if data.log.is_bandit else f"{data.discount:.15g}",
    }
