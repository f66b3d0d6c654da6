"""Choosing and running an estimator of a policy's value from a log."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from sterling import checks
from sterling.arrays import Floats
from sterling.errors import SterlingError
from sterling.models.log import Log
from sterling.offline.empirical_mdp import EmpiricalMDP, Fit
from sterling.offline.logged_data import End, Evidence, OffPolicyEstimate
from sterling.offline.importance import Weights
from sterling.offline.linear_fqe import LinearFQE
from sterling.offline.targets import Points, chances_at, finite_actions
from sterling.spaces import Labels

METHODS = (
    "auto",
    "ordinary",
    "weighted",
    "per_decision",
    "direct",
    "doubly_robust",
    "weighted_doubly_robust",
)
_ROBUST = METHODS[-1]


class Estimator:
    """What all policies' estimates from one log share."""

    def __init__(
        self, log: Log, discount: float, return_range: Any = None, trees: bool = True
    ) -> None:
        self.evidence = e = Evidence(log, discount, return_range)
        self.points, width = Points.of(e.log), len(finite_actions(log))
        self.model: EmpiricalMDP | LinearFQE
        if isinstance(log.states, Labels):
            checks.fits_in_memory(
                "This log's pairs of state and action", 80 * len(log.states) * width, "Merge some."
            )
            self.model = EmpiricalMDP(e, (len(log.states), width))
        else:
            self.model = LinearFQE(e, self.points, width, trees)

    @cached_property
    def coarser(self) -> "Estimator | None":
        """A second fit, where nothing else can show how wrong the first may be."""
        e, model = self.evidence, self.model
        if (
            isinstance(model, EmpiricalMDP)
            or e.rows.probability is not None
            or not model.bumps.trees
        ):
            return None
        return Estimator(e.log, e.discount, trees=False)

    @cached_property
    def logged(self) -> Floats:
        """b(A | S) for each row."""
        rows = self.evidence.rows
        if rows.probability is not None:
            return rows.probability
        return np.maximum(self.model.behavior[self.points.here, rows.action], 1e-4)

    def ratios(self, policy: Any) -> Floats:
        """For learning a policy's values, which needs the log to show all that it does."""
        log, chances = self.evidence.log, chances_at(policy, self.evidence.log, self.points)[0]
        if (share := _Question(self, chances).unsupported) > 0.05:
            raise SterlingError(
                f"The policy takes actions that {log.name} does not show, at least {share:.0%} of "
                "the time. Use evaluate, which allows for that."
            )
        return chances[self.points.here, log.rows.action] / self.logged

    def of_policy(self, policy: Any, method: str) -> OffPolicyEstimate:
        checks.choice("method", method, METHODS)
        if isinstance(policy, str) and policy == "logged":
            return self.of_behavior()
        chances, lacking = chances_at(policy, self.evidence.log, self.points)
        question = _Question(self, chances)
        if isinstance(self.model, EmpiricalMDP) and lacking.any():
            shown = (self.model.counts > 0).sum(axis=1)
            chances[lacking] = self.model.behavior[lacking] * (shown[lacking, None] == 1)
            for state in np.flatnonzero(lacking & (shown > 1) & (question.fit.visits > 1e-12))[:1]:
                label = self.evidence.log.states.decode(state)
                raise SterlingError(
                    f"The policy has no action in state {label!r}, which it can reach."
                )
        return question.answer(method)

    def of_behavior(self) -> OffPolicyEstimate:
        """The mean return or, where episodes were cut off, that of the model of all the steps."""
        e = self.evidence
        if e.cut.any() and isinstance(e.log.states, Labels):
            return following(e, np.ones(len(e.log), bool))
        weights = Weights(e, np.zeros(len(e.log)), e.step, e.log.offsets)
        reading = weights.reading("mean return", np.zeros(e.count), e.rows.reward, True, 0.0)
        if isinstance(self.model, LinearFQE) and e.cut.any():
            reading = reading._replace(value=reading.value + self.model.beyond_cuts())
        return _with_tail(reading, weights.tail(), e)


