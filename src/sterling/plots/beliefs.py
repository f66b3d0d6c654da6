"""The figure of a POMDP's values between two states."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from sterling.arrays import Floats, Integers
from sterling.plots.canvas import GRAY, legend_below, literal, new_figure

_POINTS = 1_001


def alpha_vectors(
    title: str,
    across: str,
    measure: str,
    vectors: Floats,
    actions: Integers,
    names: Sequence[object],
    sign: float,
) -> Figure:
    """The best of some lines, colored by its action, over the thin lines that it is made of.

    `vectors` has each line's rewards at the beliefs 0 and 1, in two rows. `sign` is -1 for costs.
    """
    figure, axes = new_figure(title)
    beliefs = np.linspace(0, 1, _POINTS)
    lines = np.column_stack([1 - beliefs, beliefs]) @ vectors
    best = lines.argmax(axis=1)
    values = sign * lines.max(axis=1)
    handles = {}
    for plan in dict.fromkeys(best.tolist()):
        action = int(actions[plan])
        own = np.flatnonzero(best == plan)
        ends = [own[0], min(own[-1] + 1, _POINTS - 1)]
        color = f"C{np.unique(actions[best]).tolist().index(action)}"
        [handles[literal(names[action])]] = axes.plot(beliefs[ends], values[ends], color, lw=3.5)
        [thin] = axes.plot([0, 1], sign * vectors[:, plan], color=GRAY, lw=0.7, zorder=1)
    margin = 0.25 * (np.ptp(values) or 1)
    axes.set(xlabel=across, ylabel=measure, xlim=(0, 1))
    axes.set_ylim(values.min() - margin, values.max() + margin)
    axes.grid(alpha=0.3)
    legend_below(figure, [*handles.values(), thin], [*handles, "alpha vector"])
    return figure
