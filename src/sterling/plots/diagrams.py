"""The transition diagram of a small model: a circle for each state, and arrows between them.

The axes are measured in inches. The sizes are ours, and only affect the look.
"""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib import rcParams
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Circle, FancyArrowPatch, Rectangle
from matplotlib.path import Path
from scipy.sparse import csgraph
from scipy.spatial.distance import pdist

from sterling.arrays import Floats
from sterling.plots.canvas import BLUE, GRAY, ORANGE, WIDTH, new_figure

_CHARACTER_WIDTH = 0.095
_LINE_HEIGHT = 0.19
_SHORTEST_ARROW = 0.62
_LONGEST_ARROW = 1.6
_LOOP_LENGTH = 0.45
_EXIT_LENGTH = 0.75
_EXIT_SIZE = 0.2
_LARGEST_SIDE = 22.0

_BEND = 0.22
"""How far the arrows there and back part, as a share of their length."""

_ANGLES = np.radians(np.arange(0, 360, 15))
"""Those at which a loop or an exit may leave its state."""


class Node(NamedTuple):
    lines: Sequence[str]
    """The state's name, and what is written under it."""
    is_start: bool
    is_terminal: bool


class Arrow(NamedTuple):
    """All the transitions from one state to another. With no `target`, the episode ends."""

    source: int
    target: int | None
    label: str
    is_taken: bool = False
    """Whether a policy that is shown can take it."""


def diagram(
    title: str, note: str, nodes: Sequence[Node], arrows: Sequence[Arrow], places: Floats | None
) -> Figure:
    """`places` has the x and y of each node, in any unit. By default they are worked out."""
    longest = max(len(line) for node in nodes for line in node.lines)
    most_lines = max(len(node.lines) for node in nodes)
    radius = max(0.22, math.hypot(_CHARACTER_WIDTH * longest, 0.8 * _LINE_HEIGHT * most_lines) / 2)
    links = {
        (arrow.source, arrow.target) for arrow in arrows if arrow.target not in (None, arrow.source)
    }
    places = _in_inches(_layout(nodes, links) if places is None else places, radius)

    figure, axes = new_figure(title)
    drawing = _Drawing(axes, places, radius, links)
    for place, node in zip(places, nodes, strict=True):
        drawing.state(place, node)
    for arrow in sorted(arrows, key=lambda arrow: arrow.target is not None):
        if arrow.target is None:
            drawing.exit(arrow)
        elif arrow.target == arrow.source:
            drawing.loop(arrow)
        else:
            drawing.link(arrow, arrow.target)

    corners = np.array(drawing.corners)
    (left, bottom), (right, top) = corners.min(axis=0) - 0.05, corners.max(axis=0) + 0.05
    axes.set(xlim=(left, right), ylim=(bottom, top), aspect="equal")
    axes.set_axis_off()
    width = max(right - left + 0.1, 0.85 * WIDTH)
    note_lines = math.ceil(len(note) * _CHARACTER_WIDTH / width)
    figure.set_size_inches(width, top - bottom + 0.6 + _LINE_HEIGHT * note_lines)
    figure.supxlabel(note, size="small", wrap=True)
    return figure


def _layout(nodes: Sequence[Node], links: set[tuple[int, int | None]]) -> Floats:
    """Places whose distances match the numbers of steps between the states (Kamada and Kawai)."""
    from sklearn.manifold import smacof

    count = len(nodes)
    if count == 1:
        return np.zeros((1, 2))
    is_linked = np.zeros((count, count))
    for source, target in links:
        is_linked[source, target] = 1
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
    fitting = (WIDTH - 2 * radius - 1.2) / span
    least, most = ((2 * radius + length) / nearest for length in (_SHORTEST_ARROW, _LONGEST_ARROW))
    return places * min(float(np.clip(fitting, least, most)), _LARGEST_SIDE / span)


