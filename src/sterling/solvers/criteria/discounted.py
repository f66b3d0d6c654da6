"""The discounted sum of rewards."""

import numpy as np

from sterling.arrays import Floats
from sterling.solvers.criteria.reached_states import from_starts
from sterling.solvers.method_runner import BoundedValues, MethodRunner, WarmStart, is_enough, room
from sterling.solvers.problem import NO_PAIR, Problem, magnitude
from sterling.solvers.solver_state import SolverState


def discounted(
    problem: Problem, runner: MethodRunner, tolerance: float, warm_start: WarmStart
) -> BoundedValues:
    """With d = T v − v, v* and the greedy policy's value lie in T v + γ/(1 − γ) [min d, max d].

    That is MacQueen's bound. Where rounding hides d, the values found so far are taken out of the
    rewards, and what they lack is solved for on its own, much smaller, scale.
    """
    if answer := from_starts(discounted, problem, runner, tolerance):
        return answer
    horizon = 1 / (1 - problem.discount)
    ahead = problem.discount * horizon
    solver, base, floor = (
        SolverState(
            problem, _warm_values(problem, runner, tolerance, warm_start), warm_start.policy
        ),
        None,
        0.0,
    )
    for _ in range(5):
        runner.settle(solver, room(tolerance, floor) / max(ahead, 1e-300))
        found, policy = solver.in_first_order(solver.improved), solver.greedy()
        if not problem.traits.ends:  # With an end, the interval holds T v itself.
            found[:-1] += np.where(policy == NO_PAIR, 0, ahead * (solver.low + solver.high) / 2)
        values = found if base is None else base + found
        floor = 2 * horizon * problem.input_rounding(magnitude(values))
        bound = ahead * solver.span + 2 * horizon * solver.noise + floor
        if is_enough(bound, tolerance, floor):
            break
        base, solver = values, SolverState(problem.shifted(values), None, policy)
    return BoundedValues(values, policy, bound)


def _warm_values(
    problem: Problem, runner: MethodRunner, tolerance: float, warm_start: WarmStart
) -> Floats | None:
    """A policy is a good start only together with its values."""
    if warm_start.values is None and warm_start.policy is not None:
        return discounted(
            problem.under(warm_start.policy), runner.aside(), tolerance, WarmStart()
        ).values
    return warm_start.values
