"""The course's figures, which suit a slide, and take the page's colors in light and dark."""

import html
import io
import itertools
import re
from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, StrMethodFormatter
from numpy.typing import ArrayLike

from sterling.arrays import Floats
from sterling.plots.gridworlds import DIRECTIONS

_INK = "#010203"
"""Stands for the color of the page's text."""
COLORS = ["#2f81d6", "#e07b1f", "#2a9d6a", "#d6477f", "#8f6bd6", "#a08a2a", "#2aa7b8", "#8a8a8a"]
STYLE: Any = {
    "font.size": 13,
    "axes.titlesize": 14,
    "legend.fontsize": 12,
    "legend.frameon": False,
    "lines.linewidth": 2,
    "axes.prop_cycle": f"cycler(color={COLORS})",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "grid.color": "#8a8a8a",
    "grid.alpha": 0.25,
    "svg.fonttype": "none",
    "svg.hashsalt": "sterling",
} | dict.fromkeys(
    ["text.color", "axes.edgecolor", "axes.labelcolor", "xtick.color", "ytick.color"], _INK
)
_PALE = ListedColormap(matplotlib.colormaps["YlGnBu_r"](np.linspace(0.35, 1, 128)))
_serial = itertools.count()


def as_svg(figure: Figure, **options: Any) -> str:
    """An element for a page that holds many, so its ids are made unique."""
    unsigned = dict.fromkeys(["Creator", "Date", "Format", "Type"])
    figure.savefig(
        text := io.StringIO(), format="svg", transparent=True, metadata=unsigned, **options
    )
    svg = re.sub(r"<defs>\s*<style.*?</defs>", "", text.getvalue(), count=1, flags=re.S)
    svg = re.sub(r'(id="|url\(#|href="#)', rf"\1s{next(_serial)}", svg[svg.index("<svg") :])
    label = html.escape(str(figure.get_label()))
    svg = svg.replace("<svg", f'<svg role="img" aria-label="{label}"', 1)
    return re.sub(r"\s+", " ", svg).replace(_INK, "currentColor")


def equation(tex: str) -> str:
    with matplotlib.rc_context({"svg.fonttype": "path", "mathtext.fontset": "stix"}):
        figure = Figure()
        figure.set_label(tex)
        figure.text(0, 0, f"${tex}$", size=16, color=_INK)
        return as_svg(figure, bbox_inches="tight", pad_inches=0.03)


def axes_of(title: str, across: str, up: str, height: float = 4.4) -> Axes:
    figure = Figure(figsize=(6.4, height), layout="constrained")
    figure.set_label(f"{title}: {up} against {across}")
    figure.suptitle(title, size=14)
    return figure.add_subplot(xlabel=across, ylabel=up)


def figure_of(axes: Axes) -> Figure:
    assert isinstance(axes.figure, Figure)
    return axes.figure


