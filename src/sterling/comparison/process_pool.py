"""Worker processes on this machine.

They are started afresh by loky, and never forked: a fork of a process that has threads, such as
those of OpenMP, can hang. Loky does not run the user's script again, so that needs no guard.
"""

import os
import signal
import threading
import time
import warnings
from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import contextmanager, suppress

import loky
import psutil

from sterling.compiled.threads import cores

_IDLE_SECONDS = 30
"""Ours. A process without work ends after this long, and is started again if more comes."""
_WATCH_SECONDS = 0.5
_NO_MEMORY_LIMIT = {"LOKY_MAX_MEMORY_LEAK_SIZE": "1e18"}
"""Loky would replace a process that has grown by 300 MB, and so lose what it has compiled."""

_idle: dict[tuple[int, str, int], loky.ProcessPoolExecutor] = {}
"""Pools that were kept for the next comparison, by their parent, working folder and size."""


@contextmanager
def process_pool(size: int, reusable: bool) -> Iterator[Executor]:
    """A pool, whose processes end with the block, and at once if that raises.

    Starting one takes about a second. So one that is `reusable`, because it runs none of the
    user's code and holds no state of theirs, is kept if the block ends normally.
    """
    key = os.getpid(), os.getcwd(), size
    pool = _idle.pop(key, None) if reusable else None
    # Work may arrive just as an idle process ends. Loky then starts another, so nothing is lost.
    warnings.filterwarnings("ignore", "A worker stopped while some jobs", module="loky")
    if pool is None:
        pool = loky.ProcessPoolExecutor(
            size,
            timeout=_IDLE_SECONDS if reusable else None,
            context=loky.backend.get_context("loky"),
            initializer=_start_worker,
            initargs=(os.getpid(),),
            env=_thread_limits(size) | _NO_MEMORY_LIMIT,
        )
    try:
        yield pool
    except BaseException:
        pool.shutdown(kill_workers=True)
        raise
    if reusable and key not in _idle:
        _idle[key] = pool
    else:
        pool.shutdown()


def most_processes(bytes_each: int) -> int:
    """How many processes of this size fit in the memory that is free."""
    return psutil.virtual_memory().available // bytes_each


def _thread_limits(processes: int) -> dict[str, str]:
    """Each process gets its share of OpenMP's threads, which spin while they wait for a core."""
    if "OMP_NUM_THREADS" in os.environ:
        return {}
    return {
        "OMP_NUM_THREADS": str(max(cores() // processes, 1)),
        # OpenBLAS would follow that limit, and might then round otherwise than it does in `train`.
        "OPENBLAS_NUM_THREADS": os.environ.get("OPENBLAS_NUM_THREADS", str(cores())),
    }


def _start_worker(parent_id: int) -> None:
    # A terminal sends Ctrl-C to every process. The parent answers it, by killing its workers.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with, args=(parent_id,), daemon=True).start()


def _exit_with(parent_id: int) -> None:
    """End this process once its parent has ended, even if that was killed."""
    with suppress(psutil.NoSuchProcess):
        parent = psutil.Process(parent_id)
        while parent.is_running() and parent.status() != psutil.STATUS_ZOMBIE:
            time.sleep(_WATCH_SECONDS)
    os._exit(1)
