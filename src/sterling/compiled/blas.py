"""BLAS's product of float32 matrices, on pieces of flat arrays and without allocating."""

import ctypes
import functools
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING

import numpy as np
from numba.extending import get_cython_function_address, overload

from sterling.arrays import Floats
from sterling.compiled.internals import call_fortran
from sterling.compiled.parts import HOT, part

if TYPE_CHECKING:
    from threadpoolctl import ThreadpoolController

_CACHE_LINE_BYTES = 64
_FLOAT_BYTES = 4


@functools.cache
def sgemm_address() -> int:
    return get_cython_function_address("scipy.linalg.cython_blas", "sgemm")


def in_one_thread() -> AbstractContextManager[object]:
    """For callers that keep every core busy themselves."""
    return _libraries().limit(limits=1, user_api="blas")


@functools.cache
def _libraries() -> "ThreadpoolController":
    from threadpoolctl import ThreadpoolController

    sgemm_address()  # It loads the library, which the controller must find.
    return ThreadpoolController()


def aligned(vector: Floats) -> Floats:
    """A float32 copy that starts on a cache line, which vector instructions read faster."""
    room = np.empty(len(vector) + _CACHE_LINE_BYTES // _FLOAT_BYTES, np.float32)
    first = (-room.ctypes.data % _CACHE_LINE_BYTES) // _FLOAT_BYTES
    copy = room[first : first + len(vector)]
    copy[:] = vector
    return copy


def _fortran(address: int, arguments: tuple[float | Floats, ...]) -> None:
    """Call a function that takes a pointer to each argument. Numbers have 32 bits."""
    arrays = []
    for argument in arguments:
        if isinstance(argument, np.ndarray):
            arrays.append(argument)
        else:
            kind = np.float32 if isinstance(argument, float) else np.int32
            arrays.append(np.array([argument], kind))
    prototype = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * len(arrays))
    prototype(address)(*(array.ctypes.data for array in arrays))


def _compiled_fortran(address: object, arguments: object) -> object:
    return lambda address, arguments: call_fortran(address, arguments)


overload(_fortran, jit_options=HOT, strict=False)(_compiled_fortran)

# A letter four times over, so that its first byte is the letter on any machine.
AS_IS = int.from_bytes(b"NNNN")
TRANSPOSED = int.from_bytes(b"TTTT")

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
