"""Figures of values and policies over states.

The sizes and limits here are ours, and only affect the look.
"""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.axis import XAxis, YAxis
from matplotlib.colors import Colormap, ListedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from sterling.arrays import Flags, Floats, Integers
from sterling.plots.canvas import BLUE, GRAY, literal, new_figure, new_panels

DIRECTIONS = {"up": (-1, 0), "down": (1, 0), "left": (0, -1), "right": (0, 1)}
"""The change of row and of column that each move makes."""

_FEW_STATES = 60
"""Up to this many states get large markers."""

_MANY_STATES = 5_000
"""The markers of more states than this are rasterized, which keeps PDF and SVG files small."""

_SMALLEST_CELL_WITH_TEXT = 0.55
_SMALLEST_CELL_WITH_ARROWS = 0.1
"""Both are in inches."""


class Axis(NamedTuple):
    """An axis on which the positions 0, 1, 2... stand for labels."""

    name: str
    labels: Sequence[object]

    @property
    def is_numeric(self) -> bool:
        return isinstance(self.labels[0], int | float)

    def mark(self, axis: XAxis | YAxis) -> None:
        """Write the name and the labels along one of Matplotlib's axes."""
        max_ticks = 11 if self.is_numeric and len(self.labels) > 12 else 25
        locator = MaxNLocator(max_ticks, integer=True, min_n_ticks=1, steps=[1, 2, 5, 10])
        axis.set_major_locator(locator)
        axis.set_major_formatter(FuncFormatter(self._tick_text))
        axis.set_label_text(literal(self.name))
        if isinstance(axis, XAxis) and not self.is_numeric and len(self.labels) > 7:
            axis.set_tick_params(labelrotation=90)

    def _tick_text(self, position: float, _tick_number: int | None = None) -> str:
        has_label = float(position).is_integer() and 0 <= position < len(self.labels)
        return literal(self.labels[int(position)]) if has_label else ""


def curve(
    title: str,
    measure: str,
    states: Axis,
    actions: Axis,
    values: Floats,
    chosen: tuple[Integers, Integers],
    tied: tuple[Integers, Integers],
) -> Figure:
    """The value of each state, above its actions if there is a choice.

    `chosen` and `tied` each hold some states and their actions.
    """
    has_choices = len(actions.labels) > 1
    rows = 2 if has_choices else 1
    figure, panels = new_panels(title, (7.5, 2 + 2 * rows), rows=rows, columns=1, share_x=True)
    [top], [bottom] = panels[0], panels[-1]
    are_few = len(values) <= _FEW_STATES
    are_many = len(values) > _MANY_STATES

    if are_few:
        marker = "o"
    elif states.is_numeric:
        marker = ""
    else:
        marker = "."
    line = "-" if states.is_numeric else ""
    top.plot(values, color=BLUE, marker=marker, linestyle=line, rasterized=are_many)
    top.set_ylabel(measure)

    if has_choices:
        size = 36 if are_few else 10
        tied_state, tied_action = tied
        bottom.scatter(
            tied_state,
            tied_action,
            size,
            facecolors="none",
            edgecolors=GRAY,
            label="equally good",
            rasterized=are_many,
        )
        state, action = chosen
        bottom.scatter(state, action, size, BLUE, label="chosen", rasterized=are_many)
        bottom.set_ylim(-0.5 - len(actions.labels) / 50, 1.02 * len(actions.labels) - 0.5)
        actions.mark(bottom.yaxis)
        if len(tied_state):
            figure.legend(loc="outside lower center", ncols=2, frameon=False)
    states.mark(bottom.xaxis)
    for axes in figure.axes:
        axes.grid(alpha=0.3)
    return figure


