"""A cache of our own.

Numba's cache goes stale when a callee's file changes, and its index races between processes.
"""

import pickle
from collections.abc import Callable, Sequence
from typing import Protocol

from numba import types
from numba.core import (
    compiler,
    serialize,
)
from numba.core.base import BaseContext
from numba.core.caching import NullCache
from numba.core.dispatcher import Dispatcher
from numba.core.runtime import rtsys

from sterling.compiled.internals.pipelines import new_kernel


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
    """As `new_kernel`, but its code is kept in `store`."""
    dispatcher = new_kernel(function, **options)
    dispatcher._cache = _Cache(store)
    return dispatcher
