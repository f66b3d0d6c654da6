"""The product of float32 matrices, on pieces of flat arrays and without allocating."""

import ctypes
import functools
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING

import numpy as np
from numba.extending import get_cython_function_address, overload

from sterling.arrays import Floats
from sterling.compiled.internals.calls import call_fortran
from sterling.compiled.internals.instructions import has_wide_vectors, tile_product
from sterling.compiled.linked import in_routine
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


_TILE_ROWS, _TILE_COLUMNS = 4, 16
_tile = tile_product(_TILE_ROWS, _TILE_COLUMNS)
_tile_of_one_row = tile_product(1, _TILE_COLUMNS)


@in_routine
def _times_vector(a: Matrix, vector: Floats, keep: bool, out: Floats) -> None:
    """out ← A · vector, plus `out` if `keep`."""
    numbers, stride, reading = a
    if not keep:
        for row in range(len(out)):
            out[row] = 0
    if reading == AS_IS:
        for row in range(len(out)):
            terms = numbers[row * stride :]
            total = np.float32(0)
            for i in range(len(vector)):
                total += terms[i] * vector[i]
            out[row] += total
    else:
        for i in range(len(vector)):
            terms = numbers[i * stride :]
            factor = vector[i]
            for row in range(len(out)):
                out[row] += terms[row] * factor


def _by_tiles(shape: tuple[int, int, int], a: Matrix, b: Matrix, keep: float, c: Matrix) -> bool:
    """Do as `multiply`, if that is quicker than BLAS here, and return whether it was done.

    Without AVX-512, OpenBLAS first copies both matrices, which takes half the time of a small one.
    """
    return False


def _compiled_by_tiles(shape: object, a: object, b: object, keep: object, c: object) -> object:
    def by_tiles(shape, a, b, keep, c):  # type: ignore[no-untyped-def]
        rows, inner, columns = shape
        if b[2] != AS_IS or not (keep == 0 or keep == 1):
            return False
        if columns == b[1] == c[1] == 1:
            _times_vector(a, b[0][:inner], keep == 1, c[0][:rows])
            return True
        if columns % _TILE_COLUMNS:
            return False
        a_row = a[1] if a[2] == AS_IS else 1
        a_column = 1 if a[2] == AS_IS else a[1]
        in_tiles = rows - rows % _TILE_ROWS
        for column in range(0, columns, _TILE_COLUMNS):
            right = b[0][column:]
            for row in range(0, in_tiles, _TILE_ROWS):
                left, out = a[0][row * a_row :], c[0][row * c[1] + column :]
                _tile(left, a_row, a_column, right, b[1], out, c[1], inner, keep == 1)
            for row in range(in_tiles, rows):
                left, out = a[0][row * a_row :], c[0][row * c[1] + column :]
                _tile_of_one_row(left, a_row, a_column, right, b[1], out, c[1], inner, keep == 1)
        return True

    return _by_tiles if has_wide_vectors() else by_tiles


overload(_by_tiles, jit_options=HOT, strict=False)(_compiled_by_tiles)


@part
def multiply(
    address: int, shape: tuple[int, int, int], a: Matrix, b: Matrix, keep: float, c: Matrix
) -> None:
    """C ← A B + keep · C, where `shape` is (rows, inner, columns).

    BLAS reads matrices by columns, so it is asked for Cᵀ = Bᵀ Aᵀ.
    """
    if _by_tiles(shape, a, b, keep, c):
        return
    rows, inner, columns = shape
    _fortran(
        address, (b[2], a[2], columns, rows, inner, 1.0, b[0], b[1], a[0], a[1], keep, c[0], c[1])
    )
