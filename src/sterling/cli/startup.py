"""What a command does before it reads its problem."""

import functools
import gc
import importlib


@functools.cache
def load_library() -> None:
    """Import what every problem needs, and hide those objects from the garbage collector.

    They last as long as the process, and searching them takes a tenth of a short command's time.
    This comes before any of the user's code, whose objects must be collected for files to close.
    """
    importlib.import_module("sterling.problems")
    gc.freeze()
