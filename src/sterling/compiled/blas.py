"""The product of float32 matrices, on pieces of flat arrays and without allocating."""

import ctypes
import functools
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, NamedTuple

import numba
import numpy as np
from numba.extending import get_cython_function_address, overload, register_jitable

from sterling.arrays import Floats, frozen
from sterling.compiled.internals.calls import call_fortran
from sterling.compiled.internals.instructions import has_wide_vectors, tile_product
from sterling.compiled.linked import Linked, in_routine, routine
from sterling.compiled.parts import INLINED, part, part_options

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


overload(_fortran, jit_options=INLINED, strict=False)(_compiled_fortran)

# A letter four times over, so that its first byte is the letter on any machine.
AS_IS = int.from_bytes(b"NNNN")
TRANSPOSED = int.from_bytes(b"TTTT")

Shape = tuple[int, int, int]
"""The rows of a product, the terms of each of its sums, and its columns."""
Matrix = tuple[Floats, int, int]
"""The array from the matrix's first entry on, the distance between its rows, and how to read it."""


USES_TILES = not (has_wide_vectors() or numba.config.DISABLE_JIT)
"""Without AVX-512, OpenBLAS spends half of a small product's time on copying both matrices."""
_TILE_COLUMNS = 16
_tile_of_six_rows = tile_product(6, _TILE_COLUMNS)
"""It fills all but one of AVX2's registers."""
_tile_of_four_rows = tile_product(4, _TILE_COLUMNS)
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


@in_routine
def _by_tiles(shape: Shape, a: Matrix, b: Matrix, keep: float, c: Matrix) -> None:
    """Do as `multiply`, where B is read as it is, and has one column or fills whole tiles."""
    rows, inner, columns = shape
    if columns == 1:
        _times_vector(a, b[0][:inner], keep == 1, c[0][:rows])
        return
    a_row = a[1] if a[2] == AS_IS else 1
    a_column = 1 if a[2] == AS_IS else a[1]
    for column in range(0, columns, _TILE_COLUMNS):
        right = b[0][column:]
        row = 0
        while row < rows:
            left, out = a[0][row * a_row :], c[0][row * c[1] + column :]
            arguments = left, a_row, a_column, right, b[1], out, c[1], inner, keep == 1
            if rows - row >= 6 and rows - row != 8:  # Eight rows are two tiles of four.
                _tile_of_six_rows(*arguments)
                row += 6
            elif rows - row >= 4:
                _tile_of_four_rows(*arguments)
                row += 4
            else:
                _tile_of_one_row(*arguments)
                row += 1


@routine
def _multiply(operands: tuple[int, Shape, Matrix, Matrix, Matrix], keep: float) -> None:
    """BLAS reads matrices by columns, so it is asked for Cᵀ = Bᵀ Aᵀ."""
    sgemm, shape, a, b, c = operands
    rows, inner, columns = shape
    if USES_TILES:  # noqa: SIM102 - The compiler drops a branch only if it tests a constant alone.
        if b[2] == AS_IS and (columns % _TILE_COLUMNS == 0 or columns == b[1] == c[1] == 1):
            _by_tiles(shape, a, b, keep, c)
            return
    _fortran(
        sgemm, (b[2], a[2], columns, rows, inner, 1.0, b[0], b[1], a[0], a[1], keep, c[0], c[1])
    )


_READ = frozen(np.zeros(0, np.float32)), 0, AS_IS
_OPERANDS = 0, (0, 0, 0), _READ, _READ, (np.zeros(0, np.float32), 0, AS_IS)
"""An example of what `_multiply` takes."""


def _as_compiled(given: object) -> object:
    """The operands, in just the types for which the routine was compiled."""
    operands = given
    return operands  # noqa: RET504 - The assignment converts it.


_CONVERTING = {"locals": {"operands": numba.typeof(_OPERANDS)}}
register_jitable(**_CONVERTING, **part_options(_as_compiled, checked=False))(_as_compiled)


@part
class Multiplier(NamedTuple):
    """The code that multiplies matrices on this machine."""

    sgemm: int
    """The address of BLAS's product."""
    routine: Linked

    @classmethod
    def here(cls) -> "Multiplier":
        return cls(sgemm_address(), Linked.to(_multiply, _OPERANDS))

    def multiply(self, shape: Shape, a: Matrix, b: Matrix, keep: float, c: Matrix) -> None:
        """C ← A B + keep · C, where `keep` is 0 or 1."""
        self.routine.call(_as_compiled((self.sgemm, shape, a, b, c)), keep)
