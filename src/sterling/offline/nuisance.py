"""Cross-fitted models of the outcome and of the behavior (Chernozhukov and others 2018).

Each row is predicted by a fit that has not seen its episode. By default the fit is constant, linear
or boosted, whichever predicts such rows best.
"""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Generic, NamedTuple, Protocol, Self, TypeVar, runtime_checkable

import numpy as np

from sterling import checks
from sterling.arrays import Array, Floats, Integers
from sterling.errors import SterlingError
from sterling.functions.regressors import Regressor as Regressor, seeded

if TYPE_CHECKING:
    from threadpoolctl import ThreadpoolController

KINDS = ("constant", "linear", "boosted")
FOLDS = 4

# All these are ours.
_MIN_ROWS_TO_FIT = 10
"""An action with fewer rows gets only its mean outcome, or its frequency."""
MIN_ROWS_TO_BOOST = 100
_MIN_ROWS_FOR_THREADS = 100_000
_PENALTIES = np.geomspace(0.01, 1e5, 8)
SMALL = 3_000
"""With fewer rows, held-out loss is too noisy to say when to stop, or how much is left to learn."""
_SMALL_FIT_STRIDE = 4
_GAIN_STILL_TO_COME = 1.5
"""A flexible fit is taken to miss this multiple of what its last three quarters of rows gained."""
_MAX_UNRESOLVED = 0.5


def unresolved_at(rows: int) -> float:
    """Ours, from simulated confounding: the most that a flexible fit to so many rows is taken to
    miss, as a share of its gain over a linear fit.
    """
    return _MAX_UNRESOLVED * float(np.clip(np.sqrt(SMALL / rows), 1, 3))


def _boosting(rows: int, leaves: int) -> dict[str, object]:
    """The settings of gradient boosting. On many rows, its trees have so many leaves."""
    settings = {"learning_rate": 0.2, "min_samples_leaf": 10, "random_state": 0}
    if rows < SMALL:
        settings |= {"max_leaf_nodes": 8, "max_iter": 25, "max_bins": 48}
    else:
        settings |= {"max_leaf_nodes": leaves, "max_iter": 200, "n_iter_no_change": 5}
    return {**settings, "early_stopping": rows >= SMALL}


@runtime_checkable
class Classifier(Protocol):
    """A classifier in the manner of scikit-learn, which gives probabilities."""

    def fit(self, X: Floats, y: Integers, /) -> object: ...

    def predict_proba(self, X: Floats, /) -> Array: ...


T = TypeVar("T", bound=Regressor | Classifier)


class NuisanceModels(NamedTuple):
    """The user's choice of each model: an estimator, one of `KINDS`, or None for the best kind."""

    outcome: Regressor | str | None = None
    behavior: Classifier | str | None = None

    @classmethod
    def checked(cls, outcome: object, behavior: object) -> Self:
        if isinstance(outcome, str):
            checks.choice("outcome_model", outcome, KINDS)
        elif not isinstance(outcome, Regressor | None) or not _is_regressor(outcome):
            raise _not_a_model("outcome_model", "regressor, such as Ridge()", outcome)
        if isinstance(behavior, str):
            checks.choice("behavior_model", behavior, KINDS)
        elif not isinstance(behavior, Classifier | None) or not _gives_probabilities(behavior):
            wanted = "classifier with predict_proba, such as LogisticRegression()"
            raise _not_a_model("behavior_model", wanted, behavior)
        return cls(outcome, behavior)

    @property
    def are_given(self) -> bool:
        return self.outcome is not None or self.behavior is not None


def _is_regressor(model: Regressor | None) -> bool:
    if model is None:
        return True
    from sklearn.base import BaseEstimator, is_classifier

    return not (
        isinstance(model, type) or (isinstance(model, BaseEstimator) and is_classifier(model))
    )


def _gives_probabilities(model: Classifier | None) -> bool:
    """Some classifiers have the method only under some settings."""
    return model is None or (not isinstance(model, type) and hasattr(model, "predict_proba"))


def _not_a_model(name: str, wanted: str, given: object) -> SterlingError:
    return SterlingError(f"{name} must be a scikit-learn {wanted}, or a kind, not {given!r:.80}.")


@dataclass(frozen=True)
class CrossFit(Generic[T]):
    predictions: Floats
    """For each row and each action."""
    model: T | str
    """The one that was given or chosen."""
    unresolved: Callable[[], float]
    """What the model still misses, as a share of what it has gained over a linear fit."""


def name_of(model: Regressor | Classifier | str) -> str:
    return model if isinstance(model, str) else type(model).__name__


class Standardizer(NamedTuple):
    mean: Floats
    scale: Floats

    @classmethod
    def of(cls, X: Floats) -> Self:
        return cls(X.mean(axis=0), np.where(np.ptp(X, axis=0) > 0, X.std(axis=0), 1.0))

    def __call__(self, X: Floats) -> Floats:
        return (X - self.mean) / self.scale


