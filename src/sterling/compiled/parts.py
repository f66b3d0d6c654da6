"""Parts: NamedTuples and functions that compiled code can call."""

import functools
import inspect
import itertools
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import numpy as np
from numba import types
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import overload_method, register_jitable

from sterling.arrays import Array
from sterling.errors import SterlingError

T = TypeVar("T")

# Counting references to every array of every part costs about 7x, so hot code runs without
# Numba's runtime. It therefore cannot allocate, and parts own their scratch space.
HOT = {"_nrt": False, "error_model": "numpy"}

_classes: set[type] = set()
_aliases: dict[tuple[type, str], str] = {}
_serial = itertools.count(1)


def part(definition: T) -> T:
    """Let compiled code call a function, or the public methods of a NamedTuple class.

    The definition still runs as plain Python. Code from outside the package is compiled with
    bounds checks, so that a wrong index raises IndexError.
    """
    if inspect.isfunction(definition):
        return register_jitable(**_options(definition))(definition)
    cls: Any = definition
    if not (isinstance(cls, type) and issubclass(cls, tuple) and getattr(cls, "_fields", False)):
        raise SterlingError(
            f"@part takes a function or a NamedTuple class with at least one field, not {cls!r}."
        )
    if not is_ours(cls):
        # Numba tells NamedTuples apart by name, so a class defined again would run the old code.
        cls.__name__ += f"_{next(_serial)}"
    _classes.add(cls)
    for name, method in vars(cls).items():
        if inspect.isfunction(method) and not name.startswith("_"):
            _aliases[cls, name] = f"{name}_{next(_serial)}"
            register = overload_method(
                types.BaseNamedTuple, _aliases[cls, name], jit_options=_options(cls)
            )
            register(_implemented_by(method))
    return definition


def is_ours(definition: Any) -> bool:
    return definition.__module__.partition(".")[0] == "sterling"


def _options(definition: Any) -> dict[str, Any]:
    checked = {} if is_ours(definition) else {"boundscheck": True}
    return {**HOT, "forceinline": True, **checked}


def _implemented_by(method: Callable[..., Any]) -> Callable[..., Any]:
    return functools.wraps(method)(lambda *args, **kwargs: method)


@infer_getattr
class _Methods(AttributeTemplate):
    """Numba has one method per name for all NamedTuples, so each of ours goes by an alias."""

    key = types.BaseNamedTuple

    def generic_resolve(self, owner: Any, name: str) -> Any:
        alias = _aliases.get((owner.instance_class, name))
        return alias and self.context.resolve_getattr(owner, alias)


def _walk(value: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    yield path, value
    if isinstance(value, tuple):
        for name, item in zip(getattr(value, "_fields", itertools.count()), value, strict=False):
            yield from _walk(item, f"{path}.{name}")


def is_compiled(value: Any) -> bool:
    """Whether `value` consists only of parts, arrays, numbers and generators."""
    plain = (np.ndarray, np.generic, np.random.Generator, int, float)
    return all(
        isinstance(item, plain) or type(item) is tuple or type(item) in _classes
        for _, item in _walk(value)
    )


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
