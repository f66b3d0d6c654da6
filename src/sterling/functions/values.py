"""Values that are linear in their weights, w · x(s, a), and their eligibility traces.

A table is the special case in which the features are one-hot.
"""

from typing import Any, NamedTuple, TypeAlias

import numpy as np

from sterling.arrays import INDEX, Array, Flags, Floats, Integers, signed
from sterling.compiled import part
from sterling.functions.encoding import Encoding
from sterling.functions.networks.values import NetworkTrace, NetworkValues
from sterling.policies.exploration import ActionValues
from sterling.policies.schedules import Rate

_LARGEST_UPDATE = 1e290
"""It leaves room to add up many updates before a float overflows."""

_LEAST_SCALE, _MOST_SCALE = 1e-3, 1e3
"""When a trace's scale leaves this range, it is multiplied into the entries. The range is ours."""
_NEGLIGIBLE = 1e-15
"""An entry that is this much smaller than the largest cannot change a sum with it."""


@part
def finite(amount: float) -> float:
    """Return the amount, or stop learning before it makes a weight infinite or NaN."""
    if not abs(amount) < _LARGEST_UPDATE:
        raise FloatingPointError("the values have diverged")
    return amount


@part
class Trace(NamedTuple):
    """An eligibility trace z: a sparse vector with the shape of the weights.

    For each i below `size[0]`, z[indices[i]] is scale · entries[i]. Decay is then one
    multiplication, and all other work costs only as much as there are entries.
    """

    features: Encoding
    width: int
    """The number of columns of the weights."""
    positions: Integers
    """For each weight, one more than its position among the entries, or 0 if it has none."""
    indices: Integers
    entries: Floats
    size: Integers
    scale: Floats

    def position(self, feature: int, action: int) -> int:
        """Where the entry of a feature and an action is. It is made if there is none."""
        column = action if self.width > 1 else 0
        return self.position_of_weight(feature * self.width + column)

    def position_of_weight(self, index: int) -> int:
        if self.positions[index] == 0:
            self.indices[self.size[0]] = index
            self.entries[self.size[0]] = 0.0
            self.size[0] += 1
            self.positions[index] = self.size[0]
        return signed(self.positions[index]) - 1

    def add(self, state: object, action: int, amount: float) -> None:
        """z ← z + amount · x"""
        x = self.features.of(state)
        amount = amount / self.scale[0]
        for i in range(x.size()):
            feature, value = x.item(i)
            self.entries[self.position(feature, action)] += amount * value

    def add_each(self, state: object, amounts: Floats, factor: float) -> None:
        """`add` for every column, with factor · amounts[column]."""
        for column in range(len(amounts)):
            if amounts[column] != 0:
                self.add(state, column, factor * amounts[column])

    def add_trace(self, other: "Trace", amount: float) -> None:
        """z ← z + amount · other"""
        amount = finite(amount * other.scale[0] / self.scale[0])
        for i in range(other.size[0]):
            self.entries[self.position_of_weight(other.indices[i])] += amount * other.entries[i]

    def replace(self, state: object, action: int, amount: float) -> None:
        """z ← amount, wherever x is 1."""
        x = self.features.of(state)
        amount = amount / self.scale[0]
        for i in range(x.size()):
            feature, value = x.item(i)
            if value != 0:
                self.entries[self.position(feature, action)] = amount

    def dot(self, state: object, action: int) -> float:
        """z · x"""
        x = self.features.of(state)
        total = 0.0
        for i in range(x.size()):
            feature, value = x.item(i)
            total += self.entries[self.position(feature, action)] * value
        return total * self.scale[0]

    def inner(self, vector: Floats) -> float:
        """z · vector"""
        total = 0.0
        for i in range(self.size[0]):
            total += vector[self.indices[i]] * self.entries[i]
        return total * self.scale[0]

    def squared_norm(self) -> float:
        """z · z"""
        total = 0.0
        for i in range(self.size[0]):
            total += self.entries[i] ** 2
        return total * self.scale[0] ** 2

    def add_into(self, vector: Floats, amount: float) -> None:
        """vector ← vector + amount · z"""
        amount = finite(amount * self.scale[0])
        for i in range(self.size[0]):
            vector[self.indices[i]] += amount * self.entries[i]

    def add_outer(self, matrix: Floats, state: object, amount: float) -> None:
        """matrix ← matrix + amount · z xᵀ"""
        x = self.features.of(state)
        for i in range(self.size[0]):
            for j in range(x.size()):
                feature, value = x.item(j)
                matrix[self.indices[i], feature] += amount * self.scale[0] * self.entries[i] * value

    def decay(self, factor: float) -> None:
        """z ← factor · z"""
        self.scale[0] *= factor
        if not _LEAST_SCALE < self.scale[0] < _MOST_SCALE:
            self.compact()

    def compact(self) -> None:
        """Multiply the scale into the entries, and drop those that are negligible."""
        largest = 0.0
        for i in range(self.size[0]):
            self.entries[i] *= self.scale[0]
            largest = max(largest, abs(self.entries[i]))
        kept = 0
        for i in range(self.size[0]):
            index = self.indices[i]
            entry = self.entries[i]
            self.positions[index] = 0
            if abs(entry) > _NEGLIGIBLE * largest:
                self.indices[kept] = index
                self.entries[kept] = entry
                kept += 1
                self.positions[index] = kept
        self.size[0] = kept
        self.scale[0] = 1.0

    def clear(self) -> None:
        """z ← 0"""
        self.decay(0.0)


