"""Figures of the values and the moves in the cells of a gridworld.

The sizes and colors here are ours, and only affect the look.
"""

from collections.abc import Mapping
from typing import NamedTuple, TypeAlias

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure

from sterling.arrays import Flags, Floats, Integers
from sterling.plots.canvas import (
    WIDTH,
    Limits,
    beyond,
    new_figure,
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

SMALLEST_CELL_WITH_TEXT = 0.4
_SMALLEST_CELL_WITH_TEXT_AND_ARROWS = 0.55
_SMALLEST_CELL_WITH_ARROWS = 0.1
_COLOR_BAR_WIDTH = 1.0
_MARGIN = 0.65
"""These are in inches."""

WALL, _FLOOR, _LINES = "0.35", "0.94", "0.7"
_VALUE_COLORS = ListedColormap(colormaps["YlGnBu_r"](np.linspace(0.35, 1, 128)))
"""They are all light enough for black text."""


class Floor(NamedTuple):
    """The rows and the columns of a gridworld, from the top left."""

    down: Axis
    across: Axis
    is_cell: Flags
    """It is False in a wall."""


def grid(
    title: str,
    measure: str,
    floor: Floor,
    values: Floats | None,
    marks: Mapping[str, Flags],
    arrows: Mapping[Cell, tuple[Integers, Integers]],
    limits: Limits = None,
) -> Figure:
    """A gridworld with the value of each cell, or arrows for its moves, or both.

    `marks` has the cells in which each word, such as "end", takes the place of the value. `arrows`
    has the rows and the columns of the cells in which each move is made.
    """
    is_cell = floor.is_cell
    smallest = SMALLEST_CELL_WITH_TEXT
    if values is not None and arrows:
        smallest = _SMALLEST_CELL_WITH_TEXT_AND_ARROWS
    figure, axes, cell_size = new_grid(title, is_cell, smallest, has_values=values is not None)
    draw_cells(figure, axes, floor, values, measure, limits)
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
        write_values(axes, is_cell, values, marks, font_size)
    return figure


def new_grid(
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


def draw_cells(
    figure: Figure, axes: Axes, floor: Floor, values: Floats | None, measure: str, limits: Limits
) -> None:
    """A cell that has no value keeps the plain color of the floor."""
    rows, columns = floor.is_cell.shape
    if values is not None:
        low, high = limits or (None, None)
        image = axes.imshow(values, _VALUE_COLORS, vmin=low, vmax=high, interpolation="none")
        figure.colorbar(image, label=measure, shrink=0.9, extend=beyond(values, limits))
    plain = ListedColormap([WALL, _FLOOR])
    axes.imshow(floor.is_cell, plain, vmin=0, vmax=1, interpolation="none", zorder=-1)
    has_plain_cells = values is None or np.isnan(values[floor.is_cell]).any()
    if has_plain_cells and max(rows, columns) <= 60:
        axes.hlines(np.arange(rows + 1) - 0.5, -0.5, columns - 0.5, _LINES, lw=0.8)
        axes.vlines(np.arange(columns + 1) - 0.5, -0.5, rows - 0.5, _LINES, lw=0.8)
    axes.set(xlim=(-0.5, columns - 0.5), ylim=(rows - 0.5, -0.5))
    floor.across.mark(axes.xaxis)
    floor.down.mark(axes.yaxis)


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


def write_values(
    axes: Axes, is_cell: Flags, values: Floats | None, marks: Mapping[str, Flags], font_size: float
) -> None:
    if values is not None and (np.abs(values) >= 1).any():
        values = values.round(2)  # Further digits of the small values would not fit.
    for row, column in np.argwhere(is_cell).tolist():
        words = [word for word, cells in marks.items() if cells[row, column]]
        if words:
            write_in_cell(axes, row, column, words[0], font_size)
        elif values is not None and not np.isnan(values[row, column]):
            write_in_cell(axes, row, column, value_text(values[row, column]), font_size)


def write_in_cell(
    axes: Axes, row: float, column: float, text: str, font_size: float, color: str = "black"
) -> None:
    axes.text(column, row, text, ha="center", va="center", size=font_size, color=color, zorder=4)
