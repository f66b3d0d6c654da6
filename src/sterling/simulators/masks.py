"""Masks as sets of bits, and the memory of which actions each state has offered."""

import functools
from typing import Any

import numpy as np

from sterling.arrays import INDEX, Flags, Integers
from sterling.policies.fixed import allowed_by
from sterling.spaces import Labels

_MASKS_KEPT = 1024


class Masks:
    """Envs repeat few masks, so the recent ones are kept in both forms."""

    def __init__(self, actions: Labels) -> None:
        self.width, self.everything = len(actions), (1 << len(actions)) - 1
        self.offered: dict[int, int] = {}
        """For each state that was met, every action that it has offered."""
        self._actions, self._known = actions, dict[bytes, int]()
        self.listed = functools.lru_cache(_MASKS_KEPT)(self._listed)

    def bits(self, mask: Any) -> int:
        if type(mask) is not np.ndarray:
            mask = allowed_by(mask, self._actions)
        key = mask.tobytes() if mask.itemsize == 1 and mask.ndim == 1 else b""
        if key in self._known:
            return self._known[key]
        bits = _packed(allowed_by(mask, self._actions))
        if key and len(self._known) < _MASKS_KEPT:
            self._known[key] = bits
        return bits

    def _listed(self, bits: int) -> memoryview:
        return np.flatnonzero(self.table([bits])).astype(INDEX).data

    def table(self, masks: Any) -> Flags:
        size = (self.width + 7) // 8
        packed = np.frombuffer(b"".join(bits.to_bytes(size, "little") for bits in masks), np.uint8)
        return np.unpackbits(packed.reshape(-1, size), 1, self.width, "little").astype(bool)

    def remember(self, states: Integers, offered: Flags) -> None:
        self.offered = dict(zip(states.tolist(), map(_packed, offered), strict=True))


def _packed(allowed: Flags) -> int:
    return int.from_bytes(np.packbits(allowed, bitorder="little").tobytes(), "little")
