"""SGD, RMSProp and Adam, with gradient clipping. They all do gradient ascent."""

import math
from typing import NamedTuple

import numpy as np

from sterling.arrays import Floats, Integers
from sterling.compiled import part
from sterling.compiled.blas import aligned
from sterling.compiled.linked import routine

OPTIMIZERS = ("sgd", "rmsprop", "adam")
_SGD, _RMSPROP, _ADAM = range(3)

STEPS_TAKEN, OTHER_CHANGES = range(2)
"""The entries of `Optimizer.updates`."""

# These are PyTorch's defaults.
_ADAM_BETA_1, _ADAM_BETA_2 = 0.9, 0.999
_RMSPROP_DECAY = 0.99
_EPSILON = 1e-8

_TINY = np.float32(1e-30)
"""Moments below this become 0, because arithmetic on subnormal numbers is slow."""
_LEAST_MOMENT_RATIO = np.float32(1 / 128)
"""With these decays, the second moment is never below this share of the first one's square. But a
thread of Hogwild training may see another's update of only the first, and take a huge step."""
_LARGEST_SQUARED_STEP = 1e37
"""A float32 overflows soon after this."""


@part
class Optimizer(NamedTuple):
    kind: int
    clip: float
    """A gradient with a larger norm is scaled down to this one."""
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
        return cls(
            kind=kind,
            clip=float(clip or math.inf),
            weights=aligned(weights),
            moments=np.zeros((2, 0 if kind == _SGD else len(weights)), np.float32),
            updates=np.zeros(2, np.int64),
            scratch_gradient=aligned(np.zeros_like(weights)),
        )


@routine
def ascend(optimizer: Optimizer, step_size: float) -> None:
    """Take one step up the gradient, and clear the gradient."""
    weights = optimizer.weights
    gradient = optimizer.scratch_gradient
    squared_norm = np.float32(0)
    for i in range(len(gradient)):
        squared_norm += gradient[i] * gradient[i]
    if not squared_norm * step_size**2 < _LARGEST_SQUARED_STEP:
        for i in range(len(gradient)):
            gradient[i] = 0
        raise FloatingPointError("the gradient has diverged")
    clip_factor = np.float32(min(1.0, optimizer.clip / (math.sqrt(squared_norm) + 1e-30)))
    optimizer.updates[STEPS_TAKEN] += 1

    if optimizer.kind == _SGD:
        rate = np.float32(step_size) * clip_factor
        for i in range(len(gradient)):
            weights[i] += rate * gradient[i]
            gradient[i] = 0
        return

    if optimizer.kind == _ADAM:
        beta_1, beta_2 = _ADAM_BETA_1, _ADAM_BETA_2
        steps = float(optimizer.updates[STEPS_TAKEN])
        bias_1 = 1 - beta_1**steps
        root_bias_2 = math.sqrt(1 - beta_2**steps)
    else:
        # RMSProp is Adam without momentum, and without bias correction.
        beta_1, beta_2 = 0.0, _RMSPROP_DECAY
        bias_1 = root_bias_2 = 1.0
    first_moments, second_moments = optimizer.moments[0], optimizer.moments[1]
    first_rate, second_rate = np.float32(1 - beta_1), np.float32(1 - beta_2)
    rate = np.float32(step_size / bias_1 * root_bias_2)
    epsilon = np.float32(_EPSILON * root_bias_2)
    for i in range(len(gradient)):
        slope = clip_factor * gradient[i]
        first = first_moments[i] + first_rate * (slope - first_moments[i])
        second = second_moments[i] + second_rate * (slope * slope - second_moments[i])
        second = max(second, _LEAST_MOMENT_RATIO * first * first)
        first_moments[i] = first if abs(first) > _TINY else np.float32(0)
        second_moments[i] = second if second > _TINY else np.float32(0)
        weights[i] += rate * first / (np.sqrt(second) + epsilon)
        gradient[i] = 0
