"""Figures of values and policies over states."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from sterling.arrays import Flags, Floats, Integers
from sterling.plots.canvas import BLUE, GRAY, literal, new_figure

DIRECTIONS = {"up": (-1, 0), "down": (1, 0), "left": (0, -1), "right": (0, 1)}


class Axis(NamedTuple):
    """Positions 0, 1, 2... along an axis stand for its labels."""

    name: str
    labels: Sequence[Any]

    def mark(self, axis: Any) -> None:
        worded = not isinstance(self.labels[0], int | float)
        most = 25 if worded or len(self.labels) <= 12 else 11
        axis.set_major_locator(MaxNLocator(most, integer=True, min_n_ticks=1, steps=[1, 2, 5, 10]))
        axis.set_major_formatter(FuncFormatter(self._text))
        axis.set_label_text(literal(self.name))
        if axis.axis_name == "x" and worded and len(self.labels) > 7:
            axis.set_tick_params(labelrotation=90)

    def _text(self, position: float, _: Any = None) -> str:
        known = float(position).is_integer() and 0 <= position < len(self.labels)
        return literal(self.labels[int(position)]) if known else ""


def curve(
    title: str,
    measure: str,
    states: Axis,
    actions: Axis,
    values: Floats,
    chosen: tuple[Integers, Integers],
    tied: tuple[Integers, Integers],
) -> Figure:
    """Values above actions. `chosen` and `tied` each hold states and their actions."""
    rows = 1 + (len(actions.labels) > 1)
    figure, axes = new_figure(title, (7.5, 2 + 2 * rows), nrows=rows, sharex=True, squeeze=False)
    few, many = len(values) <= 60, len(values) > 5_000
    joined = isinstance(states.labels[0], int | float)
    axes[0, 0].plot(
        values,
        color=BLUE,
        marker="o" if few else "." * (not joined),
        linestyle="-" * joined,
        rasterized=many,
    )
    axes[0, 0].set_ylabel(measure)
    if rows > 1:
        size = 36 if few else 10
        axes[1, 0].scatter(
            *tied, size, facecolors="none", edgecolors=GRAY, label="equally good", rasterized=many
        )
        axes[1, 0].scatter(*chosen, size, BLUE, label="chosen", rasterized=many)
        axes[1, 0].set_ylim(-0.5 - len(actions.labels) / 50, 1.02 * len(actions.labels) - 0.5)
        actions.mark(axes[1, 0].yaxis)
        if len(tied[0]):
            figure.legend(loc="outside lower center", ncols=2, frameon=False)
    states.mark(axes[-1, 0].xaxis)
    for one in axes.flat:
        one.grid(alpha=0.3)
    return figure


def grid(
    title: str,
    measure: str,
    values: Floats,
    terminal: Flags,
    arrows: Mapping[str, tuple[Integers, Integers]],
) -> Figure:
    """Cells colored by value, with an arrow for each best move. NaN is a wall."""
    rows, columns = values.shape
    cell = min(0.95, 9 / columns, 7 / rows)
    figure, axes = new_figure(title, (max(cell * columns + 2.2, 5.5), max(cell * rows + 1.3, 3)))
    colors = ListedColormap(colormaps["YlGnBu_r"](np.linspace(0.35, 1, 128))).with_extremes(
        bad="0.25"
    )
    figure.colorbar(axes.imshow(values, cmap=colors), label=measure, shrink=0.9)
    numbered = cell > 0.55
    for direction, (row, column) in arrows.items() if cell > 0.1 else []:
        down, right = DIRECTIONS[direction]
        gap, length = (0.2 + 0.08 * abs(right), 0.26 - 0.08 * abs(right)) if numbered else (0, 0.45)
        axes.quiver(
            *(column + gap * right, row + gap * down),
            *(np.full(len(row), length * right), np.full(len(row), length * down)),
            angles="xy",
            scale_units="xy",
            scale=1,
            units="xy",
            width=0.035 if numbered else 0.06,
            headwidth=4,
            headlength=3.5,
            headaxislength=3.2,
        )
    for (row_, column_), value in np.ndenumerate(values) if numbered else []:
        if not np.isnan(value):
            text = "end" if terminal[row_, column_] else f"{value:.3g}"
            axes.text(column_, row_, text, ha="center", va="center", size=11 * cell)
    Axis("column", range(columns)).mark(axes.xaxis)
    Axis("row", range(rows)).mark(axes.yaxis)
    return figure


def heat_maps(
    title: str,
    measure: str,
    down: Axis,
    across: Axis,
    actions: Axis,
    panels: Mapping[str, tuple[Floats, Floats, Floats]],
) -> Figure:
    """A row for each panel: its values, and its actions with a dot where another is as good."""
    figure, axes = new_figure(
        title, (10.5, 0.6 + 3.9 * len(panels)), nrows=len(panels), ncols=2, squeeze=False
    )
    count = len(actions.labels)
    ordered = count > 10 or isinstance(actions.labels[0], int | float | tuple)
    palette = (
        colormaps["RdYlBu_r"].resampled(count)
        if ordered
        else ListedColormap(colormaps["tab10"](range(count)))
    )
    for (left, right), (name, (values, choices, ties)) in zip(axes, panels.items(), strict=True):
        options = {
            "origin": "upper" if down.name == "row" else "lower",
            "aspect": "auto",
            "interpolation": "nearest",
        }
        figure.colorbar(left.imshow(values, **options), label=measure)
        bar = figure.colorbar(
            right.imshow(choices, cmap=palette, vmin=-0.5, vmax=count - 0.5, **options)
        )
        actions.mark(bar.ax.yaxis)
        right.scatter(*np.nonzero(ties == 1)[::-1], 4, "black")
        notes = [name, ", ".join(filter(None, [name, "dots mark ties" * bool((ties == 1).any())]))]
        for one, note in zip((left, right), notes, strict=True):
            one.set_title(literal(note, 60), size=10)
            down.mark(one.yaxis)
            across.mark(one.xaxis)
    return figure
