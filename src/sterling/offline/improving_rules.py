"""Policy improvement on covariates: a policy tree, for each stage if they differ."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from sterling.arrays import Array, Flags, Floats, Integers
from sterling.errors import SterlingError
from sterling.models.log import Log
from sterling.offline.nuisance import BehaviorFit, cross_fit_behavior, few_threads
from sterling.offline.on_covariates import CovariateEstimator
from sterling.offline.policy_tree import (
    AS_BEFORE_COLUMN,
    ChosenTree,
    Scores,
    Split,
    Tree,
    choices,
    choose_tree,
    total_and_error,
)
from sterling.offline.targets import finite_actions
from sterling.policies.base import BasePolicy
from sterling.policies.rules import ABOVE, AT_MOST, IS, IS_NOT, Condition, Rule, RulePolicy
from sterling.spaces import Covariates, Labels

_MIN_ROWS_TO_COMPARE = 40
_DIFFERING_ERRORS = 3
"""Ours, for the test of whether the previous action matters."""
_ROUNDS = 2
"""Ours. Rounds of policy iteration, where episodes are long."""


class RuleFinder:
    """`available` gives the flags of the actions that may be taken in a state."""

    def __init__(
        self, estimator: CovariateEstimator, depth: int, available: Callable[[object], Flags] | None
    ) -> None:
        self.estimator = estimator
        self.data = data = estimator.data
        self.depth = depth
        self.available = available
        self.allowed = np.ones((len(data.log), estimator.actions), bool)
        if available is not None:
            states = map(estimator.covariates.decode, data.rows.state)
            self.allowed = np.array(list(map(available, states)))
            if not self.allowed[np.arange(len(data.log)), data.rows.action].any():
                actions = finite_actions(data.log)
                raise SterlingError(
                    f"available allows none of the log's decisions. Its actions: {actions}."
                )

    def policy(self) -> RulePolicy:
        return self._by_stage() if self.estimator.has_stages else self._by_policy_iteration()

    def _scores(self, rows: Integers, y: Floats, q: Floats) -> Scores:
        """Each action's doubly robust score, less y, which is what the logged action got."""
        estimator = self.estimator
        data = self.data
        taken = data.rows.action[rows]
        own = np.arange(len(rows)), taken
        values = _doubly_robust_scores(q, taken, y, estimator.propensities[rows])
        if share := estimator.unresolved():
            # The confounding that is left goes the way of what has been removed.
            linear = estimator.by_linear_models
            q = linear.outcomes(rows, y)[: len(rows)]
            values += share * (
                values - _doubly_robust_scores(q, taken, y, linear.propensities[rows])
            )
        values[~estimator.is_supported[rows]] = min(data.low, y.min())
        gains = np.column_stack([values - y[:, None], np.zeros(len(rows))])
        allowed = self.allowed[rows]
        barred = ~np.column_stack([allowed, allowed[own]])
        X = estimator.design[rows]
        return Scores(X, gains, barred, taken, data.cluster[rows], estimator.folds[rows])

    def _backward(self, is_relevant: Flags) -> list[tuple[Scores, ChosenTree]]:
        """Backward induction, from the last stage. Trees are chosen on the relevant rows.

        Each stage sees its outcome as the later rules would make it: the logged outcome less the
        regrets of the later actions (Murphy 2003). A dropout's is the model's.
        """
        data = self.data
        estimator = self.estimator
        outcome = np.zeros(len(estimator.design))
        found = []
        for rows in reversed(estimator.stages):
            later = np.where(data.rows.terminated[rows], 0.0, outcome[estimator.queries.next[rows]])
            y = data.rows.reward[rows] + data.discount * later
            q = estimator.outcomes(rows, y)
            scores = self._scores(rows, y, q[: len(rows)]).at(np.flatnonzero(is_relevant[rows]))
            chosen = choose_tree(scores, self.depth)
            queries = estimator.queries_of(rows)
            taken = estimator.taken[queries]
            advised = choices(chosen.tree, estimator.design[queries])
            advised = np.where(advised == AS_BEFORE_COLUMN, taken, advised)
            outcome[queries] = q[np.arange(len(queries)), advised]
            outcome[rows] += y - q[np.arange(len(rows)), taken[: len(rows)]]
            found.append((scores, chosen))
        return found

    def _relevant_rows(self, found: list[tuple[Scores, ChosenTree]]) -> Flags:
        """Where the previous action changes what is best, only rows that obey the rules matter."""
        is_relevant = np.ones(len(self.data.log), bool)
        in_order = found[::-1]
        stages = zip(self.estimator.stages[1:], in_order[1:], in_order, strict=False)
        for rows, (scores, _), (_, previous) in stages:
            advised = choices(previous.tree, self.estimator.design[rows - 1])
            follows = (advised == AS_BEFORE_COLUMN) | (advised == self.data.rows.action[rows - 1])
            if _differ(scores.gains[follows], scores.gains[~follows]):
                is_relevant[rows] = follows
        return is_relevant

    def _by_stage(self) -> RulePolicy:
        found = self._backward(np.ones(len(self.data.log), bool))
        is_relevant = self._relevant_rows(found)
        if not is_relevant.all():
            found = self._backward(is_relevant)
        by_step = [chosen.tree for _, chosen in reversed(found)]
        if len(set(by_step)) == 1:
            return self._policy_of({None: by_step[0]})

        # One tree for all the stages is preferred, unless it loses over a standard error.
        scores = Scores._make(map(np.concatenate, zip(*(one for one, _ in found), strict=True)))
        pooled = choose_tree(scores, self.depth)
        staged_gains = np.concatenate([chosen.held_out_gains for _, chosen in found])
        loss, error, _ = total_and_error(staged_gains - pooled.held_out_gains, scores.cluster)
        return self._policy_of({None: pooled.tree} if loss <= error else dict(enumerate(by_step)))

    def _by_policy_iteration(self) -> RulePolicy:
        data = self.data
        rows = np.arange(len(data.log))
        policy = self._policy_of({None: AS_BEFORE_COLUMN})
        for _ in range(_ROUNDS):
            following = self.estimator.evaluation(policy).fitted.following
            y = data.rows.reward + data.discount * following
            scores = self._scores(rows, y, self.estimator.outcomes(rows, y))
            improved = self._policy_of({None: choose_tree(scores, self.depth).tree})
            if improved.rules == policy.rules:
                break
            policy = improved
        return policy

    def _policy_of(self, trees: dict[int | None, Tree]) -> RulePolicy:
        covariates = self.estimator.covariates
        rules = [
            Rule(conditions, action, step)
            for step, tree in trees.items()
            for conditions, action in _leaves(tree, covariates, ())
        ]
        actions = finite_actions(self.data.log)
        return RulePolicy(tuple(rules), actions, covariates, available=self.available)


