"""`sterling train`: a command for each agent, with options from the agent's dataclass."""

import dataclasses
import importlib
import inspect
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

import sterling as sl
from sterling.cli import options as o
from sterling.cli.commands.export import check_policy_file, write_policy
from sterling.cli.output import attributes, check_outputs, check_tables_or_pictures, show
from sterling.cli.problems import (
    FILE_OPTIONS,
    LOG_OPTIONS,
    MODEL_OPTIONS,
    ProblemOptions,
    taking,
    time_limit,
    with_parameters,
)
from sterling.cli.settings import agent_named, parse, planner_named
from sterling.files import PICTURES, is_same_file, suffix

if TYPE_CHECKING:
    from sterling.tree_search.planner import Planner

train_app = typer.Typer(
    help="Train an agent on a problem.", no_args_is_help=True, rich_markup_mode=None
)

Save = Annotated[Path | None, Option(help="Save the learner here, as it goes and at the end.")]
Out = Annotated[Path | None, Option(help="Write the policy: a table, .npz or .onnx.")]
Opponent = Annotated[
    str | None,
    Option(
        metavar="PLAYER",
        help="On a game, learn against this player: random, a planner such as mcts or "
        "'AlphaBeta(depth=2)', or a saved file.",
    ),
]
Diagnostics = Annotated[
    list[Path] | None,
    Option(metavar="FILE", help="Write the losses and rates, as a table or a picture. Repeatable."),
]


def add_agents(words: list[str]) -> None:
    """Add the command of the agent that `words` begin with. For help or an error, add them all."""
    from sterling.agents import AGENTS

    for name in [word for word in words[:1] if word in AGENTS] or AGENTS:
        train_app.command(name, help=_introduction(AGENTS[name]))(_command_for(AGENTS[name]))


def _introduction(agent: "type[sl.Agent]") -> str:
    """The docstring without its sections, since the options describe the settings."""
    return re.split(r"\n\w[\w ]*\n---+\n", inspect.getdoc(agent) or "")[0]


def _command_for(agent: "type[sl.Agent]") -> Callable[..., None]:
    """The command that trains this agent, with an option for each of its settings."""
    fields = [field for field in dataclasses.fields(agent) if "help" in field.metadata]

    def command(**arguments: Any) -> None:
        given = {field.name: arguments.pop(field.name) for field in fields}
        settings = {
            name: parse(f"--{name.replace('_', '-')}", text)
            for name, text in given.items()
            if text is not None
        }
        if isinstance(settings.get("agent"), str):
            settings["agent"] = agent_named(settings["agent"])
        _train(agent(**settings), **arguments)

    own = [_option_for(field) for field in fields]
    shared = list(inspect.signature(_train).parameters.values())[1:]
    return with_parameters(command, [*shared, *own])


def _option_for(setting: "dataclasses.Field[object]") -> inspect.Parameter:
    description = setting.metadata["help"]
    if setting.default is not None:
        description += f" Default: {setting.default}."
    annotation = Annotated[str | None, Option(metavar="VALUE", help=description)]
    kind = inspect.Parameter.KEYWORD_ONLY
    return inspect.Parameter(setting.name, kind, default=None, annotation=annotation)


@taking(*MODEL_OPTIONS, *FILE_OPTIONS, *LOG_OPTIONS)
def _train(
    agent: "sl.Agent",
    problem: o.Problem,
    steps: o.Steps = None,
    episodes: o.Episodes = None,
    discount: o.Discount = None,
    seed: o.Seed = None,
    max_episode_steps: o.Limit = None,
    *,
    reading: ProblemOptions,
    opponent: Opponent = None,
    keep_best: Annotated[
        bool, Option("--keep-best", help="Evaluate the policy as it learns, and keep the best.")
    ] = False,
    showing: Annotated[
        str | None, Option(help="Of a POMDP: belief, or how many observations.")
    ] = None,
    save: Save = None,
    out: Out = None,
    plot: o.Plot = None,
    diagnostics: Diagnostics = None,
    json: o.Json = False,
) -> None:
    check_outputs(None, plot, save, out, *diagnostics or ())
    source = reading.problem(problem, may_be_log=True)
    if showing is not None:
        if not isinstance(source, sl.POMDP):
            raise sl.SterlingError("--showing is for a POMDP.")
        source = source.showing(o.literal(showing))
    limit = time_limit(max_episode_steps, source)
    learner = sl.train(
        agent,
        source,
        0,
        None,
        discount,
        seed,
        limit,
        opponent=_player(opponent),
        keep_best=keep_best,
    )
    _go_on(learner, steps, episodes, save, out, plot, diagnostics or [], json)


