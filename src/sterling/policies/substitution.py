"""What is done in place of an action that is not available."""

from collections.abc import Sequence

import numpy as np

from sterling.arrays import Floats, Integers, owners
from sterling.spaces import Labels
from sterling.spaces.fields import is_number


def numbers_of(actions: Labels) -> Floats | None:
    """The actions as an array, if they are all numbers."""
    return np.array(list(actions), float) if all(map(is_number, actions)) else None


def ranks_of(preferred: Sequence[int] | Integers, count: int) -> Floats:
    """The place of each of `count` actions, where the `preferred` come first and in their order."""
    ranks = len(preferred) + np.arange(count, dtype=float)
    ranks[np.array(preferred, int)] = np.arange(len(preferred))
    return ranks


class Substitution:
    """The available actions of some states, from which one is picked for any that is wanted.

    State s has the entries `offsets[s]:offsets[s + 1]` of `action`. `scale` places each action on a
    line. If the actions `are_numbers`, it holds them, and the nearest is picked, or the lower of
    two. Otherwise it ranks them, and the first that is available stands in for any other.
    """

    def __init__(
        self, offsets: Integers, action: Integers, scale: Floats, are_numbers: bool
    ) -> None:
        self._offsets = offsets.astype(np.int64)
        self._are_numbers = are_numbers
        in_order = np.argsort(scale, kind="stable")
        self._scale = scale[in_order]
        keys = owners(offsets).astype(np.int64)
        keys *= len(scale)
        keys += np.argsort(in_order).astype(np.min_scalar_type(len(scale)))[action]
        is_sorted = (np.diff(in_order) > 0).all()
        self._entries = None if is_sorted else np.argsort(keys, kind="stable")
        self._keys = keys if self._entries is None else keys[self._entries]

    def entries(self, states: Integers, wanted: Floats) -> Integers:
        """The entry for each state, which has some, and wanted place on the scale."""
        first = self._offsets[states]
        last = self._offsets[states + 1] - 1
        base = states.astype(np.int64) * len(self._scale)
        above = np.searchsorted(self._keys, base + np.searchsorted(self._scale, wanted))
        above = np.minimum(above, last)
        excess = self._scale[self._keys[above] - base] - wanted
        if self._are_numbers:
            below = np.maximum(above - 1, first)
            picked = np.where(
                wanted - self._scale[self._keys[below] - base] <= excess, below, above
            )
        else:
            picked = np.where(excess == 0, above, first)
        return picked if self._entries is None else self._entries[picked]
