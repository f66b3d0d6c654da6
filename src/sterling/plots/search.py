"""Figures of a search: its tree, and the board that it starts from. The sizes are ours."""

import itertools
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from typing import TypeAlias

import numpy as np
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection
from matplotlib.colors import LinearSegmentedColormap, Normalize
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.ticker import MaxNLocator

from sterling.plots.canvas import BLUE, GRAY, ORANGE, WIDTH, Limits, beyond, literal, new_figure

Actions: TypeAlias = tuple[Hashable, ...]
"""A line of play from the root."""

_MOST_LABELED = 12
_MANY_LINES = 3_000
"""More lines than this are rasterized, which keeps PDF and SVG files small."""

_LONGEST_MARK = 3
"""A line of a board's text with a longer word is not a row of cells."""


def tree(
    title: str,
    measure: str,
    visits: Mapping[Actions, int],
    values: Mapping[Actions, float],
    limits: Limits,
) -> Figure:
    """A line for each action tried, given depth first. Each first action colors its subtree."""
    figure, axes = new_figure(title, (WIDTH, 4.6))
    across = _places(list(visits))
    firsts = [line for line in visits if len(line) == 1]
    scale = Normalize(*(limits or ()))
    scale.autoscale_None([values[line] for line in firsts])
    colors = ScalarMappable(scale, LinearSegmentedColormap.from_list("", [ORANGE, GRAY, BLUE]))
    edges = LineCollection(
        [[(across[line[:-1]], len(line) - 1), (across[line], len(line))] for line in visits],
        linewidths=0.6 + 0.45 * np.log(list(visits.values())),
        colors=colors.to_rgba(np.array([values[line[:1]] for line in visits])),
        rasterized=len(visits) > _MANY_LINES,
    )
    axes.add_collection(edges)
    for line in sorted(firsts, key=visits.__getitem__)[-_MOST_LABELED:]:
        disc = {"boxstyle": "round,pad=0.2", "color": colors.to_rgba(np.array(values[line]))}
        name = literal(line[0], 10)
        axes.text(across[line], 1, name, ha="center", va="center", color="white", bbox=disc)
    extend = beyond([values[line] for line in firsts], limits)
    figure.colorbar(colors, ax=axes, label=f"{measure} of the first action", extend=extend)
    depth = max(map(len, visits))
    axes.set(xlim=(-0.03, 1.03), ylim=(depth + 0.3, -0.1), xticks=[], ylabel="Steps ahead")
    axes.set_xlabel("Thicker lines were tried more often")
    axes.yaxis.set_major_locator(MaxNLocator(integer=True))
    axes.spines["bottom"].set_visible(False)
    return figure


def _places(lines: Sequence[Actions]) -> dict[Actions, float]:
    """Each node's place across, from 0 to 1. It is in the middle of the leaves under it."""
    parents = {line[:-1] for line in lines}
    leaves = [line for line in lines if line not in parents]
    sizes = Counter(leaf[0] for leaf in leaves)
    # Every first action keeps room for its label, however few leaves it has.
    widths = np.array([0.55 / len(leaves) + 0.45 / len(sizes) / sizes[leaf[0]] for leaf in leaves])
    under: dict[Actions, list[float]] = {}
    for leaf, place in zip(leaves, np.cumsum(widths) - widths / 2, strict=True):
        for length in range(len(leaf) + 1):
            under.setdefault(leaf[:length], []).append(place)
    return {line: (places[0] + places[-1]) / 2 for line, places in under.items()}


def board(title: str, text: str) -> Figure:
    """A board from its text. Rows of short marks become cells, and other lines go under them."""
    lines = text.splitlines()
    columns = len(lines[0].split()) if lines else 0

    def is_row(marks: list[str]) -> bool:
        return len(marks) == columns > 1 and max(map(len, marks)) <= _LONGEST_MARK

    rows = list(itertools.takewhile(is_row, map(str.split, lines)))
    rest = [literal(line, 100) for line in lines[len(rows) :]]
    has_footer = len(rows) > 1 and rows[-1] == list(map(str, range(columns)))
    cell_size = min(0.8, 5.4 / max(columns, len(rows), 1))
    figure, axes = new_figure(title, (0.85 * WIDTH, 0.7 + cell_size * len(rows) + 0.25 * len(rest)))
    for row, marks in enumerate(rows):
        for column, mark in enumerate(marks):
            if not (has_footer and marks is rows[-1]):  # The columns' numbers are not cells.
                axes.add_patch(Rectangle((column, row), 1, 1, fill=False, edgecolor=GRAY))
            is_piece = mark.isalpha()
            axes.text(
                column + 0.5,
                row + 0.5,
                "" if mark == "." else literal(mark),
                ha="center",
                va="center",
                size=(36 if is_piece else 20) * cell_size,
                color={"X": BLUE, "O": ORANGE}.get(mark, None if is_piece else GRAY),
            )
    axes.set(xlim=(-0.02, columns + 0.02), ylim=(len(rows) + 0.02, -0.02), aspect="equal")
    axes.set_axis_off()
    figure.supxlabel("\n".join(rest), size="medium", family=None if rows else "monospace")
    return figure
