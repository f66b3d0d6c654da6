"""A Gaussian-process model, as in PILCO (Deisenroth and Rasmussen 2011).

The kernel is squared-exponential, with a length for each input. The outputs share the lengths, and
each has its own noise. Both are set by the marginal likelihood of a subset of the steps.
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from sterling import checks
from sterling.arrays import Floats
from sterling.compiled import part
from sterling.compiled.arithmetic import dot
from sterling.errors import SterlingError
from sterling.functions.kinds import plain_basis
from sterling.learned_models.kind import Built, ModelKind
from sterling.learned_models.regression import Layout, Samples, regressed
from sterling.training.task import Task

_TUNING_POINTS = 300
_RATIOS = 10.0 ** np.arange(-7, 3)
"""The choices for the noise's variance, as a share of the signal's."""


@dataclass(frozen=True, kw_only=True)
class GaussianProcess(ModelKind):
    """It holds at most `max_steps`: a fit takes their cube in time, and their square in memory."""

    max_steps: int = 5_000

    def __post_init__(self) -> None:
        size = checks.count("max_steps", self.max_steps)
        checks.fits_in_memory("A Gaussian process", 40 * size**2, "Lower max_steps.")

    def build(self, task: Task) -> Built:
        layout, size = Layout.of(task, plain_basis(task.states)), int(self.max_steps)
        shapes: list[Any] = [
            layout.inputs,
            (layout.inputs, size),
            (layout.outputs, size),
            layout.outputs,
        ]
        lengths, points, weights, noise = map(np.zeros, shapes)
        process = _Process(
            Samples.of(layout, size),
            lengths,
            points,
            weights,
            noise,
            np.zeros((2, layout.outputs)),
            np.zeros(size),
        )
        factors: dict[float, Any] = {}

        def refit() -> None:
            factors.clear()
            _fit(process, factors)

        return regressed(task, layout, process, refit, lambda x: _spread(process, factors, x))


@part
class _Process(NamedTuple):
    samples: Samples
    sharpness: Floats
    """One over each length."""
    points: Floats
    """(inputs, steps), in lengths."""
    weights: Floats
    noise: Floats
    tuned: Floats
    """For each output: the share of noise, and the signal's variance."""
    scratch: Floats

    def add(self, x: Floats, y: Floats, number: int) -> None:
        if number >= len(self.scratch):
            raise SterlingError(
                "The Gaussian process has more steps than its max_steps, which is 5,000 by "
                "default. Raise that, give it fewer, or use NeuralModel."
            )
        self.samples.add(x, y, number)

    def compare(self, x: Floats) -> None:
        """Write the kernel between x and each point."""
        near = self.scratch[: self.samples.held[0]]
        for n in range(len(near)):
            near[n] = 0
        for i in range(len(x)):
            own, others = self.samples.scaled(x, i) * self.sharpness[i], self.points[i]
            for n in range(len(near) if self.samples.x_units[1, i] else 0):
                near[n] += (others[n] - own) ** 2
        for n in range(len(near)):
            near[n] = math.exp(-near[n] / 2)

    def mean(self, x: Floats, out: Floats) -> None:
        self.compare(x)
        near = self.scratch[: self.samples.held[0]]
        for j in range(len(out)):
            out[j] = dot(near, self.weights[j]) if self.samples.y_units[1, j] else 0.0
        self.samples.unscale(out)


def _kernel(points: Floats) -> Floats:
    from scipy.spatial.distance import cdist

    return np.exp(-cdist(points, points, "sqeuclidean") / 2)


def _evidence(log_sharpness: Floats, x: Floats, y: Floats) -> tuple[float, Floats, Floats]:
    """Minus the log likelihood at each output's best noise and signal, its slope, and those."""
    z = x * np.exp(log_sharpness)
    K, count = _kernel(z), len(x)
    spectrum, axes = np.linalg.eigh(K)
    spectra, turned = np.maximum(spectrum, 0) + _RATIOS[:, None], axes.T @ y
    signals = np.maximum((1 / spectra) @ turned**2 / count, 1e-12)
    losses = count * np.log(signals) + np.log(spectra).sum(axis=1, keepdims=True)
    best, each = losses.argmin(axis=0), np.arange(y.shape[1])
    pull = axes @ (turned / spectra[best].T) / np.sqrt(signals[best, each])
    W = (pull @ pull.T - (axes * (1 / spectra[best]).sum(axis=0)) @ axes.T) * K
    slope = 2 * (W.sum(axis=1) @ z**2 - (z * (W @ z)).sum(axis=0))
    return losses[best, each].sum(), slope, np.array([_RATIOS[best], signals[best, each]])


def _factor(process: _Process, factors: dict[float, Any], ratio: float) -> Any:
    from scipy.linalg import cho_factor

    if ratio not in factors:
        K = _kernel(process.points[:, : process.samples.held[0]].T)
        K.flat[:: len(K) + 1] += ratio
        factors[ratio] = cho_factor(K, overwrite_a=True)
    return factors[ratio]


def _fit(process: _Process, factors: dict[float, Any]) -> None:
    from scipy.linalg import cho_solve
    from scipy.optimize import minimize

    x, y = process.samples.standardized()
    chosen = np.random.default_rng(0).permutation(len(x))[:_TUNING_POINTS]
    varying = np.flatnonzero(y.any(axis=0))
    some = x[chosen], y[np.ix_(chosen, varying)]
    start, bounds = np.full(x.shape[1], -np.log(x.shape[1]) / 2), [(-5, 3)] * x.shape[1]
    best = minimize(
        lambda at: _evidence(at, *some)[:2], start, jac=True, bounds=bounds, options={"maxfun": 25}
    ).x
    process.sharpness[:], process.tuned[:, varying] = np.exp(best), _evidence(best, *some)[2]
    process.points[:, : len(x)] = (x * process.sharpness).T
    for j in varying:
        process.weights[j, : len(x)] = cho_solve(
            _factor(process, factors, process.tuned[0, j]), y[:, j]
        )
    process.noise[:] = np.sqrt(process.tuned.prod(axis=0)) * process.samples.y_units[1]
    factors.clear()


def _spread(process: _Process, factors: dict[float, Any], x: Floats) -> Floats:
    from scipy.linalg import cho_solve

    process.compare(x)
    near, (ratios, signals) = process.scratch[: process.samples.held[0]], process.tuned
    known = [near @ cho_solve(_factor(process, factors, r), near) if r else 1 for r in ratios]
    return process.samples.y_units[1] * np.sqrt(
        signals * (np.maximum(1 - np.array(known), 0) + ratios)
    )
