"""The commands. Each imports the library only when it runs, so that --help is quick."""

import logging
import os
import sys
from contextvars import copy_context
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import sterling as sl
from sterling.cli import options as o
from sterling.cli.output import attributes, check_outputs, show
from sterling.cli.problems import (
    FILE_OPTIONS,
    LOG_OPTIONS,
    MODEL_OPTIONS,
    ProblemOptions,
    is_file,
    state_of,
    taking,
)
from sterling.cli.settings import agent_named, parse, planner_named
from sterling.cli.train import add_agents, train_app
from sterling.errors import SterlingError
from sterling.text import printable, summary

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


@app.command()
@taking(*MODEL_OPTIONS, *FILE_OPTIONS)
def solve(
    problem: o.Problem,
    discount: o.Discount = None,
    criterion: o.Criterion = None,
    horizon: o.Horizon = None,
    method: Annotated[str, Option(help="A method from `sterling list`.")] = "auto",
    tolerance: Annotated[float | None, Option(help="The error bound to prove.")] = None,
    time_limit: Annotated[float | None, Option(help="For a POMDP, the most seconds.")] = None,
    *,
    reading: ProblemOptions,
    out: o.Out = None,
    plot: o.Plot = None,
    json: o.Json = False,
) -> None:
    """Find the optimal policy of a model, with a proven error bound."""
    check_outputs(out, plot)
    model = reading.problem(problem, as_model=True)
    solution = sl.solve(
        _undiscounted_env(model, problem, horizon),
        *(method, tolerance),
        discount=discount,
        criterion=criterion,
        horizon=horizon,
        time_limit=time_limit,
    )
    _write(solution, out, plot)
    if hasattr(model, "observations"):
        names = "start_value error_bound low high discount horizon method stopped history"
        show(solution, attributes(solution, names) if json else None)
        return
    names = "start_value error_bound criterion discount horizon method iterations values gain"
    names += " value_within_time_limit"
    if json:
        show(solution, attributes(solution, names) | _choices(solution))
    else:
        print(solution, solution.preview(), sep="\n\n")


def _undiscounted_env(model: Any, name: str, horizon: int | None) -> Any:
    """An env has no discount of its own, so over a horizon it gets none."""
    from sterling.problems import CATALOG, SIMULATED

    from_env = (
        not is_file(name)
        and getattr(model, "name", None) not in (*CATALOG, *SIMULATED, None)
        and hasattr(model, "replace")
    )
    return model.replace(discount=None) if horizon and from_env else model


def _choices(solution: Any) -> dict[str, Any]:
    model = solution.model
    return {"states": model.states, "actions": model.actions, "policy": solution.choices}


def _write(result: Any, out: Any, plot: Any) -> None:
    if out:
        result.save(out)
    if plot:
        result.plot(plot)


app.add_typer(train_app, name="train")


@app.command()
@taking(*MODEL_OPTIONS, *FILE_OPTIONS, *LOG_OPTIONS)
def evaluate(
    policy: Annotated[str, Argument(help="A policy's table, a saved learner, or 'random'.")],
    problem: o.Problem,
    baseline: Annotated[
        str | None, Option(help="A second policy to compare with, or 'logged'.")
    ] = None,
    discount: o.Discount = None,
    criterion: o.Criterion = None,
    horizon: o.Horizon = None,
    reward: Annotated[str | None, Option(help="Another column of the model to add up.")] = None,
    method: Annotated[
        str, Option(help="On a log, the estimator; on a model, how to solve.")
    ] = "auto",
    return_range: o.Range = None,
    exact: Annotated[bool, Option("--exact", help="Use a Gymnasium env's model.")] = False,
    episodes: o.Episodes = None,
    max_episode_steps: o.Limit = None,
    seed: o.Seed = None,
    *,
    reading: ProblemOptions,
    out: o.Out = None,
    plot: o.Plot = None,
    json: o.Json = False,
) -> None:
    """Find a policy's value: exact on a model, and otherwise with a 95% interval."""
    check_outputs(out, plot)
    source = reading.problem(problem, as_model=exact or criterion is not None, may_be_log=True)
    if exact and not isinstance(source, sl.MDP):
        raise SterlingError(f"--exact needs a model, and {problem} can only be simulated.")
    counts: Any = {"episodes": episodes, "max_episode_steps": max_episode_steps}
    bounds: Any = return_range and parse("--return-range", return_range)
    estimate = sl.evaluate(
        policy,
        _undiscounted_env(source, problem, horizon),
        discount=discount,
        seed=seed,
        baseline=baseline,
        horizon=horizon,
        criterion=criterion,
        reward=reward,
        method=method,
        return_range=bounds,
        **counts,
    )
    _write(estimate, out, plot)
    show(estimate, _estimate_facts(estimate) if json else None)


