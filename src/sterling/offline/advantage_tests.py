"""Tests of which actions are surely better or worse, with the false discovery rate controlled.

A state with a better action takes it, and any other only drops its worse actions.
"""

import numpy as np

from sterling.arrays import Flags, Floats, Integers
from sterling.offline.behavior_cloning import normalized
from sterling.offline.empirical_mdp import EmpiricalMDP, PolicyFit

# All these are ours.
_FALSE_DISCOVERY_RATE = 0.1
_MAX_ROUNDS = 12
_MIN_ROWS_TO_ADOPT = 5
_BORROWED_ROWS = 3


def benjamini_hochberg_threshold(z_scores: Floats) -> float:
    """The least |z| that counts as a discovery, by two-sided tests (Benjamini and Hochberg 1995).

    SciPy's `false_discovery_control` finds the same discoveries, but is slow to import.
    """
    from scipy.special import ndtri

    ranked = np.sort(np.abs(z_scores))[::-1]
    levels = _FALSE_DISCOVERY_RATE * np.arange(1, len(ranked) + 1) / max(len(ranked), 1)
    needed = -ndtri(levels / 2)
    return float(needed[ranked >= needed].min(initial=np.inf))


def actions_to_keep(model: EmpiricalMDP, group: Integers, available: Flags) -> Flags:
    """Policy iteration that changes only what a test supports.

    Each round tests the actions afresh against the behavior's own choice, with the later decisions
    as the last round left them. A change stands for as long as it seems to pay, and is then undone.

    The model's states of one `group` must act alike, since the policy cannot tell them apart. The
    result and `available` have a row for each group. One of which nothing is known keeps all its
    available actions.
    """
    data = model.data
    tried = (model.counts > 0) & available[group]
    compared = tried & (tried.sum(axis=1, keepdims=True) > 1)

    def by_group(of_states: Floats) -> Floats:
        sums = np.zeros(available.shape)
        np.add.at(sums, group, of_states)
        return sums

    n = by_group(model.counts)
    behavior = normalized(model.counts * available[group])
    is_tested = by_group(compared.astype(float)) > 0
    kept = available.copy()
    for _ in range(_MAX_ROUNDS):
        policy = normalized(model.counts * kept[group])
        fit = model.fit(policy)
        v = fit.values(data.typical_return)
        q = model.q(v, model.counts)
        errors = _advantage_errors(model, behavior, policy, fit, model.td_errors(v, q))
        # Within a group, states count as often as the policy meets them, or else as the log did.
        visits = (fit.visits + 1e-9 * model.counts.sum(axis=1))[:, None] * compared
        weight = visits / np.maximum(by_group(visits), 1e-300)[group]
        advantage = by_group(weight * (q - (behavior * q).sum(axis=1, keepdims=True)))
        error = np.sqrt(by_group((weight * errors) ** 2)) + 1e-300
        threshold = benjamini_hochberg_threshold((advantage / error)[is_tested])

        sure_gain = np.where(n >= _MIN_ROWS_TO_ADOPT, advantage - threshold * error, 0)
        has_better = sure_gain.max(axis=1, keepdims=True) > 0
        only_best = np.eye(n.shape[1], dtype=bool)[sure_gain.argmax(axis=1)]
        is_worse = advantage < -threshold * error
        still_pays = (normalized(n * kept) * advantage).sum(axis=1, keepdims=True) > 0
        standing = np.where(still_pays, kept, available)
        improved = np.where(has_better, only_best, standing & ~is_worse)
        if (improved == kept).all():
            break
        kept = improved
    return kept


def _advantage_errors(
    model: EmpiricalMDP, behavior: Floats, policy: Floats, fit: PolicyFit, td_errors: Floats
) -> Floats:
    """The standard error of each pair's advantage over the behavior, if `policy` follows."""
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

    shares = behavior**2 * q_variance
    of_other_actions = np.maximum(shares.sum(axis=1, keepdims=True) - shares, 0)
    return np.sqrt((1 - behavior) ** 2 * q_variance + of_other_actions) + 1e-9 * span + 1e-300
