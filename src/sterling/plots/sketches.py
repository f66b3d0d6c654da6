"""Where the arrows and the labels of a transition diagram go, given its states' places.

Lengths are in inches. They are ours, and only affect the look.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.bezier import BezierSegment
from matplotlib.path import Path

from sterling.arrays import Floats

CHARACTER_WIDTH = 0.098
LINE_HEIGHT = 0.2
EXIT_SIZE = 0.2
_LOOP_LENGTH = 0.6
_EXIT_LENGTH = 0.6
_GAP = 0.04

_BEND = 0.22
"""How far the control point of a bent arrow is off the straight line, as a share of its length."""

_ANGLES = np.radians(np.arange(0, 360, 15))
"""Those at which a loop or an exit may leave its state."""

_LABEL_STOPS = (0.5, 0.4, 0.6, 0.3, 0.7)
"""How far along its arrow a label may be, from the best to the worst."""

_SAMPLES = np.linspace(0, 1, 21)
_CURVES = {2: Path.LINETO, 3: Path.CURVE3, 4: Path.CURVE4}


class Arrow(NamedTuple):
    """All the transitions from one state to another. With no `target`, the episode ends."""

    source: int
    target: int | None
    label: str
    takers: Sequence[int] = ()
    """The positions of the policies that can take it, among those that are shown."""


class Sketch:
    """The geometry of a diagram.

    Attributes
    ----------
    paths : list of Path
        The curve of each arrow.
    labels : array
        The center of each arrow's label.
    exits : array
        The center of each square that ends an episode.
    is_crowded : bool
        Whether some label lies on another, on a state, on another arrow, or on most of its own.
    """

    def __init__(self, places: Floats, radius: float, arrows: Sequence[Arrow]) -> None:
        self.places = places
        self._radius = radius
        self._links = {
            (arrow.source, arrow.target)
            for arrow in arrows
            if arrow.target is not None and arrow.target != arrow.source
        }
        self._taken_angles: list[list[float]] = [[] for _ in places]
        for source, target in self._links:
            across, up = places[target] - places[source]
            self._taken_angles[source].append(math.atan2(up, across))
            self._taken_angles[target].append(math.atan2(-up, -across))

        controls = [self._control_points(arrow) for arrow in arrows]
        self.paths = [
            Path(points, [Path.MOVETO, *[_CURVES[len(points)]] * (len(points) - 1)])
            for points in controls
        ]
        exits = [
            points[1] + 0.6 * EXIT_SIZE * _unit(points[1] - points[0])
            for points, arrow in zip(controls, arrows, strict=True)
            if arrow.target is None
        ]
        self.exits = np.reshape(exits, (-1, 2))

        self._curves = [BezierSegment(points) for points in controls]
        self._points = np.reshape(
            [curve(_SAMPLES) for curve in self._curves], (-1, len(_SAMPLES), 2)
        )
        self._boxes = [_box(place, np.full(2, 0.85 * radius)) for place in places]
        self._boxes += [_box(place, np.full(2, EXIT_SIZE / 2)) for place in self.exits]
        self.is_crowded = False
        self.labels = np.zeros((len(arrows), 2))
        for index in sorted(range(len(arrows)), key=lambda index: -len(arrows[index].label)):
            self.labels[index] = self._place_label(index, arrows[index].label)

    def extent(self) -> Floats:
        """The lower left and the upper right corner of everything."""
        circles = [self.places - self._radius, self.places + self._radius]
        corners = np.concatenate([*circles, *self._boxes, *self._points])
        return np.array([corners.min(axis=0) - _GAP, corners.max(axis=0) + _GAP])

    def _control_points(self, arrow: Arrow) -> Floats:
        start, radius = self.places[arrow.source], self._radius
        if arrow.target is None:
            outward = self._free_side(arrow.source, preferred=-math.pi / 2)
            return start + np.outer([radius, radius + _EXIT_LENGTH], outward)
        if arrow.target == arrow.source:
            outward = self._free_side(arrow.source, preferred=math.pi / 2)
            left, right = _turned(outward, 0.45), _turned(outward, -0.45)
            reach = radius + _LOOP_LENGTH
            return start + np.array([radius * left, reach * left, reach * right, radius * right])
        stop = self.places[arrow.target]
        bend = _BEND * ((arrow.target, arrow.source) in self._links)
        bend += 1.6 * _BEND * self._is_blocked(start, stop)
        control = (start + stop) / 2 + bend * _turned(stop - start, math.pi / 2)
        tail = start + radius * _unit(control - start)
        head = stop + radius * _unit(control - stop)
        return np.array([tail, control, head])

    def _is_blocked(self, start: Floats, stop: Floats) -> bool:
        """Whether a straight arrow would cross another state."""
        direction = _unit(stop - start)
        along = (self.places - start) @ direction
        aside = (self.places - start) @ _turned(direction, math.pi / 2)
        is_between = (along > self._radius) & (along < math.dist(start, stop) - self._radius)
        return bool((is_between & (np.abs(aside) < self._radius)).any())

    def _free_side(self, state: int, preferred: float) -> Floats:
        """The direction that is farthest from the state's other arrows, which is then taken."""
        taken = np.array(self._taken_angles[state])
        crowding = np.cos(_ANGLES[:, None] - taken).max(axis=1, initial=-1)
        angle = _ANGLES[np.argmin(crowding - 0.05 * np.cos(_ANGLES - preferred))]
        self._taken_angles[state].append(angle)
        return np.array([math.cos(angle), math.sin(angle)])

    def _place_label(self, index: int, text: str) -> Floats:
        """The first spot by the arrow that covers no box, and as few other arrows as can be."""
        lines = text.splitlines()
        if not lines:
            return self._curves[index](0.5)
        half = np.array([CHARACTER_WIDTH * max(map(len, lines)), LINE_HEIGHT * len(lines)]) / 2
        boxes = np.array(self._boxes)
        points = np.delete(self._points, index, axis=0).reshape(-1, 2)

        def cost(center: Floats) -> tuple[float, int]:
            low, high = _box(center, half)
            shared = np.minimum(high, boxes[:, 1]) - np.maximum(low, boxes[:, 0])
            covered = float(shared.clip(0).prod(axis=1).sum())
            return round(covered, 2), int(((low < points) & (points < high)).all(axis=1).sum())

        center = min(_spots(self._curves[index], half), key=cost)
        low, high = box = _box(center, half)
        hidden = ((low < self._points[index]) & (self._points[index] < high)).all(axis=1).mean()
        self.is_crowded |= cost(center) > (0, 0) or bool(hidden > 0.5)
        self._boxes.append(box)
        return center


def _spots(curve: BezierSegment, half: Floats) -> Iterator[Floats]:
    """Centers for a label whose size is twice `half`: on each side of a curve, and then on it."""
    for side in (1, -1, 0):
        for stop in _LABEL_STOPS:
            normal = _turned(_unit(curve(stop + 0.01) - curve(stop - 0.01)), math.pi / 2)
            yield curve(stop) + side * normal * (np.abs(normal) @ half + _GAP)


def _box(center: Floats, half: Floats) -> Floats:
    return np.array([center - half, center + half])


def _unit(vector: Floats) -> Floats:
    return vector / np.linalg.norm(vector)


def _turned(vector: Floats, angle: float) -> Floats:
    cosine, sine = math.cos(angle), math.sin(angle)
    return np.array([[cosine, -sine], [sine, cosine]]) @ vector
