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
    """Each point may be off by its row of `margins`, and differences within those count as none.

    A point is dominated if another is better in one measure and as good in the other, and
    extendedly dominated if only a mix of two others is.
    """
    order = np.lexsort((-points[:, 1], -points[:, 0])).tolist()
    status = []
    for point, margin in zip(points, margins, strict=True):
        leads = points - point
        doubts = margins + margin
        beats = (leads >= -doubts).all(axis=1) & (leads > doubts).any(axis=1)
        status.append(DOMINATED if beats.any() else EFFICIENT)

    corners: list[int] = []
    for place in order:
        if status[place] == DOMINATED or (
            corners and _repeats(points, margins, place, corners[-1])
        ):
            continue
        while len(corners) > 1 and _height(points, margins, [*corners[-2:], place]) <= 1:
            corners.pop()
        corners.append(place)

    for place in order:
        before = [one for one in corners if points[one, 0] > points[place, 0]]
        if status[place] == EFFICIENT and 0 < len(before) < len(corners):
            between = [before[-1], place, corners[len(before)]]
            if _height(points, margins, between) < -1:
                status[place] = EXTENDEDLY_DOMINATED
    return Ranking(order, corners, status)


def normal(left: Floats, right: Floats) -> Floats:
    """Weights under which two points are equally good. The left leads in the first measure."""
    return np.array([right[1] - left[1], left[0] - right[0]])


def _repeats(points: Floats, margins: Floats, one: int, other: int) -> bool:
    return bool((np.abs(points[one] - points[other]) <= margins[one] + margins[other]).all())


def _height(points: Floats, margins: Floats, three: list[int]) -> float:
    """How far the middle point is above the line through the other two, in margins.

    Each point's margin counts in proportion to the distance between the other two.
    """
    left, middle, right = points[three]
    opposite = np.array([normal(middle, right), normal(left, right), normal(left, middle)])
    doubt = float((np.abs(opposite) * margins[three]).sum())
    return float(opposite[1] @ (middle - left)) / max(doubt, 1e-300)
