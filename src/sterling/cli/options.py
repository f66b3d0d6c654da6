"""The options that several commands share, and the problems that they describe."""

import ast
import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from sterling.errors import SterlingError

Problem = Annotated[
    str, Argument(help="A model's file, a name from `sterling list`, or a Gymnasium id.")
]
Discount = Annotated[float | None, Option(help="The discount, from 0 to 1.")]
Start = Annotated[str | None, Option(help="The start: a state, or a file of state, probability.")]
Minimize = Annotated[bool, Option("--minimize", help="The file's rewards are costs.")]
Column = Annotated[
    list[str] | None,
    Option(metavar="ROLE=HEADING", help="The heading of a column, as in state=stock. Repeatable."),
]
Encoding = Annotated[str | None, Option(help="The file's encoding, if it is not a usual one.")]
Settings = Annotated[
    list[str] | None,
    Option("--set", metavar="NAME=VALUE", help="A parameter of a catalog problem. Repeatable."),
]
IsLog = Annotated[bool, Option("--log", help="The file is a log, though it looks like a model.")]
Ends = Annotated[str | None, Option(help="terminated or truncated, for a log with no such flags.")]
Range = Annotated[
    str | None, Option(metavar="LEAST,MOST", help="What an episode of a log can return.")
]
Criterion = Annotated[str | None, Option(help="discounted, total or average.")]
Horizon = Annotated[int | None, Option(help="Count only this many steps.")]
Seed = Annotated[int | None, Option(help="The seed. Without one, a new one is drawn and shown.")]
Steps = Annotated[float | None, Option(metavar="COUNT", help="How many steps, such as 1e6.")]
Episodes = Annotated[float | None, Option(metavar="COUNT", help="How many episodes.")]
Limit = Annotated[float | None, Option(metavar="COUNT", help="Cut each episode off here.")]
Out = Annotated[
    Path | None, Option(help="Write the result's table: .csv, .tsv, .xlsx or .parquet.")
]
Plot = Annotated[Path | None, Option(help="Draw the result: .png, .pdf or .svg.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object instead of the summary.")]


def pairs(option: str, items: list[str] | None) -> list[tuple[str, str]]:
    for item in items or []:
        if "=" not in item:
            raise SterlingError(f"{option} takes NAME=VALUE, not {item!r}.")
    return [(item.partition("=")[0], item.partition("=")[2]) for item in items or []]


def literal(text: str) -> Any:
    """A value as Python or JSON writes it, and otherwise the text itself."""
    for parse in (json.loads, ast.literal_eval):
        with suppress(SyntaxError, ValueError):
            return parse(text)
    return {"true": True, "false": False}.get(text.lower(), text)


def is_file(name: str) -> bool:
    """Whether a name is meant as a file. Ids and catalog names have no such ending."""
    return os.path.isfile(name) or Path(name).suffix[1:].isalpha()


def problem_of(
    name: str,
    start: str | None,
    minimize: bool,
    column: list[str] | None,
    encoding: str | None,
    settings: list[str] | None,
    *,
    as_model: bool,
    log: bool | None = False,
    ends: str | None = None,
) -> Any:
    """With `log` None, a table is a log unless it has a model's columns.

    Otherwise, a model; or a Gymnasium id as it is, unless a model is wanted or the options need
    one.
    """
    from sterling import problems
    from sterling.files import suffix
    from sterling.formats.table import check_renames
    from sterling.models import MDP, read_model
    from sterling.models.log import Log
    from sterling.simulators.env import EnvId

    parameters = {key.replace("-", "_"): literal(value) for key, value in pairs("--set", settings)}
    model: Any
    if is_file(name):
        if parameters:
            raise SterlingError("--set is for a problem of the catalog or a Gymnasium id.")
        columns: dict[str, list[str]] = {}
        for role, heading in pairs("--column", column):
            columns.setdefault(role, []).append(heading)
        if log or ends or (log is None and suffix(name) not in (".npz", ".pomdp", ".mdp")):
            from sterling.formats.tables import read_table
            from sterling.models.log_table import ROLES, looks_like_log

            table = read_table(name, check_renames(columns, ROLES), encoding)
            if log or ends or looks_like_log(table):
                if start or minimize or as_model:
                    raise SterlingError(
                        f"{name} is a log. "
                        f"--start, --minimize, --exact and --criterion need a model."
                    )
                return Log(table, ends=ends)
            model = MDP.from_table(table, minimize=minimize or None)
        else:
            model = read_model(name, columns=columns, minimize=minimize or None, encoding=encoding)
    elif minimize or column or encoding or log or ends:
        raise SterlingError("--minimize, --column, --encoding, --log and --ends are for a file.")
    elif (model := problems.in_catalog(name, **parameters)) is None:
        if not (as_model or start):
            return EnvId(name, parameters)
        model = MDP.from_gymnasium(name, **parameters)
    if start is None:
        return model
    model = model if hasattr(model, "observations") else problems.as_model(model)
    return model.replace(start=state_of(model, start))


def state_of(problem: Any, text: str) -> Any:
    """A model's label that is written so, and otherwise the value."""
    from sterling.spaces import Labels

    if not isinstance(states := getattr(problem, "states", None), Labels):
        return literal(text)
    position = states.match(Labels([literal(text), text])).max()
    return states[position] if position >= 0 else literal(text)
