"""The options that several commands share."""

import ast
import json
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from sterling.errors import SterlingError

Problem = Annotated[
    str,
    Argument(
        help="A model's file, a name from `sterling list`, a Gymnasium id, or your function, as in "
        "nim.py:build."
    ),
]
Policy = Annotated[
    str, Argument(help="A table of actions or of rules, a saved policy or learner, or 'random'.")
]
Discount = Annotated[float | None, Option(help="The discount, from 0 to 1.")]
DiscountOf = Annotated[
    list[str] | None,
    Option(metavar="MEASURE=DISCOUNT", help="A measure's own discount. Repeatable."),
]
Range = Annotated[
    str | None, Option(metavar="LEAST,MOST", help="What an episode of a log can return.")
]
OutcomeModel = Annotated[
    str | None, Option(metavar="KIND", help="On a log's covariates: constant, linear or boosted.")
]
BehaviorModel = Annotated[
    str | None, Option(metavar="KIND", help="Likewise, for a log with no probabilities.")
]
Criterion = Annotated[str | None, Option(help="discounted, total, average or probability.")]
Goal = Annotated[
    list[str] | None, Option(metavar="STATE", help="A state or a label to reach. Repeatable.")
]
Avoid = Annotated[
    list[str] | None,
    Option(metavar="STATE", help="A state or a label not to enter before the goal. Repeatable."),
]
Horizon = Annotated[int | None, Option(help="Count only this many steps.")]
Ambiguity = Annotated[
    str | None,
    Option(
        metavar="DISTANCE",
        help="Take the worst case within this L1 distance: a number, a column or a file.",
    ),
]
Seed = Annotated[int | None, Option(help="The seed. Without one, a new one is drawn and shown.")]
Steps = Annotated[float | None, Option(metavar="COUNT", help="How many steps, such as 1e6.")]
Episodes = Annotated[float | None, Option(metavar="COUNT", help="How many episodes.")]
Limit = Annotated[float | None, Option(metavar="COUNT", help="Cut each episode off here.")]
Out = Annotated[
    Path | None, Option(help="Write the result's table: .csv, .tsv, .xlsx or .parquet.")
]
Plot = Annotated[Path | None, Option(help="Draw the result: .png, .pdf or .svg.")]
Traces = Annotated[
    list[Path] | None,
    Option(metavar="FILE", help="Write the cohort by step, as a table or a picture. Repeatable."),
]
TraceSteps = Annotated[
    int | None, Option(metavar="COUNT", help="The steps of --trace. By default, the horizon.")
]
Json = Annotated[bool, Option("--json", help="Print one JSON object instead of the summary.")]


def pairs(option: str, items: list[str] | None) -> list[tuple[str, str]]:
    """The name and the value of each NAME=VALUE that an option was given."""
    for item in items or []:
        if "=" not in item:
            raise SterlingError(f"{option} takes NAME=VALUE, not {item!r}.")
    return [(item.partition("=")[0], item.partition("=")[2]) for item in items or []]


def numbers_by_name(option: str, items: list[str] | None) -> dict[str, float]:
    """The number of each NAME=NUMBER that an option was given."""
    numbers = {}
    for name, text in pairs(option, items):
        if name in numbers:
            raise SterlingError(f"{option} gives {name} twice. Keep one.")
        try:
            numbers[name] = float(text)
        except ValueError:
            raise SterlingError(f"{option} needs a number for {name}, not {text!r}.") from None
    return numbers


def discounts(
    measures: Sequence[str], discount: float | None, discount_of: list[str] | None
) -> float | dict[str, float] | None:
    """The `discount=` of a verb. --discount is for the measures that --discount-of leaves out.

    A weighted sum gets none, so that each of its parts has its own.
    """
    own = numbers_by_name("--discount-of", discount_of)
    if own and discount is not None:
        from sterling.models.objectives import weights_of_sum

        plain = [name for name in measures if not weights_of_sum(name, measures)]
        return dict.fromkeys(plain, discount) | own
    return own or discount


def literal(text: str) -> object:
    """A value as Python or JSON writes it, and otherwise the text itself."""
    for parse in (json.loads, ast.literal_eval):
        with suppress(SyntaxError, ValueError):
            return parse(text)
    return {"true": True, "false": False}.get(text.lower(), text)


def number_or_name(text: str | None) -> float | str | None:
    """A number if the text is one, and otherwise the text itself."""
    with suppress(ValueError):
        return None if text is None else float(text)
    return text


def whole(name: str, count: float | None) -> int | None:
    """A count that was read as a float, so that it may be written as 1e6."""
    from sterling import checks

    return None if count is None else checks.count(name, count, 0)
