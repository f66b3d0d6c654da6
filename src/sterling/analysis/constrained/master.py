"""The restricted master problem: the best way to mix the policies that have been found so far."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import linprog

from sterling.arrays import Floats
from sterling.errors import SterlingError
from sterling.solvers.solving import Unbounded
from sterling.solvers.weighted import Column

_RAY_BONUS = 1e-10
"""A ray's merits are overstated by this share, so that at the resulting prices it surely loses."""

_TYPICAL_ENTRY = 100.0
_LARGEST_ENTRY = 1e8
"""HiGHS has absolute tolerances, so each row is scaled to entries of these sizes. They are ours."""

_FINEST_UNIT = 1e-5
"""As a share of the size of a row's totals, so that their rounding stays within the tolerance."""

_TOLERANCES = 1e-10, 1e-9, 1e-7
"""Where HiGHS cannot meet one of these, it is given the next. The last is its default."""

_INFEASIBLE, _UNBOUNDED = 2, 3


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
    except SterlingError:  # The bonus alone may be the cause.
        return _solved(program, columns, 0.0)


def is_feasible(program: Program, columns: Sequence[Column]) -> bool:
    """Whether any mix of the columns keeps within the limits."""
    try:
        return best_mix(program, columns) is not None
    except Unbounded:
        return True


def _solved(program: Program, columns: Sequence[Column], ray_bonus: float) -> Mix | None:
    is_policy = np.array([not column.is_ray for column in columns])
    values = np.array([program.aim @ column.totals for column in columns])
    slacks = np.array([program.slacks(column) for column in columns]).T
    middle = np.median(values[is_policy])
    gains = np.where(is_policy, values - middle, values + ray_bonus * np.abs(values))
    slacks += ray_bonus * np.abs(slacks) * ~is_policy
    sizes = np.median([np.abs(column.totals) for column in columns], axis=0)
    gain_unit = _unit(gains, np.abs(program.aim) @ sizes)
    slack_units = np.array(list(map(_unit, slacks, np.abs(program.directions) @ sizes)))
    for tolerance in _TOLERANCES:
        result = linprog(
            -gains / gain_unit,
            A_ub=-slacks / slack_units[:, None],
            b_ub=np.zeros(len(slacks)),
            A_eq=[is_policy.astype(float)],
            b_eq=[1.0],
            method="highs-ds",
            options={
                "presolve": False,
                "primal_feasibility_tolerance": tolerance,
                "dual_feasibility_tolerance": tolerance,
            },
        )
        if result.success or result.status in (_INFEASIBLE, _UNBOUNDED):
            break
    if result.status == _INFEASIBLE:
        return None
    if result.status == _UNBOUNDED:
        raise Unbounded(
            "A cycle improves the objective for ever, and the limits do not stop it, so the total "
            "is unbounded. Give a discount below 1, a horizon, or criterion='average'."
        )
    if not result.success:
        raise SterlingError(f"HiGHS could not mix the policies: {result.message}")
    shares = {columns[i]: float(result.x[i]) for i in np.flatnonzero(result.x > 0).tolist()}
    prices = np.maximum(-result.ineqlin.marginals, 0.0) * gain_unit / slack_units
    value = middle + np.maximum(result.x, 0) @ np.where(is_policy, gains, values)
    return Mix(shares, float(value), prices)


def _unit(row: Floats, size: float) -> float:
    """It shrinks as the columns gather near the optimum, so that HiGHS can tell them apart."""
    sizes = np.abs(row[row != 0])
    if not len(sizes):
        return 1.0
    least = max(_FINEST_UNIT * size, sizes.max() / _LARGEST_ENTRY)
    return float(max(np.median(sizes) / _TYPICAL_ENTRY, least))
