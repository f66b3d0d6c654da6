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
        rest are listed in the manual, under Solving. A probability within a horizon is always found
        by backward induction. "real_time" covers only the states that its policy reaches from the
        start, except for the average reward. With `ambiguity` or `temperature`, the methods are
        "auto", "value_iteration" and, without a horizon, "policy_iteration".

        A method hands over to "auto" if it can get no further, or if its pace shows that it would
        need the work of more than 100,000 sweeps. At discount 1, values that start too high can
        take arbitrarily long to fall. A method that has not finished in 1,000 iterations therefore
        starts again from below, with the values of a policy that surely ends.
    tolerance : float, optional
        The largest error bound to accept. One that cannot be proved raises an error. By default
        the bound is at most 1e-6, or the least that float64 can prove where that is larger. For a
        probability it is the `relative_bound`. If every reward is smaller than 1, the default
        shrinks in proportion. With a temperature τ it is at most 1e-6 τ, so that the probabilities
        have about six digits too. A total until a goal is by default known to six digits at the
        start, where float64 can prove that.

        A relative bound does not hold below 1e-280, where floats give out. It can exceed the
        default if a strongly connected component has over 33 million transitions, most of them in
        shared rows, or if only the general method can solve it. The probabilities of such a
        component share one absolute bound, so the smallest of them decides `relative_bound`.

        For a POMDP, it is the gap between the bounds at the start belief. By default that is
        0.0001 times the largest reward, but at most 0.001.
    initial_values : array, dict, Series or Solution, optional
        A warm start, such as the solution of a similar model. It is an error to give a warm start
        with a horizon, the average reward, a probability or "real_time".
    initial_policy : policy, optional
        A warm start, in any form that `evaluate` takes.
    discount : float, optional
        It replaces the model's own. A discount of 1 means the total reward.
    criterion : str, optional
        "discounted", "total", "average", or the "probability" of reaching `goal`. By default it is
        "total" if there is a goal, and otherwise the discount decides.
    horizon : int, optional
        Solve for this many steps. The policy then depends on the step.
    terminal_values : array, dict, Series or function, optional
        What each state pays at the horizon. It counts toward the objective, and no other measure.
    goal : state, list, array of bool or function, optional
        The states to reach, or the names of labels that the model's file gives them. The total is
        then the best over the policies that surely reach one. A model that was read with a property
        takes this, `avoid`, `criterion`, `horizon` and `minimize` from it by default.

        A goal sets the model's own discount aside. It is an error to give one with a discount
        below 1, with the average reward, or with a horizon on the total. A goal that holds no
        state is an error too, unless it is a file's label, which then has the probability 0.

        An outcome that is marked as terminated reaches the goal if its next state is a goal state.
        A goal state has the total 0, or its own reward if it is a terminal state that has one.
    avoid : state, list, array of bool or function, optional
        The states that must not be entered before the goal. It needs a goal, and may share no state
        with it. These states, other terminal states and dead ends have the probability 0.
    minimize : bool, optional
        Whether to find the lowest values rather than the highest. By default costs are minimized,
        and rewards and probabilities are maximized.
    at_most, at_least : dict, optional
        Limits on some of `model.measures`, by name. Each is added up from the start as the
        objective is. The result is then a `ConstrainedSolution`, whose policy may randomize.
        A measure may be in both, and the objective may have a limit too. Limits do not go with
        `ambiguity`, `temperature`, a `method`, a warm start or a probability.

        A limit is met up to rounding, which is at most about a billionth of the measure's size. A
        prohibitive amount, such as a cost of 1e9, can widen the error bounds. If rounding then
        hides whether the limits can be met, the error says so. `MDP.restrict` forbids an action
        without either drawback.

        A total counts only the policies under which the objective and each limited measure stop
        accruing. Waiting for ever is allowed only where it yields nothing of any of them. A cycle
        that gains for ever is allowed if a limit stops it. The policy has no action in the states
        that the start cannot lead to.
    ambiguity : float, array, dict, Series, frame, function, str or path, optional
        Solve for the worst case, in which the probabilities of each state and action move by up to
        this L1 distance among its own outcomes. It is one number; or numbers by state, by action or
        by both; or the name of a further column of the model's table; or a file. It needs a
        discount below 1, or a horizon. Two outcomes with the same next state and different rewards
        count as two. A column must be the same in all the rows of one state and action. In a model
        that depends on the step, it is one number. It is refused with rates, and with discounted
        durations. In a model from a log, probability may also move to an outcome that the action
        has not shown, which pays the model's worst reward and leads to its worst state.
    temperature : float, optional
        Solve for logit choice, v = τ log Σ exp(q / τ), whose policy is the softmax of q. It is in
        the units of the rewards, and needs a discount below 1, or a horizon. A terminal state has
        no choice, and earns no entropy. The values leave out Euler's constant, which some authors
        add at each step.
    time_limit : float, optional
        For a POMDP, the seconds after which the best policy so far is returned, with its bounds.
        It is 10 by default. With only a `tolerance` there is no time limit, and it is an error if
        the search would need more than 2 GiB to get there.

    Returns
    -------
    Solution
        With `values`, `q`, `policy` and `error_bound`. A POMDP has a `BeliefSolution`, and a
        linear-quadratic problem a `RiccatiSolution`. With `ambiguity` or `temperature`, it is a
        `RegularizedSolution`.

    Notes
    -----
    On a discounted model, "auto" looks for three kinds of structure before it turns to Gauss-Seidel
    sweeps. It finds them however the states are numbered.

    - A model may flow one way, apart from a reset, as in stopping and replacement problems. Its
      states are backed up in topological order, and Newton's method solves for the targets of the
      reset. This counts as one iteration.
    - Every move may be short, as in a queue. The states are then eliminated one by one, and each
      action is chosen on the way. A discount near 1 adds little work.
    - Every move may be deterministic, with long cycles, as in routes and growth models. Policy
      iteration then evaluates n steps in log₂ n sweeps. This counts as one iteration.

    For a total or a probability, "auto" takes these steps, which count as one iteration.

    1. Graph search finds the strongly connected components. It sets aside the states that lead to
       no reward, which are worth 0, and those that cannot surely end. An end component in which a
       policy can move for ever at no cost is treated as one state.
    2. The components are solved in reverse topological order, so a state that is on no cycle needs
       one backup. In a component that pays only when it is left, graph search settles the states
       that can surely take the best exit. For a probability, these include the states where its
       maximum is 1, or its minimum is 0. Graph search alone can therefore solve a model, even if
       the probability is written as a total, with a reward for entering the goal.
    3. The other states get Gauss-Seidel sweeps or, if those are slow, policy iteration by sparse
       elimination. That never subtracts, so it stays accurate even if an episode lasts 1e30 steps.
    4. Each state gets a bound e on its own error. No backup may raise v + e, so the optimum lies
       below it. The policy's backup may not lower v − e, so the policy's value lies above it. Both
       checks allow for rounding. A small probability gets a small e, which gives the relative
       bound.

    A component that these steps cannot prove goes to the general method, which is that of a
    discounted model, and then to policy iteration with as many digits as it takes. If it is too
    large for that, `solve` raises an error. A component with millions of transitions in shared rows
    goes to the general method first, so that its rows need not be listed. A solve may take longer
    where equally good actions can put off the end almost for ever, as on a large slippery lake.

    Any other `method` runs on all the states at once, after step 1. Its bound is the largest
    Bellman error times a proven bound on the number of steps that remain.

    With a goal, waiting at no cost has the same `q` as the best action, but never arrives.
    `best_actions`, `tied_actions` and the plot therefore leave out a tied action that can be
    repeated for ever, alone or in a cycle with others, unless it is the policy's own. `margin` is
    the loss from taking another action once, so it is 0 where waiting is free.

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
            if ambiguity is not None:
                mdp = mdp._doubting_loops()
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
