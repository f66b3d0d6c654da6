"""Total reward where equally good actions can put off the end almost for ever.

On such a plateau of values, no bound on the steps that remain is of any use. The optimum is then
squeezed between the solutions of two problems that have no plateaus. The construction is ours.
"""

import numpy as np

from sterling.arrays import Floats, owners
from sterling.models.segments import any_in_group
from sterling.solvers.criteria.quotient import Quotient
from sterling.solvers.criteria.reduction import CycleError, Reduction
from sterling.solvers.criteria.remaining_steps import bound_by_remaining_steps
from sterling.solvers.end_components import EndComponents
from sterling.solvers.method_runner import BoundedValues, MethodRunner, WarmStart
from sterling.solvers.methods.classic import direct
from sterling.solvers.problem import BellmanSystem, magnitude

_ATTEMPTS = [(1e-11, 1e-7), (1e-12, 1e-8), (1e-13, 1e-9), (1e-14, 1e-11)]
"""The charge for a step, and the largest difference within a plateau, as shares of the values."""


def solve_despite_plateaus(
    problem: BellmanSystem,
    runner: MethodRunner,
    tolerance: float,
    warm_start: WarmStart,
    aim: float | None = None,
) -> BoundedValues:
    """Solve a shortest path problem by the runner's method. The bound is inf if none is found.

    `aim` is a smaller tolerance, which is worth meeting only if there is no plateau.
    """
    result = bound_by_remaining_steps(problem, runner, aim or tolerance, warm_start)
    is_chain = problem.num_pairs == np.count_nonzero(problem.has_action())
    if result.bound < np.inf or is_chain:
        return result
    return _squeeze(problem, runner, tolerance, magnitude(result.values))


def _solve_variant(variant: BellmanSystem, runner: MethodRunner, tolerance: float) -> BoundedValues:
    # Only exact evaluations can tell actions apart that differ by so little.
    exact = MethodRunner(direct, runner.report)
    final = np.zeros(variant.size + 1)
    reduction = Reduction.of_total(variant, variant.every_pair(), final, exact)
    found = reduction.solve_quotient(bound_by_remaining_steps, exact, tolerance, WarmStart())
    return reduction.completed(found)


def _squeeze(
    problem: BellmanSystem, runner: MethodRunner, tolerance: float, scale: float
) -> BoundedValues:
    """Bound the optimum from below and from above, for values of the size `scale`.

    Charging a little for each step can only lower the values, and makes delay costly. Letting the
    agent move freely within a plateau can only raise them.
    """
    results = []
    for charge, flatness in _ATTEMPTS:
        charged = problem.with_reward(problem.reward - charge * scale)
        lower = _solve_variant(charged, runner, 10 * charge * scale)
        if lower.bound == np.inf:
            results.append(lower)
            continue
        plateaus = _plateaus(problem, lower.values, flatness * scale)
        on_plateau = plateaus.component >= 0
        least_values = np.full(plateaus.component.max() + 1, np.inf)
        np.minimum.at(least_values, plateaus.component[on_plateau], lower.values[:-1][on_plateau])
        relaxed = Quotient(problem, ~plateaus.inside, plateaus, least_values)
        try:
            upper = _solve_variant(relaxed.problem, runner, tolerance / 8)
        except CycleError:  # The free moves have closed a gainful cycle.
            results.append(lower._replace(bound=np.inf))
            continue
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
