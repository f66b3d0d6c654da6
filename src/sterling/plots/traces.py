"""The figure of a cohort over time."""

from collections.abc import Hashable, Mapping, Sequence

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from sterling.arrays import Floats
from sterling.plots.canvas import BLUE, literal, new_panels

_COLORS = [color for i, color in enumerate(colormaps["tab10"](range(10))) if i != 7]
_GRAY_OF_OTHERS = "#cccccc"
"""The palette's own gray is left out, so that gray means the states with no color of their own."""

_MOST_MEASURES = 8


def cohort(
    title: str,
    states: Sequence[Hashable],
    shares: Floats,
    measures: Mapping[str, Floats],
    discounts: Mapping[str, float],
    unit: str,
) -> Figure:
    """Each state's share by step, as stacked areas, above a panel for each of the measures."""
    names = list(measures)[:_MOST_MEASURES]
    size = 7.5, 3.4 + 1.3 * len(names)
    figure, rows = new_panels(title, size, rows=1 + len(names), columns=1, share_x=True)
    top, *panels = (axes for [axes] in rows)
    grid = top.get_gridspec()
    assert grid is not None
    grid.set_height_ratios([2.4] + [1] * len(names))
    _draw_shares(top, states, shares)
    for axes, name in zip(panels, names, strict=True):
        axes.plot(measures[name], color=BLUE)
        discount = f", at discount {discounts[name]:.4g}" if discounts.get(name, 1) < 1 else ""
        axes.set_title(f"{literal(name, 50)} so far{discount}", loc="left", fontsize="medium")
        axes.grid(alpha=0.3)
    panels[-1].set(xlabel=unit.capitalize(), xlim=(0, max(len(shares) - 1, 1)))
    panels[-1].xaxis.set_major_locator(MaxNLocator(integer=True))
    return figure


def _draw_shares(axes: Axes, states: Sequence[Hashable], shares: Floats) -> None:
    """The states that hold the most get a color, in their own order, and the others are gray."""
    held = shares.sum(axis=0)
    visited = int(np.count_nonzero(held))
    shown = np.sort(np.argsort(-held, kind="stable")[: min(visited, len(_COLORS))])
    layers = list(shares[:, shown].T)
    labels = [literal(states[state]) for state in shown]
    colors = _COLORS[: len(shown)]
    if visited > len(shown):
        layers.append(np.maximum(1 - np.sum(layers, axis=0), 0))
        labels.append(f"{visited - len(shown):,} more")
        colors = [*colors, _GRAY_OF_OTHERS]
    areas = axes.stackplot(np.arange(len(shares)), layers, colors=colors, alpha=0.85)
    axes.legend(areas[::-1], labels[::-1], loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    axes.set(ylabel="Share of the cohort", ylim=(0, 1))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
