"""The fields of a model's states, as the axes of a plot."""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from sterling.arrays import Flags, Integers
from sterling.plots.policies import Axis
from sterling.spaces.fields import WHOLE_STATE, Field, fields_of_states, tidy
from sterling.spaces.labels import Labels

GridShape: TypeAlias = tuple[int, tuple[str, ...]]
"""Where numbered states are cells: the number of columns, and the direction of each action."""

_LONGEST_SIDE = 2_000
"""Larger numbers are not taken for rows or columns. The limit is ours."""


@dataclass(frozen=True, eq=False)
class StateField:
    axis: Axis
    place: Integers
    """Where each state lies on the axis."""

    @classmethod
    def as_listed(cls, states: Labels) -> "StateField":
        return cls(Axis("State", states), np.arange(len(states)))

    @classmethod
    def of(cls, name: str, field: Field) -> "StateField":
        """Numbers are sorted. Rows and columns leave none out, so that a wall keeps its place."""
        is_number = field.label < 0
        numbers = np.unique(field.numbers[is_number])
        are_positions = len(numbers) and np.isin(numbers, range(_LONGEST_SIDE)).all()
        if name in ("row", "column") and are_positions:
            numbers = np.arange(numbers[-1] + 1)
        ticks = [*map(tidy, numbers.tolist()), *field.labels]
        label = len(numbers) + field.label.astype(np.int64)
        place = np.where(is_number, np.searchsorted(numbers, field.numbers), label)
        return cls(Axis(name, ticks), place)

    @property
    def size(self) -> int:
        return len(self.axis.labels)

    def tiled(self, times: int) -> "StateField":
        return StateField(self.axis, np.tile(self.place, times))

    def reversed(self) -> "StateField":
        axis = Axis(self.axis.name, self.axis.labels[::-1])
        return StateField(axis, self.size - 1 - self.place)

    def cropped(self, kept: Flags) -> "StateField":
        """The stretch of the axis on which some states lie. Any others are moved to its ends."""
        first, last = int(self.place[kept].min()), int(self.place[kept].max())
        axis = Axis(self.axis.name, self.axis.labels[first : last + 1])
        return StateField(axis, np.clip(self.place, first, last) - first)

    def has(self, value: object) -> Flags:
        """Which states have this value."""
        return self.place == Labels(self.axis.labels).encode(value, self.axis.name)


def fields_of(states: Labels, grid: GridShape | None) -> dict[str, StateField]:
    """By name. Unless all the states have the same fields, the whole state is the only one."""
    if grid:
        row, column = np.divmod(np.arange(len(states)), grid[0])
        fields = {"row": Field.of_numbers(row), "column": Field.of_numbers(column)}
    else:
        fields = fields_of_states(states)
    if not all(field.is_everywhere for field in fields.values()):
        return {WHOLE_STATE: StateField.as_listed(states)}
    if WHOLE_STATE in fields:
        return {WHOLE_STATE: StateField.of("State", fields[WHOLE_STATE])}
    return {name: StateField.of(name, field) for name, field in fields.items()}
