"""Off-policy evaluation: choosing and running an estimator of a policy's value from a log."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from sterling import checks
from sterling.arrays import Floats
from sterling.errors import SterlingError
from sterling.models.log import Log
from sterling.offline.empirical_mdp import NEVER_VISITED, EmpiricalMDP, PolicyFit, direct_keeping
from sterling.offline.importance import ImportanceWeights
from sterling.offline.intervals import OffPolicyEstimate
from sterling.offline.linear_fqe import LinearFQE
from sterling.offline.logged_data import LoggedData
from sterling.offline.targets import QueryStates, TargetPolicy, finite_actions, target_policy
from sterling.policies.forms import is_named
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

# All these are ours.
_MIN_ESTIMATED_PROPENSITY = 1e-4
_MAX_UNSUPPORTED_TO_LEARN = 0.05
_MIN_EFFECTIVE_SIZE = 100
_MIN_EFFECTIVE_SHARE = 0.1
_MAX_TRUNCATED_SHARE = 0.05
"""Within these three limits, "auto" relies on the importance weights."""
_MIN_SIZE_TO_CHECK_MODEL = 30


class Estimator:
    """What all policies' estimates from one log share: the data, and a model fitted to it."""

    def __init__(
        self, log: Log, discount: float, return_range: ArrayLike | None = None, trees: bool = True
    ) -> None:
        self.data = LoggedData(log, discount, return_range)
        self.queries = QueryStates.of(self.data.log)
        action_count = len(finite_actions(log))
        self.model: EmpiricalMDP | LinearFQE
        if isinstance(log.states, Labels):
            size = 80 * len(log.states) * action_count
            checks.fits_in_memory("This log's pairs of state and action", size, "Merge some.")
            self.model = EmpiricalMDP(self.data)
        else:
            self.model = LinearFQE(self.data, self.queries, action_count, trees)

    @cached_property
    def without_trees(self) -> "Estimator | None":
        """A second fit, where nothing else can show how wrong the first may be."""
        if isinstance(self.model, EmpiricalMDP) or not self.model.features.trees:
            return None
        if self.data.rows.probability is not None:
            return None
        return Estimator(self.data.log, self.data.discount, trees=False)

    @cached_property
    def propensities(self) -> Floats:
        """b(A | S) for each row, as it was logged or else estimated."""
        rows = self.data.rows
        if rows.probability is not None:
            return rows.probability
        estimated = self.model.behavior[self.queries.current, rows.action]
        return np.maximum(estimated, _MIN_ESTIMATED_PROPENSITY)

    def ratios(self, policy: object) -> Floats:
        """Each row's ρ, for learning a policy's values. The log must show all that it does."""
        log = self.data.log
        evaluation = _Evaluation(self, target_policy(policy, log, self.queries).probabilities)
        if evaluation.unsupported > _MAX_UNSUPPORTED_TO_LEARN:
            raise SterlingError(
                f"The policy takes actions that {log.name} does not show, at least "
                f"{evaluation.unsupported:.0%} of the time. Use evaluate, which allows for that."
            )
        return evaluation.ratios()

    def of_policy(self, policy: object, method: str) -> OffPolicyEstimate:
        """For any form of policy, or "logged"."""
        checks.choice("method", method, METHODS)
        if is_named(policy, "logged"):
            return self.of_behavior()
        target = target_policy(policy, self.data.log, self.queries)
        if isinstance(self.model, EmpiricalMDP) and target.undefined.any():
            return self._completed(target, self.model).estimate(method)
        return _Evaluation(self, target.probabilities).estimate(method)

    def _completed(self, target: TargetPolicy, model: EmpiricalMDP) -> "_Evaluation":
        """A policy needs no action where the log shows only one, or where it never comes."""
        actions_shown = (model.counts > 0).sum(axis=1)
        has_no_choice = target.undefined & (actions_shown == 1)
        policy = np.where(has_no_choice[:, None], model.behavior, target.probabilities)
        evaluation = _Evaluation(self, policy)
        is_missing = target.undefined & (actions_shown > 1)
        is_missing &= evaluation.fit.visits > NEVER_VISITED
        if is_missing.any():
            label = self.data.log.states.decode(is_missing.argmax())
            raise SterlingError(f"The policy has no action in state {label!r}, which it can reach.")
        return evaluation

    def of_behavior(self) -> OffPolicyEstimate:
        """The mean return or, where episodes were cut off, that of the model of all the steps."""
        data = self.data
        is_truncated = data.truncated.any()
        if is_truncated and isinstance(self.model, EmpiricalMDP):
            return direct_keeping(data, np.ones(len(data.log), bool))
        weights = ImportanceWeights(data, np.zeros(len(data.log)), data.step, data.log.offsets)
        no_model = np.zeros(data.episodes)
        estimate = weights.estimate(
            "mean return", no_model, data.rows.reward, normalized=True, unsupported=0.0
        )
        if is_truncated and isinstance(self.model, LinearFQE):
            estimate = estimate._replace(value=estimate.value + self.model.value_after_truncation())
        return _widened_for_truncation(estimate, weights)


