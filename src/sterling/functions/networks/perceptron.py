"""The compiled multilayer perceptron, in float32 on BLAS.

Its weights are one vector. A layer is an (inputs + 1, outputs) matrix whose last row is the bias.
"""

import itertools
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from numpy.random import Generator

from sterling.arrays import INDEX, Array, Floats, Integers, frozen
from sterling.compiled import Callbacks, part
from sterling.compiled.blas import AS_IS, TRANSPOSED, USES_TILES, Matrix, Multiplier, aligned
from sterling.compiled.linked import Linked, quick, routine
from sterling.functions.networks.inputs import Inputs, Scaled
from sterling.functions.networks.optimizers import Optimizer

ACTIVATIONS = ("relu", "tanh")

COPIES_OF_WEIGHTS = 6
"""About how many arrays have the size of the weights: the gradient, the moments and so on."""

_BLOCK = 64
"""So many rows of a small network stay in the cache, and BLAS gives them no threads."""
_LEAST_TILED_ROWS = 32
"""Ours. With fewer, transposing the weights takes longer than tiles save."""
_CACHE_LINE = 16
"""In float32 numbers."""
_HE_GAIN = np.sqrt(2)
"""The scale of a hidden layer's first weights (He et al. 2015)."""
_SATURATED = np.float32(9)
"""Beyond this, tanh is ±1 in float32."""


def _lambert_coefficients(terms: int) -> list[tuple[np.float32, ...]]:
    """Lambert's fraction, tanh x = x / (1 + x² / (3 + x² / (5 + ...))), as x P(x²) / Q(x²).

    Returns the coefficients of P and of Q, from the highest power down.
    """
    numerator = np.poly1d([1.0])
    denominator = np.poly1d([2.0 * terms - 1])
    for odd in range(2 * terms - 3, 0, -2):
        numerator, denominator = denominator, odd * denominator + np.poly1d([1.0, 0]) * numerator
    return [
        tuple((polynomial.coeffs / denominator(0)).astype(np.float32))
        for polynomial in (numerator, denominator)
    ]


_P, _Q = _lambert_coefficients(13)


@quick
def quick_tanh(x: np.float32) -> np.float32:
    """tanh, right to float32's rounding. The library's own does not use vector instructions."""
    if x > _SATURATED:
        x = _SATURATED
    elif x < -_SATURATED:
        x = -_SATURATED
    square = x * x
    numerator, denominator = _P[0], _Q[0]
    for i in range(1, len(_P)):
        numerator = numerator * square + _P[i]
        denominator = denominator * square + _Q[i]
    return x * numerator / denominator


@part
class Layers(NamedTuple):
    """The arrays of a perceptron. Layer 0 is the inputs, and weight matrix i leads from layer i."""

    blas: Multiplier
    is_relu: bool
    sizes: Integers
    weight_starts: Integers
    unit_starts: Integers
    weights: Floats
    scratch_gradient: Floats
    scratch_units: Floats
    """The activations of a batch, one layer after another."""
    scratch_deltas: Floats
    """The gradients with respect to the units, laid out as those are."""
    scratch_transposed: Floats
    """The weights, laid out as they are, but with each matrix transposed."""
    scratch_active: Integers
    """Room to list a layer's units that are not 0."""
    ones: Floats

    def rows(self, array: Floats, layer: int, first: int, count: int) -> Matrix:
        """Some rows of a layer, in an array that is laid out as the units are."""
        width = self.sizes[layer]
        return array[self.unit_starts[layer] + first * width :][: count * width], width, AS_IS

    def matrix(self, array: Floats, layer: int, reading: int) -> Matrix:
        """A layer's matrix, in an array that is laid out as the weights are."""
        return array[self.weight_starts[layer] :], self.sizes[layer + 1], reading

    def bias(self, array: Floats, layer: int) -> Matrix:
        fan_in, fan_out = self.sizes[layer], self.sizes[layer + 1]
        return array[self.weight_starts[layer] + fan_in * fan_out :], fan_out, AS_IS

    def transpose_for(self, rows: int, lowest: int) -> bool:
        """BLAS would transpose the weights again for each block, and tiles cannot at all."""
        pays = rows > _BLOCK or (USES_TILES and rows >= _LEAST_TILED_ROWS)
        if pays:
            for layer in range(lowest, len(self.sizes) - 1):
                self.transpose(layer)
        return pays

    def propagate(self, layer: int, first: int, count: int, is_transposed: bool) -> None:
        """Carry the gradient of some rows from the layer above to this one."""
        fan_in, fan_out = self.sizes[layer], self.sizes[layer + 1]
        above = self.rows(self.scratch_deltas, layer + 1, first, count)
        below = self.rows(self.scratch_deltas, layer, first, count)
        weights = self.matrix(self.weights, layer, TRANSPOSED)
        if is_transposed:
            weights = self.scratch_transposed[self.weight_starts[layer] :], fan_in, AS_IS
        self.blas.multiply((count, fan_out, fan_in), above, weights, 0.0, below)
        if layer == 0:
            return
        units = self.rows(self.scratch_units, layer, first, count)[0]
        deltas = below[0]
        if self.is_relu:
            for i in range(len(deltas)):
                deltas[i] *= np.float32(units[i] > 0)
        else:
            for i in range(len(deltas)):
                deltas[i] *= np.float32(1) - units[i] * units[i]

    def transpose(self, layer: int) -> None:
        fan_in, fan_out = self.sizes[layer], self.sizes[layer + 1]
        weights = self.weights[self.weight_starts[layer] :]
        transposed = self.scratch_transposed[self.weight_starts[layer] :]
        for unit in range(fan_out):
            row = transposed[unit * fan_in :][:fan_in]
            for i in range(len(row)):
                row[i] = weights[INDEX(i * fan_out + unit)]


