"""One-way analysis: each parameter moves over its range, while the others stay at the base case."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sterling.analysis.sensitivity.choice import Choice
from sterling.analysis.sensitivity.parameters import Parameter, Parameters, Scenario, as_argument
from sterling.arrays import Array, Floats

_POINTS = 9
_REFINEMENTS = 4
"""A range is scanned at so many points, and so is each gap in which the best policy changes, so
many times over. That finds a switch to within 1 part in 65,000 of the range."""


class Switch(NamedTuple):
    """A value of one parameter at which the best policy changes, with the others at the base case.

    Attributes
    ----------
    parameter : str
        The parameter, or an entry of one, such as "row[2]".
    value : float
        Where the best policy changes. For whole numbers, it lies halfway between two of them.
    below, above : str
        The best policy on each side.
    """

    parameter: str
    value: float
    below: str
    above: str


@dataclass(frozen=True)
class Axis:
    """One number that can be moved: a parameter, or an entry of one."""

    heading: str
    parameter: Parameter
    index: tuple[int, ...]
    is_probability: bool
    """Whether its row sums to 1 in every draw. The rest of the row then moves in proportion."""

    def points(self, low: float, high: float) -> Array:
        points = np.linspace(low, high, _POINTS)
        return np.unique(np.round(points).astype(np.int64)) if self.parameter.is_whole else points

    def scenario(self, base: Scenario, point: float) -> Scenario:
        value = self.parameter.base.copy()
        if self.is_probability:
            value[self.index[:-1]] *= (1 - point) / (1 - value[self.index])
        value[self.index] = point
        return base | {self.parameter.name: as_argument(value)}


class Sweep(NamedTuple):
    """The policies along one axis."""

    heading: str
    base: float
    points: Array
    choice: Choice


class OneWay(NamedTuple):
    sweeps: list[Sweep]
    switches: list[Switch]


class _Gap(NamedTuple):
    """Two points on an axis, between which the best policy changes."""

    axis: Axis
    low: float
    high: float
    below: int
    above: int


def one_way_analysis(
    parameters: Parameters, names: list[str], evaluate: Callable[[list[Scenario]], Choice]
) -> OneWay:
    """Sweep every axis, and find where the best of the policies with these `names` changes."""
    base = parameters.base_case()

    def scanned(lines: list[tuple[Axis, Array]]) -> Iterator[tuple[Axis, Array, Choice]]:
        """All the lines are evaluated together."""
        found = evaluate([axis.scenario(base, point) for axis, points in lines for point in points])
        stop = 0
        for axis, points in lines:
            stop += len(points)
            yield axis, points, found.among(slice(stop - len(points), stop))

    sweeps = []
    gaps: list[_Gap] = []
    for axis, points, choice in scanned(list(_ranges(parameters))):
        sweeps.append(Sweep(axis.heading, axis.parameter.base[axis.index].item(), points, choice))
        gaps += _gaps(axis, points, _best_along(choice))
    for _ in range(_REFINEMENTS):
        lines = [(gap.axis, gap.axis.points(gap.low, gap.high)[1:-1]) for gap in gaps]
        scans = zip(gaps, scanned(lines), strict=True)
        gaps = [part for gap, (_, points, choice) in scans for part in _within(gap, points, choice)]
    switches = [
        Switch(gap.axis.heading, (gap.low + gap.high) / 2, names[gap.below], names[gap.above])
        for gap in gaps
    ]
    return OneWay(sweeps, switches)


def _ranges(parameters: Parameters) -> Iterator[tuple[Axis, Array]]:
    for parameter in parameters.uncertain:
        is_probability = _holds_probabilities(parameter.draws)
        for heading, index in parameter.entries().items():
            low, high = parameter.low[index], parameter.high[index]
            if low < high:
                axis = Axis(heading, parameter, index, is_probability)
                yield (
                    axis,
                    np.union1d(axis.points(low, high), np.clip(parameter.base[index], low, high)),
                )


def _holds_probabilities(draws: Floats) -> bool:
    return bool(
        draws.ndim > 1 and draws.min() >= 0 and np.allclose(draws.sum(axis=-1), 1, atol=1e-3)
    )


def _best_along(choice: Choice, first: int | None = None) -> list[int]:
    """The best policy at each point. Of several, it is that of the point before."""
    if first is None:
        # Of those that tie at the first point, this one stays among the best for longest.
        first = int(np.cumprod(choice.is_best, axis=0).sum(axis=0).argmax())
    best = [first]
    for is_best in choice.is_best:
        best.append(best[-1] if is_best[best[-1]] else int(is_best.argmax()))
    return best[1:]


def _gaps(axis: Axis, points: Array, best: list[int]) -> list[_Gap]:
    return [
        _Gap(axis, float(points[i]), float(points[i + 1]), best[i], best[i + 1])
        for i in np.flatnonzero(np.diff(best)).tolist()
    ]


def _within(gap: _Gap, points: Array, choice: Choice) -> list[_Gap]:
    """The narrower gaps in a gap. Keeping only the outer two bounds the work on a noisy model."""
    best = [gap.below, *_best_along(choice, gap.below), gap.above]
    found = _gaps(gap.axis, np.array([gap.low, *points, gap.high]), best)
    return found if len(found) <= 2 else [found[0], found[-1]]
