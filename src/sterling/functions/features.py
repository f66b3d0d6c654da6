"""The kinds of feature. Each scales a state's numbers from their bounds to 0..1, and clips them."""

import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from sterling import checks
from sterling.arrays import Flags, Floats, frozen
from sterling.errors import SterlingError
from sterling.functions.coders import (
    COSINE,
    GAUSSIAN,
    MONOMIAL,
    DenseCoder,
    GridCoder,
    Scaling,
    TileCoder,
)
from sterling.functions.encoding import Coder

# These limits are ours.
MOST_DENSE_FEATURES = 100_000
MOST_GRID_POINTS = 20_000_000
MOST_GRID_DIMENSIONS = 12
MOST_TILINGS = 1_024
MOST_TILES = 2**20
"""Past this many, tiles share weights by hashing."""

_HUGE_COUNT = 10**18
_NO_BOUND = 1e30
"""Gymnasium writes a missing bound as infinity or as the largest float32."""


class Coding(NamedTuple):
    """A coder, and what has to be known about its features before it runs."""

    coder: Coder
    size: int
    """The number of features."""
    most_active: int
    norm: float
    """About the largest x·x."""
    binary: bool = False
    """Whether every feature is 0 or 1."""
    constant: Floats | None = None
    """Weights that give every state the value 1, if there are any."""


@dataclass(frozen=True)
class Features:
    """A kind of feature. `low` and `high` replace the bounds of the observation space."""

    low: ArrayLike | None = field(default=None, kw_only=True)
    high: ArrayLike | None = field(default=None, kw_only=True)

    def coding(self, scaling: Scaling) -> Coding:
        """The compiled features of the points that `scaling` maps to the unit cube."""
        raise NotImplementedError

    def scaling(self, low: Floats, high: Floats) -> Scaling:
        """The map to the unit cube, for a space whose own bounds are `low` and `high`."""
        low, high = bounds_from(self.low, self.high, low, high)
        unbounded = np.flatnonzero(~is_bounded(low, high))
        if len(unbounded):
            name = type(self).__name__
            raise SterlingError(
                f"{name} needs bounds, and dimensions {unbounded.tolist()} of the observations "
                f"have none. Give them, as in function=Linear({name}(low=[...], high=[...]))."
            )
        return Scaling(np.array(low, float), 1 / np.where(high > low, high - low, 1.0))


@dataclass(frozen=True)
class Tiles(Features):
    """Tile coding: several shifted grids, in each of which one tile is active.

    Past 2²⁰ tiles in all, tiles share weights by hashing.

    Parameters
    ----------
    tilings : int, default 8
        The number of grids.
    tiles : int or sequence of int, default 8
        The number of tiles across every dimension, or across each one.
    low, high : float or sequence of float, optional
        Bounds that replace those of the observation space.

    Examples
    --------
    >>> agent = sl.Sarsa(function=sl.Linear(sl.Tiles(tilings=16, tiles=[10, 6])))
    """

    tilings: int = 8
    tiles: int | Sequence[int] = 8

    def coding(self, scaling: Scaling) -> Coding:
        tilings = checks.count("tilings", self.tilings)
        checks.number("tilings", tilings, 1, MOST_TILINGS)
        return _tile_coding(scaling, tilings, _counts("tiles", self.tiles, len(scaling.low)))


@dataclass(frozen=True)
class Aggregate(Features):
    """State aggregation: one grid, in which the states of a group share a weight.

    Past 2²⁰ groups, groups share weights by hashing.

    Parameters
    ----------
    groups : int or sequence of int, default 10
        The number of equal parts of every dimension, or of each one.
    low, high : float or sequence of float, optional
        Bounds that replace those of the observation space.

    Examples
    --------
    >>> agent = sl.TD(function=sl.Linear(sl.Aggregate(10)))
    """

    groups: int | Sequence[int] = 10

    def coding(self, scaling: Scaling) -> Coding:
        return _tile_coding(scaling, 1, _counts("groups", self.groups, len(scaling.low)))


