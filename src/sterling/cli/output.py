"""Printing a result, and writing its files."""

import itertools
import json
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from sterling.errors import SterlingError
from sterling.files import check_writable, declare_outputs, is_same_file


def check_outputs(
    out: Path | None, plot: Path | None, *others: Path | None, later: Sequence[Path] = ()
) -> None:
    """Refuse a path now, rather than after the work whose result it would lose.

    `out` is a table and `plot` a picture. `later` are outputs in a folder that may not be made
    yet. For the rest of the command, reading any of these files is an error.
    """
    paths = [path for path in (out, plot, *others) if path is not None]
    for path in paths:
        check_writable(path)
    paths += later
    for one, other in itertools.combinations(paths, 2):
        if is_same_file(one, other):
            raise SterlingError(f"{one} is used twice in this command. Write to another file.")
    declare_outputs(*paths)
    if out:
        from sterling.formats.tables import WRITERS, format_of

        format_of(out, WRITERS)
    if plot:
        from sterling.plots.canvas import check_picture

        check_picture(plot)


def attributes(result: Any, names: str) -> dict[str, Any]:
    return {name: getattr(result, name) for name in names.split() if hasattr(result, name)}


def show(result: Any, facts: Mapping[str, Any] | None) -> None:
    """Print the facts as JSON or, without any, the result's summary."""
    print(result if facts is None else json.dumps(_plain(facts), allow_nan=False))


def _plain(value: Any) -> Any:
    """JSON has no infinity or NaN, so those are null."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, Mapping):
        return {name: _plain(item) for name, item in value.items()}
    return list(map(_plain, value)) if hasattr(value, "__iter__") else str(value)
