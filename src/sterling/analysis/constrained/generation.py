"""Column generation (Dantzig and Wolfe 1960), whose columns are deterministic policies.

A mix of columns is a lower bound on the optimum, and the Lagrangian at any prices is an upper
bound. Each round is solved only as exactly as the gap between the two calls for. The constants are
ours, and change only how fast the gap closes.
"""

import hashlib
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from sterling.analysis.constrained.dual import DualSearch
from sterling.analysis.constrained.limits import Limit
from sterling.analysis.constrained.master import Mix, Program, best_mix
from sterling.arrays import Floats
from sterling.errors import SterlingError
from sterling.solvers.solving import Unbounded
from sterling.solvers.weighted import Column, Subproblem
from sterling.text import plural

LIMIT_ROUNDING = 1e-9
"""A limit counts as met if it is missed by no more than this share of the measure's size."""

_ROUGHEST = 1e-3
"""The error of the first round, and the largest of any, as a share of the size of the totals."""

_SOLVING_ERROR = 0.1
_COUNTING_ERROR = 1e-2
_TOLERATED_ERROR = 0.1
"""As shares of the gap. A column whose error passes the last of them is evaluated again."""

_NEAR_THE_END = 100
"""A round that may err by fewer tolerances than this is likely the last, and is solved in full."""

_NEGLIGIBLE = 1e-14
"""A total that is this share of one step's amount says nothing of a measure's size."""

_MOST_IDLE_ROUNDS = 2
"""After so many rounds in a row that find nothing, the next is the last, and is solved in full."""

_LOOSEST = 1e3
"""A gap of so many tolerances is not put down to rounding."""

_MOST_ROUNDS = 5_000


class Optimum(NamedTuple):
    mix: Mix
    """The visits of its columns are counted."""
    upper_bound: float
    prices: Floats


