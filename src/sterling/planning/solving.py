"""The verb `solve`."""

from typing import Any

import numpy as np

from sterling import checks
from sterling.arrays import INDEX, Floats
from sterling.errors import SterlingError
from sterling.models import MDP
from sterling.models.dead_ends import Lifetimes
from sterling.models.following import match
from sterling.models.measures import per_state
from sterling.models.pomdp import POMDP
from sterling.planning.criteria.average import average
from sterling.planning.criteria.dead_ends import SafePart
from sterling.planning.criteria.discounted import discounted
from sterling.planning.criteria.horizon import backward_induction, unrolled
from sterling.planning.criteria.total import CycleError, total
from sterling.planning.effort import Answer, Effort, Guess
from sterling.planning.methods import EVALUATION_METHODS, METHODS, Method
from sterling.planning.objective import Objective
from sterling.planning.problem import NO_PAIR, Problem, magnitude
from sterling.planning.riccati import solve_riccati
from sterling.planning.solution import Solution
from sterling.policies.forms import as_policy
from sterling.problems import as_model, in_catalog
from sterling.progress import progress
from sterling.simulators.linear_quadratic import LinearQuadratic
from sterling.text import rounded_up

TOLERANCE = 1e-6
"""The default error bound. Where no reward is as large as 1, it shrinks in proportion."""

_BACKWARD_INDUCTION = ("auto", "value_iteration", "iterative")
_WAYS_OUT = "Give a discount below 1, a horizon, or criterion='average'."


class Unbounded(SterlingError):
    """The total reward is not a finite number."""


def solve(
    model: Any,
    method: str = "auto",
    tolerance: float | None = None,
    initial_values: Any = None,
    initial_policy: Any = None,
    *,
    discount: float | None = None,
    criterion: str | None = None,
    horizon: int | None = None,
    terminal_values: Any = None,
    time_limit: float | None = None,
) -> Any:
    """The optimal values and a policy that attains them, both within a proven `error_bound`.

    The bound is at most 1e-6 by default, or the least that float64 can prove where that is larger.
    A `tolerance` that cannot be proved raises. A discount of 1 means the total reward.

    A POMDP is solved until `tolerance` or `time_limit`, in seconds, and a linear-quadratic problem
    exactly. Each has a solution of its own kind.
    """
    model = (in_catalog(model) or model) if isinstance(model, str) else model
    if tolerance is not None:
        tolerance = checks.number("tolerance", tolerance, 0, above=True)
    if isinstance(model, POMDP | LinearQuadratic):
        reason = f"is not for a {type(model).__name__}"
        checks.no_effect(reason, initial_values=initial_values, initial_policy=initial_policy)
        checks.no_effect(reason, criterion=criterion, terminal_values=terminal_values)
        if isinstance(model, LinearQuadratic):
            checks.no_effect(reason, horizon=horizon, time_limit=time_limit, tolerance=tolerance)
            checks.no_effect(reason, method=None if method == "auto" else method)
            return solve_riccati(
                model, model.discount if discount is None else checks.discount(discount)
            )
        from sterling.planning.hidden.solving import solve_hidden

        return solve_hidden(model, method, tolerance, time_limit, discount, horizon)
    if time_limit is not None:
        raise SterlingError("time_limit is for a POMDP. An MDP is solved to its tolerance.")
    model = as_model(model)
    objective = Objective.of(model, discount, criterion, horizon, terminal_values)
    if objective.criterion in ("horizon", "average") or method == "real_time":
        solver = (
            "method='real_time'"
            if method == "real_time"
            else f"the {objective.criterion} criterion"
        )
        advice = ". What is paid at the horizon is terminal_values=" if horizon else ""
        checks.no_effect(
            f"is a warm start, which {solver} cannot use{advice}",
            initial_values=initial_values,
            initial_policy=initial_policy,
        )
    guess = guess_of(model, initial_values, initial_policy)
    solution = find(model, objective, method, tolerance or scaled(TOLERANCE, model), guess)
    if tolerance is not None and solution.error_bound > tolerance:
        raise SterlingError(
            f"tolerance={tolerance:g} is below what float64 can prove for this model, which is "
            f"{rounded_up(solution.error_bound)}. Raise it, or leave it out."
        )
    return solution


def scaled(tolerance: float, model: MDP) -> float:
    return tolerance * min(1.0, model.transitions.traits.largest_reward or 1.0)


def method_of(model: MDP, name: str) -> Method:
    methods = METHODS | EVALUATION_METHODS if len(model.actions) == 1 else METHODS
    return methods[checks.choice("method", name, methods)]


