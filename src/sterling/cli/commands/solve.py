"""`sterling solve`."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated

from typer import Option

import sterling as sl
from sterling.cli import options as o
from sterling.cli.output import (
    attributes,
    check_outputs,
    check_traces,
    measure_fields,
    show,
    write,
    write_traces,
)
from sterling.cli.problems import (
    FILE_OPTIONS,
    MODEL_OPTIONS,
    ProblemOptions,
    states_of,
    taking,
    undiscounted_if_env,
)
from sterling.errors import SterlingError

_FIELDS = (
    "start_value error_bound criterion discount horizon method iterations values gain "
    "value_within_time_limit relative_bound minimize goal avoid"
)
_BACKUP_FIELDS = "ambiguity temperature nominal_value probabilities"
_CONSTRAINED_FIELDS = (
    "start_value error_bound prices criterion discount horizon iterations minimize"
)
_RULES_FIELDS = "loss relative_loss value error_bound losses"
_POMDP_FIELDS = "start_value error_bound low high discount horizon method stopped history"


@taking(*MODEL_OPTIONS, *FILE_OPTIONS, "property")
def solve(
    problem: o.Problem,
    discount: o.Discount = None,
    criterion: o.Criterion = None,
    horizon: o.Horizon = None,
    goal: o.Goal = None,
    avoid: o.Avoid = None,
    at_most: Annotated[
        list[str] | None, Option(metavar="MEASURE=LIMIT", help="An upper limit. Repeatable.")
    ] = None,
    at_least: Annotated[
        list[str] | None, Option(metavar="MEASURE=LIMIT", help="A lower limit. Repeatable.")
    ] = None,
    ambiguity: o.Ambiguity = None,
    temperature: Annotated[
        float | None, Option(help="Solve for logit choice, with a softmax policy.")
    ] = None,
    method: Annotated[str, Option(help="A method from `sterling list`.")] = "auto",
    tolerance: Annotated[float | None, Option(help="The error bound to prove.")] = None,
    time_limit: Annotated[float | None, Option(help="For a POMDP, the most seconds.")] = None,
    rules: Annotated[
        int | None, Option(metavar="COUNT", help="Also find up to this many if-then rules.")
    ] = None,
    sums: Annotated[bool, Option(help="Whether rules may add and subtract fields.")] = True,
    rules_out: Annotated[
        Path | None, Option(help="Write the rules as a table, which evaluate reads.")
    ] = None,
    rules_plot: Annotated[Path | None, Option(help="Draw the loss by the number of rules.")] = None,
    *,
    reading: ProblemOptions,
    out: o.Out = None,
    plot: o.Plot = None,
    trace: o.Traces = None,
    trace_steps: o.TraceSteps = None,
    json: o.Json = False,
) -> None:
    """Find the optimal policy of a model, with a proven error bound."""
    from sterling import checks
    from sterling.problems import as_model

    traces = trace or []
    check_outputs(rules_out, rules_plot)
    check_outputs(out, plot, rules_out, rules_plot, *traces)
    if rules is None and (rules_out or rules_plot or not sums):
        raise SterlingError("--rules-out, --rules-plot and --no-sums need --rules.")
    check_traces(traces, trace_steps)
    reading, minimize = reading.apart_from_direction(problem, criterion)
    given = reading.problem(problem, as_model=True, criterion=criterion)
    model = undiscounted_if_env(given, problem, horizon)
    if isinstance(model, sl.POMDP):
        checks.no_effect(
            "is not for a POMDP",
            trace=trace or None,
            rules=rules,
            at_most=at_most or None,
            at_least=at_least or None,
            criterion=criterion,
            goal=goal,
            avoid=avoid,
            minimize=minimize,
        )
        checks.no_effect("is not for a POMDP", ambiguity=ambiguity, temperature=temperature)
        bounded = sl.solve(
            model, method, tolerance, discount=discount, horizon=horizon, time_limit=time_limit
        )
        write(bounded, out, plot)
        show(bounded, attributes(bounded, _POMDP_FIELDS) if json else None)
        return

    # The overloads of solve do not cover limits that may be absent.
    solve_model: Callable[..., sl.Solution | sl.ConstrainedSolution] = sl.solve
    solution = solve_model(
        as_model(model),
        method,
        tolerance,
        discount=discount,
        criterion=criterion,
        horizon=horizon,
        goal=states_of(model, goal),
        avoid=states_of(model, avoid),
        minimize=minimize,
        at_most=o.numbers_by_name("--at-most", at_most) or None,
        at_least=o.numbers_by_name("--at-least", at_least) or None,
        ambiguity=o.number_or_name(ambiguity),
        temperature=temperature,
        time_limit=time_limit,
    )
    simple = None if rules is None else solution.rules(rules, sums=sums)
    if simple is not None:
        write(simple, rules_out, rules_plot)
    write_traces(solution, traces, trace_steps)
    write(solution, out, plot)
    if not json:
        print(solution, solution.preview() if simple is None else simple, sep="\n\n")
    elif isinstance(solution, sl.Solution):
        fields = attributes(solution, _FIELDS) | attributes(solution.model, "states actions")
        if ambiguity is not None or temperature:
            fields |= attributes(solution, _BACKUP_FIELDS)
        if simple is not None:
            table = simple.to_frame().to_dict("records")
            fields["rules"] = attributes(simple, _RULES_FIELDS) | {"table": table}
        show(solution, fields | measure_fields(solution) | {"policy": solution.choices})
    else:
        fields = attributes(solution, _CONSTRAINED_FIELDS) | measure_fields(solution)
        show(solution, fields | {"policy": solution.to_frame().to_dict("records")})
