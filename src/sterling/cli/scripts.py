"""A user's function, which a command line names as `file.py:function`."""

import inspect
import os
import runpy
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from sterling.errors import SterlingError
from sterling.files import suffix


def script_named(text: str, default: str) -> tuple[str, str] | None:
    """The file and the function, which is `default` if none is named; or None for no script."""
    if suffix(text) == ".py":
        return text, default
    path, _, function = text.rpartition(":")
    return (path, function) if path and suffix(path) == ".py" else None


def function_in(path: str, name: str) -> Callable[..., Any]:
    """Run a script, and return one of its functions."""
    if not os.path.isfile(path):
        raise SterlingError(f"There is no file {path}.")
    sys.path.insert(0, str(Path(path).resolve().parent))  # As when Python runs it.
    function: object = runpy.run_path(path).get(name)
    if not callable(function):
        raise SterlingError(f"{path} has no function {name!r}. Name one, as in {path}:NAME.")
    return function


def built_by(script: tuple[str, str], parameters: Mapping[str, object]) -> object:
    """What a script's function returns for the parameters of --set."""
    function = function_in(*script)
    try:
        inspect.signature(function).bind(**parameters)
    except TypeError as error:
        name = ":".join(script)
        raise SterlingError(f"{name} does not fit what --set gives: {error}.") from None
    return function(**parameters)