class _Drawing:
    """A diagram under way. It knows how far it extends, and which sides of each state are taken."""

    def __init__(
        self, axes: Axes, places: Floats, radius: float, links: set[tuple[int, int | None]]
    ) -> None:
        self.corners: list[Floats] = []
        self._axes = axes
        self._places = places
        self._radius = radius
        self._links = links
        self._taken: Mapping[int, list[float]] = {state: [] for state in range(len(places))}
        for source, target in links:
            assert target is not None
            across, up = places[target] - places[source]
            self._taken[source].append(math.atan2(up, across))
            self._taken[target].append(math.atan2(-up, -across))

    def state(self, place: Floats, node: Node) -> None:
        radius = self._radius
        x, y = place
        shape: Circle | Rectangle = Circle((x, y), radius)
        if node.is_terminal:
            shape = Rectangle((x - 0.85 * radius, y - 0.85 * radius), 1.7 * radius, 1.7 * radius)
        color = ORANGE if node.is_start else rcParams["text.color"]
        shape.set(fill=False, edgecolor=color, linewidth=2.5 if node.is_start else 1.2)
        self._axes.add_patch(shape)
        self._axes.text(x, y, "\n".join(node.lines), ha="center", va="center", size=11)
        self.corners += [place - radius, place + radius]

    def link(self, arrow: Arrow, target: int) -> None:
        start, stop = self._places[[arrow.source, target]]
        normal = _turned(stop - start, math.pi / 2)
        is_bent = (target, arrow.source) in self._links or self._is_blocked(start, stop)
        control = (start + stop) / 2 + _BEND * is_bent * 1.6 * normal
        tail = start + self._radius * _unit(control - start)
        head = stop + self._radius * _unit(control - stop)
        self._arrow(arrow, Path([tail, control, head], [Path.MOVETO, Path.CURVE3, Path.CURVE3]))
        middle = (tail + 2 * control + head) / 4
        is_level = abs(_unit(normal)[1]) > 0.9
        self._label(arrow, middle, _unit(normal) if is_bent or is_level else None)

    def loop(self, arrow: Arrow) -> None:
        place = self._places[arrow.source]
        outward = self._free_side(arrow.source, preferred=math.pi / 2)
        sides = [_turned(outward, turn) for turn in (0.5, -0.5)]
        reach = self._radius + 1.5 * _LOOP_LENGTH
        points = [
            place + self._radius * sides[0],
            *(place + reach * side for side in sides),
            place + self._radius * sides[1],
        ]
        self._arrow(arrow, Path(points, [Path.MOVETO, *[Path.CURVE4] * 3]))
        tip = np.array([1, 3, 3, 1]) @ points / 8
        self._label(arrow, tip, outward)

    def exit(self, arrow: Arrow) -> None:
        place = self._places[arrow.source]
        outward = self._free_side(arrow.source, preferred=-math.pi / 2)
        tail = place + self._radius * outward
        head = tail + _EXIT_LENGTH * outward
        self._arrow(arrow, Path([tail, head]))
        corner = head + 0.6 * _EXIT_SIZE * outward - _EXIT_SIZE / 2
        self._axes.add_patch(Rectangle(tuple(corner), _EXIT_SIZE, _EXIT_SIZE, color=GRAY))
        self.corners += [corner, corner + _EXIT_SIZE]
        is_level = abs(outward[0]) > 0.9
        self._label(arrow, (tail + head) / 2, np.array([0, 1.0] if is_level else [1.0, 0]))

    def _is_blocked(self, start: Floats, stop: Floats) -> bool:
        """Whether a straight arrow would cross another state."""
        direction = _unit(stop - start)
        along = (self._places - start) @ direction
        aside = (self._places - start) @ _turned(direction, math.pi / 2)
        is_between = (along > self._radius) & (along < math.dist(start, stop) - self._radius)
        return bool((is_between & (np.abs(aside) < self._radius)).any())

    def _free_side(self, state: int, preferred: float) -> Floats:
        """The direction that is farthest from the state's other arrows, which is then taken."""
        taken = np.array(self._taken[state])
        crowding = np.cos(_ANGLES[:, None] - taken).max(axis=1, initial=-1)
        angle = _ANGLES[np.argmin(crowding - 0.05 * np.cos(_ANGLES - preferred))]
        self._taken[state].append(angle)
        return np.array([math.cos(angle), math.sin(angle)])

    def _arrow(self, arrow: Arrow, path: Path) -> None:
        patch = FancyArrowPatch(path=path, arrowstyle="-|>", mutation_scale=14)
        patch.set(color=BLUE if arrow.is_taken else GRAY, linewidth=3 if arrow.is_taken else 1.3)
        self._axes.add_patch(patch)

    def _label(self, arrow: Arrow, point: Floats, side: Floats | None) -> None:
        """Write an arrow's label on one `side` of a point or, with no side, over it."""
        lines = arrow.label.splitlines() or [""]
        half = np.array([0.9 * _CHARACTER_WIDTH * max(map(len, lines)), _LINE_HEIGHT * len(lines)]) / 2
        if side is not None:
            point = point + side * (np.abs(side) @ half + 0.04)
        paper = {"facecolor": rcParams["axes.facecolor"], "linewidth": 0, "pad": 1}
        x, y = point
        self._axes.text(x, y, arrow.label, ha="center", va="center", size=11, bbox=paper)
        self.corners += [point - half, point + half]


def _unit(vector: Floats) -> Floats:
    return vector / np.linalg.norm(vector)


def _turned(vector: Floats, angle: float) -> Floats:
    cosine, sine = math.cos(angle), math.sin(angle)
    return np.array([[cosine, -sine], [sine, cosine]]) @ vector
