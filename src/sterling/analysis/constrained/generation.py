"""Column generation (Dantzig and Wolfe 1960), whose columns are deterministic policies.

A mix of columns is a lower bound on the optimum, and the Lagrangian at any prices is an upper
bound. Each round is solved only as exactly as the gap between the two calls for. The constants are
ours, and change only how fast the gap closes.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from sterling.analysis.constrained.dual import DualSearch
from sterling.analysis.constrained.limits import Limit
from sterling.analysis.constrained.master import Mix, Program, best_mix, is_feasible
from sterling.analysis.constrained.pool import ColumnPool
from sterling.analysis.constrained.refinement import unsettled
from sterling.arrays import Floats
from sterling.errors import SterlingError
from sterling.solvers.weighted import Column, Subproblem
from sterling.text import plural

LIMIT_ROUNDING = 1e-9
"""A limit counts as met if it is missed by no more than this share of it."""

_WIDEST_GAP = 1e-2
"""As a share of the size of the totals. A wider gap does not make a round any rougher."""

_SOLVING_ERROR = 0.1
_COUNTING_ERROR = 1e-3
_TOLERATED_ERROR = 0.1
"""As shares of the gap. A column whose error passes the last of them is evaluated again."""

_NEAR_THE_END = 100
"""A round that may err by fewer tolerances than this is likely the last, and is solved in full."""

_MOST_IDLE_ROUNDS = 2
"""After so many rounds in a row that find nothing, the next is the last, and is solved in full."""

_LOOSEST = 1e3
"""A gap of so many tolerances is not put down to rounding."""

_MOST_ROUNDS = 5_000


class Optimum(NamedTuple):
    mix: Mix
    """Its columns are exact."""
    upper_bound: float
    prices: Floats


class ColumnGeneration:
    """The search for the best mix within some limits."""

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
        bounds = np.abs(self._needed[:, None] * self._directions).max(axis=0, initial=0)
        self.pool = ColumnPool(subproblem, bounds)
        self.rounds = 0

    def maximize(self, aim: Floats, tolerance: float) -> Optimum:
        """The best mix for the total of `aim @ measures`. It has one column if that will do."""
        program = self._program(aim, len(self._limits))
        optimum = self._maximize(program, tolerance, is_enough=lambda: False)
        assert optimum is not None
        for column in optimum.mix.shares:
            value = float(aim @ column.totals)
            is_as_good = value >= min(optimum.upper_bound - tolerance / 2, optimum.mix.value)
            if is_as_good and not column.is_ray and (program.slacks(column) >= 0).all():
                return optimum._replace(mix=Mix({column: 1.0}, value, optimum.mix.prices))
        return optimum

    def _program(self, aim: Floats, count: int) -> Program:
        """Within the first `count` limits. It shares their bounds, which `_meet` may relax."""
        return Program(aim, self._directions[:count], self._needed[:count])

    def _maximize(
        self, program: Program, tolerance: float, is_enough: Callable[[], bool]
    ) -> Optimum | None:
        """The optimum of a program, or None as soon as the columns are enough for the caller."""
        dual = DualSearch(program)
        self._try(dual, dual.prices, np.inf, tolerance)
        idle_rounds = 0
        while not is_enough():
            columns = self.pool.columns
            mix = best_mix(program, columns)
            if mix is None:
                raised = dual.raised(self.pool.sizes)
                if raised is None:
                    self._meet(program)
                else:
                    self._try(dual, raised, np.inf, tolerance)
                continue

            errors = mix.errors(program)
            error = sum(errors.values())
            proven_gap = max(dual.upper_bound - mix.value, 0.0) + error
            if proven_gap <= tolerance / 2 or idle_rounds > _MOST_IDLE_ROUNDS:
                if dual.ended_on_a_ray and proven_gap > _LOOSEST * tolerance:
                    raise _cancelling_cycle()
                if not self.pool.refine(mix.shares):
                    return Optimum(mix, dual.upper_bound, dual.prices)
                idle_rounds = min(idle_rounds, _MOST_IDLE_ROUNDS)
                continue

            gap = max(dual.estimate(columns) - mix.value + error, tolerance)
            too_rough = [column for column in errors if errors[column] > _TOLERATED_ERROR * gap]
            accuracy = _COUNTING_ERROR * min(gap / self._scale(program, mix.prices), _WIDEST_GAP)
            if self.pool.refine(too_rough, accuracy):
                continue

            self._report(None, f"round {self.rounds:,}, gap {proven_gap:.1e}")
            prices = mix.prices if idle_rounds else dual.next_prices(mix, columns)
            if idle_rounds == _MOST_IDLE_ROUNDS:
                gap = tolerance
            found = self._try(dual, prices, gap, tolerance)
            if found is not None and program.is_better(found, columns, [prices, mix.prices]):
                idle_rounds = 0
            else:
                idle_rounds += 1
        return None

    def _scale(self, program: Program, prices: Floats) -> float:
        """The size of the terms of the Lagrangian."""
        return float(np.abs(program.weights(prices)) @ self.pool.sizes) or 1.0

    def _try(self, dual: DualSearch, prices: Floats, gap: float, tolerance: float) -> Column | None:
        """Solve the Lagrangian as exactly as this gap calls for. Returns the policy, if new."""
        self.rounds += 1
        if self.rounds > _MOST_ROUNDS:
            raise SterlingError(
                f"The search under {plural(len(self._limits), 'limit')} did not end in "
                f"{_MOST_ROUNDS:,} rounds. Give fewer limits, or a larger tolerance."
            )
        scale = self._scale(dual.program, prices)
        gap = min(gap, _WIDEST_GAP * scale)
        error = _SOLVING_ERROR * gap
        accuracy = _COUNTING_ERROR * gap / scale
        if error < _NEAR_THE_END * tolerance:
            error, accuracy = min(error, tolerance / 8), 0.0
        weights = dual.program.weights(prices)
        response = self._subproblem.respond(weights, error, accuracy)
        dual.record(prices, response)
        if response.column.is_ray and not self.pool.columns:
            # Without weights no cycle gains, so the response is a policy that ends.
            self.pool.add(self._subproblem.respond(0 * weights, error, accuracy).column)
        return response.column if self.pool.add(response.column) else None

    def _meet(self, program: Program) -> None:
        """Find columns that meet a program's limits, by pursuing the last within the others."""
        if not len(program.needed) or is_feasible(program, self.pool.columns):
            raise unsettled()  # There is a mix, yet the master problem found none.
        last = len(program.needed) - 1
        direction = program.directions[last]
        limit = self._limits[last]
        # Other policies may have totals of any size, so they say nothing of what rounding is.
        rounding = LIMIT_ROUNDING * (abs(limit.bound) or float(np.abs(direction) @ self.pool.least))
        pursuit = self._program(direction, last)
        best = self._maximize(
            pursuit, rounding / 100, is_enough=lambda: is_feasible(program, self.pool.columns)
        )
        if best is None:
            return
        error = sum(best.mix.errors(pursuit).values())
        reached = limit.sign * best.mix.value
        if limit.slack(reached) < -rounding - error:
            is_proven = limit.slack(limit.sign * best.upper_bound) < 0
            raise _infeasible(self._limits[:last], limit, reached) if is_proven else unsettled()
        if best.mix.value - self._needed[last] > rounding + error:
            raise unsettled()  # This mix meets the limits, so the master problem was wrong.
        self._needed[last] = min(self._needed[last], best.mix.value) - max(rounding / 1_000, error)


def _infeasible(earlier: Sequence[Limit], limit: Limit, reached: float) -> SterlingError:
    within = f" with {' and '.join(map(str, earlier))}" if earlier else ""
    best = "most" if limit.sign > 0 else "least"
    return SterlingError(
        f"The limits are infeasible: no policy{within} has {limit}. The {best} that can be reached "
        f"is {reached + 0.0:.10g}."
    )


def _cancelling_cycle() -> SterlingError:
    return SterlingError(
        "The gains and losses on a cycle of this model cancel, so no bound can be proved for its "
        "totals. Give a discount below 1, or a horizon."
    )
