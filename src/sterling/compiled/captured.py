"""The values that are fixed in a user's code when it is compiled, and whether they have changed.

The compiler turns globals, the variables of closures, the attributes of modules and the functions
that are called into constants. Plain Python would look each of them up at every call.
"""

import builtins
import dis
import inspect
import sys
from collections.abc import Callable, Iterator
from functools import partial
from types import CellType, CodeType, FunctionType, ModuleType

import numpy as np

from sterling.compiled.constants import Function
from sterling.compiled.parts import compiled_methods, is_part

_MISSING = object()
_CACHED_PACKAGES = {
    "builtins",
    "cmath",
    "math",
    "operator",
    "_operator",
    "numba",
    "numpy",
    "sterling",
}


class CapturedValues:
    """All that the users' parts among some values read from outside, as it is now.

    Compiled code reads the items of an array in place, so only its layout is captured.
    `methods_of` names the methods of a class that count.
    """

    def __init__(
        self,
        values: tuple[object, ...],
        methods_of: Callable[[type], list[str]] = compiled_methods,
    ) -> None:
        self._methods_of = methods_of
        self._watched: list[tuple[str, Callable[[], object], object]] = []
        """Each value's name, a function that looks it up, and what it was."""
        self.functions: list[FunctionType] = []
        """The users' functions and methods that were met."""
        self._visited: dict[int, object] = {}
        self._modules: list[ModuleType] = []
        self._names_used: set[str] = set()
        self._visit_arguments(values)
        self._watch_modules()

    def changed(self) -> str | None:
        """The name of the first value that is no longer what it was."""
        for name, look_up, before in self._watched:
            now = look_up()
            if now is not before and not _are_alike(now, before):
                return name
        return None

    def items(self) -> list[tuple[str, object]]:
        """Each value with its name, in an order that is the same in every process."""
        return [(name, value) for name, _, value in self._watched]

    def _watch(self, name: str, look_up: Callable[[], object]) -> object:
        value = look_up()
        self._watched.append((name, look_up, value))
        return value

    def _visit_arguments(self, value: object) -> None:
        """An argument is passed at each call, so only its class is fixed."""
        if isinstance(value, tuple):
            self._visit("", type(value))
            for item in value:
                self._visit_arguments(item)
        elif isinstance(value, Function):
            self._visit("", value.function)

    def _visit(self, name: str, value: object) -> None:
        """Watch whatever can change inside a captured value."""
        if id(value) in self._visited:
            return
        self._visited[id(value)] = value
        if isinstance(value, tuple):
            for item in (type(value), *value):
                self._visit(name, item)
        elif isinstance(value, str):
            self._names_used.add(value)  # It may go to `getattr`.
        elif isinstance(value, np.ndarray):
            self._watch(name, lambda: (value.shape, value.strides, value.dtype))
        elif isinstance(value, np.void):
            self._watch(name, value.tobytes)
        elif isinstance(value, ModuleType):
            self._modules.append(value)
        elif is_part(value) and not is_installed(value):
            if isinstance(value, FunctionType):
                self._visit_function(value)
            elif isinstance(value, type):
                self._visit_class(value)

    def _visit_class(self, cls: type) -> None:
        for name in self._methods_of(cls):
            method = self._watch(f"{cls.__name__}.{name}", partial(getattr, cls, name, _MISSING))
            if inspect.isfunction(method):
                self._visit_function(method)

    def _visit_function(self, function: FunctionType) -> None:
        self.functions.append(function)
        # A notebook's autoreload replaces the code and the defaults of a function in place.
        self._watch(function.__name__, lambda: function.__code__)
        look_ups: dict[str, Callable[[], object]] = {
            f"a default of {function.__name__}": partial(_defaults, function)
        }
        cells = function.__closure__ or ()
        for name, cell in zip(function.__code__.co_freevars, cells, strict=True):
            look_ups[name] = partial(_contents, cell)
        for code in _with_nested(function.__code__):
            self._names_used.update(code.co_names)
            self._visit("", code.co_consts)
            for name in _globals_read(code):
                look_ups[name] = partial(_global, function, name)
        for name, look_up in look_ups.items():
            self._visit(name, self._watch(name, look_up))

    def _watch_modules(self) -> None:
        """A module may be passed around, so any name in the code may be one of its attributes.

        An attribute may be another module or another part, which adds to what must be watched.
        """
        done: set[tuple[ModuleType, str]] = set()
        while pending := self._attributes_used() - done:
            done |= pending
            for module, attribute in sorted(pending, key=self._position):
                name = f"{module.__name__}.{attribute}"
                look_up = partial(vars(module).get, attribute, _MISSING)
                self._visit(name, self._watch(name, look_up))

    def _position(self, attribute: tuple[ModuleType, str]) -> tuple[int, str]:
        module, name = attribute
        return self._modules.index(module), name

    def _attributes_used(self) -> set[tuple[ModuleType, str]]:
        return {
            (module, name)
            for module in self._modules
            for name in self._names_used.intersection(vars(module))
        }


def is_installed(value: object) -> bool:
    """Whether a value is one that a module of Python, NumPy, Numba or Sterling defines by name."""
    module = "numpy" if isinstance(value, np.ufunc) else getattr(value, "__module__", None)
    if not (isinstance(module, str) and is_in_cached_package(module)):
        return False
    names = vars(sys.modules[module]) if module in sys.modules else {}
    return names.get(getattr(value, "__name__", "")) is value


def is_in_cached_package(module: str) -> bool:
    """Whether a module belongs to one of the packages whose versions name the cache's folder."""
    return module.partition(".")[0] in _CACHED_PACKAGES


def _defaults(function: FunctionType) -> object:
    return function.__defaults__, tuple((function.__kwdefaults__ or {}).items())


def _global(function: FunctionType, name: str) -> object:
    return function.__globals__.get(name, vars(builtins).get(name, _MISSING))


def _with_nested(code: CodeType) -> Iterator[CodeType]:
    """A function's code, and that of the functions and comprehensions inside it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _with_nested(constant)


def _globals_read(code: CodeType) -> list[str]:
    return [step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL"]


def _contents(cell: CellType) -> object:
    try:
        return cell.cell_contents
    except ValueError:
        return _MISSING


def _are_alike(one: object, other: object) -> bool:
    """Whether two objects compile to the same constant, as when a notebook's cell is run again."""
    if type(one) is not type(other):
        return False
    if isinstance(one, tuple) and isinstance(other, tuple):
        return len(one) == len(other) and all(map(_are_alike, one, other))
    if isinstance(one, float | complex | np.number):
        return repr(one) == repr(other)  # It tells 0.0 from -0.0.
    return one is other or (isinstance(one, int | str | bytes | np.dtype) and one == other)
