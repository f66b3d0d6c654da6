"""A shallow policy tree on doubly robust scores (Athey and Wager 2021).

A split is the root of the best tree of depth two, by exhaustive search on a coarse grid. Its
threshold is then refined on a fine one.
"""

from collections.abc import Iterator
from typing import NamedTuple, TypeAlias

import numpy as np

from sterling.arrays import Flags, Floats, Integers
from sterling.offline.intervals import standard_error, student_quantile
from sterling.offline.nuisance import Standardizer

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
_GAIN_LEVEL = 0.99
"""The one-sided test of a cross-validated gain. It is strict because several trees take it."""
_SIMPLER_WITHIN = 0.5
"""A shallower tree is preferred if it loses no more than so many standard errors."""
_SMOOTHINGS = (0.75, 0.0)
"""A tree is grown on a blend of the gains with this share of their steadier linear fit."""
_BARRED = -1e6
"""The gain of what is barred, in units of the largest gain."""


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
    """Each action's estimated gain over acting as before, which has the last column."""
    barred: Flags
    """Shaped likewise."""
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


class _Candidate(NamedTuple):
    depth: int
    smoothing: float
    held_out_gains: Floats


def choose_tree(scores: Scores, max_depth: int) -> ChosenTree:
    """The shallowest that is nearly the best by cross-validation, if its gain is significant."""
    grid = _Grid(scores.X)
    candidates = [
        candidate
        for smoothing in _SMOOTHINGS
        for candidate in _cross_validated(scores, grid, smoothing, max_depth)
    ]
    if not scores.barred[:, AS_BEFORE_COLUMN].any():
        candidates = [c for c in candidates if _is_significant(c.held_out_gains, scores.cluster)]
    if not candidates:
        return ChosenTree(AS_BEFORE_COLUMN, np.zeros(len(scores.X)))
    candidates.sort(key=lambda candidate: -candidate.held_out_gains.sum())

    def is_nearly_best(candidate: _Candidate) -> bool:
        losses = candidates[0].held_out_gains - candidate.held_out_gains
        loss, error, _ = total_and_error(losses, scores.cluster)
        return loss <= _SIMPLER_WITHIN * error

    chosen = min(filter(is_nearly_best, candidates), key=lambda candidate: candidate.depth)
    rows = np.arange(len(scores.X))
    tree = _Grower(scores, grid, rows, chosen.smoothing).grow(rows, chosen.depth)
    return ChosenTree(tree, chosen.held_out_gains)


def _cross_validated(
    scores: Scores, grid: "_Grid", smoothing: float, max_depth: int
) -> Iterator[_Candidate]:
    """Ever deeper trees, until one of two levels or more gains nothing."""
    folds = []
    for fold in np.unique(scores.fold):
        train = np.flatnonzero(scores.fold != fold)
        if len(train):
            test = np.flatnonzero(scores.fold == fold)
            folds.append((train, test, _Grower(scores, grid, train, smoothing)))
    # A held-out row may be given an action that is barred to it, and is then treated as before.
    realized = np.where(scores.barred, 0.0, scores.gains)
    must_act = scores.barred[:, AS_BEFORE_COLUMN]
    realized[scores.barred & must_act[:, None]] = -np.abs(scores.gains).max()
    best = -np.inf
    for depth in range(max_depth + 1):
        gains = realized[:, AS_BEFORE_COLUMN].copy()
        for train, test, grower in folds:
            gains[test] = realized[test, choices(grower.grow(train, depth), scores.X[test])]
        yield _Candidate(depth, smoothing, gains)
        if depth >= 2 and gains.sum() <= best:
            return
        best = max(best, gains.sum())


def _linear_fit(X: Floats, gains: Floats, train: Integers) -> Floats:
    """By least squares on some rows, with each slope shrunk by its own noise (Breiman 1995)."""
    Z = Standardizer.of(X[train])(X)
    gram = Z[train].T @ Z[train]
    mean = gains[train].mean(axis=0)
    # The small ridge settles the slopes of indicators that sum to 1.
    inverse = np.linalg.inv(gram + 0.01 * len(train) * np.eye(Z.shape[1]))
    slopes = inverse @ Z[train].T @ (gains[train] - mean)
    noise = np.outer(np.diag(inverse @ gram @ inverse), gains[train].var(axis=0))
    kept = 1 - 2 * np.divide(noise, slopes**2, out=np.ones(noise.shape), where=slopes**2 > noise)
    return mean + Z @ (slopes * np.maximum(kept, 0))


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


class _Grid:
    """The thresholds that may be tried in each column."""

    def __init__(self, X: Floats) -> None:
        self.X = X
        self.coarse = [_thresholds(column, _COARSE_BINS) for column in X.T]
        bins = map(np.searchsorted, self.coarse, X.T)
        self.bins = np.column_stack(list(bins)).astype(np.int16)
        """The number of coarse thresholds under each value."""
        self._fine: dict[int, Floats] = {}

    def fine(self, column: int) -> Floats:
        if column not in self._fine:
            fine = _thresholds(self.X[:, column], _FINE_BINS)
            self._fine[column] = np.union1d(fine, self.coarse[column])
        return self._fine[column]


