"""The models of a log of covariates that all policies share: behavior, outcomes and dropouts."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from sterling.arrays import Flags, Floats, Integers
from sterling.offline.dropouts import near_rows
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
from sterling.offline.targets import QueryStates, finite_actions
from sterling.spaces import Covariates, Vector
from sterling.spaces.covariates import MOST_INDICATORS

# All these are ours.
_MAX_STAGES = 20
"""Episodes that all end within so many steps get a model for each step."""
_MIN_LEVEL_ROWS = 5
_RARE = 0.04
"""An action is unsupported where its estimated probability is under this share of an even one."""


class CovariateModels:
    """They see the covariates and the previous action, which the state may hide."""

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
    def by_linear_models(self) -> "CovariateModels":
        outcome = "linear" if self.has_stages else None
        return CovariateModels(self.data, NuisanceModels(outcome, "linear"))

    @cached_property
    def by_flexible_models(self) -> "CovariateModels":
        """In a small log, a curve that confounds may be too faint for boosting to be chosen."""
        is_small = self.has_stages and MIN_ROWS_TO_BOOST <= self.data.episodes < SMALL
        is_boosted = set.union(*self.chosen.values()) == {"boosted"}
        if is_boosted or self.nuisance.are_given or not is_small:
            return self
        return CovariateModels(self.data, NuisanceModels("boosted", "boosted"))
