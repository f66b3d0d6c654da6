"""The verb `solve`."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, overload

from sterling import checks
from sterling.errors import SterlingError
from sterling.models import MDP
from sterling.models.arguments import AmbiguityLike, StatesLike
from sterling.models.mdp import MRP
from sterling.models.pomdp import POMDP
from sterling.policies.forms import PolicyLike
from sterling.problems import as_model, in_catalog
from sterling.simulators.linear_quadratic import LinearQuadratic
from sterling.solvers.objective import Objective, Request
from sterling.solvers.riccati import RiccatiSolution, solve_riccati
from sterling.solvers.solution import Solution
from sterling.solvers.solving import TOLERANCE, default_tolerance, solve_to_tolerance, warm_start_of
from sterling.text import rounded_up

if TYPE_CHECKING:
    from sterling.analysis.constrained.solution import ConstrainedSolution
    from sterling.learned_models.fitted import FittedModel
    from sterling.models.markov import MarkovChain
    from sterling.solvers.pomdp.solution import BeliefSolution


@overload
def solve(
    model: POMDP,
    method: str = "auto",
    tolerance: float | None = None,
    *,
    discount: float | None = None,
    horizon: int | None = None,
    time_limit: float | None = None,
) -> "BeliefSolution": ...


@overload
def solve(model: LinearQuadratic, *, discount: float | None = None) -> RiccatiSolution: ...


@overload
def solve(  # type: ignore[overload-overlap]  # A call without limits matches this one first.
    model: "MDP | MarkovChain | FittedModel | str",
    method: str = "auto",
    tolerance: float | None = None,
    initial_values: object = None,
    initial_policy: "PolicyLike | None" = None,
    *,
    discount: float | None = None,
    criterion: str | None = None,
    horizon: int | None = None,
    terminal_values: object = None,
    goal: "StatesLike | None" = None,
    avoid: "StatesLike | None" = None,
    minimize: bool | None = None,
    ambiguity: "AmbiguityLike | None" = None,
    temperature: float | None = None,
    time_limit: float | None = None,
) -> Solution: ...


@overload
def solve(
    model: "MDP | FittedModel | str",
    *,
    at_most: Mapping[str, float] | None = None,
    at_least: Mapping[str, float] | None = None,
    tolerance: float | None = None,
    discount: float | None = None,
    criterion: str | None = None,
    horizon: int | None = None,
    terminal_values: object = None,
    goal: "StatesLike | None" = None,
    avoid: "StatesLike | None" = None,
    minimize: bool | None = None,
) -> "ConstrainedSolution": ...


def solve(
    model: "MDP | MarkovChain | POMDP | LinearQuadratic | FittedModel | str",
    method: str = "auto",
    tolerance: float | None = None,
    initial_values: object = None,
    initial_policy: "PolicyLike | None" = None,
    *,
    discount: float | None = None,
    criterion: str | None = None,
    horizon: int | None = None,
    terminal_values: object = None,
    goal: "StatesLike | None" = None,
    avoid: "StatesLike | None" = None,
    minimize: bool | None = None,
    at_most: Mapping[str, float] | None = None,
    at_least: Mapping[str, float] | None = None,
    ambiguity: "AmbiguityLike | None" = None,
    temperature: float | None = None,
    time_limit: float | None = None,
) -> "Solution | ConstrainedSolution | BeliefSolution | RiccatiSolution":
    """The optimal values and a policy that attains them, both within a proven `error_bound`.

    Parameters
    ----------
    model : MDP, POMDP, LinearQuadratic or str
        A string is a name from the catalog, or the id of a Gymnasium env that has a table. A
        `MarkovChain` has only probabilities.
    method : str
        "auto" chooses among the others as it goes. "value_iteration", "policy_iteration" and the
        rest are listed in the manual, under Solving.
    tolerance : float, optional
        The largest error bound to accept. One that cannot be proved raises an error. By default
        the bound is at most 1e-6, or the least that float64 can prove where that is larger. For a
        probability it is the `relative_bound`.
    initial_values : array, dict, Series or Solution, optional
        A warm start, such as the solution of a similar model.
    initial_policy : policy, optional
        A warm start, in any form that `evaluate` takes.
    discount : float, optional
        It replaces the model's own. A discount of 1 means the total reward.
    criterion : str, optional
        "discounted", "total", "average", or the "probability" of reaching `goal`. By default it is
        "total" if there is a goal, and otherwise the discount decides.
    horizon : int, optional
        Solve for this many steps. The policy then depends on the step.
    terminal_values : array, dict or Series, optional
        What each state pays at the horizon.
    goal : state, list, array of bool or function, optional
        The states to reach, or the names of labels that the model's file gives them. The total is
        then the best over the policies that surely reach one. A model that was read with a property
        takes this, `avoid`, `criterion`, `horizon` and `minimize` from it by default.
    avoid : state, list, array of bool or function, optional
        The states that must not be entered before the goal.
    minimize : bool, optional
        Whether to find the lowest values rather than the highest. By default costs are minimized,
        and rewards and probabilities are maximized.
    at_most, at_least : dict, optional
        Limits on some of `model.measures`, by name. Each is added up from the start as the
        objective is. The result is then a `ConstrainedSolution`, whose policy may randomize.
    ambiguity : float, array, dict, Series, frame, function, str or path, optional
        Solve for the worst case, in which the probabilities of each state and action move by up to
        this L1 distance among its own outcomes. It is one number; or numbers by state, by action or
        by both; or the name of a further column of the model's table; or a file. It needs a
        discount below 1, or a horizon.
    temperature : float, optional
        Solve for logit choice, v = τ log Σ exp(q / τ), whose policy is the softmax of q. It is in
        the units of the rewards, and needs a discount below 1, or a horizon.
    time_limit : float, optional
        For a POMDP, the seconds after which the best policy so far is returned, with its bounds.

    Returns
    -------
    Solution
        With `values`, `q`, `policy` and `error_bound`. A POMDP has a `BeliefSolution`, and a
        linear-quadratic problem a `RiccatiSolution`. With `ambiguity` or `temperature`, it is a
        `RegularizedSolution`.

    Examples
    --------
    >>> round(sl.solve("cliff-walking").start_value, 6)
    -13.0
    >>> round(sl.solve("FrozenLake-v1", criterion="probability", goal=[15]).start_value, 4)
    0.8235
    """
    problem = (in_catalog(model) or model) if isinstance(model, str) else model
    if tolerance is not None:
        tolerance = checks.number("tolerance", tolerance, 0, above=True)
    reason = f"is not for a {type(problem).__name__}"
    for_an_mdp = {
        "initial_values": initial_values,
        "initial_policy": initial_policy,
        "criterion": criterion,
        "terminal_values": terminal_values,
        "goal": goal,
        "avoid": avoid,
        "minimize": minimize,
        "at_most": at_most,
        "at_least": at_least,
        "ambiguity": ambiguity,
        "temperature": temperature,
    }
    match problem:
        case POMDP():
            from sterling.solvers.pomdp.solving import solve_pomdp

            checks.no_effect(reason, **for_an_mdp)
            return solve_pomdp(problem, method, tolerance, time_limit, discount, horizon)
        case LinearQuadratic():
            checks.no_effect(reason, **for_an_mdp)
            checks.no_effect(reason, horizon=horizon, time_limit=time_limit, tolerance=tolerance)
            checks.no_effect(reason, method=None if method == "auto" else method)
            discount = problem.discount if discount is None else checks.discount(discount)
            return solve_riccati(problem, discount)
        case _:
            if time_limit is not None:
                raise SterlingError("time_limit is for a POMDP. An MDP is solved to its tolerance.")
            request = Request(discount, criterion, horizon, terminal_values, goal, avoid, minimize)
            mdp, objective = request.on(as_solvable(problem, criterion))
            if at_most is not None or at_least is not None:
                checks.no_effect(
                    "does not go with at_most= or at_least=",
                    method=None if method == "auto" else method,
                    initial_values=initial_values,
                    initial_policy=initial_policy,
                    ambiguity=ambiguity,
                    temperature=temperature,
                )
                return _solve_within(mdp, objective, at_most, at_least, tolerance)
            objective = objective.with_backup(mdp, ambiguity, temperature)
            return _solve_mdp(mdp, objective, method, tolerance, initial_values, initial_policy)


def as_solvable(problem: object, criterion: str | None) -> MDP:
    """As `as_model`, but a probability needs no rewards, so a Markov chain will do for one."""
    if criterion != "probability" or isinstance(problem, MDP | str):
        return as_model(problem)
    from sterling.models.markov import MarkovChain  # It imports SciPy, which is slow.

    return MRP._of(problem._model) if isinstance(problem, MarkovChain) else as_model(problem)


def _solve_mdp(
    model: MDP,
    objective: Objective,
    method: str,
    tolerance: float | None,
    initial_values: object,
    initial_policy: object,
) -> Solution:
    if method == "real_time" or objective.criterion in ("horizon", "average", "probability"):
        solver = f"the {objective.criterion} criterion"
        if method == "real_time":
            solver = "method='real_time'"
        advice = ""
        if objective.criterion == "horizon":
            advice = ". What is paid at the horizon is terminal_values="
        checks.no_effect(
            f"is a warm start, which {solver} cannot use{advice}",
            initial_values=initial_values,
            initial_policy=initial_policy,
        )
    if objective.changes_backup:
        from sterling.solvers.backups import check_method

        check_method(method, objective)
    warm_start = warm_start_of(model, initial_values, initial_policy)
    aim = tolerance or default_tolerance(TOLERANCE, model, objective)
    solution = solve_to_tolerance(model, objective, method, aim, warm_start)
    if objective.target is not None and objective.criterion == "total":
        # A total that is far smaller than the rewards is that of a rare event.
        finer = TOLERANCE * abs(solution.start_value) / 2
        if tolerance is None and 0 < finer < min(aim, solution.error_bound / 2):
            warm_start = warm_start_of(model, solution, None)
            solution = solve_to_tolerance(model, objective, method, finer, warm_start)
    bound = solution.error_bound if solution.relative_bound is None else solution.relative_bound
    _check_tolerance(bound, tolerance)
    return solution


def _solve_within(
    model: MDP, objective: Objective, at_most: object, at_least: object, tolerance: float | None
) -> "ConstrainedSolution":
    from sterling.analysis.constrained.limits import limits_of
    from sterling.analysis.constrained.solving import solve_within

    if objective.criterion == "probability":
        raise SterlingError(
            "Limits do not go with criterion='probability'. Make the goal's states terminal, give "
            "the model a measure that is 1 on entering them, and make that the objective."
        )
    aim = tolerance or default_tolerance(TOLERANCE, model, objective)
    solution = solve_within(model, objective, limits_of(model, at_most, at_least), aim)
    _check_tolerance(solution.error_bound, tolerance)
    return solution


def _check_tolerance(bound: float, tolerance: float | None) -> None:
    if tolerance is not None and bound > tolerance:
        raise SterlingError(
            f"tolerance={tolerance:g} is below what float64 can prove for this model, which is "
            f"{rounded_up(bound)}. Raise it, or leave it out."
        )
