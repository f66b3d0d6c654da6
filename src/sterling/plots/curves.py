"""Figures of learning, of convergence and of returns."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, StrMethodFormatter

from sterling.arrays import Floats, Integers
from sterling.plots.canvas import BLUE, GRAY, ORANGE, literal, new_figure

_POINTS = 200


def learning_curve(sizes: Integers, returns: Floats, title: str, measure: str) -> Figure:
    """Each return is the mean of `sizes` episodes. Long runs are drawn as means of blocks."""
    figure, axes = new_figure(title)
    ends = np.cumsum(sizes)
    block = np.unique((ends - 1) * _POINTS // ends[-1], return_inverse=True)[1]
    counts = np.bincount(block, sizes)
    means = np.bincount(block, sizes * returns) / counts
    axes.plot(
        np.cumsum(counts) - (counts - 1) / 2, means, color=BLUE, marker="." * (len(means) < 20)
    )
    averaged = f", mean of {ends[-1] / len(means):,.0f} episodes" if ends[-1] >= 2 * _POINTS else ""
    axes.set(xlabel="Episode", ylabel=f"{measure} while exploring{averaged}")
    axes.xaxis.set(
        major_locator=MaxNLocator(6, integer=True), major_formatter=StrMethodFormatter("{x:,.0f}")
    )
    axes.grid(alpha=0.3)
    return figure


def regret_curve(pulls: Integers, regret: Floats, bound: float | None, title: str) -> Figure:
    figure, axes = new_figure(title)
    shown = np.unique(np.searchsorted(pulls, np.linspace(1, pulls[-1], 2_000)))
    axes.plot(pulls[shown], regret[shown], color=BLUE, label="regret")
    if bound is not None:
        _lai_robbins(axes, pulls[-1], bound)
        axes.legend(frameon=False)
    axes.set(xlabel="Pulls", ylabel="Total regret")
    axes.xaxis.set(major_locator=MaxNLocator(6), major_formatter=StrMethodFormatter("{x:,.0f}"))
    axes.grid(alpha=0.3)
    return figure


_BOUND = "Lai-Robbins bound (asymptotic)"


def _lai_robbins(axes: Any, last: float, bound: float) -> list[Any]:
    pulls = np.geomspace(1, last, 300)
    return axes.plot(pulls, bound * np.log(pulls), "--", color=GRAY, label=_BOUND)


def closing(history: Floats, title: str, measure: str) -> Figure:
    """Each row has a time, what a policy achieves, and what none can beat."""
    figure, (left, right) = new_figure(title, (10, 4.2), ncols=2)
    seconds, achieved, limit = history.T
    marker = "o" * (len(seconds) < 3)
    left.plot(seconds, limit, color=ORANGE, marker=marker, label="no policy beats this")
    left.plot(seconds, achieved, color=BLUE, marker=marker, label="the policy achieves this")
    left.fill_between(seconds, achieved, limit, color=GRAY, alpha=0.15, linewidth=0)
    left.set(xlabel="Seconds", ylabel=measure)
    left.legend(frameon=False)
    right.plot(seconds, np.abs(limit - achieved), color=GRAY, marker=marker)
    right.set(
        xlabel="Seconds", ylabel="Gap", yscale="log" if (limit != achieved).all() else "linear"
    )
    for axes in (left, right):
        axes.grid(alpha=0.3)
        axes.locator_params(axis="x", nbins=5)
    return figure


def contraction(residuals: Floats, title: str) -> Figure:
    figure, axes = new_figure(title)
    axes.plot(residuals, color=BLUE, marker="o" * (len(residuals) < 60), markersize=4)
    if (residuals > 0).all():
        axes.set_yscale("log")
    elif residuals.any():
        axes.set_yscale(
            "symlog", linthresh=10 ** np.floor(np.log10(residuals[residuals > 0].min()))
        )
    axes.set(xlabel="Iteration", ylabel="Largest Bellman error")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.grid(alpha=0.3)
    return figure


def distribution(samples: Mapping[str, tuple[Floats, float]], title: str, measure: str) -> Figure:
    """A histogram of each sample, with a line at the value that goes with it."""
    figure, axes = new_figure(title)
    pooled = np.concatenate([returns for returns, _ in samples.values()])
    span = np.ptp(pooled)
    if (pooled == pooled.round()).all() and span < 1e9:
        width = max(1.0, np.ceil(span / 60)) if span >= 8 else 0.125
        edges = np.arange(pooled.min() - min(width, 1) / 2, pooled.max() + width, width)
    else:
        pad = max(span, 1e-3 * np.abs(pooled).max()) / 50
        edges = np.linspace(pooled.min() - pad, pooled.max() + pad, 51)
    for (name, (returns, value)), color in zip(samples.items(), (BLUE, ORANGE), strict=False):
        axes.stairs(
            np.histogram(returns, edges)[0] / len(returns), edges, fill=True, color=color, alpha=0.5
        )
        axes.axvline(value, color=color, linestyle="--", label=f"{name}: mean {value:.5g}")
    axes.set(xlabel=literal(measure, 60), ylabel="Share of episodes")
    axes.legend()
    return figure


def bands(
    lines: Mapping[str, tuple[Any, ...]],
    title: str,
    across: str,
    measure: str,
    bound: float | None = None,
) -> Figure:
    """Each line is its positions, its values, and the low and high ends of their intervals."""
    figure, axes = new_figure(title, (9, 5))
    places = [place for line in lines.values() for place in line[0]]
    numeric = all(isinstance(place, int | float | np.number) for place in places)
    names = list(dict.fromkeys(map(literal, places)))
    many = colormaps["viridis"](np.linspace(0, 0.9, len(lines)))
    handles = []
    for index, (at, *figures) in enumerate(lines.values()):
        x = np.array(at if numeric else [names.index(literal(place)) for place in at], float)
        order, color = np.argsort(x), many[index] if len(lines) > 10 else f"C{index}"
        value, low, high = np.where(np.abs(figures) < 1e150, figures, np.nan)[:, order]
        handles += axes.plot(
            x[order], value, color=color, marker="o" * (len(x) <= 25), markersize=4
        )
        axes.fill_between(x[order], low, high, color=color, alpha=0.2, linewidth=0)
    if bound is not None:
        handles += _lai_robbins(axes, max(places), bound)
    if not numeric:
        axes.set_xticks(range(len(names)), names)
    elif len(names) <= 25 and max(places) > 50 * min(places) > 0:
        axes.set_xscale("log")
    elif min(places) >= 1 and max(places) >= 1_000:
        axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
        axes.xaxis.set_major_locator(MaxNLocator(6))
    axes.set(xlabel=literal(across), ylabel=literal(measure, 70))
    axes.grid(alpha=0.3)
    axes.legend(
        handles,
        [literal(name, 45) for name in lines] + [_BOUND] * (bound is not None),
        loc="upper left",
        bbox_to_anchor=(1, 1),
        frameon=False,
    )
    return figure
