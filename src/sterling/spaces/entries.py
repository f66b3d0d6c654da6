"""The entries of Gymnasium's Dict and Tuple spaces, however they nest."""

import functools
import operator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from sterling.errors import SterlingError

if TYPE_CHECKING:
    import gymnasium


class Entry(NamedTuple):
    path: tuple[object, ...]
    """The keys and positions that lead to it."""
    space: "gymnasium.Space[Any]"

    @property
    def name(self) -> str:
        return "".join(f"[{key!r}]" for key in self.path)

    def is_in_range(self, whole: Any) -> bool:
        """Whether this Discrete or MultiDiscrete entry of a `whole` value is one of its values."""
        space: Any = self.space
        value = functools.reduce(operator.getitem, self.path, whole)
        if not hasattr(space, "nvec"):
            return bool(0 <= int(value) - space.start < space.n)
        digits = np.ravel(value) - space.start.ravel()
        return bool(((digits >= 0) & (digits < space.nvec.ravel())).all())


def entries_of(space: "gymnasium.Space[Any]", path: tuple[object, ...] = ()) -> list[Entry]:
    """The entries in the order in which they are flattened. Any other space is its only entry."""
    from gymnasium import spaces

    if not isinstance(space, spaces.Dict | spaces.Tuple):
        return [Entry(path, space)]
    return [entry for key, inner in _items(space) for entry in entries_of(inner, (*path, key))]


def _items(space: "gymnasium.spaces.Dict | gymnasium.spaces.Tuple[Any]") -> list[tuple[Any, Any]]:
    inner = space.spaces
    return list(inner.items() if isinstance(inner, dict) else enumerate(inner))


def check_flattenable(space: "gymnasium.Space[Any]", name: str) -> None:
    """Refuse a space that is no fixed number of numbers. Name the entry, and a wrapper for it."""
    from gymnasium import spaces

    unusable = [entry for entry in entries_of(space) if not _is_flattenable(entry.space)]
    if not unusable:
        return
    causes = " and ".join(
        f"{name}{entry.name} is a {type(entry.space).__name__}" for entry in unusable
    )
    wrapper = "TransformAction" if "action" in name else "TransformObservation"
    fix = f"Turn it into a Box or a Discrete with gymnasium.wrappers.{wrapper}."
    is_top_level = all(len(entry.path) == 1 for entry in unusable)
    if "action" not in name and is_top_level and isinstance(space, spaces.Dict | spaces.Tuple):
        kept = [key for key, _ in _items(space) if (key,) not in [one.path for one in unusable]]
        if kept:
            fix = (
                f"Remove it with gymnasium.wrappers.FilterObservation(env, {kept}), or turn it "
                f"into numbers with {wrapper}."
            )
    raise SterlingError(f"{causes}, which has no fixed size as an array of numbers. {fix}")


def _is_flattenable(space: "gymnasium.Space[Any]") -> bool:
    from gymnasium import spaces

    try:
        return space.is_np_flattenable and spaces.flatdim(space) >= 0
    except NotImplementedError:  # A class of the user's own need not say.
        return False
