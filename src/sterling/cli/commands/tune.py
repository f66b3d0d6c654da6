"""`sterling tune`."""

import ast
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
from sterling.cli.scripts import function_in, script_named
from sterling.errors import SterlingError

_FIELDS = "parameters value optimum gap relative_gap error_bound on_edge"


@taking(*MODEL_OPTIONS, *FILE_OPTIONS, "property")
def tune(
    rule: Annotated[
        str, Argument(help="A function of the state and the parameters, as in rules.py:order.")
    ],
    problem: o.Problem,
    vary: Annotated[
        list[str],
        Option(metavar="NAME=VALUES", help="As in level=10,12 or 'level=range(30)'. Repeatable."),
    ],
    discount: o.Discount = None,
    criterion: o.Criterion = None,
    horizon: o.Horizon = None,
    goal: o.Goal = None,
    avoid: o.Avoid = None,
    ambiguity: o.Ambiguity = None,
    *,
    reading: ProblemOptions,
    out: o.Out = None,
    plot: o.Plot = None,
    json: o.Json = False,
) -> None:
    """Find the best parameters of your own rule, and its gap to the optimum."""
    from sterling.problems import as_model

    check_outputs(out, plot)
    parameters = {}
    for name, text in o.pairs("--vary", vary):
        key = name.replace("-", "_")
        if key in parameters:
            raise SterlingError(f"--vary gives {name} twice. Keep one.")
        parameters[key] = _values(text)
    script = script_named(rule, "rule")
    if script is None:
        raise SterlingError(f"The rule is a Python function, as in rules.py:order, not {rule!r}.")
    function = function_in(*script)
    reading, minimize = reading.apart_from_direction(problem, criterion)
    given = reading.problem(problem, as_model=True, criterion=criterion)
    model = as_model(undiscounted_if_env(given, problem, horizon))
    best = sl.tune(
        function,
        model,
        parameters,
        discount=discount,
        criterion=criterion,
        horizon=horizon,
        goal=states_of(model, goal),
        avoid=states_of(model, avoid),
        minimize=minimize,
        ambiguity=o.number_or_name(ambiguity),
    )
    write(best, out, plot)
    if json:
        show(best, attributes(best, _FIELDS) | {"table": best.to_frame().to_dict("records")})
    else:
        show(best, None)


def _values(text: str) -> range | list[object]:
    """A call of `range`, or values with commas between them."""
    if not text.strip().startswith("range("):
        listed = o.literal(text)
        if isinstance(listed, list | tuple):
            return list(listed)
        return [o.literal(one.strip()) for one in text.split(",") if one.strip()]
    try:
        ends = ast.literal_eval(text.strip().removeprefix("range"))
        return range(*ends) if isinstance(ends, tuple) else range(ends)
    except (SyntaxError, TypeError, ValueError):
        raise SterlingError(
            f"--vary cannot read {text!r:.80}. A range has whole numbers, as in range(0, 30, 5)."
        ) from None
