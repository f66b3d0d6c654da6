"""Figures of what a simple policy gives up."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from sterling.arrays import Floats
from sterling.plots.canvas import BLUE, GRAY, ORANGE, literal, new_figure, new_panels
from sterling.plots.policies import Axis

_MOST_COLUMNS = 3
_MOST_LABELED_BARS = 15


def losses_by_size(title: str, losses: Mapping[int, float], optimum: float) -> Figure:
    """A bar for each number of rules, with its loss as a share of the optimum written above it."""
    figure, axes = new_figure(title)
    heights = [loss if math.isfinite(loss) else 0.0 for loss in losses.values()]
    bars = axes.bar(list(losses), heights, color=BLUE)
    if optimum and len(losses) <= _MOST_LABELED_BARS:
        shares = [100 * loss / abs(optimum) for loss in losses.values()]
        axes.bar_label(
            bars, ["inf" if math.isinf(one) else f"{one:.3g}%" for one in shares], size=9
        )
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.set_ylim(bottom=0)
    axes.set(xlabel="Number of rules", ylabel="Loss against the optimum")
    return figure


class Profile(NamedTuple):
    """The best value that can be had at each setting of one parameter."""

    name: str
    settings: Sequence[object]
    values: Floats
    best: int
    """The position of the best setting."""


def profiles(title: str, measure: str, curves: Sequence[Profile], optimum: float) -> Figure:
    """A panel for each parameter. Settings that have no finite value are marked along its foot."""
    columns = min(len(curves), _MOST_COLUMNS)
    rows = math.ceil(len(curves) / columns)
    size = max(7.5, 4 * columns), 1 + 3.5 * rows
    figure, _ = new_panels(title, size, rows=rows, columns=columns)
    for unused in figure.axes[len(curves) :]:
        unused.remove()
    handles: dict[object, Line2D] = {}
    for axes, curve in zip(figure.axes, curves, strict=True):
        is_numeric = all(type(one) in (int, float) for one in curve.settings)
        is_numeric = is_numeric and bool(np.isfinite(np.array(curve.settings, float)).all())
        x = np.array(curve.settings) if is_numeric else np.arange(len(curve.settings))
        order = np.argsort(x)
        is_finite = np.isfinite(curve.values)
        shown = np.where(is_finite, curve.values, np.nan)
        line = "-" if is_numeric else ""
        axes.plot(x[order], shown[order], color=BLUE, marker=".", linestyle=line, label="rule")
        axes.plot(x[curve.best], shown[curve.best], "o", color=ORANGE, label="best")
        axes.axhline(optimum, color=GRAY, linestyle="--", label="optimum")
        if not is_finite.all():
            foot = np.full(np.count_nonzero(~is_finite), 0.02)
            along = axes.get_xaxis_transform()
            axes.plot(x[~is_finite], foot, "x", color=GRAY, transform=along, label="no value")
        if not is_numeric:
            Axis(curve.name, curve.settings).mark(axes.xaxis)
        elif x.dtype.kind == "i":
            axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        axes.set(xlabel=literal(curve.name), ylabel=literal(measure, 40))
        axes.grid(alpha=0.3)
        handles |= {line.get_label(): line for line in axes.lines}
    figure.legend(handles=[*handles.values()], loc="outside lower center", ncols=4, frameon=False)
    return figure
