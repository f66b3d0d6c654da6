"""Total reward where equally good actions can put off the end almost for ever.

On such a plateau of values, no bound on the steps that remain is of any use. The optimum is then
squeezed between the solutions of two problems that have no plateaus. The construction is ours.
"""

from collections.abc import Callable

import numpy as np

from sterling.arrays import Floats, owners
from sterling.models.segments import any_in_group
from sterling.solvers.criteria.quotient import Quotient
from sterling.solvers.graphs import EndComponents
from sterling.solvers.method_runner import BoundedValues
from sterling.solvers.problem import BellmanSystem, magnitude

_ATTEMPTS = [(1e-11, 1e-7), (1e-12, 1e-8), (1e-13, 1e-9), (1e-14, 1e-11)]
"""The charge for a step, and the largest difference within a plateau, as shares of the values."""


def squeeze(
    problem: BellmanSystem,
    solve: Callable[[BellmanSystem, float], BoundedValues],
    tolerance: float,
    scale: float,
) -> BoundedValues:
    """Bound the optimum from below and from above, for values of the size `scale`.

    Charging a little for each step can only lower the values, and makes delay costly. Letting the
    agent move freely within a plateau can only raise them. `solve(problem, tolerance)` gives an
    infinite bound where it cannot prove one.
    """
    results = []
    for charge, flatness in _ATTEMPTS:
        lower = solve(problem.with_reward(problem.reward - charge * scale), 10 * charge * scale)
        plateaus = _plateaus(problem, lower.values, flatness * scale)
        on_plateau = plateaus.component >= 0
        least_values = np.full(plateaus.component.max() + 1, np.inf)
        np.minimum.at(least_values, plateaus.component[on_plateau], lower.values[:-1][on_plateau])
        relaxed = Quotient(problem, plateaus, least_values)
        upper = solve(relaxed.problem, tolerance / 8) if lower.bound < np.inf else lower
        # The lower bound's error counts once for its values, and once more for its policy.
        gap = magnitude(upper.values[relaxed.representative] - lower.values)
        bound = gap + upper.bound + 2 * lower.bound
        results.append(lower._replace(bound=bound))
        if bound <= tolerance:
            break
    return min(results, key=lambda result: result.bound)


def _plateaus(problem: BellmanSystem, values: Floats, flatness: float) -> EndComponents:
    """Join the states between which unpaid pairs move with no change in value.

    In the relaxed problem, where moves within them are free, these are end components.
    """
    from scipy import sparse
    from scipy.sparse.csgraph import connected_components

    size = problem.size
    outcomes, target, _ = problem.equations.rows.listed()
    pair = owners(outcomes)
    source = problem.state[pair]
    steep = (np.abs(values[source] - values[target]) > flatness) | (target == size)
    flat = (problem.reward == 0) & ~any_in_group(steep, outcomes)
    sources = source[flat[pair]]
    targets = target[flat[pair]]
    graph = sparse.csr_array((np.ones(len(sources)), (sources, targets)), (size, size))
    labels = connected_components(graph, directed=False)[1]
    members = np.union1d(sources, targets)
    component = np.full(size, -1)
    component[members] = np.unique(labels[members], return_inverse=True)[1]
    return EndComponents(flat, component)
