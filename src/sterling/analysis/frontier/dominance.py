"""Which of some points are efficient."""

from typing import NamedTuple

import numpy as np

from sterling.arrays import Floats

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


def ranked(points: Floats, margins: Floats) -> Ranking:
    """Differences within `margins`, of which each measure has one, count as none.

    A point is dominated if another is better in one measure and as good in the other, and
    extendedly dominated if only a mix of two others is.
    """
    order = np.lexsort((-points[:, 1], -points[:, 0])).tolist()
    status = []
    for point in points:
        leads = points - point
        beats = (leads >= -margins).all(axis=1) & (leads > margins).any(axis=1)
        status.append(DOMINATED if beats.any() else EFFICIENT)

    corners: list[int] = []
    for place in order:
        repeats = corners and (np.abs(points[place] - points[corners[-1]]) <= margins).all()
        if status[place] == DOMINATED or repeats:
            continue
        while len(corners) > 1 and _height(points[[*corners[-2:], place]], margins) <= 1:
            corners.pop()
        corners.append(place)

    for place in order:
        before = [one for one in corners if points[one, 0] > points[place, 0]]
        if status[place] == EFFICIENT and 0 < len(before) < len(corners):
            between = before[-1], place, corners[len(before)]
            if _height(points[list(between)], margins) < -1:
                status[place] = EXTENDEDLY_DOMINATED
    return Ranking(order, corners, status)


def normal(left: Floats, right: Floats) -> Floats:
    """Weights under which two points are equally good. The left leads in the first measure."""
    return np.array([right[1] - left[1], left[0] - right[0]])


def _height(three: Floats, margins: Floats) -> float:
    """How far the middle point is above the line through the other two, in margins."""
    left, middle, right = three
    weights = normal(left, right)
    return float(weights @ (middle - left)) / max(float(np.abs(weights) @ margins), 1e-300)