def finished(axes: Axes, columns: int = 2) -> Figure:
    axes.grid()
    if axes.get_xscale() == "linear" and axes.get_xlim()[1] > 2_000:
        axes.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 2.5, 5, 10]))
        axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    if count := len(axes.get_legend_handles_labels()[0]):
        figure_of(axes).legend(loc="outside lower center", ncols=min(count, columns))
        figure_of(axes).set_figheight(figure_of(axes).get_figheight() + 0.27 * -(-count // columns))
    return figure_of(axes)


def lines(
    names: tuple[str, str, str],
    x: ArrayLike,
    curves: Mapping[str, ArrayLike],
    known: Mapping[str, ArrayLike] | None = None,
    **options: object,
) -> Figure:
    """`names` are the title and the axes'. What is `known` is dashed, and may be one number."""
    axes = axes_of(*names)
    for label, y in curves.items():
        axes.plot(x, y, label=label, marker="o" if np.size(x) <= 20 else "", markersize=5)
    return _with_known(axes, x, known, options)


def _with_known(
    axes: Axes, x: ArrayLike, known: Mapping[str, ArrayLike] | None, options: Mapping[str, object]
) -> Figure:
    for (label, y), dashes in zip((known or {}).items(), ["--", ":"], strict=False):
        axes.plot(x, np.broadcast_to(y, np.size(x)), dashes, color=_INK, linewidth=1.3, label=label)
    axes.set(**options)
    labels = axes.get_legend_handles_labels()[1]
    return finished(axes, max(1, 52 // (max(map(len, labels), default=0) + 6)))


def curves(
    names: tuple[str, str, str],
    frame: pd.DataFrame,
    x: str,
    by: str = "agent",
    known: Mapping[str, ArrayLike] | None = None,
    ylim: tuple[float, float] | None = None,
    **options: object,
) -> Figure:
    """From a comparison's frame: a line `by` one column, with its 95% band."""
    axes, symbol = axes_of(*names), {"n": "n = ", "trace_decay": "λ = "}.get(by, "")
    for label, rows in frame.groupby(by, sort=False):
        bands = rows[["mean", "low", "high"]].to_numpy(float).T
        mean, low, high = np.clip(bands, -1e6, 1e6)
        axes.plot(rows[x], mean, label=f"{symbol}{label}")
        shown = mean <= (ylim[1] if ylim else np.inf)
        axes.fill_between(rows[x], low, high, shown, alpha=0.2, linewidth=0)
    if ylim:
        options["ylim"] = ylim
    return _with_known(axes, frame[x].unique(), known, options)


def bars(
    names: tuple[str, str, str],
    places: Sequence[str],
    groups: Mapping[str, Sequence[float] | Floats],
) -> Figure:
    axes, width = axes_of(*names), 0.8 / len(groups)
    for i, (label, heights) in enumerate(groups.items()):
        x = np.arange(len(places)) + (i - (len(groups) - 1) / 2) * width
        drawn = axes.bar(x, heights, width, label=label)
        if len(places) * len(groups) <= 12:
            axes.bar_label(
                drawn, [f"{round(h, 2) + 0:.3g}".replace("-", "−") for h in heights], size=11
            )
    axes.axhline(0, color=_INK, linewidth=0.8)
    axes.margins(y=0.1)
    axes.set_xticks(range(len(places)), places)
    figure = finished(axes, 3)
    axes.xaxis.grid(False)
    axes.set_axisbelow(True)
    return figure


def grid(
    title: str,
    measure: str,
    values: Mapping[Any, float],
    moves: Mapping[Any, Sequence[str]] | None = None,
    limits: tuple[float | None, float | None] = (None, None),
) -> Figure:
    """Cells by (row, column), with arrows for their `moves`. A cell that is missing is a wall."""
    rows, columns = np.max(list(values), axis=0) + 1
    table, small = np.full((rows, columns), np.nan), columns > 6
    axes = axes_of(title, "Column", "Row", min(5.2, 1.5 + 4.9 * rows / columns))
    for (row, column), value in values.items():
        table[row, column], own = value, (moves or {}).get((row, column), ())
        if not (small and moves):
            text = f"{round(value, 1) + 0:.{int(not small)}f}".replace("-", "−")
            axes.text(column, row, text, ha="center", va="center", color="black", size=12)
        elif not own:
            axes.text(column, row, "G", ha="center", va="center", color="black")
        for down, right in map(DIRECTIONS.__getitem__, own):
            gap, length = (
                (-0.25 * (len(own) == 1), 0.3) if small else (0.22 + 0.1 * abs(right), 0.46)
            )
            tail, head = ((column + right * far, row + down * far) for far in (gap, length))
            style = {"arrowstyle": "-|>", "color": "black", "shrinkA": 0, "shrinkB": 0}
            axes.annotate("", head, tail, arrowprops=style)
    colors = _PALE.with_extremes(bad="0.4")
    image = axes.imshow(table, colors, vmin=limits[0], vmax=limits[1], interpolation="none")
    figure_of(axes).colorbar(image, label=measure, shrink=0.85)
    axes.set(xticks=range(columns), yticks=range(rows))
    return figure_of(axes)


def heat(
    names: tuple[str, str, str],
    measure: str,
    values: Mapping[Any, Any],
    limits: tuple[float | None, float | None] = (None, None),
    choices: Sequence[object] = (),
) -> Figure:
    """Values by (across, up) on an even grid. With `choices`, each value is one of those."""
    axes = axes_of(*names, 4.8)
    (x, column), (y, row) = (np.unique(z, return_inverse=True) for z in zip(*values, strict=True))
    table, colors = np.full((len(y), len(x)), np.nan), matplotlib.colormaps["viridis"]
    table[row, column] = [choices.index(v) if choices else v for v in values.values()]
    if choices:
        many = matplotlib.colormaps["RdYlBu_r"].resampled(len(choices))
        colors = many if len(choices) > 2 else ListedColormap(COLORS[:2])
        limits = -0.5, len(choices) - 0.5
    half_x, half_y = (x[1] - x[0]) / 2, (y[1] - y[0]) / 2
    image = axes.imshow(
        table,
        colors,
        vmin=limits[0],
        vmax=limits[1],
        origin="lower",
        extent=(x[0] - half_x, x[-1] + half_x, y[0] - half_y, y[-1] + half_y),
        aspect="auto",
        interpolation="none",
    )
    bar = figure_of(axes).colorbar(image, label=measure)
    if choices:
        bar.set_ticks(range(len(choices)), labels=[str(c).replace("-", "−") for c in choices])
    for axis, z in ((axes.xaxis, x), (axes.yaxis, y)):
        if z.dtype.kind == "i":
            axis.set_major_locator(MaxNLocator(11, integer=True))
    return figure_of(axes)


def tree(title: str, rows: pd.DataFrame, depth: int) -> Figure:
    """From `Searcher.tree`. Each move gets a share of its parent's width, by its visits."""
    axes = axes_of(title, "Share of the simulations", "Moves ahead")
    spans: dict[tuple[object, ...], tuple[float, float]] = {(): (0.0, 1.0)}
    parents = rows["line"].map(lambda line: line[:-1])
    totals = dict(rows.groupby(parents, sort=False)["visits"].sum().items())
    taken, segments, widths = dict.fromkeys(totals, 0.0), [], []
    for line, visits in zip(rows["line"], rows["visits"], strict=True):
        left, width = spans[parent := line[:-1]]
        own = width * visits / totals[parent]
        spans[line], taken[parent] = (left + taken[parent], own), taken[parent] + own
        x = spans[line][0] + own / 2
        if own > 0.002:
            segments.append([(left + width / 2, len(parent)), (x, len(line))])
            widths.append(0.4 + 9 * own)
        if own > 0.035:
            disc = {"boxstyle": "circle,pad=0.15", "color": COLORS[len(line) % 2]}
            axes.text(x, len(line), line[-1], ha="center", va="center", size=11, c="w", bbox=disc)
    axes.add_collection(LineCollection(segments, linewidths=widths, colors=COLORS[-1]))
    axes.set(xlim=(-0.02, 1.02), ylim=(depth + 0.3, -0.2), yticks=range(depth + 1))
    return figure_of(axes)
