"""Action values from a scikit-learn regressor, or from any object with `fit` and `predict`."""

from typing import Protocol, TypeVar, runtime_checkable

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from sterling.arrays import Array, Floats, Integers

T = TypeVar("T")


@runtime_checkable
class Regressor(Protocol):
    def fit(self, X: Array, y: Floats, /) -> object: ...

    def predict(self, X: Array, /) -> ArrayLike: ...


@runtime_checkable
class _Estimator(Protocol):
    """An object that has parameters in scikit-learn's way."""

    def get_params(self, deep: bool = True) -> dict[str, object]: ...

    def set_params(self, **parameters: object) -> object: ...


class RegressorPerAction:
    """Q(s, a), by one copy of a regressor for each action. The user's own is never changed."""

    def __init__(self, regressor: Regressor, actions: int, rng: Generator) -> None:
        self._unfitted = [seeded(regressor, rng) for _ in range(actions)]
        self._fitted: dict[int, Regressor] = {}

    def fit(self, X: Array, actions: Integers, targets: Floats) -> None:
        """Fit from scratch, since a regressor with a warm start would keep the earlier targets."""
        for action in np.unique(actions):
            regressor = _clone(self._unfitted[action])
            regressor.fit(X[actions == action], targets[actions == action])
            self._fitted[action] = regressor

    def predict(self, X: Array) -> Floats:
        """A row of action values for each row of X. An action that was never taken has 0."""
        q = np.zeros((len(X), len(self._unfitted)))
        for action, regressor in self._fitted.items():
            q[:, action] = np.ravel(regressor.predict(X))
        return q


def _clone(regressor: T) -> T:
    """An unfitted copy of an estimator, or a deep copy of any other object."""
    from sklearn.base import clone

    return clone(regressor, safe=False)


def seeded(regressor: T, rng: Generator) -> T:
    """A copy with a seed for each `random_state` that was not given, in nested estimators too."""
    copy = _clone(regressor)
    if isinstance(copy, _Estimator):
        seeds = {
            name: int(rng.integers(2**31))
            for name, value in sorted(copy.get_params(deep=True).items())
            if name.rpartition("__")[2] == "random_state" and value is None
        }
        copy.set_params(**seeds)
    return copy
