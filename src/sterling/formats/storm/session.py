"""Calling stormpy, which is optional, logs to the terminal and raises bare `RuntimeError`s."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sterling.errors import SterlingError, missing_extra

_EXCEPTION_NAME = re.compile(r"^(\w+Exception: |\[json\.exception[\w.]*\] )")


def require_stormpy(path: str) -> None:
    """Refuse a file of Storm's if a version of stormpy that we can use is not installed."""
    error = missing_extra(f"Reading {path}", "stormpy 2", "storm", "stormpy>=2,<3")
    try:
        import stormpy
    except ImportError as cause:
        raise error from cause
    if stormpy.__version__.startswith(("0.", "1.")):
        raise error


@contextmanager
def calling_storm(place: str, advice: str = "", copy: Path | None = None) -> Iterator[None]:
    """Storm logs nothing in this block, and its errors become ours, which begin with `place`.

    `copy` is a temporary file that Storm reads, whose name would mean nothing to the user.
    """
    from stormpy import developer, exceptions

    level = developer.get_log_level()
    developer.set_log_level(developer.LogLevel.OFF)
    try:
        yield
    except SterlingError:
        raise
    # The exceptions of C++ arrive as any of these.
    except (RuntimeError, ValueError, LookupError, OverflowError, exceptions.StormError) as error:
        cause = _EXCEPTION_NAME.sub("", str(error)).rstrip().expandtabs(1)
        if copy is not None:
            cause = cause.replace(str(copy), "the file")
        separator = "\n" if "\n" in cause else " "
        raise SterlingError(f"{place}: {cause}{separator}{advice}".rstrip()) from error
    finally:
        developer.set_log_level(level)
