"""Waiting for a library's long native call, during which Python would ignore Ctrl-C."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import TypeVar

T = TypeVar("T")

_SMALL = 300


def interruptibly(call: Callable[[], T], unknowns: int) -> T:
    """After Ctrl-C the call is left to end in its own thread, which does not hold up an exit."""
    if unknowns < _SMALL:
        return call()
    future: Future[T] = Future()

    def work() -> None:
        try:
            future.set_result(call())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=work, daemon=True).start()
    while not wait([future], 0.1).done:
        pass
    return future.result()
