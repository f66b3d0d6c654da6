"""Parts: NamedTuples and functions that compiled code can call."""

import functools
import inspect
import itertools
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import numpy as np
from numba import types
from numba.core.targetconfig import ConfigStack
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import overload_method, register_jitable

from sterling.arrays import Array
from sterling.compiled.inlining import Inlined
from sterling.errors import SterlingError

T = TypeVar("T")

# Counting references to every array of every part costs about 7x, so hot code runs without
# Numba's runtime. It therefore cannot allocate, and parts own their scratch space.
HOT = {"_nrt": False, "error_model": "numpy"}

_classes: set[type] = set()
_functions: set[Any] = set()
_serial = itertools.count(1)


def part(definition: T) -> T:
    """Let compiled code call a function, or the methods of a NamedTuple class.

    The definition still runs as plain Python. Code from outside the package, and the methods that
    it calls, are compiled with bounds checks, so that a wrong index raises IndexError.
    """
    if is_part(definition):
        return definition
    if inspect.isfunction(definition):
        _functions.add(definition)
        return register_jitable(**_options(definition, not is_ours(definition)))(definition)
    cls: Any = definition
    if not (isinstance(cls, type) and issubclass(cls, tuple) and getattr(cls, "_fields", False)):
        raise SterlingError(
            f"@part takes a function or a NamedTuple class with at least one field, not {cls!r}."
        )
    if not is_ours(cls):
        # Numba tells NamedTuples apart by name, so a class defined again would run the old code.
        cls.__name__ += f"_{next(_serial)}"
    _classes.add(cls)
    return definition


def is_part(definition: Any) -> bool:
    if inspect.isfunction(definition):
        return definition in _functions
    return isinstance(definition, type) and definition in _classes


def is_ours(definition: Any) -> bool:
    return (definition.__module__ or "").partition(".")[0] == "sterling"


def _options(function: Any, checked: bool) -> dict[str, Any]:
    options = {**HOT, "forceinline": True} | ({"boundscheck": True} if checked else {})
    return options | ({"pipeline_class": Inlined} if is_ours(function) else {})


@functools.cache
def _alias(method: Callable[..., Any], checked: bool) -> str:
    """Numba has one method per name for all NamedTuples, so each of ours gets a name of its own."""
    alias = f"{method.__name__}_{next(_serial)}"
    register = overload_method(types.BaseNamedTuple, alias, jit_options=_options(method, checked))
    register(functools.wraps(method)(lambda *args, **kwargs: method))
    return alias


@infer_getattr
class _Methods(AttributeTemplate):
    key = types.BaseNamedTuple

    def generic_resolve(self, owner: Any, name: str) -> Any:
        cls, caller = owner.instance_class, ConfigStack.top_or_none()
        method = vars(cls).get(name)
        if cls not in _classes or not inspect.isfunction(method):
            return None
        # What checked code calls is checked too, since it may be handed any index.
        alias = _alias(method, not is_ours(cls) or bool(caller and caller.boundscheck))
        self.context.refresh()
        return self.context.resolve_getattr(owner, alias)


def _walk(value: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    yield path, value
    if isinstance(value, tuple):
        for name, item in zip(getattr(value, "_fields", itertools.count()), value, strict=False):
            yield from _walk(item, f"{path}.{name}")


def uncompilable(value: Any, path: str = "", owner: Any = None) -> tuple[str, Any, Any] | None:
    """The first piece that is no part, array, number or generator: its field, it, and its owner."""
    if type(value) is not tuple and type(value) not in _classes:
        plain = (np.ndarray, np.generic, np.random.Generator, int, float)
        return None if isinstance(value, plain) else (path, value, owner)
    owner = value if type(value) in _classes else owner
    names = getattr(value, "_fields", [path] * len(value))
    return next(filter(None, map(uncompilable, value, names, itertools.repeat(owner))), None)


def is_compiled(value: Any) -> bool:
    return uncompilable(value) is None


def arrays_of(value: Any, name: str) -> dict[str, Array]:
    """The arrays that hold a part's state, by path. Scratch and read-only arrays hold none."""
    return {
        path: item
        for path, item in _walk(value, name)
        if isinstance(item, np.ndarray) and item.flags.writeable and ".scratch" not in path
    }


def strays_of(value: Any, name: str) -> list[str]:
    """The paths of fields that may hold state which `arrays_of` misses, such as a dict."""
    fixed = (np.ndarray, np.generic, int, float, str, tuple, type(None))
    return [
        path
        for path, item in _walk(value, name)
        if not (isinstance(item, fixed) or inspect.isfunction(item))
    ]


def parts_of(value: Any, kind: type[T]) -> list[T]:
    """Every part of one class inside `value`."""
    found = [value] if isinstance(value, kind) else []
    for item in value if isinstance(value, tuple) else ():
        found += parts_of(item, kind) if isinstance(item, tuple) else []
    return found


def rebuilt(value: Any, change: Callable[[str, Any], Any], path: str = "") -> Any:
    """`value` with each piece, innermost first, replaced by `change(its path, itself)`."""
    if hasattr(value, "_fields"):
        pieces = zip(value._fields, value, strict=True)
        value = value._make(rebuilt(item, change, f"{path}.{name}") for name, item in pieces)
    return change(path, value)
