"""`sterling sensitivity`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import sterling as sl
from sterling.cli import options as o
from sterling.cli.output import attributes, check_outputs, show, write
from sterling.cli.problems import MODEL_OPTIONS, ProblemOptions, states_of, taking
from sterling.cli.uncertain import builder, named_once, uncertainty
from sterling.errors import SterlingError

_FIELDS = "draws seed best means acceptability value_of_information error_bound base_case"
_CURVE_FIELDS = "willingness best acceptability value_of_information standard_error costs effects"


@taking(*(name for name in MODEL_OPTIONS if name != "terminal"), "property")
def sensitivity(
    problem: Annotated[
        str,
        Argument(
            help="A function, as model.py:build; a name from `sterling list`; a Gymnasium id; or "
            "a PRISM or JANI file."
        ),
    ],
    vary: Annotated[
        list[str] | None,
        Option(metavar="NAME=VALUES", help="As in price=8,12 or 'p=beta(2,8)'. Repeatable."),
    ] = None,
    table: Annotated[
        Path | None, Option(help="Your own draws, with a column for each parameter.")
    ] = None,
    policy: Annotated[
        list[str] | None,
        Option(metavar="NAME=FILE", help="A policy to compare, or NAME=random. Repeatable."),
    ] = None,
    draws: Annotated[
        float | None, Option(metavar="COUNT", help="How many: 1,000, or all of --table.")
    ] = None,
    seed: Annotated[int, Option(help="The seed of the draws.")] = 0,
    discount: o.Discount = None,
    discount_of: o.DiscountOf = None,
    criterion: o.Criterion = None,
    horizon: o.Horizon = None,
    goal: o.Goal = None,
    avoid: o.Avoid = None,
    one_way: Annotated[bool, Option(help="Whether to find the tornado and the switches.")] = True,
    cost: Annotated[
        str | None, Option(metavar="MEASURE", help="With --effect, show the cost-effectiveness.")
    ] = None,
    effect: Annotated[str | None, Option(metavar="MEASURE", help="What the cost buys.")] = None,
    willingness: Annotated[
        list[float] | None, Option(help="What a unit of the effect is worth. Repeatable.")
    ] = None,
    *,
    reading: ProblemOptions,
    cluster: Annotated[
        str | None, Option(metavar="ADDRESS", help="Run on the Dask scheduler at this address.")
    ] = None,
    out: o.Out = None,
    plot: o.Plot = None,
    json: o.Json = False,
) -> None:
    """Find how values and decisions depend on a model's uncertain parameters."""
    from sterling.analysis.sensitivity.parameters import Parameters, read_draws

    check_outputs(out, plot)
    if (cost is None) != (effect is None) or (willingness and cost is None):
        raise SterlingError("Cost-effectiveness needs both --cost and --effect.")
    varied = [(name, uncertainty(text)) for name, text in o.pairs("--vary", vary)]
    if table is not None:
        varied += read_draws(table).items()
    if not varied:
        raise SterlingError("Say what is uncertain, as in --vary price=8,12, or give --table.")
    parameters = named_once("parameter", [(name.replace("-", "_"), one) for name, one in varied])
    policies = named_once("policy", o.pairs("--policy", policy)) or None
    count = o.whole("draws", draws)
    reading, minimize = reading.apart_from_direction("", criterion)
    build = builder(problem, reading, criterion, horizon)
    measures: tuple[str, ...] = ()
    goals = avoided = None
    if goal or avoid or discount_of:
        base = build(**Parameters.of(parameters, count, seed).base_case())
        goals, avoided = states_of(base, goal), states_of(base, avoid)
        measures = base.measures if isinstance(base, sl.MDP) else ()

    result = sl.sensitivity(
        build,
        parameters,
        policies,
        count,
        seed,
        discount=o.discounts(measures, discount, discount_of),
        criterion=criterion,
        horizon=horizon,
        goal=goals,
        avoid=avoided,
        minimize=minimize,
        one_way=one_way and cost is None,
        executor=cluster,
    )
    if cost is not None and effect is not None:
        curves = result.cost_effectiveness(cost, effect, willingness or None)
        write(curves, out, plot)
        show(curves, attributes(curves, _CURVE_FIELDS) if json else None)
    else:
        write(result, out, plot)
        show(result, _fields(result, one_way) if json else None)


def _fields(result: "sl.Sensitivity", one_way: bool) -> dict[str, object]:
    fields = attributes(result, _FIELDS)
    fields["standard_errors"] = result.standard_errors._asdict()
    fields["values"] = result.values.to_dict("list")
    if one_way:
        fields["tornado"] = result.tornado.to_dict("index")
        fields["switches"] = [switch._asdict() for switch in result.switches]
    return fields
