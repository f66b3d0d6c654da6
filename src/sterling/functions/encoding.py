"""x(s), a state's feature vector: one-hot, looked up in a list, or computed from its numbers.

A state is a position in a finite space, or else a vector. Only an encoding knows which.
"""

from typing import Any, NamedTuple, Protocol

import numpy as np

from sterling.arrays import INDEX, Floats, Integers
from sterling.compiled import part
from sterling.policies.exploration import ActionValues

_CACHED = 4
"""How many of the latest states keep their computed features. It must be a power of 2."""


class Coder(Protocol):
    def encode(self, point: Floats, indices: Integers, values: Floats) -> int:
        """Write the point's active features, and return how many there are."""


@part
class SparseVector(NamedTuple):
    """The features that are active, which means not 0."""

    indices: Integers
    values: Floats

    def size(self) -> int:
        return len(self.indices)

    def item(self, i: int) -> tuple[int, float]:
        """The index and the value of the i-th active feature."""
        return self.indices[i], self.values[i]

    def action_values(
        self, weights: Floats, scratch: Floats, state: object, cell: int, actions: Integers
    ) -> ActionValues:
        """w_a · x for each of the actions."""
        for action in actions:
            total = 0.0
            for i in range(len(self.indices)):
                total += weights[self.indices[i], action] * self.values[i]
            scratch[action] = total
        return ActionValues(state, cell, actions, scratch)


@part
class OneHotVector(NamedTuple):
    """A `SparseVector` with one active feature, whose value is 1."""

    feature: int

    def size(self) -> int:
        return 1

    def item(self, i: int) -> tuple[int, float]:
        return self.feature, 1.0

    def action_values(
        self, weights: Floats, scratch: Floats, state: object, cell: int, actions: Integers
    ) -> ActionValues:
        return ActionValues(state, cell, actions, weights[self.feature])


class Encoding(Protocol):
    def of(self, state: Any) -> SparseVector | OneHotVector:
        """x(s). It holds until the next call."""

    def cell(self, state: Any) -> int:
        """Where the state's visits are counted."""


@part
class OneHot(NamedTuple):
    """A table's features: one for each state."""

    states: int

    def of(self, state: int) -> OneHotVector:
        return OneHotVector(state)

    def cell(self, state: int) -> int:
        return state


@part
class ListedFeatures(NamedTuple):
    """The features of each state of a finite space, as the rows of a sparse matrix."""

    offsets: Integers
    indices: Integers
    values: Floats

    def of(self, state: int) -> SparseVector:
        start, stop = self.offsets[state], self.offsets[state + 1]
        return SparseVector(self.indices[start:stop], self.values[start:stop])

    def cell(self, state: int) -> int:
        return state


@part
class ComputedFeatures(NamedTuple):
    """Features that a coder computes from a state's numbers.

    A step asks for the same few states again and again, so the latest are cached in a ring.
    """

    coder: Coder
    scratch_points: Floats
    scratch_indices: Integers
    scratch_values: Floats
    scratch_counts: Integers
    """The number of features in each slot of the ring. The last entry is the newest slot."""

    @classmethod
    def by(cls, coder: Coder, dimensions: int, most_active: int) -> "ComputedFeatures":
        return cls(
            coder=coder,
            scratch_points=np.full((_CACHED, dimensions), np.nan),
            scratch_indices=np.zeros((_CACHED, most_active), INDEX),
            scratch_values=np.zeros((_CACHED, most_active)),
            scratch_counts=np.zeros(_CACHED + 1, int),
        )

    def of(self, state: Floats) -> SparseVector:
        counts = self.scratch_counts
        slot = self.find(state)
        if slot < 0:
            slot = (counts[_CACHED] + 1) & (_CACHED - 1)
            counts[_CACHED] = slot
            self.scratch_points[slot, 0] = np.nan  # If the coder raises, the slot matches no state.
            counts[slot] = self.coder.encode(
                state, self.scratch_indices[slot], self.scratch_values[slot]
            )
            for i in range(len(state)):
                self.scratch_points[slot, i] = state[i]
        count = counts[slot]
        return SparseVector(self.scratch_indices[slot, :count], self.scratch_values[slot, :count])

    def find(self, state: Floats) -> int:
        """The slot in which the state is cached, or -1."""
        for age in range(_CACHED):
            slot = (self.scratch_counts[_CACHED] - age) & (_CACHED - 1)
            matched = 0
            while matched < len(state) and self.scratch_points[slot, matched] == state[matched]:
                matched += 1
            if matched == len(state):
                return slot
        return -1

    def cell(self, state: Floats) -> int:
        return 0
