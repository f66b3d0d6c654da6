"""The compiled code that turns a point into its active features."""

import math
from typing import NamedTuple

from sterling.arrays import Floats, Integers
from sterling.compiled import Callback, part

COSINE, MONOMIAL, GAUSSIAN = range(3)

_BELOW_ONE = 1 - 1e-12
"""A point on the upper bound belongs to the last tile, and not to one past it."""


@part
class Scaling(NamedTuple):
    """Maps each of a point's numbers from its bounds to 0..1, and clips it."""

    low: Floats
    factor: Floats

    def unit(self, point: Floats, axis: int) -> float:
        return min(max((point[axis] - self.low[axis]) * self.factor[axis], 0.0), 1.0)


@part
class TileCoder(NamedTuple):
    scaling: Scaling
    tiles: Floats
    """How many tiles span each dimension."""
    shifts: Floats
    """The offset of each tiling along each dimension, in tiles."""
    strides: Integers
    per_tiling: int
    hashed: bool

    def encode(self, point: Floats, indices: Integers, values: Floats) -> int:
        # Until the last loop, `values` holds the number of each tiling's active tile.
        for tiling in range(len(self.shifts)):
            indices[tiling] = 0
            values[tiling] = 0.0
        for axis in range(len(point)):
            position = min(self.scaling.unit(point, axis), _BELOW_ONE) * self.tiles[axis]
            for tiling in range(len(self.shifts)):
                values[tiling] += int(position + self.shifts[tiling, axis]) * self.strides[axis]
        for tiling in range(len(self.shifts)):
            tile = int(values[tiling])
            if self.hashed:
                tile %= self.per_tiling
            indices[tiling] = tiling * self.per_tiling + tile
            values[tiling] = 1.0
        return len(self.shifts)


@part
class GridCoder(NamedTuple):
    """The active features are the corners of the point's cell, with multilinear weights."""

    scaling: Scaling
    counts: Integers

    def encode(self, point: Floats, indices: Integers, values: Floats) -> int:
        indices[0] = 0
        values[0] = 1.0
        corners = 1
        for axis in range(len(point)):
            position = self.scaling.unit(point, axis) * (self.counts[axis] - 1)
            cell = min(int(position), self.counts[axis] - 2)
            fraction = position - cell
            # Each corner so far splits into a lower and an upper one along this axis.
            for i in range(corners):
                indices[i] = indices[i] * self.counts[axis] + cell
                indices[corners + i] = indices[i] + 1
                values[corners + i] = values[i] * fraction
                values[i] *= 1 - fraction
            corners *= 2
        return corners


@part
class DenseCoder(NamedTuple):
    """Features that are all active. Feature i is made from the point and row i of `terms`."""

    scaling: Scaling
    form: int
    """COSINE, MONOMIAL or GAUSSIAN."""
    terms: Floats
    """Each row holds frequencies, powers or a center."""
    sharpness: Floats
    """1 / 2σ² along each dimension, for the Gaussians."""
    scratch: Floats

    def encode(self, point: Floats, indices: Integers, values: Floats) -> int:
        for axis in range(len(point)):
            self.scratch[axis] = self.scaling.unit(point, axis)
        for i in range(len(self.terms)):
            indices[i] = i
            values[i] = self.feature(self.terms[i], self.scratch)
        return len(self.terms)

    def feature(self, term: Floats, unit: Floats) -> float:
        if self.form == COSINE:
            phase = 0.0
            for axis in range(len(unit)):
                phase += term[axis] * unit[axis]
            return math.cos(math.pi * phase)
        if self.form == GAUSSIAN:
            exponent = 0.0
            for axis in range(len(unit)):
                exponent += self.sharpness[axis] * (unit[axis] - term[axis]) ** 2
            return math.exp(-exponent)
        product = 1.0
        for axis in range(len(unit)):
            for _ in range(int(term[axis])):
                product *= 2 * unit[axis] - 1
        return product


@part
class AffineCoder(NamedTuple):
    """The features are the point's own numbers, and then a 1."""

    unused: int

    def encode(self, point: Floats, indices: Integers, values: Floats) -> int:
        for i in range(len(point)):
            indices[i] = i
            values[i] = point[i]
        indices[len(point)] = len(point)
        values[len(point)] = 1.0
        return len(point) + 1


@part
class CallbackCoder(NamedTuple):
    """The features come from a Python function.

    Python is told the buffer's address, so that a copy with a buffer of its own works too.
    """

    function: Callback
    scratch: Floats
    """The point, and then its features."""

    def encode(self, point: Floats, indices: Integers, values: Floats) -> int:
        for axis in range(len(point)):
            self.scratch[axis] = point[axis]
        self.function.run_with(self.scratch.ctypes.data)
        count = 0
        for index, value in enumerate(self.scratch[len(point) :]):
            if value != 0:
                indices[count] = index
                values[count] = value
                count += 1
        return count