def guess_of(model: MDP, values: Any, policy: Any) -> Guess:
    t = model.transitions
    if values is not None:
        if isinstance(values, Solution):
            by_step = np.atleast_2d(values.values)
            values = np.append(by_step[0], 0.0)[values.model.states.match(model.states)]
        if isinstance(values, np.ndarray | list):
            # An earlier solution may hold -inf or NaN, which say nothing about where to start.
            values = np.nan_to_num(checks.floats("initial_values", values), posinf=0, neginf=0)
        values = per_state("initial_values", values, model.states)
        values = np.append(model.sign * values * ~(model.terminal | model.dead_ends), 0.0)
    if policy is not None:
        given = as_policy(policy, model.states, model.actions)
        weights = match(given, model.states, model.actions, t).weights
        likeliest = np.lexsort((-weights, Problem.of(t, 1.0).state))
        first = np.append(likeliest, 0)[t.pairs[:-1]]
        policy = np.where(np.diff(t.pairs) > 0, first, NO_PAIR).astype(INDEX)
    return Guess(values, policy)


def find(model: MDP, objective: Objective, method: str, tolerance: float, guess: Guess) -> Solution:
    """Solve as nearly to `tolerance` as can be proved."""
    problem, bias = Problem.of(model.transitions, objective.discount), None
    lifetimes = (
        Lifetimes.of(model.transitions, objective.discount) if model.dead_ends.any() else None
    )
    with progress("Solving") as report:
        effort = Effort(method_of(model, method), report)
        if method == "real_time" and objective.criterion != "average":
            effort.starts = model.start
        if objective.final is not None:
            ahead = objective.horizon, objective.final, lifetimes
            if method in _BACKWARD_INDUCTION:
                answer = backward_induction(problem, effort, *ahead)
            else:
                answer = unrolled(problem, effort, tolerance, *ahead)
        elif lifetimes is None:
            answer, bias = _for_ever(model, objective, problem, effort, tolerance, guess)
        else:
            safe = SafePart(problem, lifetimes)
            answer, bias = _for_ever(
                model, objective, safe.problem, effort, tolerance, safe.guess(guess)
            )
            answer, bias = safe.answer(answer), None if bias is None else safe.values(bias)
        if method == "real_time" and bias is None:
            answer.values[..., :-1][..., model.terminal] = 0
    _check_meaningful(answer, tolerance, model)
    method += ", finished by auto" * (effort.handed_over and method != "auto")
    return Solution(model, objective, method, effort.residuals, answer, bias)


def _for_ever(
    model: MDP,
    objective: Objective,
    problem: Problem,
    effort: Effort,
    tolerance: float,
    guess: Guess,
) -> tuple[Answer, Floats | None]:
    """The answer by a criterion that has no horizon, and the bias if that is the average."""
    if objective.criterion == "average":
        return average(problem, effort, tolerance)
    if objective.criterion == "total":
        return _total(model, problem, effort, tolerance, guess), None
    return discounted(problem, effort, tolerance, guess), None


def _check_meaningful(answer: Answer, tolerance: float, model: MDP) -> None:
    """A bound near the size of the values themselves says nothing about them."""
    if answer.bound <= tolerance:
        return
    size = magnitude(np.nan_to_num(answer.values, neginf=0))
    if not answer.bound <= 0.01 * max(size, model.transitions.traits.largest_reward):
        raise SterlingError(
            f"float64 can prove this model's values only to within {answer.bound:.2g}, because "
            "its episodes last too long or its moves are too rare. Give a lower discount, or a "
            "horizon."
        )


def _total(model: MDP, problem: Problem, effort: Effort, tolerance: float, guess: Guess) -> Answer:
    gain, loss = ("negative cost", "cost") if model.minimize else ("positive reward", "loss")
    try:
        answer = total(problem, effort, tolerance, guess)
    except CycleError as cycle:
        fault = (
            f"a cycle that yields a {gain} for ever, so the total is unbounded"
            if cycle.surely
            else "a cycle of gains and losses whose mean cannot be told from 0, so the total is "
            "not defined"
        )
        state = model.states[cycle.state]
        advice = f"{_WAYS_OUT} If episodes end there, name it in terminal=."
        raise Unbounded(f"State {state!r} is on {fault}. {advice}") from None
    values: Floats = answer.values[:-1]
    lost = np.flatnonzero((values == -np.inf) & (model.start > 0))
    if len(lost):
        raise Unbounded(
            f"From the start state {model.states[lost[0]]!r} the episode may never end, so the "
            f"total {loss} is unbounded. {_WAYS_OUT} Or give a start= from which it "
            "can end, or name the states where it does in terminal=."
        )
    return answer
