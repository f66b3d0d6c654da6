"""A digest of what an argument means, which is the same in every process.

A pickle will not do: it holds addresses, caches, file names and line numbers.
"""

import dataclasses
import dis
import functools
import hashlib
import inspect
import sys
import sysconfig
import types
from collections.abc import Iterator, Mapping
from pathlib import PurePath
from typing import Any, NamedTuple

import numpy as np

from sterling.compiled import is_ours
from sterling.formats.results import Tabular
from sterling.functions.learned_policy import LearnedPolicy
from sterling.learned_models.fitted import FittedModel
from sterling.models import MDP, storage
from sterling.spaces import Labels
from sterling.training.learner import Learner

_LIBRARIES = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
_CHANGING = ("append", "extend", "add", "put")
_INCIDENTAL = {"__module__", "__doc__", "__firstlineno__", "__slotnames__", "_np_random"}


class _Read(NamedTuple):
    """An outside value that a function uses."""

    name: str
    value: Any


def fingerprint(value: Any, reads: dict[str, str] | None = None) -> str:
    """`reads` gets the digest of each outside value that the user's functions use, by its name."""

    def digest(value: Any, within: tuple[int, ...]) -> str:
        if isinstance(value, np.ndarray) and value.dtype != object:
            kind = f"{value.dtype.str}{value.shape}".encode()
            return hashlib.sha256(kind + hashlib.sha256(value.tobytes()).digest()).hexdigest()
        if isinstance(value, int | float | np.integer | np.floating):
            return repr(int(value) if value % 1 == 0 else float(value))
        if value is None or isinstance(value, str | bytes | range | PurePath | np.generic):
            return hashlib.sha256(repr(value).encode()).hexdigest()
        if id(value) in within:
            return "itself"
        parts = [digest(item, (*within, id(value))) for item in _contents(value)]
        if isinstance(value, _Read) and reads is not None:
            reads[value.name] = parts[-1][:32]
        unordered = isinstance(value, set | frozenset)
        return hashlib.sha256(" ".join(sorted(parts) if unordered else parts).encode()).hexdigest()

    with np.errstate(invalid="ignore"):
        return digest(value, ())[:32]


def _contents(value: Any) -> Any:
    match value:
        case MDP():
            header, arrays = storage.pack(value)
            del header["evidence"]  # It only describes the model, and changes no run.
            return header, arrays
        case FittedModel():
            return [value.problem()]
        case Learner():
            return [value.policy]
        case LearnedPolicy():
            return [value.weights, value.distribution]
        case Tabular():
            return [value._columns(), getattr(value, "states", None)]
        case _Read():
            return value
        case Mapping():
            return list(value.items())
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
        case _ if "__wrapped__" in getattr(value, "__dict__", ()) and not inspect.isfunction(value):
            return [value.__wrapped__]
        case types.ModuleType():
            return [value.__name__]
        case types.CodeType():
            return [value.co_code, value.co_consts, value.co_names]
        case type() | types.FunctionType() if not _is_users(value):
            return [value.__qualname__, *([] if is_ours(value) else _closure(value).items())]
        case types.FunctionType():
            return [value.__code__, value.__defaults__, value.__kwdefaults__, *_read(value)]
        case type():
            own = {n: v for n, v in vars(value).items() if _is_behavior(n, v)}
            return [value.__qualname__, value.__bases__, own]
    return [type(value), getattr(value, "__name__", None), _state(value)]


def _state(value: Any) -> Any:
    """Of our own settings, those that were changed, so that a new setting changes no digest."""
    if dataclasses.is_dataclass(value):
        given = ((field, getattr(value, field.name)) for field in dataclasses.fields(value))
        ours = is_ours(type(value))
        return {f.name: v for f, v in given if not (ours and _is_default(v, f.default))}
    if hasattr(value, "to_numpy"):  # a frame or a series
        return [np.asarray(x) for x in (value, *getattr(value, "axes", ()))]
    if hasattr(value, "requires_grad"):  # a tensor
        return [np.asarray(value.detach().cpu()), value.requires_grad]
    if not hasattr(value, "__dict__") or getattr(value, "__slots__", False):
        try:
            pieces = value.__reduce_ex__(4)[1:]
        except TypeError:  # A lock or an open file is no setting.
            return None
        return [list(piece) if isinstance(piece, Iterator) else piece for piece in pieces]
    return {
        name: item
        for name, item in vars(value).items()
        if name not in _INCIDENTAL
        and not isinstance(getattr(type(value), name, None), functools.cached_property)
    }


def _is_behavior(name: str, member: Any) -> bool:
    """Of a class: its methods and constants, without what Python adds."""
    special = name.startswith(("__", "_abc"))
    return not special or (callable(member) and not name.startswith("__annotate"))


def _is_default(value: Any, default: Any) -> bool:
    return default is not dataclasses.MISSING and fingerprint(value) == fingerprint(default)


def _is_users(definition: Any) -> bool:
    """Code that is installed is known by its name, and the user's own by what it does."""
    module = definition.__name__ if inspect.ismodule(definition) else definition.__module__ or ""
    home, built_in = sys.modules.get(module), module in sys.builtin_module_names
    installed = (getattr(home, "__file__", None) or "").startswith(_LIBRARIES)
    generated = isinstance(definition, types.FunctionType) and definition.__name__[:2] == "__"
    generated = generated and definition.__code__.co_filename == "<string>"
    return not (built_in or installed or generated or module.partition(".")[0] == "sterling")


def _closure(function: Any) -> dict[str, Any]:
    cells = getattr(function, "__closure__", None) or ()
    names = function.__code__.co_freevars if cells else ()
    return {n: c.cell_contents for n, c in zip(names, cells, strict=True) if c != types.CellType()}


def _read(function: Any) -> Iterator[_Read]:
    """The outside values that a function uses. What it changes, as a counter, is no setting."""
    steps = list(_instructions(function.__code__))
    outside, used, changed = function.__globals__ | _closure(function), set(), set()
    for at, step in enumerate(steps):
        if step.opname.endswith(("_GLOBAL", "_DEREF")) and (name := step.argval) in outside:
            used.add(name)
            first, *after = [*steps[at + 1 : at + 4], step]
            stores = [later.opname for later in after[:2]]
            stored = stores[:1] == ["STORE_SUBSCR"] or stores == ["COPY", "COPY"]
            if stored and isinstance(outside[name], dict) and "CONST" in first.opname:
                outside[name] = {k: v for k, v in outside[name].items() if k != first.argval}
            elif stored or step.opname.startswith("STORE") or first.argval in _CHANGING:
                changed.add(name)
    attributes = sorted({step.argval for step in steps if step.opcode in dis.hasname})
    for name in sorted(used - changed):
        yield from _named(name, outside[name], attributes)


def _named(name: str, value: Any, attributes: list[str]) -> Iterator[_Read]:
    """Of the user's own module, those of its values that the code mentions."""
    if isinstance(value, types.ModuleType) and _is_users(value):
        for own in attributes:
            if own in vars(value) and own not in name.split("."):
                yield from _named(f"{name}.{own}", vars(value)[own], attributes)
    else:
        yield _Read(name, value)


def _instructions(code: types.CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for inner in code.co_consts:
        if isinstance(inner, types.CodeType):
            yield from _instructions(inner)
