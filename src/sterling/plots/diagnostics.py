"""The figure of what an agent has reported as it learned."""

import math
from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator

from sterling.arrays import Floats, Integers
from sterling.plots.canvas import BLUE, literal, new_panels

_MOST_COLUMNS = 3
_LOGARITHMIC_RATIO = 100
"""Ours: positive numbers that span this factor get a log axis."""
_FEW_POINTS = 20


def diagnostic_panels(steps: Integers, columns: Mapping[str, Floats], title: str) -> Figure:
    """A panel for each column, against the steps."""
    rows = math.ceil(len(columns) / _MOST_COLUMNS)
    across = math.ceil(len(columns) / rows)
    size = max(3.6 * across, 5), 2.6 * rows + 0.6
    figure, grid = new_panels(title, size, rows=rows, columns=across)
    panels = [axes for row in grid for axes in row]
    for axes, (name, numbers) in zip(panels, columns.items(), strict=False):
        is_known = np.isfinite(numbers)
        known = numbers[is_known]
        marker = "." if len(known) < _FEW_POINTS else ""
        axes.plot(steps[is_known], known, color=BLUE, linewidth=1.2, marker=marker)
        axes.set_title(literal(name, 40), loc="left", fontsize="medium")
        if len(known) and 0 < _LOGARITHMIC_RATIO * known.min() < known.max():
            axes.set_yscale("log")
        axes.set(xlabel="Step", xlim=(0, 1.02 * steps[-1]))
        axes.xaxis.set_major_locator(MaxNLocator(4, integer=True))
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.grid(alpha=0.3)
    for axes in panels[len(columns) :]:
        axes.remove()
    return figure
