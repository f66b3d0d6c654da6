"""Arguments of kernels that are fixed in the compiled code: a user's function, or a value's form.

A form says how some numbers are put together: as one number, a tuple, a NamedTuple or an array.
It lets one kernel serve users' functions over states and actions of any of those forms.
"""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias, TypeVar, runtime_checkable

import numba
import numpy as np
from numba import types
from numba.extending import overload, register_jitable

from sterling.arrays import Array
from sterling.compiled.internals import values
from sterling.compiled.internals.folds import folding
from sterling.compiled.parts import HOT, is_ours, part_options
from sterling.errors import SterlingError

C = TypeVar("C")
T = TypeVar("T")
Step: TypeAlias = Callable[[C, T, Any], T]

_INLINED = {"forceinline": True, "no_cfunc_wrapper": True}


@dataclass(frozen=True)
class Function:
    """A function that a kernel calls. The kernel is compiled if the function is a `@part`."""

    function: Callable[..., Any]

    def __call__(self, *args: object) -> Any:
        return self.function(*args)

    @property
    def _numba_type_(self) -> types.Type:
        return values.type_of_function(self.function)


@dataclass(frozen=True)
class Form:
    """The form of an example, which is a number, text, or a tuple or NamedTuple of numbers.

    An empty list stands for an array.
    """

    example: Any

    @property
    def _numba_type_(self) -> types.Type:
        return types.TypeRef(numba.typeof(np.zeros(0) if self.example == [] else self.example))

    @property
    def outline(self) -> object:
        """All that its compiled type depends on."""
        items = self.example if isinstance(self.example, tuple) else ()
        return type(self.example), *map(type, items)


@dataclass(frozen=True)
class Names(Form):
    """The form of a dict or a NamedTuple with these fields. With none, it is that of a number."""

    example: tuple[str, ...]

    @property
    def _numba_type_(self) -> types.Type:
        return types.TypeRef(types.Tuple(list(map(types.StringLiteral, self.example))))

    @property
    def outline(self) -> object:
        return self


def fold(
    function: Function, first: object, second: object, step: Step[C, T], context: C, total: T
) -> T:
    """Set `total = step(context, total, item)` for each item of `function(first, second)`."""
    for item in function(first, second):
        total = step(context, total, item)
    return total


def _compiled_fold(
    function: types.Function,
    first: types.Type,
    second: types.Type,
    step: types.Type,
    context: types.Type,
    total: types.Type,
) -> object:
    source = values.function_of(function)
    if not inspect.isgeneratorfunction(source):
        return fold
    folded = folding(source, **part_options(source, checked=not is_ours(source)))
    return lambda function, first, second, step, context, total: folded(
        (first, step, context, total), second
    )


def step_of_fold(function: Step[C, T]) -> Step[C, T]:
    """Let `fold` call a function that keeps and allocates nothing, and so counts no references."""
    register_jitable(**_INLINED, **HOT)(function)
    return function


@runtime_checkable
class Explaining(Protocol):
    """A part that calls a user's function, and can say in Python what went wrong with that."""

    def explanation(self) -> SterlingError | None: ...


_FAILED = "A function of yours gave something that cannot be used, and did not when called again."


def fail(culprit: Explaining) -> None:
    """Raise a part's explanation. Compiled code cannot make it, so `bind` puts it in afterward."""
    raise culprit.explanation() or SterlingError(_FAILED)


def _fail_unexplained(culprit: object) -> None:
    raise SterlingError(_FAILED)


def in_form(form: Form, items: Array) -> Any:
    """The value of this form that an array's items make up. An array is not copied."""
    example = form.example
    if isinstance(example, list):
        return items
    if not isinstance(example, tuple):
        return type(example)(items[0])
    fields = [type(field)(item) for field, item in zip(example, items, strict=True)]
    return tuple(fields) if type(example) is tuple else type(example)(*fields)


def _compiled_in_form(form: types.TypeRef, items: types.Array) -> object:
    kind = form.instance_type
    if isinstance(kind, types.Array):
        return lambda form, items: items
    if isinstance(kind, types.BaseTuple):
        return lambda form, items: values.tuple_from(form, items)
    if kind == types.unicode_type:
        return lambda form, items: str(items[0])
    return lambda form, items: kind(items[0])


