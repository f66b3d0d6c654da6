"""The figure of a comparison: curves with bands, in a panel for each problem and metric.

The limits here, such as how many points get markers, are ours, and only affect the look.
"""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from sterling.arrays import Floats
from sterling.errors import SterlingError
from sterling.plots.canvas import GRAY, WIDTH, Limits, legend_below, literal, new_panels
from sterling.plots.curves import draw_lai_robbins, mark_thousands

Line: TypeAlias = tuple[Sequence[object], Floats, Floats, Floats]
"""Positions, values, and the low and the high ends of the values' intervals."""

_CYCLE_COLORS = 10
"""The number of colors in Matplotlib's default cycle."""
_FURTHER_COLORS = (
    *("black", "blue", "fuchsia", "gold", "navy"),
    *("lime", "maroon", "darkmagenta", "mediumaquamarine", "deeppink"),
)
_DASHES = ("-", "--", "-.", ":")
_MARKERS = "os^Dv"

_LARGEST_DRAWN = 1e150
"""Larger values are left out, because Matplotlib's arithmetic would overflow on them."""
_MOST_MARKED = 25
_MOST_TICKS = 12
_MOST_COLUMNS = 4
_DECADE = 10 * (1 - 1e-9)
"""Less a little, since 0.7 / 0.07 is below 10 in floating point."""

# In inches.
_ONLY_PANEL = WIDTH, 3.7
_ONE_OF_SEVERAL = 4.2, 3.1
_TITLE_HEIGHT = 0.6
_LEGEND_ROW = 0.22
_LEGEND_CHARACTER = 0.08
_LEGEND_HANDLE = 0.8
_LONGEST_LABEL = 70


class Panel(NamedTuple):
    """One metric on one problem."""

    heading: str
    measure: str
    lines: Mapping[str, Line]
    bound: float | None = None
    """The constant of Lai and Robbins, if it is to be drawn."""


class Upward(NamedTuple):
    """The vertical axis of every panel."""

    levels: Mapping[str, float]
    limits: Limits
    is_logarithmic: bool


def comparison_figure(
    grid: list[list[Panel]], title: str, across: str, upward: Upward, *, is_study: bool
) -> Figure:
    """Rows of panels that have the same lines, and one legend. `across` names the horizontal axis.

    In a parameter study, the positions are a setting's values, and may be categories.
    """
    lines = [line for row in grid for panel in row for line in panel.lines.values()]
    if upward.is_logarithmic and any((values < 0).any() for _, values, _, _ in lines):
        raise SterlingError("log=True cannot show these values, since some are negative.")
    grid = _wrapped(grid)
    rows, columns = len(grid), len(grid[0])
    labels = [literal(name, _LONGEST_LABEL) for name in grid[0][0].lines]
    width, height = _ONLY_PANEL if rows * columns == 1 else _ONE_OF_SEVERAL
    height = rows * height + _TITLE_HEIGHT
    legend_columns = math.ceil((len(labels) + 1) * _LEGEND_ROW / (height - 2 * _TITLE_HEIGHT))
    legend_width = legend_columns * (_LEGEND_HANDLE + _LEGEND_CHARACTER * max(map(len, labels)))
    has_legend_below = rows * columns == 1 and len(labels) <= _CYCLE_COLORS
    size = columns * width + (0 if has_legend_below else legend_width), height
    figure, all_axes = new_panels(title, size, rows=rows, columns=columns)

    bounds = []
    for row, axes_of_row in zip(grid, all_axes, strict=True):
        for panel, axes in zip(row, axes_of_row, strict=False):
            handles = _draw(axes, panel, across, upward.limits, is_study)
            if panel.bound is not None:
                last_pull = float(np.max(handles[0].get_xdata()))
                bounds.append(draw_lai_robbins(axes, last_pull, panel.bound))
            levels = _draw_upward(axes, upward)
        for axes in axes_of_row[len(row) :]:
            axes.remove()
    if bounds:
        handles.append(bounds[0])
        labels.append(str(bounds[0].get_label()))
    handles += levels
    labels += [literal(name, _LONGEST_LABEL) for name in upward.levels]
    options = {"frameon": False, "ncols": legend_columns, "handlelength": 3}
    if has_legend_below:
        legend_below(figure, handles, labels)
    elif rows * columns == 1:
        figure.axes[0].legend(handles, labels, loc="upper left", bbox_to_anchor=(1, 1), **options)
    else:
        figure.legend(handles, labels, loc="outside right center", **options)
    return figure


