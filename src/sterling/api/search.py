"""The verb `search`."""

from typing import TYPE_CHECKING, Any

from sterling.tree_search.planner import Planner

if TYPE_CHECKING:
    pass
from sterling.tree_search.searcher import Choice, Searcher


def search(
    planner: Planner,
    problem: Any,
    state: Any = None,
    seed: int | None = None,
    *,
    discount: float | None = None,
    actions: Any = None,
    mask: Any = None,
) -> Choice:
    """The best action from one state, which is by default a start.

    `state` is a model's label, a simulator's state, a game's position, a POMDP's belief, or the
    latest observation of an env object. `actions` lists the continuous actions to try. `mask`
    holds 1 for each action that may be taken from `state`.
    """
    return Searcher(planner, problem, seed, discount=discount, actions=actions).search(state, mask)