@quick
def _affine(inputs: Floats, matrix: Floats, active: Integers, out: Floats) -> None:
    """One row through a layer. BLAS would copy the matrix first, and read idle units' rows."""
    width = len(out)
    count = 0
    for i in range(len(inputs)):
        active[count] = i
        count += inputs[i] != 0
    bias = matrix[len(inputs) * width :][:width]
    for unit in range(width):
        out[unit] = bias[unit]
    # Four rows at a time, so that the sums are loaded and stored a quarter as often.
    for k in range(0, count - 3, 4):
        a, b, c, d = active[k], active[k + 1], active[k + 2], active[k + 3]
        xa, xb, xc, xd = inputs[a], inputs[b], inputs[c], inputs[d]
        wa, wb = matrix[a * width :], matrix[b * width :]
        wc, wd = matrix[c * width :], matrix[d * width :]
        for unit in range(width):
            out[unit] += xa * wa[unit] + xb * wb[unit] + xc * wc[unit] + xd * wd[unit]
    for i in active[count - count % 4 : count]:
        x, weights = inputs[i], matrix[i * width :]
        for unit in range(width):
            out[unit] += x * weights[unit]


@routine
def _forward(net: Layers, rows: float) -> None:
    last_layer = len(net.sizes) - 2
    for first in range(0, int(rows), _BLOCK):
        count = min(_BLOCK, int(rows) - first)
        for layer in range(last_layer + 1):
            fan_in, fan_out = net.sizes[layer], net.sizes[layer + 1]
            below = net.rows(net.scratch_units, layer, first, count)
            above = net.rows(net.scratch_units, layer + 1, first, count)
            weights = net.matrix(net.weights, layer, AS_IS)
            bias = net.bias(net.weights, layer)
            if count == 1:
                _affine(below[0], weights[0], net.scratch_active, above[0])
            else:
                net.blas.multiply((count, 1, fan_out), (net.ones, 1, AS_IS), bias, 0.0, above)
                net.blas.multiply((count, fan_in, fan_out), below, weights, 1.0, above)
            if layer == last_layer:
                break
            units = above[0]
            if net.is_relu:
                for i in range(len(units)):
                    # A choice between two values would compile to masked stores, which are slow.
                    units[i] = (units[i] + abs(units[i])) * np.float32(0.5)
            else:
                for i in range(len(units)):
                    units[i] = quick_tanh(units[i])


@routine
def _backward(net: Layers, rows: float) -> None:
    """Backpropagation."""
    last_layer = len(net.sizes) - 2
    is_transposed = net.transpose_for(int(rows), 1)
    for first in range(0, int(rows), _BLOCK):
        count = min(_BLOCK, int(rows) - first)
        for layer in range(last_layer, -1, -1):
            fan_in, fan_out = net.sizes[layer], net.sizes[layer + 1]
            units = net.rows(net.scratch_units, layer, first, count)[0]
            above = net.rows(net.scratch_deltas, layer + 1, first, count)
            gradient = net.matrix(net.scratch_gradient, layer, AS_IS)
            bias_gradient = net.bias(net.scratch_gradient, layer)
            inputs = units, fan_in, TRANSPOSED
            ones = net.ones, count, AS_IS
            net.blas.multiply((fan_in, count, fan_out), inputs, above, 1.0, gradient)
            net.blas.multiply((1, count, fan_out), ones, above, 1.0, bias_gradient)
            if layer > 0:
                net.propagate(layer, first, count, is_transposed)


