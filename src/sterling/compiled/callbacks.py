"""Calls from compiled code back into Python."""

import ctypes
from collections.abc import Callable
from typing import NamedTuple

from numba.extending import overload

from sterling.compiled.internals.calls import call_c
from sterling.compiled.parts import INLINED, part

_PROTOTYPE = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64)


def _invoke(address: int, argument: int) -> int:
    return _PROTOTYPE(address)(argument)


def _compiled_invoke(address: object, argument: object) -> object:
    return lambda address, argument: call_c(address, argument)


overload(_invoke, jit_options=INLINED, strict=False)(_compiled_invoke)


class _CallFailed(Exception):
    """Unwinds compiled code after a callback has raised."""


@part
class Callback(NamedTuple):
    """The compiled side of a `PythonCall`, which must outlive it."""

    address: int

    def call(self, row: int) -> bool:
        """Run the Python function. False means that it raised."""
        return _invoke(self.address, row) == 1

    def run(self) -> None:
        """The same, for code that has no way to report a failure but to raise."""
        self.run_with(0)

    def run_with(self, number: int) -> None:
        if not self.call(number):
            raise _CallFailed


class PythonCall:
    """A Python function of one row number that compiled code can call.

    ctypes swallows exceptions, so they are kept here until `reraise` is called.
    """

    def __init__(self, function: Callable[[int], object]) -> None:
        errors: list[BaseException] = []

        def guarded(row: int) -> int:
            try:
                function(row)
            except BaseException as error:
                errors.append(error)
                return 0
            return 1

        self._errors = errors
        self._pointer = _PROTOTYPE(guarded)
        self.callback = Callback(ctypes.cast(self._pointer, ctypes.c_void_p).value or 0)

    def reraise(self) -> None:
        if self._errors:
            raise self._errors.pop()


class Callbacks:
    """Keeps Python calls alive. As a context, it raises what made one of them fail in `run`."""

    def __init__(self) -> None:
        self.calls: list[PythonCall] = []
        self.uses_own_threads = False
        """Whether a call uses threads or a device of its own."""

    def add(self, function: Callable[[int], object]) -> Callback:
        self.calls.append(PythonCall(function))
        return self.calls[-1].callback

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, *_: object) -> None:
        if kind is _CallFailed:
            for call in self.calls:
                call.reraise()
