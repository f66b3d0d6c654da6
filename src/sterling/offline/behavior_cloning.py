"""The logged behavior as a table, for the states in which `improve` has nothing to change.

A copy that is made from a sample is as often a little worse as a little better. So it leans, by no
more than its own sampling error, toward the actions that did better.
"""

import numpy as np

from sterling.arrays import Flags, Floats
from sterling.offline.empirical_mdp import EmpiricalMDP
from sterling.offline.improving import rescaled

_MOST_ERRORS = 2.0


def copy_of_behavior(model: EmpiricalMDP, allowed: Flags, known: bool) -> Floats:
    """What the log leaves open goes to `known` available actions, as the log overall chooses."""
    n = model.counts
    unseen = ~(n * allowed).any(axis=1, keepdims=True)
    overall = rescaled((n.sum(axis=0) + 1e-9) * allowed * (known | unseen))
    logged = _logged(model)
    if logged is None:
        usual = n * allowed + _prior_weight(n * allowed, overall) * overall
        left = np.ones(unseen.shape)
    else:
        left = np.where(unseen, 1, 1 - logged.sum(axis=1, keepdims=True))
        left = left * (left > 1e-6)
        usual = logged * allowed + left * rescaled(overall * (n == 0))
    usual = rescaled(usual)
    move = rescaled(usual * np.exp(_leaning(model))) - usual
    error = np.sqrt(usual * (1 - usual) / np.maximum(n.sum(axis=1, keepdims=True), 1))
    room = np.minimum(_MOST_ERRORS * error, left) / np.maximum(np.abs(move), 1e-300)
    return usual + move * np.where(np.abs(move) > 1e-12, room, 1).min(axis=1, initial=1)[:, None]


def _logged(model: EmpiricalMDP) -> Floats | None:
    """The logged probabilities, where they depend on the state alone."""
    rows = model.evidence.rows
    if rows.probability is None or model.is_confounded:
        return None
    logged = np.zeros(model.shape)
    logged[rows.state, rows.action] = rows.probability
    return logged if (logged.sum(axis=1) < 1.001).all() else None


def _prior_weight(n: Floats, overall: Floats) -> float:
    """How many visits the overall choice is worth in a state: the likeliest Dirichlet prior."""
    from scipy.special import gammaln

    seen, visits = (n > 0) & (overall > 0), (n * (overall > 0)).sum(axis=1)

    def likelihood(weight: float) -> float:
        prior = weight * overall[seen]
        pairs = gammaln(prior + n[seen]) - gammaln(prior)
        return pairs.sum() - (gammaln(weight + visits) - gammaln(weight)).sum()

    return max(np.geomspace(0.01, 100, 13), key=likelihood)


def _leaning(model: EmpiricalMDP) -> Floats:
    """Each advantage in its standard errors, times the relative error of the action's frequency."""
    n, fit = model.counts, model.fit(model.behavior)
    v = fit.known + fit.lacking * model.evidence.typical
    q = model.q(v, n)
    advantage = (q - v[:, None]) * (n > 0)
    # An advantage is part of the spread of a state's outcomes, which single visits cannot show.
    squares = (model.errors(v, q) ** 2).sum() + (n * advantage**2).sum()
    spread = np.sqrt(squares / max(n.sum() - n.any(axis=1).sum(), 1))
    spread += 1e-9 * np.abs(v).max() + 1e-300
    most = _MOST_ERRORS / np.sqrt(np.maximum(n, 1))
    return np.clip(advantage / spread, -most, most)