def integers_in(value: Any) -> Any:
    """The integers of an integer, a tuple or an array, as a sequence. Anything else has none."""
    items = np.atleast_1d(np.asarray(value, object))
    is_whole = all(isinstance(item, int | np.integer | np.bool_) for item in items)
    return [int(item) for item in items] if is_whole else []


def _is_integer(kind: types.Type) -> bool:
    return isinstance(kind, types.Integer | types.Boolean)


def _compiled_integers_in(value: types.Type) -> object:
    if _is_integer(value):
        return lambda value: (np.int64(value),)
    if isinstance(value, types.BaseTuple) and len(value) and all(map(_is_integer, value)):
        return lambda value: values.tuple_of_integers(value)
    if isinstance(value, types.Array) and value.ndim == 1 and _is_integer(value.dtype):
        return lambda value: value
    return None


def fourth_flag(items: tuple[Any, ...]) -> bool:
    """A tuple's fourth item, which is True or False, or False if it has only three."""
    return len(items) == 4 and bool(items[3])


def _compiled_fourth_flag(items: types.Type) -> object:
    if isinstance(items, types.BaseTuple) and len(items) == 3:
        return lambda items: False
    if isinstance(items, types.BaseTuple) and len(items) == 4 and _is_integer(items[3]):
        return lambda items: bool(items[3])
    return None


def count_fields(names: Names, value: Any) -> int:
    """How many numbers `field_of` finds in a value, or 0 if it has other fields than `names`.

    A plain 0 or infinity will do for any names. It is their first, and the others are 0.
    """
    named = by_name(value)
    if named is not None:
        return len(named) if set(named) == set(names.example) else 0
    if not names.example:
        return 1
    return len(names.example) if np.ndim(value) == 0 and abs(value) in (0, np.inf) else 0


def field_of(names: Names, value: Any, position: int) -> float:
    """The number in a value that has the name at this position."""
    named = by_name(value)
    if named is not None:
        return float(named[names.example[position]])
    return 0.0 if position else float(value)


@runtime_checkable
class _NamedTuple(Protocol):
    def _asdict(self) -> dict[str, Any]: ...


def by_name(value: object) -> Mapping[str, Any] | None:
    """A dict or a NamedTuple as a mapping. None for anything else, such as a number."""
    if isinstance(value, Mapping):
        return value
    if isinstance(value, tuple) and isinstance(value, _NamedTuple):
        return value._asdict()
    return None


def _is_number(kind: types.Type) -> bool:
    return isinstance(kind, types.Integer | types.Float | types.Boolean)


def _has_fields(names: types.TypeRef, value: types.BaseNamedTuple) -> bool:
    return set(value.fields) == {name.literal_value for name in names.instance_type}


def _compiled_count_fields(names: types.TypeRef, value: types.Type) -> object:
    count = len(names.instance_type)
    if _is_number(value) and not count:
        return lambda names, value: 1
    if _is_number(value):
        return lambda names, value: count if value == 0 or abs(value) == np.inf else 0
    if isinstance(value, types.BaseNamedTuple) and all(map(_is_number, value)):
        found = count if _has_fields(names, value) else 0
        return lambda names, value: found
    return None


def _compiled_field_of(names: types.TypeRef, value: types.Type, position: types.Type) -> object:
    if _is_number(value):
        return lambda names, value, position: 0.0 if position else np.float64(value)
    if _has_fields(names, value):
        return lambda names, value, position: values.named_floats(names, value)[position]
    return lambda names, value, position: np.nan


overload(count_fields, strict=False, jit_options=_INLINED)(_compiled_count_fields)
overload(field_of, strict=False, jit_options=_INLINED)(_compiled_field_of)
overload(fold, strict=False, jit_options=_INLINED)(_compiled_fold)
overload(fail, strict=False)(lambda culprit: _fail_unexplained)
overload(in_form, strict=False, jit_options=_INLINED)(_compiled_in_form)
overload(integers_in, strict=False, jit_options=_INLINED)(_compiled_integers_in)
overload(fourth_flag, strict=False, jit_options=_INLINED)(_compiled_fourth_flag)