def grid(
    title: str,
    measure: str,
    values: Floats,
    marks: Mapping[str, Flags],
    arrows: Mapping[str, tuple[Integers, Integers]],
) -> Figure:
    """A gridworld whose cells are colored by value. NaN is a wall.

    `marks` has the cells in which each word, such as "end", takes the place of the value. `arrows`
    has the rows and the columns of the cells in which each direction is a best move.
    """
    rows, columns = values.shape
    cell_size = min(0.95, 9 / columns, 7 / rows)
    width = max(cell_size * columns + 2.2, 5.5)
    height = max(cell_size * rows + 1.3, 3)
    figure, axes = new_figure(title, (width, height))
    light_colors = ListedColormap(colormaps["YlGnBu_r"](np.linspace(0.35, 1, 128)))
    image = axes.imshow(values, cmap=light_colors.with_extremes(bad="0.25"))
    figure.colorbar(image, label=measure, shrink=0.9)

    has_text = cell_size > _SMALLEST_CELL_WITH_TEXT
    if cell_size > _SMALLEST_CELL_WITH_ARROWS:
        for direction, (row, column) in arrows.items():
            _draw_arrows(axes, direction, row, column, around_text=has_text)
    if has_text:
        _write_values(axes, values, marks, font_size=11 * cell_size)
    Axis("column", range(columns)).mark(axes.xaxis)
    Axis("row", range(rows)).mark(axes.yaxis)
    return figure


def _draw_arrows(
    axes: Axes, direction: str, row: Integers, column: Integers, *, around_text: bool
) -> None:
    """Draw an arrow in one direction in each of some cells. Lengths are in cells."""
    down, right = DIRECTIONS[direction]
    if around_text:
        extra_gap = 0.08 if right else 0.0  # Text is wider than it is tall.
        gap = 0.2 + extra_gap
        length = 0.26 - extra_gap
        width = 0.035
    else:
        gap = 0.0
        length = 0.45
        width = 0.06
    axes.quiver(
        column + gap * right,
        row + gap * down,
        np.full(len(row), length * right),
        np.full(len(row), length * down),
        angles="xy",
        scale_units="xy",
        scale=1,
        units="xy",
        width=width,
        headwidth=4,
        headlength=3.5,
        headaxislength=3.2,
    )


def _write_values(axes: Axes, values: Floats, marks: Mapping[str, Flags], font_size: float) -> None:
    for (row, column), value in np.ndenumerate(values):
        words = [word for word, cells in marks.items() if cells[row, column]]
        if words or not np.isnan(value):
            text = words[0] if words else f"{value:.3g}"
            color = "white" if np.isnan(value) else "black"
            axes.text(column, row, text, ha="center", va="center", size=font_size, color=color)


def heat_maps(
    title: str,
    measure: str,
    down: Axis,
    across: Axis,
    actions: Axis,
    panels: Mapping[str, tuple[Floats, Floats, Floats]],
) -> Figure:
    """A row for each panel: its values, and its actions with a dot where another is as good.

    A panel is three tables over `down` and `across`: the values, the positions of the actions, and
    1 where there is a tie.
    """
    size = (10.5, 0.6 + 3.9 * len(panels))
    figure, rows = new_panels(title, size, rows=len(panels), columns=2)
    palette = _action_colors(actions)
    origin: Literal["upper", "lower"] = "upper" if down.name == "row" else "lower"
    for (left, right), (name, (values, choices, ties)) in zip(rows, panels.items(), strict=True):
        value_image = left.imshow(values, origin=origin, aspect="auto", interpolation="nearest")
        figure.colorbar(value_image, label=measure)
        left.set_title(literal(name, 60), size=10)

        action_image = right.imshow(
            choices,
            cmap=palette,
            vmin=-0.5,
            vmax=len(actions.labels) - 0.5,
            origin=origin,
            aspect="auto",
            interpolation="nearest",
        )
        actions.mark(figure.colorbar(action_image).ax.yaxis)
        tied_row, tied_column = np.nonzero(ties == 1)
        right.scatter(tied_column, tied_row, 4, "black")
        notes = [name] if name else []
        if len(tied_row):
            notes.append("dots mark ties")
        right.set_title(literal(", ".join(notes), 60), size=10)

        for axes in (left, right):
            down.mark(axes.yaxis)
            across.mark(axes.xaxis)
    return figure


def _action_colors(actions: Axis) -> Colormap:
    """A gradient for actions that are numbers or are many, and distinct colors for others."""
    count = len(actions.labels)
    if count > 10 or isinstance(actions.labels[0], int | float | tuple):
        return colormaps["RdYlBu_r"].resampled(count)
    return ListedColormap(colormaps["tab10"](range(count)))
