"""The policy that a file describes. Compiled code trusts its arrays, so each is checked here."""

import itertools
import math
from dataclasses import replace

import numpy as np
from numpy.typing import DTypeLike

from sterling.arrays import INDEX, Array, frozen
from sterling.compiled import Callbacks
from sterling.errors import SterlingError
from sterling.files import PathLike
from sterling.formats.archive import blaming
from sterling.functions.coders import AffineCoder, DenseCoder, GridCoder, Scaling, TileCoder
from sterling.functions.describing import DENSE_FORMS
from sterling.functions.encoding import Coder, ComputedFeatures, Encoding, ListedFeatures, OneHot
from sterling.functions.kinds import Linear
from sterling.functions.learned_policy import LearnedPolicy
from sterling.functions.networks.gru import GATES
from sterling.functions.networks.inputs import Inputs, OneHotInputs, Scaled
from sterling.functions.networks.kinds import Convolutional, Network, Neural
from sterling.functions.networks.perceptron import ACTIVATIONS, Perceptron
from sterling.functions.networks.recurrent import Recurrent
from sterling.functions.recurrent_policy import RecurrentPolicy
from sterling.functions.snapshots import LinearSnapshot, NetworkSnapshot, Snapshot
from sterling.policies.distributions import (
    ActorDistribution,
    Argmax,
    Gaussian,
    Softmax,
    SoftmaxByPart,
    SquashedGaussian,
)
from sterling.policies.fixed import Policy
from sterling.policies.portable.description import Description
from sterling.policies.portable.npz_file import read_npz
from sterling.spaces import Labels, Parts, Space, Vector

_ANY = -1
"""In a shape, for an axis of any length."""


def read_policy(path: PathLike, function: object = None) -> Policy | LearnedPolicy:
    """`function` has the code of the user's own, where the policy was made with some."""
    saved = read_npz(path)
    own = _users_function(path, saved, function)
    if own is None:
        with blaming(path):
            return _table(saved) if saved.function == "table" else _learned(saved, None)
    try:
        if isinstance(own, Network) and own.memory not in (None, saved.memory_size):
            raise ValueError(f"its memory has {saved.memory_size:,} units, not {own.memory:,}")
        return _learned(saved, own)
    except (LookupError, ValueError) as error:
        raise SterlingError(
            f"{path} was not trained with this function: {str(error).rstrip('.')}. Give the one "
            "that it was trained with."
        ) from error


def _users_function(path: PathLike, saved: Description, given: object) -> Linear | Network | None:
    if saved.function == "module":
        if isinstance(given, Network) and given.module is not None:
            return given
        code, example = "a PyTorch module", "Network(module)"
    elif saved.inputs == "python":
        if isinstance(given, Linear) and callable(given.features):
            return given
        code, example = "features that are a Python function", "Linear(features)"
    elif given is None:
        return None
    else:
        raise SterlingError(f"{path} holds all of its policy. Leave out function=.")
    raise SterlingError(
        f"The policy in {path} has {code}, whose code no file holds. Give it with "
        f"load(path, function={example})."
    )


def _require(condition: object, subject: str) -> None:
    if not condition:
        raise ValueError(f"the shape or the values of {subject} do not fit")


def _array(saved: Description, name: str, *shape: int, dtype: DTypeLike = float) -> Array:
    array = np.array(saved.arrays[name], dtype, order="C")
    _require(array.ndim == len(shape), name)
    _require(all(want in (_ANY, n) for want, n in zip(shape, array.shape, strict=True)), name)
    return array


def _count(space: Space) -> int:
    if not isinstance(space, Labels):
        raise ValueError(f"{space} is not finite")
    return len(space)


def _vector(space: Space) -> Vector:
    if not isinstance(space, Vector):
        raise ValueError(f"{space} is finite")
    return space


