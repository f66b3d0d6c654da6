"""The figure of a POMDP's values between two states."""

from collections.abc import Sequence

import numpy as np
from matplotlib.artist import Artist
from matplotlib.figure import Figure

from sterling.arrays import Floats, Integers
from sterling.plots.canvas import GRAY, legend_below, literal, new_figure

_VISIBLE = 0.01
"""A gap between the bounds is drawn if it is this share of the curve's height. It is ours."""


def alpha_vectors(
    title: str,
    across: str,
    measure: str,
    vectors: Floats,
    actions: Integers,
    beliefs: Floats,
    upper_bounds: Floats,
    names: Sequence[object],
    sign: float,
) -> Figure:
    """The best of some lines, colored by its action, over the thin lines that it is made of.

    `vectors` has each line's rewards at the beliefs 0 and 1, in two rows. `sign` is -1 for costs.
    """
    figure, axes = new_figure(title)
    lines = np.column_stack([1 - beliefs, beliefs]) @ vectors
    best = lines.argmax(axis=1)
    values = sign * lines.max(axis=1)
    handles = {}
    for plan in dict.fromkeys(best.tolist()):
        action = int(actions[plan])
        own = np.flatnonzero(best == plan)
        piece = slice(own[0], own[-1] + 2)
        color = f"C{np.unique(actions[best]).tolist().index(action)}"
        [handles[literal(names[action])]] = axes.plot(beliefs[piece], values[piece], color, lw=3.5)
        [thin] = axes.plot([0, 1], sign * vectors[:, plan], color=GRAY, lw=0.7, zorder=1)
    key: dict[str, Artist] = {**handles, "alpha vector": thin}
    bounds = sign * upper_bounds
    if np.abs(bounds - values).max() > _VISIBLE * (np.ptp(values) or 1):
        gap = axes.fill_between(beliefs, values, bounds, color=GRAY, alpha=0.25, linewidth=0)
        key["where the optimum lies"] = gap
    margin = 0.25 * (np.ptp([values, bounds]) or 1)
    axes.set(xlabel=across, ylabel=measure, xlim=(0, 1))
    axes.set_ylim(np.min([values, bounds]) - margin, np.max([values, bounds]) + margin)
    axes.grid(alpha=0.3)
    legend_below(figure, list(key.values()), list(key))
    return figure
