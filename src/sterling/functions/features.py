"""The kinds of feature. Each scales a state's numbers from their bounds to 0..1, and clips them."""

import itertools
import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from sterling import checks
from sterling.arrays import Flags, Floats, Integers, frozen
from sterling.compiled import part
from sterling.errors import SterlingError
from sterling.functions.encoding import Coder

MOST_DENSE, MOST_POINTS = 100_000, 20_000_000
MOST_TILES = 2**20
"""Past this many, tiles share weights by hashing."""
_COUNTLESS = 10**18


@part
class Scaling(NamedTuple):
    low: Floats
    factor: Floats

    def unit(self, point: Floats, axis: int) -> float:
        return min(max((point[axis] - self.low[axis]) * self.factor[axis], 0.0), 1.0)


class Coding(NamedTuple):
    """A coder, and what has to be known about it before it runs."""

    coder: Coder
    size: int
    most_active: int
    norm: float
    """About the largest x·x."""
    binary: bool = False
    constant: Floats | None = None
    """Weights that give every state the value 1, if there are any."""


@dataclass(frozen=True)
class Features:
    """`low` and `high` are a number or one per dimension, and replace the space's own bounds."""

    low: Any = field(default=None, kw_only=True)
    high: Any = field(default=None, kw_only=True)

    def coding(self, scaling: Scaling) -> Coding:
        raise NotImplementedError

    def scaling(self, low: Floats, high: Floats) -> Scaling:
        low, high = bounds_from(self.low, self.high, low, high)
        unbounded = np.flatnonzero(~is_bounded(low, high))
        if len(unbounded):
            name = type(self).__name__
            raise SterlingError(
                f"{name} needs bounds, and dimensions {unbounded.tolist()} of the observations "
                f"have none. Give them, as in function=Linear({name}(low=[...], high=[...]))."
            )
        return Scaling(np.array(low, float), 1 / np.where(high > low, high - low, 1.0))


def is_bounded(low: Floats, high: Floats) -> Flags:
    """Whether each dimension has both bounds. Gymnasium writes "none" as the largest float32."""
    return np.maximum(np.abs(low), np.abs(high)) < 1e30


def bounds_from(low: Any, high: Any, own_low: Floats, own_high: Floats) -> tuple[Floats, Floats]:
    """The bounds that a user gave, or else the space's own."""
    low, high = (
        own if given is None else _per_dimension(name, given, len(own))
        for name, given, own in [("low", low, own_low), ("high", high, own_high)]
    )
    if (high < low).any():
        raise SterlingError(f"low must not be above high, as {low} is above {high}.")
    return low, high


def _per_dimension(name: str, given: Any, dimensions: int) -> Floats:
    values = checks.floats(name, given).ravel()
    if len(values) not in (1, dimensions):
        raise SterlingError(f"{name} needs one number, or {dimensions}, not {len(values)}.")
    return np.broadcast_to(values, dimensions)


def _counts(name: str, given: Any, dimensions: int) -> list[int]:
    return [checks.count(name, count) for count in _per_dimension(name, given, dimensions).tolist()]


def _check_size(features: Features, size: int, dimensions: int) -> None:
    name, advice = type(features).__name__, "Ask for fewer, or use Tiles."
    if size > MOST_DENSE:
        raise SterlingError(
            f"{name} would have {_written(size)} features that are all active, and the limit is "
            f"{MOST_DENSE:,}. {advice}"
        )
    what = f"{name} with {size:,} features in {dimensions:,} dimensions"
    checks.fits_in_memory(what, 16 * size * dimensions, advice)


def _product(counts: list[int]) -> int:
    """It stops at `_COUNTLESS`, because over many dimensions the exact one would take minutes."""
    product = 1
    for count in counts:
        product = min(product * count, _COUNTLESS)
    return product


def _written(count: int) -> str:
    return f"{count:,}" if count < _COUNTLESS else f"{_COUNTLESS:.0e} or more"