class ColumnGeneration:
    """The columns that have been found for a subproblem and some limits."""

    def __init__(
        self,
        subproblem: Subproblem,
        limits: Sequence[Limit],
        report: Callable[[float | None, str], None],
    ) -> None:
        self._subproblem = subproblem
        self._limits = limits
        self._report = report
        places = [subproblem.measures.index(limit.measure) for limit in limits]
        signs = np.array([limit.sign for limit in limits])
        self._directions = signs[:, None] * np.eye(len(subproblem.measures))[places]
        self._needed = signs * [limit.bound for limit in limits]
        self._columns: dict[bytes, Column] = {}
        self._typical = subproblem.typical_amounts()
        self.rounds = 0

    @property
    def sizes(self) -> Floats:
        """How large each measure's totals are, for turning shares into amounts."""
        totals = [np.abs(column.totals) for column in self._columns.values() if not column.is_ray]
        if not totals:
            return self._typical
        bounds = (np.abs(self._needed)[:, None] * np.abs(self._directions)).max(axis=0, initial=0)
        sizes = np.maximum(np.median(totals, axis=0), bounds)
        return np.where(sizes > _NEGLIGIBLE * self._typical, sizes, self._typical)

    def maximize(self, aim: Floats, tolerance: float) -> Optimum:
        """The best mix within all the limits, for the total of `aim @ measures`."""
        optimum = self._maximize(aim, len(self._limits), tolerance, lambda: False)
        assert optimum is not None
        return optimum._replace(mix=self._simplest(aim, optimum, tolerance))

    def _simplest(self, aim: Floats, optimum: Optimum, tolerance: float) -> Mix:
        """One column of the mix alone, if that is as good. Nobody wants to randomize in vain."""
        program = self._program(aim, len(self._limits))
        for column in optimum.mix.shares:
            value = float(aim @ column.totals)
            is_good = value >= min(optimum.upper_bound - tolerance / 2, optimum.mix.value)
            if is_good and not column.is_ray and (program.slacks(column) >= 0).all():
                return optimum.mix._replace(shares={column: 1.0}, value=value)
        return optimum.mix

    def _program(self, aim: Floats, count: int) -> Program:
        return Program(aim, self._directions[:count], self._needed[:count])

    def _is_feasible(self, program: Program) -> bool:
        try:
            return best_mix(program, list(self._columns.values())) is not None
        except Unbounded:
            return True

    def _maximize(
        self, aim: Floats, count: int, tolerance: float, is_enough: Callable[[], bool]
    ) -> Optimum | None:
        """Within the first `count` limits. It returns None as soon as the columns are enough."""
        program = self._program(aim, count)
        dual = DualSearch(count)
        column = self._try_prices(program, dual, dual.prices, np.inf, tolerance)
        idle_rounds = 0
        while not is_enough():
            columns = list(self._columns.values())
            mix = best_mix(program, columns)
            if mix is None:
                raised = dual.raised(program, self.sizes)
                if raised is None:
                    self._meet(aim, count)
                else:
                    self._try_prices(program, dual, raised, np.inf, tolerance)
                continue

            errors = mix.errors(program)
            error = sum(errors.values())
            proven = max(dual.upper_bound - mix.value, 0.0) + error
            if proven <= tolerance / 2 or idle_rounds > _MOST_IDLE_ROUNDS:
                if column.is_ray and proven > _LOOSEST * tolerance:
                    raise SterlingError(
                        "The gains and losses on a cycle of this model cancel, so no bound can be "
                        "proved for its totals. Give a discount below 1, or a horizon."
                    )
                if not self._evaluate_again(list(mix.shares), 0.0):
                    return Optimum(mix, dual.upper_bound, dual.prices)
                idle_rounds = min(idle_rounds, _MOST_IDLE_ROUNDS)
                continue
            gap = max(dual.estimate(program, columns) - mix.value + error, tolerance)
            rough = [column for column in errors if errors[column] > _TOLERATED_ERROR * gap]
            if self._evaluate_again(rough, self._accuracy(program, mix.prices, gap)):
                continue

            self._report(None, f"round {self.rounds:,}, gap {proven:.1e}")
            prices = dual.next_prices(program, mix, columns)
            if idle_rounds:
                prices = mix.prices
            if idle_rounds >= _MOST_IDLE_ROUNDS:  # Rough solutions may have missed something.
                gap = tolerance
            column = self._try_prices(program, dual, prices, gap, tolerance)
            # A new policy is of use if it beats the others at these prices, or at the master's.
            both = np.array([prices, mix.prices])
            gains = [program.lagrangian(column, one) for one in both]
            gains -= program.best_lagrangians(columns, both)
            noise = np.abs(program.weights(prices)) @ column.errors
            is_new = len(self._columns) > len(columns)
            idle_rounds = (
                0 if is_new and (column.is_ray or gains.max() > noise) else idle_rounds + 1
            )
        return None

    def _scale(self, program: Program, prices: Floats) -> float:
        """The size of the terms of the Lagrangian."""
        return float(np.abs(program.weights(prices)) @ self.sizes) or 1.0

    def _accuracy(self, program: Program, prices: Floats, gap: float) -> float:
        """How exactly to find a column's totals, as a share of their size."""
        return _COUNTING_ERROR * min(gap / self._scale(program, prices), _ROUGHEST / _SOLVING_ERROR)

    def _try_prices(
        self, program: Program, dual: DualSearch, prices: Floats, gap: float, tolerance: float
    ) -> Column:
        """Solve the Lagrangian as exactly as this gap calls for, and keep the policy."""
        self.rounds += 1
        if self.rounds > _MOST_ROUNDS:
            raise SterlingError(
                f"The search under {plural(len(self._limits), 'limit')} did not end in "
                f"{_MOST_ROUNDS:,} rounds. Give fewer limits, or a larger tolerance."
            )
        error = min(_SOLVING_ERROR * gap, _ROUGHEST * self._scale(program, prices))
        if error < _NEAR_THE_END * tolerance:
            error = min(error, tolerance / 8)
        accuracy = self._accuracy(program, prices, gap)
        weights = program.weights(prices)
        response = self._subproblem.respond(weights, error, accuracy)
        dual.record(program, prices, response)
        if response.column.is_ray and not self._columns:
            # Without weights no cycle gains, so the response is a policy that ends.
            self._keep(self._subproblem.respond(0 * weights, error, accuracy).column)
        self._keep(response.column)
        return response.column

    def _keep(self, column: Column) -> None:
        """Add a column, or put it in the place of a rougher one with the same policy."""
        key = hashlib.sha1(column.policy, usedforsecurity=False).digest()
        known = self._columns.get(key)
        if known is None or (not known.visits and (column.errors <= known.errors * 2).all()):
            self._columns[key] = column

    def _evaluate_again(self, columns: Sequence[Column], accuracy: float) -> bool:
        """Evaluate those of the columns that are not exact yet, and say whether there were any."""
        rough = [column for column in columns if not column.visits]
        for key, column in list(self._columns.items()):
            if column in rough:
                finer = self._subproblem.evaluate(column.policy, accuracy)
                if not finer.visits and (finer.errors > column.errors / 2).any():
                    finer = self._subproblem.evaluate(column.policy)
                self._columns[key] = finer
        return bool(rough)

    def _meet(self, aim: Floats, count: int) -> None:
        """Find columns that can meet the first `count` limits, or say how near any policy comes."""
        last = count - 1
        direction = self._directions[last]
        rounding = LIMIT_ROUNDING * float(np.abs(direction) @ self.sizes)
        program = self._program(aim, count)
        best = self._maximize(direction, last, rounding / 100, lambda: self._is_feasible(program))
        if best is None:
            return
        limit = self._limits[last]
        reached = limit.sign * best.mix.value
        if limit.slack(reached) < -rounding:
            raise _infeasible(self._limits[:last], limit, reached)
        self._needed[last] = min(self._needed[last], best.mix.value) - rounding / 1_000


def _infeasible(earlier: Sequence[Limit], limit: Limit, reached: float) -> SterlingError:
    within = f" with {' and '.join(map(str, earlier))}" if earlier else ""
    best = "most" if limit.sign > 0 else "least"
    return SterlingError(
        f"The limits are infeasible: no policy{within} has {limit}. The {best} that can be reached "
        f"is {reached + 0.0:.10g}."
    )
