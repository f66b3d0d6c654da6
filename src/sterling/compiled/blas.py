"""BLAS's product of float32 matrices, on pieces of flat arrays and without allocating."""

import ctypes
import functools
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import get_cython_function_address, intrinsic, overload

from sterling.arrays import Floats
from sterling.compiled.parts import HOT, part


@functools.cache
def sgemm_address() -> int:
    return get_cython_function_address("scipy.linalg.cython_blas", "sgemm")


def aligned(vector: Floats) -> Floats:
    """A float32 copy that starts on a cache line, which vector instructions read faster."""
    room = np.empty(len(vector) + 16, np.float32)
    copy = room[-room.ctypes.data % 64 // 4 :][: len(vector)]
    copy[:] = vector
    return copy


def _fortran(address: int, arguments: tuple[Any, ...]) -> None:
    """Call a function that takes a pointer to each argument. Numbers have 32 bits."""
    narrow = [np.float32 if isinstance(a, float) else np.int32 for a in arguments]
    held = [a if np.ndim(a) else np.array([a], t) for a, t in zip(arguments, narrow, strict=True)]
    ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * len(held))(address)(*(a.ctypes.data for a in held))


def _emit_call(context: Any, builder: Any, signature: Any, args: Any) -> Any:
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


_call = intrinsic(lambda _, address, arguments: (types.none(address, arguments), _emit_call))
overload(_fortran, jit_options=HOT)(
    lambda address, arguments: lambda address, arguments: _call(address, arguments)
)

# A letter four times over, so that its first byte is the letter on any machine.
AS_IS, TRANSPOSED = (int.from_bytes(4 * letter) for letter in (b"N", b"T"))

Matrix = tuple[Floats, int, int]
"""The array from the matrix's first entry on, the distance between its rows, and how to read it."""


@part
def multiply(
    address: int, shape: tuple[int, int, int], a: Matrix, b: Matrix, keep: float, c: Matrix
) -> None:
    """C ← A B + keep · C, where `shape` is (rows, inner, columns).

    BLAS reads matrices by columns, so it is asked for Cᵀ = Bᵀ Aᵀ.
    """
    rows, inner, columns = shape
    _fortran(
        address, (b[2], a[2], columns, rows, inner, 1.0, b[0], b[1], a[0], a[1], keep, c[0], c[1])
    )
