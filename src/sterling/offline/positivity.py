"""Regions of the covariates in which an action was never taken, as under a contraindication.

A smooth model of the behavior blurs their edges, and logged probabilities say nothing of actions
that were not taken. So a tree looks for them, as in the PoRT algorithm (Danelian and others 2023).
"""

import numpy as np

from sterling.arrays import Flags, Floats, Integers

# All these are ours.
_DEPTH = 3
_MAX_ROWS = 20_000
_MISSED_BY_MODEL = 10
_MISSED_BY_RATE = 15
"""A region counts if a model of the behavior, or else the action's overall rate, expects so many
rows of the action there.
"""


def never_taken(X: Floats, action: Integers, actions: int, expected: Floats | None) -> Flags:
    """For each row and action. `expected` has a model's probabilities, if none were logged."""
    from sklearn.tree import DecisionTreeClassifier

    X = X.astype(np.float32)
    sample = slice(None, None, 1 + len(X) // _MAX_ROWS)
    found = np.zeros((len(X), actions), bool)
    for a in range(actions):
        taken = action == a
        rate = float(taken.mean())
        if rate == 0:
            found[:, a] = True
        if (1 - rate) * rate * len(X) < _MISSED_BY_MODEL:
            continue
        fewest = int(np.ceil(_MISSED_BY_MODEL / rate))
        tree = DecisionTreeClassifier(
            criterion="entropy", max_depth=_DEPTH, min_samples_leaf=fewest, random_state=0
        )
        leaf = tree.fit(X[sample], taken[sample]).apply(X)
        is_large = rate * np.bincount(leaf) >= _MISSED_BY_RATE
        if expected is not None:
            is_large = rate * np.bincount(leaf) >= 2 * _MISSED_BY_RATE
            is_large |= np.bincount(leaf, expected[:, a]) >= _MISSED_BY_MODEL
        found[:, a] = (is_large & (np.bincount(leaf, taken) == 0))[leaf]
    return found
