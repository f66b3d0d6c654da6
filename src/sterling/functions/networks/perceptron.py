"""The compiled multilayer perceptron, in float32 on BLAS.

Its weights are one vector. A layer is an (inputs + 1, outputs) matrix whose last row is the bias.
"""

import itertools
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from sterling.arrays import INDEX, Floats, Integers, frozen
from sterling.compiled import Callbacks, part
from sterling.compiled.blas import AS_IS, TRANSPOSED, aligned, multiply, sgemm_address
from sterling.compiled.linked import Linked, quick, routine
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


@quick
def _tanh(x: Any) -> Any:
    """Right to float32's rounding. The library's tanh does not use vector instructions."""
    x = _single(9) if x > _single(9) else _single(-9) if x < _single(-9) else x
    square, above, below = x * x, _P[0], _Q[0]
    for i in range(1, len(_P)):
        above, below = above * square + _P[i], below * square + _Q[i]
    return x * above / below


@part
class Layers(NamedTuple):
    sgemm: int
    rectifies: bool
    sizes: Integers
    weight_starts: Integers
    unit_starts: Integers
    weights: Floats
    scratch_gradient: Floats
    scratch_units: Floats
    """One layer after another, from the inputs on."""
    scratch_errors: Floats
    """Laid out as the units are."""
    scratch_turned: Floats
    """Laid out as the weights are, with each layer transposed."""
    ones: Floats

    def rows(self, of: Floats, layer: int, first: int, count: int) -> tuple[Floats, int, int]:
        width = self.sizes[layer]
        return of[self.unit_starts[layer] + first * width :][: count * width], width, AS_IS

    def matrix(self, of: Floats, layer: int, reading: int) -> tuple[Floats, int, int]:
        return of[self.weight_starts[layer] :], self.sizes[layer + 1], reading

    def turn(self, layer: int) -> None:
        fan, size, start = self.sizes[layer], self.sizes[layer + 1], self.weight_starts[layer]
        weights, turned = self.weights[start:], self.scratch_turned[start:]
        for unit in range(size):
            row = turned[unit * fan :][:fan]
            for i in range(len(row)):
                row[i] = weights[INDEX(i * size + unit)]

    def bias(self, of: Floats, layer: int) -> tuple[Floats, int, int]:
        fan, size = self.sizes[layer], self.sizes[layer + 1]
        return of[self.weight_starts[layer] + fan * size :], size, AS_IS


@routine
def _forward(net: Layers, rows: float) -> None:
    for first in range(0, int(rows), _BLOCK):
        count = min(_BLOCK, int(rows) - first)
        for layer in range(len(net.sizes) - 1):
            fan, size = net.sizes[layer], net.sizes[layer + 1]
            below = net.rows(net.scratch_units, layer, first, count)
            above = net.rows(net.scratch_units, layer + 1, first, count)
            weights, units = net.matrix(net.weights, layer, AS_IS), above[0]
            ones, bias = (net.ones, 1, AS_IS), net.bias(net.weights, layer)
            multiply(net.sgemm, (count, 1, size), ones, bias, 0.0, above)
            multiply(net.sgemm, (count, fan, size), below, weights, 1.0, above)
            if layer == len(net.sizes) - 2:
                break
            if net.rectifies:
                for i in range(len(units)):
                    units[i] = _single(0) if units[i] < 0 else units[i]
            else:
                for i in range(len(units)):
                    units[i] = _tanh(units[i])


@routine
def _backward(net: Layers, rows: float) -> None:
    turned = rows > _BLOCK  # BLAS would transpose the weights again for each block.
    for layer in range(1, (len(net.sizes) - 1) * turned):
        net.turn(layer)
    for first in range(0, int(rows), _BLOCK):
        count = min(_BLOCK, int(rows) - first)
        for layer in range(len(net.sizes) - 2, -1, -1):
            fan, size = net.sizes[layer], net.sizes[layer + 1]
            units = net.rows(net.scratch_units, layer, first, count)[0]
            errors = net.rows(net.scratch_errors, layer + 1, first, count)
            gradient = net.matrix(net.scratch_gradient, layer, AS_IS)
            ones, bias = (net.ones, count, AS_IS), net.bias(net.scratch_gradient, layer)
            multiply(net.sgemm, (fan, count, size), (units, fan, TRANSPOSED), errors, 1.0, gradient)
            multiply(net.sgemm, (1, count, size), ones, errors, 1.0, bias)
            if layer == 0:
                break
            below = net.rows(net.scratch_errors, layer, first, count)
            weights, back = net.matrix(net.weights, layer, TRANSPOSED), below[0]
            if turned:
                weights = net.scratch_turned[net.weight_starts[layer] :], fan, AS_IS
            multiply(net.sgemm, (count, size, fan), errors, weights, 0.0, below)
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

    def cell(self, state: Any) -> int:
        return self.inputs.cell(state)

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

    def size(self, rows: int, width: int) -> int:
        """About how many numbers it needs, with a batch of so many rows."""
        sizes = [*self._sizes, width]
        return 6 * sum(a * b for a, b in itertools.pairwise(sizes)) + 2 * rows * sum(sizes)

    def initial(self, width: int, gain: float, rng: Generator) -> tuple[Floats, Floats]:
        pairs = itertools.pairwise(self._sizes)
        body = [random_layer(fan, size, np.sqrt(2), rng).ravel() for fan, size in pairs]
        return np.concatenate([[], *body]), random_layer(self._sizes[-1], width, gain, rng)

    def engine(
        self, optimizer: Optimizer, rows: int, width: int, callbacks: Callbacks
    ) -> tuple[PerceptronEngine, Floats, Floats]:
        sizes = np.array([*self._sizes, width], np.int64)
        counts = (sizes[:-1] + 1) * sizes[1:]
        starts = np.cumsum([0, *(-(-rows * sizes // 16) * 16)])
        units, errors = (aligned(np.zeros(starts[-1])) for _ in range(2))
        layers = Layers(
            sgemm=sgemm_address(),
            rectifies=self.activation == "relu",
            sizes=frozen(sizes),
            weight_starts=frozen(np.cumsum(counts) - counts),
            unit_starts=frozen(starts),
            weights=frozen(optimizer.weights),
            scratch_gradient=optimizer.scratch_gradient,
            scratch_units=units,
            scratch_errors=errors,
            scratch_turned=aligned(optimizer.weights),
            ones=frozen(np.ones(_BLOCK), _single),
        )
        calls = Linked.to(_forward, layers), Linked.to(_backward, layers)
        inputs = units[: rows * sizes[0]].reshape(rows, -1)
        ends = (side[starts[-2] :][: rows * width].reshape(rows, width) for side in (units, errors))
        return PerceptronEngine(self.inputs, layers, *calls, inputs), next(ends), next(ends)

    def named(self, weights: Floats, width: int) -> dict[str, Floats]:
        """The scaling of the inputs is folded into the first layer."""
        arrays: dict[str, Floats] = {}
        start = 0
        for layer, (fan, size) in enumerate(itertools.pairwise([*self._sizes, width])):
            matrix = weights[start : (start := start + (fan + 1) * size)].reshape(-1, size)
            weight, bias = matrix[:-1], matrix[-1]
            if layer == 0 and isinstance(self.inputs, Scaled):
                weight = self.inputs.factor[:, None] * weight
                bias = bias - self.inputs.center @ weight
            arrays |= {f"{layer}.weight": weight, f"{layer}.bias": bias}
        return {name: array.astype(_single) for name, array in arrays.items()}
