"""The features of continuous states, in which a long log's values are fitted."""

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from sterling.arrays import Floats

if TYPE_CHECKING:
    from sklearn.tree import DecisionTreeRegressor

# All these are ours.
_MAX_CENTERS = 60
_MAX_WEIGHTS = 1_500
_ROWS_PER_WEIGHT = 20
_WIDTH_QUANTILE = 0.2
"""A basis function's width is this quantile of the distances between centers."""
_MAX_LEAVES = 20
_MIN_LEAF_ROWS = 30
_MIN_SPLIT_GAIN = 25
"""In units of what one row's noise explains."""
_MAX_DIMENSIONS_FOR_PRODUCTS = 10
_CHUNK = 2**14


class RBFFeatures(NamedTuple):
    """A 1, each standardized number, radial basis functions, and the leaves of some trees.

    The trees find the thresholds that decisions and outcomes often have.
    """

    mean: Floats
    scale: Floats
    centers: Floats
    sharpness: float
    trees: tuple["DecisionTreeRegressor", ...] = ()

    @classmethod
    def around(cls, states: Floats, action_count: int) -> "RBFFeatures":
        """With some of the states as centers, and no trees."""
        from scipy.spatial.distance import pdist

        mean = states.mean(axis=0)
        scale = states.std(axis=0)
        scale[np.ptp(states, axis=0) == 0] += 1
        weights = min(len(states) // _ROWS_PER_WEIGHT, _MAX_WEIGHTS)
        count = min(_MAX_CENTERS, weights // action_count)
        chosen = np.random.default_rng(0).permutation(len(states))[:count]
        centers = (states[chosen] - mean) / scale
        distances = pdist(centers, "sqeuclidean")
        distances = distances[distances > 0]
        sharpness = 1 / np.quantile(distances, _WIDTH_QUANTILE) if len(distances) else 1.0
        return cls(mean, scale, centers, sharpness)

    def with_trees(self, states: Floats, *targets: Floats) -> "RBFFeatures":
        """With a tree for each target. A split must explain far more than chance would."""
        from sklearn.tree import DecisionTreeRegressor

        X = _with_products((states - self.mean) / self.scale)
        trees = []
        for y in targets:
            tree = DecisionTreeRegressor(
                max_leaf_nodes=_MAX_LEAVES,
                min_samples_leaf=_MIN_LEAF_ROWS,
                min_impurity_decrease=_MIN_SPLIT_GAIN * y.var(axis=0).mean() / len(y),
                random_state=0,
            )
            if tree.fit(X, y).get_n_leaves() > 1:
                trees.append(tree)
        return self._replace(trees=tuple(trees))

    def of(self, states: Floats) -> Floats:
        """A row of features for each state."""
        from scipy.spatial.distance import cdist

        z = (states - self.mean) / self.scale
        radial = np.exp(-self.sharpness * cdist(z, self.centers, "sqeuclidean"))
        columns = [np.ones(len(z)), z, radial]
        for tree in self.trees:
            leaves = np.flatnonzero(tree.tree_.children_left < 0)
            reached = tree.tree_.apply(_with_products(z))
            columns.append(reached[:, None] == leaves)
        return np.column_stack(columns)

    def apply(self, states: Floats, function: Callable[[Floats], Floats]) -> Floats:
        """`function` of the states' features, which are made in chunks to save memory."""
        starts = range(0, len(states), _CHUNK)
        return np.concatenate([function(self.of(states[i : i + _CHUNK])) for i in starts])


def _with_products(z: Floats) -> Floats:
    """The inputs of a tree: the numbers and, if they are few, the product of each two."""
    if z.shape[1] <= _MAX_DIMENSIONS_FOR_PRODUCTS:
        one, other = np.triu_indices(z.shape[1], 1)
        z = np.column_stack([z, z[:, one] * z[:, other]])
    return z.astype(np.float32, order="C")
