"""Iterative refinement of a linear program with HiGHS (Gleixner, Steffy and Wolter 2016).

The tolerances of HiGHS are absolute, and one row may hold a prohibitive 1e9 beside differences of
1e-9. So each answer is checked against the size of its own terms, and what it gets wrong is
magnified and solved again. The constants are ours, from random models with exact answers.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import OptimizeResult, linprog

from sterling.arrays import Floats

_ROUNDING = 1e-13
"""A residual counts as 0 if it is no more than this share of its terms."""

_MOST_ROUNDS = 12
_SCALING_PASSES = 3

_WIDEST_RANGE = 1e18
"""An entry that is so many times smaller than another in its row or column does not set a unit."""

_LARGEST = 1e9
"""A magnified cost or bound is cut off at this size."""

_TOLERANCES = 1e-10, 1e-7
"""Where HiGHS finds no optimum at one of these, it is given the next. The last is its default."""

_INFEASIBLE, _UNBOUNDED = 2, 3


class Vertex(NamedTuple):
    x: Floats
    duals: Floats
    """How fast the optimum grows with each entry of the right side."""


class NoUpperBound(Exception):
    """The program is unbounded."""


def maximize(gains: Floats, matrix: Floats, right: Floats) -> Vertex | None:
    """Maximize `gains @ x`, where x ≥ 0 and `matrix @ x = right`. It is None if no x does that."""
    row_units, column_units = _geometric_units(matrix)
    scaled = matrix / row_units[:, None] / column_units
    best = _refined(gains / column_units, scaled, right / row_units)
    return None if best is None else Vertex(best.x / column_units, best.duals / row_units)


def _refined(gains: Floats, matrix: Floats, right: Floats) -> Vertex | None:
    x, duals = np.zeros(len(gains)), np.zeros(len(right))
    sizes = np.abs(matrix)
    feasible = None
    for _ in range(_MOST_ROUNDS):
        residuals = _beyond_rounding(right - matrix @ x, sizes @ x)
        reduced = _beyond_rounding(gains - duals @ matrix, np.abs(duals) @ sizes)
        dual_errors = np.where(x > 0, np.abs(reduced), np.maximum(reduced, 0))
        if not residuals.any():
            feasible = Vertex(x, duals)
            if not dual_errors.any():
                return feasible

        primal_unit = _unit(residuals if residuals.any() else x)
        dual_unit = _unit(dual_errors if dual_errors.any() else reduced)
        result = _solved(reduced / dual_unit, matrix, residuals / primal_unit, -x / primal_unit)
        if result.status == _UNBOUNDED:
            raise NoUpperBound
        if not result.success:
            break
        x = np.maximum(x + primal_unit * result.x, 0)
        duals = duals - dual_unit * result.eqlin.marginals
    return feasible


def _solved(gains: Floats, matrix: Floats, right: Floats, lowest: Floats) -> OptimizeResult:
    for tolerance in _TOLERANCES:
        result = linprog(
            -np.maximum(gains, -_LARGEST),
            A_eq=matrix,
            b_eq=right,
            bounds=[(bound, None) for bound in np.maximum(lowest, -_LARGEST)],
            method="highs-ds",
            options={
                "presolve": False,
                "primal_feasibility_tolerance": tolerance,
                "dual_feasibility_tolerance": tolerance,
            },
        )
        if result.success:
            break
    return result


def _beyond_rounding(differences: Floats, terms: Floats) -> Floats:
    return np.where(np.abs(differences) > _ROUNDING * terms, differences, 0.0)


def _unit(entries: Floats) -> float:
    return float(_power_of_two(np.abs(entries).max()))


def _power_of_two(sizes: Floats) -> Floats:
    """One near each size, or 1 for 0. To divide by it rounds nothing."""
    return np.ldexp(1.0, np.frexp(sizes)[1])


def _geometric_units(matrix: Floats) -> tuple[Floats, Floats]:
    """A unit for each row and each column, in which its entries lie evenly around 1."""
    sizes = np.abs(matrix)
    columns = np.ones(sizes.shape[1])
    for _ in range(_SCALING_PASSES):
        rows = _middles(sizes / columns)
        columns = _middles(sizes.T / rows)
    return rows, columns


def _middles(sizes: Floats) -> Floats:
    """About the geometric mean of each row's largest entry and its smallest above 0."""
    largest = sizes.max(axis=1)
    smallest = np.where(sizes > 0, sizes, largest[:, None]).min(axis=1)
    return _power_of_two(np.sqrt(largest) * np.sqrt(np.maximum(smallest, largest / _WIDEST_RANGE)))
