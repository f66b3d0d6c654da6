"""Walking through the fields of a part, and of the parts inside it."""

import inspect
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeVar

import numpy as np

from sterling.arrays import Array
from sterling.compiled.constants import Form, Function
from sterling.compiled.parts import field_names, is_part

T = TypeVar("T")

_TYPED_FLAGS = 0x1 | 0x2 | 0x100 | 0x400
"""NumPy's bits for C order, Fortran order, aligned and writeable."""
_LARGEST_SIGNED = 2**63 - 1

_COMPILABLE = (np.ndarray, np.generic, np.random.Generator, int, float, Form)
_SAVED_OR_IMMUTABLE = (np.ndarray, np.generic, int, float, str, tuple, type(None), Form, Function)


class Uncompilable(NamedTuple):
    """A value that compiled code cannot take."""

    field: str
    value: object
    owner: object
    """The part whose field holds it, or None."""


def _walk(value: object, path: str = "") -> Iterator[tuple[str, object]]:
    """A value and all that is inside it, each with its path. A plain tuple's items are numbered."""
    yield path, value
    if isinstance(value, tuple):
        names = field_names(type(value)) or range(len(value))
        for name, item in zip(names, value, strict=True):
            yield from _walk(item, f"{path}.{name}")


def uncompilable(value: object, field: str = "", owner: object = None) -> Uncompilable | None:
    """The first piece of a value that is no part, tuple, array, number or generator."""
    if isinstance(value, _COMPILABLE) or (isinstance(value, Function) and is_part(value.function)):
        return None
    if type(value) is tuple:
        names = (field,) * len(value)
    elif isinstance(value, tuple) and is_part(type(value)):
        names = field_names(type(value))
        owner = value
    else:
        return Uncompilable(field, value, owner)
    for name, item in zip(names, value, strict=True):
        if found := uncompilable(item, name, owner):
            return found
    return None


def outline(value: object) -> object:
    """All that a value's compiled type depends on. Numba takes ten times as long to find that."""
    if isinstance(value, np.ndarray):
        return value.dtype, value.ndim, value.flags.num & _TYPED_FLAGS
    if isinstance(value, tuple):
        return type(value), *map(outline, value)
    if isinstance(value, np.generic):
        return value.dtype
    if isinstance(value, Function):
        return value
    if isinstance(value, Form):
        return value.outline
    return np.uint64 if type(value) is int and value > _LARGEST_SIGNED else type(value)


def is_compiled(value: object) -> bool:
    return uncompilable(value) is None


def arrays_of(value: object, name: str) -> dict[str, Array]:
    """The arrays that hold a part's state, by path. Scratch and read-only arrays hold none."""
    return {
        path: item
        for path, item in _walk(value, name)
        if isinstance(item, np.ndarray) and item.flags.writeable and ".scratch" not in path
    }


def strays_of(value: object, name: str) -> list[str]:
    """The paths of fields that may hold state which `arrays_of` misses, such as a dict."""
    return [
        path
        for path, item in _walk(value, name)
        if not (isinstance(item, _SAVED_OR_IMMUTABLE) or inspect.isfunction(item))
    ]


def shares_state(one: object, other: object) -> bool:
    """Whether two alike parts have anything in common that their code could change.

    Plain Python can change anything, such as a global.
    """
    if not is_compiled(one):
        return True
    pairs = zip(_walk(one), _walk(other), strict=True)
    return any(item is twin and _can_change(item) for (_, item), (_, twin) in pairs)


def _can_change(item: object) -> bool:
    if isinstance(item, np.ndarray):
        return item.flags.writeable
    return isinstance(item, np.random.Generator)


def own_arrays(one: object, other: object, but: list[Array]) -> list[Array] | None:
    """The memory that `one` may change, and does not share with an `other` that was built alike.

    The arrays in `but` are left out. None if the two do not hold the same values, or hold
    state outside of arrays.
    """
    found: dict[int, Array] = {}
    for (path, item), (twin_path, twin) in zip(_walk(one), _walk(other), strict=False):
        if path != twin_path or type(item) is not type(twin):
            return None
        if isinstance(item, np.ndarray):
            assert isinstance(twin, np.ndarray)
            if np.may_share_memory(item, twin) or any(item is array for array in but):
                continue
            if not (".scratch" in path or _are_equal(item, twin)):
                return None
            if item.flags.writeable:
                owner = _owner(item)
                found[id(owner)] = owner
        elif isinstance(item, np.random.Generator) or not (isinstance(item, tuple) or item == twin):
            return None
    return list(found.values()) if all(array.flags.forc for array in found.values()) else None


def _are_equal(one: Array, other: Array) -> bool:
    return one.shape == other.shape and one.tobytes() == other.tobytes()


def _owner(array: Array) -> Array:
    while isinstance(array.base, np.ndarray):
        array = array.base
    return array


def parts_of(value: object, kind: type[T]) -> list[T]:
    """Every part of one class inside `value`."""
    found = [value] if isinstance(value, kind) else []
    if isinstance(value, tuple):
        for item in value:
            if isinstance(item, tuple):
                found += parts_of(item, kind)
    return found


def rebuilt(value: Any, change: Callable[[str, Any], object], path: str = "") -> Any:
    """`value` with each piece, innermost first, replaced by `change(its path, itself)`."""
    if names := field_names(type(value)):
        pieces = zip(names, value, strict=True)
        value = value._make(rebuilt(item, change, f"{path}.{name}") for name, item in pieces)
    return change(path, value)
