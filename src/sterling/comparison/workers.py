"""Handing batches of runs to any kind of worker, and taking each result as it arrives."""

import queue
import tempfile
import threading
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import BrokenExecutor, CancelledError, Executor, Future
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

from sterling.comparison.experiment import Experiment, Trial
from sterling.comparison.payload import Payload, run_batch, version
from sterling.comparison.result import TrialResult
from sterling.errors import SterlingError

Pending: TypeAlias = Future[list[TrialResult] | None]

LOST = BrokenExecutor, CancelledError
"""What an executor raises when its workers have died."""


@dataclass(frozen=True)
class Workers:
    """An executor that is ready to make the runs of one experiment."""

    submit: Callable[[list[Trial]], Pending]
    resubmit: Callable[[list[Trial]], Pending] | None = None
    """For a batch whose worker could not find the experiment's file."""
    cancel: Callable[[Pending], object] = lambda future: future.cancel()
    check_alive: Callable[[], None] = lambda: None
    """Called when nothing has ended for a second. It raises if nothing ever will."""
    lost: tuple[type[BaseException], ...] = LOST


def as_completed(
    workers: Workers, trials: list[Trial], batch_size: int
) -> Generator[tuple[Trial, TrialResult], None, None]:
    """Each trial with its result, as it ends. An error is raised after all that ended by then."""
    pending: dict[Pending, list[Trial]] = {}
    ended: queue.SimpleQueue[Pending] = queue.SimpleQueue()
    failure: BaseException | None = None

    def wait_for(future: Pending, batch: list[Trial]) -> None:
        pending[future] = batch
        future.add_done_callback(ended.put)

    try:
        for first in range(0, len(trials), batch_size):
            batch = trials[first : first + batch_size]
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
            f"The workers were lost before all runs had ended ({error!s:.300}). With out=, the "
            "same call goes on from the runs that did."
        ) from error
    finally:
        for future in pending:
            workers.cancel(future)


@contextmanager
def in_threads(executor: Executor, experiment: Experiment) -> Iterator[Workers]:
    """Threads share the experiment. Runs that are under way stop when the block ends."""
    stopped = threading.Event()
    try:
        yield Workers(lambda trials: executor.submit(experiment.run, trials, stopped))
    finally:
        stopped.set()


@contextmanager
def payload_file(payload: Payload) -> Iterator[str]:
    """The path of a temporary file, from which each process reads the experiment once."""
    with tempfile.TemporaryDirectory(prefix="sterling-") as folder:
        path = Path(folder, payload.key)
        path.write_bytes(payload.content)
        yield str(path)


def in_processes(executor: Executor, payload: Payload, path: str) -> Workers:
    """A process that cannot see the file at `path` is sent the experiment with its batch."""
    return Workers(
        submit=lambda trials: executor.submit(run_batch, version(), payload.key, path, trials),
        resubmit=lambda trials: executor.submit(
            run_batch, version(), payload.key, payload.content, trials
        ),
    )
