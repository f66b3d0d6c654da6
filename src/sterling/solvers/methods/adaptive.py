"""The default method, which moves on to a stronger algorithm whenever its progress is slow.

The order of the stages and their constants are ours. They change how fast a model is solved, and
never what is proved.
"""

from collections.abc import Iterator

import numpy as np

from sterling.arrays import Floats, Integers
from sterling.compiled import kernel
from sterling.solvers.graphs import sweep_order
from sterling.solvers.linear_systems import BiCGSTAB
from sterling.solvers.methods.classic import FULL_REDUCTION, policy_iteration
from sterling.solvers.problem import NO_PAIR, Equations
from sterling.solvers.solver_state import SolverState
from sterling.solvers.sweeping import PolicySweeps, gauss_seidel_sweep

_SPARSE = 64
"""Up to this many outcomes per state, a sweep over all actions costs little more than a solve."""

_LEAST_REDUCTION = 0.1
"""However much the policy has changed, its evaluation cuts the error to this share or less."""

_SLOW = 0.9
"""Synchronous sweeps are slow when each leaves more than this share of the span."""

_SWEEPS_ON_TRUST = 4
_ROUNDS_ON_TRUST = 8
"""Modified policy iteration is not judged slow before so many sweeps, or so many rounds."""

_MOST_SWEEPS = 199
_MOST_ROUNDS = 99

_TINY = 20_000
_TINY_SWEEPS = 12
"""Below `_TINY` outcomes, so many sweeps cost less than the calls that reorder the states."""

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


def auto(solver: SolverState) -> Iterator[None]:
    """Start with cheap sweeps, and move on to stronger algorithms while progress is slow."""
    yield from _adaptive_modified_policy_iteration(solver)
    is_sparse = solver.problem.num_outcomes <= _SPARSE * solver.problem.size
    if is_sparse:
        yield from _ordered_gauss_seidel(solver)
    yield from _inexact_policy_iteration(solver, is_sparse)
    yield from policy_iteration(solver)


def _adaptive_modified_policy_iteration(solver: SolverState) -> Iterator[None]:
    """Evaluate more exactly as the policy settles. It suits chains that mix quickly."""
    sweeps = PolicySweeps(solver.problem)
    first_span = solver.span
    for rounds in range(1, _MOST_ROUNDS + 1):
        sweeps.set_policy(solver.policy)
        reduction = min(_LEAST_REDUCTION, solver.changes / solver.problem.size)
        target = max(reduction * solver.span, solver.goal / 2)
        latest = solver.improved.copy()
        previous = np.zeros(len(solver.values))
        for count in range(1, _MOST_SWEEPS + 1):
            span = sweeps.sweep(latest, out=previous)
            latest, previous = previous, latest
            if span <= target:
                break
            if count >= _SWEEPS_ON_TRUST and span > solver.span * _SLOW**count:
                return
        solver.values = previous
        solver.policy_backup = latest
        yield
        if rounds > _ROUNDS_ON_TRUST and solver.span > first_span * _SLOW**rounds:
            return


def _ordered_gauss_seidel(solver: SolverState) -> Iterator[None]:
    """Sweep the states in the order in which value propagates, while each pass halves the span."""
    if solver.problem.num_outcomes < _TINY:
        solver.values = _values_to_sweep(solver)
        for _ in range(_TINY_SWEEPS):
            if _symmetric_gauss_seidel(solver) <= solver.goal / 4:
                break
        solver.is_cold = False
        yield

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