def _table(saved: Description) -> Policy:
    shape = _count(saved.states), _count(saved.actions)
    assert isinstance(saved.states, Labels)
    assert isinstance(saved.actions, Labels)
    table = Policy.stochastic(saved.states, saved.actions, _array(saved, "probabilities", *shape))
    preferences = None
    if "preferences" in saved.arrays:
        preferences = _array(saved, "preferences", *shape).__getitem__
    return replace(table, preferences=preferences, provenance=saved.provenance)


def _learned(saved: Description, own: Linear | Network | None) -> LearnedPolicy:
    width = int(saved.arrays["outputs"])
    snapshot: Snapshot
    if saved.function == "linear":
        snapshot = _linear(saved, width, own)
    elif saved.memory_size:
        snapshot = _recurrent(saved, width, own)
    else:
        snapshot = _network(saved, width, own)
    kind = RecurrentPolicy if snapshot.memory_size else LearnedPolicy
    distribution = _distribution(saved, width)
    return kind(snapshot, distribution, saved.states, saved.actions, saved.provenance)


def _distribution(saved: Description, width: int) -> Argmax | ActorDistribution:
    if saved.distribution in ("greedy", "softmax"):
        _require(width == _count(saved.actions), "outputs")
        return Argmax(0) if saved.distribution == "greedy" else Softmax(np.zeros(width))
    actions = _vector(saved.actions)
    if isinstance(actions, Parts):
        _require(width == actions.options, "outputs")
        by_part = SoftmaxByPart.over(actions)
        return by_part.greedy() if saved.distribution == "greedy-by-part" else by_part
    std = float(saved.arrays["std"])
    is_squashed = saved.distribution == "squashed-gaussian"
    needs_sigma = is_squashed and std != 0
    _require(width == 2 * actions.size or (width == actions.size and not needs_sigma), "outputs")
    return SquashedGaussian.over(actions, std) if is_squashed else Gaussian.over(actions, std)


def _linear(saved: Description, width: int, own: Linear | Network | None) -> LinearSnapshot:
    weights = _array(saved, "weights", _ANY, width)
    callbacks = Callbacks()
    if not isinstance(own, Linear):
        return LinearSnapshot(_features(saved, len(weights)), weights, callbacks)
    basis = own.basis(saved.states, callbacks)
    if basis.size != len(weights):
        raise ValueError(f"it has {len(weights):,} features, not {basis.size:,}")
    return LinearSnapshot(basis.encoding, weights, callbacks)


def _features(saved: Description, size: int) -> Encoding:
    if saved.inputs == "position":
        _require(size == _count(saved.states), "weights")
        return OneHot(size)
    if saved.inputs == "listed":
        offsets = _array(saved, "offsets", _count(saved.states) + 1, dtype=INDEX)
        indices = _array(saved, "indices", offsets.max(), dtype=INDEX)
        _require((indices < size).all(), "indices")
        values = _array(saved, "values", len(indices))
        return ListedFeatures(frozen(offsets), frozen(indices), frozen(values))
    dimensions = _vector(saved.states).size
    coder, most_active = _coder(saved, size, dimensions)
    return ComputedFeatures.by(coder, dimensions, most_active)


def _coder(saved: Description, size: int, dimensions: int) -> tuple[Coder, int]:
    """A coder of so many features, and the most of them that are active."""
    if saved.inputs == "affine":
        _require(size == dimensions + 1, "weights")
        return AffineCoder(0), size
    scaling = Scaling(_array(saved, "low", dimensions), _array(saved, "factor", dimensions))
    _require(np.isfinite(scaling).all() and (scaling.factor > 0).all(), "factor")
    if saved.inputs == "tiles":
        tiles = _array(saved, "tiles", dimensions)
        shifts = _array(saved, "shifts", _ANY, dimensions)
        strides = _array(saved, "strides", dimensions, dtype=np.int64)
        _require(0 < len(shifts) <= size and min(tiles.min(), shifts.min()) >= 0, "shifts")
        last_tile = ((np.ceil(tiles + shifts) - 1) @ strides).max()
        _require(strides.min() >= 0 and math.isfinite(last_tile), "strides")
        per_tiling = size // len(shifts)
        hashed = bool(last_tile >= per_tiling)
        return TileCoder(scaling, tiles, shifts, strides, per_tiling, hashed), len(shifts)
    if saved.inputs == "grid":
        counts = _array(saved, "counts", dimensions, dtype=np.int64)
        _require(counts.min() >= 2 and math.prod(counts.tolist()) == size, "counts")
        return GridCoder(scaling, frozen(counts)), 2**dimensions
    form = {kind: form for form, kind in DENSE_FORMS.items()}[saved.inputs]
    terms = _array(saved, "terms", size, dimensions)
    sharpness = _array(saved, "sharpness", dimensions)
    return DenseCoder(scaling, form, terms, sharpness, np.zeros(dimensions)), size


