"""Numbering states of integers in compiled code: by their place in a box, or by a hash table."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from sterling.arrays import INDEX, Integers, signed, unsigned
from sterling.compiled import kernel, part
from sterling.compiled.arithmetic import mixed
from sterling.spaces.boxes import Box

UNKNOWN = -1


class Numbering(Protocol):
    def known(self) -> int:
        """How many states have a number."""

    def read(self, state: int, out: Integers) -> None:
        """Write the integers of a state."""

    def number(self, integers: Sequence[int]) -> int:
        """The number of a state, or `UNKNOWN`."""


@part
class BoxNumbering(NamedTuple):
    """The fields are tuples, so that the compiler knows their length and unrolls the loops."""

    start: tuple[int, ...]
    step: tuple[int, ...]
    length: tuple[int, ...]
    """Unsigned, so that one comparison tells whether a digit is in its range."""
    stride: tuple[int, ...]
    has_steps: bool

    @classmethod
    def of(cls, box: Box) -> "BoxNumbering":
        length = tuple(map(len, box.ranges))
        return cls(
            start=tuple(one.start for one in box.ranges),
            step=tuple(one.step for one in box.ranges),
            length=tuple(map(INDEX, length)),
            stride=tuple(math.prod(length[i + 1 :]) for i in range(len(length))),
            has_steps=any(one.step > 1 for one in box.ranges),
        )

    def known(self) -> int:
        return signed(self.length[0]) * self.stride[0]

    def read(self, state: int, out: Integers) -> None:
        for i in range(len(self.start)):
            digit, state = divmod(state, self.stride[i])
            out[i] = self.start[i] + self.step[i] * digit

    def number(self, integers: Sequence[int]) -> int:
        if len(integers) != len(self.start):
            return UNKNOWN
        if self.has_steps:
            return self.position(integers, True)
        return self.position(integers, False)

    def position(self, integers: Sequence[int], has_steps: bool) -> int:
        """`has_steps` is a constant in each call, so the usual case has no division."""
        position = 0
        for i in range(len(self.start)):
            digit = signed(integers[i]) - self.start[i]
            if has_steps:
                digit = digit // self.step[i] if digit % self.step[i] == 0 else -1
            if digit < 0 or digit >= self.length[i]:
                return UNKNOWN
            position += digit * self.stride[i]
        return position


@part
class StateTable(NamedTuple):
    """States in the order in which they were added, found by open addressing."""

    integers: Integers
    """A row for each state, and then room for more."""
    slots: Integers
    """Each holds the number of a state plus 1, or 0."""
    size: Integers
    """Its one entry is the number of states."""
    grows: bool
    """Whether `number` adds a new state, if there is room."""

    @classmethod
    def of(cls, integers: Integers, room: int) -> "StateTable":
        """A table of distinct states, with room for so many in all."""
        table = cls(
            integers=np.empty((room, integers.shape[1]), np.int64),
            slots=np.zeros(1 << int(2 * room).bit_length(), np.int32),
            size=np.zeros(1, np.int64),
            grows=True,
        )
        _add_states(table, np.array(integers, np.int64, order="C"))
        return table

    def known(self) -> int:
        return self.size[0]

    def read(self, state: int, out: Integers) -> None:
        for i in range(len(out)):
            out[i] = self.integers[state, i]

    def number(self, integers: Sequence[int]) -> int:
        if len(integers) != self.integers.shape[1]:
            return UNKNOWN
        key = 0
        for i in range(len(integers)):
            key = mixed(key + 1, int(integers[i]))
        mask = len(self.slots) - 1
        slot = key & mask
        while self.slots[slot]:
            state = self.slots[slot] - 1
            is_equal = True
            for i in range(len(integers)):
                is_equal &= self.integers[unsigned(state), i] == integers[i]
            if is_equal:
                return signed(state)
            slot = (slot + 1) & mask
        state = self.size[0]
        if not self.grows or state == len(self.integers):
            return UNKNOWN
        for i in range(len(integers)):
            self.integers[state, i] = integers[i]
        self.size[0] = self.slots[slot] = state + 1
        return state


@kernel
def _add_states(table: StateTable, integers: Integers) -> None:
    for state in range(len(integers)):
        table.number(integers[state])
