"""The undiscounted sum of rewards, by reduction to a stochastic shortest path problem."""

import numpy as np

from sterling.solvers.criteria.by_components import solve_by_components
from sterling.solvers.criteria.qualitative import solve_qualitatively
from sterling.solvers.criteria.reached_states import solve_reached_states
from sterling.solvers.criteria.reduction import CycleError as CycleError, Reduction
from sterling.solvers.criteria.remaining_steps import bound_by_remaining_steps
from sterling.solvers.method_runner import BoundedValues, MethodRunner, WarmStart
from sterling.solvers.problem import BellmanSystem, magnitude
from sterling.solvers.topological.walk import ROUNDING_FLOOR


def solve_total(
    problem: BellmanSystem, runner: MethodRunner, tolerance: float, warm_start: WarmStart
) -> BoundedValues:
    """Staying for ever where every reward is 0 counts as ending.

    A state from which no policy surely ends is worth -inf.
    """
    final = np.zeros(problem.size + 1)
    if runner.is_automatic and warm_start.is_empty:
        found = solve_qualitatively(problem, np.zeros(problem.size, bool), final, runner)
        if found is not None:
            return found
    reduction = Reduction.of_total(problem, problem.every_pair(), final, runner)
    return solve_reduced(reduction, runner, tolerance, warm_start)


def solve_reduced(
    reduction: Reduction, runner: MethodRunner, tolerance: float, warm_start: WarmStart
) -> BoundedValues:
    """The automatic method goes by components. Any other runs on all the states at once."""
    if runner.is_automatic:
        result = solve_by_components(reduction, runner, tolerance, warm_start)
    else:
        result = reduction.solve_quotient(solve_shortest_path, runner, tolerance, warm_start)
    return reduction.completed(result)


def solve_shortest_path(
    problem: BellmanSystem, runner: MethodRunner, tolerance: float, warm_start: WarmStart
) -> BoundedValues:
    """Solve a problem in which every state can surely end, and every cycle loses."""
    reached = solve_reached_states(solve_shortest_path, problem, runner, tolerance)
    if reached is not None:
        return reached
    by_method = None
    if not runner.is_automatic:
        by_method = bound_by_remaining_steps(problem, runner, tolerance, warm_start)
        if by_method.bound <= tolerance:
            return by_method
    reduction = Reduction.of_shortest_path(problem, problem.every_pair())
    if by_method is None:
        return solve_by_components(reduction, runner, tolerance, warm_start)

    finishing = runner.auxiliary()
    result = solve_by_components(reduction, finishing, tolerance, WarmStart())
    near_enough = 2 * max(result.bound, ROUNDING_FLOOR * magnitude(result.values))
    if result.bound > tolerance and by_method.bound <= near_enough:
        return by_method
    runner.handed_over = True
    runner.record(finishing.residuals[-1])
    return result
