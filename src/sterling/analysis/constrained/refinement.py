"""Iterative refinement of a linear program with HiGHS (Gleixner, Steffy and Wolter 2016).

The tolerances of HiGHS are absolute, and one row may hold a prohibitive 1e9 beside differences of
1e-9. So each answer is checked against the size of its own terms, and what it gets wrong is
magnified and solved again. The constants are ours, from random models with exact answers.
"""

from enum import Enum, auto
from itertools import product
from typing import Literal, NamedTuple

import numpy as np
from scipy.optimize import OptimizeResult, linprog

from sterling.arrays import Floats
from sterling.errors import SterlingError
from sterling.solvers.weighted.subproblem import typical_sizes

_ROUNDING = 1e-13
"""A residual counts as 0 if it is no more than this share of its terms."""

_MOST_ROUNDS = 12
_SCALING_PASSES = 3

_MOST_ITERATIONS = 10_000
"""The interior-point method may never reach its tolerance."""

_WIDEST_RANGE = 1e18
"""An entry that is so many times smaller than another in its row or column does not set a unit."""

_LARGEST = 1e9
"""A magnified cost or bound is cut off at this size."""

_TOLERANCES = 1e-10, 1e-7
"""Where HiGHS finds no optimum at one of these, it is given the next. The last is its default."""

_INFEASIBLE, _UNBOUNDED = 2, 3


class _Solver(NamedTuple):
    method: Literal["highs-ds", "highs-ipm"]
    presolve: bool


_SOLVERS = _Solver("highs-ds", False), _Solver("highs-ds", True), _Solver("highs-ipm", False)
"""Where one of these finds no optimum, the next is tried, and then each in other units."""


class Vertex(NamedTuple):
    x: Floats
    duals: Floats
    """How fast the optimum grows with each entry of the right side."""


class NoUpperBound(Exception):
    """The program is unbounded."""


class _Verdict(Enum):
    INFEASIBLE = auto()
    """HiGHS said so at once. From the first solver, that ends the search."""
    NEARLY_FEASIBLE = auto()
    """HiGHS gave an answer, and then called its correction infeasible."""
    UNBOUNDED = auto()
    FAILED = auto()


def unsettled() -> SterlingError:
    """The error for a program that HiGHS fails on, or gives an impossible verdict on."""
    return SterlingError(
        "Rounding hides the best way to keep within the limits, and whether there is one. Amounts "
        "of very different sizes are the usual cause. Forbid an action with model.restrict instead "
        "of a prohibitive amount, or make that amount smaller."
    )


def maximize(gains: Floats, matrix: Floats, right: Floats) -> Vertex | None:
    """Maximize `gains @ x`, where x ≥ 0 and `matrix @ x = right`.

    It is None if HiGHS says that no x does that. Unlike an optimum, that verdict is not checked.
    """
    verdicts: set[_Verdict] = set()
    for units, solver in product([_geometric_units, _typical_units], _SOLVERS):
        row_units, column_units = units(matrix)
        scaled = matrix / row_units[:, None] / column_units
        found = _refined(gains / column_units, scaled, right / row_units, solver)
        if isinstance(found, Vertex):
            return Vertex(found.x / column_units, found.duals / row_units)
        if found is _Verdict.INFEASIBLE and not verdicts:
            return None
        verdicts.add(found)
    if verdicts & {_Verdict.INFEASIBLE, _Verdict.NEARLY_FEASIBLE}:
        return None
    if _Verdict.UNBOUNDED in verdicts:
        raise NoUpperBound
    raise unsettled()


def _refined(gains: Floats, matrix: Floats, right: Floats, solver: _Solver) -> Vertex | _Verdict:
    """An optimum that has passed the checks, or why there is none."""
    x, duals = np.zeros(len(gains)), np.zeros(len(right))
    sizes = np.abs(matrix)
    dual_unit = _unit(gains)
    was_feasible = False
    for corrections in range(_MOST_ROUNDS):
        clipped = np.maximum(x, 0)
        is_feasible = not _beyond_rounding(right - matrix @ clipped, sizes @ clipped).any()
        if is_feasible:
            x, was_feasible = clipped, True
        residuals = _beyond_rounding(right - matrix @ x, sizes @ np.abs(x))
        reduced = _beyond_rounding(gains - duals @ matrix, np.abs(duals) @ sizes)
        dual_errors = np.where(x > 0, np.abs(reduced), np.maximum(reduced, 0))
        if dual_errors.any():
            dual_unit = _unit(dual_errors)
        elif is_feasible:
            return Vertex(x, duals)

        primal_unit = _unit(x if is_feasible else np.append(residuals, clipped - x))
        result = _solved(
            reduced / dual_unit, matrix, residuals / primal_unit, -x / primal_unit, solver
        )
        if result.status == _UNBOUNDED:
            return _Verdict.UNBOUNDED
        if result.status == _INFEASIBLE and not was_feasible:
            return _Verdict.NEARLY_FEASIBLE if corrections else _Verdict.INFEASIBLE
        if not result.success:
            break
        x = x + primal_unit * result.x
        duals = duals - dual_unit * result.eqlin.marginals
    return _Verdict.FAILED


def _solved(
    gains: Floats, matrix: Floats, right: Floats, lowest: Floats, solver: _Solver
) -> OptimizeResult:
    for tolerance in _TOLERANCES:
        result = linprog(
            -np.maximum(gains, -_LARGEST),
            A_eq=matrix,
            b_eq=right,
            bounds=[(bound, None) for bound in np.maximum(lowest, -_LARGEST)],
            method=solver.method,
            options={
                "presolve": solver.presolve,
                "maxiter": _MOST_ITERATIONS,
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
    columns: Floats = np.ones(sizes.shape[1])
    for _ in range(_SCALING_PASSES):
        rows = _middles(sizes / columns)
        columns = _middles(sizes.T / rows)
    return rows, columns


def _typical_units(matrix: Floats) -> tuple[Floats, Floats]:
    """Units in which a row's ordinary entries are near 1, and a column's largest is too."""
    rows = _power_of_two(typical_sizes(matrix))
    return rows, _power_of_two(np.abs(matrix / rows[:, None]).max(axis=0))


def _middles(sizes: Floats) -> Floats:
    """About the geometric mean of each row's largest entry and its smallest above 0."""
    largest = sizes.max(axis=1)
    smallest = np.where(sizes > 0, sizes, largest[:, None]).min(axis=1)
    return _power_of_two(np.sqrt(largest) * np.sqrt(np.maximum(smallest, largest / _WIDEST_RANGE)))
