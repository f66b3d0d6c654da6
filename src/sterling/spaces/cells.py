"""How states lie on a grid: which field is the row, which is the column, and which way is up."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from sterling.arrays import Floats, Integers
from sterling.plots.gridworlds import DIRECTIONS, Cell
from sterling.spaces.plot_fields import StateField

_LEAST_AGREEMENT = 0.1
"""Ours: the share of the moves along an axis that must change a field, for it to be that axis."""

_USUAL_NAMES = (("row",), ("column", "col"))


class Steps(NamedTuple):
    """Some of a model's outcomes."""

    state: Integers
    action: Integers
    next_state: Integers
    probability: Floats


class Orientation(NamedTuple):
    """The names of the fields for the rows and the columns, and whether each runs backward."""

    names: tuple[str, ...]
    are_reversed: tuple[bool, ...]
    moves: Sequence[Cell]
    """The change of row and of column that each action stands for."""

    def axes(self, fields: Mapping[str, StateField]) -> list[StateField]:
        """The two fields, with their places counted from the top left."""
        return [
            fields[name].reversed() if is_reversed else fields[name]
            for name, is_reversed in zip(self.names, self.are_reversed, strict=True)
        ]


def orientation_of(
    fields: Mapping[str, StateField], directions: Sequence[object], steps: Steps | None
) -> Orientation | None:
    """None unless the actions are directions, and two fields follow them.

    Where the `steps` do not tell, as in a grid of one row, a field's name decides.
    """
    if not all(direction in DIRECTIONS for direction in directions):
        return None
    moves = [DIRECTIONS[direction] for direction in directions]
    numeric = {name: field for name, field in fields.items() if field.axis.is_numeric}
    found = []
    for axis, usual_names in enumerate(_USUAL_NAMES):
        agreements = {} if steps is None else _agreements(numeric, np.array(moves)[:, axis], steps)
        best = max(agreements, key=lambda name: abs(agreements[name]), default=None)
        named = [name for name in usual_names if name in numeric]
        if best is not None and abs(agreements[best]) > _LEAST_AGREEMENT:
            found.append((best, agreements[best] < 0))
        elif named:
            found.append((named[0], False))
        else:
            return None
    names, are_reversed = zip(*found, strict=True)
    return Orientation(names, are_reversed, moves) if names[0] != names[1] else None


def _agreements(
    fields: Mapping[str, StateField], direction: Integers, steps: Steps
) -> dict[str, float]:
    """For each field, from 1 if it always grows with the moves along an axis, to -1."""
    weight = steps.probability * direction[steps.action]
    total = np.abs(weight).sum() or 1
    agreements = {}
    for name, field in fields.items():
        change = field.place[steps.next_state] - field.place[steps.state]
        agreements[name] = float(weight @ np.sign(change) / total)
    return agreements