class OutcomeFit:
    """q̂(x, a), by one of the `KINDS` or by a user's regressor, which is cloned for each action.

    "linear" adds to each action's mean a ridge regression that all actions share, and then one of
    its own. "boosted" gives gradient-boosted trees the shared regression as one more input.
    """

    def __init__(
        self, model: Regressor | str, X: Floats, action: Integers, actions: int, y: Floats
    ) -> None:
        self.actions = actions
        self.range = y.min(), y.max()
        counts = np.bincount(action, minlength=actions)
        # One more row at the overall mean keeps an action of few rows from standing out.
        self.means = (np.bincount(action, y, actions) + y.mean()) / (counts + 1)
        self.standardize = Standardizer.of(X) if isinstance(model, str) else None
        self.shared: Regressor | None = None
        self.own: dict[int, Regressor] = {}
        self.trees: Regressor | None = None
        self.unit = float(y.std()) or 1.0
        common = np.flatnonzero(counts >= _MIN_ROWS_TO_FIT).tolist()
        if not isinstance(model, str):
            for a in common:
                self.own[a] = seeded(model, np.random.default_rng(0))
                self.own[a].fit(X[action == a], y[action == a])
                self.means[a] = 0
        elif model != "constant" and len(y) >= _MIN_ROWS_TO_FIT:
            self._fit_linear(X, action, y, common if model == "linear" else [])
            if model == "boosted":
                self._fit_trees(X, action, y)

    def _fit_linear(self, X: Floats, action: Integers, y: Floats, common: list[int]) -> None:
        from sklearn.linear_model import RidgeCV

        assert self.standardize is not None
        Z = self.standardize(X)
        # Centering within each action leaves the actions' own levels unpenalized.
        centers = np.zeros((self.actions, Z.shape[1]))
        np.add.at(centers, action, Z)
        centers /= np.maximum(np.bincount(action, minlength=self.actions), 1)[:, None]
        self.shared = shared = RidgeCV(_PENALTIES).fit(Z - centers[action], y - self.means[action])
        self.means -= shared.predict(centers)
        residuals = y - self.means[action] - shared.predict(Z)
        for a in common:
            self.own[a] = RidgeCV(_PENALTIES).fit(Z[action == a], residuals[action == a])

    def _fit_trees(self, X: Floats, action: Integers, y: Floats) -> None:
        from sklearn.ensemble import HistGradientBoostingRegressor

        self.trees = HistGradientBoostingRegressor(**_boosting(len(y), leaves=40))
        self.trees.fit(self._for_trees(X, action), y / self.unit)

    def _for_trees(self, X: Floats, action: Integers) -> Floats:
        linear = self._without_trees(X).mean(axis=1)
        return np.column_stack([X, linear, action[:, None] == np.arange(self.actions)])

    def _without_trees(self, X: Floats) -> Floats:
        Z = X if self.standardize is None else self.standardize(X)
        q = np.tile(self.means, (len(X), 1))
        if self.shared is not None:
            q += np.reshape(self.shared.predict(Z), (-1, 1))
        for a, regressor in self.own.items():
            q[:, a] += np.ravel(regressor.predict(Z))
        return q

    def __call__(self, X: Floats) -> Floats:
        if self.trees is None:
            q = self._without_trees(X)
        else:
            inputs = (self._for_trees(X, np.full(len(X), a)) for a in range(self.actions))
            q = self.unit * np.column_stack([self.trees.predict(one) for one in inputs])
        if not np.isfinite(q).all():
            raise SterlingError("outcome_model predicted a value that is not a finite number.")
        return np.clip(q, *self.range)


class BehaviorFit:
    """b̂(a | x). The classifier sees the common actions. The rest keep their frequencies."""

    def __init__(self, model: Classifier | str, X: Floats, action: Integers, actions: int) -> None:
        counts = np.bincount(action, minlength=actions)
        self.frequencies = counts / counts.sum()
        self.common = counts >= _MIN_ROWS_TO_FIT
        self.standardize = Standardizer.of(X) if name_of(model) == "linear" else None
        self.classifier: Classifier | None = None
        if name_of(model) != "constant" and self.common.sum() > 1:
            rows = self.common[action]
            self.classifier = _new_classifier(model, int(rows.sum()))
            self.classifier.fit(self._inputs(X[rows]), action[rows])

    def _inputs(self, X: Floats) -> Floats:
        return X if self.standardize is None else self.standardize(X)

    def __call__(self, X: Floats) -> Floats:
        probabilities = np.tile(self.frequencies, (len(X), 1))
        if self.classifier is not None:
            among_common = self.classifier.predict_proba(self._inputs(X))
            probabilities[:, self.common] = self.frequencies[self.common].sum() * among_common
        if not np.isfinite(probabilities).all():
            raise SterlingError("behavior_model gave a probability that is not a finite number.")
        return probabilities


