"""The named sets of states that a model may have, and the question that came with it."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from sterling.arrays import Array, Flags

_PREFIX = "goals."


@dataclass(frozen=True)
class Goals:
    sets: Mapping[str, Flags] = field(default_factory=dict)

    def to_arrays(self) -> dict[str, Array]:
        """The arrays in which a file keeps these."""
        return {_PREFIX + name: flags for name, flags in self.sets.items()}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> "Goals":
        """The inverse of `to_arrays`. Other arrays are ignored."""
        names = [name for name in arrays if name.startswith(_PREFIX)]
        return cls({name.removeprefix(_PREFIX): arrays[name] for name in names})
