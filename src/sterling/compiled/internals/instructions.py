"""Instructions of the processor that Numba has no way to ask for."""

from collections.abc import Callable

from llvmlite import ir
from numba import types
from numba.core import (
    cgutils,
    codegen,
)
from numba.core.base import BaseContext
from numba.core.typing import templates
from numba.extending import intrinsic

# --- Branches that are rarely taken.
# Numba has no way to say so, and LLVM would give the hot loop's registers to the rare code.


def _emit_expect_false(
    context: BaseContext, builder: ir.IRBuilder, signature: templates.Signature, args: ir.Value
) -> ir.Value:
    flag = args[0]
    kind = ir.FunctionType(flag.type, [flag.type, flag.type])
    expect = builder.module.declare_intrinsic("llvm.expect", [flag.type], kind)
    return builder.call(expect, [flag, flag.type(0)])


def _type_expect_false(_: object, condition: types.Type) -> object:
    return types.boolean(types.boolean), _emit_expect_false


expect_false = intrinsic(_type_expect_false)
"""Returns a condition, and tells the compiler that it is usually false."""


# --- A tile of a matrix product, whose sums stay in registers.
# LLVM vectorizes only a loop's innermost level, and so would store every sum at every term.


def has_wide_vectors() -> bool:
    """Whether the processor has AVX-512."""
    return "+avx512f" in codegen.get_host_cpu_features()


def tile_product(rows: int, columns: int) -> Callable[..., None]:
    """A function of (a, its row stride, its column stride, b, its row stride, c, its row stride,
    inner, keep), which sets so many rows and columns of float32 C to A B, plus C if `keep`.
    """
    vector = ir.VectorType(ir.FloatType(), columns)
    index = ir.IntType(32)

    def emit(
        context: BaseContext, builder: ir.IRBuilder, signature: templates.Signature, args: ir.Value
    ) -> ir.Value:
        _, a_row, a_column, _, b_row, _, c_row, inner, keep = args
        a, b, c = (
            context.make_array(signature.args[i])(context, builder, args[i]).data for i in (0, 3, 5)
        )
        kind = ir.FunctionType(vector, [vector] * 3)
        name = f"llvm.fmuladd.v{columns}f32"
        multiply_add = cgutils.get_or_insert_function(builder.module, kind, name)

        def vector_at(data: ir.Value, row: ir.Value, stride: ir.Value) -> ir.Value:
            address = builder.gep(data, [builder.mul(row, stride)])
            return builder.bitcast(address, vector.as_pointer())

        def repeated(number: ir.Value) -> ir.Value:
            first = builder.insert_element(vector(None), number, index(0))
            return builder.shuffle_vector(first, first, ir.VectorType(index, columns)(None))

        outs = [vector_at(c, inner.type(row), c_row) for row in range(rows)]
        starts = [builder.select(keep, builder.load(out, align=4), vector(None)) for out in outs]
        sums = [cgutils.alloca_once_value(builder, start) for start in starts]
        with cgutils.for_range(builder, inner) as loop:
            terms = builder.load(vector_at(b, loop.index, b_row), align=4)
            column = builder.gep(a, [builder.mul(loop.index, a_column)])
            for row, total in enumerate(sums):
                factor = builder.load(builder.gep(column, [builder.mul(inner.type(row), a_row)]))
                more = builder.call(multiply_add, [repeated(factor), terms, builder.load(total)])
                builder.store(more, total)
        for out, total in zip(outs, sums, strict=True):
            builder.store(builder.load(total), out, align=4)
        return context.get_dummy_value()

    def typed(
        _: object,
        a: types.Type,
        a_row: types.Type,
        a_column: types.Type,
        b: types.Type,
        b_row: types.Type,
        c: types.Type,
        c_row: types.Type,
        inner: types.Type,
        keep: types.Type,
    ) -> object:
        size = types.int64
        return types.none(a, size, size, b, size, c, size, size, types.boolean), emit

    return intrinsic(typed)
