"""`sterling improve`."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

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
    is_file,
    taking,
)
from sterling.cli.settings import parse_range
from sterling.errors import SterlingError

if TYPE_CHECKING:
    from sterling.offline.availability import AvailableLike


@taking(*FILE_OPTIONS, "ends", "continuous")
def improve(
    log: Annotated[str, Argument(help="A table with a row for each decision.")],
    discount: o.Discount = None,
    available: Annotated[
        str | None,
        Option(
            metavar="FILE",
            help="The actions that may be taken: a table of states and actions, a model, or a list "
            "such as wait,service.",
        ),
    ] = None,
    behavior: Annotated[str | None, Option(help="The logged policy's table, if known.")] = None,
    return_range: o.Range = None,
    depth: Annotated[int | None, Option(help="The most conditions that a rule may have.")] = None,
    outcome_model: o.OutcomeModel = None,
    behavior_model: o.BehaviorModel = None,
    seed: Annotated[int, Option(help="For splitting the episodes in two.")] = 0,
    *,
    reading: ProblemOptions,
    out: Annotated[
        Path | None, Option(help="Write the improved policy's table, or its rules.")
    ] = None,
    changes: Annotated[Path | None, Option(help="Write the table of what changed.")] = None,
    plot: o.Plot = None,
    json: o.Json = False,
) -> None:
    """Find a policy that leaves a log's behavior only where the log shows that to be better."""
    check_outputs(out, plot, changes)
    source = replace(reading, log=True).problem(log)
    if not isinstance(source, sl.Log):
        raise SterlingError(f"improve needs a log, and {log} is not one.")
    better = sl.improve(
        source,
        discount,
        None if available is None else _available(available, source),
        behavior=behavior,
        return_range=parse_range(return_range),
        seed=seed,
        depth=depth,
        outcome_model=outcome_model,
        behavior_model=behavior_model,
    )
    fields = {
        "changed": better.changed,
        "is_worse": better.is_worse,
        "estimate": estimate_fields(better.estimate),
        "baseline": attributes(better.baseline, INTERVAL_FIELDS),
        "difference": attributes(better.difference, INTERVAL_FIELDS),
    }
    if isinstance(better.policy, sl.RulePolicy):
        fields["rules"] = better.policy._lines()
    show(better, fields if json else None)
    write(better, changes, plot)
    if out:
        better.policy.save(out)


def _available(text: str, log: "sl.Log") -> "AvailableLike":
    """A table is read by `improve` itself."""
    from sterling.models.reading import is_table
    from sterling.offline.targets import finite_actions
    from sterling.problems import CATALOG, as_model
    from sterling.spaces import Labels

    if is_file(text) and is_table(text):
        return text
    if is_file(text) or text in CATALOG:
        return as_model(ProblemOptions().problem(text, as_model=True))
    names = [name.strip() for name in text.split(",")]
    logged = finite_actions(log)
    positions = logged.match(Labels(names))
    if (positions < 0).any():
        raise SterlingError(
            f"--available names {names[positions.argmin()]!r}, which is neither a file nor one of "
            f"the log's actions: {logged}."
        )
    actions = logged.take(positions).tolist()
    return lambda state: actions
