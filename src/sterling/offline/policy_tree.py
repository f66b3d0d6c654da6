"""A shallow policy tree on doubly robust scores (Athey and Wager 2021).

A split is the root of the best tree of depth two, by exhaustive search on a coarse grid. Its
threshold is then refined on a fine one.
"""

from typing import NamedTuple, TypeAlias

import numpy as np

from sterling.arrays import Floats, Integers
from sterling.offline.intervals import standard_error, student_quantile

AS_BEFORE_COLUMN = -1
MAX_DEPTH = 3

# All these are ours.
_COARSE_BINS = 16
_FINE_BINS = 256
_MAX_SEARCHED_COLUMNS = 12
_MAX_SEARCHED_ROWS = 40_000
_MIN_LEAF_ROWS = 20
_MIN_ROWS_OF_ACTION = 5
"""A leaf advises only an action that so many of its rows took, and that gains a standard error."""
_GAIN_LEVEL = 0.95
"""The one-sided test that a tree must pass, on its cross-validated gain."""


class Split(NamedTuple):
    column: int
    threshold: float
    at_most: "Tree"
    above: "Tree"


Tree: TypeAlias = Split | int
"""A leaf is the position of its action, or `AS_BEFORE_COLUMN`."""


class Scores(NamedTuple):
    """The rows that a tree is chosen on."""

    X: Floats
    gains: Floats
    """Each action's estimated gain over acting as before, which has the last column. That is 0,
    unless it is barred. Whatever is barred has a gain far below any other.
    """
    taken: Integers
    cluster: Integers
    fold: Integers

    def at(self, rows: Integers) -> "Scores":
        return Scores._make(column[rows] for column in self)


class ChosenTree(NamedTuple):
    tree: Tree
    held_out_gains: Floats
    """For each row, by a tree of the same depth that was grown without it."""


def choices(tree: Tree, X: Floats) -> Integers:
    """The leaf of each row."""
    if not isinstance(tree, Split):
        return np.full(len(X), tree)
    at_most = X[:, tree.column] <= tree.threshold
    return np.where(at_most, choices(tree.at_most, X), choices(tree.above, X))


def total_and_error(gains: Floats, cluster: Integers) -> tuple[float, float, int]:
    """The sum of the rows' gains, its standard error, and the number of clusters."""
    sums = np.bincount(cluster, gains)[np.bincount(cluster) > 0]
    return float(sums.sum()), standard_error(sums - sums.mean(), len(sums)), len(sums)


def choose_tree(scores: Scores, max_depth: int) -> ChosenTree:
    """The least depth within a standard error of the best, among those that significantly gain."""
    grower = _Grower(scores)
    by_depth: list[Floats] = []
    for depth in range(max_depth + 1):
        by_depth.append(grower.cross_validated(depth))
        if depth >= 2 and by_depth[-1].sum() <= max(gains.sum() for gains in by_depth[:-1]):
            break
    as_before = scores.gains[:, AS_BEFORE_COLUMN]
    depths = list(range(len(by_depth)))
    if not as_before.any():
        depths = [depth for depth in depths if _is_significant(by_depth[depth], scores.cluster)]
    if not depths:
        return ChosenTree(AS_BEFORE_COLUMN, as_before)
    best = max(depths, key=lambda depth: by_depth[depth].sum())
    for depth in depths:
        loss, error, _ = total_and_error(by_depth[best] - by_depth[depth], scores.cluster)
        if loss <= error:
            break
    return ChosenTree(grower.grow(np.arange(len(as_before)), depth), by_depth[depth])


def _is_significant(gains: Floats, cluster: Integers) -> bool:
    total, error, clusters = total_and_error(gains, cluster)
    return clusters > 1 and total > student_quantile(clusters, _GAIN_LEVEL) * error


