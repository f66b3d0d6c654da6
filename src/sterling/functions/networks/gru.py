"""A layer of gated recurrent units (Cho et al. 2014), with backpropagation through time.

The equations, and the order of the gates, are those of `torch.nn.GRU`. For a memory h, and with
(x_r, x_z, x_n) from the layer below:

    (h_r, h_z, h_n) = h U + b
    r = σ(x_r + h_r)            the reset gate
    z = σ(x_z + h_z)            the update gate
    n = tanh(x_n + r h_n)       the candidate
    h′ = (1 − z) n + z h

A row of a batch is one step. Rows that follow one another make up a stretch, in which each takes
its h from the h′ of the one before. A wave is the k-th step of every stretch, and takes one product
of matrices.
"""

from typing import NamedTuple

import numpy as np

from sterling.arrays import Flags, Floats, Integers, frozen
from sterling.compiled import part
from sterling.compiled.blas import AS_IS, TRANSPOSED, Multiplier
from sterling.compiled.linked import in_routine, quick, routine
from sterling.functions.networks.optimizers import Optimizer
from sterling.functions.networks.perceptron import quick_tanh

GATES = 3
NO_ROW = -1

_LEAST_FOR_BLAS = 10
"""BLAS copies U for each product, so fewer rows are quicker in loops. Ours, from 64 units."""
_HALF = np.float32(0.5)
_ONE = np.float32(1)


@quick
def _sigmoid(x: np.float32) -> np.float32:
    return _HALF + _HALF * quick_tanh(_HALF * x)


@part
class GRU(NamedTuple):
    """The arrays of the layer. Those with two dimensions have a row for each step of a batch."""

    blas: Multiplier
    size: int
    weights: Floats
    """U, and then b."""
    ones: Floats
    scratch_gradient: Floats
    scratch_following: Integers
    """The row that goes on from each row, or `NO_ROW`."""
    scratch_before: Floats
    """h. The caller writes it for the first row of each stretch."""
    scratch_after: Floats
    """h′"""
    scratch_after_deltas: Floats
    scratch_inputs: Floats
    """(x_r, x_z, x_n)"""
    scratch_input_deltas: Floats

    scratch_order: Integers
    """The rows, wave by wave. The arrays from here on are in this order."""
    scratch_wave_starts: Integers
    scratch_is_continued: Flags
    scratch_memories: Floats
    """h"""
    scratch_memory_deltas: Floats
    scratch_products: Floats
    """(h_r, h_z, h_n)"""
    scratch_product_deltas: Floats
    scratch_gates: Floats
    """(r, z, n)"""

    @classmethod
    def between(
        cls,
        inputs: Floats,
        input_deltas: Floats,
        after: Floats,
        after_deltas: Floats,
        own: Optimizer,
    ) -> "GRU":
        """It reads the outputs of the layer below, and writes the inputs of the one above."""
        rows, size = after.shape
        return cls(
            blas=Multiplier.here(),
            size=size,
            weights=frozen(own.weights),
            ones=frozen(np.ones(rows), np.float32),
            scratch_gradient=own.scratch_gradient,
            scratch_following=np.full(rows, NO_ROW),
            scratch_before=np.zeros_like(after),
            scratch_after=after,
            scratch_after_deltas=after_deltas,
            scratch_inputs=inputs,
            scratch_input_deltas=input_deltas,
            scratch_order=np.zeros(rows, np.int64),
            scratch_wave_starts=np.zeros(rows + 1, np.int64),
            scratch_is_continued=np.zeros(rows, bool),
            scratch_memories=np.zeros(after.size, np.float32),
            scratch_memory_deltas=np.zeros(after.size, np.float32),
            scratch_products=np.zeros(inputs.size, np.float32),
            scratch_product_deltas=np.zeros(inputs.size, np.float32),
            scratch_gates=np.zeros(inputs.size, np.float32),
        )

    def order_in_waves(self, rows: int) -> int:
        """A breadth-first search from the first row of each stretch. It counts the waves."""
        following, order, starts = (
            self.scratch_following,
            self.scratch_order,
            self.scratch_wave_starts,
        )
        for row in range(rows):
            self.scratch_is_continued[row] = False
        for row in range(rows):
            if following[row] != NO_ROW:
                self.scratch_is_continued[following[row]] = True
        count = 0
        for row in range(rows):
            if not self.scratch_is_continued[row]:
                order[count] = row
                count += 1
        waves = 0
        while starts[waves] < count:
            starts[waves + 1] = count
            for place in range(starts[waves], starts[waves + 1]):
                if following[order[place]] != NO_ROW:
                    order[count] = following[order[place]]
                    count += 1
            waves += 1
        return waves


@in_routine
def _copy(source: Floats, target: Floats, count: int) -> None:
    for i in range(count):
        target[i] = source[i]


@in_routine
def _add_products(gru: GRU, start: int, stop: int) -> None:
    """Add h U to the products of a wave."""
    size, width = gru.size, GATES * gru.size
    if stop - start >= _LEAST_FOR_BLAS:
        memories = gru.scratch_memories[start * size :], size, AS_IS
        products = gru.scratch_products[start * width :], width, AS_IS
        weights = gru.weights, width, AS_IS
        gru.blas.multiply((stop - start, size, width), memories, weights, 1.0, products)
        return
    for place in range(start, stop):
        product = gru.scratch_products[place * width :]
        for unit in range(size):
            h, outgoing = gru.scratch_memories[place * size + unit], gru.weights[unit * width :]
            for i in range(width):
                product[i] += h * outgoing[i]


