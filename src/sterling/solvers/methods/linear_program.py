"""The linear program (Puterman 1994, section 6.9), solved by HiGHS's interior-point method."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from sterling.solvers.linear_systems import system_matrix
from sterling.solvers.problem import NO_PAIR
from sterling.solvers.solver_state import SolverState
from sterling.waiting import interruptibly

_MOST_REFINEMENTS = 8
"""HiGHS is accurate to about seven digits, so it is asked again for the error that is left."""

_LOWEST_ADVANTAGE = -1e12
"""In units of the residual. A pair so bad never binds, and a worse one spoils the scaling."""


def linear_program(solver: SolverState) -> Iterator[None]:
    """Minimize Σ v(s), subject to v(s) ≥ r(s, a) + γ Σ p(s′ | s, a) v(s′) for every pair."""
    from scipy.optimize import linprog

    problem = solver.problem
    matrix = system_matrix(problem)
    has_no_action = solver.policy == NO_PAIR
    bounds = np.where(has_no_action[:, None], 0.0, [-np.inf, np.inf])
    weights = np.ones(problem.size)
    for _ in range(_MOST_REFINEMENTS):
        unit = solver.residual
        advantages = np.maximum(problem.shifted(solver.values).reward / unit, _LOWEST_ADVANTAGE)
        call = partial(linprog, weights, -matrix, -advantages, bounds=bounds, method="highs-ipm")
        result = interruptibly(call, problem.size)
        if not result.success:
            return
        solver.values = solver.values + unit * np.append(result.x, 0.0)
        yield
