"""Off-policy evaluation of one policy: the interval of each estimator, and the default's choice."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from sterling.arrays import Flags, Floats
from sterling.offline import estimators
from sterling.offline.estimators import FittedValues
from sterling.offline.importance import ImportanceWeights, Statistic, mean_shortfall
from sterling.offline.intervals import LOWER, UPPER, Endpoint, OffPolicyEstimate
from sterling.offline.logged_data import LoggedData
from sterling.policies.base import BasePolicy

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
_MIN_EFFECTIVE_SIZE = 100
_MIN_EFFECTIVE_SHARE = 0.1
_MAX_TRUNCATED_SHARE = 0.05
"""Within these three limits, "auto" relies on the importance weights."""
_MIN_SIZE_TO_TEST_MODEL = 30
_REJECTING_ERRORS = 3
_MAX_LOST_SHARE = 0.02
"""Weights whose mean falls further short than the model explains need a closer look."""


class PolicyEvaluation(ABC):
    """The estimators for one policy on one log. A subclass supplies the models."""

    data: LoggedData
    as_before: Flags
    """The rows whose decision the policy leaves to the behavior."""

    @abstractmethod
    def ratios(self) -> Floats:
        """Each row's ρ. It is 1 where the policy acts as before."""

    @abstractmethod
    def cross_fit(self) -> FittedValues:
        """The policy's values along each episode, by a model that has not seen the episode."""

    @abstractmethod
    def model_errors(self) -> Floats:
        """Each row's δ in the model of `direct`, where that stands alone."""

    @abstractmethod
    def unsupported(self) -> float:
        """The discounted chance of a decision that the log seems not to show."""

    def unsupported_by_weights(self) -> float:
        """The same, as far as the importance weights bear it out."""
        return self.weights.unsupported_share(self.unsupported())

    def unsupported_by_model(self) -> float:
        """The same for a model, which logged probabilities cannot help where it has no rows."""
        return self.unsupported()

    @property
    @abstractmethod
    def direct(self) -> OffPolicyEstimate:
        """The policy's value in the fitted model."""

    @property
    @abstractmethod
    def model_stands_alone(self) -> bool:
        """Whether `direct` has an interval of its own, and may do without the weights."""

    @cached_property
    def weights(self) -> ImportanceWeights:
        return ImportanceWeights.of(self.data, self.ratios())

    @cached_property
    def fitted(self) -> FittedValues:
        return self.cross_fit()

    def estimate(self, method: str) -> OffPolicyEstimate:
        if method == "auto":
            return self._automatic()
        if method == "direct":
            return self.direct
        if method.endswith("doubly_robust"):
            return self.doubly_robust(method)
        return self._importance_sampling(method)

    def _automatic(self) -> OffPolicyEstimate:
        """Doubly robust if the weights allow it. Otherwise the model, unless they refute it."""
        size = self.weights.effective_size
        is_large = size >= max(_MIN_EFFECTIVE_SIZE, _MIN_EFFECTIVE_SHARE * self.data.episodes)
        weights_suffice = is_large and self.weights.truncated_share() <= _MAX_TRUNCATED_SHARE
        if not self.model_stands_alone:
            return self.doubly_robust()
        lost = self.weights.unsupported_share(0.0)
        if lost > _MAX_LOST_SHARE + self.unsupported_by_model():
            # Either single decisions lack support, or only their long runs are too rare to be seen.
            is_logged = self.data.rows.probability is not None
            lacks_support = (
                is_logged and mean_shortfall(self.ratios()) > self.unsupported_by_model()
            )
            return self.doubly_robust() if lacks_support else self.direct
        if weights_suffice:
            return self.doubly_robust()
        if size >= _MIN_SIZE_TO_TEST_MODEL and self._weights_refute_model():
            return self.doubly_robust()
        return self.direct

    def _weights_refute_model(self) -> bool:
        """The weighted residuals of a right model sum to 0 but for chance (Hausman 1978)."""
        td_errors = self.model_errors()
        residual = self.weights.normalized_mean(td_errors)
        # With heavy-tailed weights, the variance that was seen is usually too small.
        predicted = self.weights.predicted_variance(float(np.mean(td_errors**2)))
        variance = max(float(residual.influence @ residual.influence), predicted)
        rounding = 1e-9 * max(-self.data.low, self.data.high)
        return bool(abs(residual.value) > _REJECTING_ERRORS * variance**0.5 + rounding)

    def _importance_sampling(self, method: str) -> OffPolicyEstimate:
        data = self.data
        returns = data.returns_to_go[data.first_rows]
        if method == "ordinary":
            statistic = estimators.importance_sampling(self.weights, returns)
        elif method == "weighted":
            statistic = estimators.weighted_importance_sampling(self.weights, returns)
        else:
            statistic = estimators.per_decision_importance_sampling(self.weights, data.rows.reward)
        estimate = self._with_interval(method, statistic, is_plain_sum=method != "weighted")
        # What follows a cut can be any return.
        share = self.weights.truncated_share()
        if not share:
            return estimate
        low, high = data.unsupported_range(share)
        widened = estimate.shifted(share * low, share * high)
        return widened._replace(unsupported=min(estimate.unsupported + share, 1))

    def follow_up(self) -> Floats | None:
        """For each row, the chance that its episode lasted so long, if dropouts are modeled."""
        return None

    def doubly_robust_value(self, method: str) -> Statistic:
        rewards = self.data.rows.reward
        model = self.fitted
        if (chance := self.follow_up()) is not None:
            # Each δ also stands for the like episodes that dropped out (Robins and Rotnitzky 1992).
            rewards = rewards / chance
            model = FittedValues(model.start, model.taken / chance, model.following / chance)
        if method == "doubly_robust":
            return estimators.doubly_robust(self.weights, rewards, model)
        return estimators.weighted_doubly_robust(self.weights, rewards, model)

    def doubly_robust(self, method: str = "weighted_doubly_robust") -> OffPolicyEstimate:
        estimate = self._with_interval(method, self.doubly_robust_value(method), is_plain_sum=False)
        share = self.weights.truncated_share()
        if share < 1e-9 or self.follow_up() is not None:
            return estimate
        # Beyond a cut there is only the model, whose error is as it was at the start.
        if self.model_stands_alone:
            low, high = self.direct.limits()
        else:
            low, high = self.data.unsupported_range(share)
        below = min(low - estimate.value, 0)
        above = max(high - estimate.value, 0)
        return estimate.shifted(share * below, share * above)

    def _with_interval(
        self, method: str, statistic: Statistic, is_plain_sum: bool
    ) -> OffPolicyEstimate:
        """A plain sum counts the unsupported share as 0, and the others give it some value."""
        data = self.data
        value = statistic.value
        share = self.unsupported_by_weights()
        low, high = data.unsupported_range(share)
        influence = data.by_cluster(statistic.influence)

        def endpoint(side: int, extreme: float, bound: float) -> Endpoint:
            # As if one more episode had come, as surprising as any step that was seen.
            unseen = side * (extreme - value) * float(data.unseen_share(statistic.rarity))
            surprise = max((side * statistic.residuals).max(), unseen, 0)
            center = value
            if share:
                center += share * (bound if is_plain_sum else side * (high - low))
            # It goes no further than the bound, unless the estimate itself does.
            center = side * min(side * center, max(side * bound, side * value))
            return Endpoint(center, influence, (statistic.rarity * surprise) ** 2, data.episodes)

        lower = endpoint(LOWER, data.low, low)
        upper = endpoint(UPPER, data.high, high)
        return OffPolicyEstimate(method, value, lower, upper, self.weights.effective_size, share)


