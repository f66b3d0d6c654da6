"""A policy's description as a NumPy archive."""

from typing import TypeVar, get_args

import numpy as np

from sterling.arrays import Array
from sterling.errors import SterlingError
from sterling.files import PathLike
from sterling.formats import archive
from sterling.policies.portable.description import (
    Description,
    DistributionKind,
    FunctionKind,
    InputsKind,
    label_array,
)
from sterling.policies.provenance import provenance_in
from sterling.spaces import Labels, Product, Space
from sterling.spaces.storage import describe, restore_space

KIND = "policy"

_Kind = TypeVar("_Kind", bound=str)

_WEIGHTS_ALONE = {"weights", "0.weight", "head.weight"}
"""A file that has no header, and one of these arrays, is a policy in the earlier format."""


def write_npz(policy: Description, path: PathLike) -> None:
    header = {"states": describe(policy.states), "actions": describe(policy.actions)}
    arrays = policy.arrays | _state_arrays(policy.states)
    arrays["inputs"] = np.array(policy.inputs)
    arrays["function"] = np.array(policy.function)
    arrays["distribution"] = np.array(policy.distribution)
    if isinstance(policy.actions, Labels):
        arrays["actions"] = label_array(policy.actions)
    if policy.provenance is not None:
        arrays |= policy.provenance.to_arrays()
    archive.write_archive(path, KIND, header, arrays)


def _state_arrays(states: Space) -> dict[str, Array]:
    """Finite states, for a program that has only NumPy. Sterling reads them from the header."""
    if not isinstance(states, Labels):
        return {}
    if isinstance(states, Product):
        ranges = states.ranges
    elif isinstance(states.items, range):
        ranges = [states.items]
    else:
        return {"states": label_array(states)}
    return {"state_ranges": np.array([[one.start, one.step, len(one)] for one in ranges])}


def holds_policy(path: PathLike) -> bool:
    """Whether `save` of a policy wrote the file, in any release."""
    kind, names = archive.peek(path)
    return kind == KIND or ("header" not in names and not _WEIGHTS_ALONE.isdisjoint(names))


def read_npz(path: PathLike) -> Description:
    """The description in a file for which `holds_policy` is true."""
    arrays = archive.read_arrays(path)
    if "header" not in arrays:
        raise SterlingError(
            f"{path} holds only a policy's weights, in a format with no header. It does not say "
            "what its features, activation or actions were. Read the weights with numpy.load, or "
            "load the learner and save its policy again."
        )
    header = archive.unpack(path, KIND, arrays)
    with archive.blaming(path):
        return Description(
            states=restore_space(header["states"]),
            actions=restore_space(header["actions"]),
            inputs=_kind(arrays["inputs"], get_args(InputsKind)),
            function=_kind(arrays["function"], get_args(FunctionKind)),
            distribution=_kind(arrays["distribution"], get_args(DistributionKind)),
            arrays=arrays,
            provenance=provenance_in(arrays),
        )


def _kind(name: Array, known: tuple[_Kind, ...]) -> _Kind:
    for kind in known:
        if kind == str(name):
            return kind
    raise ValueError(f"it has a stage of the unknown kind {name!s:.40}")