def _new_classifier(model: Classifier | str, rows: int) -> Classifier:
    from sklearn.ensemble import HistGradientBoostingClassifier
    from sklearn.linear_model import LogisticRegression

    if not isinstance(model, str):
        return seeded(model, np.random.default_rng(0))
    if model == "linear":
        return LogisticRegression(max_iter=1_000)
    # The penalty keeps a leaf with few rows of a rare action from a step that is far too long.
    return HistGradientBoostingClassifier(**_boosting(rows, leaves=15), l2_regularization=3.0)


def cross_fit_outcomes(
    models: NuisanceModels, X: Floats, action: Integers, actions: int, y: Floats, folds: Integers
) -> CrossFit[Regressor]:
    """The mean of y for each action, chosen by squared error."""

    def predict(model: Regressor | str, train: Integers, test: Integers) -> Floats:
        return OutcomeFit(model, X[train], action[train], actions, y[train])(X[test])

    def loss(q: Floats, test: Integers) -> float:
        return float(((q[np.arange(len(test)), action[test]] - y[test]) ** 2).sum())

    return _cross_fit(_candidates(models.outcome, len(y)), predict, loss, folds)


def cross_fit_behavior(
    models: NuisanceModels,
    X: Floats,
    action: Integers,
    actions: int,
    folds: Integers,
    outcomes: Floats | None = None,
) -> CrossFit[Classifier]:
    """The probability of each action, chosen by log loss.

    Boosting is also shown the predicted `outcomes`, since a confounder is what moves both.
    """
    with_outcomes = X if outcomes is None else np.column_stack([X, outcomes.mean(axis=1)])

    def predict(model: Classifier | str, train: Integers, test: Integers) -> Floats:
        inputs = with_outcomes if name_of(model) == "boosted" else X
        return BehaviorFit(model, inputs[train], action[train], actions)(inputs[test])

    def loss(b: Floats, test: Integers) -> float:
        return float(-np.log(np.maximum(b[np.arange(len(test)), action[test]], 1e-9)).sum())

    return _cross_fit(_candidates(models.behavior, len(X)), predict, loss, folds)


def _candidates(given: T | str | None, rows: int) -> Sequence[T | str]:
    if given is not None:
        return [given]
    return KINDS if rows >= MIN_ROWS_TO_BOOST else KINDS[:2]


def _cross_fit(
    candidates: Sequence[T | str],
    predict: Callable[[T | str, Integers, Integers], Floats],
    loss: Callable[[Floats, Integers], float],
    folds: Integers,
) -> CrossFit[T]:
    """The candidate with the least loss. Boosting is slow, so it stops as soon as it is behind."""
    tests = [np.flatnonzero(folds == fold) for fold in np.unique(folds)]
    # Rows that are all in one fold have nothing to be fitted to but themselves.
    trains = [np.flatnonzero(folds != folds[test[0]]) for test in tests] if tests[1:] else tests
    chosen = candidates[0]
    best_parts: list[Floats] = []
    best_losses = np.full(len(tests), np.inf)
    with few_threads(len(folds)):
        for model in candidates:
            parts = []
            losses = []
            for train, test in zip(trains, tests, strict=True):
                parts.append(predict(model, train, test))
                losses.append(loss(parts[-1], test))
                if name_of(model) == "boosted" and sum(losses) >= best_losses[: len(losses)].sum():
                    break
            if len(losses) == len(tests) and sum(losses) < best_losses.sum():
                chosen = model
                best_parts = parts
                best_losses = np.array(losses)

    @cache
    def unresolved() -> float:
        if name_of(chosen) in ("constant", "linear"):
            return 0.0
        train, test = trains[0], tests[0]
        if len(train) < SMALL:
            return unresolved_at(len(folds))
        with few_threads(len(folds)):
            over_linear = loss(predict("linear", train, test), test) - best_losses[0]
            from_rows = (
                loss(predict(chosen, train[::_SMALL_FIT_STRIDE], test), test) - best_losses[0]
            )
        if over_linear <= 0:
            return _MAX_UNRESOLVED
        return float(np.clip(_GAIN_STILL_TO_COME * from_rows / over_linear, 0, _MAX_UNRESOLVED))

    predictions = np.empty((len(folds), best_parts[0].shape[1]))
    predictions[np.concatenate(tests)] = np.concatenate(best_parts)
    return CrossFit(predictions, chosen, unresolved)


def few_threads(rows: int) -> AbstractContextManager[object]:
    """On a small fit, threads cost more than they save, and far more on a busy machine."""
    return _thread_pools().limit(limits=1) if rows < _MIN_ROWS_FOR_THREADS else nullcontext()


@cache
def _thread_pools() -> "ThreadpoolController":
    import sklearn.ensemble  # noqa: F401  It loads OpenMP, which the controller must find.
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()
