"""Figures of a gridworld: its layout, routes through it, and values and moves in its cells.

The sizes and colors here are ours, and only affect the look.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
from matplotlib import colormaps
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import FancyArrowPatch, Patch, Rectangle

from sterling.arrays import Flags, Floats, Integers
from sterling.plots.canvas import (
    WIDTH,
    Limits,
    legend_below,
    literal,
    new_figure,
    signed,
    value_text,
)
from sterling.plots.policies import Axis

Cell: TypeAlias = tuple[int, int]
"""A row and a column, or a change of those."""

DIRECTIONS: Mapping[object, Cell] = {
    "up": (-1, 0),
    "down": (1, 0),
    "left": (0, -1),
    "right": (0, 1),
    "up-left": (-1, -1),
    "up-right": (-1, 1),
    "down-left": (1, -1),
    "down-right": (1, 1),
}
"""The change of row and of column that each move makes."""

_SMALLEST_CELL_WITH_TEXT = 0.4
_SMALLEST_CELL_WITH_TEXT_AND_ARROWS = 0.55
_SMALLEST_CELL_WITH_ARROWS = 0.1
_COLOR_BAR_WIDTH = 1.0
_MARGIN = 0.65
"""These are in inches."""

_WALL, _FLOOR, _LINES = "0.35", "0.94", "0.7"
_START, _END, _HAZARD, _DRIFT = "#ffe08a", "#c9bdf0", "#f2a0a0", "#5b8fb9"
_VALUE_COLORS = ListedColormap(colormaps["YlGnBu_r"](np.linspace(0.35, 1, 128)))
"""They are all light enough for black text."""


class Terrain(NamedTuple):
    """What sets some cells of a gridworld apart."""

    is_cell: Flags
    """By row and column. It is False in a wall."""
    starts: Collection[Cell]
    ends: Collection[Cell]
    prizes: Mapping[Cell, float]
    """What entering a cell pays, where that is not the usual reward."""
    hazards: Mapping[Cell, float]
    """What a move toward a cell pays, where it puts the agent somewhere else."""
    jumps: Mapping[Cell, tuple[Cell, float]]
    """The cells from which every move leads to one far cell, with that cell and the reward."""
    drifts: Mapping[Cell, Cell]
    """The push that is added to every move from a cell, as by a wind."""
    note: str
    """The usual rewards, in words."""


def grid(
    title: str,
    measure: str,
    is_cell: Flags,
    values: Floats | None,
    marks: Mapping[str, Flags],
    arrows: Mapping[Cell, tuple[Integers, Integers]],
    limits: Limits = None,
) -> Figure:
    """A gridworld with the value of each cell, or arrows for its moves, or both.

    `marks` has the cells in which each word, such as "end", takes the place of the value. `arrows`
    has the rows and the columns of the cells in which each move is made.
    """
    smallest = _SMALLEST_CELL_WITH_TEXT
    if values is not None and arrows:
        smallest = _SMALLEST_CELL_WITH_TEXT_AND_ARROWS
    figure, axes, cell_size = _new_grid(title, is_cell, smallest, has_values=values is not None)
    _draw_cells(figure, axes, is_cell, values, measure, limits)
    has_text = cell_size >= smallest
    around_text = has_text and values is not None and bool(arrows)
    if cell_size > _SMALLEST_CELL_WITH_ARROWS:
        moves = np.zeros(is_cell.shape, int)
        for cells in arrows.values():
            moves[cells] += 1
        for move, (row, column) in arrows.items():
            _draw_arrows(axes, move, row, column, moves[row, column] == 1, around_text)
    if has_text:
        font_size = min(14, (13 if around_text else 23) * cell_size)
        _write_values(axes, is_cell, values, marks, font_size)
    return figure


def layout(
    title: str,
    terrain: Terrain,
    routes: Mapping[str, Sequence[Cell]],
    values: Floats | None,
    measure: str,
) -> Figure:
    """A gridworld as a map, with a line for each route. Cells are colored by `values`, if any."""
    is_cell = terrain.is_cell
    figure, axes, cell_size = _new_grid(
        title, is_cell, _SMALLEST_CELL_WITH_TEXT, has_values=values is not None
    )
    _draw_cells(figure, axes, is_cell, values, measure, None)
    font_size = min(14, 25 * cell_size)
    has_text = cell_size >= _SMALLEST_CELL_WITH_TEXT
    key: dict[str, Artist] = {}
    for name, cells, color in [
        ("start", terrain.starts, _START),
        ("end", terrain.ends, _END),
        ("cannot be entered", terrain.hazards, _HAZARD),
    ]:
        has_values = values is not None and any(np.isfinite(values[cell]) for cell in cells)
        look = Patch(
            facecolor="none" if has_values else color, edgecolor=color, lw=2.5 * has_values
        )
        for row, column in cells:
            square = Rectangle((column - 0.48, row - 0.48), 0.96, 0.96)
            square.update_from(look)
            square.set_transform(axes.transData)
            axes.add_patch(square)
            key[name] = look
    if not all(is_cell[cell] or cell in terrain.hazards for cell in np.ndindex(is_cell.shape)):
        key["wall"] = Patch(color=_WALL)
    if terrain.drifts:
        key["push, in cells"] = Line2D([], [], color=_DRIFT, marker=r"$\uparrow$", ms=12, ls="")
    _draw_drifts(axes, terrain.drifts, font_size if has_text else 0)
    _draw_jumps(axes, terrain.jumps, font_size)
    if has_text and values is not None:
        _write_values(axes, is_cell, values, {}, font_size)
    elif has_text:
        for (row, column), reward in {**terrain.prizes, **terrain.hazards}.items():
            _write(axes, row, column, reward_text(reward), 0.9 * font_size)
    for index, (name, cells) in enumerate(routes.items()):
        shift = 0.12 * (index - (len(routes) - 1) / 2)  # Routes that overlap stay apart.
        points = np.array(cells) + shift
        if cells[-1] in terrain.prizes and len(cells) > 1:  # The line stops short of the number.
            points[-1] -= 0.35 * np.sign(points[-1] - points[-2])
        row_of, column_of = points.T
        style = "-" if index % 2 == 0 else "--"
        [key[literal(name, 40)]] = axes.plot(column_of, row_of, style, marker="o", ms=4, lw=2.5)
    axes.set_title(terrain.note, size="medium", wrap=True)
    if key:
        legend_below(figure, list(key.values()), list(key))
    return figure


def reward_text(reward: float) -> str:
    """A reward with its sign."""
    return signed(f"{reward:+.4g}") if reward else "0"


def _new_grid(
    title: str, is_cell: Flags, smallest: float, *, has_values: bool
) -> tuple[Figure, Axes, float]:
    """The figure, its axes and a cell's size. It widens, if that lets cells be `smallest`."""
    rows, columns = is_cell.shape
    beside = _MARGIN + _COLOR_BAR_WIDTH * has_values
    widened = min(smallest, 9 / columns, 7 / rows)
    cell_size = max(min(0.85, (WIDTH - beside) / columns, 4.8 / rows), widened)
    size = max(cell_size * columns + beside, 0.85 * WIDTH), max(cell_size * rows + 1.3, 2.6)
    figure, axes = new_figure(title, size)
    return figure, axes, cell_size


