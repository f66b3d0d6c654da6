"""Tables and linear functions, as `function=` takes them, and their features on a given space."""

import ctypes
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from sterling import checks
from sterling.arrays import INDEX, Floats, Integers, frozen, offsets_of
from sterling.compiled import Callbacks, bind, kernel
from sterling.errors import SterlingError
from sterling.functions.coders import AffineCoder, CallbackCoder
from sterling.functions.encoding import Coder, ComputedFeatures, Encoding, ListedFeatures, OneHot
from sterling.functions.features import Coding, Features, Tiles
from sterling.spaces import Labels, Space, Vector
from sterling.spaces.alignment import aligned

if TYPE_CHECKING:
    from scipy.sparse import csr_array, sparray

_BYTES_PER_LISTED_STATE = 100
"""At least: its label or its features as Python objects, and a row of an array."""
_BYTES_PER_LISTED_FEATURE = 30
_SAMPLED_OBSERVATIONS = 32


class Basis(NamedTuple):
    """An encoding, and what is known about its features. `Coding` describes the other fields."""

    encoding: Encoding
    size: int
    norm: float = 1.0
    binary: bool = True
    constant: Floats | None = None


@dataclass(frozen=True)
class Table:
    """A lookup table, with one weight for each state, or for each state and action.

    It is the default function where the states are finite.

    Examples
    --------
    >>> agent = sl.QLearning(function=sl.Table())
    """

    def basis(self, states: Space, callbacks: Callbacks) -> Basis:
        """The one-hot features of `states`. They add nothing to `callbacks`."""
        if not isinstance(states, Labels):
            raise SterlingError(
                f"A table needs a finite observation space, and {states} is continuous or too "
                "large. Give function=Linear(Tiles()), or make the observations discrete."
            )
        return Basis(OneHot(len(states)), len(states), constant=np.ones(1))


@dataclass(frozen=True)
class Linear:
    """Linear function approximation: w · x(s), with separate weights for each action.

    Parameters
    ----------
    features : kind of feature, array_like, sparse array or callable, default Tiles()
        x(s). The kinds are `Tiles`, `Grid`, `Aggregate`, `Fourier`, `RadialBasis` and `Polynomial`.
        An array has a row for each state of a finite space. A function takes an observation, and
        returns a sequence of numbers.

    Examples
    --------
    >>> tiles = sl.Linear(sl.Tiles(8, 8))
    >>> own = sl.Linear(lambda state: [1.0, state, state**2])
    """

    features: "Features | ArrayLike | sparray | Callable[..., ArrayLike]" = Tiles()

    def __post_init__(self) -> None:
        if inspect.isclass(self.features):
            raise SterlingError(f"features must be an instance: {self.features.__name__}().")
        if inspect.isfunction(self.features) and not inspect.signature(self.features).parameters:
            raise SterlingError(
                f"features must take an observation. Call it: {self.features.__name__}()."
            )

    def basis(self, states: Space, callbacks: Callbacks) -> Basis:
        """The features of `states`. Any call to a Python function is added to `callbacks`."""
        if isinstance(states, Labels):
            return _listed_basis(self._feature_matrix(states))
        if isinstance(self.features, Features):
            coding = self.features.coding(self.features.scaling(*states.bounds()))
        elif callable(self.features):
            coding = _callback_coding(self.features, states, callbacks)
        else:
            raise SterlingError(
                f"An array of features needs a finite observation space, not {states}. Give a "
                "function of the observation, or a kind of feature such as Tiles()."
            )
        encoding = ComputedFeatures.by(coding.coder, states.size, coding.most_active)
        return Basis(encoding, coding.size, coding.norm, coding.binary, coding.constant)

    def _feature_matrix(self, states: Labels) -> "csr_array":
        """A row of features for each state of a finite space."""
        from scipy import sparse

        given = self.features
        if isinstance(given, Features) or callable(given):
            what = f"Listing the features of {len(states):,} states"
            size = _BYTES_PER_LISTED_STATE * len(states)
            checks.fits_in_memory(what, size, "Use a Box of floats.")
        if isinstance(given, Features):
            return _encode_labels(given, states)
        if sparse.issparse(given):
            matrix = checks.sparse_rows("features", given)
        elif callable(given):
            rows = [given(states.decode(state)) for state in range(len(states))]
            matrix = checks.floats("features", rows)
        else:
            matrix = aligned("features", given, states)
        if matrix.ndim != 2 or matrix.shape[0] != len(states) or not matrix.shape[1]:
            raise SterlingError(
                f"features must have a row for each of the {len(states):,} states, and a column "
                f"for each feature, not the shape {matrix.shape}."
            )
        return sparse.csr_array(matrix, dtype=float, copy=True)


