"""The cost-effectiveness plane."""

from collections.abc import Hashable, Sequence

import numpy as np
from matplotlib.figure import Figure

from sterling.arrays import Floats
from sterling.plots.canvas import BLUE, GRAY, ORANGE, literal, new_figure

_LEAST_DISTANCE = 0.07
"""A label is left out if another is within this share of the picture. It is ours."""


def plane(
    title: str,
    measures: tuple[str, str],
    names: Sequence[Hashable],
    totals: Floats,
    efficient: list[int],
    ratios: Floats,
) -> Figure:
    """The first of the `totals` upward and the second across. Each efficient one has a ratio."""
    figure, axes = new_figure(title)
    up, across = totals.T
    others = [place for place in range(len(names)) if place not in efficient]
    axes.plot(across[efficient], up[efficient], "o-", color=BLUE, markersize=4, label="efficient")
    if others:
        axes.plot(across[others], up[others], "x", color=GRAY, label="dominated")
    spans = np.ptp(totals, axis=0)
    scaled = totals / np.where(spans > 0, spans, 1.0)
    # Names go below the line if it bends upward, and ratios on the other side.
    ends = totals[efficient[0]], totals[efficient[-1]]
    down = -1 if ends[1][0] >= ends[0][0] else 1
    right = 1 if ends[1][1] >= ends[0][1] else -1

    def label(text: str, at: Floats, side: int, color: str) -> None:
        axes.annotate(
            text,
            (at[1], at[0]),
            (5 * side * right, 4 * side * down),
            textcoords="offset points",
            ha="left" if side * right > 0 else "right",
            va="bottom" if side * down > 0 else "top",
            color=color,
            fontsize=8,
        )

    ranked = [efficient[0], efficient[-1], *efficient[1:-1], *others]
    for place in _apart(scaled, list(dict.fromkeys(ranked)), _LEAST_DISTANCE / 2):
        label(literal(names[place]), totals[place], 1, BLUE if place in efficient else GRAY)
    middles = (totals[efficient[1:]] + totals[efficient[:-1]]) / 2
    lengths = np.abs(np.diff(scaled[efficient], axis=0)).sum(axis=1)
    steps = [step for step in np.argsort(-lengths).tolist() if np.isfinite(ratios[step + 1])]
    for step in _apart(middles / np.where(spans > 0, spans, 1.0), steps, _LEAST_DISTANCE):
        ratio = ratios[step + 1]
        label(f"{ratio:,.0f}" if 100 <= ratio < 1e9 else f"{ratio:.3g}", middles[step], -1, ORANGE)
    if steps:
        per_unit = f"{literal(measures[0])} for each unit of {literal(measures[1])}"
        axes.plot([], [], marker="$12$", markersize=9, ls="", mew=0.2, color=ORANGE, label=per_unit)
    axes.set(xlabel=literal(measures[1], 60), ylabel=literal(measures[0], 60))
    axes.margins(0.12)
    axes.legend(frameon=False)
    return figure


def _apart(points: Floats, places: list[int], distance: float) -> list[int]:
    """Those of the places whose points are not near that of an earlier one."""
    kept: list[int] = []
    for place in places:
        if (np.abs(points[kept] - points[place]).max(axis=1) >= distance).all():
            kept.append(place)
    return kept