@part
class TileCoder(NamedTuple):
    scaling: Scaling
    tiles: Floats
    shifts: Floats
    """(tilings, dimensions), in tiles."""
    strides: Integers
    per_tiling: int
    hashed: bool

    def encode(self, point: Floats, indices: Integers, values: Floats) -> int:
        for tiling in range(len(self.shifts)):
            indices[tiling], values[tiling] = 0, 0.0
        for axis in range(len(point)):
            place = min(self.scaling.unit(point, axis), 1 - 1e-12) * self.tiles[axis]
            for tiling in range(len(self.shifts)):
                values[tiling] += int(place + self.shifts[tiling, axis]) * self.strides[axis]
        for tiling in range(len(self.shifts)):
            tile = int(values[tiling])
            tile = tile % self.per_tiling if self.hashed else tile
            indices[tiling], values[tiling] = tiling * self.per_tiling + tile, 1.0
        return len(self.shifts)


def _tiling(scaling: Scaling, tilings: int, tiles: list[int]) -> Coding:
    sides = [count + (tilings > 1) for count in tiles]
    hashed = tilings * _product(sides) > MOST_TILES
    per_tiling = MOST_TILES // tilings if hashed else math.prod(sides)
    strides = (
        np.random.default_rng(0).integers(per_tiling, size=len(sides)) | 1
        if hashed
        else np.cumprod([1, *sides[:0:-1]])[::-1].copy()
    )
    # Odd multiples keep the tilings from lining up along a diagonal (Miller and Glanz 1996).
    shifts = np.outer(np.arange(tilings), 2 * np.arange(len(tiles)) + 1) % tilings / tilings
    coder = TileCoder(scaling, np.array(tiles, float), shifts, strides, per_tiling, hashed)
    size = tilings * per_tiling
    return Coding(coder, size, tilings, tilings, True, np.full(size, 1 / tilings))


@dataclass(frozen=True)
class Tiles(Features):
    """`tilings` shifted grids, with `tiles` across each dimension. One tile of each is active."""

    tilings: int = 8
    tiles: Any = 8

    def coding(self, scaling: Scaling) -> Coding:
        tilings = checks.count("tilings", self.tilings)
        checks.number("tilings", tilings, 1, 1024)
        return _tiling(scaling, tilings, _counts("tiles", self.tiles, len(scaling.low)))


@dataclass(frozen=True)
class Aggregate(Features):
    """Each dimension in `groups` equal parts. The states of a group share one weight."""

    groups: Any = 10

    def coding(self, scaling: Scaling) -> Coding:
        return _tiling(scaling, 1, _counts("groups", self.groups, len(scaling.low)))


@part
class GridCoder(NamedTuple):
    scaling: Scaling
    counts: Integers

    def encode(self, point: Floats, indices: Integers, values: Floats) -> int:
        indices[0], values[0], corners = 0, 1.0, 1
        for axis in range(len(point)):
            place = self.scaling.unit(point, axis) * (self.counts[axis] - 1)
            cell = min(int(place), self.counts[axis] - 2)
            for i in range(corners):
                indices[i] = indices[i] * self.counts[axis] + cell
                indices[corners + i], values[corners + i] = (
                    indices[i] + 1,
                    values[i] * (place - cell),
                )
                values[i] *= 1 - (place - cell)
            corners *= 2
        return corners


@dataclass(frozen=True)
class Grid(Features):
    """Multilinear interpolation between `points` evenly spaced points along each dimension."""

    points: Any = 10

    def counts(self, dimensions: int) -> list[int]:
        counts = [checks.count("points", n, 2) for n in _counts("points", self.points, dimensions)]
        if _product(counts) > MOST_POINTS or dimensions > 12:
            raise SterlingError(
                f"A grid has at most {MOST_POINTS:,} points and 12 dimensions, and this would have "
                f"{_written(_product(counts))} in {dimensions}. Ask for fewer, or use a network."
            )
        return counts

    def coding(self, scaling: Scaling) -> Coding:
        size = math.prod(counts := self.counts(len(scaling.low)))
        coder = GridCoder(scaling, frozen(counts, np.int64))
        return Coding(coder, size, 2 ** len(counts), 1.0, False, np.ones(size))


