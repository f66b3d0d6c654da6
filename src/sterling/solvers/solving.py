"""Solving a finite model by one criterion and one method."""

from typing import Any

import numpy as np

from sterling import checks
from sterling.arrays import INDEX, Floats
from sterling.errors import SterlingError
from sterling.models import MDP
from sterling.models.dead_ends import Lifetimes
from sterling.models.following import match
from sterling.models.measures import per_state
from sterling.policies.forms import as_policy
from sterling.progress import progress
from sterling.solvers.criteria.average import average
from sterling.solvers.criteria.dead_ends import SafePart
from sterling.solvers.criteria.discounted import discounted
from sterling.solvers.criteria.horizon import backward_induction, unrolled
from sterling.solvers.criteria.total import CycleError, total
from sterling.solvers.method_runner import BoundedValues, MethodRunner, WarmStart
from sterling.solvers.methods import EVALUATION_METHODS, METHODS, Method
from sterling.solvers.objective import Objective
from sterling.solvers.problem import NO_PAIR, Problem, magnitude
from sterling.solvers.solution import Solution

TOLERANCE = 1e-6
"""The default error bound. Where no reward is as large as 1, it shrinks in proportion."""

_BACKWARD_INDUCTION = ("auto", "value_iteration", "iterative")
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
    return solve_to_tolerance(model, objective, "auto", scaled(TOLERANCE, model), WarmStart())


def scaled(tolerance: float, model: MDP) -> float:
    return tolerance * min(1.0, model.transitions.traits.largest_reward or 1.0)


def method_of(model: MDP, name: str) -> Method:
    methods = METHODS | EVALUATION_METHODS if len(model.actions) == 1 else METHODS
    return methods[checks.choice("method", name, methods)]


def warm_start_of(model: MDP, values: Any, policy: Any) -> WarmStart:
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
    return WarmStart(values, policy)


def solve_to_tolerance(
    model: MDP, objective: Objective, method: str, tolerance: float, warm_start: WarmStart
) -> Solution:
    """Solve as nearly to `tolerance` as can be proved."""
    problem, bias = Problem.of(model.transitions, objective.discount), None
    lifetimes = (
        Lifetimes.of(model.transitions, objective.discount) if model.dead_ends.any() else None
    )
    with progress("Solving") as report:
        runner = MethodRunner(method_of(model, method), report)
        if method == "real_time" and objective.criterion != "average":
            runner.starts = model.start
        if objective.final is not None:
            ahead = objective.horizon, objective.final, lifetimes
            if method in _BACKWARD_INDUCTION:
                answer = backward_induction(problem, runner, *ahead)
            else:
                answer = unrolled(problem, runner, tolerance, *ahead)
        elif lifetimes is None:
            answer, bias = _for_ever(model, objective, problem, runner, tolerance, warm_start)
        else:
            safe = SafePart(problem, lifetimes)
            answer, bias = _for_ever(
                model, objective, safe.problem, runner, tolerance, safe.warm_start(warm_start)
            )
            answer, bias = safe.answer(answer), None if bias is None else safe.values(bias)
        if method == "real_time" and bias is None:
            answer.values[..., :-1][..., model.terminal] = 0
    _check_meaningful(answer, tolerance, model)
    method += ", finished by auto" * (runner.handed_over and method != "auto")
    return Solution(model, objective, method, runner.residuals, answer, bias)


def _for_ever(
    model: MDP,
    objective: Objective,
    problem: Problem,
    runner: MethodRunner,
    tolerance: float,
    warm_start: WarmStart,
) -> tuple[BoundedValues, Floats | None]:
    """The answer by a criterion that has no horizon, and the bias if that is the average."""
    if objective.criterion == "average":
        return average(problem, runner, tolerance)
    if objective.criterion == "total":
        return _total(model, problem, runner, tolerance, warm_start), None
    return discounted(problem, runner, tolerance, warm_start), None


def _check_meaningful(answer: BoundedValues, tolerance: float, model: MDP) -> None:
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


def _total(
    model: MDP, problem: Problem, runner: MethodRunner, tolerance: float, warm_start: WarmStart
) -> BoundedValues:
    gain, loss = ("negative cost", "cost") if model.minimize else ("positive reward", "loss")
    try:
        answer = total(problem, runner, tolerance, warm_start)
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
