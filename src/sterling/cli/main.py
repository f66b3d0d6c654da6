"""The program `sterling`: its commands, and how it ends."""

import io
import logging
import os
import sys
from contextvars import copy_context
from typing import Annotated

import typer
from typer import Option

import sterling as sl
from sterling.cli.commands.compare import compare
from sterling.cli.commands.course import course
from sterling.cli.commands.evaluate import evaluate
from sterling.cli.commands.export import export
from sterling.cli.commands.frontier import frontier
from sterling.cli.commands.improve import improve
from sterling.cli.commands.listing import list_
from sterling.cli.commands.play import play
from sterling.cli.commands.record import record
from sterling.cli.commands.search import search
from sterling.cli.commands.sensitivity import sensitivity
from sterling.cli.commands.solve import solve
from sterling.cli.commands.train import add_agents, train_app
from sterling.cli.commands.tune import tune
from sterling.errors import SterlingError
from sterling.text import printable

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)


@app.callback(invoke_without_command=True)
def _root(version: Annotated[bool, Option("--version", help="Print the version.")] = False) -> None:
    """Good sequential decisions from a model, a simulator or a log, with honest error bounds."""
    if version:
        print(f"sterling {sl.__version__}")
        raise typer.Exit


for _command in (solve, evaluate, frontier, tune, improve, compare, sensitivity, search, course):
    app.command()(_command)
app.command()(play)
app.command()(record)
app.command()(export)
app.command("list")(list_)
app.add_typer(train_app, name="train")


class _CompileNotice(logging.Handler):
    """Says once that code is being compiled."""

    def emit(self, record: logging.LogRecord) -> None:
        self.setLevel(logging.WARNING)
        print("Compiling for this machine. Later runs start sooner.", file=sys.stderr)


def main() -> None:
    """Run the command line. Bad input ends it with a message and the status 2."""
    log = logging.getLogger("sterling.compiled")
    log.setLevel(logging.INFO)
    log.addHandler(_CompileNotice())
    log.propagate = False
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    if sys.argv[1:2] == ["train"]:
        add_agents(sys.argv[2:])
    try:
        try:
            copy_context().run(app, prog_name="sterling")  # A command's outputs are its own.
        finally:
            sys.stdout.flush()
    except (SterlingError, OSError) as error:
        if isinstance(error, OSError):  # Such as a full disk under standard output.
            os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        lines = map(printable, str(error).splitlines())
        print("Error: " + "\n".join(lines), file=sys.stderr)
        sys.exit(2)
