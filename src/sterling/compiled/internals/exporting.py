"""A kernel with users' code as bytes, from which another process can run it.

Numba would pickle the types of its arguments, and with them copies of the user's classes. It also
refuses code that holds an address, as that of a global array is.
"""

import itertools
import pickle
import secrets
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from types import FunctionType
from typing import NamedTuple

import numpy as np
from llvmlite import binding
from numba import _dynfunc
from numba.core import (
    bytecode,
    imputils,
)
from numba.core.dispatcher import Dispatcher
from numba.core.environment import Environment
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys
from numba.core.typing import templates

from sterling.arrays import Array
from sterling.compiled.internals.users_parts import arrays_by_symbol, define_symbol, kept_alive

_OWN_PACKAGES = ("numba", "sterling")


class _Exported(NamedTuple):
    library: object
    entry_name: str
    environments: dict[str, list[object]]
    """The Python objects that each function needs, as for `print`."""
    arrays: dict[str, int]
    """The symbol of each global array, and the position of that array among the caller's."""
    imports: list[str]
    """The other symbols that the code needs."""


@contextmanager
def unique_names() -> Iterator[None]:
    """Give what is compiled names that no other process uses. Numba counts from 1 in each."""
    usual = bytecode.FunctionIdentity._unique_ids
    bytecode.FunctionIdentity._unique_ids = itertools.count(secrets.randbits(62))
    try:
        yield
    finally:
        bytecode.FunctionIdentity._unique_ids = usual


def is_extended() -> bool:
    """Whether some other package, or the user, has taught Numba how to compile something."""
    typing = [*templates.builtin_registry.functions, *templates.builtin_registry.attributes]
    sources = [getattr(template, "_overload_func", None) for template in typing]
    sources += [lowering for lowering, *_ in imputils.builtin_registry.functions]
    return any(
        source.__globals__.get("__name__", "").partition(".")[0] not in _OWN_PACKAGES
        for source in sources
        if isinstance(source, FunctionType)
    )


def machine() -> object:
    """What describes the processor."""
    return cpu_target.target_context.codegen().magic_tuple()


def export(dispatcher: Dispatcher, arrays: Sequence[Array]) -> bytes | None:
    """The one kernel of a dispatcher, or None if it needs more of this process than `arrays`."""
    [result] = dispatcher.overloads.values()
    library = result.library
    module = library._final_module
    declared = [
        value.name
        for value in (*module.global_variables, *module.functions)
        if value.is_declaration and not value.name.startswith("llvm.")
    ]
    positions = {id(array): position for position, array in enumerate(arrays)}
    read = {name: id(arrays_by_symbol[name]) for name in declared if name in arrays_by_symbol}
    environments = {
        value.name: list(environment.consts)
        for value in module.global_variables
        if (environment := Environment._memo.get(value.name)) is not None
    }
    constants = itertools.chain.from_iterable(environments.values())
    if library.has_dynamic_globals or library._reload_init or not all(map(_is_plain, constants)):
        return None
    if not positions.keys() >= set(read.values()):
        return None
    exported = _Exported(
        library=library.serialize_using_object_code(),
        entry_name=result.fndesc.llvm_cpython_wrapper_name,
        environments=environments,
        arrays={name: positions[identity] for name, identity in read.items()},
        imports=[name for name in declared if name not in read],
    )
    return pickle.dumps(exported)


def _is_plain(value: object) -> bool:
    return isinstance(value, int | float | str | bytes | np.dtype | None)


def load(payload: bytes, arrays: Sequence[Array]) -> Callable[..., object] | None:
    """The entry of an exported kernel, which reads these arrays. None if it cannot be linked.

    The caller must hold `compiler_lock`. One process may load it with only one set of arrays.
    """
    exported: _Exported = pickle.loads(payload)
    context = cpu_target.target_context
    target = context.codegen()
    rtsys.initialize(context)

    def is_defined(name: str) -> bool:
        return bool(binding.address_of_symbol(name)) or target._engine.is_symbol_defined(name)

    if not all(map(is_defined, exported.imports)):
        context.refresh()  # It imports the compiler's tables, some of which define symbols.
        if not all(map(is_defined, exported.imports)):
            return None
    for symbol, position in exported.arrays.items():
        define_symbol(symbol, arrays[position])
    library = target.unserialize_library(exported.library)
    environments = []
    for name, constants in exported.environments.items():
        environment = Environment._memo.setdefault(name, Environment({}))
        if not environment.consts:
            environment.consts[:] = constants
        environment.env_name = name
        target.set_env(name, environment)
        environments.append(environment)
    kept_alive.append((library, environments))
    address = library.get_pointer_to_function(exported.entry_name)
    module = sys.modules[__name__]
    return _dynfunc.make_function(module, "kernel", "", address, Environment({}), library)
