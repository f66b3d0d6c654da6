"""A learned policy as a `Description`, from which its files are written."""

from functools import partial
from typing import NamedTuple

import numpy as np

from sterling.arrays import Array
from sterling.errors import SterlingError
from sterling.functions.coders import (
    COSINE,
    GAUSSIAN,
    MONOMIAL,
    AffineCoder,
    CallbackCoder,
    DenseCoder,
    GridCoder,
    TileCoder,
)
from sterling.functions.encoding import ComputedFeatures, Encoding, ListedFeatures, OneHot
from sterling.functions.networks.gru import GATES
from sterling.functions.networks.inputs import Inputs, OneHotInputs, Scaled
from sterling.functions.networks.perceptron import Perceptron
from sterling.functions.networks.recurrent import Recurrent
from sterling.functions.snapshots import LinearSnapshot, NetworkSnapshot, Snapshot
from sterling.policies.distributions import (
    LOG_STD_RANGE,
    Argmax,
    Gaussian,
    Softmax,
    SoftmaxByPart,
    SquashedGaussian,
)
from sterling.policies.portable.description import (
    Description,
    DistributionKind,
    FunctionKind,
    InputsKind,
)
from sterling.policies.provenance import Provenance
from sterling.spaces import Space

DENSE_FORMS: dict[int, InputsKind] = {
    COSINE: "cosines",
    MONOMIAL: "monomials",
    GAUSSIAN: "gaussians",
}


class _Inputs(NamedTuple):
    kind: InputsKind
    arrays: dict[str, Array]


def describe_policy(
    snapshot: Snapshot,
    distribution: object,
    states: Space,
    actions: Space,
    provenance: Provenance | None,
) -> Description:
    """Any part that is not known here is refused, so that no file leaves one out."""
    kind, arrays = _distribution(distribution)
    arrays["outputs"] = np.array(snapshot.columns)
    function: FunctionKind
    translate = None
    if isinstance(snapshot, LinearSnapshot):
        function = "linear"
        inputs = _features(snapshot.features)
        arrays["weights"] = snapshot.weights
    elif isinstance(snapshot, NetworkSnapshot):
        architecture = snapshot.architecture
        inputs = _network_inputs(architecture.inputs)
        arrays |= snapshot.arrays()
        width = snapshot.columns
        if isinstance(architecture, Recurrent):
            arrays["memory_size"] = np.array(architecture.units)
            width = GATES * architecture.units
            architecture = architecture.encoder
        if type(architecture) is Perceptron:
            function = "perceptron"
            arrays |= _perceptron(architecture, snapshot.weights, width)
        else:
            from sterling.functions.networks import module_files, modules  # They need PyTorch.

            if type(architecture) is not modules.Module:
                raise _unknown(architecture)
            function, layers = module_files.design_of(architecture)
            arrays |= layers
            translate = partial(module_files.translate, architecture, arrays)
    else:
        raise _unknown(snapshot)
    arrays |= inputs.arrays
    return Description(states, actions, inputs.kind, function, kind, arrays, provenance, translate)


def _distribution(distribution: object) -> tuple[DistributionKind, dict[str, Array]]:
    kind: DistributionKind
    match distribution:
        case Argmax():
            return "greedy", {}
        case Softmax():
            return "softmax", {}
        case SoftmaxByPart():
            kind = "greedy-by-part" if distribution.is_greedy else "softmax-by-part"
            lows = distribution.low.astype(np.int64)
            return kind, {"part_offsets": distribution.offsets, "part_low": lows}
        case Gaussian():
            kind = "gaussian"
            center, radius = distribution.center, distribution.radius
        case SquashedGaussian():
            kind = "squashed-gaussian"
            center = (distribution.high + distribution.low) / 2
            radius = (distribution.high - distribution.low) / 2
        case _:
            raise _unknown(distribution)
    return kind, {
        "action_low": distribution.low,
        "action_high": distribution.high,
        "action_center": center,
        "action_radius": radius,
        "std": np.array(distribution.std),
        "log_std_range": np.array(LOG_STD_RANGE, float),
    }


def _features(features: Encoding) -> _Inputs:
    match features:
        case OneHot():
            return _Inputs("position", {})
        case ListedFeatures():
            return _Inputs("listed", features._asdict())
        case ComputedFeatures(coder=AffineCoder()):
            return _Inputs("affine", {})
        case ComputedFeatures(coder=CallbackCoder()):
            return _Inputs("python", {})
        case ComputedFeatures(coder=TileCoder() as tiles):
            arrays = {"tiles": tiles.tiles, "shifts": tiles.shifts, "strides": tiles.strides}
            return _Inputs("tiles", tiles.scaling._asdict() | arrays)
        case ComputedFeatures(coder=GridCoder() as grid):
            return _Inputs("grid", grid.scaling._asdict() | {"counts": grid.counts})
        case ComputedFeatures(coder=DenseCoder() as dense):
            arrays = {"terms": dense.terms, "sharpness": dense.sharpness}
            return _Inputs(DENSE_FORMS[dense.form], dense.scaling._asdict() | arrays)
    raise _unknown(features)


def _network_inputs(inputs: Inputs) -> _Inputs:
    match inputs:
        case Scaled():
            return _Inputs("scaled", inputs._asdict())
        case OneHotInputs():
            return _Inputs("one-hot", inputs._asdict())
    raise _unknown(inputs)


def _perceptron(architecture: Perceptron, weights: Array, width: int) -> dict[str, Array]:
    """`0.weight` has the scaling folded in, which loses the digits of observations far from 0."""
    rows = architecture.inputs.size() + 1
    columns = (*architecture.hidden, width)[0]
    return {
        "first_layer": weights[: rows * columns].reshape(rows, columns),
        "hidden": np.array(architecture.hidden, np.int64),
        "activation": np.array(architecture.activation),
    }


def _unknown(part: object) -> SterlingError:
    return SterlingError(
        f"A policy's file cannot hold its {type(part).__name__}. Save the learner, and use the "
        "policy of the one that sl.load returns."
    )
