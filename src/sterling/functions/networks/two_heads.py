"""One network with a policy head and a value head (Silver et al. 2017)."""

from typing import NamedTuple

import numpy as np

from sterling.arrays import Floats, Integers
from sterling.compiled import part
from sterling.functions.networks.batched_network import BatchedNetwork, Head
from sterling.policies.distributions import Softmax


@part
class PolicyValueNetwork(NamedTuple):
    """Its outputs are a preference for each action and, last, the value for the player to move."""

    network: BatchedNetwork
    value_unit: Floats
    """One item. The value is its output times this, so that the rewards' scale does not matter."""
    scratch_value_head: Head
    scratch_softmax: Softmax

    @classmethod
    def of(cls, network: BatchedNetwork, value_unit: Floats) -> "PolicyValueNetwork":
        head = Head(value_unit, network.scratch_head[:, -1:], network.optimizer.updates)
        return cls(network, value_unit, head, Softmax(np.zeros(network.width() - 1)))

    def policy(self, row: int, actions: Integers) -> tuple[Floats]:
        """p(· | s) over some actions, for a row of the latest forward pass."""
        softmax = self.scratch_softmax
        softmax.probabilities(self.network.scratch_outputs[row], actions, softmax.scratch)
        return (softmax.scratch,)

    def value(self, row: int) -> float:
        """v(s), for a row of the latest forward pass."""
        return self.value_unit[0] * self.network.output(row, self.network.width() - 1)

    def value_of(self, state: object) -> float:
        self.network.load(0, state)
        self.network.forward(1)
        return self.value(0)

    def set_value_gradient(self, row: int, error: float) -> None:
        """For the loss (error / unit)²."""
        column = self.network.width() - 1
        self.network.set_output_gradient(row, column, 2 * error / self.value_unit[0])

    def follow_unit(self, unit: float, is_first: bool) -> None:
        """Take this unit if it is far from the present one. No value changes."""
        self.scratch_value_head.follow(unit, is_first)
