"""Linear models, by least squares, with weights of their own for each finite action."""

from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from sterling.arrays import Floats
from sterling.compiled import part
from sterling.errors import SterlingError
from sterling.functions import Linear
from sterling.functions.kinds import plain_basis
from sterling.learned_models.kind import Built, ModelKind
from sterling.learned_models.regression import Layout, regressed
from sterling.training.task import Task

MOST_WEIGHTS = 5_000


@dataclass(frozen=True, kw_only=True)
class LinearExpectation(ModelKind):
    """The mean outcome. `features` are as for `Linear`, or else the state's numbers and a 1."""

    features: Any = None

    noisy: ClassVar[bool] = False

    def build(self, task: Task) -> Built:
        given = self.features
        basis = plain_basis(task.states) if given is None else task.basis(Linear(given))
        layout = Layout.of(task, basis, blocks=True)
        inputs, outputs = layout.inputs, layout.outputs
        if inputs > MOST_WEIGHTS:
            raise SterlingError(
                f"A linear model takes at most {MOST_WEIGHTS:,} features over all the actions, not "
                f"{inputs:,}. Give it fewer, or use TableLookup."
            )
        size = basis.size if layout.blocks else inputs
        shapes = (inputs, size), (inputs, outputs), outputs + 1, (inputs, outputs), outputs
        sums = _Sums._make(map(np.zeros, shapes))

        def inverses() -> tuple[Floats, Floats]:
            """Of XᵀX for each action, with a slight ridge; and their diagonals."""
            squares = sums.xx.reshape(-1, size, size)
            scales = np.diagonal(squares, axis1=1, axis2=2)
            ridge = np.where(scales > 0, 1e-10 * scales, 1e-6)
            return np.linalg.inv(squares + ridge[:, None] * np.eye(size)), scales

        def refit() -> None:
            inverse, scales = inverses()
            sums.weights[:] = (inverse @ sums.xy.reshape(-1, size, outputs)).reshape(inputs, -1)
            unexplained = np.maximum(sums.yy[:-1] - (sums.weights * sums.xy).sum(axis=0), 0)
            freedom = max(sums.yy[-1] - np.count_nonzero(scales), 1)
            sums.noise[:] = self.noisy * np.sqrt(unexplained / freedom)

        def spread(x: Floats) -> Floats:
            blocks = x.reshape(-1, size)
            return sums.noise * np.sqrt(1 + np.einsum("ai,aij,aj", blocks, inverses()[0], blocks))

        return regressed(task, layout, sums, refit, spread if self.noisy else None)


@dataclass(frozen=True, kw_only=True)
class LinearGaussian(LinearExpectation):
    """The same mean, with independent normal noise in each output, and uncertain weights."""

    noisy: ClassVar[bool] = True


@part
class _Sums(NamedTuple):
    xx: Floats
    """Only each action's block."""
    xy: Floats
    yy: Floats
    """Each output's squares, and then the count."""
    weights: Floats
    noise: Floats

    def add(self, x: Floats, y: Floats, number: int) -> None:
        size = self.xx.shape[1]
        for i in range(len(x)):
            if x[i] != 0:
                for j in range(size):
                    self.xx[i, j] += x[i] * x[i - i % size + j]
                for j in range(len(y)):
                    self.xy[i, j] += x[i] * y[j]
        for j in range(len(y)):
            self.yy[j] += y[j] ** 2
        self.yy[-1] += 1

    def mean(self, x: Floats, out: Floats) -> None:
        for j in range(len(out)):
            out[j] = 0
        for i in range(len(x)):
            for j in range(len(out) if x[i] != 0 else 0):
                out[j] += x[i] * self.weights[i, j]