@in_routine
def _add_memory_deltas(gru: GRU, start: int, stop: int) -> None:
    """Carry the gradient of a wave's products back through U, to that of h."""
    size, width = gru.size, GATES * gru.size
    if stop - start >= _LEAST_FOR_BLAS:
        above = gru.scratch_product_deltas[start * width :], width, AS_IS
        below = gru.scratch_memory_deltas[start * size :], size, AS_IS
        weights = gru.weights, width, TRANSPOSED
        gru.blas.multiply((stop - start, width, size), above, weights, 1.0, below)
        return
    for place in range(start, stop):
        deltas = gru.scratch_product_deltas[place * width :]
        for unit in range(size):
            total, outgoing = np.float32(0), gru.weights[unit * width :]
            for i in range(width):
                total += deltas[i] * outgoing[i]
            gru.scratch_memory_deltas[place * size + unit] += total


@in_routine
def _thirds(array: Floats, size: int) -> tuple[Floats, Floats, Floats]:
    return array[:size], array[size : 2 * size], array[2 * size : 3 * size]


@in_routine
def _step_forward(gru: GRU, place: int) -> None:
    size, row = gru.size, gru.scratch_order[place]
    x_r, x_z, x_n = _thirds(gru.scratch_inputs[row], size)
    h_r, h_z, h_n = _thirds(gru.scratch_products[place * GATES * size :], size)
    r, z, n = _thirds(gru.scratch_gates[place * GATES * size :], size)
    before, after = gru.scratch_before[row], gru.scratch_after[row]
    # A loop for each array that is written lets the compiler use vector instructions.
    for i in range(size):
        r[i] = _sigmoid(x_r[i] + h_r[i])
    for i in range(size):
        z[i] = _sigmoid(x_z[i] + h_z[i])
    for i in range(size):
        n[i] = quick_tanh(x_n[i] + r[i] * h_n[i])
    for i in range(size):
        after[i] = n[i] + z[i] * (before[i] - n[i])


@routine
def forward_in_time(gru: GRU, rows: float) -> None:
    size, width = gru.size, GATES * gru.size
    bias = gru.weights[size * width :]
    for wave in range(gru.order_in_waves(int(rows))):
        start, stop = gru.scratch_wave_starts[wave], gru.scratch_wave_starts[wave + 1]
        for place in range(start, stop):
            before = gru.scratch_before[gru.scratch_order[place]]
            _copy(before, gru.scratch_memories[place * size :], size)
            _copy(bias, gru.scratch_products[place * width :], width)
        _add_products(gru, start, stop)
        for place in range(start, stop):
            _step_forward(gru, place)
            row = gru.scratch_order[place]
            if gru.scratch_following[row] != NO_ROW:
                _copy(gru.scratch_after[row], gru.scratch_before[gru.scratch_following[row]], size)


@in_routine
def _step_backward(gru: GRU, place: int) -> None:
    """From the gradient of h′ to those of x and of h U + b, and the direct share of that of h."""
    size, row = gru.size, gru.scratch_order[place]
    r, z, n = _thirds(gru.scratch_gates[place * GATES * size :], size)
    h_n = _thirds(gru.scratch_products[place * GATES * size :], size)[2]
    dx_r, dx_z, dx_n = _thirds(gru.scratch_input_deltas[row], size)
    product_deltas = gru.scratch_product_deltas[place * GATES * size :]
    dh_n = _thirds(product_deltas, size)[2]
    before, delta = gru.scratch_before[row], gru.scratch_after_deltas[row]
    memory_delta = gru.scratch_memory_deltas[place * size :]
    for i in range(size):
        dx_n[i] = delta[i] * (_ONE - z[i]) * (_ONE - n[i] * n[i])
    for i in range(size):
        dx_z[i] = delta[i] * (before[i] - n[i]) * z[i] * (_ONE - z[i])
    for i in range(size):
        dx_r[i] = dx_n[i] * h_n[i] * r[i] * (_ONE - r[i])
    _copy(gru.scratch_input_deltas[row], product_deltas, 2 * size)
    for i in range(size):
        dh_n[i] = dx_n[i] * r[i]
    for i in range(size):
        memory_delta[i] = delta[i] * z[i]


@routine
def backward_in_time(gru: GRU, rows: float) -> None:
    """Backpropagation through time, which stops at the first row of each stretch."""
    size, width, count = gru.size, GATES * gru.size, int(rows)
    for wave in range(gru.order_in_waves(count) - 1, -1, -1):
        start, stop = gru.scratch_wave_starts[wave], gru.scratch_wave_starts[wave + 1]
        later = stop  # The next wave has the following rows, in the order of this one.
        for place in range(start, stop):
            row = gru.scratch_order[place]
            if gru.scratch_following[row] != NO_ROW:
                delta = gru.scratch_after_deltas[row]
                from_later = gru.scratch_memory_deltas[later * size :]
                for i in range(size):
                    delta[i] += from_later[i]
                later += 1
            _step_backward(gru, place)
        if wave > 0:
            _add_memory_deltas(gru, start, stop)

    deltas = gru.scratch_product_deltas, width, AS_IS
    memories = gru.scratch_memories, size, TRANSPOSED
    gradient = gru.scratch_gradient, width, AS_IS
    bias_gradient = gru.scratch_gradient[size * width :], width, AS_IS
    gru.blas.multiply((size, count, width), memories, deltas, 1.0, gradient)
    gru.blas.multiply((1, count, width), (gru.ones, count, AS_IS), deltas, 1.0, bias_gradient)
