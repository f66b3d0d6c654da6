"""`evaluate` on a log, and the verb `improve`."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from sterling import checks
from sterling.arrays import Array, Floats
from sterling.errors import SterlingError
from sterling.evaluation.estimate import Estimate, Interval
from sterling.files import PathLike
from sterling.formats.results import Tabular
from sterling.models.log import Log, check_log
from sterling.offline.behavior_cloning import copy_of_behavior
from sterling.offline.empirical_mdp import EmpiricalMDP
from sterling.offline.estimating import METHODS, Estimator, following
from sterling.offline.evidence import Evidence, OffPolicyEstimate
from sterling.offline.improving import Advised, AdvisedPolicy, advice_for, availability, rescaled
from sterling.offline.linear_fqe import LinearFQE
from sterling.offline.targets import Points, chances_at, finite_actions
from sterling.policies.fixed import Policy
from sterling.spaces import Labels
from sterling.text import figure, plural, summary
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


def _paired(readings: list[OffPolicyEstimate], e: Evidence, seed: int = 0) -> LogEstimate:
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
    return _paired(readings, estimator.evidence, seed)


@dataclass(frozen=True, eq=False, repr=False)
class Improvement(Tabular):
    """`estimate` comes from episodes that had no part in choosing `policy`.

    Its table has a row for each action whose probability was changed.
    """

    policy: Any
    estimate: LogEstimate
    changed: float
    """The share of the log's decisions that would have been another."""
    _changes: dict[str, Array]
    seed: int
    """Of the split into the episodes that chose the policy and those that judged it."""

    @property
    def baseline(self) -> LogEstimate:
        """The estimate for the logged behavior."""
        return self.estimate.baseline  # type: ignore[return-value]

    @property
    def difference(self) -> Interval:
        return self.estimate.difference  # type: ignore[return-value]

    @property
    def is_worse(self) -> bool:
        """Whether the held-out episodes show `policy` to be surely worse than the behavior."""
        is_cost = self.estimate.measure.startswith("Cost")
        return self.difference.low > 0 if is_cost else self.difference.high < 0

    def _inputs(self) -> tuple[str, ...]:
        return (self.estimate.problem,)  # The name of a log is its path.

    def _columns(self) -> dict[str, Array]:
        return self._changes

    def plot(self, path: PathLike | None = None) -> "Figure":
        """The two estimates, and the changes that concern the most decisions."""
        from sterling.plots import improvement, saved

        *named, (_, visits), (_, before), (_, after) = self._changes.items()
        shown = np.argsort(-visits * np.abs(after - before), kind="stable")[:14]
        labels = [[str(column[row]) for _, column in named] for row in shown]
        names = [": ".join(filter(None, [", ".join(own[:-1]), own[-1]])) for own in labels]
        values = {"improved": self.estimate.interval, "logged": self.baseline.interval}
        title = f"Improving on {self.estimate.problem}: {self.changed:.1%} of decisions change"
        changes = names, before[shown], after[shown]
        return saved(improvement(values, changes, title, self.estimate.measure), path)

    def __repr__(self) -> str:
        facts = {
            "changed": f"{self.changed:.1%} of the decisions"
            if self.changed
            else "nothing: the log shows no surely better action",
            "value": self.estimate.interval.described(),
            "logged": self.baseline.interval.described(),
            "difference": self.difference.described(),
            "verdict": "keep the logged behavior, which this policy cannot copy"
            if self.is_worse
            else None,
        }
        held_out = {
            "from": f"{plural(self.estimate.episodes, 'episode')} that had no part in the choice",
            "seed": self.seed,
        }
        return summary(
            f"Improvement on {self.estimate.problem}", facts | self.estimate.facts | held_out
        )


