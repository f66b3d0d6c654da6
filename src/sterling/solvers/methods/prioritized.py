"""Prioritized sweeping (Silver, lecture 3)."""

from collections.abc import Iterator

import numpy as np

from sterling.arrays import Floats
from sterling.compiled import kernel, part
from sterling.compiled.queue import Queue
from sterling.solvers.graphs import Incoming
from sterling.solvers.problem import Equations
from sterling.solvers.solver_state import SolverState


@part
def _error(e: Equations, q: Floats, values: Floats, state: int) -> float:
    """max_a q(s, a) − v(s)"""
    best = -np.inf if e.pairs[state + 1] > e.pairs[state] else 0.0
    for pair in range(e.pairs[state], e.pairs[state + 1]):
        best = max(best, q[pair])
    return best - values[state]


@kernel
def _sweep_by_priority(
    e: Equations, incoming: Incoming, chance: Floats, queue: Queue, q: Floats, values: Floats
) -> None:
    """As many backups as there are states. Each passes its change on to the pairs before it."""
    size = len(e.pairs) - 1
    for state in range(size):
        queue.put(state, abs(_error(e, q, values, state)))
    for _ in range(size):
        state = queue.top()
        change = _error(e, q, values, state)
        values[state] += change
        queue.put(state, 0.0)
        first, stop = incoming.offsets[state], incoming.offsets[state + 1]
        for k in range(first, stop):
            q[incoming.pair[k]] += e.discount * chance[k] * change
            source = incoming.state[incoming.pair[k]]
            if k + 1 == stop or incoming.state[incoming.pair[k + 1]] != source:
                queue.put(source, abs(_error(e, q, values, source)))


def prioritized_sweeping(solver: SolverState) -> Iterator[None]:
    """Always back up the state with the largest Bellman error."""
    problem, rows = solver.problem, solver.problem.equations.rows
    incoming = Incoming.of(problem)
    chance = rows.probability[np.argsort(rows.successor, kind="stable")]
    queue = Queue.of(problem.size)
    while True:
        q, solver.values = problem.action_values(solver.values), solver.values.copy()
        _sweep_by_priority(problem.equations, incoming, chance, queue, q, solver.values)
        yield
