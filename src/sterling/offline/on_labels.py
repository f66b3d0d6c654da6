"""Off-policy evaluation where the states are labels, by the model of observed frequencies."""

from functools import cached_property

import numpy as np

from sterling.arrays import Flags, Floats
from sterling.errors import SterlingError
from sterling.models.log import Log
from sterling.offline.context import extend
from sterling.offline.empirical_mdp import NEVER_VISITED, EmpiricalMDP, PolicyFit
from sterling.offline.estimating import Estimator, PolicyEvaluation
from sterling.offline.estimators import FittedValues
from sterling.offline.intervals import OffPolicyEstimate
from sterling.offline.logged_data import CERTAIN, LoggedData
from sterling.offline.markov_tests import Diagnosis
from sterling.offline.targets import QueryStates, TargetPolicy, target_policy
from sterling.policies.base import BasePolicy
from sterling.spaces import Labels

# Both are ours.
_DISAGREEING_ERRORS = 1.0
"""A rival model counts only if its value is so many standard errors from the other's."""
_WIDEST_RIVAL = 2.5
"""A rival model whose interval is so many times as wide has too few rows to say anything."""


class LabelEstimator(Estimator):
    """`plain` is the model of the log as it stands, if that has been made already."""

    def __init__(
        self, data: LoggedData, diagnosis: Diagnosis, plain: EmpiricalMDP | None = None
    ) -> None:
        self.data = data
        self.diagnosis = diagnosis
        self.extended = extend(data, diagnosis.context)
        self._plain = plain
        is_plain = self.extended.data is data
        self.model = self.plain if is_plain else EmpiricalMDP(self.extended.data)
        rows = self.extended.data.rows
        steps = np.array(diagnosis.context.stage_starts)[self.extended.stage]
        self.queries = QueryStates(self.extended.state, steps, rows.state, rows.next_state)

    @cached_property
    def plain(self) -> EmpiricalMDP:
        return self._plain or EmpiricalMDP(self.data)

    @cached_property
    def rival(self) -> "LabelEstimator | None":
        if self.diagnosis.rival is None:
            return None
        return LabelEstimator(self.data, Diagnosis(self.diagnosis.rival))

    def evaluation(self, policy: BasePolicy | None) -> "LabelEvaluation":
        if policy is None:
            target = TargetPolicy.of_behavior(*self.model.shape)
        else:
            target = target_policy(policy, self.data.log, self.queries)
        # A policy needs no action where the log shows only one, or where it never comes.
        actions_shown = (self.model.counts > 0).sum(axis=1)
        has_no_choice = target.undefined & (actions_shown == 1)
        target.probabilities[has_no_choice] = self.model.behavior[has_no_choice]
        evaluation = LabelEvaluation(self, policy, target)
        is_missing = target.undefined & (actions_shown > 1)
        if is_missing.any():
            is_missing &= evaluation.fit.visits > NEVER_VISITED
        if is_missing.any():
            label = self.data.log.states.decode(self.extended.state[is_missing.argmax()])
            raise SterlingError(f"The policy has no action in state {label!r}, which it can reach.")
        return evaluation

    def models(self, method: str) -> dict[str, object]:
        known = self.diagnosis.context.described()
        facts: dict[str, object] = {"behavior": "logged probabilities"}
        if self.data.rows.probability is None:
            facts["behavior"] = f"estimated from the log, by its frequencies given {known}"
        if method == "direct":
            facts["model"] = f"frequencies given {known}, taken to be all that matters"
        elif method.endswith("doubly_robust"):
            facts["model"] = f"frequencies given {known}"
        return facts


