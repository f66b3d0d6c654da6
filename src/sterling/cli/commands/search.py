"""`sterling search`."""

from typing import Annotated

from typer import Option

import sterling as sl
from sterling.cli import options as o
from sterling.cli.output import attributes, check_outputs, show
from sterling.cli.problems import (
    FILE_OPTIONS,
    MODEL_OPTIONS,
    ProblemOptions,
    state_of,
    taking,
)
from sterling.cli.settings import parse_list, planner_named
from sterling.errors import SterlingError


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
        if state is not None or not isinstance(source, sl.Game):
            raise SterlingError("--moves is for a game, in place of --state.")
        at = source.after(parse_list("--moves", moves) if moves else (), seed)
    budget = {"simulations": simulations, "seconds": seconds, "depth": depth}
    tried = None if actions is None else parse_list("--actions", actions)
    choice = sl.search(
        planner_named(planner, budget), source, at, seed, discount=discount, actions=tried
    )
    if out:
        choice.save(out)
    names = "action value actions q visits simulations depth exact discount seed"
    show(choice, attributes(choice, names) if json else None)