def _differ(one: Floats, other: Floats) -> bool:
    """Whether two sets of rows surely differ in the mean of any column."""
    if min(len(one), len(other)) < _MIN_ROWS_TO_COMPARE:
        return False
    error = np.sqrt(one.var(axis=0) / len(one) + other.var(axis=0) / len(other))
    return bool((np.abs(one.mean(axis=0) - other.mean(axis=0)) > _DIFFERING_ERRORS * error).any())


def _doubly_robust_scores(q: Floats, taken: Integers, y: Floats, propensities: Floats) -> Floats:
    """Γ(a) = q̂(a) + 1{A = a} (y − q̂(A)) / b(A)"""
    own = np.arange(len(y)), taken
    scores = q.copy()
    scores[own] += (y - q[own]) / propensities
    return scores


def _leaves(
    tree: Tree, covariates: Covariates, path: tuple[Condition, ...]
) -> Iterator[tuple[tuple[Condition, ...], int]]:
    """The conditions and the action of each leaf."""
    if not isinstance(tree, Split):
        yield path, tree
        return
    for condition, subtree in zip(_sides(tree, covariates), tree[2:], strict=True):
        kept = [earlier for earlier in path if not _implies(condition, earlier)]
        yield from _leaves(subtree, covariates, _in_reading_order((*kept, condition)))


def _in_reading_order(conditions: tuple[Condition, ...]) -> tuple[Condition, ...]:
    """The two ends of a range stand together, with the lower first."""
    names = [condition.covariate for condition in conditions]
    return tuple(sorted(conditions, key=lambda c: (names.index(c.covariate), c.test != ABOVE)))


