"""Settings and agents that are written on the command line as in Python. Nothing is evaluated."""

import ast
import dataclasses
import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from sterling.errors import SterlingError, unknown

if TYPE_CHECKING:
    from sterling.training.agent import Agent
    from sterling.tree_search.planner import Planner


def parse(what: str, text: str) -> Any:
    """A literal, a bare word, a file's name, or a call of one of Sterling's classes."""
    if os.path.isfile(text) or text.lower().endswith((".csv", ".tsv", ".xlsx", ".parquet")):
        return text
    try:
        return _value(ast.parse(text.strip(), mode="eval").body)
    except SterlingError:
        raise
    except (SyntaxError, TypeError, ValueError) as error:
        raise SterlingError(
            f"{what} takes a value written as in Python, such as 0.1, 'Decay(1, 0.1, steps=1e5)' "
            f"or 'Linear(Tiles(8, 8))', not {text!r}: {error}."
        ) from error


def parse_list(what: str, text: str) -> tuple[object, ...]:
    """Values with commas between them, or one value."""
    return parse(what, f"{text},")


def parse_range(text: str | None) -> tuple[float, float] | None:
    """The value of --return-range."""
    return parse("--return-range", text) if text else None


def _value(node: ast.expr) -> object:
    if isinstance(node, ast.Name):
        return {"true": True, "false": False}.get(node.id, node.id)
    if isinstance(node, ast.Tuple | ast.List):
        return tuple(map(_value, node.elts))
    if isinstance(node, ast.Call):
        return _instance(node)
    return ast.literal_eval(node)


def _instance(node: ast.Call) -> object:
    from sterling.api.load import CLASSES
    from sterling.tree_search import PLANNERS

    classes = {name.lower(): cls for name, cls in CLASSES.items()}
    classes |= {cls.__name__.lower(): cls for cls in PLANNERS.values()}
    if (name := ast.unparse(node.func)).lower() not in classes:
        raise unknown("name", name, CLASSES)
    keywords: Any = {keyword.arg: _value(keyword.value) for keyword in node.keywords}
    return classes[name.lower()](*map(_value, node.args), **keywords)


def agent_named(text: str) -> "Agent":
    """A name from `sterling list`, or a call such as Sarsa(trace_decay=0.9)."""
    from sterling.agents import AGENTS

    if "(" in text:
        return parse("An agent", text)
    if text not in AGENTS:
        raise unknown("agent", text, AGENTS)
    return AGENTS[text]()


def planner_named(
    text: str, budget: Mapping[str, float | None], what: str = "--planner"
) -> "Planner":
    """A name from `sterling list`, or a call. What `budget` gives replaces its own settings."""
    from sterling.tree_search import PLANNERS
    from sterling.tree_search.planner import check_planner

    if "(" not in text and text not in PLANNERS:
        raise unknown("planner", text, PLANNERS)
    planner = parse(what, text) if "(" in text else PLANNERS[text]()
    check_planner(planner)
    return with_budget(planner, budget)


def with_budget(planner: "Planner", budget: Mapping[str, float | None]) -> "Planner":
    """The planner, with those of its settings replaced that `budget` gives."""
    given: dict[str, Any] = {name: value for name, value in budget.items() if value is not None}
    return dataclasses.replace(planner, **given)
