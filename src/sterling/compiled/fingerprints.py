"""What tells one kernel with users' code from every other, in any process.

Two kernels have one fingerprint only if they compile to the same machine code. A kind of value that
is not listed here cannot be told from another, and code that reads one is never cached.
"""

import dis
import enum
import hashlib
import inspect
from types import CodeType, FunctionType, ModuleType

import numpy as np
from numba import types

from sterling.arrays import Array
from sterling.compiled.captured import CapturedValues, is_in_cached_package, is_installed
from sterling.compiled.constants import Function, Names
from sterling.compiled.fields import outline
from sterling.compiled.parts import field_names, is_part

_WRITTEN_OUT = {type(None), type(...), bool, int, float, complex, str, bytes, range, slice}
"""The `repr` of each of these says all about it."""
_NEVER_COMPILED = {list, dict, set}
"""Code that reads one does not compile. It may only share its name with something that is read."""
_RAISE = dis.opmap["RAISE_VARARGS"]


class Fingerprint:
    """Of the types of a kernel's arguments, and of all that their code reads."""

    def __init__(self, args: tuple[object, ...], captured: CapturedValues) -> None:
        self._functions = set(captured.functions)
        self._met: dict[int, tuple[int, object]] = {}
        self.arrays: list[Array] = []
        """The global arrays. Only their layout counts, since the code reads them in place."""
        self.classes: list[type] = []
        """The classes that are parts."""
        self.is_complete = True
        """Whether it covers every value."""
        constants = [(name, self._constant(value)) for name, value in captured.items()]
        described = self._constant(outline(args)), constants
        self.digest = hashlib.sha256(repr(described).encode()).hexdigest()

    def _constant(self, value: object) -> object:
        if type(value) in _WRITTEN_OUT or isinstance(value, np.dtype):
            return repr(value)
        match value:
            case enum.Enum():
                return self._constant(type(value)), value.name
            case np.generic():
                return repr(value.dtype), value.tobytes()
            case types.Number() | types.Boolean():
                return "type", value.name
            case tuple():
                return self._constant(type(value)), [self._constant(item) for item in value]
            case frozenset():
                return "set", sorted(repr(self._constant(item)) for item in value)
            case list() | dict() | set() if type(value) in _NEVER_COMPILED:
                return type(value).__name__
            case Function():
                return self._constant(value.function)
            case Names():
                return "names", value.example
            case CodeType():
                return self._code(value)
        if is_installed(value):
            return value.__module__, value.__name__  # type: ignore[attr-defined]
        # It also matters which names stand for one and the same object.
        if id(value) in self._met:
            return self._met[id(value)][0]
        self._met[id(value)] = len(self._met), value
        return self._object(value)

    def _object(self, value: object) -> object:
        """What a part or a module holds is among the captured values."""
        if isinstance(value, np.ndarray) and type(value) in (np.ndarray, np.memmap):
            self.arrays.append(value)
            return "array", repr(outline(value)), value.shape, value.strides
        if isinstance(value, FunctionType) and value in self._functions:
            return "function", is_part(value)
        if isinstance(value, ModuleType) and _has_fixed_names(value):
            return "module", value.__name__
        if isinstance(value, type) and issubclass(value, enum.Enum):
            members = [(name, member.value) for name, member in value.__members__.items()]
            return "enum", value.__name__, issubclass(value, int), self._constant(tuple(members))
        if isinstance(value, type) and field_names(value):
            if is_part(value):
                self.classes.append(value)
            defaults = self._constant(value.__new__.__defaults__)
            return "class", value.__name__, field_names(value), defaults, is_part(value)
        self.is_complete = False
        return "unknown"

    def _code(self, code: CodeType) -> object:
        """Only an exception keeps the place in the file, which a notebook changes every time."""
        instructions = code.co_code
        raises = _RAISE in instructions[::2]
        place = (code.co_filename, list(code.co_lines())) if raises else None
        names = code.co_names, code.co_varnames, code.co_freevars, code.co_cellvars
        arguments = code.co_argcount, code.co_kwonlyargcount, code.co_flags
        constants = self._constant(code.co_consts)
        return instructions, code.co_exceptiontable, constants, names, arguments, place


def _has_fixed_names(module: ModuleType) -> bool:
    """Any other module may make its attributes up as they are asked for."""
    is_plain = type(module) is ModuleType and "__getattr__" not in vars(module)
    return is_plain or is_in_cached_package(module.__name__)


def all_methods(cls: type) -> list[str]:
    """The methods that compiled code could call, but for those that every NamedTuple has."""
    members = inspect.getmembers_static(cls, inspect.isfunction)
    return [name for name, method in members if method.__globals__.get("__name__") != "collections"]
