"""Values that are linear in their weights: w · x(s, a). A table is one of them."""

from typing import Any, NamedTuple, TypeAlias

import numpy as np

from sterling.arrays import INDEX, Array, Flags, Floats, Integers, signed
from sterling.compiled import part
from sterling.functions.networks.values import NetworkTrace, NetworkValues
from sterling.policies.exploration import ActionValues
from sterling.policies.schedules import Rate


@part
def finite(amount: float) -> float:
    """Stop learning before a weight becomes NaN."""
    if not abs(amount) < 1e290:
        raise FloatingPointError("the values have diverged")
    return amount


@part
class Trace(NamedTuple):
    """A vector z shaped like the weights. Work on it costs only its entries that are alive.

    z[weight[i]] is scale · amount[i], so that decay is one multiplication.
    """

    features: Any
    width: int
    slot: Integers
    """For each weight, one more than its place among the entries, or 0."""
    weight: Integers
    amount: Floats
    alive: Integers
    scale: Floats

    def place(self, feature: int, action: int) -> int:
        """Where the entry for a weight is kept, which brings it to life."""
        return self.place_of(feature * self.width + (action if self.width > 1 else 0))

    def place_of(self, index: int) -> int:
        if self.slot[index] == 0:
            self.weight[self.alive[0]], self.amount[self.alive[0]] = index, 0.0
            self.alive[0] += 1
            self.slot[index] = self.alive[0]
        return signed(self.slot[index]) - 1

    def add(self, state: Any, action: int, amount: float) -> None:
        """z ← z + amount · x"""
        x, amount = self.features.of(state), amount / self.scale[0]
        for i in range(x.size()):
            feature, value = x.item(i)
            self.amount[self.place(feature, action)] += amount * value

    def add_each(self, state: Any, amounts: Floats, factor: float) -> None:
        """The same for every column, with factor · amounts[column]."""
        for column in range(len(amounts)):
            if amounts[column] != 0:
                self.add(state, column, factor * amounts[column])

    def add_trace(self, other: "Trace", amount: float) -> None:
        """z ← z + amount · other"""
        amount = finite(amount * other.scale[0] / self.scale[0])
        for i in range(other.alive[0]):
            self.amount[self.place_of(other.weight[i])] += amount * other.amount[i]

    def replace(self, state: Any, action: int, amount: float) -> None:
        """z ← amount, where x is 1."""
        x, amount = self.features.of(state), amount / self.scale[0]
        for i in range(x.size()):
            feature, value = x.item(i)
            if value != 0:
                self.amount[self.place(feature, action)] = amount

    def dot(self, state: Any, action: int) -> float:
        """z · x"""
        x, total = self.features.of(state), 0.0
        for i in range(x.size()):
            feature, value = x.item(i)
            total += self.amount[self.place(feature, action)] * value
        return total * self.scale[0]

    def inner(self, vector: Floats) -> float:
        """z · vector"""
        total = 0.0
        for i in range(self.alive[0]):
            total += vector[self.weight[i]] * self.amount[i]
        return total * self.scale[0]

    def squared_length(self) -> float:
        total = 0.0
        for i in range(self.alive[0]):
            total += self.amount[i] ** 2
        return total * self.scale[0] ** 2

    def add_into(self, vector: Floats, amount: float) -> None:
        """vector ← vector + amount · z"""
        amount = finite(amount * self.scale[0])
        for i in range(self.alive[0]):
            vector[self.weight[i]] += amount * self.amount[i]

    def add_outer(self, matrix: Floats, state: Any, amount: float) -> None:
        """matrix ← matrix + amount · z xᵀ"""
        x = self.features.of(state)
        for i in range(self.alive[0]):
            for j in range(x.size()):
                feature, value = x.item(j)
                matrix[self.weight[i], feature] += amount * self.scale[0] * self.amount[i] * value

    def decay(self, factor: float) -> None:
        """z ← factor · z. Now and then, entries too small to change a sum are dropped."""
        self.scale[0] *= factor
        if 1e-3 < self.scale[0] < 1e3:
            return
        largest, kept = 0.0, 0
        for i in range(self.alive[0]):
            self.amount[i] *= self.scale[0]
            largest = max(largest, abs(self.amount[i]))
        for i in range(self.alive[0]):
            index, amount = self.weight[i], self.amount[i]
            self.slot[index] = 0
            if abs(amount) > 1e-15 * largest:
                self.weight[kept], self.amount[kept], self.slot[index] = index, amount, kept + 1
                kept += 1
        self.alive[0], self.scale[0] = kept, 1.0

    def clear(self) -> None:
        self.decay(0.0)


