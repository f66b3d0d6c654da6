"""Figures of values and policies over states.

The sizes and limits here are ours, and only affect the look.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import Literal, NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.axis import XAxis, YAxis
from matplotlib.colors import Colormap, ListedColormap, Normalize
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.lines import Line2D
from matplotlib.ticker import FixedLocator, FuncFormatter, Locator, MaxNLocator

from sterling.arrays import Floats, Integers
from sterling.plots.canvas import (
    BLUE,
    GRAY,
    WIDTH,
    Limits,
    beyond,
    legend_below,
    literal,
    new_panels,
    signed,
)

_FEW_STATES = 60
"""Up to this many states get large markers."""

_MANY_STATES = 5_000
"""The markers of more states than this are rasterized, which keeps PDF and SVG files small."""

_MOST_DISTINCT_COLORS = 10

_INK_FOR_DOTS = 4_000
"""The area of a map's dots if every cell had one, in square points."""

_LINE_LENGTH = 70
"""The characters that fit side by side under an axis."""

_MARKERS = "os^Dv"
_TIES = "dots mark ties and random choices"


class Axis(NamedTuple):
    """An axis on which the positions 0, 1, 2... stand for labels."""

    name: str
    labels: Sequence[object]

    @property
    def is_numeric(self) -> bool:
        return isinstance(self.labels[0], int | float)

    @property
    def is_uneven(self) -> bool:
        """Whether the labels are finite numbers in order, with gaps of different sizes."""
        if not (self.is_numeric and all(isinstance(one, int | float) for one in self.labels)):
            return False
        gaps = np.diff(np.array(self.labels, float))
        return bool(((gaps > 0) & (gaps < np.inf)).all()) and not np.allclose(gaps, gaps[:1])

    @property
    def coordinates(self) -> Floats:
        """Where a curve has each label. Uneven numbers stand for themselves, to keep its shape."""
        return np.array(self.labels if self.is_uneven else range(len(self.labels)), float)

    def mark(self, axis: XAxis | YAxis) -> None:
        """Write the name and the labels along one of Matplotlib's axes."""
        may_skip = self.is_numeric and len(self.labels) > 12
        max_ticks: int | Literal["auto"] = "auto" if may_skip else 25
        locator: Locator = MaxNLocator(max_ticks, integer=True, min_n_ticks=1, steps=[1, 2, 5, 10])
        if may_skip and len(round_positions := self._round_positions()) > 2:
            locator = FixedLocator(round_positions)
        axis.set_major_locator(locator)
        axis.set_major_formatter(FuncFormatter(self._tick_text))
        axis.set_label_text(literal(self.name))
        if isinstance(axis, XAxis) and not self.is_numeric and self._is_crowded():
            axis.set_tick_params(labelrotation=90)

    def _is_crowded(self) -> bool:
        count = len(self.labels)
        return count > 7 or count * max(len(literal(one)) for one in self.labels) > _LINE_LENGTH

    def _round_positions(self) -> list[int]:
        """Where evenly spaced numbers are round ones."""
        first, last = self.labels[0], self.labels[-1]
        if not all(isinstance(label, int | float) for label in (first, last)):
            return []
        low, high = np.array([first, last], float)
        if not -np.inf < low < high < np.inf:
            return []
        numbers = np.asarray(MaxNLocator(6, steps=[1, 2, 5, 10]).tick_values(low, high))
        positions = np.round((numbers - low) / (high - low) * (len(self.labels) - 1)).astype(int)
        return [
            position
            for position, number in zip(positions.tolist(), numbers, strict=True)
            if 0 <= position < len(self.labels) and self.labels[position] == round(number, 12)
        ]

    def _tick_text(self, position: float, _tick_number: int | None = None) -> str:
        has_label = float(position).is_integer() and 0 <= position < len(self.labels)
        if not has_label:
            return ""
        text = literal(self.labels[int(position)])
        return signed(text) if self.is_numeric else text


