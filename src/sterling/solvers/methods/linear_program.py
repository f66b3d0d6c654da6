"""The linear program (Puterman 1994, section 6.9), solved by HiGHS's interior-point method."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from sterling.solvers.linear import system_matrix
from sterling.solvers.problem import NO_PAIR
from sterling.solvers.solver_state import SolverState
from sterling.waiting import interruptibly


def linear_program(work: SolverState) -> Iterator[None]:
    """Minimize Σ v(s), subject to v(s) ≥ r(s, a) + γ Σ p(s′ | s, a) v(s′) for every pair.

    HiGHS is accurate to about seven digits, so it is asked again for what the values still lack.
    """
    from scipy.optimize import linprog

    matrix = system_matrix(work.problem)
    limits = np.where((work.policy == NO_PAIR)[:, None], 0.0, [-np.inf, np.inf])
    for _ in range(8):
        unit = work.residual
        advantages = np.maximum(work.problem.shifted(work.values).reward / unit, -1e12)
        call = partial(
            linprog, np.ones(len(limits)), -matrix, -advantages, bounds=limits, method="highs-ipm"
        )
        result = interruptibly(call, len(limits))
        if not result.success:
            return
        work.values = work.values + unit * np.append(result.x, 0.0)
        yield
