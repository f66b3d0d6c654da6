"""Figures of a sensitivity analysis: the tornado, and the cost-effectiveness plane and curves."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from sterling.arrays import Array, Floats
from sterling.plots.canvas import BLUE, GRAY, ORANGE, literal, new_panels

_MOST_BARS = 15
_MOST_DOTS = 3_000
_BINS = 40
_LONGEST_LABEL = 60


class Spread(NamedTuple):
    """A quantity in each draw."""

    values: Floats
    label: str
    remarks: Mapping[str, str]
    """A few words on each policy."""
    is_lead: bool
    """Whether another policy is better where it is negative."""


class Tornado(NamedTuple):
    """A quantity at the ends of each parameter's range."""

    columns: Mapping[str, Array]
    at_base: float
    label: str
    is_lead: bool


def sensitivity(title: str, spread: Spread, tornado: Tornado | None) -> Figure:
    """The tornado, if there is one, beside a histogram of the draws."""
    if tornado is None:
        figure, [[right]] = new_panels(title, (7.5, 4.5), rows=1, columns=1)
    else:
        figure, [[left, right]] = new_panels(title, (12, 4.8), rows=1, columns=2)
        _draw_tornado(left, tornado)
    _draw_spread(right, spread)
    return figure


def _draw_tornado(axes: Axes, tornado: Tornado) -> None:
    columns = {name: column[:_MOST_BARS] for name, column in tornado.columns.items()}
    points = np.concatenate([columns["at_low"], columns["at_high"], [tornado.at_base]])
    finite = points[np.isfinite(points)] if np.isfinite(points).any() else np.zeros(1)
    margin = 0.08 * (np.ptp(finite) or abs(finite[0]) or 1)
    limits = finite.min() - margin, finite.max() + margin  # An infinite bar runs to the edge.
    base = float(np.clip(tornado.at_base, *limits))
    rows = np.arange(len(columns["parameter"]))
    low, high = (np.clip(columns[end], *limits) - base for end in ("at_low", "at_high"))
    # Two bars that point the same way share their row.
    height = np.where(low * high > 0, 0.3, 0.6)
    shift = (0.6 - height) / 2
    axes.barh(rows - shift, low, height, left=base, color=BLUE, label="low end")
    axes.barh(rows + shift, high, height, left=base, color=ORANGE, label="high end")
    axes.axvline(base, color="black", linewidth=1)
    if tornado.is_lead and limits[0] < 0:
        axes.axvspan(limits[0], 0, color=GRAY, alpha=0.15, zorder=0, label="another is better")
    ranges = zip(columns["parameter"], columns["low"], columns["high"], strict=True)
    labels = [f"{literal(name)}: {_short(least)} to {_short(most)}" for name, least, most in ranges]
    axes.set_yticks(rows, labels)
    axes.set(xlim=limits, ylim=(max(len(rows), 3) - 0.4, -0.6), xlabel=_sentence(tornado.label))
    axes.locator_params(axis="x", nbins=6)
    shown = f", the first {_MOST_BARS}" if len(tornado.columns["parameter"]) > _MOST_BARS else ""
    axes.set_title(f"One at a time{shown}", loc="left", fontsize="medium", pad=24)
    axes.legend(loc="lower left", bbox_to_anchor=(-0.02, 0.99), ncols=3, frameon=False)


def _draw_spread(axes: Axes, spread: Spread) -> None:
    values = spread.values[np.isfinite(spread.values)]
    low, high = (values.min(), values.max()) if len(values) else (0.0, 0.0)
    width = max(high - low, 1e-6 * max(abs(low), abs(high))) / _BINS or 1.0
    # An edge at 0 keeps the draws that another policy wins in bars of their own.
    edges = width * np.arange(np.floor(low / width), np.floor(high / width) + 2)
    shares = np.histogram(np.clip(values, edges[0], edges[-1]), edges)[0] / len(spread.values)
    colors = [GRAY if spread.is_lead and edge < 0 else BLUE for edge in edges[:-1]]
    axes.bar(
        edges[:-1], shares, width, align="edge", color=colors, edgecolor="white", linewidth=0.5
    )
    remarks = [f"{literal(name, 20)}: {remark}" for name, remark in spread.remarks.items()][:8]
    if len(values) < len(spread.values):
        remarks.append(f"infinite in {1 - len(values) / len(spread.values):.0%}")
    if remarks:
        empty = [axes.plot([], [], " ")[0] for _ in remarks]
        axes.legend(empty, remarks, handlelength=0, frameon=False)
    axes.set(xlabel=_sentence(spread.label), ylabel="Share of the draws")
    axes.locator_params(axis="x", nbins=6)
    axes.set_title("All at once", loc="left", fontsize="medium", pad=24)


def cost_effectiveness(
    title: str,
    measures: tuple[str, str],
    differences: Floats,
    willingness: Floats,
    acceptability: Mapping[str, Floats],
    value_of_information: Floats,
) -> Figure:
    """`differences` are by draw, policy and measure, and those of the first policy are 0."""
    figure, [[plane, curves, information]] = new_panels(title, (13, 4.4), rows=1, columns=3)
    cost, effect = map(literal, measures)
    names = list(map(literal, acceptability))
    order = np.argsort(willingness)
    marker = "o" if len(order) < 10 else None
    lines = []
    for column, shares in enumerate(acceptability.values()):
        color = (GRAY, BLUE, ORANGE)[column] if column < 3 else f"C{2 + (column - 3) % 8}"
        lines += curves.plot(willingness[order], shares[order], color=color, marker=marker)
        costs, effects = differences[:, column].T
        if column:
            dots = effects[:_MOST_DOTS], costs[:_MOST_DOTS]
            plane.scatter(*dots, s=6, color=color, alpha=0.35, linewidths=0)
        plane.plot(effects.mean(), costs.mean(), "o", color=color, markeredgecolor="black")
    plane.axhline(0, color="black", linewidth=0.6)
    plane.axvline(0, color="black", linewidth=0.6)
    plane.set(xlabel=f"{effect}, beyond {names[0]}", ylabel=f"{cost}, beyond {names[0]}")
    worth = f"Willingness to pay for one {effect}"
    curves.set(xlabel=worth, ylabel="Probability of being best", ylim=(-0.02, 1.02))
    curves.legend(lines, names, frameon=False)
    information.plot(willingness[order], value_of_information[order], color="black", marker=marker)
    information.set(xlabel=worth, ylabel=cost)
    information.set_ylim(bottom=0)
    titles = "Cost-effectiveness plane", "Acceptability", "Value of perfect information"
    for axes, text in zip((plane, curves, information), titles, strict=True):
        axes.set_title(text, loc="left", fontsize="medium")
        axes.locator_params(axis="x", nbins=5)
    return figure


def _short(number: float) -> str:
    return f"{number:,.0f}" if 1e3 <= abs(number) < 1e9 else f"{number:.3g}"


def _sentence(label: str) -> str:
    return literal(label[0].upper() + label[1:], _LONGEST_LABEL)
