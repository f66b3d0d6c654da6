"""On continuous states: action values and the behavior, as functions of a basis of bumps."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from sterling.arrays import Floats, Integers
from sterling.offline.logged_data import Evidence
from sterling.offline.targets import Points

_MOST_FITTED, _MOST_BUMPS, _MOST_WEIGHTS, _CHUNK = 40_000, 60, 1_500, 2**14
_MOST_LEAVES, _MOST_MULTIPLIED, _MOST_SPLIT_ROWS, _SPLIT = 20, 10, 15_000, 25
RARE = 0.1
"""An action is unsupported where the behavior gives it less than this share of an even chance."""


class RBFFeatures(NamedTuple):
    """A 1, each standardized number, Gaussian bumps around some of the states, and the leaves of
    trees, which find the thresholds that decisions and outcomes often have.
    """

    mean: Floats
    scale: Floats
    centers: Floats
    sharpness: float
    trees: tuple[Any, ...] = ()

    @classmethod
    def around(cls, states: Floats, width: int) -> "RBFFeatures":
        from scipy.spatial.distance import pdist

        mean, scale = states.mean(axis=0), states.std(axis=0) + (np.ptp(states, axis=0) == 0)
        count = min(_MOST_BUMPS, len(states) // (20 * width), _MOST_WEIGHTS // width)
        centers = (states[np.random.default_rng(0).permutation(len(states))[:count]] - mean) / scale
        apart = pdist(centers, "sqeuclidean")
        return cls(
            mean, scale, centers, 1 / np.quantile(apart[apart > 0], 0.2) if apart.any() else 1.0
        )

    def of(self, states: Floats) -> Floats:
        from scipy.spatial.distance import cdist

        z = (states - self.mean) / self.scale
        bumps = np.exp(-self.sharpness * cdist(z, self.centers, "sqeuclidean"))
        leaves = [
            tree.apply(_with_products(z), check_input=False)[:, None]
            == np.flatnonzero(tree.tree_.children_left < 0)
            for tree in self.trees
        ]
        return np.column_stack([np.ones(len(z)), z, bumps, *leaves])

    def with_trees(self, states: Floats, *targets: Floats) -> "RBFFeatures":
        """A split must explain far more of a target than the best of many would by chance."""
        from sklearn.tree import DecisionTreeRegressor

        X = _with_products((states - self.mean) / self.scale)
        trees = [
            DecisionTreeRegressor(
                max_leaf_nodes=_MOST_LEAVES,
                min_samples_leaf=30,
                min_impurity_decrease=_SPLIT * y.var(axis=0).mean() / len(y),
                random_state=0,
            ).fit(X, y)
            for y in targets
        ]
        return self._replace(trees=tuple(tree for tree in trees if tree.get_n_leaves() > 1))

    def apply(self, states: Floats, function: Callable[[Floats], Floats]) -> Floats:
        starts = range(0, len(states), _CHUNK)
        return np.concatenate([function(self.of(states[i : i + _CHUNK])) for i in starts])


def _with_products(z: Floats) -> Any:
    one, other = np.triu_indices(z.shape[1] * (z.shape[1] <= _MOST_MULTIPLIED), 1)
    return np.column_stack([z, z[:, one] * z[:, other]]).astype(np.float32, order="C")


class LinearFQE:
    def __init__(self, evidence: Evidence, points: Points, width: int, trees: bool) -> None:
        self.evidence, self.points, self.width = evidence, points, width
        self.sample = np.sort(
            np.random.default_rng(0).permutation(len(evidence.log))[:_MOST_FITTED]
        )
        self.bumps = RBFFeatures.around(evidence.rows.state[self.sample], width)
        if trees:
            some = self.sample[:: 1 + len(self.sample) // _MOST_SPLIT_ROWS]
            targets = np.eye(width)[evidence.rows.action[some]], evidence.to_go[some]
            self.bumps = self.bumps.with_trees(evidence.rows.state[some], *targets)

    @cached_property
    def preferences(self) -> Floats:
        """The weights of a softmax regression of the logged actions."""
        from scipy.optimize import minimize
        from scipy.special import log_softmax

        rows = self.evidence.rows
        X, taken = (
            self.bumps.of(rows.state[self.sample]),
            np.eye(self.width)[rows.action[self.sample]],
        )
        # Whitened features make the problem well conditioned.
        turn = np.linalg.inv(np.linalg.cholesky(X.T @ X / len(X) + 1e-3 * np.eye(X.shape[1]))).T
        X = X @ turn

        def loss(flat: Floats) -> tuple[float, Floats]:
            W = flat.reshape(-1, self.width)
            logs = log_softmax(X @ W, axis=1)
            return 0.05 * flat @ flat - (taken * logs).sum(), (
                X.T @ (np.exp(logs) - taken) + 0.1 * W
            ).ravel()

        start = np.zeros(X.shape[1] * self.width)
        best = minimize(loss, start, jac=True, method="L-BFGS-B", options={"maxiter": 60}).x
        return turn @ best.reshape(-1, self.width)

    @cached_property
    def behavior(self) -> Floats:
        from scipy.special import softmax

        return self.bumps.apply(self.points.states, lambda X: softmax(X @ self.preferences, axis=1))

    def unsupported(self, chances: Floats) -> float:
        """The discounted chance of a rare action, along the logged episodes."""
        e = self.evidence
        lack = (1 - (chances * (self.behavior >= RARE / self.width)).sum(axis=1))[self.points.here]
        return float(
            np.minimum(
                np.add.reduceat(np.maximum(lack, 0) * e.discount**e.step, e.firsts), 1
            ).mean()
        )

    def fit(self, chances: Floats, rows: Integers) -> tuple[Floats, Floats]:
        """Fitted Q evaluation, solved at once (LSTDQ). Returns weights, and (XᵀX)⁻¹ by action.

        The values are measured from the typical return, which an action never seen keeps.
        """
        e, width, there = self.evidence, self.width, self.points.there[rows]
        X, taken, going = (
            self.bumps.of(e.rows.state[rows]),
            e.rows.action[rows],
            e.discount * ~e.rows.terminated[rows],
        )
        size, paid = X.shape[1], e.rows.reward[rows] + (going - 1) * e.typical
        A, b = np.zeros((width, size, width, size)), np.zeros((width, size))
        ahead, onward = self.bumps.of(self.points.states[there]), going[:, None] * chances[there]
        squares: Any = np.zeros((width, size, size))
        for action in range(width):
            own = taken == action
            squares[action], b[action] = (
                X[own].T @ X[own] + 0.1 * np.eye(size),
                X[own].T @ paid[own],
            )
            A[action, :, action] = squares[action]
            for then in np.flatnonzero(onward[own].any(axis=0)):
                A[action, :, then] -= (X[own].T * onward[own, then]) @ ahead[own]
        weights = np.linalg.solve(A.reshape(width * size, -1), b.ravel())
        return weights.reshape(width, size).T, np.linalg.inv(squares)

    def at_points(self, chances: Floats, rows: Integers) -> tuple[Floats, Floats]:
        """q and v, by a fit to some rows."""
        e, weights = self.evidence, self.fit(chances, rows)[0]
        q = np.clip(
            e.typical + self.bumps.apply(self.points.states, lambda X: X @ weights), e.low, e.high
        )
        return q, (chances * q).sum(axis=1) + (1 - chances.sum(axis=1)) * e.typical

    def values(self, chances: Floats, rows: Integers) -> tuple[Floats, Floats]:
        """Each episode's v(S₀) and each row's δ."""
        e, (q, v) = self.evidence, self.at_points(chances, rows)
        ahead = e.discount * ~e.rows.terminated * v[self.points.there]
        return v[e.firsts], e.rows.reward + ahead - q[self.points.here, e.rows.action]

    def beyond_cuts(self) -> float:
        """What the behavior goes on to earn after the log stops, for the mean episode."""
        e, v = self.evidence, self.at_points(self.behavior, self.sample)[1]
        return float((e.cut * e.discount**e.log.lengths * v[self.points.there[e.lasts]]).mean())

    def crossed(self, chances: Floats) -> tuple[Floats, Floats]:
        e = self.evidence
        odd = (e.episode & 1).astype(bool)
        by_odd, by_even = (self.values(chances, self.sample[odd[self.sample] == k]) for k in (1, 0))
        return np.where(odd[e.firsts], by_even[0], by_odd[0]), np.where(odd, by_even[1], by_odd[1])
