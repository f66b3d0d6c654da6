"""`sterling compare`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import sterling as sl
from sterling.cli import options as o
from sterling.cli.output import attributes, check_outputs, show
from sterling.cli.problems import (
    FILE_OPTIONS,
    MODEL_OPTIONS,
    ProblemOptions,
    taking,
    time_limit,
)
from sterling.cli.settings import agent_named, parse_list
from sterling.errors import SterlingError


@taking(*MODEL_OPTIONS, *FILE_OPTIONS)
def compare(
    agents: Annotated[
        list[str], Argument(help="Names, or calls such as 'Sarsa(trace_decay=0.9)'.")
    ],
    problem: o.Problem,
    steps: o.Steps = None,
    episodes: o.Episodes = None,
    seeds: Annotated[int, Option(help="How many seeds, from 0.")] = 30,
    also: Annotated[
        list[str] | None, Option(metavar="PROBLEM", help="A further problem. Repeatable.")
    ] = None,
    vary: Annotated[
        list[str] | None, Option(metavar="NAME=VALUES", help="As in step_size=0.1,0.5. Repeatable.")
    ] = None,
    metric: Annotated[
        list[str] | None,
        Option(
            help="return (the default), length, greedy, gap, value_error, regret or best_arm. "
            "Several have commas between them."
        ),
    ] = None,
    points: Annotated[int | None, Option(help="How many points a curve has.")] = None,
    discount: o.Discount = None,
    max_episode_steps: o.Limit = None,
    *,
    reading: ProblemOptions,
    cluster: Annotated[
        str | None, Option(metavar="ADDRESS", help="Run on the Dask scheduler at this address.")
    ] = None,
    out: Annotated[
        Path | None,
        Option(help="Write the table; or, to a folder, keep each run and go on from those."),
    ] = None,
    plot: Annotated[
        Path | None, Option(help="Draw the curves, or the first --vary's study.")
    ] = None,
    json: o.Json = False,
) -> None:
    """Train several agents on many seeds, and compare them."""
    folder, table_file = None, out
    if out and (out.is_dir() or not out.suffix):
        folder, table_file = out, out / "table.csv"
        check_outputs(None, plot, later=[table_file])
    else:
        check_outputs(out, plot)
    varied: dict[str, list[object]] = {}
    for name, values in o.pairs("--vary", vary):
        varied.setdefault(name.replace("-", "_"), []).extend(parse_list("--vary", values))
    names = [problem, *(also or [])]
    if len(set(names)) < len(names):
        raise SterlingError("A problem is listed twice. Keep one.")
    problems = {name: reading.problem(name) for name in names}
    limits = {name: time_limit(max_episode_steps, problems[name]) for name in names}
    metrics = [name.strip() for text in metric or ["return"] for name in text.split(",")]
    if len(set(agents)) < len(agents):
        raise SterlingError("An agent is listed twice. Keep one, or vary it with --vary.")

    comparison = sl.compare(
        {text: agent_named(text) for text in agents},
        problems if also else problems[problem],
        steps=o.whole("steps", steps),
        episodes=o.whole("episodes", episodes),
        seeds=seeds,
        settings=varied,
        metric=metrics if len(metrics) > 1 else metrics[0],
        points=points,
        executor=cluster,
        out=folder,
        discount=discount,
        max_episode_steps=limits if also else limits[problem],
    )
    if table_file:
        comparison.save(table_file)
    if plot:
        comparison.plot(plot, against=next(iter(varied), None))
    fields = attributes(comparison, "problem metric problems metrics discount seeds labels")
    show(comparison, fields | comparison._columns() if json else None)
