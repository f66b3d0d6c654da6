"""Parts: NamedTuples and functions that compiled code can call."""

import functools
import inspect
from collections.abc import Callable, Iterable
from types import FunctionType
from typing import TypeVar

from numba import types
from numba.extending import register_jitable

from sterling.compiled.internals.methods import Method, new_method, pass_whole, resolve_methods_with
from sterling.compiled.internals.pipelines import PartCompiler
from sterling.compiled.internals.runtime import runtime_option
from sterling.compiled.internals.users_parts import UsersCompiler
from sterling.errors import SterlingError

T = TypeVar("T")

HOT = {"error_model": "numpy", **runtime_option(False)}
"""The options of the package's kernels. Division by zero gives infinity, as it does in NumPy."""

INLINED = {**HOT, "forceinline": True, "no_cfunc_wrapper": True, "pipeline_class": PartCompiler}
"""The options of a small function that only the package's compiled code calls."""

_classes: dict[type, set[str]] = {}
"""Each class that is a part, with the names of the methods that the compiler has asked for."""
_functions: set[FunctionType] = set()


def part(definition: T) -> T:
    """Let compiled code call a function, or the methods of a NamedTuple class.

    Use it as a decorator on a rule, on dynamics, and on the functions that they call. The code is
    Numba's subset of Python, and is compiled when it is first used. A wrong index raises
    IndexError. If a global, a closure's variable or a helper that it reads changes, it is compiled
    again.

    Parameters
    ----------
    definition : function or NamedTuple class
        A class needs at least one field, and its fields hold numbers, arrays and other parts.

    Returns
    -------
    function or class
        The same definition, which still runs as plain Python when Python calls it.

    Examples
    --------
    >>> @sl.part
    ... def clipped(x):
    ...     return min(max(x, 0.0), 1.0)
    >>> clipped(1.5)
    1.0
    """
    if is_part(definition):
        return definition
    if isinstance(definition, FunctionType):
        _functions.add(definition)
        register_jitable(**part_options(definition, checked=not is_ours(definition)))(definition)
    elif isinstance(definition, type) and field_names(definition):
        _classes[definition] = set()
    else:
        raise SterlingError(
            "@part takes a function or a NamedTuple class with at least one field, not "
            f"{definition!r}."
        )
    return definition


def field_names(cls: type) -> tuple[str, ...]:
    """The fields of a NamedTuple class. Any other class has none."""
    return getattr(cls, "_fields", ()) if issubclass(cls, tuple) else ()


def is_part(definition: object) -> bool:
    if isinstance(definition, FunctionType):
        return definition in _functions
    return isinstance(definition, type) and definition in _classes


def is_ours(definition: object) -> bool:
    """Whether a class or a function belongs to the package, and not to a user."""
    return (definition.__module__ or "").partition(".")[0] == "sterling"


def involves_users_code(kind: types.Type) -> bool:
    """Whether code that takes an argument of this Numba type may call a user's part."""
    if isinstance(kind, types.BaseNamedTuple) and not is_ours(kind.instance_class):
        return True
    if isinstance(kind, types.BaseTuple):
        return any(map(involves_users_code, kind))
    return isinstance(kind, types.Function)


def classes_named(name: str) -> list[type]:
    """The parts of that name, oldest first."""
    return [cls for cls in _classes if cls.__name__ == name]


def compiled_methods(cls: type) -> list[str]:
    """The names of the methods of a class that compiled code has called."""
    return sorted(_classes.get(cls, ()))


def note_compiled(cls: type, methods: Iterable[str]) -> None:
    """Count these among `compiled_methods`, for code that was compiled in another process."""
    _classes[cls].update(methods)


def part_options(function: Callable[..., object], checked: bool) -> dict[str, object]:
    """A part has Numba's runtime just where its kernel has, as reference counts must add up."""
    pipeline = PartCompiler if is_ours(function) else UsersCompiler
    options = {"error_model": "numpy", "forceinline": True, "pipeline_class": pipeline}
    options["no_cfunc_wrapper"] = (
        True  # Nothing calls a part from C, and a wrapper is slow to make.
    )
    if checked:
        options["boundscheck"] = True
    return options


@functools.cache
def _register(method: FunctionType, checked: bool) -> Method:
    return new_method(method, part_options(method, checked))


def _method_of(cls: type, name: str, caller_is_checked: bool) -> Method | None:
    if cls not in _classes:
        return None
    method = inspect.getattr_static(cls, name, None)
    if not isinstance(method, FunctionType):
        return None
    _classes[cls].add(name)
    # What checked code calls is checked too, since it may be handed any index.
    return _register(method, caller_is_checked or not is_ours(cls))


resolve_methods_with(_method_of)
pass_whole(is_part)
