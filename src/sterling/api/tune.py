"""The verb `tune`."""

from collections.abc import Callable, Iterable, Mapping

from sterling.analysis.rules.tuning import Tuning, checked_grid, tuned
from sterling.api.solve import as_solvable, solve
from sterling.models import MDP
from sterling.models.arguments import AmbiguityLike, StatesLike


def tune(
    rule: Callable[..., object],
    model: MDP | str,
    parameters: Mapping[str, Iterable[object]],
    *,
    discount: float | None = None,
    criterion: str | None = None,
    horizon: int | None = None,
    terminal_values: object = None,
    goal: "StatesLike | None" = None,
    avoid: "StatesLike | None" = None,
    minimize: bool | None = None,
    ambiguity: "AmbiguityLike | None" = None,
) -> Tuning:
    """The best parameters of a rule of your own, and its gap to the optimum.

    Every combination is evaluated exactly. One is left out if it gives an action that is not
    available, in a state that it can reach. The summary counts those, and the column `fault` of the
    result's table names the state.

    Parameters
    ----------
    rule : function
        It takes a state and the parameters by name, and returns an action or a dict from actions to
        probabilities. Like any policy function, it may also take `mask` and `step`.
    model : MDP or str
        A string is a name from the catalog, or the id of a Gymnasium env that has a table.
    parameters : dict
        The values to try for each parameter. There may be up to 100,000 combinations.
    discount, criterion, horizon, terminal_values, goal, avoid, minimize, ambiguity : optional
        What to optimize, as in `solve`.

    Returns
    -------
    Tuning
        With the best `parameters`, their `policy`, its `value`, and its `gap` to the optimum.

    Examples
    --------
    >>> def cut_when_old(age, limit):
    ...     return "cut" if age >= limit else "wait"
    >>> best = sl.tune(cut_when_old, "forest", {"limit": range(5)})
    >>> best.parameters, round(best.gap, 6)
    ({'limit': 3}, 0.0)
    """
    grid = checked_grid(rule, parameters)
    solution = solve(
        as_solvable(model, criterion),
        discount=discount,
        criterion=criterion,
        horizon=horizon,
        terminal_values=terminal_values,
        goal=goal,
        avoid=avoid,
        minimize=minimize,
        ambiguity=ambiguity,
    )
    return tuned(rule, grid, solution)
