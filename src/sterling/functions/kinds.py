"""The choices for `function=`, and the features that each has on a given space."""

import ctypes
import inspect
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from sterling import checks
from sterling.arrays import INDEX, Floats, Integers, frozen, offsets_of
from sterling.compiled import Callback, Callbacks, bind, kernel, part
from sterling.errors import SterlingError
from sterling.functions.encoding import Computed, Encoding, Listed, OneHot
from sterling.functions.features import Coding, Features, Tiles
from sterling.spaces import Labels, Space, Vector
from sterling.spaces.alignment import aligned

_LISTING_BYTES = 100
"""At least, for each state: its label or its features as Python objects, and a row of an array."""


class Basis(NamedTuple):
    """An encoding, and what is known about its features; see `Coding`."""

    encoding: Encoding
    size: int
    norm: float = 1.0
    binary: bool = True
    constant: Floats | None = None


@dataclass(frozen=True)
class Table:
    """One weight for each state, or for each state and action."""

    def basis(self, states: Space, callbacks: Callbacks) -> Basis:
        if not isinstance(states, Labels):
            raise SterlingError(
                f"A table needs a finite observation space, and {states} is continuous or too "
                "large. Give function=Linear(Tiles()), or make the observations discrete."
            )
        return Basis(OneHot(len(states)), len(states), constant=np.ones(1))


@dataclass(frozen=True)
class Linear:
    """w · x(s), with weights of its own for each action.

    `features` is a kind of feature, a (states, features) array, or a function of the observation.
    """

    features: Any = Tiles()

    def __post_init__(self) -> None:
        if inspect.isclass(self.features):
            raise SterlingError(f"features must be an instance: {self.features.__name__}().")

        if inspect.isfunction(self.features) and not inspect.signature(self.features).parameters:
            raise SterlingError(
                f"features must take an observation. Call it: {self.features.__name__}()."
            )

    def basis(self, states: Space, callbacks: Callbacks) -> Basis:
        if isinstance(states, Labels):
            if isinstance(self.features, Features) or callable(self.features):
                what = f"Listing the features of {len(states):,} states"
                checks.fits_in_memory(what, _LISTING_BYTES * len(states), "Use a Box of floats.")
            return _listed(self._matrix(states))
        if isinstance(self.features, Features):
            coding = self.features.coding(self.features.scaling(*states.bounds()))
        elif callable(self.features):
            coding = _called(self.features, states, callbacks)
        else:
            raise SterlingError(
                f"An array of features needs a finite observation space, not {states}. Give a "
                "function of the observation, or a kind of feature such as Tiles()."
            )
        encoding = Computed.by(coding.coder, states.size, coding.most_active)
        return Basis(encoding, coding.size, coding.norm, coding.binary, coding.constant)

    def _matrix(self, states: Labels) -> Any:
        from scipy import sparse

        features = self.features
        if isinstance(features, Features):
            return _coded(features, states)
        if callable(features):
            features = [features(states.decode(state)) for state in range(len(states))]
        if sparse.issparse(features):
            features = checks.sparse_rows("features", features)
        else:
            features = aligned("features", features, states)
        if features.ndim != 2 or features.shape[0] != len(states) or not features.shape[1]:
            raise SterlingError(
                f"features must have a row for each of the {len(states):,} states, and a column "
                f"for each feature, not the shape {features.shape}."
            )
        return sparse.csr_array(features, dtype=float, copy=True)


def _coded(features: Features, states: Labels) -> Any:
    """A state's numbers are its label. Integers stand for the unit interval around them."""
    from scipy import sparse

    try:
        points = np.array(list(states), float).reshape(len(states), -1)
    except (TypeError, ValueError) as error:
        raise SterlingError(
            f"{type(features).__name__} needs states that are numbers or tuples of numbers, not "
            f"{states}. Give an array of features, or a function."
        ) from error
    pad = 0.5 * (points == points.round()).all(axis=0)
    coding = features.coding(features.scaling(points.min(axis=0) - pad, points.max(axis=0) + pad))
    shape = len(states), coding.most_active
    checks.fits_in_memory("A table of these features", 30 * shape[0] * shape[1], "Ask for fewer.")
    indices, values = np.zeros(shape, INDEX), np.zeros(shape)
    bind(_encode_all, coding.coder, points, indices, values)()
    offsets = np.arange(len(states) + 1) * coding.most_active
    return sparse.csr_array((values.ravel(), indices.ravel(), offsets), (len(states), coding.size))


@kernel
def _encode_all(coder: Any, points: Floats, indices: Integers, values: Floats) -> None:
    for state in range(len(points)):
        coder.encode(points[state], indices[state], values[state])


def _listed(matrix: Any) -> Basis:
    matrix.sum_duplicates()
    if not np.isfinite(matrix.data).all() or not matrix.data.any():
        raise SterlingError("features must be finite numbers, and not all 0.")
    offsets = offsets_of(np.diff(matrix.indptr))
    encoding = Listed(frozen(offsets), frozen(matrix.indices, INDEX), frozen(matrix.data))
    sums, size = matrix.sum(axis=1), matrix.shape[1]
    ones = np.flatnonzero((matrix == 1).sum(axis=0) == matrix.shape[0])
    constant = np.eye(1, size, ones[0])[0] if len(ones) else None
    if sums.any() and np.allclose(sums[sums != 0], sums[sums != 0][0], rtol=1e-12):
        constant = np.full(size, 1 / sums[sums != 0][0])
    norm, binary = matrix.power(2).sum(axis=1).max(), np.isin(matrix.data, (0, 1)).all()
    return Basis(encoding, size, float(norm), bool(binary), constant)


@part
class PlainCoder(NamedTuple):
    unused: int

    def encode(self, point: Floats, indices: Integers, values: Floats) -> int:
        for i in range(len(point) + 1):
            indices[i], values[i] = i, point[i] if i < len(point) else 1.0
        return len(point) + 1


def plain_basis(states: Space) -> Basis:
    """A state's own numbers and a 1, or a table's features."""
    if isinstance(states, Labels):
        return Table().basis(states, Callbacks())
    size = states.size + 1
    return Basis(Computed.by(PlainCoder(0), states.size, size), size, size, False)


@part
class CalledCoder(NamedTuple):
    """Python is told where the buffer is, so that a copy with a buffer of its own works too."""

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
                indices[count], values[count] = index, value
                count += 1
        return count


def _called(function: Any, states: Vector, callbacks: Callbacks) -> Coding:
    """Python is called for each new observation. Samples of the space show the features' size."""

    def features_of(observation: Any, size: int | None = None) -> Floats:
        found = checks.floats("What features returns", function(observation))
        if (
            found.ndim != 1
            or len(found) != (size or max(len(found), 1))
            or not np.isfinite(found).all()
        ):
            raise SterlingError(
                f"features gave {found!r:.80} for {observation!r}. It must give the same number "
                "of finite features for every observation."
            )
        return found

    seen = states.samples(32)
    size = len(features_of(seen[0]))
    samples = np.array([features_of(observation, size) for observation in seen])
    kind = ctypes.c_double * (states.size + size)

    def fill(address: int) -> None:
        buffer = np.ctypeslib.as_array(kind.from_address(address))
        buffer[states.size :] = features_of(states.decode(buffer[: states.size]), size)

    coder = CalledCoder(callbacks.add(fill), np.zeros(states.size + size))
    norm, binary = (samples**2).sum(axis=1).max() or 1.0, np.isin(samples, (0, 1)).all()
    return Coding(coder, size, size, float(norm), bool(binary))
