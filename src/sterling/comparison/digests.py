"""Digests of arguments, which tell whether they are still what they were in another process.

A digest is the hash of a cloudpickle stream that is never read back. The user's functions and
classes go into it by value, and installed ones by name. It leaves out what differs between two
runs of one script: addresses, paths, line numbers, caches and the order of sets.
"""

import dataclasses
import functools
import hashlib
import io
import os
import pickle
import random
import sys
import types
from collections import ChainMap, deque
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import cloudpickle
import numpy as np

from sterling.arrays import Array
from sterling.comparison.registrations import envs_that_code_may_make
from sterling.comparison.user_code import is_users
from sterling.compiled import arrays_of, is_ours, is_part
from sterling.compiled.parts import field_names
from sterling.errors import SterlingError
from sterling.formats.results import Tabular
from sterling.functions.learned_policy import LearnedPolicy
from sterling.learned_models.fitted import FittedModel
from sterling.models import MDP, npz
from sterling.models.log import Log
from sterling.spaces import Covariates, Vector
from sterling.training.learner import Learner
from sterling.training.unused import changed_settings

_PROTOCOL = 4
"""It is fixed, because another protocol would change every digest."""
_DIGITS = 32
_ATOMS = {type(None), bool, int, float, str, bytes, tuple}
_ORIGINS = ("headings", "provenance")
_CACHED_FUNCTION = type(functools.cache(abs))


class Digester:
    """Digests values, and collects the globals that the user's code in them reads."""

    def __init__(self) -> None:
        self._unvisited: deque[tuple[str, object]] = deque()
        self._noted: set[tuple[int, str]] = set()
        self._modules: list[types.ModuleType] = []
        self._mentioned: set[str] = set()
        """Every name in the code so far. Any of them may be an attribute of one of `_modules`."""
        self._globals: dict[str, str] = {}
        self.values: dict[str, object] = {}
        """The value of each of `globals()`."""

    def digest(self, value: object) -> str:
        try:
            return _HashingPickler(self, ChainMap()).hash(value)
        except pickle.PicklingError as error:
            raise SterlingError(
                f"A {type(value).__name__} cannot be recorded for a later comparison: {error} Have "
                "your function make that object itself, or leave out out=."
            ) from error

    def globals(self) -> dict[str, str]:
        """The digest of each global, by its name. Those of helper functions are among them."""
        self._note_indirect_reads()
        while self._unvisited:
            name, value = self._unvisited.popleft()
            digest = self.digest(value)
            if name in self._globals:  # Two namespaces can have one name.
                digest = self.digest((self._globals[name], digest))
            self._globals[name] = digest
            self.values[name] = value
            self._note_indirect_reads()
        return dict(sorted(self._globals.items()))

    def note_function(self, function: types.FunctionType) -> None:
        for name in _globals_read_by(function):
            self._note_global(function.__globals__, name)

    def note_code(self, code: types.CodeType) -> None:
        self._mentioned.update(code.co_names)
        self._mentioned.update(text for text in code.co_consts if isinstance(text, str))

    def note_module(self, module: types.ModuleType) -> None:
        if module not in self._modules:
            self._modules.append(module)

    def _note_indirect_reads(self) -> None:
        """What code reaches by a name: modules' attributes, registered envs and the environment."""
        if self._mentioned:
            for spec in envs_that_code_may_make(self._mentioned):
                self._note_once(f"env {spec.id}", spec)
        if self._mentioned & {"environ", "getenv"}:
            for name in sorted(self._mentioned.intersection(os.environ)):
                self._note_once(f"${name}", os.environ[name])
        for module in self._modules:
            for name in sorted(self._mentioned.intersection(module.__dict__)):
                self._note_global(module.__dict__, name)

    def _note_once(self, name: str, value: object) -> None:
        if (id(self), name) not in self._noted:
            self._noted.add((id(self), name))
            self._unvisited.append((name, value))

    def _note_global(self, namespace: Mapping[str, object], name: str) -> None:
        if (id(namespace), name) in self._noted or _is_special(name):
            return
        self._noted.add((id(namespace), name))
        full_name = f"{namespace.get('__name__', '__main__')}.{name}".removeprefix("__main__.")
        self._unvisited.append((full_name, namespace[name]))


