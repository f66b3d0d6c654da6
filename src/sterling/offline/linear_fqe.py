"""Linear fitted Q evaluation (FQE), for covariates in episodes that are long or were cut off.

Its fixed point is solved for at once, which is LSTDQ (Lagoudakis and Parr 2003).
"""

from typing import NamedTuple

import numpy as np

from sterling.arrays import Floats, Integers
from sterling.offline.logged_data import LoggedData
from sterling.offline.rbf_features import RBFFeatures
from sterling.offline.targets import QueryStates, finite_actions

# All these are ours.
_MAX_FITTED_ROWS = 200_000
_MAX_TREE_ROWS = 15_000
_RIDGE = 0.1


class _System(NamedTuple):
    """A θ = b, with a block of θ for each action."""

    A: Floats
    b: Floats


class LinearFQE:
    """`inputs` has a row for each query state. Without `is_flexible`, q is linear in them."""

    def __init__(
        self, data: LoggedData, queries: QueryStates, inputs: Floats, is_flexible: bool = True
    ) -> None:
        self.data = data
        self.queries = queries
        self.inputs = inputs
        self.actions = len(finite_actions(data.log))
        shuffled = np.random.default_rng(data.seed).permutation(len(data.log))
        self.sample = np.sort(shuffled[:_MAX_FITTED_ROWS])
        """The rows that are fitted."""
        self.features = RBFFeatures.around(inputs[self.sample], self.actions)
        if is_flexible:
            rows = shuffled[:_MAX_TREE_ROWS]
            targets = data.rows.reward[rows], data.returns_to_go[rows]
            self.features = self.features.with_trees(inputs[rows], *targets)
        else:
            self.features = self.features._replace(centers=self.features.centers[:0])

    def _system(self, policy: Floats, rows: Integers) -> _System:
        """The values are measured from the typical return, which an action never seen keeps."""
        data = self.data
        size = self.features.of(self.inputs[:1]).shape[1]
        A = np.zeros((self.actions, size, self.actions, size))
        b = np.zeros((self.actions, size))
        for action in range(self.actions):
            own = rows[data.rows.action[rows] == action]
            following = self.queries.next[own]
            X = self.features.of(self.inputs[own])
            next_X = self.features.of(self.inputs[following])
            discounts = np.where(data.rows.terminated[own], 0.0, data.discount)
            next_policy = discounts[:, None] * policy[following]
            b[action] = X.T @ (data.rows.reward[own] + (discounts - 1) * data.typical_return)
            A[action, :, action] = X.T @ X + _RIDGE * np.eye(size)
            for next_action in np.flatnonzero(next_policy.any(axis=0)):
                A[action, :, next_action] -= (X.T * next_policy[:, next_action]) @ next_X
        return _System(A.reshape(b.size, -1), b.ravel())

    def _linear(self, weights: Floats) -> Floats:
        """φ(s) · θ_a, for each query state and action."""
        by_action = weights.reshape(self.actions, -1).T
        return self.features.apply(self.inputs, lambda X: X @ by_action)

    def q(self, policy: Floats, rows: Integers) -> Floats:
        """At the query states, by a fit to some rows."""
        weights = np.linalg.solve(*self._system(policy, rows))
        return self.data.typical_return + self._linear(weights)

    def row_weights(self, policy: Floats) -> Floats:
        """How much each row's δ moves the fitted value of the start: φ₀ᵀ A⁻¹ φ(S, A)."""
        data = self.data
        starts = data.first_rows[:_MAX_FITTED_ROWS]
        start_features = policy[starts].T @ self.features.of(self.inputs[starts]) / len(starts)
        dual = np.linalg.solve(self._system(policy, self.sample).A.T, start_features.ravel())
        weights = np.zeros(len(data.log))
        weights[self.sample] = self._linear(dual)[self.sample, data.rows.action[self.sample]]
        return weights
