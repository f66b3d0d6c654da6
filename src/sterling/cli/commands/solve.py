"""`sterling solve`."""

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

_FIELDS = (
    "start_value error_bound criterion discount horizon method iterations values gain "
    "value_within_time_limit relative_bound minimize goal avoid"
)
_BACKUP_FIELDS = "ambiguity temperature nominal_value probabilities"
_POMDP_FIELDS = "start_value error_bound low high discount horizon method stopped history"


@taking(*MODEL_OPTIONS, *FILE_OPTIONS, "property")
def solve(
    problem: o.Problem,
    discount: o.Discount = None,
    criterion: o.Criterion = None,
    horizon: o.Horizon = None,
    goal: o.Goal = None,
    avoid: o.Avoid = None,
    ambiguity: o.Ambiguity = None,
    temperature: Annotated[
        float | None, Option(help="Solve for logit choice, with a softmax policy.")
    ] = None,
    method: Annotated[str, Option(help="A method from `sterling list`.")] = "auto",
    tolerance: Annotated[float | None, Option(help="The error bound to prove.")] = None,
    time_limit: Annotated[float | None, Option(help="For a POMDP, the most seconds.")] = None,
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
    check_outputs(out, plot, *traces)
    check_traces(traces, trace_steps)
    reading, minimize = reading.apart_from_direction(problem, criterion)
    given = reading.problem(problem, as_model=True, criterion=criterion)
    model = undiscounted_if_env(given, problem, horizon)
    if isinstance(model, sl.POMDP):
        checks.no_effect(
            "is not for a POMDP",
            trace=trace or None,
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

    solution = sl.solve(
        as_model(model),
        method,
        tolerance,
        discount=discount,
        criterion=criterion,
        horizon=horizon,
        goal=states_of(model, goal),
        avoid=states_of(model, avoid),
        minimize=minimize,
        ambiguity=o.number_or_name(ambiguity),
        temperature=temperature,
        time_limit=time_limit,
    )
    write_traces(solution, traces, trace_steps)
    write(solution, out, plot)
    if json:
        fields = attributes(solution, _FIELDS) | attributes(solution.model, "states actions")
        if ambiguity is not None or temperature:
            fields |= attributes(solution, _BACKUP_FIELDS)
        show(solution, fields | measure_fields(solution) | {"policy": solution.choices})
    else:
        print(solution, solution.preview(), sep="\n\n")
