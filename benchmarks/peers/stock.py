"""Perishable stock, as `sterling.problems.perishable` has it by default, by two other means."""

import numpy as np
from scipy import sparse, stats

from benchmarks.timing import best_of, stopwatch

LEVELS = 11
DISCOUNT = 0.99
TOLERANCE = 1e-6


def factored(life):
    """Value iteration that is factored by hand, for this one model."""
    seconds, cost = best_of(lambda: _factored_cost(life), least=1)
    return {"seconds": seconds, "cost": cost}


def _selling(life):
    """For each stock on the shelf, a day's mean cost, and the distribution of what is kept."""
    at_most = stats.gamma(4).cdf(np.arange(100) + 0.5)
    stock = np.indices((LEVELS,) * life).reshape(life, -1)
    size = stock.shape[1]
    this_age_or_older = stock[::-1].cumsum(axis=0)[::-1]
    cost = np.zeros(size)
    kept = sparse.csr_array((size, LEVELS ** (life - 1)))
    for demand, chance in enumerate(np.diff(at_most, prepend=0, append=1)):
        left = np.clip(this_age_or_older - demand, 0, stock)
        short = np.maximum(demand - this_age_or_older[0], 0)
        cost += chance * (5 * short + 7 * left[-1] + left[:-1].sum(axis=0))
        column = np.ravel_multi_index(left[:-1], (LEVELS,) * (life - 1))
        kept += sparse.csr_array((np.full(size, chance), column, np.arange(size + 1)), kept.shape)
    return cost, kept


def _factored_cost(life):
    """The order and the delivery only shift the next state, so one matrix serves them all."""
    cost, kept = _selling(life)
    ordering = 3 * np.arange(LEVELS)
    horizon = DISCOUNT / (1 - DISCOUNT)
    values = np.zeros((LEVELS, len(cost)))
    while True:
        ahead = values.reshape(LEVELS, LEVELS, -1)
        by_delivery = (DISCOUNT * (kept @ ahead[:, due].T) + ordering for due in range(LEVELS))
        improved = np.stack([cost + q.min(axis=1) for q in by_delivery])
        change = improved - values
        low, high = change.min(), change.max()
        values = improved
        if horizon * (high - low) < 2 * TOLERANCE:
            return values[0, 0] + horizon * (low + high) / 2


def mdpax(life, sweeps):
    """Its value iteration, for at most so many sweeps, after two that compile it."""
    import jax

    jax.config.update("jax_enable_x64", True)  # Or the problem is made in single precision.
    from mdpax.problems.perishable_inventory.de_moor_single_product import (
        DeMoorSingleProductPerishable,
    )
    from mdpax.solvers.value_iteration import ValueIteration

    problem = DeMoorSingleProductPerishable(max_useful_life=life, lead_time=2, issue_policy="fifo")
    solver = ValueIteration(problem=problem, gamma=DISCOUNT, epsilon=2 * TOLERANCE, verbose=0)
    initial = solver.values
    solver.values = solver._iteration_step()[0]
    solver.values = solver._iteration_step()[0].at[:].set(initial)
    with stopwatch() as watch:
        for done in range(1, sweeps + 1):  # noqa: B007
            solver.values, span = solver._iteration_step()
            if span < solver.conv_threshold:
                break
        solver.values.block_until_ready()
    return {"seconds": watch.seconds, "sweeps": done}
