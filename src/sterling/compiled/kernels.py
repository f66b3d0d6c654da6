"""Kernels: the functions through which Python enters compiled code."""

import os
import textwrap
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import numba
import numpy as np
from numba.core.compiler_lock import global_compiler_lock
from numba.core.errors import NumbaError

from sterling.compiled.cache import DiskCache
from sterling.compiled.parts import HOT, is_ours, uncompilable
from sterling.errors import SterlingError

F = TypeVar("F", bound=Callable[..., Any])
T = TypeVar("T")

if hasattr(os, "register_at_fork"):  # A child would wait for ever for a thread that was compiling.
    os.register_at_fork(
        before=global_compiler_lock.acquire,
        after_in_parent=global_compiler_lock.release,
        after_in_child=global_compiler_lock.release,
    )

_TYPED_FLAGS = 0x1 | 0x2 | 0x100 | 0x400
"""NumPy's bits for C order, Fortran order, aligned and writeable."""


def kernel(function: F) -> F:
    """Compile a function for each set of argument types, without the GIL, cached on disk."""
    dispatcher = numba.njit(nogil=True, no_cfunc_wrapper=True, **HOT)(function)
    dispatcher._cache = DiskCache(function)
    return dispatcher


_entries: dict[Any, Callable[..., Any]] = {}


def _outline(value: Any) -> Any:
    """All that a value's compiled type depends on. Numba takes ten times as long to find that."""
    if isinstance(value, np.ndarray):
        return value.dtype, value.ndim, value.flags.num & _TYPED_FLAGS
    if isinstance(value, tuple):
        return type(value), *map(_outline, value)
    return type(value)


def bind(function: Callable[..., T], *args: Any) -> Callable[[], T]:
    """Compile a kernel for these arguments now, and return a call that skips the dispatch.

    If any argument is plain Python, the call runs the kernel's source uncompiled.
    """
    dispatcher: Any = function
    if entry := _entries.get(key := (function, _outline(args))):
        return partial(entry, *args)
    if (piece := uncompilable(args)) or numba.config.DISABLE_JIT:
        if piece and piece[2] is not None and not is_ours(type(piece[2])):
            field, value, owner = piece
            raise SterlingError(
                f"{type(owner).__qualname__} is a @part, but its field {field} holds a "
                f"{type(value).__qualname__}, which cannot be compiled. Use a number, an array or "
                "a @part there, or remove @part to run it as plain Python."
            )
        return partial(getattr(dispatcher, "py_func", function), *args)
    try:
        _entries[key] = dispatcher.compile(tuple(map(numba.typeof, args)))
        return partial(_entries[key], *args)
    except NumbaError as error:
        # The cause is the innermost of several nested failures.
        cause = textwrap.dedent(str(error).split("Failed in nopython mode")[-1].partition("\n")[2])
        raise SterlingError(
            "A @part does not compile; docs/extending.md lists what compiled code may use. "
            f"Remove @part to run it as plain Python. The compiler says:\n{cause[:2000]}"
        ) from None
