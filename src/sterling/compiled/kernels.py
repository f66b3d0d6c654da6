"""Kernels: the functions through which Python enters compiled code."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import numba

from sterling.compiled.cache import DiskCache
from sterling.compiled.constants import Function
from sterling.compiled.diagnosis import field_error
from sterling.compiled.fields import outline, uncompilable
from sterling.compiled.internals.caching import cached
from sterling.compiled.parts import HOT, is_ours
from sterling.compiled.users_kernels import KernelWithUsersCode

F = TypeVar("F", bound=Callable[..., object])
T = TypeVar("T")


_entries: dict[object, Callable[..., Any]] = {}
"""What to call for each kernel and each outline of its arguments."""


def kernel(function: F) -> F:
    """Compile a function for each set of argument types, without the GIL, cached on disk.

    Where an argument may hold a user's part, only Python may call the kernel, and through `bind`.
    """
    return cached(function, DiskCache(function), **HOT)


def bind(function: Callable[..., T], *args: object) -> Callable[[], T]:
    """Compile a kernel for these arguments now, and return a call that skips the dispatch.

    If any argument is plain Python, the call runs the kernel's source uncompiled.
    """
    key = function, outline(args)
    if entry := _entries.get(key):
        return partial(entry, *args)
    dispatcher: Any = function
    source = getattr(dispatcher, "py_func", function)
    obstacle = uncompilable(args)
    if obstacle and obstacle.owner is not None and not is_ours(type(obstacle.owner)):
        raise field_error(obstacle)
    if obstacle or numba.config.DISABLE_JIT:
        return partial(source, *args)
    if _may_hold_users_code(args):
        _entries[key] = KernelWithUsersCode(source, args).call
    else:
        _entries[key] = dispatcher.compile(tuple(map(numba.typeof, args)))
    return partial(_entries[key], *args)


def _may_hold_users_code(value: object) -> bool:
    if not isinstance(value, tuple):
        return isinstance(value, Function)
    is_users = type(value) is not tuple and not is_ours(type(value))
    return is_users or any(map(_may_hold_users_code, value))
