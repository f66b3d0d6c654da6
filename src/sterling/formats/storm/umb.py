"""The arrays of a model that Storm has built, from its Unified Markov Binary format (UMB).

That is a tar archive of flat arrays, which `index.json` describes. Going through it is far quicker
than walking Storm's matrix from Python.
"""

import json
import tarfile
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from sterling.arrays import INDEX, Array, Flags, Floats, Integers

Json = dict[str, Any]


class RewardStructure(NamedTuple):
    """The rewards for leaving each state, and for each choice. Either may be absent."""

    of_states: Floats | None
    of_choices: Floats | None


@dataclass(frozen=True)
class ExplicitModel:
    """A model in Storm's terms: a choice is a state with an action, and a branch is an outcome.

    State s has the choices `choices[s]:choices[s + 1]`, and choice c has the branches
    `branches[c]:branches[c + 1]`.
    """

    choices: Integers
    branches: Integers
    target: Integers
    probability: Floats
    action: Integers
    """The position of each choice's name in `action_names`. A choice with no name has ""."""
    action_names: list[str]
    labels: dict[str, Flags]
    rewards: dict[str, RewardStructure]
    variables: dict[str, Array]
    """The value of each integer or boolean variable in each state."""


def read_umb(path: Path) -> ExplicitModel:
    """Read an archive that is not compressed."""
    with tarfile.open(path, "r:") as tar:
        archive = _Archive(path, {member.name: member for member in tar})
    index = json.loads(archive.array("index.json", np.uint8).tobytes())
    size = index["transition-system"]["#states"]
    annotations = index.get("annotations", {})

    labels = {"init": archive.flags("state-is-initial.bin", size)}
    for key, entry in annotations.get("aps", {}).items():
        name = entry.get("alias", key)
        labels[name] = archive.flags(f"annotations/aps/{key}/states/values.bin", size)
    rewards = {}
    for key, entry in annotations.get("rewards", {}).items():
        rewards[entry.get("alias", key)] = RewardStructure(
            archive.optional(f"annotations/rewards/{key}/states/values.bin", "<f8"),
            archive.optional(f"annotations/rewards/{key}/choices/values.bin", "<f8"),
        )

    choices = archive.optional("state-to-choices.bin", "<i8")
    branches = archive.array("choice-to-branches.bin", "<i8")
    action = archive.optional("actions/choices/values.bin", "<u4")
    return ExplicitModel(
        choices=np.arange(size + 1) if choices is None else choices,
        branches=branches,
        target=archive.array("branch-to-target.bin", "<i8").astype(INDEX),
        probability=archive.array("branch-to-probability.bin", "<f8"),
        action=np.zeros(len(branches) - 1, INDEX) if action is None else action,
        action_names=archive.strings("actions/choices") or [""],
        labels=labels,
        rewards=rewards,
        variables=_variables(archive, index, size),
    )


class _Archive(NamedTuple):
    path: Path
    members: dict[str, tarfile.TarInfo]

    def array(self, name: str, dtype: DTypeLike) -> Array:
        member = self.members[name]
        count = member.size // np.dtype(dtype).itemsize
        return np.fromfile(self.path, dtype, count, offset=member.offset_data)

    def optional(self, name: str, dtype: DTypeLike) -> Array | None:
        return self.array(name, dtype) if name in self.members else None

    def flags(self, name: str, count: int) -> Flags:
        return np.unpackbits(self.array(name, np.uint8), count=count, bitorder="little").view(bool)

    def strings(self, folder: str) -> list[str]:
        offsets = self.optional(f"{folder}/string-mapping.bin", "<i8")
        if offsets is None:
            return []
        text = self.array(f"{folder}/strings.bin", np.uint8).tobytes()
        return [text[first:stop].decode() for first, stop in pairwise(offsets)]


def _variables(archive: _Archive, index: Json, size: int) -> dict[str, Array]:
    """Each state is a row of bytes, in which its variables are packed bit by bit."""
    packed = archive.optional("valuations/states/valuations.bin", np.uint8)
    if packed is None or not len(packed):
        return {}
    by_byte = np.ascontiguousarray(packed.reshape(size, -1).T)
    [layout] = index["valuations"]["states"]["classes"]
    variables = {}
    first_bit = 0
    for entry in layout["variables"]:
        if "padding" in entry:
            first_bit += entry["padding"]
            continue
        kind = entry["type"]["type"]
        width = entry["type"].get("size", 1 if kind == "bool" else 64)
        if kind == "bool":
            variables[entry["name"]] = _bits(by_byte, first_bit, width).astype(bool)
        elif kind in ("int", "uint"):
            values = _bits(by_byte, first_bit, width).astype(np.int64)
            if kind == "int":  # Shifting up and back down extends the sign.
                values = (values << (64 - width)) >> (64 - width)
            variables[entry["name"]] = _narrowed(values + entry.get("offset", 0))
        first_bit += width
    return variables


def _bits(by_byte: Array, first: int, width: int) -> Integers:
    """The number in bits first:first + width of each state, which has its lowest bit first."""
    byte, shift = divmod(first, 8)
    largest = 2**width - 1
    dtype = np.min_scalar_type(largest)
    values = (by_byte[byte] >> shift).astype(dtype)
    for step, place in enumerate(range(8 - shift, width, 8), 1):
        values |= by_byte[byte + step].astype(dtype) << place
    return values & largest


def _narrowed(values: Integers) -> Integers:
    """The values in the smallest signed type that holds them."""
    return values.astype(np.min_scalar_type(min(int(values.min()), -1 - int(values.max()))))
