"""The default method, which moves on to a stronger algorithm whenever its progress is slow.

The order of the stages and their constants are ours. They change how fast a model is solved, and
never what is proved.
"""

import itertools
from collections.abc import Iterator
from functools import cached_property, singledispatch

import numpy as np

from sterling.arrays import Floats, Integers
from sterling.compiled import kernel
from sterling.solvers.cycles import CycleSample
from sterling.solvers.feedback import OneWayOrder, has_hubs, one_way_order
from sterling.solvers.graphs import sweep_order
from sterling.solvers.linear_systems import BiCGSTAB
from sterling.solvers.methods.banded import banded_policy_iteration
from sterling.solvers.methods.classic import FULL_REDUCTION, policy_iteration
from sterling.solvers.methods.doubling import policy_iteration_by_doubling
from sterling.solvers.methods.one_way import one_way_policy_iteration
from sterling.solvers.problem import NO_PAIR, BellmanSystem, Equations
from sterling.solvers.solver_state import SolverState
from sterling.solvers.sweeping import PolicySweeps, gauss_seidel_sweep

_SPARSE = 64
"""Up to this many outcomes per state, a sweep over all actions costs little more than a solve."""

_LEAST_REDUCTION = 0.1
"""However much the policy has changed, BiCGSTAB cuts the error to this share or less."""

_LEAST_SWEPT_REDUCTION = 0.2
_REDUCTION_PER_CHANGE = 10
"""Sweeps cut it to the first share, or to the second times the share of actions that changed."""

_FAST = 0.7
_SLOW = 0.9
"""Synchronous sweeps are fast or slow when each leaves less or more than this share of the span."""

_SWEEPS_ON_TRUST = 4
_ROUNDS_ON_TRUST = 8
"""Modified policy iteration is not judged slow before so many sweeps, or so many rounds."""

_SWEEPS_ON_TRUST_IF_LONG = 16
_SWEEPS_ON_TRUST_IF_LARGE = 32
"""It gets more sweeps where cycles are long, as those of stock on order are, because errors then
stand still before they fall. It gets most where the later stages have no room to copy the rows."""

_MOST_SWEEPS = 199
_MOST_ROUNDS = 99

_TINY = 20_000
_TINY_SWEEPS = 12
"""Below `_TINY` outcomes, so many sweeps cost less than the calls that reorder the states."""

_NARROW_BAND = 3
_WIDE_BAND = 64
"""The most multiplications for each outcome that elimination may take, early and late."""

_ROUNDS_BEFORE_WIDE_BAND = 10

_FIRST_WINDOW = 64
"""How many depths the window covers in the first pass. It doubles with each pass."""

_PATIENCE = 30
"""How many sweeps the window may spend on one depth."""

_PAIRS_PER_CALL = 5e6
"""A kernel returns after so many, which take about 0.1 s, so that Ctrl-C is answered."""

_KRYLOV_STEPS = 200
_MOST_FAILED_SOLVES = 3
_MOST_IDLE_ROUNDS = 30
"""Inexact policy iteration gives up after so many rounds that do not halve the span."""


@singledispatch
def auto(solver: SolverState) -> Iterator[None]:
    """Start with cheap sweeps, and move on to stronger algorithms while progress is slow."""
    problem = solver.problem
    is_tiny = problem.num_outcomes < _TINY
    is_sparse = problem.num_outcomes <= _SPARSE * problem.size
    is_discounted = problem.discount < 1
    structure = Structure(problem)
    if not structure.rules_out_sweeps:
        yield from _adaptive_modified_policy_iteration(solver, structure)
    if structure.is_sought:
        yield from _direct_methods(solver, structure, is_sparse)
    if is_tiny and is_sparse:
        yield from _few_gauss_seidel_sweeps(solver)
    if is_sparse and problem.has_room_for(problem.num_outcomes):
        yield from _ordered_gauss_seidel(solver)
    inexact = _inexact_policy_iteration(solver, is_sparse)
    yield from itertools.islice(inexact, _ROUNDS_BEFORE_WIDE_BAND)
    if is_discounted:
        yield from banded_policy_iteration(solver, _WIDE_BAND)
    yield from inexact
    yield from policy_iteration(solver)


