"""Kernels with users' code, which follow each change of that code and are cached on disk."""

import pickle
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple, TypeAlias

import numba

from sterling.compiled import cache
from sterling.compiled.captured import CapturedValues
from sterling.compiled.constants import Explaining
from sterling.compiled.diagnosis import check_randomness, compile_error
from sterling.compiled.fields import parts_of
from sterling.compiled.fingerprints import Fingerprint, all_methods
from sterling.compiled.internals import exporting, runtime
from sterling.compiled.internals.pipelines import new_kernel
from sterling.compiled.internals.users_parts import forget_users_code, kept_alive
from sterling.compiled.parts import HOT, compiled_methods, involves_users_code, note_compiled
from sterling.errors import SterlingError

_Methods: TypeAlias = dict[str, list[str]]
"""For the name of each of the user's classes, the methods that are compiled."""
_LONGEST_INDEX = 20
"""Ours. Classes with the same names and fields may call so many different sets of methods."""

_addresses: defaultdict[str, list[list[int]]] = defaultdict(list)
"""For each fingerprint, the addresses of each set of global arrays that it has been met with."""


class _Compiled(NamedTuple):
    entry: Callable[..., object]
    captured: CapturedValues


class KernelWithUsersCode:
    """A kernel that is compiled again whenever a value that a user's part reads has changed."""

    def __init__(self, source: Callable[..., object], args: tuple[object, ...]) -> None:
        self._source = source
        self._compiled = _load_or_compile(source, args)
        for function in self._compiled.captured.functions:
            check_randomness(function)

    def call(self, *args: object) -> object:
        compiled = self._compiled
        if compiled.captured.changed():
            with runtime.compiler_lock:
                if self._compiled.captured.changed():  # Another thread may have been first.
                    self._compiled = _load_or_compile(self._source, args)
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


def _load_or_compile(source: Callable[..., object], args: tuple[object, ...]) -> _Compiled:
    with runtime.compiler_lock:
        disk = cache.DiskCache(source)
        # Only the compiler knows which methods are called, so an index lists those that it found.
        index_key = "index", Fingerprint(args, CapturedValues(args, lambda _: [])).digest
        index: list[_Methods] = pickle.loads(disk.read(index_key) or pickle.dumps([]))
        for methods in [] if exporting.is_extended() else index:
            if compiled := _load(disk, args, methods):
                return compiled

        disk.report_compiling()
        possibly_read = CapturedValues(args, all_methods)
        dispatcher, entry = _compile(source, args)
        captured = CapturedValues(args)
        if not (possibly_read.changed() or exporting.is_extended()):
            methods = _methods_in(Fingerprint(args, captured))
            if _save(disk, args, methods, dispatcher) and methods not in index:
                disk.write(index_key, pickle.dumps([methods, *index][:_LONGEST_INDEX]))
        return _Compiled(entry, captured)


def _methods_in(fingerprint: Fingerprint) -> _Methods:
    methods: _Methods = {}
    for cls in fingerprint.classes:
        methods[cls.__name__] = sorted({*methods.get(cls.__name__, []), *compiled_methods(cls)})
    return methods


def _fingerprint(args: tuple[object, ...], methods: _Methods) -> Fingerprint:
    return Fingerprint(args, CapturedValues(args, lambda cls: methods.get(cls.__name__, [])))


def _load(disk: cache.DiskCache, args: tuple[object, ...], methods: _Methods) -> _Compiled | None:
    fingerprint = _fingerprint(args, methods)
    code = disk.read(_key(fingerprint)) if fingerprint.is_complete else None
    entry = exporting.load(code, fingerprint.arrays) if code else None
    if entry is None:
        return None
    for cls in fingerprint.classes:
        note_compiled(cls, methods.get(cls.__name__, []))
    return _Compiled(entry, CapturedValues(args))


def _save(
    disk: cache.DiskCache, args: tuple[object, ...], methods: _Methods, dispatcher: object
) -> bool:
    """False if the code cannot be kept."""
    fingerprint = _fingerprint(args, methods)
    code = exporting.export(dispatcher, fingerprint.arrays) if fingerprint.is_complete else None
    if code is not None:
        disk.write(_key(fingerprint), code)
    return code is not None


def _key(fingerprint: Fingerprint) -> object:
    """Code is linked to its global arrays, so the same code with other arrays is another entry."""
    kept_alive.extend(fingerprint.arrays)
    addresses = [array.ctypes.data for array in fingerprint.arrays]
    met = _addresses[fingerprint.digest]
    if addresses not in met:
        met.append(addresses)
    return fingerprint.digest, met.index(addresses), exporting.machine()


def _compile(
    source: Callable[..., object], args: tuple[object, ...]
) -> tuple[object, Callable[..., object]]:
    """Compile without Numba's runtime, which is fastest, unless the user's code needs it."""
    # Numba holds the parts that it has compiled, with the values that their globals had then.
    forget_users_code(involves_users_code)
    try:
        with suppress(Exception):
            dispatcher, entry = _compile_with(source, args, has_runtime=False)
            if not runtime.allocates(dispatcher):
                return dispatcher, entry
        return _compile_with(source, args, has_runtime=True)
    except Exception as error:
        raise compile_error(error, args) from None


def _compile_with(
    source: Callable[..., object], args: tuple[object, ...], has_runtime: bool
) -> tuple[object, Callable[..., object]]:
    """The dispatcher, and its entry."""
    dispatcher = new_kernel(source, **HOT | runtime.runtime_option(has_runtime))
    with runtime.compiling_users_code(has_runtime), exporting.unique_names():
        entry = dispatcher.compile(tuple(map(numba.typeof, args)))
    kept_alive.append(dispatcher)
    return dispatcher, entry
