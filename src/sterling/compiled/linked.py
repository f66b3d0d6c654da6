"""Routines: large pieces of code that are compiled once, and that parts call by address.

A part's methods are compiled again into every kernel that uses them, which would take seconds for
a network's arithmetic.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numba
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, overload

from sterling.compiled.cache import DiskCache
from sterling.compiled.parts import HOT, part

F = TypeVar("F", bound=Callable[..., None])

# Sums may be reordered and roots approximated, but NaN and infinity must stay visible.
_QUICK = {"reassoc", "contract", "nsz", "arcp"}
_routines: dict[int, Callable[[Any, float], None]] = {}


def routine(function: F) -> F:
    """Compile a function of one part and one number, with quick arithmetic."""
    dispatcher = numba.njit(nogil=True, no_cfunc_wrapper=True, fastmath=_QUICK, **HOT)(function)
    dispatcher._cache = DiskCache(function)
    return dispatcher


def quick(function: Callable[..., Any]) -> Any:
    """A small function for routines to call, with the same arithmetic."""
    return numba.njit(fastmath=_QUICK, inline="always", **HOT)(function)


def _invoke(address: int, subject: Any, number: float) -> None:
    _routines[address](subject, number)


def _emit_call(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    convention, kinds = context.call_conv, signature.args[1:]
    pointer = convention.get_function_type(types.none, kinds).as_pointer()
    callee = builder.inttoptr(args[0], pointer)
    status, _ = convention.call_function(builder, callee, types.none, kinds, args[1:])
    with cgutils.if_unlikely(builder, status.is_error):
        convention.return_status_propagate(builder, status)
    return context.get_dummy_value()


_call_address = intrinsic(
    lambda _, address, subject, number: (
        types.none(types.int64, subject, types.float64),
        _emit_call,
    )
)
overload(_invoke, jit_options=HOT)(
    lambda address, subject, number: (
        lambda address, subject, number: _call_address(address, subject, number)
    )
)


@part
class Linked(NamedTuple):
    address: int

    @classmethod
    def to(cls, function: Callable[[Any, float], None], subject: Any) -> "Linked":
        """`call` must then be given a part of just the same type as `subject`."""
        dispatcher: Any = function
        address = id(function)
        if not numba.config.DISABLE_JIT:
            dispatcher.compile(signature := (numba.typeof(subject), types.float64))
            result = dispatcher.overloads[signature]
            address = result.library.get_pointer_to_function(result.fndesc.llvm_func_name)
        _routines[address] = function
        return cls(address)

    def call(self, subject: Any, number: float) -> None:
        _invoke(self.address, subject, 1.0 * number)
