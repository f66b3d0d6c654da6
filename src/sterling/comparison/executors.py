"""Handing runs to this machine's cores or to an executor, and taking each as it ends."""

import multiprocessing
import os
import queue
import sys
import tempfile
import threading
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import (
    BrokenExecutor,
    CancelledError,
    Executor,
    Future,
    ProcessPoolExecutor,
    ThreadPoolExecutor,
)
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from sterling.comparison.experiment import Experiment, Trial
from sterling.comparison.result import TrialResult
from sterling.compiled import is_compiled
from sterling.compiled.threads import cores
from sterling.errors import SterlingError
from sterling.simulators.env import EnvSimulator
from sterling.training.run import Run

Pending: TypeAlias = Future[Any]

_MANY_JOBS = 200
"""So many runs are short ones, which spend most of their time in Python."""


class Workers(NamedTuple):
    submit: Callable[[list[Trial]], Pending]
    block: int = 1
    """How many runs to hand over at once."""
    resubmit: Callable[[list[Trial]], Pending] | None = None
    """For runs whose worker could not find the experiment."""
    check: Callable[[], None] = lambda: None
    """Called when nothing has ended for a second. It raises if nothing ever will."""
    lost: tuple[type[BaseException], ...] = (BrokenExecutor, CancelledError)


def finished(
    workers: Workers, jobs: list[Trial]
) -> Generator[tuple[Trial, TrialResult], None, None]:
    """In the order in which they end. A failure is raised after all that have ended by then."""
    pending: dict[Pending, list[Trial]] = {}
    ended: queue.SimpleQueue[Pending] = queue.SimpleQueue()
    failure: BaseException | None = None

    def expect(future: Pending, block: list[Trial]) -> None:
        pending[future] = block
        future.add_done_callback(ended.put)

    try:
        for first in range(0, len(jobs), workers.block):
            block = jobs[first : first + workers.block]
            expect(workers.submit(block), block)
        while pending and not (failure and ended.empty()):
            try:
                future = ended.get(timeout=1)
            except queue.Empty:
                workers.check()
                continue
            block = pending.pop(future)
            if error := CancelledError("cancelled") if future.cancelled() else future.exception():
                failure = failure or error
            elif future.result() is None and workers.resubmit:
                expect(workers.resubmit(block), block)
            else:
                yield from zip(block, future.result(), strict=True)
        if failure:
            raise failure
    except workers.lost as error:
        raise SterlingError(
            f"The workers were lost before all runs had ended ({error!s:.300}). With out=, the "
            "same call goes on from the runs that did."
        ) from error
    finally:
        for future in pending:
            future.cancel()


def needs_python(run: Run) -> bool:
    return (
        isinstance(run.source.simulator, EnvSimulator)
        or bool(run.task.callbacks.calls)
        or not is_compiled((run.actor, run.source.simulator))
    )


@contextmanager
def on_this_machine(
    experiment: Experiment, samples: list[Run], count: int, in_python: bool
) -> Iterator[Workers]:
    """Compiled runs share threads. Runs that need the interpreter get a process each, on Linux."""
    for run in samples:
        run.compiled("interact")
    in_python = in_python or any(map(needs_python, samples))
    may_fork = sys.platform == "linux" and not multiprocessing.current_process().daemon
    may_fork = may_fork and all(run.task.callbacks.survives_fork for run in samples)
    size, block = min(cores(), count), -(-count // _MANY_JOBS)
    pool: Executor
    stopped: Any
    if (in_python or count >= _MANY_JOBS) and may_fork and size > 1:
        context = multiprocessing.get_context("fork")
        stopped = context.Event()
        pool = ProcessPoolExecutor(size, context, _inherit, (experiment, stopped))
        workers = Workers(lambda jobs: pool.submit(_inherited_outcomes, jobs), block)
    else:
        stopped, pool = threading.Event(), ThreadPoolExecutor(1 if in_python else size)
        workers = Workers(lambda jobs: pool.submit(experiment.outcomes, jobs, stopped), block)
    try:
        yield workers
    finally:
        stopped.set()
        pool.shutdown(cancel_futures=True)


_inherited: list[tuple[Experiment, Any]] = []
"""What a forked worker works on, which may be more than can be pickled."""


def _inherit(experiment: Experiment, stopped: Any) -> None:
    def end_with_parent() -> None:
        multiprocessing.parent_process().join()  # type: ignore[union-attr]
        os._exit(1)

    _inherited.append((experiment, stopped))
    threading.Thread(target=end_with_parent, daemon=True).start()


def _inherited_outcomes(jobs: list[Trial]) -> list[TrialResult]:
    experiment, stopped = _inherited[-1]
    return experiment.outcomes(jobs, stopped)


@contextmanager
def on_executor(executor: Any, experiment: Experiment) -> Iterator[Workers]:
    """Other processes read the experiment from a file. It goes with the run to one that cannot."""
    if isinstance(executor, ThreadPoolExecutor):
        stopped = threading.Event()
        try:
            yield Workers(lambda jobs: executor.submit(experiment.outcomes, jobs, stopped))
        finally:
            stopped.set()
        return
    from sterling.comparison.payload import Payload, run_batch, version

    payload = Payload.of(experiment)

    def sending(content: bytes | str) -> Callable[[list[Trial]], Pending]:
        return lambda jobs: executor.submit(run_batch, version(), payload.key, content, *jobs)

    with tempfile.TemporaryDirectory(prefix="sterling-") as folder:
        (path := Path(folder, payload.key)).write_bytes(payload.content)
        yield Workers(sending(str(path)), resubmit=sending(payload.content))
