"""The figure of a tournament."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure

from sterling.arrays import Floats
from sterling.plots.canvas import BLUE, ORANGE, literal, new_panels
from sterling.plots.intervals import NumberWithInterval

_MOST_ANNOTATED = 12
"""With more players, a share's number would not fit in its cell."""


def standings(ratings: Mapping[str, NumberWithInterval], shares: Floats, title: str) -> Figure:
    """The ratings beside the cross table. `shares[i, j]` is what player i took from player j."""
    count = len(ratings)
    size = 10, min(2.2 + 0.4 * count, 14)
    figure, [[left, right]] = new_panels(title, size, rows=1, columns=2)
    for row, rating in enumerate(ratings.values()):
        left.plot([rating.low, rating.high], [row, row], "|-", color=BLUE, markeredgewidth=1.5)
        left.plot(float(rating), row, "o", color=BLUE)
    names = [f"{rank}. {literal(name, 36)}" for rank, name in enumerate(ratings, 1)]
    left.set_yticks(range(count), names)
    left.set(xlabel="Elo rating, with 95% intervals", ylim=(count - 0.5, -0.5))
    left.grid(axis="x", alpha=0.3)
    _draw_cross_table(right, shares)
    return figure


def _draw_cross_table(axes: Axes, shares: Floats) -> None:
    count = len(shares)
    colors = LinearSegmentedColormap.from_list("shares", [ORANGE, "0.95", BLUE])
    played = ~np.eye(count, dtype=bool)
    axes.imshow(np.where(played, shares, np.nan), cmap=colors, vmin=0, vmax=1, aspect="auto")
    if count <= _MOST_ANNOTATED:
        for row, column in np.argwhere(played).tolist():
            share = shares[row, column]
            color = "white" if share > 0.85 else "black"
            axes.text(column, row, f"{share:.0%}", ha="center", va="center", color=color, size=9)
    ranks = [str(rank) for rank in range(1, count + 1)]
    axes.set_xticks(range(count), ranks)
    axes.set_yticks(range(count), ranks)
    axes.set_xlabel("Share of the points against each opponent")
