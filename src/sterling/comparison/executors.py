"""Choosing where the tasks of a job are done: in threads, in processes or on a cluster."""

import dataclasses
import logging
import math
import multiprocessing
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, TypeAlias

from sterling.comparison.cluster import is_cluster, on_cluster
from sterling.comparison.experiment import Experiment, Trial
from sterling.comparison.job import Job, Result, Task
from sterling.comparison.payload import Payload, rehearse
from sterling.comparison.result import TrialResult
from sterling.comparison.workers import Workers, in_processes, in_threads, payload_file
from sterling.compiled.threads import cores
from sterling.errors import SterlingError
from sterling.simulators.source import Source
from sterling.training.repetition import may_repeat
from sterling.training.run import Run

if TYPE_CHECKING:
    from distributed import Client

log = logging.getLogger("sterling")

ExecutorLike: TypeAlias = "Executor | Client | str"

MOST_BATCHES = 200
"""Ours. On this machine, more runs than this are handed over several at a time."""
_REPEATED_LENGTH = 1_000_000
"""Ours. Short runs that share their parts go in batches of so many steps or episodes."""
_BATCHES_PER_CORE = 2
"""Ours. With fewer, one core would often be left waiting for another."""
_COMPILED_RUNS_PER_PROCESS = 100
"""Ours. So many runs are short ones, which spend most of their time in Python and so gain little
from threads."""
_PROCESS_BYTES = 200_000_000
"""A process that has loaded Sterling and its compiled code, as measured on Linux."""
_COPIES_OF_PAYLOAD = 2
"""While it unpickles, a process holds the job twice."""


class ProcessesUnusable(Exception):
    """Other processes would not make the same runs as this one."""


def check_executor(executor: object) -> None:
    if not (executor is None or is_cluster(executor) or hasattr(executor, "submit")):
        raise SterlingError(
            f"executor must be an Executor, a Dask client or an address, not {executor!r:.80}."
        )


@contextmanager
def on_executor(
    executor: "ExecutorLike", job: Job[Task, Result], sources: Sequence[Source] = ()
) -> Iterator[Workers[Task, Result]]:
    """The user's executor. With any `sources`, Gymnasium's registry goes along."""
    workers: Workers[Task, Result]
    if isinstance(executor, ThreadPoolExecutor):
        with in_threads(executor, job) as workers:
            yield workers
        return
    payload = Payload.of(job, sources)
    if isinstance(executor, str) or is_cluster(executor):
        with on_cluster(executor, payload) as workers:
            yield workers
    else:
        with payload_file(payload) as path:
            yield in_processes(executor, payload, path)


def own_processes(
    stack: ExitStack,
    job: Job[Task, Result],
    rehearsed: Task,
    most: int,
    *,
    in_python: bool,
    sources: Sequence[Source] = (),
    task_bytes: int = 0,
) -> Workers[Task, Result] | None:
    """Up to `most` processes that could set a task up, or None if they would not pay.

    They end with the `stack`. Each needs `task_bytes` of memory for its work.
    """
    size = min(cores(), most)
    if size < 2 or multiprocessing.current_process().daemon:
        return None
    from sterling.comparison.process_pool import most_processes, process_pool

    try:
        payload = Payload.of(job, sources)
    except SterlingError as error:
        raise ProcessesUnusable(f"an argument cannot be pickled ({error.__cause__})") from error
    bytes_each = _PROCESS_BYTES + task_bytes + _COPIES_OF_PAYLOAD * len(payload.content)
    size = min(size, most_processes(bytes_each))
    # Some of users' compiled code cannot be cached, and each process would compile it again.
    if size < 2 or (payload.has_user_code and not in_python):
        return None

    with ExitStack() as attempt:
        path = attempt.enter_context(payload_file(payload))
        pool = attempt.enter_context(process_pool(size, reusable=not in_python))
        try:
            their_state = pool.submit(rehearse, payload.key, path, rehearsed).result()
            obstacle = payload.obstacle(their_state)
        except Exception as error:
            cause = f"another process cannot set them up ({error!r:.200})"
            raise ProcessesUnusable(cause) from error
        if obstacle is not None:
            raise ProcessesUnusable(obstacle)
        stack.push(attempt.pop_all())
    # The pool is killed instead, and loky fails at that if a future has been cancelled.
    return dataclasses.replace(in_processes(pool, payload, path), cancel=lambda future: None)


@contextmanager
def workers_for(
    executor: "ExecutorLike | None",
    experiment: Experiment,
    samples: list[Run],
    trials: list[Trial],
    metric_in_python: bool,
) -> Iterator[Workers[Trial, TrialResult]]:
    """The user's executor, or else this machine's cores. `samples` has a run of each variant."""
    in_python = metric_in_python or any(map(_needs_python, samples))
    with ExitStack() as stack:
        if executor is None:
            yield _on_this_machine(stack, experiment, samples, trials, in_python)
        else:
            sources = [run.source for run in samples] if in_python else []
            yield stack.enter_context(on_executor(executor, experiment, sources))


def batch_size_for(experiment: Experiment, samples: list[Run], count: int) -> int:
    """How many of `count` runs a worker on this machine is handed at a time."""
    size = math.ceil(count / MOST_BATCHES)
    if not _repeats_in_loop(experiment, samples):
        return size
    fair_share = math.ceil(count / (_BATCHES_PER_CORE * cores()))
    return max(size, min(fair_share, _REPEATED_LENGTH // int(experiment.times[-1])))


def _repeats_in_loop(experiment: Experiment, samples: list[Run]) -> bool:
    """Whether the short runs of a batch would need no Python between them."""
    return experiment.only_reads_records(0) and all(map(may_repeat, samples))


def _needs_python(run: Run) -> bool:
    """Shared scratch space rules out threads, as the interpreter does."""
    return run.calls_python() or run.source.shares_state()


def _on_this_machine(
    stack: ExitStack,
    experiment: Experiment,
    samples: list[Run],
    trials: list[Trial],
    in_python: bool,
) -> Workers[Trial, TrialResult]:
    """Compiled runs share threads. Runs that need the interpreter get a process for each core."""
    for run in samples:  # Workers then find the kernels in the cache.
        run.compile()
    most = len(trials) if in_python else len(trials) // _COMPILED_RUNS_PER_PROCESS
    if not in_python and _repeats_in_loop(experiment, samples):
        most = 1
    # A PyTorch network already uses every core, or else a GPU that many processes would fill.
    if any(run.task.callbacks.uses_own_threads for run in samples):
        most = 1
    sources = [run.source for run in samples] if in_python else []
    try:
        workers = own_processes(
            stack, experiment, trials[0], most, in_python=in_python, sources=sources
        )
        if workers is not None:
            return workers
    except ProcessesUnusable as error:
        if in_python:
            log.warning("The runs are made one at a time, because %s.", error)
    pool = ThreadPoolExecutor(1 if in_python else min(cores(), len(trials)))
    stack.callback(pool.shutdown, cancel_futures=True)
    return stack.enter_context(in_threads(pool, experiment))
