"""Distributions that are written on the command line, and the models that take their draws."""

import ast
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, TypeVar

from sterling.cli.problems import (
    ProblemOptions,
    is_file,
    state_of,
    undiscounted_if_env,
    values_by_name,
)
from sterling.cli.scripts import function_in, script_named
from sterling.errors import SterlingError
from sterling.files import suffix
from sterling.formats import storm

if TYPE_CHECKING:
    from sterling.inputs.problems import Problem

T = TypeVar("T")

_MULTIVARIATE = "dirichlet", "multivariate_normal", "multinomial"


def named_once(kind: str, items: Iterable[tuple[str, T]]) -> dict[str, T]:
    found: dict[str, T] = {}
    for name, item in items:
        if name in found:
            raise SterlingError(f"The {kind} {name!r} is given twice. Keep one.")
        found[name] = item
    return found


def uncertainty(text: str) -> object:
    """Two ends, or a call of `range` or of one of SciPy's distributions. Nothing is evaluated."""
    try:
        node = ast.parse(text.strip(), mode="eval").body
        if not isinstance(node, ast.Call):
            low, high = ast.literal_eval(node)
            return low, high
        arguments = map(ast.literal_eval, node.args)
        keywords = {str(one.arg): ast.literal_eval(one.value) for one in node.keywords}
        return _distribution_named(ast.unparse(node.func))(*arguments, **keywords)
    except (SyntaxError, TypeError, ValueError) as error:
        raise SterlingError(
            "--vary takes two ends, such as 8,12; or one of SciPy's distributions, such as "
            f"'beta(2, 8)'; or 'range(3, 8)'. It cannot read {text!r:.80}: {error}."
        ) from error


def _distribution_named(name: str) -> Callable[..., object]:
    from scipy import stats

    if name == "range":
        return range
    found = vars(stats).get(name)
    if name not in _MULTIVARIATE and not isinstance(found, stats.rv_continuous | stats.rv_discrete):
        raise ValueError(f"there is no distribution {name!r}")
    distribution: Callable[..., object] = vars(stats)[name]
    return distribution


def builder(
    name: str, reading: ProblemOptions, criterion: str | None, horizon: int | None
) -> Callable[..., "Problem"]:
    """The function from parameters to the model that a command line names."""
    if script := script_named(name, "build"):
        return _from_script(*script, reading)
    has_constants = suffix(name) in storm.SUFFIXES
    if is_file(name) and not has_constants:
        raise SterlingError(
            f"{name} has no parameters to vary. Write a function that reads it and changes it, and "
            "name that, as in model.py:build."
        )

    def build(**parameters: object) -> "Problem":
        import numpy as np

        texts = [f"{key}={np.asarray(value).tolist()!r}" for key, value in parameters.items()]
        if has_constants:
            options = replace(reading, constant=[*(reading.constant or []), *texts])
        else:
            options = replace(reading, settings=[*(reading.settings or []), *texts])
        model = options.problem(name, as_model=True, criterion=criterion)
        return undiscounted_if_env(model, name, horizon)

    return build


def _from_script(path: str, name: str, reading: ProblemOptions) -> Callable[..., "Problem"]:
    reading.refuse("is for a model's file", "rewards", "constant", "property")
    function = function_in(path, name)
    fixed = values_by_name("--set", reading.settings)
    start = reading.start

    def build(**parameters: object) -> "Problem":
        model = function(**named_once("parameter", [*fixed.items(), *parameters.items()]))
        built: Problem = model if start is None else model.replace(start=state_of(model, start))
        return reading.with_objective(built, path) if reading.chooses_objective() else built

    return build