@dataclass(frozen=True)
class Grid(Features):
    """Multilinear interpolation between evenly spaced points.

    Parameters
    ----------
    points : int or sequence of int, default 10
        The number of points along every dimension, or along each one. It is at least 2.
    low, high : float or sequence of float, optional
        Bounds that replace those of the observation space.

    Examples
    --------
    >>> agent = sl.FittedQ(function=sl.Linear(sl.Grid(50)))
    """

    points: int | Sequence[int] = 10

    def counts(self, dimensions: int) -> list[int]:
        """The number of points along each dimension, for a space with so many `dimensions`."""
        counts = [checks.count("points", n, 2) for n in _counts("points", self.points, dimensions)]
        total = _capped_product(counts)
        if total > MOST_GRID_POINTS or dimensions > MOST_GRID_DIMENSIONS:
            raise SterlingError(
                f"A grid has at most {MOST_GRID_POINTS:,} points and {MOST_GRID_DIMENSIONS} "
                f"dimensions, and this would have {_format_count(total)} in {dimensions}. Ask for "
                "fewer, or use a network."
            )
        return counts

    def coding(self, scaling: Scaling) -> Coding:
        counts = self.counts(len(scaling.low))
        size = math.prod(counts)
        coder = GridCoder(scaling, frozen(counts, np.int64))
        return Coding(coder, size, most_active=2 ** len(counts), norm=1.0, constant=np.ones(size))


@dataclass(frozen=True)
class Fourier(Features):
    """The Fourier basis: cos(π c·s) for each vector c of small integers (Konidaris et al. 2011).

    Parameters
    ----------
    order : int, default 3
        The largest integer in c. There are (order + 1) ** dimensions features.
    low, high : float or sequence of float, optional
        Bounds that replace those of the observation space.

    Examples
    --------
    >>> agent = sl.Sarsa(function=sl.Linear(sl.Fourier(order=5)))
    """

    order: int = 3

    def coding(self, scaling: Scaling) -> Coding:
        frequencies = range(checks.count("order", self.order, 0) + 1)
        dimensions = len(scaling.low)
        size = _capped_product([len(frequencies)] * dimensions)
        _check_dense_size(self, size, dimensions)
        terms = itertools.product(frequencies, repeat=dimensions)
        return _dense_coding(scaling, COSINE, terms, norm=size)


@dataclass(frozen=True)
class Polynomial(Features):
    """The polynomial basis: products of the state's numbers, each scaled to -1..1.

    Parameters
    ----------
    degree : int, default 2
        The most factors in one product.
    low, high : float or sequence of float, optional
        Bounds that replace those of the observation space.

    Examples
    --------
    >>> agent = sl.LSTD(function=sl.Linear(sl.Polynomial(degree=3)))
    """

    degree: int = 2

    def coding(self, scaling: Scaling) -> Coding:
        degree = checks.count("degree", self.degree, 0)
        dimensions = len(scaling.low)
        size = math.comb(dimensions + degree, degree)
        _check_dense_size(self, size, dimensions)
        # Stars and bars: the bars cut `degree` stars into a power for 1 and one for each number.
        places = degree + dimensions
        bars = itertools.combinations(range(places), dimensions)
        powers = [np.diff([*chosen, places]) - 1 for chosen in bars]
        return _dense_coding(scaling, MONOMIAL, reversed(powers), norm=size)


@dataclass(frozen=True)
class RadialBasis(Features):
    """Gaussian radial basis functions (RBFs), with evenly spaced centers.

    Parameters
    ----------
    centers : int or sequence of int, default 8
        The number of centers along every dimension, or along each one.
    width : float, default 0.7
        σ, as a multiple of the distance between neighboring centers.
    low, high : float or sequence of float, optional
        Bounds that replace those of the observation space.

    Examples
    --------
    >>> agent = sl.LSPI(function=sl.Linear(sl.RadialBasis(centers=10)))
    """

    centers: int | Sequence[int] = 8
    width: float = 0.7

    def coding(self, scaling: Scaling) -> Coding:
        counts = _counts("centers", self.centers, len(scaling.low))
        width = checks.number("width", self.width, 0, above=True)
        _check_dense_size(self, _capped_product(counts), len(counts))
        axes = [np.linspace(0, 1, count) if count > 1 else [0.5] for count in counts]
        gaps = np.maximum(np.subtract(counts, 1), 1)
        sharpness = (gaps / width) ** 2 / 2
        norm = math.prod(min(count, 1 + math.sqrt(math.pi) * width) for count in counts)
        return _dense_coding(scaling, GAUSSIAN, itertools.product(*axes), norm, sharpness)


