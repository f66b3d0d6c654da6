"""Running a method until its values are good enough. The constants here are ours."""

import functools
import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from sterling.arrays import Floats, Integers
from sterling.solvers.methods import Method
from sterling.solvers.methods.adaptive import auto
from sterling.solvers.problem import BellmanSystem
from sterling.solvers.solver_state import SolverState

MOST_ITERATIONS = 500_000
"""A method hands over to `auto` after so many."""

_MOST_SWEEPS = 100_000
"""It hands over sooner if its pace shows that it would need the work of more sweeps than this."""

_ATTEMPT_ITERATIONS = 1_000

_FIRST_PACE_CHECK = 1_024
"""The pace is first measured after so many sweeps, and then whenever they have doubled."""

_PATIENT_OUTCOMES = 5e8
"""Values can seem to stand still until each reward has propagated across the whole model. The pace
is not measured before that, unless the sweeps have read so many outcomes, in about a second."""

_STALLED_ITERATIONS = 20
"""A run has stalled when its span has not fallen for so long, plus an eighth of its iterations."""

_NEAR_NOISE = 1e7
"""A stall is put down to rounding if the span is within this multiple of one backup's rounding."""

_NEAR_FLOOR = 1.25
"""A bound within this multiple of the floor that rounding sets is not worth improving."""


class WarmStart(NamedTuple):
    """The values and the policy to start from, where they are known."""

    values: Floats | None = None
    policy: Integers | None = None

    @property
    def is_empty(self) -> bool:
        return self.values is None and self.policy is None


class BoundedValues(NamedTuple):
    """Values and a policy, with a proven bound on how far both can be from optimal."""

    values: Floats
    policy: Integers
    bound: float
    relative_bound: float | None = None
    """For probabilities: a bound on both errors as a share of the optimum, in every state."""


@functools.singledispatch
def solver_for(
    problem: BellmanSystem, values: Floats | None = None, policy: Integers | None = None
) -> SolverState:
    """A solver with the problem's own backup. `backups` registers those that are not ordinary."""
    return SolverState(problem, values, policy)


@dataclass
class MethodRunner:
    """A method, and the record of what it has done."""

    method: Method = auto
    report: Callable[[float | None, str], None] = lambda share, remark: None
    starts: Floats | None = None
    """The start probabilities, if the result need only cover the states that they lead to."""
    residuals: list[float] = field(default_factory=list)
    handed_over: bool = False
    """Whether `auto` has taken over from the method."""

    @property
    def is_automatic(self) -> bool:
        """Whether `auto` was asked for, or has taken over."""
        return self.method is auto or self.handed_over

    def auxiliary(self) -> "MethodRunner":
        """A runner for a step that prepares or proves the result, and is no part of the method."""
        return MethodRunner(report=self.report)

    def record(self, residual: float) -> None:
        self.residuals.append(residual)
        self.report(None, f"iteration {len(self.residuals):,}, residual {residual:.1e}")

    def converge(self, solver: SolverState, span: float, unit: float = 1.0) -> None:
        """Iterate until the Bellman errors are within `span` of each other, or rounding stops them.

        `unit` is what a reward of 1 in the solver's problem is in the user's terms.
        """
        solver.wanted_span = span
        if not self.residuals:
            self.record(unit * solver.residual)
        if solver.span <= solver.goal:
            return
        if not self.handed_over:
            finished = self._run(self.method, solver, unit)
            if finished or self.method is auto:
                return
        self.handed_over = True
        self._run(auto, solver, unit)

    def attempt(self, solver: SolverState, span: float) -> bool:
        """Give a method other than `auto` a limited run, and say whether that was enough."""
        if self.method is auto:
            return False
        solver.wanted_span = span
        self.record(solver.residual)
        if solver.span <= solver.goal:
            return True
        return self._run(self.method, solver, 1.0, _ATTEMPT_ITERATIONS)

    def _run(
        self, method: Method, solver: SolverState, unit: float, most: int = MOST_ITERATIONS
    ) -> bool:
        """Returns False if the method gave up, or is too slow to finish in `most` iterations."""
        least_span = np.inf
        improved_at = 0
        pace = _Pace(solver)
        for count, _ in enumerate(itertools.islice(method(solver), most)):
            solver.backup()
            self.record(unit * solver.residual)
            if solver.span < least_span:
                least_span = solver.span
                improved_at = count
            # Rounding errors can pile up into a cycle, from which only a fresh start escapes.
            has_stalled = count - improved_at > _STALLED_ITERATIONS + count // 8
            is_cycling = has_stalled and solver.span < _NEAR_NOISE * solver.noise
            if solver.span <= solver.goal or is_cycling or solver.scale > solver.value_limit:
                return True
            if method is not auto and pace.is_too_slow(count + 1, least_span):
                return False
        return False


class _Pace:
    """How fast a method shrinks the span of a discounted problem's errors, for its work."""

    def __init__(self, solver: SolverState) -> None:
        self._solver = solver
        self._sweeps_at_start = solver.sweeps
        self._sweeps_at_check = 0
        self._span_at_check = math.inf

    def is_too_slow(self, iterations: int, span: float) -> bool:
        """Whether the goal is more than `_MOST_SWEEPS` from the start."""
        problem = self._solver.problem
        sweeps = self._solver.sweeps - self._sweeps_at_start
        if problem.discount == 1 or sweeps < max(_FIRST_PACE_CHECK, 2 * self._sweeps_at_check):
            return False
        if iterations < problem.size and sweeps * problem.num_outcomes < _PATIENT_OUTCOMES:
            return False
        # The rates are per sweep. No method is slower in the long run than a factor γ an iteration.
        measured_rate = math.log(self._span_at_check / span) / (sweeps - self._sweeps_at_check)
        sure_rate = (1 - problem.discount) * iterations / sweeps
        self._sweeps_at_check = sweeps
        self._span_at_check = span
        needed = math.log(span / self._solver.goal) / max(sure_rate, measured_rate)
        return sweeps + needed > _MOST_SWEEPS


def is_enough(bound: float, tolerance: float, floor: float) -> bool:
    """Whether a bound meets the tolerance or, if rounding forbids that, is near its `floor`."""
    return bound <= max(tolerance, _NEAR_FLOOR * floor)


def error_budget(tolerance: float, floor: float) -> float:
    """The method's own share of what `is_enough` allows, with a fifth of it kept in reserve."""
    return 0.8 * max(tolerance - floor, floor / 4)
