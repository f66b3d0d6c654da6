"""`sterling list`."""

from collections.abc import Mapping

from sterling.cli import options as o
from sterling.cli.output import show
from sterling.text import summary


def list_(json: o.Json = False) -> None:
    """List the agents, the catalog's problems, the methods of solve and the planners."""
    from sterling.agents import AGENTS
    from sterling.problems import CATALOG, SIMULATED
    from sterling.solvers.methods import METHODS
    from sterling.tree_search import PLANNERS

    problems = dict(sorted((CATALOG | SIMULATED).items()))
    facts = {
        "agents": _first_lines(AGENTS),
        "problems": _first_lines(problems),
        "methods": _first_lines(METHODS),
        "planners": _first_lines(PLANNERS),
    }
    text = "\n\n".join(summary(title.capitalize(), lines) for title, lines in facts.items())
    show(f"{text}\n\nA model's file or a Gymnasium id is a problem too.", facts if json else None)


def _first_lines(items: Mapping[str, object]) -> dict[str, str]:
    """The first line of each item's docstring, by its name."""
    return {name: (item.__doc__ or "").strip().partition("\n")[0] for name, item in items.items()}
