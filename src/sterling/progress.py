"""Progress bars, on standard error and only when it is a terminal."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.progress import Progress

_DELAY = 0.5
"""The seconds before a bar appears."""
_REFRESH = 0.1
"""The seconds between its updates."""
_showing = threading.Lock()
"""Work inside other work, or beside it, shows no bar of its own."""


@contextmanager
def progress(description: str) -> Iterator[Callable[[float | None, str], None]]:
    """Yield `report(share done or None, remark)`. Work that ends quickly shows no bar."""
    on_terminal = sys.stderr is not None and sys.stderr.isatty()
    shows_bar = on_terminal and _showing.acquire(blocking=False)
    due = time.monotonic() + _DELAY
    bar: Progress | None = None

    def report(share: float | None, remark: str) -> None:
        nonlocal bar, due
        if not shows_bar or time.monotonic() < due:
            return
        due = time.monotonic() + _REFRESH
        if bar is None:
            bar = _start(description)
        total = None if share is None else 1
        bar.update(bar.task_ids[0], total=total, completed=share, remark=remark, refresh=True)

    try:
        yield report
    finally:
        if bar is not None:
            bar.stop()
        if shows_bar:
            _showing.release()


def _start(description: str) -> "Progress":
    from rich import progress as rich
    from rich.console import Console

    bar = rich.Progress(
        rich.TextColumn("{task.description}", markup=False),
        rich.BarColumn(bar_width=20),
        rich.TaskProgressColumn(),
        rich.TextColumn("{task.fields[remark]}", markup=False),
        console=Console(stderr=True),
        transient=True,
        auto_refresh=False,
        redirect_stdout=False,
        redirect_stderr=False,
    )
    bar.add_task(description, total=None, remark="")
    bar.start()
    return bar