class _Seen(NamedTuple):
    number: tuple[int, int]
    """How deep among sets it was met, and in which turn there."""
    value: object
    """It is kept, so that no other object gets its id."""


class _HashingPickler(cloudpickle.Pickler):
    """Pickles into a hash, with a stand-in for each object whose own pickle would vary."""

    def __init__(self, digester: Digester, seen: ChainMap[int, _Seen]) -> None:
        self._hash = hashlib.sha256()
        super().__init__(types.SimpleNamespace(write=self._hash.update), _PROTOCOL)
        self.fast = True  # Pickle's own memo would show which equal strings are one object.
        self._digester = digester
        self._seen = seen

    def hash(self, value: object) -> str:
        self.dump(value)
        return self._hash.hexdigest()[:_DIGITS]

    def persistent_id(self, value: object) -> tuple[object, ...] | None:
        """What is pickled in the place of `value`, or None if that is `value` itself."""
        if type(value) in _ATOMS:
            return None
        if stand_in := _for_numbers(value):
            return stand_in
        if isinstance(value, frozenset):  # Python may or may not merge equal constants.
            return self._for_set(value)
        # Anything else may be met again, even inside itself.
        if id(value) in self._seen:
            return "again", self._seen[id(value)].number
        self._seen[id(value)] = _Seen((len(self._seen.maps), len(self._seen.maps[0])), value)
        if isinstance(value, set):
            return self._for_set(value)
        return self._for_code(value) or _for_ours(value) or _for_libraries(value)

    def _for_set(self, members: Iterable[object]) -> tuple[object, ...]:
        digests = []
        for member in members:
            digests.append(_HashingPickler(self._digester, self._seen.new_child()).hash(member))
        return "set", sorted(digests)

    def _for_code(self, value: object) -> tuple[object, ...] | None:
        match value:
            case types.FunctionType() if is_users(value.__globals__.get("__name__")):
                self._digester.note_function(value)
                defaults = value.__defaults__, value.__kwdefaults__
                return value.__code__, defaults, value.__closure__, dict(value.__dict__)
            case types.FunctionType() if is_users(value.__module__) or "<" in value.__qualname__:
                # A library's decorator or factory made it, from what is in its closure.
                return value.__qualname__, value.__closure__
            case type() if is_users(value.__module__):
                return value.__qualname__, value.__bases__, _class_body(value)
            case type() | types.FunctionType():
                home = "sterling" if is_ours(value) else value.__module__
                return home, value.__qualname__
            case types.BuiltinFunctionType(__self__=types.ModuleType()):
                return value.__module__, value.__name__
            case types.CodeType():
                self._digester.note_code(value)
                signature = value.co_argcount, value.co_kwonlyargcount, value.co_varnames
                body = value.co_code, value.co_exceptiontable, value.co_consts, value.co_names
                return signature, body
            case types.ModuleType() if is_users(value.__name__):
                self._digester.note_module(value)
                return value.__name__, _source_of(value)
            case types.ModuleType():
                return "module", value.__name__
            case functools.cached_property():
                return type(value), value.func
        return None

    def reducer_override(self, value: object) -> object:
        """An object's own pickle, without its caches."""
        if type(value) in self.dispatch_table and not isinstance(value, io.IOBase):
            return NotImplemented
        try:
            reduced = value.__reduce_ex__(_PROTOCOL)
        except RecursionError:
            raise
        except (TypeError, ValueError, RuntimeError, pickle.PicklingError):
            return tuple, ([type(value)],)  # A lock or an open file is no setting.
        if isinstance(reduced, str):  # It is known by this name.
            return tuple, ([type(value), reduced],)
        make, arguments, *rest = reduced
        if rest and isinstance(rest[0], dict):
            rest[0] = {
                key: item
                for key, item in rest[0].items()
                if not (_is_cache(value, key) or _describes(value, key))
            }
        return make, arguments, *rest


def _for_numbers(value: object) -> tuple[object, ...] | None:
    if isinstance(value, np.generic):
        return "scalar", np.asarray(value)
    if isinstance(value, np.dtype):
        return "dtype", str(value)
    if isinstance(value, np.ndarray) and not isinstance(value, np.ma.MaskedArray):
        return value.shape, _array_contents(value)
    return None


