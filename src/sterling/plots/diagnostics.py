"""The figure of what an agent has reported as it learned."""

import math
from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator

from sterling.arrays import Floats, Integers
from sterling.plots.canvas import BLUE, literal, new_panels

_MOST_COLUMNS = 3
_LOGARITHMIC_RATIO = 100
"""Ours: positive numbers that span this factor get a log axis."""
_LOWEST_SHARE = 1e-8
"""A loss that reaches 0 is drawn down to this share of its first value."""
_LARGEST_DRAWN = 1e150
_FEW_POINTS = 20
_SMOOTHED_FROM = 60
_POINTS_PER_WINDOW = 16
"""Ours: a noisy curve is averaged over one part in so many of its points."""


def diagnostic_panels(
    steps: Integers, columns: Mapping[str, Floats], title: str, unit: str
) -> Figure:
    """A panel for each column, against the steps. `unit` is the word for one of those."""
    rows = math.ceil(len(columns) / _MOST_COLUMNS)
    across = math.ceil(len(columns) / rows)
    size = max(3.6 * across, 5), 2.6 * rows + 0.6
    figure, grid = new_panels(title, size, rows=rows, columns=across)
    panels = [axes for row in grid for axes in row]
    for axes, (name, numbers) in zip(panels, columns.items(), strict=False):
        is_known = np.abs(numbers) < _LARGEST_DRAWN
        known = numbers[is_known]
        marker = "." if len(known) < _FEW_POINTS else ""
        if _is_noisy(known):
            axes.plot(steps[is_known], known, color=BLUE, linewidth=0.8, alpha=0.25)
            known = _running_mean(known)
        axes.plot(steps[is_known], known, color=BLUE, linewidth=1.4, marker=marker)
        axes.set_title(literal(name, 40), loc="left", fontsize="medium")
        _scale_upward(axes, known)
        axes.set(xlabel=unit, xlim=(0, 1.02 * steps[-1]))
        axes.xaxis.set_major_locator(MaxNLocator(4, integer=True))
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.grid(alpha=0.3)
    for axes in panels[len(columns) :]:
        axes.remove()
    return figure


def _is_noisy(numbers: Floats) -> bool:
    """Whether a long curve turns at more than a third of its points. Pure noise does at 2 in 3."""
    if len(numbers) < _SMOOTHED_FROM:
        return False
    slopes = np.sign(np.diff(numbers))
    return bool(np.mean(slopes[1:] * slopes[:-1] < 0) > 1 / 3)


def _running_mean(numbers: Floats) -> Floats:
    """The window is centered, and narrows toward the start, where learning is fastest."""
    half = len(numbers) // (2 * _POINTS_PER_WINDOW)
    windows = (
        numbers[i - min(i // 2, half) : i + min(i // 2, half) + 1] for i in range(len(numbers))
    )
    return np.array([window.mean() for window in windows])


def _scale_upward(axes: Axes, numbers: Floats) -> None:
    positive = numbers[numbers > 0]
    if not len(positive) or numbers.min() < 0:
        return
    if positive.max() > _LOGARITHMIC_RATIO * positive.min():
        axes.set_yscale("log")
        axes.set_ylim(max(positive.min(), _LOWEST_SHARE * positive[0]) / 3, None)