def _sides(split: Split, covariates: Covariates) -> tuple[Condition, Condition]:
    """The conditions at most and above a split's threshold, in the user's terms."""
    name, level = covariates.design_columns[split.column]
    column = covariates.columns[covariates.names.index(name)]
    if column.kind == "boolean":
        return Condition(name, IS, False), Condition(name, IS, True)
    if level is None:
        value = int(split.threshold) if split.threshold.is_integer() else split.threshold
        return Condition(name, AT_MOST, value), Condition(name, ABOVE, value)
    if len(column.levels) == 2:
        other = column.levels[1 - column.levels.index(level)]
        return Condition(name, IS, other), Condition(name, IS, level)
    return Condition(name, IS_NOT, level), Condition(name, IS, level)


def _implies(later: Condition, earlier: Condition) -> bool:
    """A later condition on a path lies within the earlier ones."""
    if later.covariate != earlier.covariate:
        return False
    return later.test == IS or later.test == earlier.test != IS_NOT


@dataclass(frozen=True)
class _FittedBehavior:
    covariates: Covariates
    fit: BehaviorFit

    def __call__(self, flat: Floats, step: int | None) -> Floats:
        inputs = np.append(self.covariates.design(flat[None]), step or 0)
        with few_threads(1):
            return self.fit(inputs[None])[0]


@dataclass(frozen=True)
class _GivenBehavior:
    covariates: Covariates
    actions: Labels
    policy: BasePolicy

    def __call__(self, flat: Floats, step: int | None) -> Floats:
        everything = np.ones(len(self.actions), bool)
        observation = self.covariates.decode(flat)
        return self.policy.probabilities_over(self.actions, observation, everything, step)


def with_behavior(
    policy: RulePolicy, estimator: CovariateEstimator, given: BasePolicy | None
) -> RulePolicy:
    """The rules, with a way to act as before: the given behavior, or else a clone of it."""
    covariates = estimator.covariates
    if given is not None:
        return replace(policy, behavior=_GivenBehavior(covariates, policy.actions, given))
    data = estimator.data
    action = data.rows.action
    step = data.step if policy.depends_on_step else np.zeros(len(action))
    X = np.column_stack([estimator.design[: len(action)], step]).astype(float)
    logged = data.rows.probability
    by_action = np.zeros(estimator.actions)
    if logged is not None:
        by_action[action] = logged
    if logged is not None and np.allclose(by_action[action], logged):
        fit = BehaviorFit("constant", X, action, estimator.actions)
        fit.frequencies = by_action / by_action.sum()
    else:
        models = estimator.nuisance
        model = models.behavior
        if model is None:
            model = cross_fit_behavior(
                models, X, action, estimator.actions, estimator.folds // 2
            ).model
        with few_threads(len(X)):
            fit = BehaviorFit(model, X, action, estimator.actions)
    return replace(policy, behavior=_FittedBehavior(covariates, fit))


def changes_by_rule(policy: RulePolicy, log: Log, step: Integers) -> tuple[float, dict[str, Array]]:
    """The share of the decisions that change, and a row for each action of each rule that does."""
    assert policy.states is not None
    deciding = np.full(len(log), -1)
    for t in np.unique(step).tolist() if policy.depends_on_step else [None]:
        rows = slice(None) if t is None else step == t
        deciding[rows] = policy._rules_that_decide(policy.states.table(log.rows.state[rows]), t)
    count = len(policy.actions)
    advised = np.array([*(rule.action for rule in policy.rules), -1])
    logged = np.zeros((len(advised), count))
    np.add.at(logged, (deciding, log.rows.action), 1)
    visits = logged.sum(axis=1)
    improved = advised[:, None] == np.arange(count)
    is_changed = advised >= 0
    changed = float((logged * ~improved)[is_changed].sum() / len(log))
    rule, action = np.nonzero(is_changed[:, None] & ((logged > 0) | improved))
    return changed, {
        "rule": np.array([policy.rules[i].whom() for i in rule], object),
        "action": policy.actions.take(action),
        "visits": visits[rule].astype(int),
        "logged": logged[rule, action] / np.maximum(visits[rule], 1),
        "improved": improved[rule, action].astype(float),
    }