def _for_libraries(value: object) -> tuple[object, ...] | None:
    """Objects whose pickles hold an address, a random number or an accident of layout."""
    if _is_default_generator(value):
        return (type(value),)
    is_compiled = type(value).__module__.startswith(("numba.core.registry", "numba.np.ufunc"))
    if is_compiled or isinstance(value, _CACHED_FUNCTION):
        return type(value), value.__dict__.get("__wrapped__")
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(value, pandas.DataFrame | pandas.Series):
        return type(value), value.to_numpy(), [axis.tolist() for axis in value.axes]
    torch = sys.modules.get("torch")
    if torch and isinstance(value, torch.Tensor):
        return value.to_dense().numpy(force=True), value.requires_grad
    return None


def _is_default_generator(value: object) -> bool:
    """Whether it is behind `random.random` or `np.random.rand`. Each process seeds those anew."""
    if isinstance(value, random.Random):
        return value.random == random.random
    return isinstance(value, np.random.RandomState) and value.rand == np.random.rand


def _for_ours(value: object) -> tuple[object, ...] | None:
    """Sterling's own objects count by what they mean, so that a new version changes no digest."""
    match value:
        case MDP():
            header, arrays = npz.contents(value)
            return sorted(header.items()), sorted(arrays.items())
        case FittedModel():
            return (value.problem(),)
        case Learner():
            learned = arrays_of(value._run.actor, "agent")
            return value.agent, value.states, learned, value.returns, value.evaluations
        case LearnedPolicy():
            return value.weights, value.distribution
        case Log():
            log = _without_names(value)
            return log._columns(), log.states, log.actions, log.sign
        case Tabular():
            return (value._columns(),)
        case tuple() if is_part(type(value)):
            fields = zip(field_names(type(value)), value, strict=True)
            return type(value), [item for name, item in fields if not _is_scratch(name, item)]
    if dataclasses.is_dataclass(value) and not isinstance(value, type) and is_ours(type(value)):
        settings = changed_settings(value).items()
        return type(value), sorted(item for item in settings if not _describes(value, item[0]))
    return None


def _without_names(log: Log) -> Log:
    """Covariates that are all numbers count as the plain vectors that they once were."""
    if isinstance(log.states, Covariates) and not log.states.has_text:
        return log._with_spaces(Vector(log.states.space), log.actions, log.rows)
    return log


def _describes(owner: object, attribute: object) -> bool:
    """Whether an attribute only says where one of Sterling's objects came from."""
    return attribute in _ORIGINS and is_ours(type(owner))


def _is_scratch(name: str, field: object) -> bool:
    return name.startswith("scratch") and isinstance(field, np.ndarray)


def _globals_read_by(function: types.FunctionType) -> list[str]:
    """The globals that cloudpickle would send with the function, found on a copy without values."""
    names = [name for name in function.__globals__ if not _is_special(name)]
    namespace = {**dict.fromkeys(names), "__name__": "__main__"}
    cells = tuple(types.CellType() for _ in function.__code__.co_freevars)
    hollow = types.FunctionType(function.__code__, namespace, closure=cells)
    return sorted(pickle.loads(cloudpickle.dumps(hollow)).__globals__.keys() & names)


def _class_body(cls: type) -> list[tuple[str, object]]:
    """The methods and constants of a class, without the bookkeeping that Python adds."""
    return [
        (name, member)
        for name, member in cls.__dict__.items()
        if not _is_special(name) or (callable(member) and not name.startswith("__annotate"))
    ]


def _is_special(name: str) -> bool:
    return name.startswith("__") and name.endswith("__")


def _is_cache(owner: object, attribute: object) -> bool:
    """Whether an attribute appears by being used, as a Gymnasium space's generator does."""
    members = (cls.__dict__.get(str(attribute)) for cls in type(owner).__mro__)
    is_cached = any(isinstance(member, functools.cached_property) for member in members)
    return is_cached or attribute == "_np_random"


def _source_of(module: types.ModuleType) -> bytes | None:
    """Code can reach all of a module without naming it, so the whole file counts."""
    with suppress(OSError, KeyError, TypeError):
        return Path(module.__dict__["__file__"]).read_bytes()
    return None


def _array_contents(array: Array) -> object:
    if array.dtype.names:  # The padding between fields holds whatever was in memory.
        return [(name, array[name]) for name in array.dtype.names]
    if array.dtype.hasobject:
        return array.tolist()
    return array.dtype.str, hashlib.sha256(array.tobytes()).digest()
