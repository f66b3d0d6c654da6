"""Every use of Numba's private interface, with what it buys.

No other file imports from `numba.core`. tests/compiled/test_internals.py has a test for each
section, which fails when Numba changes what that section relies on.
"""

import collections
import functools
import itertools
import os
import pickle
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from types import FunctionType
from typing import Any, NamedTuple, Protocol

import numba
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils, codegen, compiler, event, ir as numba_ir, ir_utils, serialize
from numba.core.base import BaseContext
from numba.core.caching import NullCache
from numba.core.compiler_lock import global_compiler_lock
from numba.core.dispatcher import Dispatcher
from numba.core.errors import NumbaError
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys
from numba.core.targetconfig import ConfigStack
from numba.core.typing import templates
from numba.extending import NativeValue, intrinsic, overload, unbox

from sterling.arrays import Array

# --- Compiling without reference counts.
# Counting the references to every array of every part makes the loop about 7 times slower. Without
# Numba's runtime nothing can allocate, so the package's parts own their scratch space.


def runtime_option(enabled: bool) -> dict[str, object]:
    """The option that turns the runtime on or off. A function without it follows its caller."""
    return {"_nrt": enabled}


# --- Keeping code with and without reference counts apart.
# A function that counts references, and is handed an array by one that does not, frees it twice.
# The other way round it is never freed. Numba reuses two kinds of function whatever their caller
# does: its own subroutines, and those that a user made with `numba.njit`.

_subroutines_with_runtime: dict[object, object] = {}


class _RuntimeForOthers(event.Listener):
    """Gives a user's `njit` function the runtime, as it would have if Python had called it."""

    def on_start(self, started: event.Event) -> None:
        options = started.data["dispatcher"].targetoptions
        if not options.get("no_cpython_wrapper"):
            options.setdefault("_nrt", True)

    def on_end(self, ended: event.Event) -> None:
        pass


@contextmanager
def compiling_users_code(runtime: bool) -> Iterator[None]:
    """The caller must hold `compiler_lock`."""
    context = cpu_target.target_context
    usual = context.cached_internal_func
    if runtime:
        context.cached_internal_func = _subroutines_with_runtime
    try:
        with event.install_listener("numba:compile", _RuntimeForOthers()):
            yield
    finally:
        context.cached_internal_func = usual


def allocates(dispatcher: Dispatcher) -> bool:
    """Whether any code that a kernel calls makes an array, a list or a string."""
    [code] = dispatcher.inspect_llvm().values()
    return re.search(r"call .*@NRT_MemInfo_(alloc|new_varsize)", code) is not None


# --- The compiler's lock.
# Holding it makes several steps of compiling one step for other threads. A forked child would wait
# for ever for a thread that was compiling, so a fork takes it too.

compiler_lock = global_compiler_lock

if sys.platform != "win32":
    os.register_at_fork(
        before=compiler_lock.acquire,
        after_in_parent=compiler_lock.release,
        after_in_child=compiler_lock.release,
    )


# --- Compiling a part only as far as its callers need.
# Numba optimizes each function and makes machine code of it, and does both again for every caller
# that inlines it. A part is only ever inlined, so leaving all that to the kernel halves the time.


class _LibraryForInlining(codegen.JITCodeLibrary):
    def _optimize_functions(self, module: binding.ModuleRef) -> None:
        """Only the few passes that shrink the code, which every caller then copies."""
        module.data_layout = self._codegen._data_layout
        for function in module.functions:
            if not function.is_declaration:
                builder = self._codegen._pass_builder()
                passes = binding.create_new_function_pass_manager()
                passes.add_sroa_pass()
                passes.add_instruction_combine_pass()
                passes.add_simplify_cfg_pass()
                passes.run(function, builder)

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        return 0

    @property
    def codegen(self) -> "_LibraryForInlining":
        return self

    def set_env(self, name: str, env: object) -> None:
        """With no machine code, there is nowhere to put the Python objects that `print` needs."""


class InliningCompiler(compiler.Compiler):
    """The pipeline of the package's own parts."""

    def __init__(self, typing: object, target: BaseContext, _: object, *others: object) -> None:
        super().__init__(typing, target, _LibraryForInlining(target.codegen(), "part"), *others)


