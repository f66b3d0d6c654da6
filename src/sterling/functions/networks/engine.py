"""What every kind of network provides: the perceptron, a PyTorch module and linear features."""

from typing import Protocol, Self

from numpy.random import Generator

from sterling.arrays import Array, Floats
from sterling.compiled import Callbacks
from sterling.functions.networks.inputs import Inputs
from sterling.functions.networks.optimizers import Optimizer


class Engine(Protocol):
    """A part that runs the forward and the backward pass over a batch of states."""

    def cell(self, state: object) -> int:
        """Where the state's visits are counted."""

    def load(self, row: int, state: object) -> None:
        """Put a state in a row of the batch."""

    def forward(self, rows: int) -> None:
        """Write the outputs of the first rows."""

    def backward(self, rows: int) -> None:
        """Add Σ output gradient · ∇output, over the first rows, to the optimizer's gradient."""


class Architecture(Protocol):
    """A network's design, all but its number of outputs, `width`.

    Its weights are one vector: those of the body, and then those of the head, which is the last,
    linear layer.
    """

    @property
    def inputs(self) -> Inputs: ...

    def with_inputs(self, inputs: Inputs) -> Self:
        """The same design, on other inputs."""

    def size(self, rows: int, width: int) -> int:
        """About how many numbers it needs, with a batch of so many rows."""

    def initial(self, width: int, gain: float, rng: Generator) -> tuple[Floats, Floats]:
        """The body's first weights as a vector, and the head's with a column for each output."""

    def engine(
        self, optimizer: Optimizer, rows: int, width: int, callbacks: Callbacks
    ) -> tuple[Engine, Floats, Floats]:
        """An engine on the optimizer's weights, its outputs, and their gradients."""

    def named_weights(self, weights: Floats, width: int) -> dict[str, Array]:
        """The weights as users get them."""
