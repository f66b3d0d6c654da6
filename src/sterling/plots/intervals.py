"""Figures of estimates with their intervals, and of what an improvement changed."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from sterling.arrays import Floats
from sterling.plots.canvas import BLUE, GRAY, literal, new_figure


def _draw(axes: Any, values: Mapping[str, Any], measure: str) -> None:
    """An end that is infinite runs off the axis, as an arrow."""
    ends = np.array([[value.low, value, value.high] for value in values.values()], float)
    finite = ends[np.isfinite(ends)]
    pad = 0.2 * (np.ptp(finite) or abs(finite[0]) or 1)
    shown = np.clip(ends, finite.min() - pad, finite.max() + pad)
    for row, (own, color) in enumerate(zip(shown, (BLUE, GRAY), strict=False)):
        axes.plot(own[::2], [row, row], color=color, linewidth=3, solid_capstyle="butt")
        for end, true, arrow in zip(own, ends[row], "<o>", strict=True):
            marker = arrow if arrow == "o" or np.isinf(true) else "|"
            axes.plot(end, row, marker=marker, color=color, markersize=10, markeredgewidth=2)
        axes.annotate(
            f"{own[1]:.4g}", (own[1], row), (0, 11), textcoords="offset points", ha="center"
        )
    axes.set_yticks(range(len(values)), list(values))
    axes.set(xlabel=f"{measure}, with 95% intervals", ylim=(len(values) - 0.4, -0.6))
    axes.locator_params(axis="x", nbins=5)
    axes.grid(axis="x", alpha=0.3)


def estimates(values: Mapping[str, Any], title: str, measure: str) -> Figure:
    figure, axes = new_figure(title, (7.5, 3))
    _draw(axes, values, measure)
    return figure


def improvement(
    values: Mapping[str, Any], changes: tuple[list[str], Floats, Floats], title: str, measure: str
) -> Figure:
    """`changes` holds names, and the probability of each before and after."""
    figure, (left, right) = new_figure(title, (11, 5), ncols=2)
    _draw(left, values, measure)
    names, before, after = changes
    if not names:
        right.set_axis_off()
        right.text(0.5, 0.5, "Nothing changed", ha="center", color=GRAY)
        return figure
    rows = np.arange(len(names))
    right.barh(rows - 0.2, before, 0.4, color=GRAY, label="logged")
    right.barh(rows + 0.2, after, 0.4, color=BLUE, label="improved")
    right.set_yticks(rows, [literal(name) for name in names])
    right.set(
        xlabel="Probability of the action", xlim=(0, 1), ylim=(max(len(names), 4) - 0.4, -0.6)
    )
    right.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2, frameon=False)
    right.set_title("Largest changes", loc="left", fontsize="medium")
    return figure
