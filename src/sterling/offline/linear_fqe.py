"""On continuous states: linear fitted Q evaluation (FQE), and a softmax model of the behavior."""

from functools import cached_property

import numpy as np

from sterling.arrays import Floats, Integers
from sterling.offline.logged_data import LoggedData
from sterling.offline.rbf_features import RBFFeatures
from sterling.offline.targets import QueryStates

# All these are ours.
_MAX_FITTED_ROWS = 40_000
_MAX_TREE_ROWS = 15_000
_RIDGE = 0.1
_BEHAVIOR_ITERATIONS = 60
RARE = 0.1
"""An action is unsupported where the behavior gives it less than this share of an even chance."""


class LinearFQE:
    def __init__(
        self, data: LoggedData, queries: QueryStates, action_count: int, trees: bool
    ) -> None:
        self.data = data
        self.queries = queries
        self.action_count = action_count
        shuffled = np.random.default_rng(0).permutation(len(data.log))
        self.sample = np.sort(shuffled[:_MAX_FITTED_ROWS])
        """The rows that are fitted."""
        self.features = RBFFeatures.around(data.rows.state[self.sample], action_count)
        if trees:
            rows = self.sample[:: 1 + len(self.sample) // _MAX_TREE_ROWS]
            self.features = self.features.with_trees(
                data.rows.state[rows], self._one_hot_actions(rows), data.returns_to_go[rows]
            )

    def _one_hot_actions(self, rows: Integers) -> Floats:
        return np.eye(self.action_count)[self.data.rows.action[rows]]

    @cached_property
    def behavior_weights(self) -> Floats:
        """The weights of a softmax regression of the logged actions."""
        from scipy.optimize import minimize
        from scipy.special import log_softmax

        X = self.features.of(self.data.rows.state[self.sample])
        taken = self._one_hot_actions(self.sample)
        # Whitened features make the problem well conditioned.
        covariance = X.T @ X / len(X) + 1e-3 * np.eye(X.shape[1])
        whitening = np.linalg.inv(np.linalg.cholesky(covariance)).T
        X = X @ whitening

        def loss_and_gradient(flat: Floats) -> tuple[float, Floats]:
            W = flat.reshape(-1, self.action_count)
            logs = log_softmax(X @ W, axis=1)
            loss = _RIDGE / 2 * flat @ flat - (taken * logs).sum()
            gradient = X.T @ (np.exp(logs) - taken) + _RIDGE * W
            return loss, gradient.ravel()

        start = np.zeros(X.shape[1] * self.action_count)
        options = {"maxiter": _BEHAVIOR_ITERATIONS}
        best = minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", options=options).x
        return whitening @ best.reshape(-1, self.action_count)

    @cached_property
    def behavior(self) -> Floats:
        """Each action's estimated probability, at each query state."""
        from scipy.special import softmax

        weights = self.behavior_weights
        return self.features.apply(self.queries.states, lambda X: softmax(X @ weights, axis=1))

    def unsupported(self, policy: Floats) -> float:
        """The discounted chance of a rare action, along the logged episodes."""
        data = self.data
        is_supported = self.behavior >= RARE / self.action_count
        of_rows = (1 - (policy * is_supported).sum(axis=1))[self.queries.current]
        discounted = np.maximum(of_rows, 0) * data.discount**data.step
        of_episodes = np.add.reduceat(discounted, data.first_rows)
        return float(np.minimum(of_episodes, 1).mean())

    def fit(self, policy: Floats, rows: Integers) -> tuple[Floats, Floats]:
        """The fixed point of FQE, solved at once (LSTDQ). Returns weights, and (XᵀX)⁻¹ by action.

        The values are measured from the typical return, which an action never seen keeps.
        """
        data = self.data
        actions = self.action_count
        next_queries = self.queries.next[rows]
        X = self.features.of(data.rows.state[rows])
        next_X = self.features.of(self.queries.states[next_queries])
        taken = data.rows.action[rows]
        discounts = np.where(data.rows.terminated[rows], 0.0, data.discount)
        rewards = data.rows.reward[rows] + (discounts - 1) * data.typical_return
        next_policy = discounts[:, None] * policy[next_queries]

        size = X.shape[1]
        A = np.zeros((actions, size, actions, size))
        b = np.zeros((actions, size))
        gram = np.zeros((actions, size, size))
        for action in range(actions):
            own = taken == action
            gram[action] = X[own].T @ X[own] + _RIDGE * np.eye(size)
            b[action] = X[own].T @ rewards[own]
            A[action, :, action] = gram[action]
            for next_action in np.flatnonzero(next_policy[own].any(axis=0)):
                A[action, :, next_action] -= (X[own].T * next_policy[own, next_action]) @ next_X[
                    own
                ]
        weights = np.linalg.solve(A.reshape(actions * size, -1), b.ravel())
        return weights.reshape(actions, size).T, np.linalg.inv(gram)

    def _values(self, policy: Floats, rows: Integers) -> tuple[Floats, Floats]:
        """q and v at the query states, by a fit to some rows."""
        data = self.data
        weights, _ = self.fit(policy, rows)
        q = data.typical_return + self.features.apply(self.queries.states, lambda X: X @ weights)
        q = np.clip(q, data.low, data.high)
        v = (policy * q).sum(axis=1) + (1 - policy.sum(axis=1)) * data.typical_return
        return q, v

    def evaluate(self, policy: Floats, rows: Integers) -> tuple[Floats, Floats]:
        """Each episode's v(S₀) and each row's δ, by a fit to some rows."""
        data = self.data
        q, v = self._values(policy, rows)
        discounted_next = np.where(data.rows.terminated, 0.0, data.discount * v[self.queries.next])
        td_errors = data.rows.reward + discounted_next - q[self.queries.current, data.rows.action]
        return v[data.first_rows], td_errors

    def cross_fit(self, policy: Floats) -> tuple[Floats, Floats]:
        """The same, by the fit to the other half of the episodes."""
        is_odd = self.data.odd_rows()[self.sample]
        by_odd = self.evaluate(policy, self.sample[is_odd])
        by_even = self.evaluate(policy, self.sample[~is_odd])
        return self.data.cross_fitted(by_odd, by_even)

    def value_after_truncation(self) -> float:
        """What the behavior goes on to earn after the log stops, for the mean episode."""
        data = self.data
        _, v = self._values(self.behavior, self.sample)
        discounted = data.discount**data.log.lengths * v[self.queries.next[data.last_rows]]
        return float(np.where(data.truncated, discounted, 0.0).mean())