class Structure:
    """What is known of a problem's graph. Each fact is found when it is first asked for."""

    def __init__(self, problem: BellmanSystem) -> None:
        self._problem = problem
        self.is_sought = problem.discount < 1 and problem.num_outcomes >= _TINY
        self.is_sure = problem.traits.longest == 1
        self.cycles = CycleSample(problem)

    @cached_property
    def flow(self) -> OneWayOrder | None:
        return one_way_order(self._problem)

    @property
    def flows_one_way(self) -> bool:
        return self.is_sought and self.cycles.are_few and self.flow is not None

    @property
    def rules_out_sweeps(self) -> bool:
        """Sure moves do not mix, so only the discount shrinks their errors."""
        return self.is_sure and self._problem.discount > (_FAST if self.is_sought else _SLOW)

    @cached_property
    def sweeps_on_trust(self) -> int:
        if not self._problem.has_room_for(self._problem.num_outcomes):
            return _SWEEPS_ON_TRUST_IF_LARGE
        if self.is_sought and self.cycles.are_long and not self.cycles.are_few:
            return _SWEEPS_ON_TRUST_IF_LONG
        return _SWEEPS_ON_TRUST


def _direct_methods(solver: SolverState, structure: Structure, is_sparse: bool) -> Iterator[None]:
    """The algorithms that need a structure. Each does nothing if the problem lacks it."""
    cycles = structure.cycles
    # A reset that leads to many states makes many cycles.
    if cycles.are_few or (is_sparse and has_hubs(solver.problem)):
        yield from one_way_policy_iteration(solver, structure.flow)
    if is_sparse:
        yield from banded_policy_iteration(solver, _NARROW_BAND)
    if structure.is_sure and (cycles.are_long or not is_sparse):
        yield from policy_iteration_by_doubling(solver)


def _adaptive_modified_policy_iteration(
    solver: SolverState, structure: Structure
) -> Iterator[None]:
    """Evaluate more exactly as the policy settles. It suits chains that mix quickly."""
    sweeps = PolicySweeps(solver.problem)
    first_span = solver.span
    for rounds in range(1, _MOST_ROUNDS + 1):
        if not _evaluate_by_sweeps(solver, sweeps, structure):
            return
        yield
        if rounds > _ROUNDS_ON_TRUST and solver.span > first_span * _SLOW**rounds:
            return
        if solver.span > first_span * _FAST**rounds and structure.flows_one_way:
            return


def _evaluate_by_sweeps(solver: SolverState, sweeps: PolicySweeps, structure: Structure) -> bool:
    """Move the values toward those of the policy or, if the sweeps are slow, return False."""
    problem = solver.problem
    sweeps.set_policy(solver.policy)
    reduction = min(_LEAST_SWEPT_REDUCTION, _REDUCTION_PER_CHANGE * solver.changes / problem.size)
    target = max(reduction * solver.span, solver.goal / 2)
    latest = solver.improved.copy()
    previous = np.zeros(len(latest))
    for count in range(1, _MOST_SWEEPS + 1):
        span = sweeps.sweep(latest, out=previous)
        latest, previous = previous, latest
        if span <= target:
            break
        rate = (span / solver.span) ** (1 / count)
        if rate > _SLOW and count >= structure.sweeps_on_trust:
            return False
        if rate > _FAST and structure.flows_one_way:
            return False
        if rate < _FAST:
            sweeps.hasten(latest, previous, span, target)
    solver.values = previous
    solver.policy_backup = latest
    return True


def _few_gauss_seidel_sweeps(solver: SolverState) -> Iterator[None]:
    solver.values = _values_to_sweep(solver)
    tolerance = solver.goal / 4
    for _ in range(_TINY_SWEEPS):
        if _symmetric_gauss_seidel(solver) <= tolerance:
            break
    solver.is_cold = False
    yield