class Choices(NamedTuple):
    """The actions along a line of states. Each field holds positions on an axis."""

    state: Integers
    action: Integers
    probability: Floats
    """It is 0 for an action that is not taken, but is as good."""


def curve(
    title: str,
    measure: str,
    states: Axis,
    actions: Axis,
    values: Mapping[str, Floats],
    choices: Choices | None,
    limits: Limits,
) -> Figure:
    """A line over the states for each of `values`, above the actions. Either may be absent."""
    rows = bool(values) + (choices is not None)
    figure, panels = new_panels(
        title, (WIDTH, 1.8 + 2.1 * rows), rows=rows, columns=1, share_x=True
    )
    [top], [bottom] = panels[0], panels[-1]
    for index, heights in enumerate(values.values()):
        line = _draw_line(top, states, heights)
        if index > 0:  # The result's own line lies on top, and others show on both sides of it.
            line.set(zorder=1.9, alpha=0.6, linewidth=4.5, markersize=1.6 * line.get_markersize())
    if values:
        top.set(ylabel=measure, ylim=limits)
    if len(values) > 1:
        legend_below(figure, top.lines, [literal(name, 40) for name in values])
    if choices is not None:
        if (choices.probability % 1).any() and len(actions.labels) <= _MOST_DISTINCT_COLORS:
            _draw_probabilities(figure, bottom, states, actions, choices)
        else:
            _draw_choices(figure, bottom, states, actions, choices)
    if states.is_uneven:
        bottom.set_xlabel(literal(states.name))
    else:
        states.mark(bottom.xaxis)
    for axes in figure.axes:
        axes.grid(alpha=0.3)
    return figure


def _draw_line(axes: Axes, states: Axis, heights: Floats) -> Line2D:
    """States that are not numbers have no order, so their markers are not joined."""
    index = len(axes.lines)
    if len(heights) <= _FEW_STATES:
        marker = _MARKERS[index % len(_MARKERS)]
    elif states.is_numeric:
        marker = ""
    else:
        marker = "."
    [line] = axes.plot(
        states.coordinates,
        heights,
        marker=marker,
        markersize=6 if len(heights) <= _FEW_STATES / 3 else 4,
        linestyle="-" if states.is_numeric else "",
        rasterized=len(heights) > _MANY_STATES,
    )
    return line


def _draw_probabilities(
    figure: Figure, axes: Axes, states: Axis, actions: Axis, choices: Choices
) -> None:
    table = np.zeros((len(states.labels), len(actions.labels)))
    table[choices.state, choices.action] = choices.probability
    table[~table.any(axis=1)] = np.nan
    for column in table.T:
        _draw_line(axes, states, column)
    axes.set_ylabel("Probability of each action")
    legend_below(figure, axes.lines, list(map(literal, actions.labels)))


def _draw_choices(
    figure: Figure, axes: Axes, states: Axis, actions: Axis, choices: Choices
) -> None:
    size = 36 if len(states.labels) <= _FEW_STATES else 10
    are_many = len(states.labels) > _MANY_STATES
    state, action, probability = states.coordinates[choices.state], *choices[1:]
    is_tied = probability == 0
    tied = axes.scatter(
        state[is_tied],
        action[is_tied],
        size,
        facecolors="none",
        edgecolors=GRAY,
        rasterized=are_many,
    )
    sizes = size * probability[~is_tied]
    chosen = axes.scatter(state[~is_tied], action[~is_tied], sizes, BLUE, rasterized=are_many)
    axes.set_ylim(-0.5 - len(actions.labels) / 50, 1.02 * len(actions.labels) - 0.5)
    actions.mark(axes.yaxis)
    if is_tied.any():
        legend_below(figure, [chosen, tied], ["chosen", "equally good"])


class Maps(NamedTuple):
    """Tables over two fields. A cell with no state has NaN."""

    values: Floats
    choices: Floats
    """The position of the action."""
    ties: Floats
    """1 where another action is as good, or the choice is random."""


