"""Off-policy evaluation where the states are covariates, by cross-fitted regressions."""

from functools import cached_property

import numpy as np

from sterling.arrays import Floats, Integers
from sterling.offline.covariate_models import CovariateModels
from sterling.offline.estimating import Estimator, PolicyEvaluation
from sterling.offline.estimators import FittedValues, direct_method
from sterling.offline.intervals import LOWER, UPPER, Endpoint, OffPolicyEstimate
from sterling.offline.linear_fqe import LinearFQE
from sterling.offline.nuisance import (
    OutcomeFit,
    Regressor,
    few_threads,
    name_of,
)
from sterling.offline.targets import TargetPolicy, target_policy
from sterling.policies.base import BasePolicy
from sterling.probabilities import effective_horizon

GIVEN_BEHAVIOR = "probabilities"
"""The note of a log whose probabilities come from a behavior that was given."""

# Both are ours.
_MAX_ITERATIONS = 100
_USUAL_NEGATIVE_WEIGHT = 0.1


class CovariateEstimator(CovariateModels, Estimator):
    def evaluation(self, policy: BasePolicy | None) -> "CovariateEvaluation":
        if policy is None:
            return CovariateEvaluation(
                self, TargetPolicy.of_behavior(len(self.design), self.actions)
            )
        return CovariateEvaluation(self, target_policy(policy, self.data.log, self.queries))

    def models(self, method: str) -> dict[str, object]:
        names = {role: " or ".join(sorted(chosen)) for role, chosen in self.chosen.items()}
        facts: dict[str, object] = {"behavior": "logged probabilities"}
        if self.data.log.notes.get(GIVEN_BEHAVIOR):
            facts["behavior"] = "as it was given"
        if self.data.rows.probability is None:
            fit = f", by a {names['behavior']} model" if names["behavior"] else ""
            facts["behavior"] = f"estimated from the log{fit}"
        if self.has_stages and self.data.truncated.any():
            facts["dropouts"] = "taken to be like those who stayed, given their covariates"
        if method == "direct":
            facts["model"] = f"{names['outcome']}, taken to be nearly right"
        elif method.endswith("doubly_robust"):
            facts["model"] = f"{names['outcome']}, cross-fitted"
        return facts


