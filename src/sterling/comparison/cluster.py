"""A Dask cluster as the workers of a job."""

import time
import warnings
from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

from sterling.comparison.job import Result, Task
from sterling.comparison.payload import Payload, other_version, run_batch, version
from sterling.comparison.workers import LOST, Pending, Workers
from sterling.errors import SterlingError, missing_extra

if TYPE_CHECKING:
    from distributed import Client

_ANSWER_SECONDS = 5
"""Ours. How long the scheduler may take to answer, and to have a first worker."""
_NO_WORKER_SECONDS = 30
"""Ours. How long a cluster may be without workers later on, as while they restart."""


def is_cluster(executor: object) -> bool:
    """Whether it is an address, a Dask client, or a client's executor."""
    return isinstance(executor, str) or type(executor).__module__.startswith("distributed.")


@contextmanager
def on_cluster(
    cluster: "Executor | Client | str", payload: Payload
) -> Iterator[Workers[Task, Result]]:
    try:
        import distributed
    except ImportError:
        raise missing_extra("A cluster", "Dask", "cluster", "dask[distributed]") from None

    with ExitStack() as stack:
        if isinstance(cluster, str):
            client = stack.enter_context(_connect(cluster))
        else:
            client = _client_of(cluster)
        executor = cluster if isinstance(cluster, Executor) else client.get_executor()
        _check_versions(client)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            # As a task's result, it reaches each worker once, and outlives them all.
            content = client.submit(bytes, payload.content, key=f"job-{payload.key}")
        last_had_workers = time.monotonic()

        def submit(tasks: list[Task]) -> Pending[Result]:
            return executor.submit(run_batch, version(), payload.key, content, tasks)

        def check_alive() -> None:
            nonlocal last_had_workers
            if client.status != "running" or client.scheduler is None:
                raise ConnectionResetError("the scheduler has gone")
            if client.sync(client.scheduler.ncores, callback_timeout=_NO_WORKER_SECONDS):
                last_had_workers = time.monotonic()
            elif time.monotonic() - last_had_workers > _NO_WORKER_SECONDS:
                raise ConnectionResetError(f"no worker came back in {_NO_WORKER_SECONDS} seconds")

        dask_errors = distributed.KilledWorker, distributed.comm.CommClosedError
        lost = LOST + dask_errors + (ConnectionError, TimeoutError)
        yield Workers(submit, check_alive=check_alive, lost=lost)


def _connect(address: str) -> "Client":
    from distributed import Client

    try:
        return Client(address, timeout=_ANSWER_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise SterlingError(
            f"No Dask scheduler answers at {address!r} ({error}). Start one with `dask scheduler`, "
            "and give the address that it prints."
        ) from None


def _client_of(cluster: object) -> "Client":
    from distributed import Client
    from distributed.cfexecutor import ClientExecutor

    client = cluster._client if isinstance(cluster, ClientExecutor) else cluster
    if not isinstance(client, Client) or client.status != "running":
        raise SterlingError(f"executor must be an open Dask client, not {cluster!r:.80}.")
    return client


def _check_versions(client: "Client") -> None:
    def installed() -> str:  # Being local, it is sent whole, and runs where Sterling is missing.
        from importlib import import_module

        try:
            return import_module("sterling.comparison.payload").version()
        except ImportError:
            return "missing, incomplete or older"

    try:
        client.wait_for_workers(1, timeout=_ANSWER_SECONDS)
    except TimeoutError:
        address = client.scheduler.address
        raise SterlingError(
            f"The cluster has no workers. Start some with `dask worker {address}`."
        ) from None
    answers = client.run(installed, on_error="ignore")
    versions = {f"The worker at {address}": theirs for address, theirs in answers.items()}
    versions["The scheduler"] = client.run_on_scheduler(installed)
    for who, theirs in versions.items():
        if theirs != version():
            raise other_version(who, theirs, version())