def _estimate_facts(estimate: Any) -> dict[str, Any]:
    own = "error_bound values gain" if hasattr(estimate, "values") else "episodes seed"
    if hasattr(estimate, "unsupported"):
        own = "episodes method standard_error effective_sample_size"
        own += " unsupported behavior_estimated return_range"
    facts = attributes(estimate, f"value low high discount {own}")
    for name in ("baseline", "difference") if estimate.baseline else ():
        facts[name] = attributes(getattr(estimate, name), "value low high")
    return facts


@app.command()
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
    check_outputs(out, plot, changes)
    source = replace(reading, log=True).problem(log)
    within = return_range and parse("--return-range", return_range)
    if out is not None and not hasattr(source.states, "items"):
        raise SterlingError("A policy over features is no table. Give --changes in place of --out.")
    better = sl.improve(source, discount, behavior=behavior, return_range=within, seed=seed)
    facts = {
        "changed": better.changed,
        "is_worse": better.is_worse,
        "estimate": _estimate_facts(better.estimate),
    }
    facts |= {
        name: attributes(getattr(better, name), "value low high")
        for name in ("baseline", "difference")
    }
    show(better, facts if json else None)
    _write(better, changes, plot)
    _write(better.policy, out, None)


@app.command()
@taking(*MODEL_OPTIONS, *FILE_OPTIONS)
def compare(
    agents: Annotated[
        list[str], Argument(help="Names, or calls such as 'Sarsa(trace_decay=0.9)'.")
    ],
    problem: o.Problem,
    steps: o.Steps = None,
    episodes: o.Episodes = None,
    seeds: Annotated[int, Option(help="How many seeds, from 0.")] = 30,
    vary: Annotated[
        list[str] | None, Option(metavar="NAME=VALUES", help="As in step_size=0.1,0.5. Repeatable.")
    ] = None,
    metric: Annotated[
        str, Option(help="return, length, gap, value_error, regret or best_arm.")
    ] = "return",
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
    folder = out if out and (out.is_dir() or not out.suffix) else None
    out = None if folder else out
    check_outputs(out, plot, later=[folder / "table.csv"] if folder else [])
    varied: dict[str, list[Any]] = {}
    for name, values in o.pairs("--vary", vary):
        varied.setdefault(name.replace("-", "_"), []).extend(parse("--vary", f"{values},"))
    source = reading.problem(problem)
    counts: Any = {"steps": steps, "episodes": episodes}
    counts["max_episode_steps"] = o.time_limit(max_episode_steps, source)
    if len(set(agents)) < len(agents):
        raise SterlingError("An agent is listed twice. Keep one, or vary it with --vary.")
    table = sl.compare(
        {text: agent_named(text) for text in agents},
        source,
        seeds=seeds,
        settings=varied,
        metric=metric,
        points=points,
        executor=cluster,
        out=folder,
        discount=discount,
        **counts,
    )
    if out := folder / "table.csv" if folder else out:
        table.save(out)
    if plot:
        table.plot(plot, against=next(iter(varied), None))
    facts = attributes(table, "problem metric discount seeds labels")
    show(table, facts | table._columns() if json else None)


@app.command()
@taking(*MODEL_OPTIONS, *FILE_OPTIONS)
def search(
    problem: o.Problem,
    planner: Annotated[
        str, Option(help="A name from `sterling list`, or such as 'MCTS(exploration=1)'.")
    ] = "mcts",
    state: Annotated[
        str | None, Option(help="The state to search from. By default, a start.")
    ] = None,
    moves: Annotated[str | None, Option(help="In a game, the moves so far, as in 3,3,4.")] = None,
    simulations: Annotated[float | None, Option(metavar="COUNT", help="The budget.")] = None,
    seconds: Annotated[float | None, Option(help="The budget in time.")] = None,
    depth: Annotated[int | None, Option(help="The most steps to look ahead.")] = None,
    actions: Annotated[str | None, Option(help="Continuous actions to try, as in -2,0,2.")] = None,
    discount: o.Discount = None,
    seed: o.Seed = None,
    *,
    reading: ProblemOptions,
    out: o.Out = None,
    json: o.Json = False,
) -> None:
    """Find the best action from one state."""
    check_outputs(out, None)
    source = reading.problem(problem)
    at = None if state is None else state_of(source, state)
    if moves is not None:
        if state is not None or not hasattr(source, "after"):
            raise SterlingError("--moves is for a game, in place of --state.")
        at = source.after(parse("--moves", f"{moves},") if moves else (), seed)
    budget = {"simulations": simulations, "seconds": seconds, "depth": depth}
    tried = None if actions is None else parse("--actions", f"{actions},")
    choice = sl.search(
        planner_named(planner, budget), source, at, seed, discount=discount, actions=tried
    )
    _write(choice, out, None)
    names = "action value actions q visits simulations depth exact discount seed"
    show(choice, attributes(choice, names) if json else None)


@app.command()
def course(
    out: Annotated[Path, Option(metavar="DIR", help="The folder for the page, index.html.")],
    lectures: Annotated[
        list[str] | None, Argument(metavar="[LECTURE]...", help="From 1 to 9. By default, all.")
    ] = None,
    quick: Annotated[bool, Option("--quick", help="Average over fewer runs.")] = False,
    json: o.Json = False,
) -> None:
    """Run the worked examples of Silver's course, and write them as a web page."""
    from sterling.course import run_course

    report = run_course(lectures or [], out, quick)
    show(report, report.facts() if json else None)
    if not report.passed:
        raise typer.Exit(1)


@app.command("list")
def list_(json: o.Json = False) -> None:
    """List the agents, the catalog's problems, the methods of solve and the planners."""
    from sterling.agents import AGENTS
    from sterling.problems import CATALOG, SIMULATED
    from sterling.solvers.methods import METHODS
    from sterling.tree_search import PLANNERS

    problems = dict(sorted((CATALOG | SIMULATED).items()))
    groups: dict[str, Any] = {"agents": AGENTS, "problems": problems, "methods": METHODS}
    groups["planners"] = PLANNERS
    facts = {
        title: {name: item.__doc__.strip().splitlines()[0] for name, item in group.items()}
        for title, group in groups.items()
    }
    text = "\n\n".join(summary(title.capitalize(), lines) for title, lines in facts.items())
    show(f"{text}\n\nA model's file or a Gymnasium id is a problem too.", facts if json else None)


class _CompileNotice(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        self.setLevel(logging.WARNING)
        print("Compiling for this machine. Later runs start sooner.", file=sys.stderr)


def main() -> None:
    log = logging.getLogger("sterling.compiled")
    log.setLevel(logging.INFO)
    log.addHandler(_CompileNotice())
    log.propagate = False
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    if sys.argv[1:2] == ["train"]:
        add_agents()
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
