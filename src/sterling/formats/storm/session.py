"""Calling stormpy, which is optional, logs to the terminal, and crashes on some files."""

import faulthandler
import os
import re
import signal
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NoReturn, TypeVar

from sterling.errors import SterlingError, missing_extra

Result = TypeVar("Result")

_EXCEPTION_NAME = re.compile(r"^(\w+Exception: |\[json\.exception[\w.]*\] )")

_CAUSES = {
    "SIGFPE": "An expression in it may divide by zero.",
    "SIGKILL": "The model may have more states than memory can hold.",
}


def require_stormpy(path: str) -> None:
    """Refuse a file of Storm's if a version of stormpy that we can use is not installed."""
    error = missing_extra(f"Reading {path}", "stormpy 2", "storm", "stormpy>=2,<3")
    try:
        import stormpy
    except ImportError as cause:
        raise error from cause
    if stormpy.__version__.startswith(("0.", "1.")):
        raise error


def in_own_process(name: str, work: Callable[[], Result]) -> Result:
    """The result of some work on the file `name`, which is done by a copy of this process.

    A crash of Storm's is then an error, Ctrl-C stops it at once, and its memory is given back.
    Every system that stormpy runs on can fork, which is far quicker than starting Python again.
    """
    receiver, sender = Pipe(duplex=False)
    with warnings.catch_warnings():
        # Python warns of the locks that other threads may hold, and the copy takes none of ours.
        warnings.simplefilter("ignore", DeprecationWarning)
        child = os.fork()
    if not child:
        _work_and_exit(work, sender)
    sender.close()
    try:
        outcome: Result | Exception | None = receiver.recv()
    except EOFError:
        outcome = None
    except BaseException:
        os.kill(child, signal.SIGKILL)
        raise
    finally:
        receiver.close()
        _, status = os.waitpid(child, 0)
    if outcome is None:
        raise _crash(name, status)
    if isinstance(outcome, Exception):
        raise outcome
    return outcome


def _work_and_exit(work: Callable[[], object], sender: Connection) -> NoReturn:
    try:
        faulthandler.disable()
        nowhere = os.open(os.devnull, os.O_WRONLY)
        for stream in (1, 2):
            os.dup2(nowhere, stream)
        try:
            sender.send(work())
        except Exception as error:
            sender.send(error)
    finally:
        os._exit(0)


def _crash(name: str, status: int) -> SterlingError:
    how = signal.Signals(os.WTERMSIG(status)).name if os.WIFSIGNALED(status) else "no message"
    cause = _CAUSES.get(how, "It, or the property, may hold something that Storm does not support.")
    return SterlingError(f"Storm stopped with {how} while it read {name}. {cause}")


@contextmanager
def calling_storm(place: str, advice: str = "", copy: Path | None = None) -> Iterator[None]:
    """Storm's errors in this block become ours, which begin with `place`.

    `copy` is a temporary file that Storm reads, whose name would mean nothing to the user.
    """
    from stormpy import exceptions

    try:
        yield
    except SterlingError:
        raise
    except MemoryError:
        raise SterlingError(f"{place}: Storm ran out of memory.") from None
    # The exceptions of C++ arrive as any of these.
    except (RuntimeError, ValueError, LookupError, OverflowError, exceptions.StormError) as error:
        cause = _EXCEPTION_NAME.sub("", str(error)).rstrip().expandtabs(1)
        if copy is not None:
            cause = cause.replace(str(copy), "the file")
        separator = "\n" if "\n" in cause else " "
        raise SterlingError(f"{place}: {cause}{separator}{advice}".rstrip()) from error
