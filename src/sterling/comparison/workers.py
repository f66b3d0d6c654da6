"""Handing batches of tasks to any kind of worker, and taking each result as it arrives."""

import queue
import tempfile
import threading
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import BrokenExecutor, CancelledError, Executor, Future
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeAlias

from sterling.comparison.job import Job, Result, Task
from sterling.comparison.payload import Payload, run_batch, version
from sterling.errors import SterlingError

Pending: TypeAlias = Future[list[Result] | None]

LOST = BrokenExecutor, CancelledError
"""What an executor raises when its workers have died."""


@dataclass(frozen=True)
class Workers(Generic[Task, Result]):
    """An executor that is ready to do the tasks of one job."""

    submit: Callable[[list[Task]], Pending[Result]]
    resubmit: Callable[[list[Task]], Pending[Result]] | None = None
    """For a batch whose worker could not find the job's file."""
    cancel: Callable[[Pending[Result]], object] = lambda future: future.cancel()
    check_alive: Callable[[], None] = lambda: None
    """Called when nothing has ended for a second. It raises if nothing ever will."""
    lost: tuple[type[BaseException], ...] = LOST


def as_completed(
    workers: Workers[Task, Result], tasks: list[Task], batch_size: int, advice: str = ""
) -> Generator[tuple[Task, Result], None, None]:
    """Each task with its result, as it ends. An error is raised after all that ended by then.

    `advice` ends the error for workers that were lost.
    """
    pending: dict[Pending[Result], list[Task]] = {}
    ended: queue.SimpleQueue[Pending[Result]] = queue.SimpleQueue()
    failure: BaseException | None = None

    def wait_for(future: Pending[Result], batch: list[Task]) -> None:
        pending[future] = batch
        future.add_done_callback(ended.put)

    try:
        for first in range(0, len(tasks), batch_size):
            batch = tasks[first : first + batch_size]
            wait_for(workers.submit(batch), batch)
        while pending and not (failure and ended.empty()):
            try:
                future = ended.get(timeout=1)
            except queue.Empty:
                workers.check_alive()
                continue
            batch = pending.pop(future)
            error = CancelledError("cancelled") if future.cancelled() else future.exception()
            if error is not None:
                failure = failure or error
            elif (results := future.result()) is not None:
                yield from zip(batch, results, strict=True)
            else:
                assert workers.resubmit is not None
                wait_for(workers.resubmit(batch), batch)
        if failure:
            raise failure
    except workers.lost as error:
        raise SterlingError(
            f"The workers were lost before all runs had ended ({error!s:.300}).{advice}"
        ) from error
    finally:
        for future in pending:
            workers.cancel(future)


@contextmanager
def in_threads(executor: Executor, job: Job[Task, Result]) -> Iterator[Workers[Task, Result]]:
    """Threads share the job. Tasks that are under way stop when the block ends."""
    stopped = threading.Event()
    try:
        yield Workers(lambda tasks: executor.submit(job.run, tasks, stopped))
    finally:
        stopped.set()


@contextmanager
def payload_file(payload: Payload) -> Iterator[str]:
    """The path of a temporary file, from which each process reads the job once."""
    with tempfile.TemporaryDirectory(prefix="sterling-") as folder:
        path = Path(folder, payload.key)
        path.write_bytes(payload.content)
        yield str(path)


def in_processes(executor: Executor, payload: Payload, path: str) -> Workers[Task, Result]:
    """A process that cannot see the file at `path` is sent the job with its batch."""
    return Workers(
        submit=lambda tasks: executor.submit(run_batch, version(), payload.key, path, tasks),
        resubmit=lambda tasks: executor.submit(
            run_batch, version(), payload.key, payload.content, tasks
        ),
    )
