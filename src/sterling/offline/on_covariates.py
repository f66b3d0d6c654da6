"""Off-policy evaluation where the states are covariates, by cross-fitted regressions."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from sterling.arrays import Flags, Floats, Integers
from sterling.offline.dropouts import near_rows
from sterling.offline.estimating import Estimator, PolicyEvaluation
from sterling.offline.estimators import FittedValues, direct_method
from sterling.offline.intervals import LOWER, UPPER, Endpoint, OffPolicyEstimate
from sterling.offline.linear_fqe import LinearFQE
from sterling.offline.logged_data import CERTAIN, LoggedData
from sterling.offline.nuisance import (
    FOLDS,
    MIN_ROWS_TO_BOOST,
    SMALL,
    Classifier,
    CrossFit,
    NuisanceModels,
    OutcomeFit,
    Regressor,
    cross_fit_behavior,
    cross_fit_outcomes,
    few_threads,
    name_of,
)
from sterling.offline.positivity import never_taken
from sterling.offline.targets import QueryStates, TargetPolicy, finite_actions, target_policy
from sterling.policies.base import BasePolicy
from sterling.probabilities import effective_horizon
from sterling.spaces import Covariates, Vector
from sterling.spaces.covariates import MOST_INDICATORS

GIVEN_BEHAVIOR = "probabilities"
"""The note of a log whose probabilities come from a behavior that was given."""

# All these are ours.
_MAX_STAGES = 20
"""Episodes that all end within so many steps get a model for each step."""
_MAX_ITERATIONS = 100
_USUAL_NEGATIVE_WEIGHT = 0.1
_MIN_LEVEL_ROWS = 5
_RARE = 0.04
"""An action is unsupported where its estimated probability is under this share of an even one."""


class CovariateEstimator(Estimator):
    """The models see the covariates and the previous action, which the state may hide."""

    def __init__(self, data: LoggedData, models: NuisanceModels) -> None:
        log = data.log
        assert isinstance(log.states, Vector)
        self.data = data
        self.nuisance = models
        self.actions = len(finite_actions(log))
        self.covariates = Covariates.of(log.states)
        self.queries = QueryStates.of_rows(log, data.step)
        self.design = self.covariates.design(self.queries.states)
        """The covariates of each query state, as numbers."""
        self.folds = data.folds(FOLDS)
        longest = log.lengths.max()
        outlasts_log = data.truncated[log.lengths == longest].any()
        self.has_stages = bool(longest <= _MAX_STAGES and not outlasts_log)
        """Whether there is a last stage. An episode that was cut off before it has dropped out."""
        self.chosen: dict[str, set[str]] = {"outcome": set(), "behavior": set()}
        """The names of the models that have been used."""
        self._fits: list[CrossFit[Regressor] | CrossFit[Classifier]] = []

    @cached_property
    def stages(self) -> list[Integers]:
        """The rows that are fitted together: those of each step, or else all."""
        step = self.data.step
        if not self.has_stages:
            return [np.arange(len(step))]
        return [np.flatnonzero(step == t) for t in range(step.max() + 1)]

    def dropouts_at(self, rows: Integers) -> Integers:
        """The query states at which episodes dropped out of the stage of these rows."""
        cuts = np.arange(len(self.data.log), len(self.design))
        return cuts[self.queries.steps[cuts] == self.data.step[rows[0]]]

    @cached_property
    def taken(self) -> Integers:
        """The action at each query state. At a cut, that of a similar row stands in for it."""
        data = self.data
        taken = np.append(data.rows.action, data.rows.action[data.last_rows[data.truncated]])
        for rows in self.stages[1:]:
            if len(dropouts := self.dropouts_at(rows)):
                rng = np.random.default_rng(data.seed)
                taken[dropouts] = taken[near_rows(self.inputs, dropouts, rows, rng)]
        return taken

    @cached_property
    def follow_up(self) -> Floats | None:
        """For each row, the estimated chance that its episode had not dropped out by then."""
        data = self.data
        if not (self.has_stages and data.truncated.any()):
            return None
        folds = np.append(self.folds, self.folds[data.last_rows[data.truncated]])
        chance = np.ones(len(data.log))
        for rows in self.stages[1:]:
            queries = self.queries_of(rows)
            left = (queries >= len(data.log)).astype(np.int64)
            fit = cross_fit_behavior(
                NuisanceModels(), self.inputs[queries], left, 2, folds[queries]
            )
            chance[rows] = chance[rows - 1] * np.maximum(fit.predictions[: len(rows), 0], _RARE)
        return chance

    @cached_property
    def inputs(self) -> Floats:
        """What the models see at each query state."""
        data = self.data
        columns = [self.design, *self._level_means()]
        if data.log.is_bandit:
            return np.column_stack(columns)
        previous = np.full(len(self.design), -1)
        goes_on = ~data.rows.terminated
        previous[self.queries.next[goes_on]] = data.rows.action[goes_on]
        if data.episodes < 10 * self.actions and not self.has_stages:
            previous[data.first_rows] = data.rows.action[data.first_rows]  # Too few to fit apart.
        columns.append(previous[:, None] == np.arange(self.actions))
        if not (self.has_stages or data.truncated.any()):
            columns.append(self.queries.steps.astype(float))  # Time may be running out.
        return np.column_stack(columns)

    def _level_means(self) -> Iterator[Floats]:
        """Text with too many levels for indicators is told by each level's mean reward and shares
        of the actions, which does the work of fixed effects (Mundlak 1978).
        """
        from pandas import factorize

        rows = self.data.rows
        for column in self.covariates.columns:
            if len(column.levels) > MOST_INDICATORS:
                level, _ = factorize(self.covariates.table(self.queries.states)[column.name])
                sizes = np.bincount(level[: len(rows.action)], minlength=level.max() + 1)
                level = np.where(sizes[level] >= _MIN_LEVEL_ROWS, level, len(sizes))
                of_rows = level[: len(rows.action)]
                sizes = np.maximum(np.bincount(of_rows, minlength=len(sizes) + 1), 1)
                for values in (rows.reward, *(rows.action == a for a in range(1, self.actions))):
                    yield (np.bincount(of_rows, values, len(sizes)) / sizes)[level]

    @cached_property
    def behavior(self) -> Floats:
        """b̂(a | S), for each row and action."""
        action = self.data.rows.action
        behavior = np.empty((len(action), self.actions))
        for rows in self.stages:
            is_last = self.has_stages and rows is self.stages[-1]
            may_boost = self.nuisance.behavior in (None, "boosted")
            outcomes = self.last_outcomes[: len(rows)] if is_last and may_boost else None
            X = self.inputs[rows]
            fit = cross_fit_behavior(
                self.nuisance, X, action[rows], self.actions, self.folds[rows], outcomes
            )
            self._fits.append(fit)
            behavior[rows] = fit.predictions
            self.chosen["behavior"].add(name_of(fit.model))
        return behavior

    @cached_property
    def propensities(self) -> Floats:
        """b(A | S) for each row, as it was logged or else estimated."""
        rows = self.data.rows
        if rows.probability is not None:
            return rows.probability
        estimated = self.behavior[np.arange(len(rows.action)), rows.action]
        return np.maximum(estimated, _RARE / self.actions / 2)

    @cached_property
    def is_supported(self) -> Flags:
        """Whether the behavior could have taken each action, in each row."""
        rows = self.data.rows
        if rows.probability is None:
            supported = self.behavior >= _RARE / self.actions
        else:
            supported = rows.action[:, None] == np.arange(self.actions)
            supported |= (rows.probability < CERTAIN)[:, None]
        for own in self.stages:
            expected = self.behavior[own] if rows.probability is None else None
            X = self.inputs[own]
            supported[own] &= ~never_taken(X, rows.action[own], self.actions, expected)
        return supported

    def outcomes(self, rows: Integers, y: Floats) -> Floats:
        """The cross-fitted mean of y for each action, in the rows of a stage and its dropouts."""
        action = self.data.rows.action[rows]
        fit = cross_fit_outcomes(
            self.nuisance, self.inputs[rows], action, self.actions, y, self.folds[rows]
        )
        self.chosen["outcome"].add(name_of(fit.model))
        self._fits.append(fit)
        dropouts = self.dropouts_at(rows)
        if not (self.has_stages and len(dropouts)):
            return fit.predictions
        with few_threads(len(rows)):
            whole = OutcomeFit(fit.model, self.inputs[rows], action, self.actions, y)
            return np.vstack([fit.predictions, whole(self.inputs[dropouts])])

    def queries_of(self, rows: Integers) -> Integers:
        """The query states of a stage: its rows, and then its dropouts."""
        return np.append(rows, self.dropouts_at(rows))

    @cached_property
    def last_outcomes(self) -> Floats:
        """Those of the last stage, which are the same for every policy."""
        rows = self.stages[-1]
        return self.outcomes(rows, self.data.rows.reward[rows])

    @cached_property
    def linear(self) -> LinearFQE:
        self.chosen["outcome"].add("linear in radial basis functions")
        return LinearFQE(self.data, self.queries, self.inputs)

    def unresolved(self) -> float:
        """Ours, "two fits": the confounding that flexible models leave, as a share of what they
        have removed from the estimate by linear ones. Logged probabilities leave none.
        """
        if self.data.rows.probability is not None:
            return 0.0
        return max((fit.unresolved() for fit in self._fits), default=0.0)

    @cached_property
    def by_linear_models(self) -> "CovariateEstimator":
        outcome = "linear" if self.has_stages else None
        return CovariateEstimator(self.data, NuisanceModels(outcome, "linear"))

    @cached_property
    def by_flexible_models(self) -> "CovariateEstimator":
        """In a small log, a curve that confounds may be too faint for boosting to be chosen."""
        is_small = self.has_stages and MIN_ROWS_TO_BOOST <= self.data.episodes < SMALL
        is_boosted = set.union(*self.chosen.values()) == {"boosted"}
        if is_boosted or self.nuisance.are_given or not is_small:
            return self
        return CovariateEstimator(self.data, NuisanceModels("boosted", "boosted"))

    def evaluation(self, policy: BasePolicy | None) -> "CovariateEvaluation":
        if policy is None:
            everywhere = np.ones(len(self.design), bool)
            nothing = np.zeros((len(self.design), self.actions))
            return CovariateEvaluation(self, TargetPolicy(nothing, everywhere, ~everywhere))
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

    def __init__(self, estimator: CovariateEstimator, target: TargetPolicy) -> None:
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

    def v(self, q: Floats, queries: Integers | slice = slice(None)) -> Floats:
        """Σ π(a | s) q(s, a). An action that the log lacks gets the typical return."""
        policy = self.probabilities[queries]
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

    def _value_by(self, estimator: CovariateEstimator, method: str) -> float:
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
