"""Choosing the picture that suits a model's states."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from sterling.arrays import Flags, Floats, Integers, owners
from sterling.models import MDP
from sterling.plots.policies import DIRECTIONS, Axis, curve, grid, heat_maps

_MOST_CELLS = 4_000_000


def picture(
    model: MDP, values: Floats, title: str, measure: str, taken: Flags, best: Flags
) -> Figure:
    """`taken` flags the pairs of the policy, and `best` those that are as good."""
    state, action = owners(model.transitions.pairs), model.transitions.action
    taken, best = (flags & ~model.terminal[state] for flags in (taken, best))
    values = np.where(np.isfinite(values), values, np.nan)
    actions, fields = Axis("Action", model.actions), _fields(model)
    directions = model.grid[1] if model.grid else list(model.actions)
    if len(fields) < 2 or len(fields[0][0].labels) * len(fields[1][0].labels) > _MOST_CELLS:
        others = best & ~taken
        chosen, tied = (state[taken], action[taken]), (state[others], action[others])
        values = np.where(model.terminal, np.nan, values)
        return curve(title, measure, Axis("State", model.states), actions, values, chosen, tied)

    (down, row), (across, column), *rest = fields

    def table(per_state: Floats, shown: Any = slice(None)) -> Floats:
        cells = np.full((len(down.labels), len(across.labels)), np.nan)
        cells[row[shown], column[shown]] = per_state[shown]
        return cells

    if not rest and set(directions) <= set(DIRECTIONS):
        moving = {name: state[best & (action == a)] for a, name in enumerate(directions)}
        arrows = {name: (row[states], column[states]) for name, states in moving.items()}
        return grid(title, measure, table(values), table(1.0 * model.terminal) == 1, arrows)
    choices = np.full(len(values), np.nan)
    choices[state[taken]] = action[taken]
    ties = 1.0 * (np.bincount(state[best], minlength=len(values)) > 1)
    panels = {
        name: (table(values, shown), table(choices, shown), table(ties, shown))
        for name, shown in _slices(rest, int(model.start.argmax()), len(values)).items()
    }
    return heat_maps(title, measure, down, across, actions, panels)


def _fields(model: MDP) -> list[tuple[Axis, Integers]]:
    """Where states are tuples of numbers: an axis for each field, and each state's place on it."""
    if model.grid:
        labels: Any = [divmod(state, model.grid[0]) for state in range(len(model.states))]
    elif all(
        isinstance(label, tuple) and len(label) == len(model.states[0]) for label in model.states
    ):
        labels = model.states
    else:
        return []
    fields = []
    for index, cells in enumerate(zip(*labels, strict=True)):
        name = model.states.fields[index] if model.states.fields else f"state[{index}]"
        ticks: Any = list(dict.fromkeys(cells))
        if all(isinstance(tick, int | float) for tick in ticks):
            ticks.sort()
        if name in ("row", "column") and all(
            type(tick) is int and 0 <= tick < 2_000 for tick in ticks
        ):
            ticks = range(ticks[-1] + 1)
        places = {tick: place for place, tick in enumerate(ticks)}
        fields.append((Axis(name, ticks), np.array([places[cell] for cell in cells])))
    return fields


def _slices(rest: list[tuple[Axis, Integers]], start: int, size: int) -> dict[str, Flags]:
    """Fields past the second: each value of a small one, or else those of the likeliest start."""
    if len(rest) == 1 and len(rest[0][0].labels) <= 3:
        axis, places = rest[0]
        return {f"{axis.name} = {label}": places == i for i, label in enumerate(axis.labels)}
    name = ", ".join(f"{axis.name} = {axis.labels[places[start]]}" for axis, places in rest)
    return {name: np.all([np.ones(size, bool), *(p == p[start] for _, p in rest)], axis=0)}
