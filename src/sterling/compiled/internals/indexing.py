"""Reading and writing one item of a contiguous array, in a few instructions.

Numba copies the array's description to the stack for each index, and LLVM must then undo that.
"""

import functools
import operator
from collections.abc import Sequence

from llvmlite import ir
from numba import types
from numba.core import (
    cgutils,
)
from numba.core.base import BaseContext
from numba.core.typing import templates

_INDEXING = operator.getitem, operator.setitem


def index_directly(context: BaseContext) -> None:
    """For the context of one compilation. With bounds checks, nothing changes."""

    def get_function(function: object, signature: templates.Signature, **options: bool) -> object:
        key = function.typing_key if isinstance(function, types.Function) else function
        if key in _INDEXING and _is_one_item(*signature.args[:2]):
            return functools.partial(_emit_access, context, signature)
        return BaseContext.get_function(context, function, signature, **options)

    if not context.enable_boundscheck:
        context.get_function = get_function


def _is_one_item(array: types.Type, index: types.Type) -> bool:
    if type(array) is not types.Array or array.layout != "C" or not array.aligned:
        return False
    indices = list(index) if isinstance(index, types.BaseTuple) else [index]
    return (
        isinstance(array.dtype, types.Integer | types.Float | types.Boolean)
        and len(indices) == array.ndim
        and all(isinstance(kind, types.Integer) for kind in indices)
    )


def _emit_access(
    context: BaseContext,
    signature: templates.Signature,
    builder: ir.IRBuilder,
    args: Sequence[ir.Value],
    loc: object = None,
) -> ir.Value:
    array_type, index_type, *stored_type = signature.args
    model = context.data_model_manager[array_type]
    indices = [(index_type, args[1])]
    if isinstance(index_type, types.BaseTuple):
        indices = list(zip(index_type, cgutils.unpack_tuple(builder, args[1]), strict=True))

    offset = None
    for axis, (kind, given) in enumerate(indices):
        index = context.cast(builder, given, kind, types.intp)
        size = builder.extract_value(args[0], [model.get_field_position("shape"), axis])
        if kind.signed:
            is_from_end = builder.icmp_signed("<", index, index.type(0))
            index = builder.select(is_from_end, builder.add(index, size), index)
        offset = index if offset is None else builder.add(builder.mul(offset, size), index)
    item = builder.gep(model.get(builder, args[0], "data"), [offset])

    if not stored_type:
        return context.unpack_value(builder, array_type.dtype, item)
    value = context.cast(builder, args[2], stored_type[0], array_type.dtype)
    context.pack_value(builder, array_type.dtype, value, item)
    return context.get_dummy_value()