# --- Leaving a kernel's entry from Python unoptimized.
# It unpacks hundreds of arrays, and optimizing that is a tenth of the time that compiling takes.


class _LibraryWithPlainEntry(codegen.JITCodeLibrary):
    def add_ir_module(self, module: ir.Module) -> None:
        for function in module.functions:
            if function.name.startswith("_ZN7cpython"):
                function.attributes.add("noinline")
                function.attributes.add("optnone")
        super().add_ir_module(module)


class PlainEntryCompiler(compiler.Compiler):
    """The pipeline of a kernel that runs for so long that the cost of a call does not matter."""

    def __init__(self, typing: object, target: BaseContext, _: object, *others: object) -> None:
        library = _LibraryWithPlainEntry(target.codegen(), "kernel")
        library.enable_object_caching()
        super().__init__(typing, target, library, *others)


# --- Methods of NamedTuples.
# Numba's public `overload_method` has one method of each name for all NamedTuples. This gives each
# class its own. It also keeps them out of the list that Numba searches for every field of every
# NamedTuple, which would make compiling slower with each method that a process has met.

_method_serial = itertools.count(1)


class Method(NamedTuple):
    alias: str
    """A name that no other method has."""
    template: templates.AttributeTemplate


def new_method(function: FunctionType, options: dict[str, object]) -> Method:
    """Make a function available as a method of NamedTuples."""
    alias = f"{function.__name__}_{next(_method_serial)}"
    choose = functools.wraps(function)(lambda *args, **kwargs: function)
    overload(choose, jit_options=options)(choose)
    kind = templates.make_overload_method_template(types.BaseNamedTuple, alias, choose, "never")
    method = Method(alias, kind(cpu_target.typing_context))
    cpu_target.typing_context.refresh()
    return method


def resolve_methods_with(method_of: Callable[[type, str, bool], Method | None]) -> None:
    """Have the compiler ask `method_of(cls, name, whether the caller checks bounds)`."""

    class Methods(templates.AttributeTemplate):
        key = types.BaseNamedTuple

        def generic_resolve(self, owner: types.BaseNamedTuple, name: str) -> types.Type | None:
            caller = ConfigStack.top_or_none()
            method = method_of(owner.instance_class, name, bool(caller and caller.boundscheck))
            return None if method is None else method.template.resolve(owner, method.alias)

    templates.infer_getattr(Methods)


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

_LARGEST_COPIED_BYTES = 10**6
"""Numba itself reads a larger array in place."""

_kept_alive: list[object] = []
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
    if array.nbytes > _LARGEST_COPIED_BYTES:
        return BaseContext.make_constant_array(context, builder, kind, array)
    _kept_alive.append(array)
    made = context.make_array(kind)(context, builder)
    address = context.add_dynamic_addr(builder, array.ctypes.data, info="a global array")
    context.populate_array(
        made,
        data=builder.bitcast(address, made.data.type),
        shape=[context.get_constant(types.intp, size) for size in array.shape],
        strides=[context.get_constant(types.intp, stride) for stride in array.strides],
        itemsize=array.itemsize,
        meminfo=None,
    )
    return made._getvalue()


# --- Generators as folds.
# Numba's generators never free an array that they yield, must yield one type only, and save and
# restore all their variables at each yield. Here each yield becomes a call, which is inlined.
# A dict that is only put into a tuple becomes a NamedTuple, which needs no memory and no hashing.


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


def function_of(kind: types.Function) -> FunctionType:
    """The part that has this type."""
    return kind.typing_key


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
            if is_users_part or any(map(is_users, arguments)):
                _kept_alive.append(dispatcher)
                del template._impl_cache[key]


# --- A cache of our own.
# Numba's cache goes stale when a callee's file changes, and its index races between processes.


class Store(Protocol):
    """Where one function's machine code is kept. `machine` describes the processor."""

    def load(self, signature: Sequence[types.Type], machine: object) -> bytes | None: ...

    def save(
        self, signature: Sequence[types.Type], machine: object, dump: Callable[[], bytes]
    ) -> None: ...