class _Grower:
    """It grows trees on some of the rows in `train`."""

    def __init__(self, scores: Scores, grid: _Grid, train: Integers, smoothing: float) -> None:
        self.scores = scores
        self.grid = grid
        gains = scores.gains
        if smoothing:
            gains = gains + smoothing * (_linear_fit(scores.X, gains, train) - gains)
        self.gains = np.where(scores.barred, _BARRED * (np.abs(gains).max() or 1), gains)
        # The first row counts rows, and the others sum each action's gains.
        self.summands = np.vstack([np.ones(len(gains)), self.gains.T])
        self._roots: dict[tuple[bytes, bool], tuple[int, float] | None] = {}

    def grow(self, rows: Integers, depth: int) -> Tree:
        if depth == 0 or len(rows) < 2 * _MIN_LEAF_ROWS:
            return self._leaf(rows)
        key = rows.tobytes(), depth > 1
        if key not in self._roots:
            self._roots[key] = self._best_root(rows, looks_ahead=depth > 1)
        root = self._roots[key]
        if root is None:
            return self._leaf(rows)
        column, threshold = root
        split = self._split(rows, column, threshold, depth)
        refined = self._refined_threshold(rows, split)
        if split.at_most != split.above and refined != threshold:
            split = self._split(rows, column, refined, depth)
        return self._pruned(rows, split)

    def _pruned(self, rows: Integers, split: Split) -> Tree:
        """A split must beat each of its own subtrees, taken for all rows, by a standard error."""
        X = self.scores.X[rows]
        own = choices(split, X)
        subtrees = split.at_most, split.above
        margins = []
        for subtree in subtrees:
            other = choices(subtree, X)
            gain = (self.gains[rows, own] - self.gains[rows, other]).sum()
            noise = np.linalg.norm(self.scores.gains[rows, own] - self.scores.gains[rows, other])
            margins.append(gain - noise)
        return split if min(margins) > 0 else subtrees[int(np.argmin(margins))]

    def _split(self, rows: Integers, column: int, threshold: float, depth: int) -> Split:
        at_most = self.scores.X[rows, column] <= threshold
        subtrees = self.grow(rows[at_most], depth - 1), self.grow(rows[~at_most], depth - 1)
        return Split(column, threshold, *subtrees)

    def _leaf(self, rows: Integers) -> int:
        totals = self.gains[rows].sum(axis=0)
        if self.scores.barred[rows, AS_BEFORE_COLUMN].any():
            best = int(totals.argmax())
            return best if totals[best] > totals[AS_BEFORE_COLUMN] else AS_BEFORE_COLUMN
        is_sure = totals > self.scores.gains[rows].std(axis=0) * np.sqrt(len(rows))
        is_sure &= (
            np.bincount(self.scores.taken[rows], minlength=len(totals)) >= _MIN_ROWS_OF_ACTION
        )
        return int(np.where(is_sure, totals, 0).argmax()) if is_sure.any() else AS_BEFORE_COLUMN

    def _sums_up_to(self, cells: Integers, rows: Integers, size: int) -> Floats:
        """The summands of some rows, added up in each of the cells that a row lists."""
        flat = cells.ravel()
        summands = np.repeat(self.summands[:, rows], cells.shape[1], axis=1)
        return np.stack([np.bincount(flat, summand, size) for summand in summands])

    def _best_root(self, rows: Integers, looks_ahead: bool) -> tuple[int, float] | None:
        rows = rows[:: 1 + len(rows) // _MAX_SEARCHED_ROWS]
        B = _COARSE_BINS
        count = self.grid.bins.shape[1]
        cells = self.grid.bins[rows] + B * np.arange(count)
        # Shaped (summand, column, threshold).
        below = self._sums_up_to(cells, rows, count * B).reshape(-1, count, B).cumsum(axis=2)
        whole = below[:, :, -1:]
        columns = np.arange(count)
        values = _value_of_split(below, whole)
        if looks_ahead:
            columns = np.argsort(-_variance_explained(below, whole))[:_MAX_SEARCHED_COLUMNS]
            # A little of the root's own value breaks ties, and keeps out roots that are too thin.
            values = self._values_of_depth_two(rows, columns) + 1e-9 * values[columns]
        best, position = np.unravel_index(values.argmax(), values.shape)
        if not np.isfinite(values[best, position]):
            return None
        return int(columns[best]), float(self.grid.coarse[columns[best]][position])

    def _values_of_depth_two(self, rows: Integers, columns: Integers) -> Floats:
        """For each root among the columns and their thresholds, with the best splits under it."""
        B = _COARSE_BINS
        count = len(columns)
        bins = self.grid.bins[np.ix_(rows, columns)].astype(np.int64)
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
        thresholds = self.grid.fine(split.column)
        gains = self.gains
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
