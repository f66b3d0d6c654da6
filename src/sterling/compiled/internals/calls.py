"""Calls by address.

An address is a plain number, so code that calls one can be cached on disk. Numba refuses to
cache a call through ctypes, and would compile a routine again into each of its callers.
"""

from llvmlite import ir
from numba import types
from numba.core import (
    cgutils,
)
from numba.core.base import BaseContext
from numba.core.dispatcher import Dispatcher
from numba.core.typing import templates
from numba.extending import intrinsic


def address_of(dispatcher: Dispatcher, signature: tuple[types.Type, ...]) -> int:
    """Compile a function, and return the address that `call_routine` takes."""
    dispatcher.compile(signature)
    result = dispatcher.overloads[signature]
    return result.library.get_pointer_to_function(result.fndesc.llvm_func_name)


def _emit_routine_call(
    context: BaseContext, builder: ir.IRBuilder, signature: templates.Signature, args: ir.Value
) -> ir.Value:
    convention = context.call_conv
    kinds = signature.args[1:]
    pointer = convention.get_function_type(types.none, kinds).as_pointer()
    callee = builder.inttoptr(args[0], pointer)
    status, _ = convention.call_function(builder, callee, types.none, kinds, args[1:])
    with cgutils.if_unlikely(builder, status.is_error):
        convention.return_status_propagate(builder, status)
    return context.get_dummy_value()


def _type_routine_call(
    _: object, address: types.Type, subject: types.Type, number: types.Type
) -> object:
    return types.none(types.int64, subject, types.float64), _emit_routine_call


call_routine = intrinsic(_type_routine_call)
"""Calls a compiled function of one part and one number, and passes on what it raises."""


def _emit_c_call(
    context: BaseContext, builder: ir.IRBuilder, signature: templates.Signature, args: ir.Value
) -> ir.Value:
    word = ir.IntType(64)
    callee = builder.inttoptr(args[0], ir.FunctionType(word, [word]).as_pointer())
    return builder.call(callee, [args[1]])


def _type_c_call(_: object, address: types.Type, argument: types.Type) -> object:
    return types.int64(types.int64, types.int64), _emit_c_call


call_c = intrinsic(_type_c_call)
"""Calls a C function from one 64-bit integer to another."""


def _emit_fortran_call(
    context: BaseContext, builder: ir.IRBuilder, signature: templates.Signature, args: ir.Value
) -> ir.Value:
    pointers = []
    for kind, value in zip(signature.args[1], cgutils.unpack_tuple(builder, args[1]), strict=True):
        if isinstance(kind, types.Array):
            pointers.append(context.make_array(kind)(context, builder, value).data)
        else:
            narrow = types.float32 if isinstance(kind, types.Float) else types.int32
            value = context.cast(builder, value, kind, narrow)
            pointers.append(cgutils.alloca_once_value(builder, value))
    function = ir.FunctionType(ir.VoidType(), [pointer.type for pointer in pointers])
    builder.call(builder.inttoptr(args[0], function.as_pointer()), pointers)
    return context.get_dummy_value()


def _type_fortran_call(_: object, address: types.Type, arguments: types.Type) -> object:
    return types.none(address, arguments), _emit_fortran_call


call_fortran = intrinsic(_type_fortran_call)
"""Calls a function that takes a pointer to each item of a tuple. Numbers are given 32 bits."""


def _emit_memcpy(
    context: BaseContext, builder: ir.IRBuilder, signature: templates.Signature, args: ir.Value
) -> ir.Value:
    target, source = (builder.inttoptr(address, cgutils.voidptr_t) for address in args[:2])
    cgutils.raw_memcpy(builder, target, source, args[2], 1)
    return context.get_dummy_value()


def _type_memcpy(_: object, target: types.Type, source: types.Type, count: types.Type) -> object:
    return types.none(types.int64, types.int64, types.int64), _emit_memcpy


call_memcpy = intrinsic(_type_memcpy)
"""Copies a number of bytes to one address from another."""