class Estimator(ABC):
    """What the estimates of all policies from one log share: the data, and its models."""

    data: LoggedData

    @abstractmethod
    def evaluation(self, policy: BasePolicy | None) -> PolicyEvaluation:
        """For a policy. None stands for the behavior, which acts as before everywhere."""

    @abstractmethod
    def models(self, method: str) -> dict[str, object]:
        """The lines of a summary on the models that an estimate by this method rests on."""

    @cached_property
    def _behavior(self) -> PolicyEvaluation:
        return self.evaluation(None)

    @cached_property
    def of_behavior(self) -> OffPolicyEstimate:
        """The mean return. Where episodes were cut off, a model must say how they go on."""
        if self.data.truncated.any():
            return self._behavior.estimate("auto")
        return self._behavior.estimate("weighted")._replace(method="mean return")

    def estimates(
        self, policies: Sequence[BasePolicy | None], method: str
    ) -> list[OffPolicyEstimate]:
        """For a policy and, if there is one, its baseline. None stands for the behavior."""
        found = []
        behavior = None
        for policy in policies:
            evaluation = None if policy is None else self.evaluation(policy)
            if evaluation is None or evaluation.as_before.all():
                found.append(behavior or self.of_behavior)
                continue
            found.append(evaluation.estimate(method))
            if evaluation.as_before.any() and found[-1].method == "direct" and None in policies:
                # In the same model, the noise of the decisions that do not change cancels.
                behavior = self._behavior.direct
        return found
