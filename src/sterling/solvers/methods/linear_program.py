"""The linear program (Puterman 1994, section 6.9), solved by HiGHS's interior-point method."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from sterling.solvers.linear_systems import system_matrix
from sterling.solvers.problem import NO_PAIR
from sterling.solvers.solver_state import SolverState
from sterling.waiting import interruptibly


def linear_program(solver: SolverState) -> Iterator[None]:
    """Minimize Σ v(s), subject to v(s) ≥ r(s, a) + γ Σ p(s′ | s, a) v(s′) for every pair.

    HiGHS is accurate to about seven digits, so it is asked again for what the values still lack.
    """
    from scipy.optimize import linprog

    matrix = system_matrix(solver.problem)
    limits = np.where((solver.policy == NO_PAIR)[:, None], 0.0, [-np.inf, np.inf])
    for _ in range(8):
        unit = solver.residual
        advantages = np.maximum(solver.problem.shifted(solver.values).reward / unit, -1e12)
        call = partial(
            linprog, np.ones(len(limits)), -matrix, -advantages, bounds=limits, method="highs-ipm"
        )
        result = interruptibly(call, len(limits))
        if not result.success:
            return
        solver.values = solver.values + unit * np.append(result.x, 0.0)
        yield
