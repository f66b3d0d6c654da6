"""The dichotomic search for the corners of a frontier (Cohon et al. 1979; Aneja and Nair 1979).

Two neighbors are equally good under some weights. The best policy for those weights is a corner
between them, or shows that there is none.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from sterling.analysis.frontier.dominance import corners_of, normal
from sterling.arrays import Flags, Floats
from sterling.solvers.solving import Unbounded
from sterling.solvers.weighted import Column, Subproblem

_RESOLUTION = 1e-10
"""Totals that differ by less than this share of their size are not told apart. It is ours."""


class Corner(NamedTuple):
    column: Column
    is_visited: Flags
    point: Floats
    weights: Floats
    upper_bound: float
    """No policy has more than this of `weights @ point`."""


@dataclass(eq=False)
class _Edge:
    """The stretch between two neighbors, above which there may be further corners."""

    left: Corner
    right: Corner
    is_open: bool = True

    def __post_init__(self) -> None:
        self.weights = np.maximum(normal(self.left.point, self.right.point), 0.0)
        self.value = float(self.weights @ self.left.point)
        self.sizes = np.abs([self.left.point, self.right.point]).max(axis=0)
        ends = np.array([self.left.weights, self.right.weights])
        # The bounds that hold under each neighbor's weights combine to one under the edge's own.
        units = _sizes(ends, np.ones(2))
        factors = np.maximum(np.linalg.lstsq((ends / units).T, self.weights / units)[0], 0.0)
        self.upper_bound = float(factors @ [self.left.upper_bound, self.right.upper_bound])

    @property
    def excess(self) -> float:
        """The most by which a policy can beat the edge, under its weights."""
        return max(self.upper_bound - self.value, 0.0)


def _gaps(edges: list[_Edge], sizes: Floats) -> Floats:
    """The most by which a policy can beat each edge in both measures, as a share of `sizes`."""
    scales = (np.array([edge.weights for edge in edges]) * sizes).sum(axis=1)
    return np.array([edge.excess for edge in edges]) / np.where(scales == 0, np.inf, scales)


class Corners(NamedTuple):
    corners: list[Corner]
    """From the best in the first measure to the best in the second."""
    relative_bound: float
    is_complete: bool


def find_corners(
    subproblem: Subproblem, signs: Floats, most: int, report: Callable[[float | None, str], None]
) -> Corners:
    """Up to so many corners. The stretch that may hide the most is searched first."""

    def best_for(weights: Floats, sizes: Floats) -> Corner:
        weights = weights / (weights @ sizes)
        column, upper_bound = subproblem.respond(signs * weights, _RESOLUTION / 4, 0.0)
        if column.is_ray:
            raise Unbounded(
                "A cycle gains in one of the measures each time that it is repeated, so the "
                "frontier has no end. Give a discount below 1, a horizon, or criterion='average'."
            )
        is_visited = np.any(column.visits, axis=0)
        lean = replace(column, visits=())
        return Corner(lean, is_visited, signs * column.totals, weights, upper_bound)

    typical = subproblem.typical_amounts()
    found = [best_for(weights, typical) for weights in np.eye(2)]
    edges = [_Edge(found[0], found[1])]
    least = np.minimum(_sizes(np.array([[found[0].point[0], found[1].point[1]]]), typical), typical)

    while True:
        points = np.array([corner.point for corner in found])
        kept = corners_of(points, _RESOLUTION / 2 * np.maximum(np.abs(points), least))
        sizes = _sizes(points[kept], typical)
        least = np.minimum(sizes, typical)
        spans = np.ptp(points[kept], axis=0) if len(kept) > 1 else sizes
        # A prohibitive amount at one end of the frontier must not blur the other.
        own_sizes = np.maximum([edge.sizes for edge in edges], least)
        is_open = (_gaps(edges, own_sizes) > _RESOLUTION) & [edge.is_open for edge in edges]
        gaps = _gaps(edges, spans)
        if not is_open.any() or len(kept) >= most:
            return Corners([found[place] for place in kept], float(gaps.max()), not is_open.any())
        report(None, f"{len(kept):,} policies")
        widest = int(np.where(is_open, gaps, -np.inf).argmax())
        edge = edges[widest]
        corner = best_for(edge.weights, own_sizes[widest])
        if corner.weights @ (corner.point - edge.left.point) > _RESOLUTION:
            found.append(corner)
            edges.remove(edge)
            edges += [_Edge(edge.left, corner), _Edge(corner, edge.right)]
        else:
            edge.is_open = False
            edge.upper_bound = corner.upper_bound * float(edge.weights @ own_sizes[widest])


def _sizes(points: Floats, otherwise: Floats) -> Floats:
    sizes = np.abs(points).max(axis=0)
    return np.where(sizes > 0, sizes, otherwise)
