"""Which of some points are efficient."""

from typing import NamedTuple

import numpy as np

from sterling.arrays import Flags, Floats, Integers

EFFICIENT = "efficient"
DOMINATED = "dominated"
EXTENDEDLY_DOMINATED = "extendedly dominated"


class Ranking(NamedTuple):
    order: list[int]
    """All the points, from the best in the first measure to the worst."""
    corners: list[int]
    """The corners of the efficient frontier, in that order."""
    status: list[str]
    """That of each point. One that repeats a corner, or lies between two, is efficient too."""


class _Point(NamedTuple):
    """A point in Python's own floats, which are quicker than arrays of two."""

    x: float
    y: float
    x_margin: float
    y_margin: float


def ranked(points: Floats, margins: Floats) -> Ranking:
    """Each point may be off by its row of `margins`, and differences within those count as none.

    A point is dominated if another is better in one measure and as good in the other, and
    extendedly dominated if only a mix of two others is.
    """
    order = _order(points)
    status = [DOMINATED if one else EFFICIENT for one in _dominated(points, margins)]
    corners = corners_of(points, margins)
    rows = _rows(points, margins)
    leads = np.searchsorted(-points[corners, 0], -points[:, 0])
    for place, before in enumerate(leads.tolist()):
        if status[place] == EFFICIENT and 0 < before < len(corners):
            height = _height(rows[corners[before - 1]], rows[place], rows[corners[before]])
            if height < -1:
                status[place] = EXTENDEDLY_DOMINATED
    return Ranking(order.tolist(), corners, status)


def corners_of(points: Floats, margins: Floats) -> list[int]:
    """The corners of the efficient frontier, by Andrew's (1979) monotone chain."""
    order = _order(points)
    rows = _rows(points, margins)
    corners: list[int] = []
    for place in order[~_dominated(points, margins)[order]].tolist():
        row = rows[place]
        if corners and _repeats(row, rows[corners[-1]]):
            continue
        while len(corners) > 1 and _height(rows[corners[-2]], rows[corners[-1]], row) <= 1:
            corners.pop()
        corners.append(place)
    return corners


def normal(left: Floats, right: Floats) -> Floats:
    """Weights under which two points are equally good. The left leads in the first measure."""
    return np.array([right[1] - left[1], left[0] - right[0]])


def _order(points: Floats) -> Integers:
    return np.lexsort((-points[:, 1], -points[:, 0]))


def _rows(points: Floats, margins: Floats) -> list[_Point]:
    return list(map(_Point._make, np.hstack([points, margins]).tolist()))


def _dominated(points: Floats, margins: Floats) -> Flags:
    """Whether another point is surely better in one measure, and may be as good in the other."""
    low, high = points - margins, points + margins
    dominated = np.zeros(len(points), bool)
    for one, other in [(0, 1), (1, 0)]:
        order = np.argsort(-low[:, one])
        surely_better = np.searchsorted(-low[order, one], -high[:, one])
        best_of_first = np.fmax.accumulate(np.append(np.nan, high[order, other]))
        dominated |= best_of_first[surely_better] >= low[:, other]
    return dominated


def _repeats(one: _Point, other: _Point) -> bool:
    same_x = abs(one.x - other.x) <= one.x_margin + other.x_margin
    return same_x and abs(one.y - other.y) <= one.y_margin + other.y_margin


def _height(left: _Point, middle: _Point, right: _Point) -> float:
    """How far the middle point is above the line through the other two, in margins.

    Each point's margin counts in proportion to the distance between the other two.
    """
    doubt = 0.0
    for point, one, other in [(left, middle, right), (middle, left, right), (right, left, middle)]:
        doubt += abs(one.y - other.y) * point.x_margin + abs(one.x - other.x) * point.y_margin
    height = (right.y - left.y) * (middle.x - left.x) + (left.x - right.x) * (middle.y - left.y)
    return height / max(doubt, 1e-300)
