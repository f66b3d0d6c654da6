"""A network with memory: any other network, then a layer of gated recurrent units, then the head.

The last linear layer of the network below works out what the observation adds to each gate.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from numpy.random import Generator

from sterling.arrays import Array, Floats, frozen
from sterling.compiled import Callbacks, part
from sterling.compiled.linked import Linked
from sterling.functions.networks.engine import Architecture, Engine
from sterling.functions.networks.gru import GATES, GRU, backward_in_time, forward_in_time
from sterling.functions.networks.inputs import Inputs, Scaled
from sterling.functions.networks.optimizers import Optimizer
from sterling.functions.networks.perceptron import (
    COPIES_OF_WEIGHTS,
    Perceptron,
    PerceptronEngine,
    backward_to_inputs,
    random_layer,
)

_UPDATE_BIASES = (-2.0, 4.0)
"""The range of the update gates' first biases. A unit with the bias b forgets in about 1 + exp(b)
steps, so some start quick and some slow, as in Tallec and Ollivier (2018). The numbers are ours."""
_NUMBERS_PER_UNIT = 20
"""About how many the layer holds for each row of a batch."""


@part
class RecurrentEngine(NamedTuple):
    encoder: Engine
    gru: GRU
    head: PerceptronEngine
    forward_pass: Linked
    backward_pass: Linked
    head_to_inputs: Linked

    def cell(self, state: object) -> int:
        return self.encoder.cell(state)

    def load(self, row: int, state: object) -> None:
        self.encoder.load(row, state)

    def forward(self, rows: int) -> None:
        self.encoder.forward(rows)
        self.forward_pass.call(self.gru, rows)
        self.head.forward(rows)

    def backward(self, rows: int) -> None:
        self.head.backward(rows)
        self.head_to_inputs.call(self.head.layers, rows)
        self.backward_pass.call(self.gru, rows)
        self.encoder.backward(rows)


@dataclass(frozen=True, eq=False)
class Recurrent:
    """The `Architecture` of a network with memory.

    Its weights are those of the `encoder` with 3 · `units` outputs, of the GRU, and of the head.
    """

    encoder: Architecture
    units: int

    @property
    def inputs(self) -> Inputs:
        return self.encoder.inputs

    @property
    def _gates(self) -> int:
        return GATES * self.units

    def with_inputs(self, inputs: Inputs) -> Self:
        return replace(self, encoder=self.encoder.with_inputs(inputs))

    def size(self, rows: int, width: int) -> int:
        own = COPIES_OF_WEIGHTS * (self._gates + width) + _NUMBERS_PER_UNIT * rows
        return self.encoder.size(rows, self._gates) + own * self.units

    def initial(self, width: int, gain: float, rng: Generator) -> tuple[Floats, Floats]:
        body, to_gates = self.encoder.initial(self._gates, 1.0, rng)
        recurrent = random_layer(self.units, self._gates, 1.0, rng)
        recurrent[-1, self.units : 2 * self.units] = np.linspace(*_UPDATE_BIASES, self.units)
        body = np.concatenate([body, to_gates.ravel(), recurrent.ravel()])
        return body, random_layer(self.units, width, gain, rng)

    def _pieces(self, width: int) -> tuple[slice, slice, slice]:
        """Where the weights of the encoder, the GRU and the head are."""
        head = -(self.units + 1) * width
        gru = head - (self.units + 1) * self._gates
        return slice(gru), slice(gru, head), slice(head, None)

    def engine(
        self, optimizer: Optimizer, rows: int, width: int, callbacks: Callbacks
    ) -> tuple[RecurrentEngine, Floats, Floats]:
        of_encoder, of_gru, of_head = (
            optimizer._replace(
                weights=optimizer.weights[piece], scratch_gradient=optimizer.scratch_gradient[piece]
            )
            for piece in self._pieces(width)
        )
        encoder, gates, gate_deltas = self.encoder.engine(of_encoder, rows, self._gates, callbacks)
        unscaled = Scaled(frozen(np.zeros(self.units)), frozen(np.ones(self.units)))
        linear = Perceptron(unscaled, (), "relu")
        head, outputs, output_gradients = linear.engine(of_head, rows, width, callbacks)
        after = head.scratch_inputs
        after_deltas = head.layers.scratch_deltas[: after.size].reshape(after.shape)
        gru = GRU.between(gates, gate_deltas, after, after_deltas, of_gru)
        engine = RecurrentEngine(
            encoder=encoder,
            gru=gru,
            head=head,
            forward_pass=Linked.to(forward_in_time, gru),
            backward_pass=Linked.to(backward_in_time, gru),
            head_to_inputs=Linked.to(backward_to_inputs, head.layers),
        )
        return engine, outputs, output_gradients

    def named_weights(self, weights: Floats, width: int) -> dict[str, Array]:
        of_encoder, of_gru, of_head = (weights[piece] for piece in self._pieces(width))
        arrays = self.encoder.named_weights(of_encoder, self._gates)
        _, input_bias = arrays.popitem()
        _, input_weight = arrays.popitem()
        recurrent = of_gru.reshape(-1, self._gates).copy()
        head = of_head.reshape(-1, width).copy()
        return arrays | {
            "memory.input_weight": input_weight,
            "memory.input_bias": input_bias,
            "memory.weight": recurrent[:-1],
            "memory.bias": recurrent[-1],
            "head.weight": head[:-1],
            "head.bias": head[-1],
        }
