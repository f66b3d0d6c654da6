"""Telling the compiler which way a branch usually goes."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, overload


def rarely(condition: bool) -> bool:
    """The condition itself. The code that it guards then takes no registers from a hot loop."""
    return condition


def _expecting_false(typing_context: object, condition: object) -> object:
    def generate(context: object, builder: Any, signature: object, arguments: Any) -> object:
        [flag] = arguments
        kind = ir.FunctionType(flag.type, [flag.type, flag.type])
        expect = builder.module.declare_intrinsic("llvm.expect", [flag.type], kind)
        return builder.call(expect, [flag, flag.type(0)])

    return types.boolean(types.boolean), generate


_expect_false = intrinsic(_expecting_false)


def _compiled(condition: object) -> object:
    return lambda condition: _expect_false(condition)


overload(rarely, inline="always", strict=False)(_compiled)
