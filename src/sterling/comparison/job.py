"""What a verb must provide for its work to be shared among threads, processes or a cluster."""

import threading
from typing import Protocol, TypeVar

Task = TypeVar("Task")
Result = TypeVar("Result")


class Job(Protocol[Task, Result]):
    """All that a worker needs to do any of the tasks. It is sent once, and a task is small."""

    def build(self, task: Task, /) -> object:
        """Set a task up without doing it, which shows whether this process can."""

    def run(self, tasks: list[Task], stopped: threading.Event | None = None, /) -> list[Result]:
        """Do some tasks. Once `stopped` is set, it soon raises."""