def improve(
    log: Log,
    discount: float | None = None,
    available: Any = None,
    *,
    behavior: Any = None,
    return_range: Any = None,
    seed: int = 0,
) -> Improvement:
    """A policy that leaves the logged behavior only where the log shows that to be better.

    A random half of the episodes chooses it, and the other half estimates its value. `available`
    says which actions may be taken. `behavior` is the logged policy, if it is known.
    """
    check_log(log, "improve")
    discount, log, actions = log.discount(discount), log.followed(), finite_actions(log)
    report(unused_discount("improve", log, discount))
    if log.episodes < 2:
        log = log.in_pieces(100)
    if log.episodes < 2:
        raise SterlingError("improve needs at least two episodes, or one of several steps.")
    seed = checks.seed(seed)
    order = np.random.default_rng(seed).permutation(log.episodes)
    choosing, judging = (
        Estimator(log.select(np.sort(half)), discount, return_range)
        for half in np.array_split(order, 2)
    )
    e = judging.evidence
    if isinstance(choosing.model, LinearFQE):
        if available is not None or behavior is not None:
            raise SterlingError("available and behavior need states that are labels, not features.")
        return _on_features(choosing.model, judging, actions, seed)

    states: Any = log.states
    allowed = availability(available, states, actions)
    whole = EmpiricalMDP(Evidence(log, discount), choosing.model.shape)
    rows, counts = log.rows, whole.counts
    if not (counts * allowed).any():
        raise SterlingError(
            f"available allows none of the log's decisions. Its actions: {actions}."
        )
    kept = advice_for(choosing.model, allowed)
    usual = copy_of_behavior(whole, allowed, available is not None)
    if behavior is not None:
        given = rescaled(chances_at(behavior, log, Points.of(log))[0] * allowed)
        usual = np.where(given.any(axis=1, keepdims=True), given, usual)
    chances = rescaled(
        np.where(
            (usual * kept).any(axis=1, keepdims=True),
            usual * kept,
            kept * usual.any(axis=1, keepdims=True),
        )
    )
    policy = Policy.stochastic(states, actions, chances)
    if _counted(judging).is_confounded:  # No policy of the state alone acts as before.
        readings = [judging.of_policy(one, "auto") for one in (policy, "logged")]
    else:
        agreeing = kept[e.rows.state, e.rows.action], np.ones(len(e.log), bool)
        readings = [following(e, agrees) for agrees in agreeing]
    before, visits = rescaled(counts), counts.sum(axis=1)
    state, action = np.nonzero((counts * ~kept).any(axis=1, keepdims=True) & (before + chances > 0))
    named = states.columns(state) if len(states) > 1 else {}
    numbers = {
        "visits": visits[state].astype(int),
        "logged": before[state, action],
        "improved": chances[state, action],
    }
    changes = named | {"action": actions.take(action)} | numbers
    changed = float((~kept[rows.state, rows.action]).mean())
    policy = replace(policy, files=(log.name,))
    return Improvement(policy, _paired(readings, e), changed, changes, seed)


def _counted(estimator: Estimator) -> EmpiricalMDP:
    assert isinstance(estimator.model, EmpiricalMDP)
    return estimator.model


def _on_features(model: LinearFQE, judging: Estimator, actions: Labels, seed: int) -> Improvement:
    e = judging.evidence
    policy = AdvisedPolicy(Advised.of(model, e.log.states, actions))  # type: ignore[arg-type]
    readings = [judging.of_policy(one, "auto") for one in (policy, "logged")]
    before = policy.rule._replace(threshold=np.inf).chances(e.rows.state)
    after = policy.rule.chances(e.rows.state)
    changed = float(np.abs(after - before).sum(axis=1).mean() / 2)
    shown = np.arange(len(actions) * (changed > 0))
    changes = {"action": actions.take(shown), "visits": np.full(len(shown), len(after))}
    changes |= {"logged": before.mean(axis=0)[shown], "improved": after.mean(axis=0)[shown]}
    return Improvement(policy, _paired(readings, e), changed, changes, seed)