@part
class Values(NamedTuple):
    """Linear values, whose `weights` have a row for each feature and a column for each action.

    State values have one column, and ignore the action that they are given.
    """

    features: Encoding
    weights: Floats
    step_size: Rate
    scratch: Floats
    scratch_flat: Floats
    """A flat view of the weights."""

    @classmethod
    def of(cls, features: Encoding, weights: Floats, step_size: Rate) -> "Values":
        return cls(features, weights, step_size, np.zeros(weights.shape[1]), weights.reshape(-1))

    def column(self, action: int) -> int:
        return action if self.weights.shape[1] > 1 else 0

    def cell(self, state: object) -> int:
        """Where the state's visits are counted."""
        return self.features.cell(state)

    def at(self, state: object, actions: Integers) -> ActionValues:
        """Q(S, ·) over the available actions. It holds until the next call."""
        cell = self.features.cell(state)
        x = self.features.of(state)
        return x.action_values(self.weights, self.scratch, state, cell, actions)

    def value(self, state: object, action: int) -> float:
        """w · x"""
        x = self.features.of(state)
        total = -0.0  # Adding to -0.0 changes no number, so for a table the compiler drops the sum.
        for i in range(x.size()):
            feature, value = x.item(i)
            total += self.weights[feature, self.column(action)] * value
        return total

    def next_step_size(self, state: object, action: int) -> float:
        """α for a visit, which is then counted."""
        return self.step_size.visit(self.features.cell(state), self.column(action))

    def add(self, state: object, action: int, amount: float) -> None:
        """w ← w + amount · x"""
        x = self.features.of(state)
        amount = finite(amount)
        for i in range(x.size()):
            feature, value = x.item(i)
            self.weights[feature, self.column(action)] += amount * value

    def add_each(self, state: object, amounts: Floats, factor: float) -> None:
        """`add` for every column, with factor · amounts[column]."""
        for column in range(len(amounts)):
            self.add(state, column, factor * amounts[column])

    def add_vector(self, vector: Floats, amount: float) -> None:
        """w ← w + amount · vector"""
        for i in range(len(vector)):
            self.scratch_flat[i] += finite(amount * vector[i])

    def move_toward(self, state: object, action: int, target: float) -> None:
        """w ← w + α [target − w · x] x"""
        error = target - self.value(state, action)
        self.add(state, action, self.next_step_size(state, action) * error)

    def add_trace(self, z: Trace | NetworkTrace, amount: float) -> None:
        """w ← w + amount · z"""
        z.add_into(self.scratch_flat, amount)

    def dot(self, z: Trace) -> float:
        """w · z"""
        return z.inner(self.scratch_flat)

    def end_episode(self) -> None:
        pass

    def tabulate(self, states: Array, out: Floats) -> None:
        """Write the value of every column in each of the states."""
        for row in range(len(states)):
            for column in range(out.shape[1]):
                out[row, column] = self.value(states[row], column)


@part
class Offline(NamedTuple):
    """Values that are updated offline: the updates add up, and are made when the episode ends."""

    values: Values | NetworkValues
    pending: Any
    """The sum of the updates, as the kind of trace that goes with `values`."""
    waiting: Flags
    """While this is set, the updates wait past the end of an episode, for the end of a batch."""

    def cell(self, state: object) -> int:
        return self.values.cell(state)

    def at(self, state: object, actions: Integers) -> ActionValues:
        return self.values.at(state, actions)

    def value(self, state: object, action: int) -> float:
        return self.values.value(state, action)

    def next_step_size(self, state: object, action: int) -> float:
        return self.values.next_step_size(state, action)

    def add(self, state: object, action: int, amount: float) -> None:
        self.pending.add(state, action, finite(amount))

    def add_each(self, state: object, amounts: Floats, factor: float) -> None:
        self.pending.add_each(state, amounts, finite(factor))

    def add_trace(self, z: Trace | NetworkTrace, amount: float) -> None:
        self.pending.add_trace(z, amount)

    def end_episode(self) -> None:
        if not self.waiting[0]:
            self.values.add_trace(self.pending, 1.0)
            self.pending.clear()


@part
class ZeroValues(NamedTuple):
    """Values that are 0, and stay so."""

    unused: int

    def cell(self, state: object) -> int:
        return 0

    def value(self, state: object, action: int) -> float:
        return 0.0

    def move_toward(self, state: object, action: int, target: float) -> None:
        pass


Function: TypeAlias = Values | NetworkValues | Offline


def trace_for(values: Function) -> Any:
    """A trace of zeros: a `Trace` for linear values, and a `NetworkTrace` for a network."""
    if isinstance(values, Offline):
        values = values.values
    if isinstance(values, NetworkValues):
        return NetworkTrace(values.network, np.zeros_like(values.network.optimizer.weights))
    count = values.weights.size
    return Trace(
        features=values.features,
        width=values.weights.shape[1],
        positions=np.zeros(count, INDEX),
        indices=np.zeros(count, INDEX),
        entries=np.zeros(count),
        size=np.zeros(1, int),
        scale=np.ones(1),
    )


def offline(values: Values | NetworkValues) -> Offline:
    return Offline(values, trace_for(values), np.zeros(1, bool))
