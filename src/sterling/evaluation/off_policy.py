"""Off-policy evaluation: the value of a policy from a log."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from sterling import checks
from sterling.arrays import Array, Floats
from sterling.errors import SterlingError
from sterling.evaluation.estimate import Estimate, Interval
from sterling.files import PathLike
from sterling.models.log import Log
from sterling.offline.estimating import METHODS, Estimator
from sterling.offline.intervals import OffPolicyEstimate
from sterling.offline.logged_data import LoggedData
from sterling.policies.forms import as_policy, is_named
from sterling.policies.function import FunctionPolicy
from sterling.spaces import Labels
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
        How many of the log's episodes were used.
    discount : float
        The discount of the values.
    seed : int
        The seed of the bootstrap.
    """

    method: str
    standard_error: float
    effective_sample_size: float
    unsupported: float
    behavior_estimated: bool
    return_range: tuple[float, float]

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


def evaluate_on_log(
    policies: Sequence[object],
    log: Log,
    discount: float | None,
    method: str,
    return_range: ArrayLike | None,
    seed: int,
) -> LogEstimate:
    """`policies` holds the policy and, if there is one, its baseline."""
    discount = log.discount(discount)
    checks.choice("method", method, METHODS)
    report(unused_discount("evaluate", log, discount))
    if method != "auto" and all(is_named(policy, "logged") for policy in policies):
        raise SterlingError(
            f"evaluate cannot use method={method!r}, because the value of 'logged' is read from "
            "the log's own returns. Leave it out."
        )
    estimator = Estimator(log, discount, return_range)
    estimate = estimator.of_policy(policies[0], method)
    if len(policies) == 1:
        result = _log_estimate(estimate, estimator.data, seed)
    else:
        baseline = estimator.of_policy(policies[1], method)
        result = paired_estimate(estimate, baseline, estimator.data, seed)
    if any(_takes_mask(policy, log) for policy in policies):
        result.facts["mask"] = "a log has none, so the function was offered every action"
    return result


def _takes_mask(given: object, log: Log) -> bool:
    if not callable(given):
        return False
    policy = as_policy(given, log.states, log.actions)
    return isinstance(policy, FunctionPolicy) and policy.depends_on_mask


def paired_estimate(
    estimate: OffPolicyEstimate, baseline: OffPolicyEstimate, data: LoggedData, seed: int = 0
) -> LogEstimate:
    """The result for a policy and its baseline, which were estimated from the same data."""
    result = _log_estimate(estimate, data, seed)
    result.baseline = _log_estimate(baseline, data, seed)
    result.difference = _interval(estimate.minus(baseline), data.log.sign, seed)
    return result


def _log_estimate(estimate: OffPolicyEstimate, data: LoggedData, seed: int) -> LogEstimate:
    """The result in the user's own terms, in which costs are positive."""
    log = data.log
    least, most = sorted([log.sign * data.low + 0.0, log.sign * data.high + 0.0])
    interval = _interval(estimate, log.sign, seed)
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
        seed=seed,
        episodes=data.episodes,
        facts=_facts(estimate, data, least, most),
        sample=_refuse_to_sample,
        measure=measure,
        method=estimate.method,
        standard_error=max(estimate.low.standard_error(), estimate.high.standard_error()),
        effective_sample_size=estimate.effective_size,
        unsupported=abs(estimate.unsupported),
        behavior_estimated=data.rows.probability is None,
        return_range=(least, most),
    )


def _interval(estimate: OffPolicyEstimate, sign: float, seed: int) -> Interval:
    low, high = sorted(sign * limit for limit in estimate.limits(seed))
    return Interval(sign * estimate.value + 0.0, low, high)


def _refuse_to_sample() -> Floats:
    raise SterlingError("A log does not show the returns of another policy, only their mean.")


def _facts(
    estimate: OffPolicyEstimate, data: LoggedData, least: float, most: float
) -> dict[str, object]:
    """The lines of the summary."""
    method = estimate.method.replace("_", " ")
    if estimate.method == "direct":
        method += ", which takes the logged state to be all that matters"

    unsupported = "none"
    if estimate.unsupported > 1e-12:
        share = max(estimate.unsupported, 1e-4)  # So that it never prints as 0.00%.
        unsupported = f"{share:.2%}, counted as anything from {figure(least)} to {figure(most)}"

    if data.rows.probability is not None:
        behavior = "logged probabilities"
    elif isinstance(data.log.states, Labels):
        behavior = "estimated from the log"
    else:
        behavior = "estimated from the log, by a fit that the interval takes as right"

    return {
        "method": method,
        "from": f"{plural(data.episodes, 'episode')}, effectively {estimate.effective_size:,.0f}",
        "unsupported": unsupported,
        "behavior": behavior,
        "discount": None if data.log.is_bandit else f"{data.discount:.15g}",
    }
