"""Waiting for a library's long native call, during which Python would ignore Ctrl-C."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import TypeVar

T = TypeVar("T")

_SMALL = 300
"""Ours: with fewer unknowns, a call ends too soon to be worth a thread."""
_POLL_SECONDS = 0.1


def interruptibly(call: Callable[[], T], unknowns: int) -> T:
    """The result of `call`, which solves for so many `unknowns`.

    After Ctrl-C the call is left to end in its own thread, which does not hold up an exit.
    """
    if unknowns < _SMALL:
        return call()
    future: Future[T] = Future()

    def work() -> None:
        try:
            future.set_result(call())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=work, daemon=True).start()
    while not wait([future], _POLL_SECONDS).done:
        pass
    return future.result()