def following(evidence: Evidence, agrees: Any) -> OffPolicyEstimate:
    """The direct estimate for the behavior, kept to the rows that agree with some advice."""
    log = evidence.log
    merged = log.with_actions(Labels(range(2)), 1 - agrees.astype(np.int64))
    model = EmpiricalMDP(evidence.of(merged), (len(log.states), 2))  # type: ignore[arg-type]
    chances = np.tile([1.0, 0.0], (model.shape[0], 1))
    return model.direct(chances, model.fit(chances))


def _with_tail(reading: OffPolicyEstimate, tail: float, e: Evidence) -> OffPolicyEstimate:
    """What follows a cut can be any return."""
    if not tail:
        return reading
    low, high = e.unknown(tail)
    ends = _moved(reading.low, tail * low), _moved(reading.high, tail * high)
    return reading._replace(
        low=ends[0], high=ends[1], unsupported=min(reading.unsupported + tail, 1)
    )


def _moved(end: End, amount: float) -> End:
    return end._replace(center=end.center + amount)


@dataclass
class _Question:
    """One policy on one log."""

    estimator: Estimator
    chances: Floats

    @cached_property
    def fit(self) -> Fit:
        assert isinstance(self.estimator.model, EmpiricalMDP)
        return self.estimator.model.fit(self.chances)

    @cached_property
    def weights(self) -> Weights:
        own, e = self.estimator, self.estimator.evidence
        return Weights.of(e, self.chances[own.points.here, e.rows.action] / own.logged)

    @cached_property
    def unsupported(self) -> float:
        model = self.estimator.model
        if isinstance(model, EmpiricalMDP):
            return float(model.start @ self.fit.lacking)
        return model.unsupported(self.chances)

    def answer(self, method: str) -> OffPolicyEstimate:
        if method == "auto":
            return self._soundest()
        if method == "direct":
            return self.direct
        if method in ("doubly_robust", _ROBUST):
            return self._robust(method)
        e, nothing = self.estimator.evidence, np.zeros(self.estimator.evidence.count)
        weights, rewards = self.weights, e.rows.reward
        if method != "per_decision":
            weights, rewards = weights.of_whole_episodes(), e.to_go[e.firsts]
        reading = weights.reading(method, nothing, rewards, method == "weighted", self.unsupported)
        return _with_tail(reading, self.weights.tail(), e)

    def _soundest(self) -> OffPolicyEstimate:
        """Weights assume least, so they are used wherever enough of them are alike."""
        e = self.estimator.evidence
        if isinstance(self.estimator.model, LinearFQE):
            return self._robust(_ROBUST)
        logged = e.rows.probability is not None
        if e.log.is_bandit:
            return self._robust(_ROBUST) if logged else self.direct
        size = self.weights.effective_size
        if logged and size >= max(100, 0.1 * e.count) and self.weights.tail() <= 0.05:
            return self._robust(_ROBUST)
        if size >= 30:  # A model that the weights contradict lacks part of the state.
            robust = self._robust(_ROBUST)
            (low, high), (least, most) = robust.limits(), self.direct.limits()
            if low > most or high < least:
                return robust
        return self.direct

    def _robust(self, method: str) -> OffPolicyEstimate:
        model, e, tail = self.estimator.model, self.estimator.evidence, self.weights.tail()
        reading = self.weights.reading(
            method, *model.crossed(self.chances), method == _ROBUST, self.unsupported
        )
        if coarser := self.estimator.coarser:
            bias = abs(_Question(coarser, self.chances)._robust(method).value - reading.value)
            reading = reading._replace(
                low=_moved(reading.low, -bias), high=_moved(reading.high, bias)
            )
        if not tail:
            return reading
        # Beyond a cut there is only the model, whose error is as it was at the start.
        low, high = self.direct.limits() if isinstance(model, EmpiricalMDP) else e.unknown(tail)
        ends = (
            _moved(reading.low, tail * min(low - reading.value, 0)),
            _moved(reading.high, tail * max(high - reading.value, 0)),
        )
        return reading._replace(low=ends[0], high=ends[1])

    @cached_property
    def direct(self) -> OffPolicyEstimate:
        model = self.estimator.model
        if isinstance(model, EmpiricalMDP):
            return model.direct(self.chances, self.fit)
        # A fit has a bias of unknown size, so it is known only as well as the weights can check it.
        robust, value = (
            self._robust(_ROBUST),
            float(model.values(self.chances, model.sample)[0].mean()),
        )
        return robust._replace(method="direct", value=value)
