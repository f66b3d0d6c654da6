"""Masks as sets of bits, and the memory of which actions each state has offered."""

import functools
from collections.abc import Iterable

import numpy as np

from sterling.arrays import INDEX, Flags, Integers
from sterling.policies.fixed import allowed_by, mask_size
from sterling.spaces import Labels, Parts

_MASKS_KEPT = 1024


class Masks:
    """Bit a of a mask is set if action a is available, or option a where actions have parts.

    Envs repeat few masks, so the recent ones are cached, as bits and as lists of actions.
    """

    def __init__(self, actions: Labels | Parts) -> None:
        self.width = mask_size(actions)
        self.everything = (1 << self.width) - 1
        self.offered: dict[int, int] = {}
        """For each state that was met, every action that it has offered."""
        self._actions = actions
        self._bits_by_bytes: dict[bytes, int] = {}
        self.listed = functools.lru_cache(_MASKS_KEPT)(self._listed)

    def bits(self, mask: object) -> int:
        """The bits of a mask, in any form that a user may give."""
        if isinstance(self._actions, Parts):
            options = allowed_by(mask, self._actions)
            return _packed(options) if self._actions.has_action(options) else 0
        flags = mask if type(mask) is np.ndarray else allowed_by(mask, self._actions)
        key = flags.tobytes() if flags.itemsize == 1 and flags.ndim == 1 else b""
        if key in self._bits_by_bytes:
            return self._bits_by_bytes[key]
        bits = _packed(allowed_by(flags, self._actions))
        if key and len(self._bits_by_bytes) < _MASKS_KEPT:
            self._bits_by_bytes[key] = bits
        return bits

    def _listed(self, bits: int) -> memoryview:
        return np.flatnonzero(self.table([bits])).astype(INDEX).data

    def table(self, masks: Iterable[int]) -> Flags:
        """A row of flags for each mask."""
        size = (self.width + 7) // 8
        packed = np.frombuffer(b"".join(bits.to_bytes(size, "little") for bits in masks), np.uint8)
        return np.unpackbits(packed.reshape(-1, size), 1, self.width, "little").astype(bool)

    def remember(self, states: Integers, offered: Flags) -> None:
        self.offered = dict(zip(states.tolist(), map(_packed, offered), strict=True))


def _packed(allowed: Flags) -> int:
    return int.from_bytes(np.packbits(allowed, bitorder="little").tobytes(), "little")
