"""A Gaussian-process model, as in PILCO (Deisenroth and Rasmussen 2011).

The kernel is squared-exponential, with a length scale for each input. The outputs share the length
scales, and each has its own signal and noise variance. All of these maximize the marginal
likelihood of a subset of the steps. The limits of that search are ours.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sterling import checks
from sterling.arrays import Floats
from sterling.compiled import part
from sterling.compiled.arithmetic import dot
from sterling.errors import SterlingError
from sterling.functions.kinds import plain_basis
from sterling.learned_models.building import BuiltModel, build_regression_model
from sterling.learned_models.kind import ModelKind
from sterling.learned_models.regression import SCALE, RegressionShape, TrainingSet
from sterling.training.task import Task

_TUNING_POINTS = 300
_TUNING_EVALUATIONS = 25
_LOG_SHARPNESS_BOUNDS = (-5, 3)
_LEAST_SIGNAL = 1e-12

_NOISE_RATIOS = 10.0 ** np.arange(-7, 3)
"""The choices for the noise's variance, as a share of the signal's."""

_NOISE_RATIO, _SIGNAL = range(2)
"""The rows of `_Posterior.tuned`."""

_BYTES_PER_KERNEL_ENTRY = 40


@dataclass(frozen=True, kw_only=True)
class GaussianProcess(ModelKind):
    """A Gaussian-process model, which learns smooth dynamics from few steps.

    Its kernel is squared-exponential, and is tuned by the marginal likelihood of 300 steps. `fit`
    it to a log, or give it to `Dyna`.

    Parameters
    ----------
    max_steps : int
        More steps than this are an error. The time of a fit grows with the cube of the steps, and
        its memory with their square.
    """

    max_steps: int = 5_000

    def __post_init__(self) -> None:
        size = _BYTES_PER_KERNEL_ENTRY * checks.count("max_steps", self.max_steps) ** 2
        checks.fits_in_memory("A Gaussian process", size, "Lower max_steps.")

    def build(self, task: Task) -> BuiltModel:
        """An empty model for the states and actions of `task`."""
        shape = RegressionShape.of(task, plain_basis(task.states))
        posterior = _Posterior.of(shape, int(self.max_steps))
        inference = _Inference(posterior)
        return build_regression_model(
            task, shape, posterior, inference.fit, inference.predictive_std
        )


@part
class _Posterior(NamedTuple):
    """The posterior mean: a weighted sum of kernels at the standardized training inputs."""

    samples: TrainingSet
    sharpness: Floats
    """One over each length scale."""
    points: Floats
    """The training inputs in length scales, (inputs, steps)."""
    weights: Floats
    """(K + noise ratio · I)⁻¹ y, (outputs, steps)."""
    noise: Floats
    tuned: Floats
    """The noise ratio and the signal variance of each output."""
    scratch_kernel: Floats

    @classmethod
    def of(cls, shape: RegressionShape, max_steps: int) -> "_Posterior":
        return cls(
            samples=TrainingSet.of(shape, max_steps),
            sharpness=np.zeros(shape.inputs),
            points=np.zeros((shape.inputs, max_steps)),
            weights=np.zeros((shape.outputs, max_steps)),
            noise=np.zeros(shape.outputs),
            tuned=np.zeros((2, shape.outputs)),
            scratch_kernel=np.zeros(max_steps),
        )

    def add(self, x: Floats, y: Floats, number: int) -> None:
        if number >= len(self.scratch_kernel):
            raise SterlingError(
                "The Gaussian process has more steps than its max_steps, which is 5,000 by "
                "default. Raise that, give it fewer, or use NeuralModel."
            )
        self.samples.add(x, y, number)

    def write_kernel(self, x: Floats) -> None:
        """Write the kernel between x and each training input to `scratch_kernel`."""
        k = self.scratch_kernel[: self.samples.held[0]]
        for n in range(len(k)):
            k[n] = 0
        for i in range(len(x)):
            if self.samples.x_units[SCALE, i]:
                coordinate = self.samples.standard_input(x, i) * self.sharpness[i]
                others = self.points[i]
                for n in range(len(k)):
                    k[n] += (others[n] - coordinate) ** 2
        for n in range(len(k)):
            k[n] = math.exp(-k[n] / 2)

    def mean(self, x: Floats, out: Floats) -> None:
        self.write_kernel(x)
        k = self.scratch_kernel[: self.samples.held[0]]
        for j in range(len(out)):
            out[j] = dot(k, self.weights[j]) if self.samples.y_units[SCALE, j] else 0.0
        self.samples.restore_units(out)


class _Inference:
    """The linear algebra that fits a posterior and gives its variance."""

    def __init__(self, posterior: _Posterior) -> None:
        self._posterior = posterior
        self._factors: dict[float, tuple[Floats, bool]] = {}
        """The Cholesky factor for each noise ratio that has been needed since the last fit."""

    def _solve(self, noise_ratio: float, b: Floats) -> Floats:
        """(K + noise_ratio · I)⁻¹ b"""
        from scipy.linalg import cho_factor, cho_solve

        if noise_ratio not in self._factors:
            posterior = self._posterior
            K = _kernel_matrix(posterior.points[:, : posterior.samples.held[0]].T)
            K[np.diag_indices_from(K)] += noise_ratio
            self._factors[noise_ratio] = cho_factor(K, overwrite_a=True)
        return cho_solve(self._factors[noise_ratio], b)

    def fit(self) -> None:
        posterior = self._posterior
        self._factors.clear()
        x, y = posterior.samples.standardize()
        subset = np.random.default_rng(0).permutation(len(x))[:_TUNING_POINTS]
        varying = np.flatnonzero(y.any(axis=0))
        sharpness, variances = _tune(x[subset], y[np.ix_(subset, varying)])
        posterior.sharpness[:] = sharpness
        posterior.tuned[:, varying] = variances
        posterior.points[:, : len(x)] = (x * sharpness).T
        for j in varying:
            posterior.weights[j, : len(x)] = self._solve(posterior.tuned[_NOISE_RATIO, j], y[:, j])
        noise_variance = posterior.tuned[_NOISE_RATIO] * posterior.tuned[_SIGNAL]
        posterior.noise[:] = np.sqrt(noise_variance) * posterior.samples.y_units[SCALE]
        self._factors.clear()  # They are large, and only `predictive_std` needs them again.

    def predictive_std(self, x: Floats) -> Floats:
        """√(signal · (1 − kᵀ (K + ratio · I)⁻¹ k + ratio)), in the problem's units."""
        posterior = self._posterior
        posterior.write_kernel(x)
        k = posterior.scratch_kernel[: posterior.samples.held[0]]
        noise_ratios, signals = posterior.tuned
        explained = np.ones(len(noise_ratios))
        for j in np.flatnonzero(noise_ratios):  # The others have never varied.
            explained[j] = k @ self._solve(noise_ratios[j], k)
        variances = signals * (np.maximum(1 - explained, 0) + noise_ratios)
        return posterior.samples.y_units[SCALE] * np.sqrt(variances)


