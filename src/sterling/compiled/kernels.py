"""Kernels: the functions through which Python enters compiled code."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numba
import numpy as np

from sterling.compiled import internals
from sterling.compiled.cache import DiskCache
from sterling.compiled.captured import CapturedValues
from sterling.compiled.constants import Explaining, Form, Function
from sterling.compiled.diagnosis import check_randomness, compile_error, field_error
from sterling.compiled.fields import parts_of, uncompilable
from sterling.compiled.parts import HOT, involves_users_code, is_ours
from sterling.errors import SterlingError

F = TypeVar("F", bound=Callable[..., object])
T = TypeVar("T")

_TYPED_FLAGS = 0x1 | 0x2 | 0x100 | 0x400
"""NumPy's bits for C order, Fortran order, aligned and writeable."""

_entries: dict[object, Callable[..., Any]] = {}
"""What to call for each kernel and each outline of its arguments."""

_long: set[Callable[..., object]] = set()
"""The sources of the kernels that `long_kernel` has made."""

_captures: list[CapturedValues] = []
"""The values that are fixed in the users' parts which Numba still holds compiled."""


def kernel(function: F) -> F:
    """Compile a function for each set of argument types, without the GIL, cached on disk.

    Where an argument may hold a user's part, only Python may call the kernel, and through `bind`.
    """
    return internals.cached(function, DiskCache(function), **HOT)


def long_kernel(function: F) -> F:
    """As `kernel`, for one whose calls are long. It compiles sooner, and is slower to enter."""
    _long.add(function)
    return internals.cached(function, DiskCache(function), **_options_of(function))


def _options_of(source: Callable[..., object]) -> dict[str, object]:
    return HOT | ({"pipeline_class": internals.PlainEntryCompiler} if source in _long else {})


def bind(function: Callable[..., T], *args: object) -> Callable[[], T]:
    """Compile a kernel for these arguments now, and return a call that skips the dispatch.

    If any argument is plain Python, the call runs the kernel's source uncompiled.
    """
    key = function, _outline(args)
    if entry := _entries.get(key):
        return partial(entry, *args)
    dispatcher: Any = function
    source = getattr(dispatcher, "py_func", function)
    obstacle = uncompilable(args)
    if obstacle and obstacle.owner is not None and not is_ours(type(obstacle.owner)):
        raise field_error(obstacle)
    if obstacle or numba.config.DISABLE_JIT:
        return partial(source, *args)
    signature = tuple(map(numba.typeof, args))
    if any(map(involves_users_code, signature)):
        _entries[key] = _KernelWithUsersCode(source, args).call
    else:
        _entries[key] = dispatcher.compile(signature)
    return partial(_entries[key], *args)


def _outline(value: object) -> object:
    """All that a value's compiled type depends on. Numba takes ten times as long to find that."""
    if isinstance(value, np.ndarray):
        return value.dtype, value.ndim, value.flags.num & _TYPED_FLAGS
    if isinstance(value, tuple):
        return type(value), *map(_outline, value)
    if isinstance(value, Function):
        return value
    if isinstance(value, Form):
        return value.outline
    return type(value)


class _Compiled(NamedTuple):
    entry: Callable[..., object]
    captured: CapturedValues
    dispatcher: object
    """It owns the entry."""


class _KernelWithUsersCode:
    """A kernel that is compiled again whenever a value that a user's part reads has changed."""

    def __init__(self, source: Callable[..., object], args: tuple[object, ...]) -> None:
        self._source = source
        self._compiled = _compile(source, args)
        for function in self._compiled.captured.functions:
            check_randomness(function)

    def call(self, *args: object) -> object:
        compiled = self._compiled
        if compiled.captured.changed():
            with internals.compiler_lock:
                if self._compiled.captured.changed():  # Another thread may have been first.
                    self._compiled = _compile(self._source, args)
                compiled = self._compiled
        try:
            result = compiled.entry(*args)
        except Exception as error:
            for culprit in parts_of(args, tuple):
                if isinstance(culprit, Explaining) and (explanation := culprit.explanation()):
                    raise explanation from None
            if isinstance(error, IndexError):
                error.add_note(
                    "An index is out of range in a @part of yours, or in a method that it calls. "
                    "Remove @sl.part, or set NUMBA_DISABLE_JIT=1, to see the line."
                )
            raise
        if name := compiled.captured.changed():
            raise SterlingError(
                f"{name} changed while a @part that reads it was running, so the part went on with "
                "the old value. Keep it in an array, and change the array's items."
            )
        return result


def _compile(source: Callable[..., object], args: tuple[object, ...]) -> _Compiled:
    """Compile without Numba's runtime, which is fastest, unless the user's code needs it."""
    with internals.compiler_lock:
        if any(captured.changed() for captured in _captures):
            _forget_users_code()
        try:
            with suppress(Exception):
                compiled = _compile_with(source, args, runtime=False)
                if not internals.allocates(compiled.dispatcher):
                    return compiled
            return _compile_with(source, args, runtime=True)
        except BaseException as error:
            # Some parts did compile, and no record says with which values.
            _forget_users_code()
            if isinstance(error, Exception):
                raise compile_error(error, args) from None
            raise


def _compile_with(
    source: Callable[..., object], args: tuple[object, ...], runtime: bool
) -> _Compiled:
    options = _options_of(source) | internals.runtime_option(runtime)
    dispatcher = internals.cached(source, DiskCache(source), **options)
    with internals.compiling_users_code(runtime):
        entry = dispatcher.compile(tuple(map(numba.typeof, args)))
    captured = CapturedValues(args)
    _captures.append(captured)
    return _Compiled(entry, captured, dispatcher)


def _forget_users_code() -> None:
    internals.forget_users_code(involves_users_code)
    _captures.clear()