def _thresholds(values: Floats, count: int) -> Floats:
    """Quantiles, rounded to as few digits as still tell most of them apart."""
    ordered = np.sort(values)
    distinct = np.unique(ordered)
    if len(distinct) <= 1:
        return distinct[:0]
    quantiles = ordered[np.arange(1, count) * len(ordered) // count]
    if len(distinct) <= count and (len(distinct) <= len(ordered) / 5 or not (distinct % 1).any()):
        return distinct[:-1]
    low, high = distinct[[len(distinct) // 4, 3 * len(distinct) // 4]]
    decimals = 1 - int(np.floor(np.log10((high - low or distinct[-1] - distinct[0]) / 3)))
    rounded = np.array([round(value, decimals) for value in quantiles.tolist()])
    return np.unique(rounded[rounded < distinct[-1]])[: count - 1]


class _Grower:
    def __init__(self, scores: Scores) -> None:
        self.scores = scores
        self.coarse = [_thresholds(column, _COARSE_BINS) for column in scores.X.T]
        self.bins = np.column_stack(
            [np.searchsorted(*pair) for pair in zip(self.coarse, scores.X.T, strict=True)]
        ).astype(np.int16)
        self._fine: dict[int, Floats] = {}
        # The first row counts rows, and the others sum each action's gains.
        self.summands = np.vstack([np.ones(len(scores.X)), scores.gains.T])

    def cross_validated(self, depth: int) -> Floats:
        scores = self.scores
        gains = scores.gains[:, AS_BEFORE_COLUMN].copy()
        for fold in np.unique(scores.fold):
            test = np.flatnonzero(scores.fold == fold)
            train = np.flatnonzero(scores.fold != fold)
            if len(train):
                gains[test] = scores.gains[test, choices(self.grow(train, depth), scores.X[test])]
        return gains

    def grow(self, rows: Integers, depth: int) -> Tree:
        root = self._best_root(rows, depth) if depth and len(rows) >= 2 * _MIN_LEAF_ROWS else None
        if root is None:
            return self._leaf(rows)
        column, threshold = root
        split = self._split(rows, column, threshold, depth)
        if not isinstance(split, Split):
            return split
        refined = self._refined_threshold(rows, split)
        return split if refined == threshold else self._split(rows, column, refined, depth)

    def _split(self, rows: Integers, column: int, threshold: float, depth: int) -> Tree:
        at_most = self.scores.X[rows, column] <= threshold
        one, other = self.grow(rows[at_most], depth - 1), self.grow(rows[~at_most], depth - 1)
        return one if one == other else Split(column, threshold, one, other)

    def _leaf(self, rows: Integers) -> int:
        gains = self.scores.gains[rows]
        totals = gains.sum(axis=0)
        if totals[AS_BEFORE_COLUMN] < 0:
            best = int(totals.argmax())
            return best if totals[best] > totals[AS_BEFORE_COLUMN] else AS_BEFORE_COLUMN
        is_sure = totals > gains.std(axis=0) * np.sqrt(len(rows))
        is_sure &= (
            np.bincount(self.scores.taken[rows], minlength=len(totals)) >= _MIN_ROWS_OF_ACTION
        )
        return int(np.where(is_sure, totals, 0).argmax()) if is_sure.any() else AS_BEFORE_COLUMN

    def _sums_up_to(self, cells: Integers, rows: Integers, size: int) -> Floats:
        """The summands of some rows, added up in each of the cells that a row lists."""
        flat = cells.ravel()
        summands = np.repeat(self.summands[:, rows], cells.shape[1], axis=1)
        return np.stack([np.bincount(flat, summand, size) for summand in summands])

    def _best_root(self, rows: Integers, depth: int) -> tuple[int, float] | None:
        rows = rows[:: 1 + len(rows) // _MAX_SEARCHED_ROWS]
        B = _COARSE_BINS
        count = self.bins.shape[1]
        cells = self.bins[rows] + B * np.arange(count)
        # Shaped (summand, column, threshold).
        below = self._sums_up_to(cells, rows, count * B).reshape(-1, count, B).cumsum(axis=2)
        whole = below[:, :, -1:]
        columns = np.arange(count)
        values = _value_of_split(below, whole)
        if depth > 1:
            columns = np.argsort(-_variance_explained(below, whole))[:_MAX_SEARCHED_COLUMNS]
            values = np.where(
                np.isfinite(values[columns]), self._values_of_depth_two(rows, columns), -np.inf
            ) + 1e-9 * np.where(np.isfinite(values[columns]), values[columns], 0)
        best, position = np.unravel_index(values.argmax(), values.shape)
        if not np.isfinite(values[best, position]):
            return None
        return int(columns[best]), float(self.coarse[columns[best]][position])

    def _values_of_depth_two(self, rows: Integers, columns: Integers) -> Floats:
        """For each root among the columns and their thresholds, with the best splits under it."""
        B = _COARSE_BINS
        count = len(columns)
        bins = self.bins[np.ix_(rows, columns)].astype(np.int64)
        second = bins + B * np.arange(count)
        values = np.empty((count, B))
        for i in range(count):
            sums = self._sums_up_to(bins[:, [i]] * count * B + second, rows, B * count * B)
            # Shaped (summand, root's threshold, second column, its threshold).
            at_most = sums.reshape(-1, B, count, B).cumsum(axis=1).cumsum(axis=3)
            above = at_most[:, -1:] - at_most
            values[i] = _value_of_best_split(at_most) + _value_of_best_split(above)
        return values

    def _refined_threshold(self, rows: Integers, split: Split) -> float:
        """The best on the fine grid, with both subtrees as they are."""
        X = self.scores.X[rows]
        if split.column not in self._fine:
            fine = _thresholds(self.scores.X[:, split.column], _FINE_BINS)
            self._fine[split.column] = np.union1d(fine, self.coarse[split.column])
        thresholds = self._fine[split.column]
        gains = self.scores.gains
        if_at_most = gains[rows, choices(split.at_most, X)] - gains[rows, choices(split.above, X)]
        bins = np.searchsorted(thresholds, X[:, split.column])
        sizes = np.bincount(bins, minlength=len(thresholds) + 1).cumsum()[:-1]
        values = np.bincount(bins, if_at_most, len(thresholds) + 1).cumsum()[:-1]
        values[np.minimum(sizes, len(rows) - sizes) < _MIN_LEAF_ROWS] = -np.inf
        return float(thresholds[values.argmax()])


def _value_of_split(below: Floats, whole: Floats) -> Floats:
    """The gain of the best action on each side, or -inf if a side has too few rows."""
    above = whole - below
    value = below[1:].max(axis=0) + above[1:].max(axis=0)
    return np.where(np.minimum(below[0], above[0]) >= _MIN_LEAF_ROWS, value, -np.inf)


def _value_of_best_split(below: Floats) -> Floats:
    """For each root, of the best split of one of its sides, or of none."""
    whole = below[..., -1:]
    unsplit = whole[1:, :, 0, 0].max(axis=0)
    return np.maximum(_value_of_split(below, whole).max(axis=(1, 2)), unsplit)


def _variance_explained(below: Floats, whole: Floats) -> Floats:
    """How much the best threshold of each column says about the gains."""
    n = whole[0]
    excess = below[1:] - whole[1:] * below[0] / n
    return ((excess**2).sum(axis=0) / np.maximum(below[0] * (n - below[0]), n)).max(axis=1)