def _player(text: str | None) -> "str | Planner | None":
    """The value of --opponent."""
    if text is None or text == "random" or Path(text).is_file():
        return text
    from sterling.tree_search import PLANNERS

    if "(" not in text and text not in PLANNERS:
        raise sl.SterlingError(
            f"--opponent {text!r} is no file. Give a saved learner or policy, random, or one of "
            f"the planners {', '.join(PLANNERS)}."
        )
    return planner_named(text, {})


@train_app.command()
def resume(
    learner: Annotated[Path, Argument(help="A learner that --save wrote.")],
    steps: o.Steps = None,
    episodes: o.Episodes = None,
    module: Annotated[
        str | None, Option("--import", metavar="MODULE", help="The module that registers the env.")
    ] = None,
    opponent: Opponent = None,
    save: Annotated[Path | None, Option(help="Save here instead of to the same file.")] = None,
    out: Out = None,
    plot: o.Plot = None,
    diagnostics: Diagnostics = None,
    json: o.Json = False,
) -> None:
    """Train a saved learner for more steps or episodes."""
    from sterling.api.load import load_learner

    for output in filter(None, (out, plot, *(diagnostics or ()))):
        if is_same_file(output, learner):
            raise sl.SterlingError(
                f"{output} is used twice in this command. Write to another file."
            )
    if module is not None:
        _import(module)
    loaded = load_learner(learner, opponent=_player(opponent))
    loaded._run.check_has_opponent()
    if loaded._run.source.simulator is None and not loaded.agent.fits_at_once:
        raise sl.SterlingError(
            f"{learner} holds no simulator of {loaded._run.source.name}. If that is an env which a "
            "module registers, give --import MODULE. Otherwise go on in Python, with "
            "load(path, problem=...)."
        )
    check_outputs(None, plot, save or learner, out, *diagnostics or ())
    _go_on(loaded, steps, episodes, save or learner, out, plot, diagnostics or [], json)


def _import(module: str) -> None:
    try:
        importlib.import_module(module)
    except (ImportError, TypeError, ValueError) as error:  # The last two are for ".name" and "".
        raise sl.SterlingError(
            f"--import {module} failed: {error}. Name a module that is installed or on PYTHONPATH."
        ) from error


def _go_on(
    learner: "sl.Learner",
    steps: float | None,
    episodes: float | None,
    save: Path | None,
    out: Path | None,
    plot: Path | None,
    diagnostics: list[Path],
    json: bool,
) -> None:
    if diagnostics:
        _check_diagnostics(learner, diagnostics)
    if out:
        check_policy_file(learner.latest_policy, out)
    stopped = False
    try:
        learner.train(o.whole("steps", steps), o.whole("episodes", episodes), checkpoint=save)
    except sl.Diverged:  # The diagnostics are what explains this.
        if diagnostics and not learner.diagnostics.empty:
            _write_diagnostics(learner, diagnostics)
        raise
    except sl.Interrupted:
        stopped = True
        advice = f" Go on with: sterling train resume {save}" if save else ""
        print(f"Stopped after {learner.steps:,} steps.{advice}", file=sys.stderr)
    if out:
        write_policy(learner.policy, out)
    show(learner, _facts(learner) if json else None)
    if plot:
        learner.plot(plot)
    if diagnostics:
        _write_diagnostics(learner, diagnostics)
    if stopped:
        raise typer.Exit(130)


def _check_diagnostics(learner: "sl.Learner", paths: list[Path]) -> None:
    from sterling.training.reporting import check_reports

    check_tables_or_pictures(paths)
    check_reports(learner._run)


def _write_diagnostics(learner: "sl.Learner", paths: list[Path]) -> None:
    from sterling.formats.tables import write_table

    for path in paths:
        if suffix(path) in PICTURES:
            learner.plot_diagnostics(path)
        else:
            frame = learner.diagnostics.reset_index()
            write_table(path, {name: frame[name].to_numpy() for name in frame})


def _facts(learner: "sl.Learner") -> dict[str, object]:
    facts = attributes(
        learner, "steps episodes discount seed gain regret returns lengths evaluations warning"
    )
    try:
        return facts | attributes(learner, "states values")
    except sl.SterlingError:  # The states are continuous, or the agent learns no values.
        return facts | attributes(learner, "weights")
