"""Solving a finite model by one criterion and one method."""

import numpy as np

from sterling import checks
from sterling.arrays import INDEX, Floats, Integers, owners
from sterling.errors import SterlingError
from sterling.models import MDP
from sterling.models.following import match
from sterling.models.measures import per_state
from sterling.policies.forms import as_policy
from sterling.progress import progress
from sterling.solvers.criteria.average import solve_average
from sterling.solvers.criteria.dead_ends import SafeSubproblem
from sterling.solvers.criteria.discounted import solve_discounted
from sterling.solvers.criteria.horizon import backward_induction, solve_unrolled
from sterling.solvers.criteria.total import CycleError, solve_total
from sterling.solvers.formulation import Formulation
from sterling.solvers.goal_solving import solve_for_goal
from sterling.solvers.method_runner import BoundedValues, MethodRunner, WarmStart
from sterling.solvers.methods import EVALUATION_METHODS, METHODS, Method
from sterling.solvers.objective import Objective
from sterling.solvers.problem import NO_PAIR, BellmanSystem, finite_magnitude
from sterling.solvers.solution import Solution

TOLERANCE = 1e-6
"""The default error bound. Where no reward is as large as 1, it shrinks in proportion."""

_MEANINGFUL = 0.01
"""A bound above this share of the values' size says too little about them. It is ours."""

_BY_BACKWARD_INDUCTION = ("auto", "value_iteration", "iterative")
_WAYS_OUT = "Give a discount below 1, a horizon, or criterion='average'."


class Unbounded(SterlingError):
    """The total reward is not a finite number."""


def solve_mdp(
    model: MDP,
    discount: float | None = None,
    criterion: str | None = None,
    horizon: int | None = None,
) -> Solution:
    """Solve by the automatic method, to the default tolerance."""
    objective = Objective.of(model, discount, criterion, horizon, None)
    return solve_to_tolerance(
        model, objective, "auto", scaled_tolerance(TOLERANCE, model), WarmStart()
    )


def scaled_tolerance(tolerance: float, model: MDP) -> float:
    """The tolerance, shrunk in proportion if all the model's rewards are smaller than 1."""
    return tolerance * min(1.0, _largest_reward(model) or 1.0)


def _largest_reward(model: MDP) -> float:
    return max(step.transitions.traits.largest_reward for step in model._steps)


def default_tolerance(tolerance: float, model: MDP, objective: Objective) -> float:
    """As `scaled_tolerance`, but a probability does not depend on the rewards."""
    if objective.temperature:  # A softmax is as accurate as q is, in temperatures.
        return min(scaled_tolerance(tolerance, model), tolerance * objective.temperature)
    if objective.criterion == "average" and model.duration is not None:
        time = model._amounts(model.duration)
        per_time = np.abs(model.transitions.reward[time > 0]) / time[time > 0]
        return tolerance * min(1.0, per_time.max(initial=0) or 1.0)
    return tolerance if objective.criterion == "probability" else scaled_tolerance(tolerance, model)


def method_of(model: MDP, name: str) -> Method:
    methods = METHODS | EVALUATION_METHODS if len(model.actions) == 1 else METHODS
    return methods[checks.choice("method", name, methods)]


def warm_start_of(model: MDP, values: object, policy: object) -> WarmStart:
    """From a user's `initial_values` and `initial_policy`, either of which may be None."""
    return WarmStart(
        values=None if values is None else _initial_values(model, values),
        policy=None if policy is None else _likeliest_pairs(model, policy),
    )


def _initial_values(model: MDP, given: object) -> Floats:
    if isinstance(given, Solution):
        at_first_step = np.atleast_2d(given.values)[0]
        # A state that the earlier model lacked matches -1, and so gets the appended 0.
        given = np.append(at_first_step, 0.0)[given.model.states.match(model.states)]
    if isinstance(given, np.ndarray | list):
        # An earlier solution may hold -inf or NaN, which say nothing about where to start.
        given = np.nan_to_num(checks.floats("initial_values", given), posinf=0, neginf=0)
    values = per_state("initial_values", given, model.states)
    goes_on = ~(model.terminal | model.dead_ends)
    return np.append(model.sign * values * goes_on, 0.0)


def _likeliest_pairs(model: MDP, given: object) -> Integers:
    """In each state, the pair that a policy is likeliest to take."""
    transitions = model.transitions
    policy = as_policy(given, model.states, model.actions)
    taken, probability, *_ = match(policy, model.states, model.actions, transitions)
    by_state = transitions.pair_offsets(taken)
    likeliest_first = taken[np.lexsort((-probability, owners(by_state)))]
    likeliest = np.where(np.diff(transitions.pairs) > 0, transitions.pairs[:-1], NO_PAIR)
    acting = np.diff(by_state) > 0
    likeliest[acting] = likeliest_first[by_state[:-1][acting]]
    return likeliest.astype(INDEX)