def is_bounded(low: Floats, high: Floats) -> Flags:
    """Whether each dimension has both bounds."""
    return np.maximum(np.abs(low), np.abs(high)) < _NO_BOUND


def bounds_from(
    low: object, high: object, own_low: Floats, own_high: Floats
) -> tuple[Floats, Floats]:
    """The bounds that a user gave, or else the space's own."""
    lower = own_low if low is None else _per_dimension("low", low, len(own_low))
    upper = own_high if high is None else _per_dimension("high", high, len(own_high))
    if (upper < lower).any():
        raise SterlingError(f"low must not be above high, as {lower} is above {upper}.")
    return lower, upper


def _per_dimension(name: str, given: object, dimensions: int) -> Floats:
    values = checks.floats(name, given).ravel()
    if len(values) not in (1, dimensions):
        raise SterlingError(f"{name} needs one number, or {dimensions}, not {len(values)}.")
    return np.broadcast_to(values, dimensions)


def _counts(name: str, given: object, dimensions: int) -> list[int]:
    return [checks.count(name, count) for count in _per_dimension(name, given, dimensions).tolist()]


def _capped_product(counts: list[int]) -> int:
    """The product, up to `_HUGE_COUNT`. Over many dimensions the exact one would take minutes."""
    product = 1
    for count in counts:
        product = min(product * count, _HUGE_COUNT)
    return product


def _format_count(count: int) -> str:
    return f"{count:,}" if count < _HUGE_COUNT else f"{_HUGE_COUNT:.0e} or more"


def _check_dense_size(features: Features, size: int, dimensions: int) -> None:
    name = type(features).__name__
    advice = "Ask for fewer, or use Tiles."
    if size > MOST_DENSE_FEATURES:
        raise SterlingError(
            f"{name} would have {_format_count(size)} features that are all active, and the limit "
            f"is {MOST_DENSE_FEATURES:,}. {advice}"
        )
    what = f"{name} with {size:,} features in {dimensions:,} dimensions"
    checks.fits_in_memory(what, 16 * size * dimensions, advice)


def _tile_coding(scaling: Scaling, tilings: int, tiles: list[int]) -> Coding:
    # A tiling that is shifted needs one more tile to reach the upper bound.
    sides = [count + 1 for count in tiles] if tilings > 1 else tiles
    hashed = tilings * _capped_product(sides) > MOST_TILES
    if hashed:
        per_tiling = MOST_TILES // tilings
        strides = np.random.default_rng(0).integers(per_tiling, size=len(sides)) | 1
    else:
        per_tiling = math.prod(sides)
        strides = np.cumprod([1, *sides[:0:-1]])[::-1].copy()
    # Odd multiples keep the tilings from lining up along a diagonal (Miller and Glanz 1996).
    shifts = np.outer(np.arange(tilings), 2 * np.arange(len(tiles)) + 1) % tilings / tilings
    coder = TileCoder(scaling, np.array(tiles, float), shifts, strides, per_tiling, hashed)
    size = tilings * per_tiling
    constant = np.full(size, 1 / tilings)
    return Coding(coder, size, most_active=tilings, norm=tilings, binary=True, constant=constant)


def _dense_coding(
    scaling: Scaling,
    form: int,
    terms: Iterable[ArrayLike],
    norm: float,
    sharpness: Floats | float = 0.0,
) -> Coding:
    rows = np.array(list(terms), float)
    dimensions = len(scaling.low)
    coder = DenseCoder(scaling, form, rows, np.full(dimensions, sharpness), np.zeros(dimensions))
    # The first cosine and the first monomial are 1 everywhere.
    constant = None if form == GAUSSIAN else np.eye(1, len(rows))[0]
    return Coding(coder, len(rows), most_active=len(rows), norm=norm, constant=constant)
