"""The optimal value of every belief between two states, by Cheng's linear support (1988).

A solution is near the optimum only where its start leads. The optimal value is convex, so the best
of some alpha vectors errs most at its corners, and solving from each corner in turn finds the rest.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from sterling.arrays import Floats, Integers

_POINTS = 1_001
_MOST_SOLVES = 40
_INVISIBLE = 0.002
"""These limits are ours. The last is a share of the curve's height."""


class Plans(NamedTuple):
    """What solving from one belief gives. All values are rewards."""

    vectors: Floats
    """Each alpha vector's values at the two ends of the segment, in two rows."""
    actions: Integers
    upper_bound: float
    """On the optimal value of that belief."""


class Segment(NamedTuple):
    """The plans of all the solves."""

    vectors: Floats
    actions: Integers
    beliefs: Floats
    upper_bounds: Floats
    """On the optimal value of each of `beliefs`."""


def solve_segment(solve_from: Callable[[float], Plans]) -> Segment:
    """`solve_from` takes a belief as its place along the segment, from 0 to 1."""
    beliefs = np.linspace(0, 1, _POINTS)
    solved = {point: solve_from(beliefs[point]) for point in (0, _POINTS - 1)}
    while True:
        vectors = np.hstack([plans.vectors for plans in solved.values()])
        lower = (np.column_stack([1 - beliefs, beliefs]) @ vectors).max(axis=1)
        points = sorted(solved)
        bounds = [solved[point].upper_bound for point in points]
        upper = np.interp(beliefs, beliefs[points], bounds)  # A chord lies above a convex curve.
        # More solves cannot close the gap that those on each side have left.
        left_open = np.interp(beliefs, beliefs[points], (upper - lower)[points])
        gain = upper - lower - left_open
        if gain.max() <= _INVISIBLE * (np.ptp(lower) or 1) or len(solved) == _MOST_SOLVES:
            actions = np.concatenate([plans.actions for plans in solved.values()])
            return Segment(vectors, actions, beliefs, upper)
        corner = int(gain.argmax())
        solved[corner] = solve_from(beliefs[corner])