@part
class Values(NamedTuple):
    """`weights` has a row per feature, and a column per action. State values have one column, and
    ignore the action that they are given.
    """

    features: Any
    weights: Floats
    step_size: Rate
    scratch: Floats
    scratch_flat: Floats
    """The weights again, as one row."""

    @classmethod
    def of(cls, features: Any, weights: Floats, step_size: Rate) -> "Values":
        return cls(features, weights, step_size, np.zeros(weights.shape[1]), weights.reshape(-1))

    def column(self, action: int) -> int:
        return action if self.weights.shape[1] > 1 else 0

    def cell(self, state: Any) -> int:
        return self.features.cell(state)

    def at(self, state: Any, actions: Integers) -> ActionValues:
        """Q(S, ·) over the available actions. It holds until the next call."""
        cell = self.features.cell(state)
        return self.features.of(state).options(self.weights, self.scratch, state, cell, actions)

    def value(self, state: Any, action: int) -> float:
        x, total = self.features.of(state), -0.0
        for i in range(x.size()):
            feature, value = x.item(i)
            total += self.weights[feature, self.column(action)] * value
        return total

    def next_step_size(self, state: Any, action: int) -> float:
        """α for a visit, which is then counted."""
        return self.step_size.visit(self.features.cell(state), self.column(action))

    def add(self, state: Any, action: int, amount: float) -> None:
        """w ← w + amount · x"""
        x, amount = self.features.of(state), finite(amount)
        for i in range(x.size()):
            feature, value = x.item(i)
            self.weights[feature, self.column(action)] += amount * value

    def add_each(self, state: Any, amounts: Floats, factor: float) -> None:
        """The same for every column, with factor · amounts[column]."""
        for column in range(len(amounts)):
            self.add(state, column, factor * amounts[column])

    def add_vector(self, vector: Floats, amount: float) -> None:
        """w ← w + amount · vector"""
        for i in range(len(vector)):
            self.scratch_flat[i] += finite(amount * vector[i])

    def move_toward(self, state: Any, action: int, target: float) -> None:
        """w ← w + α [target − w · x] x"""
        error = target - self.value(state, action)
        self.add(state, action, self.next_step_size(state, action) * error)

    def add_trace(self, z: Any, amount: float) -> None:
        """w ← w + amount · z"""
        z.add_into(self.scratch_flat, amount)

    def dot(self, z: Trace) -> float:
        """w · z"""
        return z.inner(self.scratch_flat)

    def end_episode(self) -> None:
        pass

    def tabulate(self, states: Array, out: Floats) -> None:
        for row in range(len(states)):
            for column in range(out.shape[1]):
                out[row, column] = self.value(states[row], column)


def trace_for(values: "Function") -> Any:
    values = values.values if isinstance(values, Offline) else values
    if isinstance(values, NetworkValues):
        return NetworkTrace(values.network, np.zeros_like(values.network.optimizer.weights))
    size, width = values.weights.size, values.weights.shape[1]
    slot, index = np.zeros((2, size), INDEX)
    return Trace(values.features, width, slot, index, np.zeros(size), np.zeros(1, int), np.ones(1))


@part
class Offline(NamedTuple):
    """Values whose changes add up unseen, and are made when the episode ends."""

    values: Values | NetworkValues
    pending: Any
    waiting: Flags
    """While this is set, they wait longer: for the end of a batch."""

    def cell(self, state: Any) -> int:
        return self.values.cell(state)

    def at(self, state: Any, actions: Integers) -> ActionValues:
        return self.values.at(state, actions)

    def value(self, state: Any, action: int) -> float:
        return self.values.value(state, action)

    def next_step_size(self, state: Any, action: int) -> float:
        return self.values.next_step_size(state, action)

    def add(self, state: Any, action: int, amount: float) -> None:
        self.pending.add(state, action, finite(amount))

    def add_each(self, state: Any, amounts: Floats, factor: float) -> None:
        self.pending.add_each(state, amounts, finite(factor))

    def add_trace(self, z: Any, amount: float) -> None:
        self.pending.add_trace(z, amount)

    def end_episode(self) -> None:
        if not self.waiting[0]:
            self.values.add_trace(self.pending, 1.0)
            self.pending.clear()


def offline(values: Values | NetworkValues) -> Offline:
    return Offline(values, trace_for(values), np.zeros(1, bool))


@part
class Nothing(NamedTuple):
    """Values that are 0, and stay so."""

    unused: int

    def cell(self, state: Any) -> int:
        return 0

    def value(self, state: Any, action: int) -> float:
        return 0.0

    def move_toward(self, state: Any, action: int, target: float) -> None:
        pass


Function: TypeAlias = Values | NetworkValues | Offline