class _Cache(NullCache):
    def __init__(self, store: Store) -> None:
        self._store = store

    def load_overload(
        self, signature: Sequence[types.Type], context: BaseContext
    ) -> compiler.CompileResult | None:
        payload = self._store.load(signature, context.codegen().magic_tuple())
        if payload is None:
            return None
        # Loading needs only the runtime, not the compiler's tables, which are slow to import.
        rtsys.initialize(context)
        return compiler.CompileResult._rebuild(context, *pickle.loads(payload))

    def save_overload(
        self, signature: Sequence[types.Type], result: compiler.CompileResult
    ) -> None:
        if not result.library.has_dynamic_globals:
            machine = result.codegen.magic_tuple()
            self._store.save(signature, machine, lambda: serialize.dumps(result._reduce()))


def cached(function: Callable[..., object], store: Store, **options: object) -> Dispatcher:
    """Compile a function that Python calls, without the GIL, and keep its code in `store`."""
    dispatcher = numba.njit(nogil=True, no_cfunc_wrapper=True, **options)(function)
    dispatcher._cache = _Cache(store)
    return dispatcher


# --- Functions as arguments, and tuples of any length.
# Numba's public way to pass a function is as a dispatcher, which would not be inlined. It has no
# way to build a tuple in a loop, or to loop over one whose items differ in type.


def type_of_function(function: Callable[..., object]) -> types.Type:
    """The type that a part has where compiled code names it."""
    context = cpu_target.typing_context
    context.refresh()
    return context.resolve_value_type(function)


def _unbox_function(kind: types.Function, _: ir.Value, caller: Any) -> NativeValue:
    return NativeValue(caller.context.get_dummy_value())


unbox(types.Function)(_unbox_function)


def _emit_tuple_from(
    context: BaseContext, builder: ir.IRBuilder, signature: templates.Signature, args: ir.Value
) -> ir.Value:
    array_type = signature.args[1]
    data = context.make_array(array_type)(context, builder, args[1]).data
    fields = []
    for i, kind in enumerate(signature.return_type):
        item = builder.load(cgutils.gep_inbounds(builder, data, i))
        fields.append(context.cast(builder, item, array_type.dtype, kind))
    return context.make_tuple(builder, signature.return_type, fields)


def _type_tuple_from(_: object, form: types.TypeRef, items: types.Array) -> object:
    return form.instance_type(form, items), _emit_tuple_from


tuple_from = intrinsic(_type_tuple_from)
"""Makes a tuple or a NamedTuple of a given type from the first items of a contiguous array."""


def _emit_tuple_of_integers(
    context: BaseContext, builder: ir.IRBuilder, signature: templates.Signature, args: ir.Value
) -> ir.Value:
    fields = zip(signature.args[0], cgutils.unpack_tuple(builder, args[0]), strict=True)
    integers = [context.cast(builder, field, kind, types.int64) for kind, field in fields]
    return context.make_tuple(builder, signature.return_type, integers)


def _type_tuple_of_integers(_: object, value: types.BaseTuple) -> object:
    return types.UniTuple(types.int64, len(value))(value), _emit_tuple_of_integers


tuple_of_integers = intrinsic(_type_tuple_of_integers)
"""Makes a plain tuple of 64-bit integers from any tuple of integers."""


def _emit_named_floats(
    context: BaseContext, builder: ir.IRBuilder, signature: templates.Signature, args: ir.Value
) -> ir.Value:
    names, kind = signature.args
    items = cgutils.unpack_tuple(builder, args[1])
    positions = [kind.fields.index(name.literal_value) for name in names.instance_type]
    floats = [context.cast(builder, items[i], kind[i], types.float64) for i in positions]
    return context.make_tuple(builder, signature.return_type, floats)


def _type_named_floats(_: object, names: types.TypeRef, value: types.BaseNamedTuple) -> object:
    return types.UniTuple(types.float64, len(value))(names, value), _emit_named_floats


named_floats = intrinsic(_type_named_floats)
"""Makes a plain tuple of floats from a NamedTuple's fields, in the order of some names."""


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


# --- Calls by address.
# An address is a plain number, so code that calls one can be cached on disk. Numba refuses to
# cache a call through ctypes, and would compile a routine again into each of its callers.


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
