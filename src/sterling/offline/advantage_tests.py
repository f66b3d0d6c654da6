"""Tests of which actions are surely better or worse, with the false discovery rate controlled.

A state with a better action takes it, and any other only drops its worse actions.
"""

from typing import NamedTuple

import numpy as np

from sterling.arrays import Flags, Floats
from sterling.offline.behavior_cloning import normalized
from sterling.offline.empirical_mdp import EmpiricalMDP, PolicyFit
from sterling.offline.linear_fqe import RARE, LinearFQE
from sterling.offline.rbf_features import RBFFeatures

# All these are ours.
_FALSE_DISCOVERY_RATE = 0.1
_MAX_ROUNDS = 12
_MIN_ROWS_TO_ADOPT = 5
_BORROWED_ROWS = 3
_MIN_THRESHOLD_ON_FEATURES = 2.0


def benjamini_hochberg_threshold(z_scores: Floats) -> float:
    """The least |z| that counts as a discovery, by two-sided tests (Benjamini and Hochberg 1995).

    SciPy's `false_discovery_control` finds the same discoveries, but is slow to import.
    """
    from scipy.special import ndtri

    ranked = np.sort(np.abs(z_scores))[::-1]
    levels = _FALSE_DISCOVERY_RATE * np.arange(1, len(ranked) + 1) / max(len(ranked), 1)
    needed = -ndtri(levels / 2)
    return float(needed[ranked >= needed].min(initial=np.inf))


def actions_to_keep(model: EmpiricalMDP, available: Flags) -> Flags:
    """Policy iteration that changes only what a test supports. Shaped (S, A).

    A state of which nothing is known keeps all its available actions.
    """
    data = model.data
    n = model.counts
    tried = (n > 0) & available
    tested = tried & (tried.sum(axis=1, keepdims=True) > 1)
    kept = available.copy()
    for _ in range(_MAX_ROUNDS):
        policy = normalized(n * kept)
        fit = model.fit(policy)
        v = fit.values(data.typical_return)
        q = model.q(v, n)
        advantage = np.where(tested, q - (policy * q).sum(axis=1, keepdims=True), 0.0)
        error = _advantage_errors(model, policy, fit, model.td_errors(v, q))
        threshold = benjamini_hochberg_threshold((advantage / error)[tested & (policy < 1)])

        sure_gain = np.where(n >= _MIN_ROWS_TO_ADOPT, advantage - threshold * error, 0)
        has_better = sure_gain.max(axis=1, keepdims=True) > 0
        only_best = np.eye(n.shape[1], dtype=bool)[sure_gain.argmax(axis=1)]
        is_worse = advantage < -threshold * error
        improved = np.where(has_better, only_best, kept & ~is_worse)
        if (improved == kept).all():
            break
        kept = improved
    return kept


def _advantage_errors(
    model: EmpiricalMDP, policy: Floats, fit: PolicyFit, td_errors: Floats
) -> Floats:
    """The standard error of each pair's advantage."""
    data = model.data
    n = model.counts
    span = data.high - data.low
    td_errors = model.weighted(td_errors)
    squares = np.bincount(model.pair[model.outcome], td_errors**2, n.size).reshape(n.shape)

    # Few rows show little spread, so each pair is lent some usual rows, and the rarest one.
    usual = squares.sum() / max((n[n > 0] - 1).sum(), 1)
    rarest = np.abs(td_errors).max() ** 2
    row_variance = (squares + _BORROWED_ROWS * usual + rarest) / (n + _BORROWED_ROWS - 1)
    q_variance = row_variance / np.maximum(n, 1)

    # The next states' values are uncertain too, to first order.
    v_variance = (policy**2 * q_variance).sum(axis=1) + (fit.unsupported * span) ** 2
    next_variance = np.append(v_variance, 0)[model.next_state]
    inherited = model.by_pair(model.totals.times**2 * next_variance)
    q_variance += data.discount**2 * inherited / np.maximum(n, 1) ** 2

    shares = policy**2 * q_variance
    of_other_actions = np.maximum(shares.sum(axis=1, keepdims=True) - shares, 0)
    return np.sqrt((1 - policy) ** 2 * q_variance + of_other_actions) + 1e-9 * span + 1e-300


class LinearAdvantageTest(NamedTuple):
    """The test on continuous states, by linear models of the behavior and of its values."""

    features: RBFFeatures
    behavior_weights: Floats
    q_weights: Floats
    covariances: Floats
    """Of the weights of each action."""
    threshold: float

    @classmethod
    def of(cls, model: LinearFQE) -> "LinearAdvantageTest":
        q_weights, inverse_grams = model.fit(model.behavior, model.sample)
        _, td_errors = model.evaluate(model.behavior, model.sample)
        covariances = inverse_grams * (td_errors**2).mean()
        test = cls(model.features, model.behavior_weights, q_weights, covariances, np.inf)
        z_scores = test.z_scores(model.features.of(model.data.rows.state[model.sample]))
        threshold = benjamini_hochberg_threshold(z_scores[np.isfinite(z_scores)])
        return test._replace(threshold=max(threshold, _MIN_THRESHOLD_ON_FEATURES))

    def behavior(self, X: Floats) -> Floats:
        """Each action's estimated probability, for each row of features."""
        from scipy.special import softmax

        return softmax(X @ self.behavior_weights, axis=1)

    def z_scores(self, X: Floats) -> Floats:
        """Each action's advantage in standard errors, or -inf if the behavior seldom takes it."""
        behavior = self.behavior(X)
        q = X @ self.q_weights
        advantage = q - (behavior * q).sum(axis=1, keepdims=True)
        q_variance = ((X @ self.covariances) * X).sum(axis=2).T
        v_variance = (behavior**2 * q_variance).sum(axis=1, keepdims=True)
        variance = (1 - 2 * behavior) * q_variance + v_variance
        is_supported = behavior >= 2 * RARE / q.shape[1]
        return np.where(is_supported, advantage / np.sqrt(np.maximum(variance, 1e-300)), -np.inf)

    def improved(self, X: Floats) -> Floats:
        """The behavior, except where one action is surely better."""
        z_scores = self.z_scores(X)
        has_better = z_scores.max(axis=1, keepdims=True) > self.threshold
        only_best = np.eye(z_scores.shape[1])[z_scores.argmax(axis=1)]
        return np.where(has_better, only_best, self.behavior(X))
