"""Total reward where equally good actions can put off the end almost for ever.

On such a plateau of values, no bound on the steps that remain is of any use. The optimum is then
squeezed between the answers to two problems that have none.
"""

from collections.abc import Callable

import numpy as np

from sterling.arrays import Flags, Floats, Integers, owners
from sterling.models.transitions import any_in_group
from sterling.solvers.criteria.quotient import Quotient
from sterling.solvers.method_runner import BoundedValues
from sterling.solvers.problem import Problem, magnitude

Solver = Callable[[Problem, float], BoundedValues]
"""Given a tolerance. It gives an infinite bound where it cannot prove one."""


def squeezed(problem: Problem, solve: Solver, tolerance: float, scale: float) -> BoundedValues:
    """Charging a little for each step can only lower the values, and ends the dawdling. Letting
    the agent move freely within a plateau can only raise them.
    """
    answers = []
    for charge, flatness in [(1e-11, 1e-7), (1e-12, 1e-8), (1e-13, 1e-9), (1e-14, 1e-11)]:
        lower = solve(problem.with_reward(problem.reward - charge * scale), 10 * charge * scale)
        inside, component = _plateaus(problem, lower.values, flatness * scale)
        floors = np.full(component.max() + 1, np.inf)
        np.minimum.at(floors, component[component >= 0], lower.values[:-1][component >= 0])
        relaxed = Quotient(problem, inside, component, floors)
        upper = solve(relaxed.problem, tolerance / 8) if lower.bound < np.inf else lower
        gap = magnitude(upper.values[relaxed.names] - lower.values)
        answers.append(lower._replace(bound=gap + upper.bound + 2 * lower.bound))
        if answers[-1].bound <= tolerance:
            break
    return min(answers, key=lambda answer: answer.bound)


def _plateaus(problem: Problem, values: Floats, flatness: float) -> tuple[Flags, Integers]:
    """Join the states between which unpaid pairs move with no change in value."""
    from scipy import sparse
    from scipy.sparse.csgraph import connected_components

    e, size = problem.equations, problem.size
    pair = owners(e.outcomes)
    source, target = problem.state[pair], e.rows.successor
    steep = (np.abs(values[source] - values[target]) > flatness) | (target == size)
    flat = (problem.reward == 0) & ~any_in_group(steep, e.outcomes)
    edges = source[flat[pair]], target[flat[pair]]
    graph = sparse.csr_array((np.ones(len(edges[0])), edges), (size, size))
    labels, members = connected_components(graph, directed=False)[1], np.union1d(*edges)
    component = np.full(size, -1)
    component[members] = np.unique(labels[members], return_inverse=True)[1]
    return flat, component
