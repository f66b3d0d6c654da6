"""Prioritized sweeping (Silver, lecture 3)."""

from collections.abc import Iterator

import numpy as np

from sterling.arrays import Floats
from sterling.compiled import kernel, part
from sterling.compiled.queue import PriorityQueue
from sterling.solvers.graphs import Predecessors
from sterling.solvers.problem import Equations
from sterling.solvers.solver_state import SolverState

_QUEUE_SWEEPS = 4
"""Keeping the queue for one iteration is at least as much work as so many sweeps. It is ours."""


@part
def _bellman_error(equations: Equations, q: Floats, values: Floats, state: int) -> float:
    """max_a q(s, a) − v(s)"""
    best = -np.inf if equations.pairs[state + 1] > equations.pairs[state] else 0.0
    for pair in range(equations.pairs[state], equations.pairs[state + 1]):
        best = max(best, q[pair])
    return best - values[state]


@kernel
def _sweep_by_priority(
    equations: Equations,
    predecessors: Predecessors,
    probability: Floats,
    queue: PriorityQueue,
    q: Floats,
    values: Floats,
) -> None:
    """Make as many backups as there are states. Each passes its change on to its predecessors.

    `probability` holds the outcomes' probabilities in the order of `predecessors.pair`.
    """
    size = len(equations.pairs) - 1
    for state in range(size):
        queue.put(state, abs(_bellman_error(equations, q, values, state)))
    for _ in range(size):
        state = queue.top()
        change = _bellman_error(equations, q, values, state)
        values[state] += change
        queue.put(state, 0.0)
        first, stop = predecessors.offsets[state], predecessors.offsets[state + 1]
        for k in range(first, stop):
            pair = predecessors.pair[k]
            q[pair] += equations.discount * probability[k] * change
            source = predecessors.state[pair]
            # A state's pairs are listed together, so it is queued once, after the last of them.
            if k + 1 == stop or predecessors.state[predecessors.pair[k + 1]] != source:
                queue.put(source, abs(_bellman_error(equations, q, values, source)))


def prioritized_sweeping(solver: SolverState) -> Iterator[None]:
    """Always back up the state with the largest Bellman error."""
    problem = solver.problem
    rows = problem.equations.rows.listed()
    predecessors = Predecessors.of(problem)
    probability = rows.probability[np.argsort(rows.successor, kind="stable")]
    queue = PriorityQueue.of(problem.size)
    while True:
        q = problem.action_values(solver.values)
        solver.values = solver.values.copy()
        _sweep_by_priority(problem.equations, predecessors, probability, queue, q, solver.values)
        solver.sweeps += _QUEUE_SWEEPS
        yield
