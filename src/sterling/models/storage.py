"""A model as one part of a learner's checkpoint."""

from typing import Any

from sterling.arrays import Array
from sterling.models import npz
from sterling.models.mdp import MDP
from sterling.models.npz import pack

__all__ = ["pack", "unpack"]


def unpack(header: dict[str, Any], arrays: dict[str, Array]) -> MDP:
    """The inverse of `pack`. It takes the model's arrays out of `arrays`."""
    return npz.unpack(header, arrays, MDP)
