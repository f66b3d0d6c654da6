"""The map of a gridworld, with routes through it. The sizes and the colors are ours."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import FancyArrowPatch, Patch, Rectangle

from sterling.arrays import Floats
from sterling.plots.canvas import amount_text, legend_below, literal
from sterling.plots.gridworlds import (
    SMALLEST_CELL_WITH_TEXT,
    WALL,
    Cell,
    Floor,
    draw_cells,
    new_grid,
    write_in_cell,
    write_values,
)

_START, _END, _HAZARD, _DEAD_END = "#ffe08a", "#c9bdf0", "#f2a0a0", "#c7a98b"
_DRIFT, _JUMP = "#5b8fb9", "#b3541e"

_LONGEST_STEP = 2
"""A longer step of a route, in cells, is dotted, since it does not cross the cells on its way."""


class Terrain(NamedTuple):
    """What sets some cells of a gridworld apart."""

    starts: Collection[Cell]
    ends: Collection[Cell]
    dead_ends: Collection[Cell]
    hazards: Collection[Cell]
    """A move toward one of these puts the agent somewhere else."""
    rewards: Mapping[Cell, float]
    """What a cell pays when it is entered, or left by a jump, where that is not the usual."""
    are_costs: bool
    jumps: Mapping[Cell, Cell]
    """Where every move from a cell leads, or where a hazard leads unless it is to the start."""
    drifts: Mapping[Cell, Cell]
    """The push that is added to every move from a cell, as by a wind."""
    fences: Collection[tuple[Cell, Cell]]
    """Neighbors between which a move is blocked."""
    note: str
    """The usual rewards, and what the map leaves out, in words."""


def layout(
    title: str,
    floor: Floor,
    terrain: Terrain,
    routes: Mapping[str, Sequence[Cell]],
    values: Floats | None,
    measure: str,
) -> Figure:
    """A gridworld as a map, with a line for each route. Cells are colored by `values`, if any."""
    figure, axes, cell_size = new_grid(
        title, floor.is_cell, SMALLEST_CELL_WITH_TEXT, has_values=values is not None
    )
    draw_cells(figure, axes, floor, values, measure, None)
    font_size = min(14, 25 * cell_size) if cell_size >= SMALLEST_CELL_WITH_TEXT else 0
    key = _draw_special_cells(axes, terrain, values)
    walls = set(map(tuple, np.argwhere(~floor.is_cell).tolist())) - set(terrain.hazards)
    if walls or terrain.fences:
        key["wall"] = Patch(color=WALL)
    if terrain.drifts:
        key["push, in cells"] = Line2D([], [], color=_DRIFT, marker=r"$\uparrow$", ms=12, ls="")
    _draw_fences(axes, terrain.fences)
    _draw_drifts(axes, terrain.drifts, font_size)
    _draw_jumps(axes, terrain.jumps, font_size)
    if font_size and values is not None:
        write_values(axes, floor.is_cell, values, {}, font_size)
    elif font_size:
        for (row, column), reward in terrain.rewards.items():
            write_in_cell(
                axes,
                row,
                column,
                amount_text(reward, "" if terrain.are_costs else "+"),
                0.9 * font_size,
            )
    for index, (name, cells) in enumerate(routes.items()):
        points = np.array(cells, float)
        if cells[-1] in terrain.rewards and len(cells) > 1:  # The line stops short of the number.
            points[-1] -= 0.35 * np.sign(points[-1] - points[-2])
        shift = 0.12 * (index - (len(routes) - 1) / 2)  # Routes that overlap stay apart.
        key[literal(name, 40)] = _draw_route(axes, points + shift, index)
    axes.set_title(terrain.note, size="medium")
    figure.set_figheight(figure.get_figheight() + 0.25 * len(terrain.note.splitlines()))
    if key:
        legend_below(figure, list(key.values()), list(key))
    return figure


def _draw_special_cells(axes: Axes, terrain: Terrain, values: Floats | None) -> dict[str, Artist]:
    """Fill them, or frame those that have values. Returns the key."""
    key: dict[str, Artist] = {}
    is_back = not any(cell in terrain.jumps for cell in terrain.hazards)
    for name, cells, color in [
        ("start", terrain.starts, _START),
        ("end", terrain.ends, _END),
        ("dead end", terrain.dead_ends, _DEAD_END),
        ("back to the start" if is_back else "leads elsewhere", terrain.hazards, _HAZARD),
    ]:
        is_framed = values is not None and any(np.isfinite(values[cell]) for cell in cells)
        for row, column in cells:
            square = Rectangle((column - 0.48, row - 0.48), 0.96, 0.96, color=color)
            square.set(fill=not is_framed, linewidth=2.5 * is_framed)
            key[name] = axes.add_patch(square)
    return key


def _draw_route(axes: Axes, points: Floats, index: int) -> Line2D:
    color = f"C{index}"
    leaps = np.flatnonzero(np.abs(np.diff(points, axis=0)).max(axis=1, initial=0) > _LONGEST_STEP)
    rows, columns = np.insert(points, leaps + 1, np.nan, axis=0).T
    style = "--" if index % 2 else "-"
    [line] = axes.plot(columns, rows, style, color=color, marker="o", markersize=4, linewidth=2.5)
    for first in leaps:
        rows, columns = points[first : first + 2].T
        axes.plot(columns, rows, ":", color=color, linewidth=1)
    return line


def _draw_fences(axes: Axes, fences: Collection[tuple[Cell, Cell]]) -> None:
    for one, other in np.array(list(fences)):
        middle, along = (one + other) / 2, (other - one)[::-1] / 2
        rows, columns = np.transpose([middle - along, middle + along])
        axes.plot(columns, rows, color=WALL, linewidth=4)


def _draw_drifts(axes: Axes, drifts: Mapping[Cell, Cell], font_size: float) -> None:
    """An arrow in each cell, with the number of cells that it pushes by, unless the size is 0."""
    for (row, column), push in drifts.items():
        strength = max(map(abs, push))
        down, right = 0.3 * np.array(push) / strength
        tail, head = (column - right, row - down), (column + right, row + down)
        arrow = FancyArrowPatch(tail, head, arrowstyle="-|>", mutation_scale=9, color=_DRIFT)
        arrow.set_linewidth(strength)
        axes.add_patch(arrow)
        if font_size:
            write_in_cell(axes, row + 0.25, column + 0.27, str(strength), 0.75 * font_size, "0.3")


def _draw_jumps(axes: Axes, jumps: Mapping[Cell, Cell], font_size: float) -> None:
    for (row, column), (to_row, to_column) in jumps.items():
        arrow = FancyArrowPatch(
            (column, row),
            (to_column, to_row),
            arrowstyle="-|>",
            connectionstyle="arc3,rad=-0.25",
            mutation_scale=20,
            shrinkA=1.2 * font_size,
            linewidth=2,
            color=_JUMP,
        )
        axes.add_patch(arrow)
