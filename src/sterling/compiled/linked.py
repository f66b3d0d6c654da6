"""Routines: large pieces of code that are compiled once, and that parts call by address.

A part's methods are compiled again into every kernel that uses them, which would take seconds for
a network's arithmetic.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import numba
from numba import types
from numba.extending import overload

from sterling.compiled.cache import DiskCache
from sterling.compiled.internals.caching import cached
from sterling.compiled.internals.calls import address_of, call_routine
from sterling.compiled.parts import HOT, INLINED, part

F = TypeVar("F", bound=Callable[..., object])
T = TypeVar("T")

# Sums may be reordered and roots approximated, but NaN and infinity must stay visible.
_QUICK = {"reassoc", "contract", "nsz", "arcp"}
_routines: dict[int, Callable[..., None]] = {}
"""By address, for calls from plain Python."""


def routine(function: F) -> F:
    """Compile a function of one part and one number, with quick arithmetic."""
    return cached(function, DiskCache(function), fastmath=_QUICK, **HOT)


def quick(function: F) -> F:
    """A small function for routines to call, with the same arithmetic."""
    return numba.njit(fastmath=_QUICK, inline="always", **HOT)(function)


def in_routine(function: F) -> F:
    """As `quick`, for one with loops. It is compiled once, and not anew at each call of it."""
    options = INLINED | {"forceinline": False, "no_cpython_wrapper": True}
    return numba.njit(fastmath=_QUICK, **options)(function)


def _invoke(address: int, subject: object, number: float) -> None:
    _routines[address](subject, number)


def _compiled_invoke(address: object, subject: object, number: object) -> object:
    return lambda address, subject, number: call_routine(address, subject, number)


overload(_invoke, jit_options=INLINED, strict=False)(_compiled_invoke)


@part
class Linked(NamedTuple):
    """A routine, compiled for one type of subject."""

    address: int

    @classmethod
    def to(cls, function: Callable[[T, float], None], subject: T) -> "Linked":
        """`call` must then be given a part of just the same type as `subject`."""
        if numba.config.DISABLE_JIT:
            address = id(function)
        else:
            address = address_of(function, (numba.typeof(subject), types.float64))
        _routines[address] = function
        return cls(address)

    def call(self, subject: object, number: float) -> None:
        _invoke(self.address, subject, 1.0 * number)