class LabelEvaluation(PolicyEvaluation):
    """Acting as before is one more action, which the behavior took for sure in those states."""

    def __init__(
        self, estimator: LabelEstimator, policy: BasePolicy | None, target: TargetPolicy
    ) -> None:
        self.estimator = estimator
        self.policy = policy
        self.data = estimator.extended.data
        self.as_before = target.as_before[self.data.rows.state]
        self.probabilities = target.probabilities
        self._defers = bool(target.as_before.any())
        if self._defers:
            self.probabilities = np.column_stack([target.probabilities, target.as_before])
            self.data = self.data.with_log(_deferring(self.data.log, self.as_before))

    @cached_property
    def model(self) -> EmpiricalMDP:
        return EmpiricalMDP(self.data) if self._defers else self.estimator.model

    @cached_property
    def fit(self) -> PolicyFit:
        return self.model.fit(self.probabilities)

    def ratios(self) -> Floats:
        rows = self.data.rows
        if self.as_before.all():
            return np.ones(len(self.as_before))
        if rows.probability is not None:
            return self.probabilities[rows.state, rows.action] / rows.probability
        by_pair = self.probabilities / np.maximum(self.model.behavior, 1e-300)
        return by_pair[rows.state, rows.action]

    def cross_fit(self) -> FittedValues:
        return self.model.cross_fit(self.probabilities)

    def model_errors(self) -> Floats:
        v = self.fit.values(self.data.typical_return)
        return self.model.td_errors(v, self.model.q(v, self.fit.counts))

    def unsupported(self) -> float:
        """Without logged probabilities, that is any pair of state and action with no rows."""
        if self.as_before.all():
            return 0.0
        rows = self.data.rows
        if rows.probability is None:
            return self.unsupported_by_model()
        # An action had no chance if the probabilities of the others add up to 1.
        is_shown = self.model.counts > 0
        is_possible = np.broadcast_to(is_shown.any(axis=0), is_shown.shape)
        if (logged := self.model.logged_probabilities()) is not None:
            is_possible = is_shown | (is_possible & (logged.sum(axis=1, keepdims=True) < CERTAIN))
        possible = (self.probabilities * is_possible).sum(axis=1)[rows.state]
        if logged is None:
            taken = self.probabilities[rows.state, rows.action]
            possible = np.where(rows.probability < CERTAIN, possible, taken)
        is_short = possible < 1 - 1e-9
        return (
            self.weights.chance_of(np.where(is_short, 1 - possible, 0)) if is_short.any() else 0.0
        )

    def unsupported_by_model(self) -> float:
        return float(self.model.start @ self.fit.unsupported)

    @property
    def model_stands_alone(self) -> bool:
        """In single steps with logged probabilities, the weights are right by design."""
        return not (self.data.log.is_bandit and self.data.rows.probability is not None)

    @cached_property
    def direct(self) -> OffPolicyEstimate:
        estimate = self.model.direct(self.probabilities, self.fit)
        if self.estimator.diagnosis.context.pools_starts:
            estimate = estimate._replace(start_doubt=self._start_doubt())
        if self.estimator.rival is None:
            return estimate
        rival = self.estimator.rival.evaluation(self.policy).direct
        gap = rival.minus(estimate)
        disagrees = abs(gap.value) > _DISAGREEING_ERRORS * gap.standard_error()
        if disagrees and rival.width() <= _WIDEST_RIVAL * estimate.width():
            return estimate._replace(rival=rival)
        return estimate

    def _start_doubt(self) -> tuple[float, float]:
        """The episodes may have begun with the worst history of actions, or with the best."""
        v = self.fit.values(self.data.typical_return)
        extended = self.estimator.extended
        could_start = (extended.stage == 0) & self.fit.counts.any(axis=1)
        state = extended.state[could_start]
        least = np.full(extended.state.max() + 1, np.inf)
        most = -least
        np.minimum.at(least, state, v[could_start])
        np.maximum.at(most, state, v[could_start])
        first = self.data.rows.state[self.data.first_rows]
        below = np.mean(least[extended.state[first]] - v[first])
        above = np.mean(most[extended.state[first]] - v[first])
        return float(below), float(above)


def _deferring(log: Log, as_before: Flags) -> Log:
    """The log with one more action, which takes the place of those of some rows."""
    assert isinstance(log.actions, Labels)
    extra = len(log.actions)
    rows = log.rows._replace(action=np.where(as_before, extra, log.rows.action))
    if rows.probability is not None:
        rows = rows._replace(probability=np.where(as_before, 1.0, rows.probability))
    actions = Labels(range(extra + 1))
    return Log.of(log.states, actions, rows, log.offsets, log.sign, log.name, log.notes)
