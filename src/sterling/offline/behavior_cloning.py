"""Behavior cloning: the logged behavior as a table, for the states that `improve` leaves alone.

A clone that is made from a sample is as often a little worse as a little better. So it is tilted,
by no more than its own sampling error, toward the actions that did better.
"""

import numpy as np

from sterling.arrays import Flags, Floats
from sterling.offline.empirical_mdp import EmpiricalMDP

_MAX_STANDARD_ERRORS = 2.0
"""Ours. The tilt moves no probability by more than this."""

_PRIOR_WEIGHTS = np.geomspace(0.01, 100, 13)


def normalized(weights: Floats) -> Floats:
    """Each row scaled to sum to 1. A row of zeros stays as it is."""
    return weights / np.maximum(weights.sum(axis=1, keepdims=True), 1e-300)


def clone_behavior(model: EmpiricalMDP, available: Flags, availability_known: bool) -> Floats:
    """Each action's probability in each state.

    What the log leaves open is shared out as the log chooses overall. Unless `availability_known`,
    that is done only in the states that it never shows.
    """
    n = model.counts
    n_available = n * available
    is_unseen = ~n_available.any(axis=1, keepdims=True)
    may_borrow = available if availability_known else available & is_unseen
    overall = normalized((n.sum(axis=0) + 1e-9) * may_borrow)

    logged = _logged_probabilities(model)
    if logged is None:
        clone = n_available + _prior_weight(n_available, overall) * overall
        unaccounted = np.ones(is_unseen.shape)
    else:
        unaccounted = np.where(is_unseen, 1, 1 - logged.sum(axis=1, keepdims=True))
        unaccounted[unaccounted <= 1e-6] = 0
        clone = logged * available + unaccounted * normalized(overall * (n == 0))
    clone = normalized(clone)

    move = normalized(clone * np.exp(_tilt(model))) - clone
    standard_error = np.sqrt(clone * (1 - clone) / np.maximum(n.sum(axis=1, keepdims=True), 1))
    max_move = np.minimum(_MAX_STANDARD_ERRORS * standard_error, unaccounted)
    allowed_share = np.where(np.abs(move) > 1e-12, max_move / np.maximum(np.abs(move), 1e-300), 1)
    return clone + move * allowed_share.min(axis=1, initial=1, keepdims=True)


def _logged_probabilities(model: EmpiricalMDP) -> Floats | None:
    """Shaped (S, A), if they were logged and depend on the state alone."""
    rows = model.data.rows
    if rows.probability is None or model.is_confounded:
        return None
    logged = np.zeros(model.shape)
    logged[rows.state, rows.action] = rows.probability
    return logged if (logged.sum(axis=1) < 1.001).all() else None


def _prior_weight(n: Floats, overall: Floats) -> float:
    """How many visits the overall choice is worth: the Dirichlet prior of empirical Bayes."""
    from scipy.special import gammaln

    seen = (n > 0) & (overall > 0)
    visits = (n * (overall > 0)).sum(axis=1)

    def log_likelihood(weight: float) -> float:
        prior = weight * overall[seen]
        of_pairs = gammaln(prior + n[seen]) - gammaln(prior)
        of_states = gammaln(weight + visits) - gammaln(weight)
        return of_pairs.sum() - of_states.sum()

    return max(_PRIOR_WEIGHTS, key=log_likelihood)


def _tilt(model: EmpiricalMDP) -> Floats:
    """Each advantage in its standard errors, times the relative error of the action's frequency."""
    n = model.counts
    v = model.fit(model.behavior).values(model.data.typical_return)
    q = model.q(v, n)
    advantage = np.where(n > 0, q - v[:, None], 0.0)
    # An advantage is part of the spread of a state's outcomes, which single visits cannot show.
    squares = (model.td_errors(v, q) ** 2).sum() + (n * advantage**2).sum()
    degrees_of_freedom = max(n.sum() - n.any(axis=1).sum(), 1)
    spread = np.sqrt(squares / degrees_of_freedom)
    spread += 1e-9 * np.abs(v).max() + 1e-300
    limit = _MAX_STANDARD_ERRORS / np.sqrt(np.maximum(n, 1))
    return np.clip(advantage / spread, -limit, limit)
