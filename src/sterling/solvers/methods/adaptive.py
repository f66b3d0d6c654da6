"""The default method, which moves on to a stronger tool whenever its progress is slow."""

from collections.abc import Iterator

import numpy as np

from sterling.arrays import Floats, Integers
from sterling.compiled import kernel
from sterling.solvers.graphs import flow_order
from sterling.solvers.linear_systems import Krylov
from sterling.solvers.methods.classic import policy_iteration
from sterling.solvers.problem import NO_PAIR, Equations
from sterling.solvers.solver_state import SolverState
from sterling.solvers.sweeping import PolicySweeps, sweep_in_place

_SLOW = 0.9
"""Synchronous sweeps are slow when each leaves more than this share of the span."""

_SPARSE = 64
"""Up to this many outcomes per state, a sweep over all actions costs little more than a solve."""

_TINY = 20_000
"""Below this many outcomes, a dozen sweeps cost less than the calls that reorder the states."""

_WINDOW = 64
"""How many depths the first wave covers at once."""

_PATIENCE = 30
"""How many sweeps a wave may take to settle one depth."""


def auto(solver: SolverState) -> Iterator[None]:
    """Start with cheap sweeps, and move on to stronger tools while progress is slow."""
    yield from _while_mixing_quickly(solver)
    sparse = solver.problem.num_outcomes <= _SPARSE * solver.problem.size
    if sparse:
        yield from _along_the_flow(solver)
    yield from _inexact_policy_iteration(solver, sparse)
    yield from policy_iteration(solver)


def _while_mixing_quickly(solver: SolverState) -> Iterator[None]:
    """Modified policy iteration, which evaluates more exactly as the policy settles."""
    sweeps, first_span = PolicySweeps(solver.problem), solver.span
    for round_ in range(1, 100):
        sweeps.follow(solver.policy)
        target = max(min(0.1, solver.changes / solver.problem.size) * solver.span, solver.goal / 2)
        values, spare = solver.improved.copy(), np.zeros(len(solver.values))
        for count in range(1, 200):
            span = sweeps.sweep(values, spare)
            values, spare = spare, values
            if span <= target:
                break
            if count >= 4 and span > solver.span * _SLOW**count:
                return
        solver.values, solver.followed = spare, values
        yield
        if round_ > 8 and solver.span > first_span * _SLOW**round_:
            return


def _along_the_flow(solver: SolverState) -> Iterator[None]:
    """Put the states in the order in which value reaches them, and settle them in that order."""
    if solver.problem.num_outcomes < _TINY:
        solver.values = _from_below(solver)
        for _ in range(12):
            if _symmetric_gauss_seidel(solver) <= solver.goal / 4:
                break
        solver.cold = False
        yield
    order, depth = flow_order(solver.problem, solver.improved)
    solver.reorder(order)
    before, stuck, window = np.inf, 0, _WINDOW
    while stuck <= _PATIENCE and solver.span < before / 2:
        edges, window = np.searchsorted(depth, np.arange(depth[-1] + 1) + window), 2 * window
        before, values, head = solver.span, _from_below(solver), 0
        while stuck <= _PATIENCE and head < len(depth):
            head, stuck = _windowed_gauss_seidel(
                solver.problem.equations, values, depth, edges, head, stuck, solver.goal / 4
            )
        solver.values, solver.cold = values, False
        yield


def _from_below(solver: SolverState) -> Floats:
    """New values to sweep. From below, a state's best action leads to states that are settled."""
    problem = solver.problem
    if not solver.cold or problem.discount == 1:
        return solver.values.copy()
    floor = _safest_reward(problem.equations) / (1 - problem.discount)
    values = np.zeros(problem.size + 1)
    values[:-1][solver.policy != NO_PAIR] = min(floor, 0) if problem.traits.ends else floor
    return values


def _symmetric_gauss_seidel(solver: SolverState) -> float:
    """Sweep the values in place, forward and then backward. Returns the last largest move."""
    equations, size = solver.problem.equations, solver.problem.size
    sweep_in_place(equations, solver.values, 0, size, 1, 0.0)
    return sweep_in_place(equations, solver.values, size - 1, -1, -1, 0.0)[0]


@kernel
def _safest_reward(e: Equations) -> float:
    """A reward that every state can have at least."""
    least = np.inf
    for state in range(len(e.pairs) - 1):
        best = -np.inf if e.pairs[state + 1] > e.pairs[state] else np.inf
        for pair in range(e.pairs[state], e.pairs[state + 1]):
            best = max(best, e.reward[pair])
        least = min(least, best)
    return least


@kernel
def _windowed_gauss_seidel(
    e: Equations,
    values: Floats,
    depth: Integers,
    edges: Integers,
    head: int,
    stuck: int,
    tolerance: float,
) -> tuple[int, int]:
    """Sweep only a window that starts at the first unsettled state, for about 0.1 s.

    Returns where the window then starts, and for how many sweeps it has been stuck there.
    """
    spent = 0
    while head < len(depth) and spent < 2e7 and stuck <= _PATIENCE:
        stop = edges[depth[head]]
        spent += e.outcomes[e.pairs[stop]] - e.outcomes[e.pairs[head]]
        restless = sweep_in_place(e, values, head, stop, 1, tolerance)[1]
        stuck = stuck + 1 if restless < stop and depth[restless] == depth[head] else 0
        head = restless
    return head, stuck


def _inexact_policy_iteration(solver: SolverState, sparse: bool) -> Iterator[None]:
    """Evaluate by BiCGSTAB, only as exactly as the policy is stable, and improve in place."""
    problem, krylov = solver.problem, Krylov(solver.problem)
    evaluated, least, idle, failures = np.full(problem.size, NO_PAIR), np.inf, 0, 0
    while idle < 30 and failures < 3:
        solver.keep_proper()
        changed = np.count_nonzero(solver.policy != evaluated) / problem.size
        reduction = max(min(0.1, changed), 0.1 * solver.goal / solver.span, 1e-10)
        evaluated = solver.policy.copy()
        change, solved = krylov.solve(
            solver.policy, solver.improved - solver.values, reduction, 200
        )
        solver.values = solver.values + change
        if sparse:
            _symmetric_gauss_seidel(solver)
        yield
        failures += not solved
        idle, least = (0, solver.span) if solver.span < least / 2 else (idle + 1, least)
