"""A network that learns one state at a time, as `Values` do, with ∇v in place of x.

The optimizer applies α itself, so the step size that an agent is handed is 1.
"""

from typing import Any, NamedTuple

from sterling.arrays import Array, Floats, Integers
from sterling.compiled import part
from sterling.functions.networks.batch import Batch
from sterling.policies.exploration import ActionValues


@part
def _look(network: Batch, state: Any) -> None:
    network.load(0, state)
    network.forward(1)


@part
def _differentiate(network: Batch, state: Any, action: int, amount: float) -> None:
    _look(network, state)
    network.push(0, action if network.columns() > 1 else 0, amount)
    network.backward(1)


@part
def _differentiate_each(network: Batch, state: Any, amounts: Floats, factor: float) -> None:
    _look(network, state)
    for column in range(len(amounts)):
        network.push(0, column, factor * amounts[column])
    network.backward(1)


@part
class NetworkTrace(NamedTuple):
    scratch_network: Batch
    amount: Floats

    def take_gradient(self) -> None:
        gradient = self.scratch_network.optimizer.scratch_gradient
        for i in range(len(gradient)):
            self.amount[i] += gradient[i]
            gradient[i] = 0

    def add(self, state: Any, action: int, amount: float) -> None:
        _differentiate(self.scratch_network, state, action, amount)
        self.take_gradient()

    def add_each(self, state: Any, amounts: Floats, factor: float) -> None:
        _differentiate_each(self.scratch_network, state, amounts, factor)
        self.take_gradient()

    def replace(self, state: Any, action: int, amount: float) -> None:
        raise NotImplementedError

    def add_trace(self, other: "NetworkTrace", amount: float) -> None:
        other.add_into(self.amount, amount)

    def add_into(self, vector: Floats, amount: float) -> None:
        for i in range(len(vector)):
            vector[i] += amount * self.amount[i]

    def inner(self, vector: Floats) -> float:
        total = 0.0
        for i in range(len(vector)):
            total += vector[i] * self.amount[i]
        return total

    def squared_length(self) -> float:
        return self.inner(self.amount)

    def decay(self, factor: float) -> None:
        for i in range(len(self.amount) if factor != 1 else 0):
            amount = factor * self.amount[i]
            self.amount[i] = amount if abs(amount) > 1e-30 else 0.0

    def clear(self) -> None:
        self.decay(0.0)


@part
class NetworkValues(NamedTuple):
    network: Batch
    scratch: Floats

    def cell(self, state: Any) -> int:
        return self.network.engine.cell(state)

    def at(self, state: Any, actions: Integers) -> ActionValues:
        _look(self.network, state)
        for action in actions:
            self.scratch[action] = self.network.output(0, action)
        return ActionValues(state, self.cell(state), actions, self.scratch)

    def value(self, state: Any, action: int) -> float:
        _look(self.network, state)
        return float(self.network.output(0, action if len(self.scratch) > 1 else 0))

    def next_step_size(self, state: Any, action: int) -> float:
        return 1.0

    def add(self, state: Any, action: int, amount: float) -> None:
        _differentiate(self.network, state, action, amount)
        self.network.step()

    def add_each(self, state: Any, amounts: Floats, factor: float) -> None:
        _differentiate_each(self.network, state, amounts, factor)
        self.network.step()

    def move_toward(self, state: Any, action: int, target: float) -> None:
        error = target - self.value(state, action)
        self.network.push(0, action if len(self.scratch) > 1 else 0, error)
        self.network.learn(1)

    def add_trace(self, z: Any, amount: float) -> None:
        z.add_into(self.network.optimizer.scratch_gradient, amount)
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
