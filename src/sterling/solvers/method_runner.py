"""Running a method until its values are good enough."""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from sterling.arrays import Floats, Integers
from sterling.solvers.methods import Method
from sterling.solvers.methods.adaptive import auto
from sterling.solvers.solver_state import SolverState

MOST_ITERATIONS = 500_000
"""A method hands over to `auto` after so many, or once its pace shows that it would need more."""

_FIRST_PACE = 1_024
"""The pace is measured over so many iterations at first, and then over twice as many each time."""


class WarmStart(NamedTuple):
    """Where to start from."""

    values: Floats | None = None
    policy: Integers | None = None


class BoundedValues(NamedTuple):
    """The values, with 0 for the end; each state's pair; and how far both can be from optimal."""

    values: Floats
    policy: Integers
    bound: float


@dataclass
class MethodRunner:
    """A method, and the record of what it has done."""

    method: Method = auto
    report: Callable[[float | None, str], None] = lambda share, remark: None
    starts: Floats | None = None
    """The start probabilities, if the answer need only cover the states that they lead to."""
    residuals: list[float] = field(default_factory=list)
    handed_over: bool = False

    def aside(self) -> "MethodRunner":
        """For a step that prepares or proves the answer, and is no part of the method."""
        return MethodRunner(report=self.report)

    def record(self, residual: float) -> None:
        self.residuals.append(residual)
        self.report(None, f"iteration {len(self.residuals):,}, residual {residual:.1e}")

    def settle(self, solver: SolverState, span: float, unit: float = 1.0) -> None:
        """Iterate until the Bellman errors are within `span` of each other, or rounding stops them.

        `unit` is what a reward of 1 in this solver is in the user's terms.
        """
        solver.wanted = span
        if not self.residuals:
            self.record(unit * solver.residual)
        if solver.span <= solver.goal:
            return
        if not self.handed_over and (self._run(self.method, solver, unit) or self.method is auto):
            return
        self.handed_over = True
        self._run(auto, solver, unit)

    def attempt(self, solver: SolverState, span: float) -> bool:
        """Give a method other than `auto` a limited run, and say whether that was enough."""
        if self.method is auto:
            return False
        solver.wanted = span
        self.record(solver.residual)
        return solver.span <= solver.goal or self._run(self.method, solver, 1.0, 1_000)

    def _run(
        self, method: Method, solver: SolverState, unit: float, most: int = MOST_ITERATIONS
    ) -> bool:
        least, improved_at = np.inf, 0
        # Values can seem to stand still until news of each reward has crossed the whole model.
        lap, span_before = max(_FIRST_PACE, solver.problem.size), np.inf
        for count, _ in enumerate(itertools.islice(method(solver), most)):
            solver.backup()
            self.record(unit * solver.residual)
            if solver.span < least:
                least, improved_at = solver.span, count
            # Rounding errors can pile up into a cycle, from which only a fresh start escapes.
            cycling = count - improved_at > 20 + count // 8 and solver.span < 1e7 * solver.noise
            if solver.span <= solver.goal or cycling or solver.scale > solver.limit:
                return True
            if count == lap:
                needed = lap / 2 * _laps_needed(span_before, least, solver.goal)
                if method is not auto and solver.problem.discount < 1 and count + needed > most:
                    return False
                lap, span_before = 2 * lap, least
        return False


def _laps_needed(before: float, now: float, goal: float) -> float:
    """How often the span must shrink as it did from `before` to `now`, to reach the goal."""
    return math.log(now / goal) / math.log(before / now) if now < before else math.inf


def is_enough(bound: float, tolerance: float, floor: float) -> bool:
    """Whether a bound meets the tolerance or, if rounding forbids that, is near its `floor`."""
    return bound <= (tolerance if tolerance >= 1.25 * floor else 1.25 * floor)


def room(tolerance: float, floor: float) -> float:
    """What is left of the tolerance for the method's own error."""
    return 0.8 * max(tolerance - floor, floor / 4)
