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
from matplotlib.image import AxesImage
from matplotlib.ticker import FuncFormatter, MaxNLocator

from sterling.arrays import Flags, Floats, Integers
from sterling.plots.canvas import BLUE, GRAY, literal, new_figure, new_panels

DIRECTIONS = {"up": (-1, 0), "down": (1, 0), "left": (0, -1), "right": (0, 1)}
"""The change of row and of column that each move makes."""

_FEW_STATES = 60
"""Up to this many states get large markers."""

_MANY_STATES = 5_000
"""The markers of more states than this are rasterized, which keeps PDF and SVG files small."""

_MOST_DISTINCT_COLORS = 10

_INK_FOR_DOTS = 4_000
"""The area of a map's dots if every cell had one, in square points."""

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
        may_skip = self.is_numeric and len(self.labels) > 10
        max_ticks: int | Literal["auto"] = "auto" if may_skip else 25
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
    probability: Floats,
) -> Figure:
    """The value of each state, above its actions if there is a choice.

    `chosen` and `tied` each hold some states and their actions. Each that is chosen has a
    `probability`.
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

    is_random = (probability < 1).any()
    if is_random and len(actions.labels) <= _MOST_DISTINCT_COLORS:
        table = np.zeros((len(values), len(actions.labels)))
        table[chosen] = probability
        table[~table.any(axis=1)] = np.nan
        for column in table.T:
            bottom.plot(column, marker=marker, linestyle=line, rasterized=are_many)
        names = list(map(literal, actions.labels))
        bottom.set_ylabel("Probability of each action")
        figure.legend(bottom.lines, names, loc="outside lower center", ncols=5, frameon=False)
    elif has_choices:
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
        bottom.scatter(state, action, size * probability, BLUE, label="chosen", rasterized=are_many)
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
    1 where there is a tie or a random choice.
    """
    size = (10.5, 0.6 + 3.9 * len(panels))
    figure, rows = new_panels(title, size, rows=len(panels), columns=2)
    for (left, right), (name, (values, choices, ties)) in zip(rows, panels.items(), strict=True):
        figure.colorbar(_draw_map(left, down, across, values), label=measure)
        left.set_title(literal(name, 60), size=10)
        _draw_actions(right, down, across, actions, choices)
        tied_row, tied_column = np.nonzero(ties == 1)
        right.scatter(tied_column, tied_row, min(4, _INK_FOR_DOTS / ties.size), "black", lw=0.5)
        notes = [name] if name else []
        if len(tied_row):
            notes.append("dots mark ties and random choices")
        right.set_title(literal(", ".join(notes), 70), size=10)
    return figure


class Projection(NamedTuple):
    """Tables over two fields, each cell of which sums up the states that have those values."""

    down: Axis
    across: Axis
    values: Floats
    choices: Floats
    """The position of the action that is taken most often."""
    shares: Floats
    """The share of all the visits. Each table has NaN in a cell that has none."""


def overview(
    title: str,
    measure: str,
    actions: Axis,
    projection: Projection,
    margins: Sequence[tuple[Axis, Floats]],
) -> Figure:
    """Maps over two fields, above the decisions at each value of single fields.

    A margin has a row for each value of its field, with each action's share of all the visits.
    """
    figure, [(left, middle, right), lower] = new_panels(title, (13, 7), rows=2, columns=3)
    down, across, values, choices, shares = projection
    figure.colorbar(_draw_map(left, down, across, values), label=measure)
    left.set_title("The mean over the visits", size=10)
    _draw_actions(middle, down, across, actions, choices)
    middle.set_title("The most frequent action", size=10)
    visited = _draw_map(right, down, across, shares, colormaps["YlGn"])
    figure.colorbar(visited, label="Share of the visits")
    right.set_title("Blank cells are never visited", size=10)

    for unused in lower:
        unused.remove()
    whole = left.get_gridspec()
    assert whole is not None
    row = whole[1, :].subgridspec(1, len(margins))
    palette = _action_colors(actions)
    for place, (field, table) in enumerate(margins):
        axes = figure.add_subplot(row[place], facecolor="0.93")
        edges = np.arange(len(table) + 1) - 0.5
        top = np.zeros(len(table))
        for action in np.flatnonzero(table.any(axis=0)).tolist():
            foot, top = top, top + table[:, action]
            axes.stairs(top, edges, baseline=foot, fill=True, color=palette(action), lw=0)
        axes.set(ylabel="" if place else "Share of the visits, by action", ylim=(0, None))
        axes.spines[["top", "right"]].set_visible(False)
        field.mark(axes.xaxis)
    return figure


def _draw_map(
    axes: Axes, down: Axis, across: Axis, table: Floats, colors: Colormap | None = None
) -> AxesImage:
    origin: Literal["upper", "lower"] = "upper" if down.name == "row" else "lower"
    image = axes.imshow(table, colors, origin=origin, aspect="auto", interpolation="nearest")
    down.mark(axes.yaxis)
    across.mark(axes.xaxis)
    return image


def _draw_actions(axes: Axes, down: Axis, across: Axis, actions: Axis, choices: Floats) -> None:
    image = _draw_map(axes, down, across, choices, _action_colors(actions))
    image.set_clim(-0.5, len(actions.labels) - 0.5)
    actions.mark(axes.figure.colorbar(image).ax.yaxis)


def _action_colors(actions: Axis) -> Colormap:
    """A gradient for actions that are numbers or are many, and distinct colors for others."""
    count = len(actions.labels)
    if count > _MOST_DISTINCT_COLORS or isinstance(actions.labels[0], int | float | tuple):
        return colormaps["RdYlBu_r"].resampled(count)
    return ListedColormap(colormaps["tab10"](range(count)))