def solve_to_tolerance(
    model: MDP, objective: Objective, method: str, tolerance: float, warm_start: WarmStart
) -> Solution:
    """Solve as nearly to `tolerance` as can be proved. For a probability it is relative."""
    if objective.target is not None:
        return _solve_for_goal(model, objective, method, tolerance, warm_start)
    if model.horizon and method not in _BY_BACKWARD_INDUCTION:
        method_of(model, method)
        raise SterlingError(
            f"A model that depends on the step is solved by backward induction, not by {method!r}. "
            "Leave out method=."
        )
    formulation = Formulation(model, objective)
    problem, lifetimes = formulation.system(), formulation.lifetimes()
    only_reached_states = method == "real_time" and objective.criterion != "average"
    bias = None
    with progress("Solving") as report:
        runner = MethodRunner(method_of(model, method), report)
        if only_reached_states:
            runner.starts = model.start
        horizon, final = objective.horizon, objective.final
        if final is not None and method in _BY_BACKWARD_INDUCTION:
            result = backward_induction(
                formulation.system, runner, horizon, final, formulation.lifetimes
            )
        elif final is not None:
            result = solve_unrolled(problem, runner, tolerance, horizon, final, lifetimes)
        elif lifetimes is None:
            result, bias = _solve_infinite_horizon(
                formulation, problem, runner, tolerance, warm_start
            )
        else:
            safe = SafeSubproblem(problem, lifetimes)
            result, bias = _solve_infinite_horizon(
                formulation, safe.problem, runner, tolerance, safe.restrict(warm_start)
            )
            result = safe.expand(result)
            if bias is not None:
                bias = safe.expand_values(bias)
    if only_reached_states:  # A terminal state's value is known, even if it is never reached.
        result.values[..., :-1][..., model.transitions.final] = 0
    if objective.temperature:  # A temperature tightens the aim, but not what is of use.
        of_use = scaled_tolerance(TOLERANCE, model), _MEANINGFUL * objective.temperature
        tolerance = max(tolerance, *of_use)
    _check_meaningful(result, tolerance, model)
    kind = _kind_of_solution(objective)
    return kind(model, objective, _method_used(method, runner), runner.residuals, result, bias)


def _kind_of_solution(objective: Objective) -> type[Solution]:
    if not objective.changes_backup:
        return Solution
    from sterling.solvers.backups.solution import RegularizedSolution

    return RegularizedSolution


def _solve_for_goal(
    model: MDP, objective: Objective, method: str, tolerance: float, warm_start: WarmStart
) -> Solution:
    chosen = method_of(model, method)
    if objective.horizon and method not in _BY_BACKWARD_INDUCTION:
        raise SterlingError(
            f"A probability within a horizon is found by backward induction, not by {method!r}. "
            "Leave out method=."
        )
    with progress("Solving") as report:
        runner = MethodRunner(chosen, report)
        try:
            result = solve_for_goal(model, objective, runner, tolerance, warm_start)
        except CycleError as cycle:
            fix = f"If they are meant the other way, give minimize={not model.minimize}."
            raise _gainful_cycle(model, cycle, f"Check the signs of the amounts. {fix}") from None
    _check_meaningful(result, tolerance, model)
    return Solution(model, objective, _method_used(method, runner), runner.residuals, result, None)


def _method_used(method: str, runner: MethodRunner) -> str:
    return f"{method}, finished by auto" if runner.handed_over and method != "auto" else method


def _solve_infinite_horizon(
    formulation: Formulation,
    problem: BellmanSystem,
    runner: MethodRunner,
    tolerance: float,
    warm_start: WarmStart,
) -> tuple[BoundedValues, Floats | None]:
    """The result, and the bias if the criterion is the average reward."""
    model = formulation.model
    match formulation.criterion:
        case "average":
            result, bias = solve_average(problem, runner, tolerance)
            return result, formulation.relative_values(bias)
        case "total":
            try:
                result = solve_total(problem, runner, tolerance, warm_start)
            except CycleError as cycle:
                fix = f"{_WAYS_OUT} If episodes end there, name it in terminal=."
                raise _gainful_cycle(model, cycle, fix) from None
            _check_start_can_end(model, result.values[:-1])
            return result, None
        case _:
            return solve_discounted(problem, runner, tolerance, warm_start), None


def _check_meaningful(result: BoundedValues, tolerance: float, model: MDP) -> None:
    if result.bound <= tolerance:
        return
    size = max(finite_magnitude(result.values), _largest_reward(model))
    if not result.bound <= _MEANINGFUL * size:
        raise SterlingError(
            f"float64 can prove this model's values only to within {result.bound:.2g}, because "
            "its episodes last too long or its moves are too rare. Give a lower discount, or a "
            "horizon."
        )


def _gainful_cycle(model: MDP, cycle: CycleError, fix: str) -> Unbounded:
    if cycle.surely:
        gain = "negative cost" if model.minimize else "positive reward"
        fault = f"a cycle that yields a {gain} for ever, so the total is unbounded"
    else:
        fault = (
            "a cycle of gains and losses whose mean cannot be told from 0, so the total is not "
            "defined"
        )
    return Unbounded(f"State {model.states[cycle.state]!r} is on {fault}. {fix}")


def _check_start_can_end(model: MDP, values: Floats) -> None:
    lost = np.flatnonzero((values == -np.inf) & (model.start > 0))
    if len(lost):
        loss = "cost" if model.minimize else "loss"
        raise Unbounded(
            f"From the start state {model.states[lost[0]]!r} the episode may never end, so the "
            f"total {loss} is unbounded. {_WAYS_OUT} Or give a start= from which it "
            "can end, or name the states where it does in terminal=."
        )
