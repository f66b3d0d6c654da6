"""SGD, RMSProp and Adam, with gradient clipping. They ascend: errors point the way to go."""

import math
from typing import NamedTuple

import numpy as np

from sterling.arrays import Floats, Integers
from sterling.compiled import part
from sterling.compiled.blas import aligned
from sterling.compiled.linked import routine

OPTIMIZERS = ("sgd", "rmsprop", "adam")
_SGD, _RMSPROP, _ADAM = range(3)

_single = np.float32
_TINY = _single(1e-30)
"""Averages are dropped below this, because arithmetic on subnormal numbers is slow."""


@part
class Optimizer(NamedTuple):
    kind: int
    clip: float
    """A longer gradient is scaled down to this length."""
    weights: Floats
    moments: Floats
    """Running means of the gradient and of its square."""
    updates: Integers
    """How many steps were taken, and how often the weights were changed in another way."""
    scratch_gradient: Floats
    """It adds up until a step is taken."""

    @classmethod
    def of(cls, name: str, clip: float | None, weights: Floats) -> "Optimizer":
        kind = OPTIMIZERS.index(name)
        moments = np.zeros((2, len(weights) * (kind != _SGD)), _single)
        state = aligned(weights), moments, np.zeros(2, np.int64), aligned(0 * weights)
        return cls(kind, float(clip or math.inf), *state)


@routine
def ascend(optimizer: Optimizer, step_size: float) -> None:
    """Take one step along the gradient, and clear it."""
    weights, gradient = optimizer.weights, optimizer.scratch_gradient
    squares = _single(0)
    for i in range(len(gradient)):
        squares += gradient[i] * gradient[i]
    if not squares * step_size**2 < 1e37:
        for i in range(len(gradient)):
            gradient[i] = 0
        raise FloatingPointError("the gradient has diverged")
    shrink = _single(min(1.0, optimizer.clip / (math.sqrt(squares) + 1e-30)))
    optimizer.updates[0] += 1

    if optimizer.kind == _SGD:
        rate = _single(step_size) * shrink
        for i in range(len(gradient)):
            weights[i] += rate * gradient[i]
            gradient[i] = 0
        return

    # RMSProp is Adam without momentum, and without the correction for starting from 0.
    first, second, size, spread = 0.0, 0.99, step_size, 1.0
    if optimizer.kind == _ADAM:
        first, second, count = 0.9, 0.999, float(optimizer.updates[0])
        size, spread = step_size / (1 - first**count), math.sqrt(1 - second**count)
    means, powers = optimizer.moments[0], optimizer.moments[1]
    new_mean, new_power = _single(1 - first), _single(1 - second)
    rate, floor = _single(size * spread), _single(1e-8 * spread)
    for i in range(len(gradient)):
        slope = shrink * gradient[i]
        mean = means[i] + new_mean * (slope - means[i])
        power = powers[i] + new_power * (slope * slope - powers[i])
        means[i] = mean if abs(mean) > _TINY else _single(0)
        powers[i] = power if power > _TINY else _single(0)
        weights[i] += rate * mean / (np.sqrt(power) + floor)
        gradient[i] = 0
