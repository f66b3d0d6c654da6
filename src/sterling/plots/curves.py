"""Figures of learning, of convergence and of returns.

The limits here, such as how many points get markers, are ours, and only affect the look.
"""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, StrMethodFormatter

from sterling.arrays import Floats, Integers
from sterling.plots.canvas import BLUE, GRAY, ORANGE, literal, new_figure, new_panels

_LEARNING_CURVE_POINTS = 200
_REGRET_CURVE_POINTS = 2_000

_BOUND_LABEL = "Lai-Robbins bound (asymptotic)"
_THOUSANDS = "{x:,.0f}"


def learning_curve(sizes: Integers, returns: Floats, title: str, measure: str) -> Figure:
    """Returns against episodes. Each return is the mean of `sizes` episodes.

    A long run is drawn as the means of blocks of episodes.
    """
    figure, axes = new_figure(title)
    episodes = np.cumsum(sizes)
    total = episodes[-1]
    _, block = np.unique((episodes - 1) * _LEARNING_CURVE_POINTS // total, return_inverse=True)
    counts = np.bincount(block, sizes)
    means = np.bincount(block, sizes * returns) / counts
    middles = np.cumsum(counts) - (counts - 1) / 2
    axes.plot(middles, means, color=BLUE, marker="." if len(means) < 20 else "")

    label = f"{measure} while exploring"
    if total >= 2 * _LEARNING_CURVE_POINTS:
        label += f", mean of {total / len(means):,.0f} episodes"
    axes.set(xlabel="Episode", ylabel=label)
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    axes.xaxis.set_major_formatter(StrMethodFormatter(_THOUSANDS))
    axes.grid(alpha=0.3)
    return figure


def regret_curve(pulls: Integers, regret: Floats, bound: float | None, title: str) -> Figure:
    """Total regret against pulls. `bound` is the constant of Lai and Robbins, if it is known."""
    figure, axes = new_figure(title)
    shown = np.unique(np.searchsorted(pulls, np.linspace(1, pulls[-1], _REGRET_CURVE_POINTS)))
    axes.plot(pulls[shown], regret[shown], color=BLUE, label="regret")
    if bound is not None:
        draw_lai_robbins(axes, pulls[-1], bound)
        axes.legend(frameon=False)
    axes.set(xlabel="Pulls", ylabel="Total regret")
    mark_thousands(axes)
    axes.grid(alpha=0.3)
    return figure


def closing(history: Floats, title: str, measure: str) -> Figure:
    """A solver's two bounds, and their gap, against time.

    Each row of `history` has a time, what a policy achieves, and what none can beat.
    """
    figure, [[left, right]] = new_panels(title, (10, 4.2), rows=1, columns=2)
    seconds, achieved, limit = history.T
    marker = "o" if len(seconds) < 3 else ""
    left.plot(seconds, limit, color=ORANGE, marker=marker, label="no policy beats this")
    left.plot(seconds, achieved, color=BLUE, marker=marker, label="the policy achieves this")
    left.fill_between(seconds, achieved, limit, color=GRAY, alpha=0.15, linewidth=0)
    left.set(xlabel="Seconds", ylabel=measure)
    left.legend(frameon=False)

    right.plot(seconds, np.abs(limit - achieved), color=GRAY, marker=marker)
    scale = "log" if (limit != achieved).all() else "linear"
    right.set(xlabel="Seconds", ylabel="Gap", yscale=scale)
    for axes in (left, right):
        axes.grid(alpha=0.3)
        axes.locator_params(axis="x", nbins=5)
    return figure


def contraction(residuals: Floats, title: str) -> Figure:
    """The Bellman residual of each iteration, on a log scale."""
    figure, axes = new_figure(title)
    axes.plot(residuals, color=BLUE, marker="o" if len(residuals) < 60 else "", markersize=4)
    if (residuals > 0).all():
        axes.set_yscale("log")
    elif residuals.any():
        smallest = residuals[residuals > 0].min()
        axes.set_yscale("symlog", linthresh=10 ** np.floor(np.log10(smallest)))
    axes.set(xlabel="Iteration", ylabel="Largest Bellman error")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.grid(alpha=0.3)
    return figure


def distribution(samples: Mapping[str, tuple[Floats, float]], title: str, measure: str) -> Figure:
    """A histogram of each of one or two samples, with a line at the mean that goes with it."""
    figure, axes = new_figure(title)
    edges = _bin_edges(np.concatenate([returns for returns, _ in samples.values()]))
    for (name, (returns, mean)), color in zip(samples.items(), (BLUE, ORANGE), strict=False):
        counts, _ = np.histogram(returns, edges)
        axes.stairs(counts / len(returns), edges, fill=True, color=color, alpha=0.5)
        axes.axvline(mean, color=color, linestyle="--", label=f"{name}: mean {mean:.5g}")
    axes.set(xlabel=literal(measure, 60), ylabel="Share of episodes")
    axes.legend()
    return figure


def _bin_edges(values: Floats) -> Floats:
    """Fifty bins or, for whole numbers, bins that each hold equally many of them."""
    span = np.ptp(values)
    if (values == values.round()).all() and span < 1e9:
        # A few whole numbers get thin bars, which do not suggest values between them.
        width = max(1.0, np.ceil(span / 60)) if span >= 8 else 0.125
        return np.arange(values.min() - min(width, 1) / 2, values.max() + width, width)
    margin = max(span, 1e-3 * np.abs(values).max()) / 50
    return np.linspace(values.min() - margin, values.max() + margin, 51)


def draw_lai_robbins(axes: Axes, last_pull: float, bound: float) -> Line2D:
    """Draw the lower bound on regret, which is `bound` · log(pulls)."""
    pulls = np.geomspace(1, last_pull, 300)
    [line] = axes.plot(pulls, bound * np.log(pulls), "--", color=GRAY, label=_BOUND_LABEL)
    return line


def mark_thousands(axes: Axes) -> None:
    """Give the horizontal axis a few ticks, written like 10,000."""
    axes.xaxis.set_major_locator(MaxNLocator(6))
    axes.xaxis.set_major_formatter(StrMethodFormatter(_THOUSANDS))
