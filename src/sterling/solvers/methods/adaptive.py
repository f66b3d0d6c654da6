"""The default method, which moves on to a stronger tool whenever its progress is slow."""

from collections.abc import Iterator

import numpy as np

from sterling.arrays import Floats, Integers
from sterling.compiled import kernel
from sterling.solvers.graphs import flow_order
from sterling.solvers.linear import Krylov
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


def auto(work: SolverState) -> Iterator[None]:
    """Start with cheap sweeps, and move on to stronger tools while progress is slow."""
    yield from _while_mixing_quickly(work)
    sparse = work.problem.work <= _SPARSE * work.problem.size
    if sparse:
        yield from _along_the_flow(work)
    yield from _inexact_policy_iteration(work, sparse)
    yield from policy_iteration(work)


def _while_mixing_quickly(work: SolverState) -> Iterator[None]:
    """Modified policy iteration, which evaluates more exactly as the policy settles."""
    sweeps, first_span = PolicySweeps(work.problem), work.span
    for round_ in range(1, 100):
        sweeps.follow(work.policy)
        target = max(min(0.1, work.changes / work.problem.size) * work.span, work.goal / 2)
        values, spare = work.improved.copy(), np.zeros(len(work.values))
        for count in range(1, 200):
            span = sweeps.sweep(values, spare)
            values, spare = spare, values
            if span <= target:
                break
            if count >= 4 and span > work.span * _SLOW**count:
                return
        work.values, work.followed = spare, values
        yield
        if round_ > 8 and work.span > first_span * _SLOW**round_:
            return


def _along_the_flow(work: SolverState) -> Iterator[None]:
    """Put the states in the order in which value reaches them, and settle them in that order."""
    if work.problem.work < _TINY:
        work.values = _from_below(work)
        for _ in range(12):
            if _there_and_back(work) <= work.goal / 4:
                break
        work.cold = False
        yield
    order, depth = flow_order(work.problem, work.improved)
    work.reorder(order)
    before, stuck, window = np.inf, 0, _WINDOW
    while stuck <= _PATIENCE and work.span < before / 2:
        edges, window = np.searchsorted(depth, np.arange(depth[-1] + 1) + window), 2 * window
        before, values, head = work.span, _from_below(work), 0
        while stuck <= _PATIENCE and head < len(depth):
            head, stuck = _ride_the_wave(
                work.problem.equations, values, depth, edges, head, stuck, work.goal / 4
            )
        work.values, work.cold = values, False
        yield


def _from_below(work: SolverState) -> Floats:
    """New values to sweep. From below, a state's best action leads to states that are settled."""
    problem = work.problem
    if not work.cold or problem.discount == 1:
        return work.values.copy()
    floor = _safest_reward(problem.equations) / (1 - problem.discount)
    values = np.zeros(problem.size + 1)
    values[:-1][work.policy != NO_PAIR] = min(floor, 0) if problem.traits.ends else floor
    return values


def _there_and_back(work: SolverState) -> float:
    """Sweep the values in place, forward and then backward. Returns the last largest move."""
    equations, size = work.problem.equations, work.problem.size
    sweep_in_place(equations, work.values, 0, size, 1, 0.0)
    return sweep_in_place(equations, work.values, size - 1, -1, -1, 0.0)[0]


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
def _ride_the_wave(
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


def _inexact_policy_iteration(work: SolverState, sparse: bool) -> Iterator[None]:
    """Evaluate by BiCGSTAB, only as exactly as the policy is stable, and improve in place."""
    problem, krylov = work.problem, Krylov(work.problem)
    evaluated, least, idle, failures = np.full(problem.size, NO_PAIR), np.inf, 0, 0
    while idle < 30 and failures < 3:
        work.keep_proper()
        changed = np.count_nonzero(work.policy != evaluated) / problem.size
        reduction = max(min(0.1, changed), 0.1 * work.goal / work.span, 1e-10)
        evaluated = work.policy.copy()
        change, solved = krylov.solve(work.policy, work.improved - work.values, reduction, 200)
        work.values = work.values + change
        if sparse:
            _there_and_back(work)
        yield
        failures += not solved
        idle, least = (0, work.span) if work.span < least / 2 else (idle + 1, least)
