"""A digest of what an argument means, which is the same in every process.

A pickle will not do: it holds addresses, caches, file names and line numbers.
"""

import dataclasses
import dis
import functools
import hashlib
import numbers
import sys
import sysconfig
import types
from collections.abc import Iterator, Mapping
from pathlib import PurePath
from typing import Any

import numpy as np

from sterling.compiled import is_ours
from sterling.formats.results import Tabular
from sterling.loop.acting import LearnedPolicy
from sterling.loop.learner import Learner
from sterling.modeling.fitted import FittedModel
from sterling.models import MDP, storage
from sterling.spaces import Labels

_LIBRARIES = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
_CHANGING = {"append", "extend", "add", "put", "STORE_SUBSCR", "COPY"}
_INCIDENTAL = {"__module__", "__doc__", "__firstlineno__", "__slotnames__", "_np_random"}


def fingerprint(value: Any) -> str:
    return _digest(value, ())[:32]


def _digest(value: Any, within: tuple[int, ...]) -> str:
    if isinstance(value, np.ndarray) and value.dtype != object:
        kind = f"{value.dtype.str}{value.shape}".encode()
        return hashlib.sha256(kind + hashlib.sha256(value.tobytes()).digest()).hexdigest()
    if isinstance(value, numbers.Real):
        return repr(int(value) if float(value).is_integer() else float(value))  # type: ignore[call-overload]
    if value is None or isinstance(value, str | bytes | range | PurePath | np.generic):
        return hashlib.sha256(repr(value).encode()).hexdigest()
    if id(value) in within:
        return "itself"
    parts = [_digest(item, (*within, id(value))) for item in _contents(value)]
    unordered = isinstance(value, set | frozenset)
    return hashlib.sha256(" ".join(sorted(parts) if unordered else parts).encode()).hexdigest()


def _contents(value: Any) -> Any:
    match value:
        case MDP():
            return storage.pack(value)
        case FittedModel():
            return [value.problem()]
        case Learner():
            return [value.policy]
        case LearnedPolicy():
            return [value.weights, value.distribution]
        case Tabular():
            return [value._columns(), getattr(value, "states", None)]
        case Mapping():
            return value.items()
        case _ if hasattr(type(value), "_fields"):
            kept = [
                v
                for name, v in zip(value._fields, value, strict=True)
                if not name.startswith("scratch")
            ]
            return [type(value), *kept]
        case list() | tuple() | set() | frozenset() | Labels():
            return value
        case np.ndarray():
            return value.tolist()
        case functools.partial():
            return [value.func, value.args, value.keywords]
        case types.MethodType():
            return [value.__func__, value.__self__]
        case staticmethod() | classmethod():
            return [value.__func__]
        case property():
            return [value.fget]
        case types.ModuleType():
            return [value.__name__]
        case types.CodeType():
            return [value.co_code, value.co_consts, value.co_names]
        case type() | types.FunctionType() if not _is_users(value):
            return [value.__qualname__, *([] if is_ours(value) else _closure(value).items())]
        case types.FunctionType():
            return [value.__code__, value.__defaults__, value.__kwdefaults__, dict(_read(value))]
        case type():
            own = {n: v for n, v in vars(value).items() if not n.startswith("_") or callable(v)}
            return [value.__qualname__, value.__bases__, own]
    return [type(value), getattr(value, "__name__", None), _state(value)]


def _state(value: Any) -> Any:
    """Of our own settings, those that were changed, so that a new setting changes no digest."""
    if dataclasses.is_dataclass(value) and is_ours(type(value)):
        given = ((field, getattr(value, field.name)) for field in dataclasses.fields(value))
        return {f.name: v for f, v in given if _digest(v, ()) != _digest(f.default, ())}
    if hasattr(value, "to_numpy") or hasattr(value, "numpy"):  # a frame or a tensor
        array = value.detach().cpu() if hasattr(value, "detach") else value
        return [np.asarray(array), list(getattr(value, "columns", ()))]
    return {
        name: item
        for name, item in getattr(value, "__dict__", {}).items()
        if name not in _INCIDENTAL
        and not isinstance(getattr(type(value), name, None), functools.cached_property)
    }


def _is_users(definition: Any) -> bool:
    """Code that is installed is known by its name, and the user's own by what it does."""
    home = sys.modules.get(definition.__module__ or "")
    built_in = definition.__module__ in sys.builtin_module_names
    installed = (getattr(home, "__file__", None) or "").startswith(_LIBRARIES)
    generated = isinstance(definition, types.FunctionType) and definition.__name__[:2] == "__"
    generated = generated and definition.__code__.co_filename == "<string>"
    return not (built_in or installed or generated or is_ours(definition))


def _closure(function: Any) -> dict[str, Any]:
    cells = getattr(function, "__closure__", None) or ()
    names = function.__code__.co_freevars if cells else ()
    return {n: c.cell_contents for n, c in zip(names, cells, strict=True) if c != types.CellType()}


def _read(function: Any) -> Iterator[tuple[str, Any]]:
    """The outside values that a function uses. One that it changes, as a counter, is no setting."""
    steps = list(_instructions(function.__code__))
    outside, used, changed = function.__globals__ | _closure(function), set(), set()
    for at, step in enumerate(steps):
        if step.opname.endswith(("_GLOBAL", "_DEREF")):
            used.add(step.argval)
            after = {later.opname for later in steps[at + 2 : at + 3]}
            after |= {later.argrepr.split(" +")[0] for later in steps[at + 1 : at + 2]}
            if step.opname.startswith("STORE") or after & _CHANGING:
                changed.add(step.argval)
    return ((name, outside[name]) for name in sorted(used - changed) if name in outside)


def _instructions(code: types.CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for inner in code.co_consts:
        if isinstance(inner, types.CodeType):
            yield from _instructions(inner)