def _wrapped(grid: list[list[Panel]]) -> list[list[Panel]]:
    """A single row or column of panels is laid out side by side, in as few rows as will do."""
    if len(grid) > 1 and len(grid[0]) > 1:
        return grid
    panels = [panel for row in grid for panel in row]
    columns = math.ceil(len(panels) / math.ceil(len(panels) / _MOST_COLUMNS))
    return [panels[first : first + columns] for first in range(0, len(panels), columns)]


def _draw(axes: Axes, panel: Panel, across: str, limits: Limits, is_study: bool) -> list[Line2D]:
    all_positions = [position for line in panel.lines.values() for position in line[0]]
    are_numbers = all(map(_is_number, all_positions))
    categories = [] if are_numbers else list(dict.fromkeys(map(literal, all_positions)))
    count = len(panel.lines)

    handles = []
    for index, (positions, *columns) in enumerate(panel.lines.values()):
        if categories:
            positions = [categories.index(literal(position)) for position in positions]
        x = np.array(positions, float)
        order = np.argsort(x)
        value, low, high = np.where(np.abs(columns) < _LARGEST_DRAWN, columns, np.nan)[:, order]
        color, dashes, marker = _style(index, count)
        marker = marker if len(x) <= _MOST_MARKED else ""
        handles += axes.plot(x[order], value, color=color, ls=dashes, marker=marker, markersize=4)
        opacity = 0.2 if count <= _CYCLE_COLORS else 0.08
        # The wide band of a curve that has left the plot would cover the others.
        is_shown = None if limits is None else (limits[0] <= value) & (value <= limits[1])
        axes.fill_between(x[order], low, high, is_shown, color=color, alpha=opacity, linewidth=0)

    if categories:
        axes.set_xticks(range(len(categories)), categories)
    else:
        _scale_across(axes, np.unique(np.array(all_positions, float)), is_study)
    axes.set(xlabel=literal(across), ylabel=literal(panel.measure, 70))
    axes.set_title(literal(panel.heading, 45), loc="center", fontsize="medium")
    axes.grid(alpha=0.3)
    return handles


def _draw_upward(axes: Axes, upward: Upward) -> list[Line2D]:
    """Scale the vertical axis, and return the lines of its levels. They lie under the curves."""
    levels = [
        axes.axhline(height, color=GRAY, linestyle=dashes, linewidth=1.2, zorder=1)
        for height, dashes in zip(upward.levels.values(), itertools.cycle(_DASHES[1:]))
    ]
    if upward.is_logarithmic:
        axes.set_yscale("log")
    if upward.limits is not None:
        axes.set_ylim(upward.limits)
    return levels


def _is_number(position: object) -> bool:
    is_real = isinstance(position, int | float | np.number) and not isinstance(position, bool)
    return is_real and bool(np.isfinite(np.array(position, float)))


def _style(index: int, count: int) -> tuple[str, str, str]:
    """The color, the dashes and the marker of one of so many lines."""
    if count <= _CYCLE_COLORS:
        return f"C{index}", "-", "o"
    colors = [*(f"C{number}" for number in range(_CYCLE_COLORS)), *_FURTHER_COLORS]
    cycle, place = divmod(index, len(colors))
    dashes = _DASHES[(index + cycle) % len(_DASHES)]
    return colors[place], dashes, _MARKERS[(index + cycle // len(_DASHES)) % len(_MARKERS)]


def _scale_across(axes: Axes, positions: Floats, is_study: bool) -> None:
    """A setting that spans a decade gets a log axis, on which 0 is beside the least value."""
    positive = positions[positions > 0]
    spans_decade = len(positive) > 1 and positive[-1] >= _DECADE * positive[0]
    if is_study and spans_decade and positions[0] >= 0:
        if positions[0] > 0:
            axes.set_xscale("log")
        else:
            axes.set_xscale("symlog", linthresh=positive[0], linscale=0.5)
        if len(positions) <= _MOST_TICKS:
            _tick_values(axes, positions)
    elif positions[0] >= 1 and positions[-1] >= 1_000:
        mark_thousands(axes)
        axes.locator_params(axis="x", nbins=4 if len(axes.figure.axes) > 1 else 6)
    elif (positions == positions.round()).all():
        axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))


def _tick_values(axes: Axes, positions: Floats) -> None:
    """Label the values that were tried, but for those that are too near the last label."""
    places = axes.xaxis.get_transform().transform(positions)
    least_gap = np.ptp(places) / 10
    labels = []
    last = -math.inf
    for position, place in zip(positions, places, strict=True):
        has_room = place - last >= least_gap
        label = f"{position:,.0f}" if position >= 1_000 else f"{position:.3g}"
        labels.append(label if has_room else "")
        last = place if has_room else last
    axes.set_xticks(positions, labels)
    axes.set_xticks([], minor=True)
