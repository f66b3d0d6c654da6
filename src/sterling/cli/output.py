"""Printing a result, and writing its files."""

import itertools
import json
import math
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Protocol

import sterling as sl
from sterling.errors import SterlingError
from sterling.files import PICTURES, check_writable, declare_outputs, is_same_file, suffix

INTERVAL_FIELDS = "value low high"
_LOG_ESTIMATE_FIELDS = (
    "episodes method standard_error effective_sample_size unsupported behavior_estimated "
    "return_range reading"
)


class Writable(Protocol):
    """A result that has a table and a picture."""

    def save(self, path: Path) -> None: ...

    def plot(self, path: Path) -> object: ...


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


def write(result: Writable, out: Path | None, plot: Path | None) -> None:
    """Write a result's table and its picture, where each was asked for."""
    if out:
        result.save(out)
    if plot:
        result.plot(plot)


def check_traces(paths: Sequence[Path], steps: int | None) -> None:
    """Refuse a --trace that names neither a table nor a picture, or steps with no trace."""
    if steps is not None and not paths:
        raise SterlingError("--trace-steps needs --trace, with the file to write.")
    check_tables_or_pictures(paths)


def check_tables_or_pictures(paths: Sequence[Path]) -> None:
    """Refuse a path whose ending is neither a table's nor a picture's."""
    for path in paths:
        if suffix(path) not in PICTURES:
            from sterling.formats.tables import WRITERS, format_of

            format_of(path, WRITERS)


def write_traces(result: object, paths: Sequence[Path], steps: int | None) -> None:
    """Write a result's trace to each file, as a picture if its ending is one's."""
    from sterling.solvers.measured import Measured

    if not paths:
        return
    if not isinstance(result, Measured):
        raise SterlingError(
            "--trace needs an MDP or an MRP, and a policy with no memory. For a Gymnasium id, give "
            "--exact."
        )
    trace = result._trace(steps, None)
    for path in paths:
        if suffix(path) in PICTURES:
            trace.plot(path)
        else:
            trace.save(path)


def measure_fields(
    result: "sl.Solution | sl.ConstrainedSolution | sl.Estimate",
) -> dict[str, object]:
    """What --json prints of the measures. One that cannot be found is null.

    As in a summary, none is worked out beside a probability.
    """
    names = list(result.measures)
    if isinstance(result, sl.Solution) and result.criterion == "probability":
        names = []
    if isinstance(result, sl.ExactEstimate) and result.is_probability:
        names = []
    values = {name: result.measures._known(name) for name in names}
    return {
        "measures": {
            name: None if value is None else attributes(value, INTERVAL_FIELDS)
            for name, value in values.items()
        }
    }


def attributes(result: object, names: str) -> dict[str, object]:
    """The attributes of a result whose names are listed, with spaces between them."""
    return {name: getattr(result, name) for name in names.split()}


def estimate_fields(estimate: "sl.Estimate") -> dict[str, object]:
    """What --json prints of an estimate."""
    if isinstance(estimate, sl.ExactEstimate):
        particular = "error_bound relative_bound values gain"
    elif isinstance(estimate, sl.LogEstimate):
        particular = _LOG_ESTIMATE_FIELDS
    else:
        particular = "episodes seed"
    fields = attributes(estimate, f"{INTERVAL_FIELDS} discount {particular}")
    fields |= measure_fields(estimate)
    if estimate.baseline is not None:
        baseline = attributes(estimate.baseline, INTERVAL_FIELDS)
        fields["baseline"] = baseline | measure_fields(estimate.baseline)
        fields["difference"] = attributes(estimate.difference, INTERVAL_FIELDS)
    return fields


def show(result: object, fields: Mapping[str, object] | None) -> None:
    """Print the fields as JSON or, without any, the result's summary."""
    print(result if fields is None else json.dumps(_plain(fields), allow_nan=False))


def _plain(value: object) -> object:
    """The value in JSON's own types. JSON has no infinity or NaN, so those are null."""
    import numpy as np

    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, Mapping):
        return {name: _plain(item) for name, item in value.items()}
    if isinstance(value, Iterable):
        return [_plain(item) for item in value]
    return str(value)
