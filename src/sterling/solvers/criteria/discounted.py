"""The discounted sum of rewards."""

import numpy as np

from sterling.arrays import Floats
from sterling.solvers.criteria.reached_states import solve_reached_states
from sterling.solvers.method_runner import (
    BoundedValues,
    MethodRunner,
    WarmStart,
    error_budget,
    is_enough,
    solver_for,
)
from sterling.solvers.problem import NO_PAIR, BellmanSystem, magnitude

_MOST_REFINEMENTS = 5


def solve_discounted(
    problem: BellmanSystem, runner: MethodRunner, tolerance: float, warm_start: WarmStart
) -> BoundedValues:
    """With d = T v − v, v* and the greedy policy's value lie in T v + γ/(1 − γ) [min d, max d].

    That is MacQueen's (1966) bound. Where rounding hides d, iterative refinement takes the values
    found so far out of the rewards, and solves for their error on its own, much smaller, scale.
    """
    reached = solve_reached_states(solve_discounted, problem, runner, tolerance)
    if reached is not None:
        return reached

    horizon = 1 / (1 - problem.discount)
    ahead = problem.discount * horizon
    initial = _initial_values(problem, runner, tolerance, warm_start)
    solver = solver_for(problem, initial, warm_start.policy)
    base: Floats | None = None
    floor = 0.0
    for _ in range(_MOST_REFINEMENTS):
        runner.converge(solver, error_budget(tolerance, floor) / max(ahead, 1e-300))
        found = solver.in_original_order(solver.improved)
        policy = solver.original_policy()
        # The values move to the middle of the interval. With an end, it holds T v itself.
        if not problem.traits.ends:
            found[:-1] += np.where(policy == NO_PAIR, 0, ahead * (solver.low + solver.high) / 2)
        values = found if base is None else base + found
        # Rounding, in the model and in the backup, can move each end of the interval by one step's
        # error times the horizon. No refinement removes the model's part, so that is the floor.
        floor = 2 * horizon * problem.input_rounding(magnitude(values))
        bound = ahead * solver.span + 2 * horizon * solver.noise + floor
        if is_enough(bound, tolerance, floor):
            break
        base = values
        solver = solver_for(problem.shifted(values), None, policy)
    return BoundedValues(values, policy, bound)


def _initial_values(
    problem: BellmanSystem, runner: MethodRunner, tolerance: float, warm_start: WarmStart
) -> Floats | None:
    """A policy is a good start only together with its values."""
    if warm_start.values is None and warm_start.policy is not None:
        chain = problem.under(warm_start.policy)
        return solve_discounted(chain, runner.auxiliary(), tolerance, WarmStart()).values
    return warm_start.values