def _kernel_matrix(points: Floats) -> Floats:
    from scipy.spatial.distance import cdist

    return np.exp(-cdist(points, points, "sqeuclidean") / 2)


def _tune(x: Floats, y: Floats) -> tuple[Floats, Floats]:
    """The sharpness of each input, and the noise ratio and signal variance of each output."""
    from scipy.optimize import minimize

    inputs = x.shape[1]
    best = minimize(
        lambda log_sharpness: _profile_loss(log_sharpness, x, y)[:2],
        np.full(inputs, -np.log(inputs) / 2),
        jac=True,
        bounds=[_LOG_SHARPNESS_BOUNDS] * inputs,
        options={"maxfun": _TUNING_EVALUATIONS},
    ).x
    _, _, variances = _profile_loss(best, x, y)
    return np.exp(best), variances


def _profile_loss(log_sharpness: Floats, x: Floats, y: Floats) -> tuple[float, Floats, Floats]:
    """−2 log marginal likelihood, up to a constant, with each output's variances at their best.

    Returns the loss, its gradient (Rasmussen and Williams 2006, equation 5.9), and those variances.
    One eigendecomposition of the kernel serves every noise ratio.
    """
    count = len(x)
    z = x * np.exp(log_sharpness)
    K = _kernel_matrix(z)
    eigenvalues, eigenvectors = np.linalg.eigh(K)
    rotated_y = eigenvectors.T @ y
    # These three have a row for each noise ratio.
    spectra = np.maximum(eigenvalues, 0) + _NOISE_RATIOS[:, None]
    signals = np.maximum((1 / spectra) @ rotated_y**2 / count, _LEAST_SIGNAL)
    losses = count * np.log(signals) + np.log(spectra).sum(axis=1, keepdims=True)

    best = losses.argmin(axis=0)
    outputs = np.arange(y.shape[1])
    signal = signals[best, outputs]
    alpha = eigenvectors @ (rotated_y / spectra[best].T) / np.sqrt(signal)
    sum_of_inverses = (eigenvectors * (1 / spectra[best]).sum(axis=0)) @ eigenvectors.T
    W = (alpha @ alpha.T - sum_of_inverses) * K
    gradient = 2 * (W.sum(axis=1) @ z**2 - (z * (W @ z)).sum(axis=0))
    return losses[best, outputs].sum(), gradient, np.array([_NOISE_RATIOS[best], signal])
