"""Figures of estimates with their intervals, and of what an improvement changed."""

import textwrap
from collections.abc import Mapping
from typing import Protocol

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from sterling.arrays import Floats
from sterling.plots.canvas import BLUE, GRAY, literal, new_figure, new_panels


class NumberWithInterval(Protocol):
    """An estimate, with the ends of its confidence interval."""

    @property
    def low(self) -> float: ...

    @property
    def high(self) -> float: ...

    def __float__(self) -> float: ...


def estimates(values: Mapping[str, NumberWithInterval], title: str, measure: str) -> Figure:
    """One or two estimates, each with its interval."""
    figure, axes = new_figure(title, (7.5, 3))
    _draw_intervals(axes, values, measure)
    return figure


def improvement(
    values: Mapping[str, NumberWithInterval],
    changes: tuple[list[str], Floats, Floats],
    title: str,
    measure: str,
) -> Figure:
    """Two estimates beside the largest changes of a policy.

    `changes` holds the names of some decisions, and the probability of each before and after.
    """
    figure, [[left, right]] = new_panels(title, (11, 5), rows=1, columns=2)
    _draw_intervals(left, values, measure)
    names, before, after = changes
    if not names:
        right.set_axis_off()
        right.text(0.5, 0.5, "Nothing changed", ha="center", color=GRAY)
        return figure
    rows = np.arange(len(names))
    right.barh(rows - 0.2, before, height=0.4, color=GRAY, label="logged")
    right.barh(rows + 0.2, after, height=0.4, color=BLUE, label="improved")
    right.set_yticks(rows, [_wrapped(name) for name in names])
    bottom = max(len(names), 4) - 0.4
    right.set(xlabel="Probability of the action", xlim=(0, 1), ylim=(bottom, -0.6))
    right.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2, frameon=False)
    right.set_title("Largest changes", loc="left", fontsize="medium")
    return figure


def _wrapped(name: str) -> str:
    """A long name, such as a rule, on up to four lines."""
    return "\n".join(map(literal, textwrap.wrap(name, 28, max_lines=4, placeholder=" …")))


def _draw_intervals(axes: Axes, values: Mapping[str, NumberWithInterval], measure: str) -> None:
    """Draw a bar for each estimate. An end that is infinite runs off the axis, as an arrow."""
    points = np.array([[value.low, float(value), value.high] for value in values.values()], float)
    finite = points[np.isfinite(points)]
    margin = 0.2 * (np.ptp(finite) or abs(finite[0]) or 1)
    shown = np.clip(points, finite.min() - margin, finite.max() + margin)
    for row, ((low, middle, high), color) in enumerate(zip(shown, (BLUE, GRAY), strict=False)):
        axes.plot([low, high], [row, row], color=color, linewidth=3, solid_capstyle="butt")
        low_marker = "<" if np.isinf(points[row, 0]) else "|"
        high_marker = ">" if np.isinf(points[row, 2]) else "|"
        for x, marker in [(low, low_marker), (middle, "o"), (high, high_marker)]:
            axes.plot(x, row, marker=marker, color=color, markersize=10, markeredgewidth=2)
        axes.annotate(
            f"{middle:.4g}", (middle, row), xytext=(0, 11), textcoords="offset points", ha="center"
        )
    axes.set_yticks(range(len(values)), list(values))
    axes.set(xlabel=f"{measure}, with 95% intervals", ylim=(len(values) - 0.4, -0.6))
    axes.locator_params(axis="x", nbins=5)
    axes.grid(axis="x", alpha=0.3)