_COSINE, _POWER, _BUMP = range(3)


@part
class DenseCoder(NamedTuple):
    """Feature i is made from the scaled point and row i of `terms`."""

    scaling: Scaling
    form: int
    terms: Floats
    sharpness: Floats
    scratch: Floats

    def encode(self, point: Floats, indices: Integers, values: Floats) -> int:
        for axis in range(len(point)):
            self.scratch[axis] = self.scaling.unit(point, axis)
        for i in range(len(self.terms)):
            indices[i], values[i] = i, self.feature(self.terms[i], self.scratch)
        return len(self.terms)

    def feature(self, term: Floats, unit: Floats) -> float:
        total = 1.0 if self.form == _POWER else 0.0
        for axis in range(len(unit)):
            if self.form == _COSINE:
                total += term[axis] * unit[axis]
            elif self.form == _BUMP:
                total += self.sharpness[axis] * (unit[axis] - term[axis]) ** 2
            else:
                for _ in range(int(term[axis])):
                    total *= 2 * unit[axis] - 1
        if self.form == _COSINE:
            return math.cos(math.pi * total)
        return math.exp(-total) if self.form == _BUMP else total


def _dense(scaling: Scaling, form: int, terms: Any, norm: float, sharpness: Any = 0.0) -> Coding:
    terms, empty = np.array(list(terms), float), np.zeros(len(scaling.low))
    coder = DenseCoder(scaling, form, terms, empty + sharpness, empty)
    constant = None if form == _BUMP else np.eye(1, len(terms))[0]
    return Coding(coder, len(terms), len(terms), norm, False, constant)


@dataclass(frozen=True)
class Fourier(Features):
    """cos(π c·s) for each vector c of integers from 0 to `order` (Konidaris et al. 2011)."""

    order: int = 3

    def coding(self, scaling: Scaling) -> Coding:
        terms, dimensions = range(checks.count("order", self.order, 0) + 1), len(scaling.low)
        _check_size(self, size := _product([len(terms)] * dimensions), dimensions)
        return _dense(scaling, _COSINE, itertools.product(terms, repeat=dimensions), size)


@dataclass(frozen=True)
class Polynomial(Features):
    """Every product of at most `degree` of the state's numbers, each scaled to -1..1."""

    degree: int = 2

    def coding(self, scaling: Scaling) -> Coding:
        degree, dimensions = checks.count("degree", self.degree, 0), len(scaling.low)
        _check_size(self, size := math.comb(dimensions + degree, degree), dimensions)
        # Stars and bars: the bars cut `degree` stars into a power for 1 and one for each number.
        places = degree + dimensions
        bars = itertools.combinations(range(places), dimensions)
        powers = [np.diff([*chosen, places]) - 1 for chosen in bars]
        return _dense(scaling, _POWER, reversed(powers), size)


@dataclass(frozen=True)
class RadialBasis(Features):
    """Gaussian bumps, `centers` across each dimension, whose σ is `width` times their spacing."""

    centers: Any = 8
    width: float = 0.7

    def coding(self, scaling: Scaling) -> Coding:
        counts = _counts("centers", self.centers, len(scaling.low))
        width = checks.number("width", self.width, 0, above=True)
        _check_size(self, _product(counts), len(counts))
        axes = [np.linspace(0, 1, count) if count > 1 else [0.5] for count in counts]
        sharpness = (np.maximum(np.subtract(counts, 1), 1) / width) ** 2 / 2
        norm = math.prod(min(count, 1 + math.sqrt(math.pi) * width) for count in counts)
        return _dense(scaling, _BUMP, itertools.product(*axes), norm, sharpness)