def _widened_for_truncation(
    estimate: OffPolicyEstimate, weights: ImportanceWeights
) -> OffPolicyEstimate:
    """What follows a cut can be any return."""
    share = weights.truncated_share()
    if not share:
        return estimate
    low, high = weights.data.unsupported_range(share)
    widened = estimate.shifted(share * low, share * high)
    return widened._replace(unsupported=min(estimate.unsupported + share, 1))


@dataclass
class _Evaluation:
    """The estimators for one policy on one log."""

    estimator: Estimator
    policy: Floats
    """Its probabilities at the query states."""

    @property
    def data(self) -> LoggedData:
        return self.estimator.data

    def ratios(self) -> Floats:
        wanted = self.policy[self.estimator.queries.current, self.data.rows.action]
        return wanted / self.estimator.propensities

    @cached_property
    def weights(self) -> ImportanceWeights:
        return ImportanceWeights.of(self.data, self.ratios())

    @cached_property
    def fit(self) -> PolicyFit:
        assert isinstance(self.estimator.model, EmpiricalMDP)
        return self.estimator.model.fit(self.policy)

    @cached_property
    def unsupported(self) -> float:
        model = self.estimator.model
        if isinstance(model, EmpiricalMDP):
            return float(model.start @ self.fit.unsupported)
        return model.unsupported(self.policy)

    def estimate(self, method: str) -> OffPolicyEstimate:
        match method:
            case "auto":
                return self.automatic()
            case "direct":
                return self.direct
            case "doubly_robust" | "weighted_doubly_robust":
                return self.doubly_robust(method)
        return self.importance_sampling(method)

    def importance_sampling(self, method: str) -> OffPolicyEstimate:
        """Ordinary, weighted or per-decision (Precup, Sutton and Singh 2000)."""
        data = self.data
        if method == "per_decision":
            weights = self.weights
            rewards = data.rows.reward
        else:
            weights = self.weights.of_whole_episodes()
            rewards = data.returns_to_go[data.first_rows]
        no_model = np.zeros(data.episodes)
        estimate = weights.estimate(
            method, no_model, rewards, normalized=method == "weighted", unsupported=self.unsupported
        )
        return _widened_for_truncation(estimate, self.weights)

    def doubly_robust(self, method: str = "weighted_doubly_robust") -> OffPolicyEstimate:
        """Importance sampling of the TD errors of a cross-fitted model."""
        model = self.estimator.model
        start_values, td_errors = model.cross_fit(self.policy)
        normalized = method == "weighted_doubly_robust"
        estimate = self.weights.estimate(
            method, start_values, td_errors, normalized=normalized, unsupported=self.unsupported
        )
        if self.estimator.without_trees is not None:
            other = _Evaluation(self.estimator.without_trees, self.policy).doubly_robust(method)
            bias = abs(other.value - estimate.value)
            estimate = estimate.shifted(-bias, bias)

        share = self.weights.truncated_share()
        if not share:
            return estimate
        # Beyond a cut there is only the model, whose error is as it was at the start.
        if isinstance(model, EmpiricalMDP):
            low, high = self.direct.limits()
        else:
            low, high = self.data.unsupported_range(share)
        below = min(low - estimate.value, 0)
        above = max(high - estimate.value, 0)
        return estimate.shifted(share * below, share * above)

    @cached_property
    def direct(self) -> OffPolicyEstimate:
        """The policy's value in the fitted model."""
        model = self.estimator.model
        if isinstance(model, EmpiricalMDP):
            return model.direct(self.policy, self.fit)
        # FQE has a bias of unknown size, so it is known only as well as the weights can check it.
        start_values, _ = model.evaluate(self.policy, model.sample)
        return self.doubly_robust()._replace(method="direct", value=float(start_values.mean()))

    def automatic(self) -> OffPolicyEstimate:
        """Importance weights assume least, so they are used wherever enough of them are alike."""
        data = self.data
        if isinstance(self.estimator.model, LinearFQE):
            return self.doubly_robust()
        has_propensities = data.rows.probability is not None
        if data.log.is_bandit:
            return self.doubly_robust() if has_propensities else self.direct
        size = self.weights.effective_size
        is_large = size >= max(_MIN_EFFECTIVE_SIZE, _MIN_EFFECTIVE_SHARE * data.episodes)
        if has_propensities and is_large and self.weights.truncated_share() <= _MAX_TRUNCATED_SHARE:
            return self.doubly_robust()
        if size >= _MIN_SIZE_TO_CHECK_MODEL:
            # A model that the weights contradict lacks part of the state.
            robust = self.doubly_robust()
            robust_low, robust_high = robust.limits()
            direct_low, direct_high = self.direct.limits()
            if robust_low > direct_high or robust_high < direct_low:
                return robust
        return self.direct
