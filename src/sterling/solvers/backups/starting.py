"""Values for Newton's method to start from, in a way that suits the problem's graph.

Some of the ways solve the problem outright. The constants are ours.
"""

from collections.abc import Iterator

import numpy as np

from sterling.arrays import INDEX, Integers
from sterling.models.rows import LONG_ROW
from sterling.solvers.backups.state import NonlinearState
from sterling.solvers.graphs import sweep_order
from sterling.solvers.method_runner import MethodRunner, solver_for
from sterling.solvers.methods.adaptive import Structure
from sterling.solvers.problem import NO_PAIR

_FIRST_REDUCTION = 1e-3
"""The ordinary solve that gives a start cuts its errors to this share."""

_FAST = 0.3
"""Value iteration is faster than Newton's method while a sweep leaves this share of the span."""

_WINDOW = 64
_PATIENCE = 100
"""The depths that a window covers, and the sweeps that it may spend on one. They suit a grid."""


def cold_start(solver: NonlinearState, structure: Structure) -> Iterator[None]:
    """It may also put the states in the order in which value flows."""
    nominal = solver.problem.nominal
    flow = structure.flow if structure.flows_one_way else None
    has_long_rows = nominal.num_outcomes >= LONG_ROW * nominal.num_pairs
    may_reorder = structure.is_sought and nominal.has_room_for(nominal.num_outcomes)
    if flow is not None and not len(flow.feedback) and may_reorder:
        solver.reorder(flow.order)
        solver.values = solver.values.copy()
        solver.sweep_in_place(0, nominal.size)  # Without a cycle, that is the solution.
        yield
    elif flow is None and structure.cycles.are_long:
        yield from _where_states_mix(solver, has_long_rows)
    elif flow is None and nominal.ends and may_reorder and not has_long_rows:
        yield from _from_the_end(solver)
    else:
        order = _take_ordinary_solution(solver)
        if order is None and not structure.is_sought:
            order, _ = sweep_order(nominal, solver.values)
        if order is not None:
            solver.reorder(order)
        yield


def _take_ordinary_solution(solver: NonlinearState) -> Integers | None:
    """Returns the order in which the ordinary solver has put the states, if it needed one."""
    ordinary = solver_for(solver.problem.nominal)
    MethodRunner().converge(ordinary, _FIRST_REDUCTION * ordinary.span)
    solver.values = ordinary.in_original_order(ordinary.improved)
    solver.policy = ordinary.original_policy().astype(INDEX)
    return ordinary.order


def _where_states_mix(solver: NonlinearState, has_long_rows: bool) -> Iterator[None]:
    """A tangent with long rows, as those of a softmax are, costs more than a sweep does."""
    if solver.problem.temperature:
        yield from _value_iteration_while_fast(solver)
    order = _take_ordinary_solution(solver)
    if order is not None:
        solver.reorder(order)
    yield
    if has_long_rows and not solver.problem.temperature:
        yield from _value_iteration_while_fast(solver)


def _value_iteration_while_fast(solver: NonlinearState) -> Iterator[None]:
    span_before = np.inf
    while solver.span <= _FAST * span_before:
        span_before = solver.span
        solver.values = solver.improved
        yield


def _from_the_end(solver: NonlinearState) -> Iterator[None]:
    yield
    order, depth = sweep_order(solver.problem.nominal, solver.improved)
    solver.reorder(order)
    if not _settle_by_windows(solver, depth):
        _start_far_from_the_end(solver)
    yield


def _start_far_from_the_end(solver: NonlinearState) -> None:
    """Where entropy makes a step pay, the policy shuns the end, and the ordinary one misleads.

    The solver's last backup must be that of values of 0.
    """
    acting = np.append(solver.policy != NO_PAIR, False)
    usual_reward = np.median(solver.improved[acting])
    if solver.problem.temperature and usual_reward > 0:
        solver.values = acting * usual_reward / (1 - solver.problem.discount)
        solver.sweep_in_place(0, solver.problem.size)
    else:
        _take_ordinary_solution(solver)


def _settle_by_windows(solver: NonlinearState, depth: Integers) -> bool:
    """Sweep a window that starts at the first unsettled state. Returns False if it gets stuck.

    The solver must have backed up values of 0. The sweeps start from a lower bound, so that a
    state's best action is one that leads to states which have settled.
    """
    floor = solver.low / (1 - solver.problem.discount)
    solver.values = values = np.append(np.where(solver.policy == NO_PAIR, 0.0, floor), 0.0)
    stops = np.searchsorted(depth, np.arange(depth[-1] + 1) + _WINDOW)
    first = stuck = 0
    while first < len(depth) and stuck <= _PATIENCE:
        stop = int(stops[depth[first]])
        before = values[first:stop].copy()
        solver.sweep_in_place(first, stop)
        has_moved = np.abs(values[first:stop] - before) > solver.goal / 4
        unsettled = first + int(has_moved.argmax()) if has_moved.any() else stop
        stuck = stuck + 1 if unsettled < stop and depth[unsettled] == depth[first] else 0
        first = unsettled
    return first == len(depth)
