"""Compiling users' parts, and forgetting them."""

import functools
import re
import secrets
from collections.abc import Callable
from types import FunctionType
from typing import NamedTuple

from llvmlite import binding, ir
from numba import types
from numba.core import (
    compiler,
)
from numba.core.base import BaseContext
from numba.core.errors import NumbaError
from numba.core.typing import templates

from sterling.arrays import Array

# --- The pipeline of users' parts.
# It finds the line on which compiling failed, which Numba buries in nested messages. And it reads
# a global array in place, where Numba would make a copy that goes stale.


class Failure(NamedTuple):
    """Where and why a user's function did not compile."""

    function: FunctionType
    line: int | None
    message: str


_failures: list[Failure] = []
_FAILURE_MARK = re.compile(r"\[failure (\d+) of a part\]")

arrays_by_symbol: dict[str, Array] = {}
"""Code names each global array by a symbol, so that another process can give it another address."""

kept_alive: list[object] = []
"""What machine code points to. That code is never freed, so neither are these."""


class UsersCompiler(compiler.Compiler):
    def compile_extra(self, function: FunctionType) -> compiler.CompileResult:
        context = self.state.targetctx  # Each compilation has a copy of its own.
        context.make_constant_array = functools.partial(_array_in_place, context)
        try:
            return self._compile_function(function)
        except Exception as error:
            if failure_behind(error) is None:
                _mark(error, function)
            raise

    def _compile_function(self, function: FunctionType) -> compiler.CompileResult:
        return super().compile_extra(function)


def _mark(error: Exception, function: FunctionType) -> None:
    """Number the failure in its message, which is all that its callers' errors keep of it."""
    place = error.loc if isinstance(error, NumbaError) else None
    is_own_line = place is not None and place.filename == function.__code__.co_filename
    _failures.append(Failure(function, place.line if place and is_own_line else None, str(error)))
    error.args = (f"{error}\n[failure {len(_failures) - 1} of a part]",)


def failure_behind(error: Exception) -> Failure | None:
    """The innermost function of a user that caused an error of the compiler, if one did."""
    mark = _FAILURE_MARK.search(str(error))
    return _failures[int(mark[1])] if mark else None


def _array_in_place(
    context: BaseContext, builder: ir.IRBuilder, kind: types.Array, array: Array
) -> ir.Value:
    symbol = f"sterling_array_{secrets.token_hex(8)}"
    define_symbol(symbol, array)
    items = ir.GlobalVariable(builder.module, ir.ArrayType(ir.IntType(8), 0), symbol)
    made = context.make_array(kind)(context, builder)
    context.populate_array(
        made,
        data=builder.bitcast(items, made.data.type),
        shape=[context.get_constant(types.intp, size) for size in array.shape],
        strides=[context.get_constant(types.intp, stride) for stride in array.strides],
        itemsize=array.itemsize,
        meminfo=None,
    )
    return made._getvalue()


def define_symbol(symbol: str, array: Array) -> None:
    """Let the code that is linked from now on find an array's items under this name."""
    arrays_by_symbol[symbol] = array
    binding.add_symbol(symbol, array.ctypes.data)


# --- Forgetting compiled parts.
# Numba keeps each part that it has compiled, with the values that its globals had then. Dropping
# only those that involve a user's code spares compiling the package's own again.


def forget_users_code(is_users: Callable[[types.Type], bool]) -> None:
    """Drop users' compiled parts, and whatever was compiled for an argument that `is_users`."""
    for template in templates.builtin_registry.functions:
        if not issubclass(template, templates._OverloadFunctionTemplate):
            continue
        for key, (dispatcher, _) in list(template._impl_cache.items()):
            if dispatcher is None:
                continue
            _, positional, keywords, _ = key
            arguments = [*positional, *dict(keywords).values()]
            is_users_part = issubclass(dispatcher._compiler.pipeline_class, UsersCompiler)
            reads_module = any(isinstance(kind, types.Module) for kind in arguments)  # As getattr.
            if is_users_part or reads_module or any(map(is_users, arguments)):
                kept_alive.append(dispatcher)
                del template._impl_cache[key]
