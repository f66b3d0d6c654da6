"""Choosing the plot of a solution that suits its model's states. The limits are ours."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from sterling.arrays import Flags, Floats, Integers, owners
from sterling.models import MDP
from sterling.models.goals import Target
from sterling.plots.policies import DIRECTIONS, Axis, curve, grid, heat_maps

_MOST_CELLS = 4_000_000
_MOST_PANELS = 3
_LONGEST_SIDE = 2_000


class _StateField(NamedTuple):
    """One position in states that are tuples."""

    axis: Axis
    place: Integers
    """Where each state lies on the axis."""

    @property
    def size(self) -> int:
        return len(self.axis.labels)


def plot_solution(
    model: MDP,
    values: Floats,
    title: str,
    measure: str,
    taken: Flags,
    best: Flags,
    target: Target | None,
) -> Figure:
    """`taken` flags the pairs of the policy, and `best` those that are as good."""
    state = owners(model.transitions.pairs)
    action = model.transitions.action
    marks = {"end": model.terminal}
    is_settled = model.terminal
    if target is not None:
        marks = {"end": model.terminal & ~target.decided}
        marks |= {"goal": target.goal.flags, "avoid": target.avoid.flags}
        is_settled = is_settled | target.decided | np.isinf(values)
    taken = taken & ~is_settled[state]
    best = best & ~is_settled[state]
    if target is not None:
        marks["no way"] = np.isinf(values) & ~model.terminal & ~target.decided
    values = np.where(np.isfinite(values), values, np.nan)
    actions = Axis("Action", model.actions)
    fields = _fields(model)
    if len(fields) < 2 or fields[0].size * fields[1].size > _MOST_CELLS:
        as_listed = _StateField(Axis("State", model.states), np.arange(len(values)))
        # The values of a single field are in order, as the states may not be.
        axis, place = fields[0] if len(fields) == 1 else as_listed
        along_axis = np.full(len(axis.labels), np.nan)
        along_axis[place] = np.where(marks["end"], np.nan, values)
        tied = best & ~taken
        chosen = place[state[taken]], action[taken]
        as_good = place[state[tied]], action[tied]
        return curve(title, measure, axis, actions, along_axis, chosen, as_good)

    down, across, *others = fields

    def cells(per_state: Floats, shown: Flags | slice = slice(None)) -> Floats:
        table = np.full((down.size, across.size), np.nan)
        table[down.place[shown], across.place[shown]] = per_state[shown]
        return table

    directions = model.grid[1] if model.grid else list(model.actions)
    if not others and set(directions) <= set(DIRECTIONS):
        arrows = {}
        for position, direction in enumerate(directions):
            moving = state[best & (action == position)]
            arrows[direction] = down.place[moving], across.place[moving]
        marked = {word: cells(flags.astype(float)) == 1 for word, flags in marks.items()}
        return grid(title, measure, cells(values), marked, arrows)

    choices = np.full(len(values), np.nan)
    choices[state[taken]] = action[taken]
    has_tie = (np.bincount(state[best], minlength=len(values)) > 1).astype(float)
    panels = {
        name: (cells(values, shown), cells(choices, shown), cells(has_tie, shown))
        for name, shown in _panels(model, others).items()
    }
    return heat_maps(title, measure, down.axis, across.axis, actions, panels)


def _fields(model: MDP) -> list[_StateField]:
    """The fields of states that are tuples of one length, or cells of a grid. Others have none."""
    states = model.states
    tuples: Sequence[tuple[Hashable, ...]]
    if model.grid:
        width = model.grid[0]
        tuples = [divmod(state, width) for state in range(len(states))]
    elif all(isinstance(label, tuple) and len(label) == len(states[0]) for label in states):
        tuples = states
    else:
        return []
    fields = []
    for index, entries in enumerate(zip(*tuples, strict=True)):
        name = states.fields[index] if states.fields else f"state[{index}]"
        ticks = _ticks(name, entries)
        place_of = {tick: place for place, tick in enumerate(ticks)}
        places = np.array([place_of[entry] for entry in entries])
        fields.append(_StateField(Axis(name, ticks), places))
    return fields


def _ticks(name: str, entries: Sequence[Hashable]) -> Sequence[Hashable]:
    """Numbers are sorted. Rows and columns leave none out, so that a wall keeps its place."""
    distinct = list(dict.fromkeys(entries))
    numbers = [tick for tick in distinct if isinstance(tick, int | float)]
    if len(numbers) < len(distinct):
        return distinct
    numbers.sort()
    are_positions = all(type(tick) is int and 0 <= tick < _LONGEST_SIDE for tick in numbers)
    if name in ("row", "column") and are_positions:
        return range(int(numbers[-1]) + 1)
    return numbers


def _panels(model: MDP, fields: list[_StateField]) -> dict[str, Flags]:
    """The title and the states of each panel, from the fields past the second.

    One small field gets a panel for each of its values. Otherwise, they are held at the values that
    they have in the likeliest start.
    """
    if len(fields) == 1 and fields[0].size <= _MOST_PANELS:
        axis, place = fields[0]
        return {f"{axis.name} = {label}": place == i for i, label in enumerate(axis.labels)}
    start = int(model.start.argmax())
    shown = np.ones(len(model.states), bool)
    titles = []
    for axis, place in fields:
        shown &= place == place[start]
        titles.append(f"{axis.name} = {axis.labels[place[start]]}")
    return {", ".join(titles): shown}
