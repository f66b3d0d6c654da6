"""Behavior cloning: the logged behavior as a table, for the states that `improve` leaves alone.

A clone that is made from a sample is as often a little worse as a little better. So it is tilted,
by no more than its own sampling error, toward the actions that did better. This "leaning copy" is
ours.
"""

import numpy as np

from sterling.arrays import Flags, Floats
from sterling.offline.empirical_mdp import EmpiricalMDP
from sterling.offline.logged_data import CERTAIN

_MAX_STANDARD_ERRORS = 2.0
"""Ours. The tilt moves no probability by more than this."""

_EXTRA_SHRINKAGE = 2.0
"""Ours, from logs of ICU-Sepsis. Noise in a copy does more harm than a pull to the usual does."""

THIN = 10
"""Ours. A state with fewer visits may not have shown all that is done in it."""

# These are ours, and `shared_actions` describes them.
_MIN_REVISITS = 10
_MIN_LACKING_SHARE = 0.2
_MAX_CLOSED_SHARE = 0.2
_CLOSED_BY_CHANCE = 2

_PRIOR_WEIGHTS = np.geomspace(0.01, 100, 13)


def normalized(weights: Floats) -> Floats:
    """Each row scaled to sum to 1. A row of zeros stays as it is."""
    return weights / np.maximum(weights.sum(axis=-1, keepdims=True), 1e-300)


def shared_actions(model: EmpiricalMDP) -> Flags:
    """The actions that each state may borrow from others, where the log shows that they share them.

    This test is ours. A state is closed if it has shown all that it does, and yet lacks actions
    that are common elsewhere. If few are closed, a state may borrow any action seen beside its own.
    """
    n = model.counts
    is_seen = n > 0
    visits = n.sum(axis=1)
    # A state with no action that was seen just once has few more to show (Good 1953).
    is_judged = visits >= 2 * THIN
    has_shown_all = is_judged & ~(n == 1).any(axis=1)
    if (logged := model.logged_probabilities()) is not None:
        has_shown_all = logged.sum(axis=1) > CERTAIN
        is_judged = has_shown_all | (visits >= THIN)
    is_closed = has_shown_all & (~is_seen @ normalized(n.sum(axis=0)) > _MIN_LACKING_SHARE)
    revisits = visits.sum() - np.count_nonzero(visits)
    most_closed = min(
        _MAX_CLOSED_SHARE * is_judged.sum() + _CLOSED_BY_CHANCE, (visits > 0).sum() / 10
    )
    if revisits < _MIN_REVISITS or is_closed.sum() > most_closed:
        return np.zeros(n.shape, bool)
    are_companions = is_seen.T.astype(float) @ is_seen > 0
    borrowed = is_seen.astype(float) @ are_companions > 0
    borrowed[visits == 0] = are_companions.any(axis=0) & _are_linked(are_companions)
    return borrowed & (borrowed.sum(axis=1, keepdims=True) > 1)


def _are_linked(are_companions: Flags) -> bool:
    """Whether the actions that were seen beside any other all hang together."""
    from scipy.sparse.csgraph import connected_components

    has_any = are_companions.sum(axis=0) > 1
    return bool(connected_components(are_companions[np.ix_(has_any, has_any)])[0] == 1)


def clone_behavior(model: EmpiricalMDP, available: Flags, may_borrow: Flags) -> Floats:
    """Each action's probability in each state.

    What the log leaves open is shared out as the log chooses overall, among the actions that a
    state `may_borrow`. A state that it never shows has nothing else to go by.
    """
    n = model.counts
    n_available = n * available
    is_unseen = ~n_available.any(axis=1, keepdims=True)
    overall = normalized((n.sum(axis=0) + 1e-9) * (available & (may_borrow | is_unseen)))

    logged = model.logged_probabilities()
    if logged is None:
        clone = n_available + _EXTRA_SHRINKAGE * _prior_weight(n_available, overall) * overall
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
    """The change in each log probability, within the relative error of the action's frequency."""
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