def _draw_cells(
    figure: Figure, axes: Axes, is_cell: Flags, values: Floats | None, measure: str, limits: Limits
) -> None:
    rows, columns = is_cell.shape
    if values is None:
        axes.imshow(is_cell, ListedColormap([_WALL, _FLOOR]), vmin=0, vmax=1, interpolation="none")
    else:
        low, high = limits or (None, None)
        colors = _VALUE_COLORS.with_extremes(bad=_WALL)
        image = axes.imshow(values, colors, vmin=low, vmax=high, interpolation="none")
        figure.colorbar(image, label=measure, shrink=0.9)
    if values is None and max(rows, columns) <= 60:
        axes.hlines(np.arange(rows + 1) - 0.5, -0.5, columns - 0.5, _LINES, lw=0.8)
        axes.vlines(np.arange(columns + 1) - 0.5, -0.5, rows - 0.5, _LINES, lw=0.8)
    axes.set(xlim=(-0.5, columns - 0.5), ylim=(rows - 0.5, -0.5))
    Axis("column", range(columns)).mark(axes.xaxis)
    Axis("row", range(rows)).mark(axes.yaxis)


def _draw_arrows(
    axes: Axes, move: Cell, row: Integers, column: Integers, is_alone: Flags, around_text: bool
) -> None:
    """Draw an arrow for one move in each of some cells. Lengths are in cells."""
    down, right = move
    if around_text:
        gap = np.full(len(row), 0.3 if right else 0.2)  # Text is wider than it is tall.
        tip = 0.48
        width = 0.035
    else:
        gap = np.where(is_alone, -0.3, 0.0)
        tip = 0.42
        width = 0.05
    length = np.where(gap < 0, 0.6, tip - gap)
    axes.quiver(
        column + gap * right,
        row + gap * down,
        length * right,
        length * down,
        angles="xy",
        scale_units="xy",
        scale=1,
        units="xy",
        width=width,
        headwidth=4,
        headlength=3.5,
        headaxislength=3.2,
    )


def _write_values(
    axes: Axes, is_cell: Flags, values: Floats | None, marks: Mapping[str, Flags], font_size: float
) -> None:
    if values is not None and (np.abs(values) >= 1).any():
        values = values.round(2)  # Further digits of the small values would not fit.
    for row, column in np.argwhere(is_cell).tolist():
        words = [word for word, cells in marks.items() if cells[row, column]]
        is_dark = values is not None and np.isnan(values[row, column])
        if words:
            _write(axes, row, column, words[0], font_size, "white" if is_dark else "black")
        elif values is not None and not is_dark:
            _write(axes, row, column, value_text(values[row, column]), font_size)


def _write(
    axes: Axes, row: float, column: float, text: str, font_size: float, color: str = "black"
) -> None:
    axes.text(column, row, text, ha="center", va="center", size=font_size, color=color, zorder=4)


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
            _write(axes, row + 0.25, column + 0.27, str(strength), 0.75 * font_size, "0.3")


def _draw_jumps(axes: Axes, jumps: Mapping[Cell, tuple[Cell, float]], font_size: float) -> None:
    for (row, column), ((to_row, to_column), reward) in jumps.items():
        arrow = FancyArrowPatch(
            (column, row),
            (to_column, to_row),
            arrowstyle="-|>",
            connectionstyle="arc3,rad=-0.25",
            mutation_scale=20,
            shrinkA=1.2 * font_size,
            linewidth=2,
            color="#b3541e",
        )
        axes.add_patch(arrow)
        _write(axes, row, column, reward_text(reward), 1.2 * font_size)
