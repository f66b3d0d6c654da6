"""x(s): a state's active features, for the three ways in which a state can come by them."""

from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np

from sterling.arrays import INDEX, Floats, Integers
from sterling.compiled import part
from sterling.policies.exploration import ActionValues


class Coder(Protocol):
    def encode(self, point: Floats, indices: Integers, values: Floats) -> int:
        """Write the point's active features, and return how many there are."""


@part
class Active(NamedTuple):
    indices: Integers
    values: Floats

    def size(self) -> int:
        return len(self.indices)

    def item(self, i: int) -> tuple[int, float]:
        return self.indices[i], self.values[i]

    def options(
        self, weights: Floats, scratch: Floats, state: Any, cell: int, actions: Integers
    ) -> ActionValues:
        for action in actions:
            total = 0.0
            for i in range(len(self.indices)):
                total += weights[self.indices[i], action] * self.values[i]
            scratch[action] = total
        return ActionValues(state, cell, actions, scratch)


@part
class Single(NamedTuple):
    """One feature, of value 1."""

    feature: int

    def size(self) -> int:
        return 1

    def item(self, i: int) -> tuple[int, float]:
        return self.feature, 1.0

    def options(
        self, weights: Floats, scratch: Floats, state: Any, cell: int, actions: Integers
    ) -> ActionValues:
        return ActionValues(state, cell, actions, weights[self.feature])


@part
class OneHot(NamedTuple):
    """A table's features. `cell` is where a state's visits are counted."""

    states: int

    def of(self, state: int) -> Single:
        return Single(state)

    def cell(self, state: int) -> int:
        return state


@part
class Listed(NamedTuple):
    """The features of each state of a finite space, worked out once."""

    offsets: Integers
    indices: Integers
    values: Floats

    def of(self, state: int) -> Active:
        first, stop = self.offsets[state], self.offsets[state + 1]
        return Active(self.indices[first:stop], self.values[first:stop])

    def cell(self, state: int) -> int:
        return state


@part
class Computed(NamedTuple):
    """Features that a coder computes. A step asks for the same few states again and again, so the
    latest are kept, and what `of` returns holds only until it is next called.
    """

    coder: Any
    scratch_points: Floats
    scratch_indices: Integers
    scratch_values: Floats
    scratch_counts: Integers
    """The number of features in each slot, and then the newest slot."""

    @classmethod
    def by(cls, coder: Coder, dimensions: int, most_active: int) -> "Computed":
        points, room = np.full((_SLOTS, dimensions), np.nan), (_SLOTS, most_active)
        return cls(coder, points, np.zeros(room, INDEX), np.zeros(room), np.zeros(_SLOTS + 1, int))

    def of(self, state: Floats) -> Active:
        slot, counts = self.find(state), self.scratch_counts
        if slot < 0:
            slot = counts[_SLOTS] = (counts[_SLOTS] + 1) & (_SLOTS - 1)
            self.scratch_points[slot, 0] = np.nan  # In case the coder raises.
            counts[slot] = self.coder.encode(
                state, self.scratch_indices[slot], self.scratch_values[slot]
            )
            for i in range(len(state)):
                self.scratch_points[slot, i] = state[i]
        count = counts[slot]
        return Active(self.scratch_indices[slot, :count], self.scratch_values[slot, :count])

    def find(self, state: Floats) -> int:
        for age in range(_SLOTS):
            slot, same = (self.scratch_counts[_SLOTS] - age) & (_SLOTS - 1), 0
            while same < len(state) and self.scratch_points[slot, same] == state[same]:
                same += 1
            if same == len(state):
                return slot
        return -1

    def cell(self, state: Floats) -> int:
        return 0


_SLOTS = 4

Encoding: TypeAlias = OneHot | Listed | Computed
