"""`sterling improve`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import sterling as sl
from sterling.cli import options as o
from sterling.cli.output import (
    INTERVAL_FIELDS,
    attributes,
    check_outputs,
    estimate_fields,
    show,
    write,
)
from sterling.cli.problems import (
    FILE_OPTIONS,
    ProblemOptions,
    taking,
)
from sterling.cli.settings import parse_range
from sterling.errors import SterlingError


@taking(*FILE_OPTIONS, "ends")
def improve(
    log: Annotated[str, Argument(help="A table with a row for each decision.")],
    discount: o.Discount = None,
    behavior: Annotated[str | None, Option(help="The logged policy's table, if known.")] = None,
    return_range: o.Range = None,
    seed: Annotated[int, Option(help="For splitting the episodes in two.")] = 0,
    *,
    reading: ProblemOptions,
    out: Annotated[Path | None, Option(help="Write the improved policy's table.")] = None,
    changes: Annotated[Path | None, Option(help="Write the table of what changed.")] = None,
    plot: o.Plot = None,
    json: o.Json = False,
) -> None:
    """Find a policy that leaves a log's behavior only where the log shows that to be better."""
    from sterling.spaces import Labels

    check_outputs(out, plot, changes)
    source = replace(reading, log=True).problem(log)
    if not isinstance(source, sl.Log):
        raise SterlingError(f"improve needs a log, and {log} is not one.")
    if out is not None and not isinstance(source.states, Labels):
        raise SterlingError("A policy over features is no table. Give --changes in place of --out.")
    better = sl.improve(
        source, discount, behavior=behavior, return_range=parse_range(return_range), seed=seed
    )
    fields = {
        "changed": better.changed,
        "is_worse": better.is_worse,
        "estimate": estimate_fields(better.estimate),
        "baseline": attributes(better.baseline, INTERVAL_FIELDS),
        "difference": attributes(better.difference, INTERVAL_FIELDS),
    }
    show(better, fields if json else None)
    write(better, changes, plot)
    if out:
        better.policy.save(out)
