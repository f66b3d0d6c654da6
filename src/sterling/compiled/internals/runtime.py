"""Numba's runtime, which counts references, and its compiler's lock."""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from numba.core import (
    event,
)
from numba.core.compiler_lock import global_compiler_lock
from numba.core.dispatcher import Dispatcher
from numba.core.registry import cpu_target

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
