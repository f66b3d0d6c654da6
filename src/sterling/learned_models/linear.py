"""Linear models, by least squares, with weights of their own for each finite action."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from sterling.arrays import Floats
from sterling.compiled import part
from sterling.errors import SterlingError
from sterling.functions import Linear
from sterling.functions.kinds import plain_basis
from sterling.learned_models.building import BuiltModel, build_regression_model
from sterling.learned_models.kind import ModelKind
from sterling.learned_models.regression import RegressionShape
from sterling.training.task import Task

MOST_WEIGHTS = 5_000

_RIDGE = 1e-10
"""As a share of each feature's sum of squares. It is ours, and only keeps XᵀX invertible."""

_UNSEEN_RIDGE = 1e-6
"""For a feature that has always been 0. Its weight stays 0, and is very uncertain."""


@dataclass(frozen=True, kw_only=True)
class LinearExpectation(ModelKind):
    """A model that predicts the mean outcome of a step, by least squares.

    Each finite action has weights of its own, and there may be 5,000 features over all of them.
    `fit` it to a log, or give it to `Dyna`.

    Parameters
    ----------
    features : features, optional
        Anything that `Linear` takes. By default they are the state's numbers and a constant, or
        the one-hot state if it is finite.
    """

    features: object = None

    noisy: ClassVar[bool] = False

    def build(self, task: Task) -> BuiltModel:
        """An empty model for the states and actions of `task`."""
        if self.features is None:
            basis = plain_basis(task.states)
        else:
            basis = task.basis(Linear(self.features))
        shape = RegressionShape.of(task, basis, blocks=True)
        if shape.inputs > MOST_WEIGHTS:
            raise SterlingError(
                f"A linear model takes at most {MOST_WEIGHTS:,} features over all the actions, not "
                f"{shape.inputs:,}. Give it fewer, or use TableLookup."
            )
        regression = _LeastSquares.of(shape)

        def fit() -> None:
            regression.fit_weights()
            if self.noisy:
                regression.fit_noise()

        predictive_std = regression.predictive_std if self.noisy else None
        return build_regression_model(task, shape, regression, fit, predictive_std)


@dataclass(frozen=True, kw_only=True)
class LinearGaussian(LinearExpectation):
    """A linear model with independent normal noise in each output.

    Its mean is that of `LinearExpectation`. Its predictions also have standard deviations, which
    count both the noise and the uncertainty of the weights.

    Parameters
    ----------
    features : features, optional
        Anything that `Linear` takes. By default they are the state's numbers and a constant, or
        the one-hot state if it is finite.
    """

    noisy: ClassVar[bool] = True


@part
class _LeastSquares(NamedTuple):
    """The sufficient statistics of a linear regression, and its latest fit."""

    xx: Floats
    """XᵀX is block diagonal, with a block for each finite action. Only the blocks are kept."""
    xy: Floats
    yy: Floats
    """Each output's sum of squares, and then the number of steps."""
    weights: Floats
    noise: Floats

    @classmethod
    def of(cls, shape: RegressionShape) -> "_LeastSquares":
        block_size = shape.basis.size if shape.blocks else shape.inputs
        return cls(
            xx=np.zeros((shape.inputs, block_size)),
            xy=np.zeros((shape.inputs, shape.outputs)),
            yy=np.zeros(shape.outputs + 1),
            weights=np.zeros((shape.inputs, shape.outputs)),
            noise=np.zeros(shape.outputs),
        )

    def add(self, x: Floats, y: Floats, number: int) -> None:
        block_size = self.xx.shape[1]
        for i in range(len(x)):
            if x[i] != 0:
                block_start = i - i % block_size
                for j in range(block_size):
                    self.xx[i, j] += x[i] * x[block_start + j]
                for j in range(len(y)):
                    self.xy[i, j] += x[i] * y[j]
        for j in range(len(y)):
            self.yy[j] += y[j] ** 2
        self.yy[-1] += 1

    def mean(self, x: Floats, out: Floats) -> None:
        for j in range(len(out)):
            out[j] = 0
        for i in range(len(x)):
            if x[i] != 0:
                for j in range(len(out)):
                    out[j] += x[i] * self.weights[i, j]

    # The methods from here on run only in Python.

    def blocks(self) -> Floats:
        size = self.xx.shape[1]
        return self.xx.reshape(-1, size, size)

    def diagonals(self) -> Floats:
        return np.diagonal(self.blocks(), axis1=1, axis2=2)

    def inverse_blocks(self) -> Floats:
        diagonals = self.diagonals()
        ridge = np.where(diagonals > 0, _RIDGE * diagonals, _UNSEEN_RIDGE)
        return np.linalg.inv(self.blocks() + ridge[:, None] * np.eye(self.xx.shape[1]))

    def fit_weights(self) -> None:
        inputs, outputs = self.xy.shape
        by_block = self.xy.reshape(-1, self.xx.shape[1], outputs)
        self.weights[:] = (self.inverse_blocks() @ by_block).reshape(inputs, outputs)

    def fit_noise(self) -> None:
        residual_squares = np.maximum(self.yy[:-1] - (self.weights * self.xy).sum(axis=0), 0)
        degrees_of_freedom = max(self.yy[-1] - np.count_nonzero(self.diagonals()), 1)
        self.noise[:] = np.sqrt(residual_squares / degrees_of_freedom)

    def predictive_std(self, x: Floats) -> Floats:
        """σ √(1 + xᵀ (XᵀX)⁻¹ x)"""
        by_block = x.reshape(-1, self.xx.shape[1])
        leverage = np.einsum("ai,aij,aj", by_block, self.inverse_blocks(), by_block)
        return self.noise * np.sqrt(1 + leverage)
