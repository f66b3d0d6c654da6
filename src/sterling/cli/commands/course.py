"""`sterling course`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from sterling.cli import options as o
from sterling.cli.output import show


def course(
    lectures: Annotated[
        list[str] | None, Argument(metavar="[LECTURE]...", help="From 1 to 10. By default, all.")
    ] = None,
    out: Annotated[Path, Option(metavar="DIR", help="The folder for the page, index.html.")] = Path(
        "course"
    ),
    notebooks: Annotated[
        bool, Option("--notebooks", help="Also write each lecture as a Jupyter notebook.")
    ] = False,
    quick: Annotated[bool, Option("--quick", help="Average over fewer runs.")] = False,
    json: o.Json = False,
) -> None:
    """Run the worked examples of Silver's course, and write them as a web page."""
    from sterling.course import run_course

    report = run_course(lectures or [], out, quick, notebooks)
    show(report, report.facts() if json else None)
    if not report.passed:
        raise typer.Exit(1)