def plain_basis(states: Space) -> Basis:
    """A state's own numbers and a 1, or a table's features where the states are finite."""
    if isinstance(states, Labels):
        return Table().basis(states, Callbacks())
    size = states.size + 1
    encoding = ComputedFeatures.by(AffineCoder(0), states.size, size)
    return Basis(encoding, size, norm=size, binary=False, constant=np.eye(1, size, size - 1)[0])


def _encode_labels(features: Features, states: Labels) -> "csr_array":
    """The features of each finite state, whose numbers are its label."""
    from scipy import sparse

    try:
        points = np.array(list(states), float).reshape(len(states), -1)
    except (TypeError, ValueError) as error:
        raise SterlingError(
            f"{type(features).__name__} needs states that are numbers or tuples of numbers, not "
            f"{states}. Give an array of features, or a function."
        ) from error
    # An integer stands for the unit interval around it.
    margin = np.where((points == points.round()).all(axis=0), 0.5, 0.0)
    scaling = features.scaling(points.min(axis=0) - margin, points.max(axis=0) + margin)
    coding = features.coding(scaling)
    shape = len(states), coding.most_active
    size = _BYTES_PER_LISTED_FEATURE * len(states) * coding.most_active
    checks.fits_in_memory("A table of these features", size, "Ask for fewer.")
    indices = np.zeros(shape, INDEX)
    values = np.zeros(shape)
    bind(_encode_all, coding.coder, points, indices, values)()
    offsets = np.arange(len(states) + 1) * coding.most_active
    return sparse.csr_array((values.ravel(), indices.ravel(), offsets), (len(states), coding.size))


@kernel
def _encode_all(coder: Coder, points: Floats, indices: Integers, values: Floats) -> None:
    for state in range(len(points)):
        coder.encode(points[state], indices[state], values[state])


def _listed_basis(matrix: "csr_array") -> Basis:
    matrix.sum_duplicates()
    if not np.isfinite(matrix.data).all() or not matrix.data.any():
        raise SterlingError("features must be finite numbers, and not all 0.")
    offsets = offsets_of(np.diff(matrix.indptr))
    encoding = ListedFeatures(frozen(offsets), frozen(matrix.indices, INDEX), frozen(matrix.data))
    return Basis(
        encoding,
        size=matrix.shape[1],
        norm=float(matrix.power(2).sum(axis=1).max()),
        binary=bool(np.isin(matrix.data, (0, 1)).all()),
        constant=_constant_weights(matrix),
    )


def _constant_weights(matrix: "csr_array") -> Floats | None:
    """Weights that give the value 1, if the rows have equal sums or a column is all 1."""
    states, size = matrix.shape
    sums = matrix.sum(axis=1)
    sums = sums[sums != 0]
    if len(sums) and np.allclose(sums, sums[0], rtol=1e-12):
        return np.full(size, 1 / sums[0])
    columns_of_ones = np.flatnonzero((matrix == 1).sum(axis=0) == states)
    if len(columns_of_ones):
        return np.eye(1, size, columns_of_ones[0])[0]
    return None


def _callback_coding(
    function: Callable[..., ArrayLike], states: Vector, callbacks: Callbacks
) -> Coding:
    """Python is called for each new observation. Samples of the space show the features' size."""

    def features_of(observation: object, size: int | None = None) -> Floats:
        found = checks.floats("What features returns", function(observation))
        is_vector = found.ndim == 1 and len(found) > 0
        if not (is_vector and size in (None, len(found)) and np.isfinite(found).all()):
            raise SterlingError(
                f"features gave {found!r:.80} for {observation!r}. It must give the same number "
                "of finite features for every observation."
            )
        return found

    observations = states.samples(_SAMPLED_OBSERVATIONS)
    size = len(features_of(observations[0]))
    samples = np.array([features_of(observation, size) for observation in observations])
    buffer_type = ctypes.c_double * (states.size + size)

    def fill(address: int) -> None:
        buffer = np.ctypeslib.as_array(buffer_type.from_address(address))
        buffer[states.size :] = features_of(states.decode(buffer[: states.size]), size)

    return Coding(
        CallbackCoder(callbacks.add(fill), np.zeros(states.size + size)),
        size,
        most_active=size,
        norm=float((samples**2).sum(axis=1).max()) or 1.0,
        binary=bool(np.isin(samples, (0, 1)).all()),
    )