def heat_maps(
    title: str,
    measure: str,
    down: Axis,
    across: Axis,
    actions: Axis,
    panels: Mapping[str, Maps],
) -> Figure:
    """A row for each panel: its values, and its actions with a dot where another is as good."""
    size = (10.5, 0.6 + 3.9 * len(panels))
    figure, rows = new_panels(title, size, rows=len(panels), columns=2)
    for (left, right), (name, maps) in zip(rows, panels.items(), strict=True):
        figure.colorbar(_draw_map(left, down, across, maps.values), label=measure)
        left.set_title(literal(name, 60), size="medium")
        actions.mark(figure.colorbar(_draw_policy(right, down, across, actions, maps)).ax.yaxis)
        notes = [name] if name else []
        if (maps.ties == 1).any():
            notes.append(_TIES)
        right.set_title(literal(", ".join(notes), 70), size="medium")
    return figure


def value_maps(
    title: str, measure: str, down: Axis, across: Axis, panels: Mapping[str, Maps], limits: Limits
) -> Figure:
    """The values alone. The panels are side by side, and share one color scale."""
    figure, row = _side_by_side(title, panels)
    scale = Normalize(*(limits or ()))
    values = [maps.values for maps in panels.values()]
    scale.autoscale_None(np.ma.masked_invalid(values))
    for axes, maps in zip(row, panels.values(), strict=True):
        image = _draw_map(axes, down, across, maps.values)
        image.set_norm(scale)
        axes.label_outer()
    figure.colorbar(image, ax=row, label=measure, extend=beyond(values, limits))
    return figure


def policy_maps(
    title: str, down: Axis, across: Axis, actions: Axis, panels: Mapping[str, Maps]
) -> Figure:
    """The actions alone. The panels are side by side, and share one key."""
    figure, row = _side_by_side(title, panels)
    for axes, maps in zip(row, panels.values(), strict=True):
        image = _draw_policy(axes, down, across, actions, maps)
        axes.label_outer()
    actions.mark(figure.colorbar(image, ax=row).ax.yaxis)
    if any((maps.ties == 1).any() for maps in panels.values()):
        figure.supxlabel(_TIES.capitalize(), size="medium")
    return figure


def _side_by_side(title: str, names: Collection[str]) -> tuple[Figure, list[Axes]]:
    size = max(WIDTH, 3.2 * len(names)), 4.8 if len(names) == 1 else 3.8
    figure, [row] = new_panels(title, size, rows=1, columns=len(names))
    for axes, name in zip(row, names, strict=True):
        axes.set_title(literal(name, 60), size="medium")
    return figure, row


def _draw_policy(axes: Axes, down: Axis, across: Axis, actions: Axis, maps: Maps) -> AxesImage:
    image = _draw_actions(axes, down, across, actions, maps.choices)
    tied_row, tied_column = np.nonzero(maps.ties == 1)
    axes.scatter(tied_column, tied_row, min(4, _INK_FOR_DOTS / maps.ties.size), "black", lw=0.5)
    return image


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
    actions.mark(figure.colorbar(_draw_actions(middle, down, across, actions, choices)).ax.yaxis)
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


def _draw_actions(
    axes: Axes, down: Axis, across: Axis, actions: Axis, choices: Floats
) -> AxesImage:
    image = _draw_map(axes, down, across, choices, _action_colors(actions))
    image.set_clim(-0.5, len(actions.labels) - 0.5)
    return image


def _action_colors(actions: Axis) -> Colormap:
    """A gradient for actions that are numbers or are many, and distinct colors for others."""
    count = len(actions.labels)
    if count > _MOST_DISTINCT_COLORS or isinstance(actions.labels[0], int | float | tuple):
        return colormaps["RdYlBu_r"].resampled(count)
    return ListedColormap(colormaps["tab10"](range(count)))
