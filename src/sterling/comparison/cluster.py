"""A Dask cluster as the workers of a comparison."""

import time
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from sterling.comparison.executors import Workers
from sterling.comparison.experiment import Experiment
from sterling.errors import SterlingError, missing_extra

_ANSWER_SECONDS = 5
_DESERTED_SECONDS = 30
"""How long a cluster may be without workers, as while they restart."""


def is_cluster(executor: Any) -> bool:
    """An address, a Dask client, or a client's executor."""
    return isinstance(executor, str) or type(executor).__module__.startswith("distributed.")


@contextmanager
def on_cluster(cluster: Any, experiment: Experiment) -> Iterator[Workers]:
    try:
        import distributed
    except ImportError:
        raise missing_extra("A cluster", "Dask", "cluster", "dask[distributed]") from None
    from sterling.comparison.payload import Payload, run_batch, version

    with ExitStack() as stack:
        client = _client(cluster, stack)
        executor = client.get_executor() if isinstance(cluster, str | type(client)) else cluster
        payload, last_staffed = Payload.of(experiment), time.monotonic()
        _check_versions(client)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            # As a task's result, it reaches each worker once, and outlives them all.
            content = client.submit(bytes, payload.content, key=f"experiment-{payload.key}")

        def submit(jobs: Any) -> Any:
            return executor.submit(run_batch, version(), payload.key, content, *jobs)

        def check() -> None:
            nonlocal last_staffed
            if client.status != "running" or client.scheduler is None:
                raise ConnectionResetError("the scheduler has gone")
            if client.sync(client.scheduler.ncores, callback_timeout=_DESERTED_SECONDS):
                last_staffed = time.monotonic()
            elif time.monotonic() - last_staffed > _DESERTED_SECONDS:
                raise ConnectionResetError(f"no worker came back in {_DESERTED_SECONDS} seconds")

        workers = Workers(submit, check=check)
        lost = distributed.KilledWorker, distributed.comm.CommClosedError
        yield workers._replace(lost=(*workers.lost, *lost, ConnectionError, TimeoutError))


def _client(cluster: Any, stack: ExitStack) -> Any:
    from distributed import Client

    if not isinstance(cluster, str):
        client = getattr(cluster, "_client", cluster)
        if not isinstance(client, Client) or client.status != "running":
            raise SterlingError(f"executor must be an open Dask client, not {cluster!r:.80}.")
        return client
    try:
        return stack.enter_context(Client(cluster, timeout=_ANSWER_SECONDS, set_as_default=False))
    except (OSError, ValueError, TypeError) as error:
        raise SterlingError(
            f"No Dask scheduler answers at {cluster!r} ({error}). Start one with `dask scheduler`, "
            "and give the address that it prints."
        ) from None


def _check_versions(client: Any) -> None:
    from sterling.comparison.payload import other_version, version

    def installed() -> str:  # Being local, it is sent whole, and runs where Sterling is missing.
        from importlib import import_module

        try:
            return import_module("sterling.comparison.payload").version()
        except ImportError:
            return "missing or incomplete"

    try:
        client.wait_for_workers(1, timeout=_ANSWER_SECONDS)
    except TimeoutError:
        address = client.scheduler.address
        raise SterlingError(
            f"The cluster has no workers. Start some with `dask worker {address}`."
        ) from None
    answers = client.run(installed, on_error="ignore")
    found = {f"The worker at {address}": theirs for address, theirs in answers.items()}
    for who, theirs in (found | {"The scheduler": client.run_on_scheduler(installed)}).items():
        if theirs != version():
            raise other_version(who, theirs, version())
