"""An env's masks, as sets of bits, and the memory of which actions each state has offered."""

import functools
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

import numpy as np

from sterling.arrays import INDEX, Flags, Integers
from sterling.errors import SterlingError
from sterling.policies.fixed import allowed_by, mask_size
from sterling.spaces import Labels, Parts, Product, Space
from sterling.spaces.part_masks import joint_mask

if TYPE_CHECKING:
    from sterling.models.from_gymnasium import Env

MASK_METHOD = "action_masks"
"""The method by which an env gives its mask to Stable-Baselines3."""

_MASKS_KEPT = 1024


def mask_method(env: "Env") -> Callable[[], object] | None:
    """The outermost `action_masks` of an env and its wrappers. It may be an attribute."""
    if not env.has_wrapper_attr(MASK_METHOD):
        return None
    found = env.get_wrapper_attr(MASK_METHOD)
    return found if callable(found) else functools.partial(env.get_wrapper_attr, MASK_METHOD)


def env_mask(actions: Space, from_info: object, from_method: object) -> object:
    """What both of an env's masks allow. Either may be None."""
    if from_method is None or not isinstance(actions, Labels | Parts):
        return from_info
    # For two parts of two values, flags end to end are as many as the combinations.
    allowed = joint_mask(from_method, actions) if isinstance(actions, Product) else None
    try:
        allowed = allowed_by(from_method, actions) if allowed is None else allowed
    except SterlingError as error:
        raise SterlingError(
            f"{MASK_METHOD}() does not fit the actions. {error} A wrapper that changes the actions "
            f"needs an {MASK_METHOD}() of its own."
        ) from None
    return allowed if from_info is None else allowed & allowed_by(from_info, actions)


class Masks:
    """Bit a of a mask is set if action a is available, or option a where actions have parts.

    Envs repeat few masks, so the recent ones are cached, as bits and as lists of actions.
    """

    def __init__(self, actions: Labels | Parts) -> None:
        self.width = mask_size(actions)
        self.everything = (1 << self.width) - 1
        self.offered: dict[int, int] = {}
        """For each state that was met, every action that it has offered."""
        self.actions = actions
        self._bits_by_bytes: dict[bytes, int] = {}
        self.listed = functools.lru_cache(_MASKS_KEPT)(self._listed)

    def bits(self, mask: object) -> int:
        """The bits of a mask, in any form that a user may give."""
        if isinstance(self.actions, Parts):
            options = allowed_by(mask, self.actions)
            return _packed(options) if self.actions.has_action(options) else 0
        flags = mask if type(mask) is np.ndarray else allowed_by(mask, self.actions)
        key = flags.tobytes() if flags.itemsize == 1 and flags.ndim == 1 else b""
        if key in self._bits_by_bytes:
            return self._bits_by_bytes[key]
        bits = _packed(allowed_by(flags, self.actions))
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
