"""Off-policy evaluation: the value of a policy from a log."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from sterling import checks
from sterling.arrays import Array, Floats
from sterling.errors import SterlingError
from sterling.evaluation.estimate import Estimate, Interval
from sterling.files import PathLike
from sterling.models.log import Log
from sterling.offline.estimating import METHODS, Estimator
from sterling.offline.logged_data import Evidence, OffPolicyEstimate
from sterling.spaces import Labels
from sterling.text import figure, plural
from sterling.training.unused import report, unused_discount

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(eq=False, repr=False, kw_only=True)
class LogEstimate(Estimate):
    """`unsupported` is the discounted chance that the policy comes to a decision which the log
    never shows. The interval lets all that follows one be anything in `return_range`.
    """

    method: str
    standard_error: float
    effective_sample_size: float
    unsupported: float
    behavior_estimated: bool
    return_range: tuple[float, float]

    def _intervals(self) -> dict[str, Interval]:
        return {"policy": self.interval} | (
            {"baseline": self.baseline.interval} if self.baseline else {}
        )

    def _columns(self) -> dict[str, Array]:
        rows = self._intervals() | (
            {} if self.difference is None else {"difference": self.difference}
        )
        ends = {
            end: np.array([getattr(x, end) for x in rows.values()])
            for end in ("value", "low", "high")
        }
        return {"of": np.array(list(rows), object), **ends}

    def plot(self, path: PathLike | None = None) -> "Figure":
        """The estimate and its interval, beside the baseline's."""
        from sterling.plots import estimates, saved

        title = f"Estimated from {plural(self.episodes, 'episode')} of {self.problem}"
        return saved(estimates(self._intervals(), title, self.measure), path)


def _interval(reading: OffPolicyEstimate, sign: float, seed: int, within: Any = None) -> Interval:
    ends: Any = sorted(sign * end for end in reading.limits(seed))
    if within is not None:
        ends = np.clip(
            ends, min(within[0], sign * reading.value), max(within[1], sign * reading.value)
        )
    return Interval(sign * reading.value + 0.0, *ends)


def _estimate(reading: OffPolicyEstimate, e: Evidence, seed: int) -> LogEstimate:
    log, estimated = e.log, e.rows.probability is None
    low, high = sorted([log.sign * e.low + 0.0, log.sign * e.high + 0.0])

    def sample() -> Floats:
        raise SterlingError("A log does not show the returns of another policy, only their mean.")

    share = f"{max(reading.unsupported, 1e-4):.2%}"
    unknown = f"{share}, counted as anything from {figure(low)} to {figure(high)}"
    fitted = "" if isinstance(log.states, Labels) else ", by a fit that the interval takes as right"
    assumed = ", which takes the logged state to be all that matters" * (reading.method == "direct")
    return LogEstimate(
        interval=_interval(reading, log.sign, seed, (low, high) if e.is_bounded else None),
        problem=log.name,
        discount=e.discount,
        seed=seed,
        episodes=e.count,
        facts={
            "method": reading.method.replace("_", " ") + assumed,
            "from": f"{plural(e.count, 'episode')}, effectively {reading.effective_size:,.0f}",
            "unsupported": unknown if reading.unsupported > 1e-12 else "none",
            "behavior": "estimated from the log" + fitted if estimated else "logged probabilities",
            "discount": None if log.is_bandit else f"{e.discount:.15g}",
        },
        sample=sample,
        measure=("Return" if log.sign > 0 else "Cost")
        + f" at discount {e.discount:g}" * (e.discount < 1 and not log.is_bandit),
        method=reading.method,
        standard_error=max(end.standard_error() for end in (reading.low, reading.high)),
        effective_sample_size=reading.effective_size,
        unsupported=abs(reading.unsupported),
        behavior_estimated=estimated,
        return_range=(low, high),
    )


def paired_estimate(readings: list[OffPolicyEstimate], e: Evidence, seed: int = 0) -> LogEstimate:
    estimate = _estimate(readings[0], e, seed)
    if len(readings) > 1:
        estimate.baseline = _estimate(readings[1], e, seed)
        estimate.difference = _interval(readings[0].less(readings[1]), e.log.sign, seed)
    return estimate


def evaluate_on_log(
    policies: list[Any], log: Log, discount: Any, method: str, return_range: Any, seed: int
) -> LogEstimate:
    discount, method = log.discount(discount), checks.choice("method", method, METHODS)
    report(unused_discount("evaluate", log, discount))
    if method != "auto" and all(isinstance(one, str) and one == "logged" for one in policies):
        raise SterlingError(
            f"evaluate cannot use method={method!r}, because the value of 'logged' is read from "
            "the log's own returns. Leave it out."
        )
    estimator = Estimator(log, discount, return_range)
    readings = [estimator.of_policy(policy, method) for policy in policies]
    return paired_estimate(readings, estimator.evidence, seed)
