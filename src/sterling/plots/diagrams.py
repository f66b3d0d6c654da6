"""The transition diagram of a small model: a circle for each state, and arrows between them.

The axes are measured in inches. The sizes are ours, and only affect the look.
"""

import math
import textwrap
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib import rcParams
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Circle, FancyArrowPatch, Rectangle
from scipy.sparse import csgraph
from scipy.spatial.distance import pdist

from sterling.arrays import Floats
from sterling.plots.canvas import GRAY, ORANGE, WIDTH, legend_below, literal, new_figure
from sterling.plots.sketches import CHARACTER_WIDTH, EXIT_SIZE, LINE_HEIGHT, Arrow, Sketch

_FONT_SIZE = 12
_SMALLEST_RADIUS = 0.22
_SHORTEST_ARROW = 0.55
_LONGEST_ARROW = 1.5
_LARGEST_SIDE = 18.0

_GROWTHS = 1.15 ** np.arange(5)
"""A diagram is enlarged by each of these in turn, until its labels do not overlap."""


class Node(NamedTuple):
    lines: Sequence[str]
    """The state's name, and what is written under it."""
    is_start: bool
    is_terminal: bool


def diagram(
    title: str,
    note: str,
    nodes: Sequence[Node],
    arrows: Sequence[Arrow],
    places: Floats | None,
    policies: Sequence[str],
) -> Figure:
    """`places` has the x and y of each node, in any unit. By default they are worked out."""
    longest = max(len(line) for node in nodes for line in node.lines)
    most_lines = max(len(node.lines) for node in nodes)
    radius = math.hypot(CHARACTER_WIDTH * (longest + 1), 0.85 * LINE_HEIGHT * most_lines) / 2
    radius = max(radius, _SMALLEST_RADIUS)
    places = _in_inches(_layout(nodes, arrows) if places is None else places, radius)
    for growth in _GROWTHS:
        sketch = Sketch(growth * places, radius, arrows)
        if not sketch.is_crowded:
            break

    figure, axes = new_figure(title)
    for place, node in zip(sketch.places, nodes, strict=True):
        _draw_state(axes, place, radius, node)
    for x, y in sketch.exits - EXIT_SIZE / 2:
        axes.add_patch(Rectangle((x, y), EXIT_SIZE, EXIT_SIZE, color=GRAY))
    paper = {"facecolor": rcParams["axes.facecolor"], "linewidth": 0, "pad": 0.5}
    for arrow, path, (x, y) in zip(arrows, sketch.paths, sketch.labels, strict=True):
        # The arrows of several policies are nested, with the last one innermost.
        looks = [(f"C{one}", 3.0 * (len(arrow.takers) - i)) for i, one in enumerate(arrow.takers)]
        for color, width in looks or [(GRAY, 1.3)]:
            patch = FancyArrowPatch(path=path, arrowstyle="-|>", mutation_scale=14)
            patch.set(color=color, linewidth=width)
            axes.add_patch(patch)
        axes.text(x, y, arrow.label, ha="center", va="center", size=_FONT_SIZE, bbox=paper)

    (left, bottom), (right, top) = sketch.extent()
    axes.set(xlim=(left, right), ylim=(bottom, top), aspect="equal")
    axes.set_axis_off()
    width = max(right - left + 0.1, 0.85 * WIDTH)
    note = textwrap.fill(note, int(width / CHARACTER_WIDTH))
    axes.annotate(
        note,
        (0.5, 0),
        (0, -6),
        "axes fraction",
        "offset points",
        ha="center",
        va="top",
        size=_FONT_SIZE - 1,
    )
    figure.set_size_inches(width, top - bottom + 0.55 + LINE_HEIGHT * len(note.splitlines()))
    if policies:
        handles = [Line2D([], [], color=f"C{i}", linewidth=3) for i in range(len(policies))]
        legend_below(figure, handles, [literal(name, 40) for name in policies])
    return figure


def _draw_state(axes: Axes, place: Floats, radius: float, node: Node) -> None:
    x, y = place
    shape: Circle | Rectangle = Circle((x, y), radius)
    if node.is_terminal:
        shape = Rectangle((x - 0.8 * radius, y - 0.8 * radius), 1.6 * radius, 1.6 * radius)
    color = ORANGE if node.is_start else rcParams["text.color"]
    shape.set(fill=False, edgecolor=color, linewidth=2.5 if node.is_start else 1.2)
    axes.add_patch(shape)
    axes.text(x, y, "\n".join(node.lines), ha="center", va="center", size=_FONT_SIZE)


def _layout(nodes: Sequence[Node], arrows: Sequence[Arrow]) -> Floats:
    """Places whose distances match the numbers of steps between the states (Kamada and Kawai)."""
    from sklearn.manifold import smacof

    count = len(nodes)
    if count == 1:
        return np.zeros((1, 2))
    is_linked = np.zeros((count, count))
    for arrow in arrows:
        if arrow.target is not None:
            is_linked[arrow.source, arrow.target] = 1
    steps = csgraph.shortest_path(is_linked, directed=False)
    steps[np.isinf(steps)] = steps[np.isfinite(steps)].max() + 1

    # Classical scaling is the first guess. A little noise parts the states that it puts together.
    centering = np.eye(count) - 1 / count
    sizes, vectors = np.linalg.eigh(-centering @ steps**2 @ centering / 2)
    guess = vectors[:, -2:] * np.sqrt(sizes[-2:].clip(0))
    guess += np.random.default_rng(0).normal(0, 1e-3, guess.shape)
    places = smacof(steps, init=guess, n_init=1, eps=1e-9, normalized_stress=False)[0]

    # The longest side lies across, with the first state on the left.
    places -= places.mean(axis=0)
    places = places @ np.linalg.svd(places, full_matrices=False)[2].T
    return places * np.where(places[0] > 0, [-1, 1], [1, -1])


def _in_inches(places: Floats, radius: float) -> Floats:
    """As large as the usual width allows, or larger if the arrows would be too short."""
    if len(places) == 1:
        return places * 0.0
    nearest = pdist(places).min()
    span = np.ptp(places, axis=0).max()
    fitting = (WIDTH - 2 * radius - 1.6) / span
    least, most = ((2 * radius + length) / nearest for length in (_SHORTEST_ARROW, _LONGEST_ARROW))
    return places * min(float(np.clip(fitting, least, most)), _LARGEST_SIDE / span)