def _ordered_gauss_seidel(solver: SolverState) -> Iterator[None]:
    """Sweep the states in the order in which value propagates, while each pass halves the span."""
    order, depth = sweep_order(solver.problem, solver.improved)
    solver.reorder(order)
    window = _FIRST_WINDOW
    span_before = np.inf
    stuck = 0
    while stuck <= _PATIENCE and solver.span < span_before / 2:
        span_before = solver.span
        window_stops = np.searchsorted(depth, np.arange(depth[-1] + 1) + window)
        values = _values_to_sweep(solver)
        first = 0
        while stuck <= _PATIENCE and first < len(depth):
            first, stuck = _windowed_gauss_seidel(
                solver.problem.equations, values, depth, window_stops, first, stuck, solver.goal / 4
            )
        solver.values = values
        solver.is_cold = False
        window *= 2
        yield


def _values_to_sweep(solver: SolverState) -> Floats:
    """A new array of values. A cold start is a lower bound, if there is a discount.

    From below, a state's best action is one that leads to states which have already converged.
    """
    problem = solver.problem
    if not solver.is_cold or problem.discount == 1:
        return solver.values.copy()
    floor = _maximin_reward(problem.equations) / (1 - problem.discount)
    if problem.traits.ends:
        floor = min(floor, 0)
    values = np.zeros(problem.size + 1)
    values[:-1][solver.policy != NO_PAIR] = floor
    return values


def _symmetric_gauss_seidel(solver: SolverState) -> float:
    """Sweep in place, forward and then backward. Returns the second sweep's largest change."""
    equations = solver.problem.equations
    size = solver.problem.size
    gauss_seidel_sweep(equations, solver.values, 0, size, 1, 0.0)
    largest, _ = gauss_seidel_sweep(equations, solver.values, size - 1, -1, -1, 0.0)
    return largest


@kernel
def _maximin_reward(equations: Equations) -> float:
    """The least, over the states that have an action, of their best reward."""
    least = np.inf
    for state in range(len(equations.pairs) - 1):
        best = -np.inf if equations.pairs[state + 1] > equations.pairs[state] else np.inf
        for pair in range(equations.pairs[state], equations.pairs[state + 1]):
            best = max(best, equations.reward_of(pair))
        least = min(least, best)
    return least


@kernel
def _windowed_gauss_seidel(
    equations: Equations,
    values: Floats,
    depth: Integers,
    window_stops: Integers,
    first: int,
    stuck: int,
    tolerance: float,
) -> tuple[int, int]:
    """Sweep only a window of states, which starts at the first one that has not converged.

    A window that starts at depth d stops at `window_stops[d]`. Returns where the window starts in
    the end, and for how many sweeps it has been stuck at that depth.
    """
    pairs = equations.pairs
    spent = 0
    while first < len(depth) and spent < _PAIRS_PER_CALL and stuck <= _PATIENCE:
        stop = window_stops[depth[first]]
        spent += pairs[stop] - pairs[first]
        _, unconverged = gauss_seidel_sweep(equations, values, first, stop, 1, tolerance)
        if unconverged < stop and depth[unconverged] == depth[first]:
            stuck += 1
        else:
            stuck = 0
        first = unconverged
    return first, stuck


def _inexact_policy_iteration(solver: SolverState, is_sparse: bool) -> Iterator[None]:
    """Evaluate by BiCGSTAB, only as exactly as the policy is stable, and improve in place."""
    problem = solver.problem
    krylov = BiCGSTAB(problem)
    evaluated: Integers = np.full(problem.size, NO_PAIR)
    least_span = np.inf
    idle_rounds = 0
    failures = 0
    while idle_rounds < _MOST_IDLE_ROUNDS and failures < _MOST_FAILED_SOLVES:
        solver.keep_proper()
        changed = np.count_nonzero(solver.policy != evaluated) / problem.size
        enough_to_finish = 0.1 * solver.goal / solver.span
        reduction = max(min(_LEAST_REDUCTION, changed), enough_to_finish, FULL_REDUCTION)
        evaluated = solver.policy.copy()
        change, solved = krylov.solve(
            solver.policy, solver.improved - solver.values, reduction, _KRYLOV_STEPS
        )
        solver.values = solver.values + change
        if is_sparse:
            _symmetric_gauss_seidel(solver)
        yield
        if not solved:
            failures += 1
        if solver.span < least_span / 2:
            least_span = solver.span
            idle_rounds = 0
        else:
            idle_rounds += 1