def _recurrent(saved: Description, width: int, own: Linear | Network | None) -> NetworkSnapshot:
    units = saved.memory_size
    gates = GATES * units
    encoder = _network(saved.encoder(), gates, own)
    pieces = [
        encoder.weights,
        _array(saved, "memory.weight", units, gates),
        _array(saved, "memory.bias", gates),
        _array(saved, "head.weight", units, width),
        _array(saved, "head.bias", width),
    ]
    architecture = Recurrent(encoder.architecture, units)
    return NetworkSnapshot(architecture, _joined(pieces), (units + 1, width))


def _network(saved: Description, width: int, own: Linear | Network | None) -> NetworkSnapshot:
    if saved.function == "perceptron":
        return _perceptron(saved, width)
    if isinstance(own, Network):
        return _module(saved, width, own)
    # Images can differ in the axis of their channels only if none was given.
    axes = {"last" if is_last else "first" for is_last in saved.arrays["channels_last"]}
    return _module(saved, width, Convolutional(channels=axes.pop() if len(axes) == 1 else None))


def _network_inputs(saved: Description) -> Inputs:
    if isinstance(saved.states, Labels):
        return OneHotInputs.of(saved.states)
    size = saved.states.size
    return Scaled(frozen(_array(saved, "center", size)), frozen(_array(saved, "factor", size)))


def _perceptron(saved: Description, width: int) -> NetworkSnapshot:
    inputs = _network_inputs(saved)
    hidden = tuple(_array(saved, "hidden", _ANY, dtype=np.int64).tolist())
    activation = str(saved.arrays["activation"])
    _require(activation in ACTIVATIONS, "activation")
    sizes = [inputs.size(), *hidden, width]
    _require(min(sizes) > 0, "hidden")
    pieces = [_array(saved, "first_layer", sizes[0] + 1, sizes[1])]
    for layer, (fan_in, fan_out) in enumerate(itertools.pairwise(sizes[1:]), 1):
        pieces.append(_array(saved, f"{layer}.weight", fan_in, fan_out))
        pieces.append(_array(saved, f"{layer}.bias", fan_out))
    architecture = Perceptron(inputs, hidden, activation)
    return NetworkSnapshot(architecture, _joined(pieces), (sizes[-2] + 1, width))


def _module(saved: Description, width: int, function: Neural) -> NetworkSnapshot:
    from sterling.functions.networks.modules import Module

    architecture = function.architecture(saved.states).with_inputs(_network_inputs(saved))
    assert isinstance(architecture, Module)
    body, head = architecture.initial(width, 0.0, np.random.default_rng(0))
    expected = architecture.named_weights(_joined([body, head]), width)
    names = {name for name in saved.arrays if name.startswith(("module.", "head."))}
    if differing := names ^ set(expected):
        raise ValueError(f"only one of the two has {min(differing)}")
    arrays = {
        name: _array(saved, name, *like.shape, dtype=like.dtype) for name, like in expected.items()
    }
    fixed = b"".join(arrays.pop(f"module.{name}").tobytes() for name in architecture.fixed_arrays())
    architecture = replace(architecture, fixed_state=np.frombuffer(fixed, np.uint8).copy())
    return NetworkSnapshot(architecture, _joined(list(arrays.values())), (len(head), width))


def _joined(pieces: list[Array]) -> Array:
    return np.concatenate([piece.ravel() for piece in pieces], dtype=np.float32)
