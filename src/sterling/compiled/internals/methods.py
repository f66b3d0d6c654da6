"""NamedTuples as objects with methods."""

import functools
import itertools
from collections.abc import Callable
from types import FunctionType
from typing import NamedTuple

from llvmlite import ir
from numba import types
from numba.core import datamodel
from numba.core.registry import cpu_target
from numba.core.targetconfig import ConfigStack
from numba.core.typing import templates
from numba.extending import overload

# --- Methods of NamedTuples.
# Numba's public `overload_method` has one method of each name for all NamedTuples. This gives each
# class its own. It also keeps them out of the list that Numba searches for every field of every
# NamedTuple, which would make compiling slower with each method that a process has met.

_method_serial = itertools.count(1)


class Method(NamedTuple):
    alias: str
    """A name that no other method has."""
    template: templates.AttributeTemplate


def new_method(function: FunctionType, options: dict[str, object]) -> Method:
    """Make a function available as a method of NamedTuples."""
    alias = f"{function.__name__}_{next(_method_serial)}"
    choose = functools.wraps(function)(lambda *args, **kwargs: function)
    overload(choose, jit_options=options)(choose)
    kind = templates.make_overload_method_template(types.BaseNamedTuple, alias, choose, "never")
    method = Method(alias, kind(cpu_target.typing_context))
    cpu_target.typing_context.refresh()
    return method


def resolve_methods_with(method_of: Callable[[type, str, bool], Method | None]) -> None:
    """Have the compiler ask `method_of(cls, name, whether the caller checks bounds)`."""

    class Methods(templates.AttributeTemplate):
        key = types.BaseNamedTuple

        def generic_resolve(self, owner: types.BaseNamedTuple, name: str) -> types.Type | None:
            caller = ConfigStack.top_or_none()
            method = method_of(owner.instance_class, name, bool(caller and caller.boundscheck))
            return None if method is None else method.template.resolve(owner, method.alias)

    templates.infer_getattr(Methods)


# --- Passing a part as one argument.
# Numba passes each field of each array as an argument of its own. A rule has hundreds of those,
# and the code that takes them apart and puts them together would be much of all that is compiled.


class _PassedWhole(datamodel.models.TupleModel):
    def get_argument_type(self) -> ir.Type:
        return self.get_value_type()

    def as_argument(self, builder: ir.IRBuilder, value: ir.Value) -> ir.Value:
        return value

    get_return_type = get_argument_type
    from_argument = as_return = from_return = as_argument


def pass_whole(is_part: Callable[[type], bool]) -> None:
    """Pass and return each NamedTuple whose class `is_part` as one value."""

    def model_of(manager: datamodel.DataModelManager, kind: types.NamedTuple) -> object:
        model = _PassedWhole if is_part(kind.instance_class) else datamodel.models.TupleModel
        return model(manager, kind)

    datamodel.register_default(types.NamedTuple)(model_of)
