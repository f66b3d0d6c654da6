"""Generators as folds.

Numba's generators never free an array that they yield, must yield one type only, and save and
restore all their variables at each yield. Here each yield becomes a call, which is inlined.
A dict that is only put into a tuple becomes a NamedTuple, which needs no memory and no hashing.
"""

import collections
import functools
import itertools
from collections.abc import Iterator
from types import FunctionType

import numba
from numba.core import (
    compiler,
    ir as numba_ir,
    ir_utils,
)
from numba.core.dispatcher import Dispatcher

from sterling.compiled.internals.users_parts import UsersCompiler


class FoldingCompiler(UsersCompiler):
    """Compiles a generator function whose first argument is (its own, step, context, total).

    Each `yield item` becomes `total = step(context, total, item)`, and it returns the last total.
    """

    def _compile_function(self, function: FunctionType) -> compiler.CompileResult:
        code = compiler.run_frontend(function)
        code.is_generator = code.func_id.is_generator = False
        entry = code.blocks[min(code.blocks)]
        extras = [entry.scope.redefine(f"fold_{i}", entry.loc) for i in range(3)]
        _replace_dicts(code)
        for block in code.blocks.values():
            block.body = [new for old in block.body for new in _folded(old, block.scope, extras)]
        code._definitions = ir_utils.build_definitions(code.blocks)
        return self.compile_ir(code)


def _replace_dicts(code: numba_ir.FunctionIR) -> None:
    statements = [statement for block in code.blocks.values() for statement in block.body]
    for block in code.blocks.values():
        for statement in list(block.find_insts(numba_ir.Assign)):
            items = _items_by_name(code, statement.value)
            if items and _is_only_packed(statement.target, statements):
                loc = statement.loc
                names = tuple(sorted(items))
                kind = numba_ir.Global("record", _record_class(names), loc)
                maker = block.scope.redefine("$record", loc)
                block.body.insert(_position_of(statement, block), numba_ir.Assign(kind, maker, loc))
                statement.value = numba_ir.Expr.call(maker, [items[n] for n in names], (), loc)


def _position_of(statement: numba_ir.Stmt, block: numba_ir.Block) -> int:
    """Statements that only look alike compare as equal, so `index` will not do."""
    return next(i for i, other in enumerate(block.body) if other is statement)


def _items_by_name(code: numba_ir.FunctionIR, value: object) -> dict[str, numba_ir.Var]:
    """The items of a dict whose keys are all written as text. Anything else has none."""
    if not isinstance(value, numba_ir.Expr) or value.op != "build_map":
        return {}
    items = {
        ir_utils.guard(ir_utils.find_const, code, key): variable for key, variable in value.items
    }
    return items if all(isinstance(key, str) for key in items) else {}


def _is_only_packed(variable: numba_ir.Var, statements: list[numba_ir.Stmt]) -> bool:
    """Whether nothing is done with a variable, or with a copy of it, but to put it in tuples."""
    aliases = [variable.name]
    for name in aliases:  # The list grows on the way.
        for statement in statements:
            if all(used.name != name for used in statement.list_vars()):
                continue
            if not isinstance(statement, numba_ir.Assign):
                return False
            target, value = statement.target.name, statement.value
            if isinstance(value, numba_ir.Var) and target not in aliases:
                aliases.append(target)
            is_packing = isinstance(value, numba_ir.Expr) and value.op == "build_tuple"
            if not (is_packing or target in aliases):
                return False
    return True


_record_serial = itertools.count(1)


@functools.cache
def _record_class(names: tuple[str, ...]) -> type:
    """A NamedTuple whose fields have these names, even those that are not identifiers."""
    kind = collections.namedtuple(f"dict{next(_record_serial)}", names, rename=True)  # type: ignore[misc]
    return type(kind.__name__, (kind,), {"_fields": names})


def _folded(
    statement: numba_ir.Stmt, scope: numba_ir.Scope, extras: list[numba_ir.Var]
) -> Iterator[numba_ir.Stmt]:
    step, context, total = extras
    loc = statement.loc
    value = statement.value if isinstance(statement, numba_ir.Assign) else None
    if isinstance(value, numba_ir.Arg) and value.index == 0:
        packed = scope.redefine("fold_packed", loc)
        yield numba_ir.Assign(value, packed, loc)
        for i, target in enumerate([statement.target, *extras]):
            yield numba_ir.Assign(numba_ir.Expr.static_getitem(packed, i, None, loc), target, loc)
    elif isinstance(value, numba_ir.Yield):
        call = numba_ir.Expr.call(step, [context, total, value.value], (), loc)
        yield numba_ir.Assign(call, total, loc)
        yield numba_ir.Assign(numba_ir.Const(None, loc), statement.target, loc)
    elif isinstance(statement, numba_ir.Return):
        result = scope.redefine("$fold_result", loc)
        yield numba_ir.Assign(numba_ir.Expr.cast(total, loc), result, loc)
        yield numba_ir.Return(result, loc)
    else:
        yield statement


def folding(function: FunctionType, **options: object) -> Dispatcher:
    """A generator function for `FoldingCompiler`. It has the runtime just where its caller has."""
    options |= {"pipeline_class": FoldingCompiler, "no_cpython_wrapper": True}
    return numba.njit(**options)(function)