@routine
def backward_to_inputs(net: Layers, rows: float) -> None:
    """Backpropagation that finds the gradient of the inputs, and not that of the weights."""
    is_transposed = net.transpose_for(int(rows), 0)
    for first in range(0, int(rows), _BLOCK):
        for layer in range(len(net.sizes) - 2, -1, -1):
            net.propagate(layer, first, min(_BLOCK, int(rows) - first), is_transposed)


@part
class PerceptronEngine(NamedTuple):
    inputs: Inputs
    layers: Layers
    forward_pass: Linked
    backward_pass: Linked
    scratch_inputs: Floats

    def cell(self, state: object) -> int:
        return self.inputs.cell(state)

    def load(self, row: int, state: object) -> None:
        self.inputs.write(state, self.scratch_inputs[row])

    def forward(self, rows: int) -> None:
        self.forward_pass.call(self.layers, rows)

    def backward(self, rows: int) -> None:
        self.backward_pass.call(self.layers, rows)


def random_layer(fan_in: int, fan_out: int, gain: float, rng: Generator) -> Floats:
    """Weights of variance gain² / fan_in, and a bias of 0."""
    weights = rng.normal(0, gain / np.sqrt(fan_in), (fan_in, fan_out))
    return np.vstack([weights, np.zeros(fan_out)])


@dataclass(frozen=True, eq=False)
class Perceptron:
    """The `Architecture` of a multilayer perceptron."""

    inputs: Inputs
    hidden: tuple[int, ...]
    activation: str

    @property
    def _body_sizes(self) -> list[int]:
        return [self.inputs.size(), *self.hidden]

    def with_inputs(self, inputs: Inputs) -> Self:
        return replace(self, inputs=inputs)

    def size(self, rows: int, width: int) -> int:
        sizes = [*self._body_sizes, width]
        weights = sum(fan_in * fan_out for fan_in, fan_out in itertools.pairwise(sizes))
        return COPIES_OF_WEIGHTS * weights + 2 * rows * sum(sizes)

    def initial(self, width: int, gain: float, rng: Generator) -> tuple[Floats, Floats]:
        layers = [
            random_layer(fan_in, fan_out, _HE_GAIN, rng).ravel()
            for fan_in, fan_out in itertools.pairwise(self._body_sizes)
        ]
        body = np.concatenate(layers) if layers else np.zeros(0)
        return body, random_layer(self._body_sizes[-1], width, gain, rng)

    def engine(
        self, optimizer: Optimizer, rows: int, width: int, callbacks: Callbacks
    ) -> tuple[PerceptronEngine, Floats, Floats]:
        sizes = np.array([*self._body_sizes, width], np.int64)
        weight_counts = (sizes[:-1] + 1) * sizes[1:]
        cache_lines = (rows * sizes + _CACHE_LINE - 1) // _CACHE_LINE
        unit_starts = np.cumsum([0, *(cache_lines * _CACHE_LINE)])
        units = aligned(np.zeros(unit_starts[-1]))
        deltas = aligned(np.zeros(unit_starts[-1]))
        layers = Layers(
            blas=Multiplier.here(),
            is_relu=self.activation == "relu",
            sizes=frozen(sizes),
            weight_starts=frozen(np.cumsum(weight_counts) - weight_counts),
            unit_starts=frozen(unit_starts),
            weights=frozen(optimizer.weights),
            scratch_gradient=optimizer.scratch_gradient,
            scratch_units=units,
            scratch_deltas=deltas,
            scratch_transposed=aligned(optimizer.weights),
            scratch_active=np.zeros(sizes.max(), INDEX),
            ones=frozen(np.ones(_BLOCK), np.float32),
        )
        engine = PerceptronEngine(
            inputs=self.inputs,
            layers=layers,
            forward_pass=Linked.to(_forward, layers),
            backward_pass=Linked.to(_backward, layers),
            scratch_inputs=units[: rows * sizes[0]].reshape(rows, -1),
        )
        outputs = slice(unit_starts[-2], unit_starts[-2] + rows * width)
        return engine, units[outputs].reshape(rows, width), deltas[outputs].reshape(rows, width)

    def named_weights(self, weights: Floats, width: int) -> dict[str, Array]:
        """The scaling of the inputs is folded into the first layer."""
        arrays = {}
        start = 0
        for layer, (fan_in, fan_out) in enumerate(itertools.pairwise([*self._body_sizes, width])):
            stop = start + (fan_in + 1) * fan_out
            matrix = weights[start:stop].reshape(-1, fan_out)
            weight, bias = matrix[:-1], matrix[-1]
            if layer == 0 and isinstance(self.inputs, Scaled):
                weight = self.inputs.factor[:, None] * weight
                bias = bias - self.inputs.center @ weight
            arrays[f"{layer}.weight"] = weight.astype(np.float32)
            arrays[f"{layer}.bias"] = bias.astype(np.float32)
            start = stop
        return arrays
