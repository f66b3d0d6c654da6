"""The compiled multilayer perceptron, in float32 on BLAS.

Its weights are one vector. Each layer is an (inputs + 1, outputs) matrix whose last row is the bias.
"""

import itertools
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from sterling.arrays import Floats, Integers, frozen
from sterling.compiled import Callbacks, part
from sterling.compiled.linked import Linked, helper, routine
from sterling.functions.networks.inputs import Inputs, Scaled
from sterling.functions.networks.optimizers import Optimizer

ACTIVATIONS = ("relu", "tanh")

_BLOCK = 64
"""So many rows of a small network stay in the cache, and BLAS gives them no threads."""
_single = np.float32


def _lambert(terms: int) -> list[tuple[Any, ...]]:
    """tanh x = x / (1 + x² / (3 + x² / (5 + ...))), as x P(x²) / Q(x²), highest power first."""
    above, below = np.poly1d([1.0]), np.poly1d([2.0 * terms - 1])
    for odd in range(2 * terms - 3, 0, -2):
        above, below = below, odd * below + np.poly1d([1.0, 0]) * above
    return [tuple((side.coeffs / below(0)).astype(_single)) for side in (above, below)]


_P, _Q = _lambert(13)


@helper
def _tanh(x: Any) -> Any:
    """Right to float32's rounding. The library's tanh does not use vector instructions."""
    x = _single(9) if x > _single(9) else _single(-9) if x < _single(-9) else x
    square, above, below = x * x, _P[0], _Q[0]
    for i in range(1, len(_P)):
        above, below = above * square + _P[i], below * square + _Q[i]
    return x * above / below


@part
class Layers(NamedTuple):
    rectifies: bool
    sizes: Integers
    weight_starts: Integers
    unit_starts: Integers
    weights: Floats
    scratch_gradient: Floats
    scratch_units: Floats
    """Each layer's (rows, size) outputs, one layer after another, from the inputs on."""
    scratch_errors: Floats
    """Laid out as the units are."""
    scratch_product: Floats


@helper
def _matrix(flat: Floats, start: int, rows: int, columns: int) -> Floats:
    return flat[start : start + rows * columns].reshape(rows, columns)


@routine
def _forward(net: Layers, rows: float) -> None:
    last = len(net.sizes) - 2
    for first in range(0, int(rows), _BLOCK):
        count = min(_BLOCK, int(rows) - first)
        for layer in range(last + 1):
            fan, size, start = net.sizes[layer], net.sizes[layer + 1], net.weight_starts[layer]
            below = _matrix(net.scratch_units, net.unit_starts[layer] + first * fan, count, fan)
            units = net.scratch_units[net.unit_starts[layer + 1] + first * size :][: count * size]
            above, bias = units.reshape(count, size), net.weights[start + fan * size :]
            np.dot(below, _matrix(net.weights, start, fan, size), above)
            for row in range(count):
                for unit in range(size):
                    above[row, unit] += bias[unit]
            if layer < last and net.rectifies:
                for i in range(len(units)):
                    units[i] = _single(0) if units[i] < 0 else units[i]
            elif layer < last:
                for i in range(len(units)):
                    units[i] = _tanh(units[i])


@routine
def _backward(net: Layers, rows: float) -> None:
    for first in range(0, int(rows), _BLOCK):
        count = min(_BLOCK, int(rows) - first)
        for layer in range(len(net.sizes) - 2, -1, -1):
            fan, size, start = net.sizes[layer], net.sizes[layer + 1], net.weight_starts[layer]
            below, above = net.unit_starts[layer] + first * fan, net.unit_starts[layer + 1]
            units, product = net.scratch_units[below : below + count * fan], net.scratch_product
            errors = _matrix(net.scratch_errors, above + first * size, count, size)
            np.dot(units.reshape(count, fan).T, errors, _matrix(product, 0, fan, size))
            gradient, bias = (
                net.scratch_gradient[start:],
                net.scratch_gradient[start + fan * size :],
            )
            for i in range(fan * size):
                gradient[i] += product[i]
            for row in range(count):
                for unit in range(size):
                    bias[unit] += errors[row, unit]
            if layer == 0:
                break
            back = net.scratch_errors[below : below + count * fan]
            np.dot(errors, _matrix(net.weights, start, fan, size).T, back.reshape(count, fan))
            if net.rectifies:
                for i in range(len(back)):
                    back[i] = back[i] if units[i] > 0 else _single(0)
            else:
                for i in range(len(back)):
                    back[i] *= _single(1) - units[i] * units[i]


