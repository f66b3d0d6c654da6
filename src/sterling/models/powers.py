"""A Markov chain's distribution after some steps, however many. The constants are ours."""

import math
from collections.abc import Callable

import numpy as np
from scipy import sparse

from sterling.arrays import Floats
from sterling.errors import SterlingError
from sterling.progress import progress

_MOST_DENSE_STATES = 4_000
_DENSE_SPEEDUP = 30
"""A product of dense matrices does about so many multiplications while a sparse one does one."""

_COST_OF_A_TURN = 5_000
"""One turn of a loop in Python takes about as long as so many multiplications."""

_MOST_WORK = 1e11
_WORK_TO_SETTLE = 3e9
"""In multiplications: a few minutes' worth, and a few seconds'."""

_SETTLED = 1e-12


def distribution_after(
    P: sparse.csr_array, start: Floats, steps: int, limit: Callable[[], Floats]
) -> Floats:
    """start Pⁿ, where each row of P sums to 1. `limit` gives the long-run shares."""
    size = len(start)
    per_step = P.nnz + size + _COST_OF_A_TURN
    squaring = math.log2(steps + 1) * (size**3 / _DENSE_SPEEDUP + _COST_OF_A_TURN)
    if size <= _MOST_DENSE_STATES and squaring < steps * per_step:
        return _by_squaring(P.toarray(), start, steps)
    if steps * per_step <= _MOST_WORK:
        return _step_by_step(P, start, steps)

    # The distance from a stationary distribution never grows, so one that is small stays so.
    tried = int(_WORK_TO_SETTLE / per_step)
    present = _step_by_step(P, start, tried)
    if np.abs(present - limit()).sum() <= _SETTLED:
        return present
    raise SterlingError(
        f"This chain has not settled after {tried:,} steps, and with {size:,} states it can be "
        f"followed for at most {int(_MOST_WORK / per_step):,}. Give fewer, or use long_run()."
    )


def _by_squaring(power: Floats, present: Floats, steps: int) -> Floats:
    while steps:
        if steps % 2:
            present = present @ power
        steps //= 2
        if steps:
            power = power @ power
            power /= power.sum(axis=1, keepdims=True)  # A sum's rounding would double each time.
    return present


def _step_by_step(P: sparse.csr_array, present: Floats, steps: int) -> Floats:
    arrivals = P.T.tocsr()
    with progress("Following") as report:
        for step in range(steps):
            present = arrivals @ present
            report(step / steps, f"step {step:,}")
    return present / present.sum()
