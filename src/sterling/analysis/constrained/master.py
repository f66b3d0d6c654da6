"""The restricted master problem: the best way to mix the policies that have been found so far."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sterling.analysis.constrained.refinement import NoUpperBound, maximize, unsettled
from sterling.arrays import Floats
from sterling.solvers.solving import Unbounded
from sterling.solvers.weighted import Column

_RAY_BONUS = 1e-10
"""A ray's merits are overstated by this share, so that at the resulting prices it surely loses."""


class Program(NamedTuple):
    """Maximize `aim @ totals`, subject to `directions @ totals ≥ needed`."""

    aim: Floats
    directions: Floats
    needed: Floats

    def weights(self, prices: Floats) -> Floats:
        """The weight of each measure in the Lagrangian."""
        return self.aim + prices @ self.directions

    def slacks(self, column: Column) -> Floats:
        """By how much a column keeps within each limit, or what a step of a ray adds to that."""
        reached = self.directions @ column.totals
        slacks = reached if column.is_ray else reached - self.needed
        if not column.visits:
            return slacks
        return np.where(np.abs(slacks) <= np.abs(self.directions) @ column.errors, 0.0, slacks)

    def best_lagrangians(self, columns: Sequence[Column], prices: Floats) -> Floats:
        """The highest Lagrangian of any of the policies, for each row of prices."""
        totals = np.array([column.totals for column in columns if not column.is_ray])
        return (self.weights(prices) @ totals.T).max(axis=1) - prices @ self.needed

    def is_better(self, column: Column, others: Sequence[Column], prices: Sequence[Floats]) -> bool:
        """Whether a column beats all the others at any of these prices, by more than its errors."""
        if column.is_ray:
            return True
        rows = np.array(prices)
        leads = self.best_lagrangians([column], rows) - self.best_lagrangians(others, rows)
        return bool((leads > np.abs(self.weights(rows)) @ column.errors).any())


class Mix(NamedTuple):
    """The solution of a master problem."""

    shares: dict[Column, float]
    """The shares of the policies add up to 1. That of a ray is its number of steps."""
    value: float
    prices: Floats

    def errors(self, program: Program) -> dict[Column, float]:
        """By about how much the errors in each column's totals can change `value`."""
        weights = np.abs(program.weights(self.prices))
        return {one: share * float(weights @ one.errors) for one, share in self.shares.items()}


def best_mix(program: Program, columns: Sequence[Column]) -> Mix | None:
    """The best mix of the columns, or None if none keeps within the limits."""
    try:
        return _solved(program, columns, _RAY_BONUS)
    except Unbounded:  # The bonus alone may be the cause.
        return _solved(program, columns, 0.0)


def is_feasible(program: Program, columns: Sequence[Column]) -> bool:
    """Whether any mix of the columns keeps within the limits."""
    return best_mix(program._replace(aim=0 * program.aim), columns) is not None


def _solved(program: Program, columns: Sequence[Column], ray_bonus: float) -> Mix | None:
    is_policy = np.array([not column.is_ray for column in columns])
    values = np.array([program.aim @ column.totals for column in columns])
    slacks = np.array([program.slacks(column) for column in columns]).T
    gains = values + ray_bonus * np.abs(values) * ~is_policy
    slacks += ray_bonus * np.abs(slacks) * ~is_policy
    count = len(slacks)
    # The shares of the policies add up to 1, and each limit has a variable for its slack.
    identity = np.eye(count + 1)
    matrix = np.hstack([np.vstack([is_policy, -slacks]), identity[:, 1:]])
    try:
        best = maximize(np.append(gains, np.zeros(count)), matrix, identity[0])
    except NoUpperBound:
        if is_policy.all():
            raise unsettled() from None
        raise Unbounded(
            "A cycle improves the objective for ever, and the limits do not stop it, so the total "
            "is unbounded. Give a discount below 1, a horizon, or criterion='average'."
        ) from None
    if best is None:
        return None
    shares = best.x[: len(columns)]
    by_column = {columns[i]: float(shares[i]) for i in np.flatnonzero(shares).tolist()}
    return Mix(by_column, float(shares @ values), np.maximum(best.duals[1:], 0.0))