class CovariateEvaluation(PolicyEvaluation):
    """Where the policy acts as before, the action that was logged is a draw from it."""

    def __init__(self, estimator: CovariateModels, target: TargetPolicy) -> None:
        self.estimator = estimator
        self.target = target
        self.data = data = estimator.data
        self.as_before = target.as_before[: len(data.log)]
        taken = estimator.taken
        self.probabilities = target.probabilities.copy()
        self.probabilities[target.as_before, taken[target.as_before]] = 1

    def ratios(self) -> Floats:
        action = self.data.rows.action
        if self.as_before.all():
            return np.ones(len(action))
        wanted = self.probabilities[np.arange(len(action)), action]
        return np.where(self.as_before, 1.0, wanted / self.estimator.propensities)

    def unsupported(self) -> float:
        """Along the logged episodes, which stand in for the policy's own."""
        data = self.data
        if self.as_before.all():
            return 0.0
        supported = (self.probabilities[: len(data.log)] * self.estimator.is_supported).sum(axis=1)
        shares = np.where(self.as_before | (supported > 1 - 1e-9), 0.0, 1 - supported)
        of_episodes = np.add.reduceat(shares * data.discount**data.step, data.first_rows)
        return float(np.minimum(of_episodes, 1).mean())

    def unsupported_by_weights(self) -> float:
        """Estimated weights come near a mean of 1 even where an action was never taken."""
        share = super().unsupported_by_weights()
        return max(share, self.unsupported()) if self.data.rows.probability is None else share

    def v(self, q: Floats) -> Floats:
        """Σ π(a | s) q(s, a). An action that the log lacks gets the typical return."""
        policy = self.probabilities
        return (policy * q).sum(axis=1) + (1 - policy.sum(axis=1)) * self.data.typical_return

    def _following(self, v: Floats, rows: Integers | slice = slice(None)) -> Floats:
        return np.where(self.data.rows.terminated[rows], 0.0, v[self.estimator.queries.next[rows]])

    def _along_log(self, q: Floats) -> FittedValues:
        action = self.data.rows.action
        v = self.v(q)
        taken = q[np.arange(len(action)), action]
        return FittedValues(v[self.data.first_rows], taken, self._following(v))

    def cross_fit(self) -> FittedValues:
        if self.estimator.has_stages:
            return self._along_log(self._q_by_stage())
        is_odd = self.estimator.folds % 2 == 1
        by_odd = self._along_log(self._q_fitted_to(np.flatnonzero(is_odd)))
        by_even = self._along_log(self._q_fitted_to(np.flatnonzero(~is_odd)))
        return FittedValues(
            start=np.where(is_odd[self.data.first_rows], by_even.start, by_odd.start),
            taken=np.where(is_odd, by_even.taken, by_odd.taken),
            following=np.where(is_odd, by_even.following, by_odd.following),
        )

    def follow_up(self) -> Floats | None:
        return self.estimator.follow_up

    def model_errors(self) -> Floats:
        model = self.estimator.linear
        values = self._along_log(model.q(self.probabilities, model.sample))
        return values.td_errors(self.data.rows.reward, self.data.discount)

    def _q_by_stage(self) -> Floats:
        """Backward induction, with a regression for each stage (Murphy 2005)."""
        data = self.data
        *earlier, last = self.estimator.stages
        q = np.zeros(self.probabilities.shape)
        q[self.estimator.queries_of(last)] = self.estimator.last_outcomes
        for rows in reversed(earlier):
            y = data.rows.reward[rows] + data.discount * self._following(self.v(q), rows)
            q[self.estimator.queries_of(rows)] = self.estimator.outcomes(rows, y)
        return q

    def _q_fitted_to(self, rows: Integers) -> Floats:
        """Fitted Q evaluation (Le, Voloshin and Yue 2019), on some rows."""
        estimator = self.estimator
        model = estimator.nuisance.outcome
        if model is not None and len(rows):
            return self._q_by_iteration(model, rows)
        q = estimator.linear.q(self.probabilities, np.intersect1d(rows, estimator.linear.sample))
        return np.clip(q, self.data.low, self.data.high)

    def _q_by_iteration(self, model: Regressor | str, rows: Integers) -> Floats:
        data = self.data
        estimator = self.estimator
        estimator.chosen["outcome"].add(name_of(model))
        longest = int(data.log.lengths.max())
        iterations = longest if data.discount == 1 else effective_horizon(data.discount, 0.01)
        X = estimator.inputs[rows]
        q = np.full(self.probabilities.shape, data.typical_return)
        with few_threads(len(rows)):
            for _ in range(min(iterations, _MAX_ITERATIONS)):
                y = data.rows.reward[rows] + data.discount * self._following(self.v(q), rows)
                fit = OutcomeFit(model, X, data.rows.action[rows], estimator.actions, y)
                q = fit(estimator.inputs)
        return q

    def doubly_robust(self, method: str = "weighted_doubly_robust") -> OffPolicyEstimate:
        estimate = super().doubly_robust(method)
        if self.as_before.all() or self.data.rows.probability is not None:
            return estimate
        flexible = self._value_by(self.estimator.by_flexible_models, method)
        if share := self.estimator.by_flexible_models.unresolved():
            flexible += share * (flexible - self._value_by(self.estimator.by_linear_models, method))
        further = flexible - estimate.value
        return estimate.shifted(min(further, 0), max(further, 0))

    def _value_by(self, estimator: CovariateModels, method: str) -> float:
        same = self if estimator is self.estimator else CovariateEvaluation(estimator, self.target)
        return same.doubly_robust_value(method).value

    @property
    def model_stands_alone(self) -> bool:
        return not self.estimator.has_stages and self.estimator.nuisance.outcome is None

    @cached_property
    def direct(self) -> OffPolicyEstimate:
        estimator = self.estimator
        if not self.model_stands_alone:
            # A regression's bias is unknown, so it is known only as well as the weights check it.
            value = direct_method(self.fitted.start).value
            return self.doubly_robust()._replace(method="direct", value=value)
        plain = LinearFQE(self.data, estimator.queries, estimator.inputs, is_flexible=False)
        estimate = self._by_linear_fqe(estimator.linear)
        bias = abs(self._by_linear_fqe(plain).value - estimate.value)
        value = float(np.clip(estimate.value, *self.data.possible_range()))
        return estimate.shifted(-bias, bias)._replace(value=value)

    def _by_linear_fqe(self, model: LinearFQE) -> OffPolicyEstimate:
        """Its interval is that of the sandwich estimator, by cluster."""
        data = self.data
        values = self._along_log(model.q(self.probabilities, model.sample))
        mean = direct_method(values.start)
        row_weights = model.row_weights(self.probabilities)
        errors = row_weights * values.td_errors(data.rows.reward, data.discount)
        influence = data.by_cluster(mean.influence, errors)
        influence -= influence.mean()
        clusters = data.effective_clusters(row_weights)
        share = max(self.unsupported(), _extrapolated_share(row_weights))
        low, high = data.unsupported_range(share)
        spread = share * (high - low) if share else 0.0
        if data.low == data.high and not self.as_before.all():
            spread = np.inf  # Returns that never varied say nothing of what another policy gets.
        surprise = float(np.abs(errors).max() ** 2)
        lower, upper = (
            Endpoint(mean.value + side * spread, influence, surprise, clusters)
            for side in (LOWER, UPPER)
        )
        effective_rows = np.abs(row_weights).sum() ** 2 / max(row_weights @ row_weights, 1e-300)
        size = effective_rows * data.episodes / len(data.log)
        return OffPolicyEstimate("direct", mean.value, lower, upper, size, share)


def _extrapolated_share(row_weights: Floats) -> float:
    """Ours. A fit that weights rows negatively is reaching beyond the states that it has seen."""
    negative = -row_weights[row_weights < 0].sum()
    positive = max(row_weights[row_weights > 0].sum(), 1e-300)
    return float(np.clip(negative / positive - _USUAL_NEGATIVE_WEIGHT, 0, 1))
