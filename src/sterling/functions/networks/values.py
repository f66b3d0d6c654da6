"""A network that learns from one state at a time, as linear `Values` do, with ∇v in place of x.

The optimizer applies α itself, so the step size that an agent is handed is 1.
"""

from typing import NamedTuple, Protocol

from sterling.arrays import Array, Floats, Integers
from sterling.compiled import part
from sterling.functions.networks.batched_network import BatchedNetwork
from sterling.policies.exploration import ActionValues

_TINY = 1e-30
"""Entries of a trace below this become 0, because arithmetic on subnormal numbers is slow."""


class Addable(Protocol):
    """Either kind of trace."""

    def add_into(self, vector: Floats, amount: float) -> None:
        """vector ← vector + amount · z"""


@part
def _forward(network: BatchedNetwork, state: object) -> None:
    network.load(0, state)
    network.forward(1)


@part
def _column(network: BatchedNetwork, action: int) -> int:
    """State values have one column, and ignore the action that they are given."""
    return action if network.width() > 1 else 0


@part
def _add_gradient(network: BatchedNetwork, state: object, action: int, amount: float) -> None:
    """Add amount · ∇v(S, A) to the optimizer's gradient."""
    _forward(network, state)
    network.set_output_gradient(0, _column(network, action), amount)
    network.backward(1)


@part
def _add_gradients(network: BatchedNetwork, state: object, amounts: Floats, factor: float) -> None:
    """`_add_gradient` for every column, with factor · amounts[column]."""
    _forward(network, state)
    for column in range(len(amounts)):
        network.set_output_gradient(0, column, factor * amounts[column])
    network.backward(1)


@part
class NetworkTrace(NamedTuple):
    """An eligibility trace z of a network's gradients. It is dense, and has `Trace`'s methods.

    Its entries leave out the unit of the outputs, which may change while the trace lasts.
    """

    scratch_network: BatchedNetwork
    entries: Floats

    def take_gradient(self) -> None:
        """Move the optimizer's gradient into z."""
        gradient = self.scratch_network.optimizer.scratch_gradient
        for i in range(len(gradient)):
            self.entries[i] += gradient[i]
            gradient[i] = 0

    def add(self, state: object, action: int, amount: float) -> None:
        network = self.scratch_network
        _add_gradient(network, state, action, amount * network.unit[0])
        self.take_gradient()

    def add_each(self, state: object, amounts: Floats, factor: float) -> None:
        network = self.scratch_network
        _add_gradients(network, state, amounts, factor * network.unit[0])
        self.take_gradient()

    def replace(self, state: object, action: int, amount: float) -> None:
        """Replacing traces are refused with a network, but their branch must still compile."""
        raise NotImplementedError

    def add_trace(self, other: Addable, amount: float) -> None:
        other.add_into(self.entries, amount)

    def add_into(self, vector: Floats, amount: float) -> None:
        for i in range(len(vector)):
            vector[i] += amount * self.entries[i]

    def inner(self, vector: Floats) -> float:
        total = 0.0
        for i in range(len(vector)):
            total += vector[i] * self.entries[i]
        return total

    def squared_norm(self) -> float:
        return self.inner(self.entries)

    def decay(self, factor: float) -> None:
        if factor == 1:
            return
        for i in range(len(self.entries)):
            entry = factor * self.entries[i]
            self.entries[i] = entry if abs(entry) > _TINY else 0.0

    def clear(self) -> None:
        self.decay(0.0)


@part
class NetworkValues(NamedTuple):
    """A network with the methods of `Values`. Each update is one step of its optimizer."""

    network: BatchedNetwork
    scratch: Floats

    def cell(self, state: object) -> int:
        return self.network.engine.cell(state)

    def at(self, state: object, actions: Integers) -> ActionValues:
        _forward(self.network, state)
        for action in actions:
            self.scratch[action] = self.network.output(0, action)
        return ActionValues(state, self.cell(state), actions, self.scratch)

    def value(self, state: object, action: int) -> float:
        _forward(self.network, state)
        return float(self.network.output(0, _column(self.network, action)))

    def next_step_size(self, state: object, action: int) -> float:
        return 1.0

    def add(self, state: object, action: int, amount: float) -> None:
        _add_gradient(self.network, state, action, amount)
        self.network.step()

    def add_each(self, state: object, amounts: Floats, factor: float) -> None:
        _add_gradients(self.network, state, amounts, factor)
        self.network.step()

    def move_toward(self, state: object, action: int, target: float) -> None:
        error = target - self.value(state, action)
        self.network.set_output_gradient(0, _column(self.network, action), error)
        self.network.learn(1)

    def add_trace(self, z: Addable, amount: float) -> None:
        z.add_into(self.network.optimizer.scratch_gradient, amount / self.network.unit[0])
        self.network.step()

    def add_vector(self, vector: Floats, amount: float) -> None:
        gradient = self.network.optimizer.scratch_gradient
        for i in range(len(vector)):
            gradient[i] += amount * vector[i]
        self.network.step()

    def end_episode(self) -> None:
        pass

    def tabulate(self, states: Array, out: Floats) -> None:
        for first in range(0, len(states), self.network.rows()):
            count = min(self.network.rows(), len(states) - first)
            for row in range(count):
                self.network.load(row, states[first + row])
            self.network.forward(count)
            for row in range(count):
                for column in range(out.shape[1]):
                    out[first + row, column] = self.network.output(row, column)
