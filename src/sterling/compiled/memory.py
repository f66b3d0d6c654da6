"""Copying bytes by address, so that one piece of compiled code serves arrays of every type."""

import ctypes

from numba.extending import overload

from sterling.compiled.internals.calls import call_memcpy
from sterling.compiled.parts import INLINED


def copy_bytes(target: int, source: int, count: int) -> None:
    """The two stretches of memory must not overlap, and the caller must keep both alive."""
    ctypes.memmove(int(target), int(source), int(count))


def _compiled(target: object, source: object, count: object) -> object:
    return lambda target, source, count: call_memcpy(target, source, count)


overload(copy_bytes, jit_options=INLINED, strict=False)(_compiled)
