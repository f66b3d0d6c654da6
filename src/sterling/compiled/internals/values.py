"""Functions as arguments, and tuples of any length.

Numba's public way to pass a function is as a dispatcher, which would not be inlined. It has no
way to build a tuple in a loop, or to loop over one whose items differ in type.
"""

from collections.abc import Callable
from types import FunctionType
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import (
    cgutils,
)
from numba.core.base import BaseContext
from numba.core.registry import cpu_target
from numba.core.typing import templates
from numba.extending import NativeValue, intrinsic, unbox


def type_of_function(function: Callable[..., object]) -> types.Type:
    """The type that a part has where compiled code names it."""
    context = cpu_target.typing_context
    context.refresh()
    return context.resolve_value_type(function)


def function_of(kind: types.Function) -> FunctionType:
    """The part that has this type."""
    return kind.typing_key


def _unbox_function(kind: types.Function, _: ir.Value, caller: Any) -> NativeValue:
    return NativeValue(caller.context.get_dummy_value())


unbox(types.Function)(_unbox_function)


def _emit_tuple_from(
    context: BaseContext, builder: ir.IRBuilder, signature: templates.Signature, args: ir.Value
) -> ir.Value:
    array_type = signature.args[1]
    data = context.make_array(array_type)(context, builder, args[1]).data
    fields = []
    for i, kind in enumerate(signature.return_type):
        item = builder.load(cgutils.gep_inbounds(builder, data, i))
        fields.append(context.cast(builder, item, array_type.dtype, kind))
    return context.make_tuple(builder, signature.return_type, fields)


def _type_tuple_from(_: object, form: types.TypeRef, items: types.Array) -> object:
    return form.instance_type(form, items), _emit_tuple_from


tuple_from = intrinsic(_type_tuple_from)
"""Makes a tuple or a NamedTuple of a given type from the first items of a contiguous array."""


def _emit_tuple_of_integers(
    context: BaseContext, builder: ir.IRBuilder, signature: templates.Signature, args: ir.Value
) -> ir.Value:
    fields = zip(signature.args[0], cgutils.unpack_tuple(builder, args[0]), strict=True)
    integers = [context.cast(builder, field, kind, types.int64) for kind, field in fields]
    return context.make_tuple(builder, signature.return_type, integers)


def _type_tuple_of_integers(_: object, value: types.BaseTuple) -> object:
    return types.UniTuple(types.int64, len(value))(value), _emit_tuple_of_integers


tuple_of_integers = intrinsic(_type_tuple_of_integers)
"""Makes a plain tuple of 64-bit integers from any tuple of integers."""


def _emit_named_floats(
    context: BaseContext, builder: ir.IRBuilder, signature: templates.Signature, args: ir.Value
) -> ir.Value:
    names, kind = signature.args
    items = cgutils.unpack_tuple(builder, args[1])
    positions = [kind.fields.index(name.literal_value) for name in names.instance_type]
    floats = [context.cast(builder, items[i], kind[i], types.float64) for i in positions]
    return context.make_tuple(builder, signature.return_type, floats)


def _type_named_floats(_: object, names: types.TypeRef, value: types.BaseNamedTuple) -> object:
    return types.UniTuple(types.float64, len(value))(names, value), _emit_named_floats


named_floats = intrinsic(_type_named_floats)
"""Makes a plain tuple of floats from a NamedTuple's fields, in the order of some names."""