@part
class PerceptronEngine(NamedTuple):
    inputs: Inputs
    layers: Layers
    forwards: Linked
    backwards: Linked
    scratch_inputs: Floats

    def load(self, row: int, state: Any) -> None:
        self.inputs.write(state, self.scratch_inputs[row])

    def forward(self, rows: int) -> None:
        self.forwards.call(self.layers, rows)

    def backward(self, rows: int) -> None:
        self.backwards.call(self.layers, rows)


def random_layer(fan: int, size: int, gain: float, rng: Generator) -> Floats:
    """Weights of variance gain² / fan, and a bias of 0."""
    return np.vstack([rng.normal(0, gain / np.sqrt(fan), (fan, size)), np.zeros(size)])


@dataclass(frozen=True, eq=False)
class Perceptron:
    inputs: Inputs
    hidden: tuple[int, ...]
    activation: str

    @property
    def _sizes(self) -> list[int]:
        return [self.inputs.size(), *self.hidden]

    def size(self, rows: int) -> int:
        """About how many numbers it needs, with a batch of so many rows."""
        sizes = self._sizes
        return 6 * sum(a * b for a, b in itertools.pairwise(sizes)) + 2 * rows * sum(sizes)

    def initial(self, width: int, gain: float, rng: Generator) -> tuple[Floats, Floats]:
        pairs = itertools.pairwise(self._sizes)
        body = [random_layer(fan, size, np.sqrt(2), rng).ravel() for fan, size in pairs]
        return np.concatenate([[], *body]), random_layer(self._sizes[-1], width, gain, rng)

    def engine(
        self, optimizer: Optimizer, rows: int, width: int, callbacks: Callbacks
    ) -> tuple[PerceptronEngine, Floats, Floats]:
        sizes = np.array([*self._sizes, width], np.int64)
        counts, starts = (sizes[:-1] + 1) * sizes[1:], rows * np.append(0, np.cumsum(sizes))
        units, errors = np.zeros((2, starts[-1]), _single)
        layers = Layers(
            *(self.activation == "relu", frozen(sizes), frozen(np.cumsum(counts) - counts)),
            *(frozen(starts), frozen(optimizer.weights), optimizer.scratch_gradient, units, errors),
            np.zeros(counts.max(), _single),
        )
        calls = Linked.to(_forward, layers), Linked.to(_backward, layers)
        inputs = units[: starts[1]].reshape(rows, -1)
        ends = (side[starts[-2] :].reshape(rows, width) for side in (units, errors))
        return PerceptronEngine(self.inputs, layers, *calls, inputs), next(ends), next(ends)

    def named(self, weights: Floats, width: int) -> dict[str, Floats]:
        """The scaling of the inputs is folded into the first layer."""
        arrays, start = {}, 0
        for layer, (fan, size) in enumerate(itertools.pairwise([*self._sizes, width])):
            matrix = weights[start : (start := start + (fan + 1) * size)].reshape(-1, size)
            weight, bias = matrix[:-1], matrix[-1]
            if layer == 0 and isinstance(self.inputs, Scaled):
                weight = self.inputs.factor[:, None] * weight
                bias = bias - self.inputs.center @ weight
            arrays |= {f"{layer}.weight": weight, f"{layer}.bias": bias}
        return {name: array.astype(_single) for name, array in arrays.items()}
