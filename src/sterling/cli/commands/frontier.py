"""`sterling frontier`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import sterling as sl
from sterling.cli import options as o
from sterling.cli.output import attributes, check_outputs, show, write
from sterling.cli.problems import (
    FILE_OPTIONS,
    MODEL_OPTIONS,
    ProblemOptions,
    states_of,
    taking,
    undiscounted_if_env,
)
from sterling.cli.uncertain import named_once
from sterling.errors import SterlingError


@taking(*MODEL_OPTIONS, *FILE_OPTIONS)
def frontier(
    problem: o.Problem,
    cost: Annotated[str, Argument(help="The first measure.")],
    effect: Annotated[str, Argument(help="The second measure, which the first buys.")],
    policy: Annotated[
        list[str] | None,
        Option(metavar="NAME=FILE", help="Choose only among policies like this. Repeatable."),
    ] = None,
    lower: Annotated[
        list[str] | None, Option(metavar="MEASURE", help="A measure of which less is better.")
    ] = None,
    higher: Annotated[
        list[str] | None, Option(metavar="MEASURE", help="A measure of which more is better.")
    ] = None,
    discount: o.Discount = None,
    discount_of: o.DiscountOf = None,
    criterion: o.Criterion = None,
    horizon: o.Horizon = None,
    goal: o.Goal = None,
    avoid: o.Avoid = None,
    max_policies: Annotated[int | None, Option(help="Stop at so many: 100 by default.")] = None,
    willingness: Annotated[
        float | None, Option(help="Name the best policy if a unit of the effect is worth this.")
    ] = None,
    best_out: Annotated[Path | None, Option(help="Write that policy as a table.")] = None,
    *,
    reading: ProblemOptions,
    out: o.Out = None,
    plot: o.Plot = None,
    json: o.Json = False,
) -> None:
    """Find the efficient policies between two measures, with their incremental ratios."""
    from sterling.problems import as_model

    check_outputs(best_out, None)
    check_outputs(out, plot, best_out)
    if best_out and (willingness is None or policy):
        raise SterlingError("--best-out needs --willingness, and does not go with --policy.")
    given = reading.problem(problem, as_model=True, criterion=criterion)
    model = as_model(undiscounted_if_env(given, problem, horizon))
    result = sl.frontier(
        model,
        cost,
        effect,
        named_once("policy", o.pairs("--policy", policy)) or None,
        minimize=lower or (),
        maximize=higher or (),
        discount=o.discounts(model.measures, discount, discount_of),
        criterion=criterion,
        horizon=horizon,
        goal=states_of(model, goal),
        avoid=states_of(model, avoid),
        max_policies=max_policies,
    )
    best = None if willingness is None else result.best(willingness)
    write(result, out, plot)
    chosen = result.policies.get(best)
    if best_out and isinstance(chosen, sl.Policy | sl.StagedPolicy):
        chosen.save(best_out)
    fields = attributes(result, "error_bound relative_bound") | {"best": best}
    show(result, fields | {"table": result.to_frame().to_dict("records")} if json else None)
    if best is not None and not json:
        print(f"\nAt a willingness of {willingness:g}, the best policy is {best!r}.")
