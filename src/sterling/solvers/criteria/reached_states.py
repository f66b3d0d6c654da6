"""A proof that covers only the states which the policy reaches, for real-time DP."""

import itertools
from collections.abc import Callable

import numpy as np

from sterling.arrays import Floats
from sterling.solvers.graphs import made_proper
from sterling.solvers.method_runner import BoundedValues, MethodRunner, WarmStart
from sterling.solvers.methods.real_time import rounds
from sterling.solvers.problem import NO_PAIR, Problem

_MOST_ROUNDS = 20_000

Criterion = Callable[[Problem, MethodRunner, float, WarmStart], BoundedValues]


def optimistic(problem: Problem) -> Floats | None:
    """The least constant that no value exceeds, if there is one: r + γ P c ≤ c for every pair."""
    live = np.append(np.diff(problem.equations.pairs) > 0, False)
    paying = problem.reward > 0
    leaving = 1 - problem.discount * problem.expected(1.0 * live)[paying] - problem.rounding(1.0)
    return live * (problem.reward[paying] / leaving).max(initial=0) if (leaving > 0).all() else None


def from_starts(
    solve: Criterion, problem: Problem, runner: MethodRunner, tolerance: float
) -> BoundedValues | None:
    """Values that began above the optimum stay above it, and a policy's own value is below it.

    None means that the whole problem must be solved. States that are not reached get NaN.
    """
    start, runner.starts = runner.starts, None
    if start is None:
        return None
    upper = optimistic(problem)
    if upper is None:
        rough = solve(problem, runner.aside(), 1e-2 * problem.traits.largest_reward, WarmStart())
        upper = rough.values + np.append(rough.policy != NO_PAIR, False) * rough.bound
    goal, has_action = tolerance / 10, np.diff(problem.equations.pairs) > 0
    for residual, policy in itertools.islice(rounds(problem, upper, start, True), _MOST_ROUNDS):
        runner.record(residual)
        if residual > goal:
            continue
        chain = problem.under(policy)
        own = np.where(policy == NO_PAIR, NO_PAIR, chain.equations.pairs[:-1])
        if problem.discount < 1 or made_proper(chain, own) is own:
            lower = solve(
                chain,
                runner.aside(),
                tolerance / 10,
                WarmStart(upper * np.append(own != NO_PAIR, 0)),
            )
            skipped = np.append(has_action & (policy == NO_PAIR), False)
            bound = float(np.abs(upper - lower.values)[~skipped].max()) + 2 * lower.bound
            if bound <= tolerance:
                return BoundedValues(np.where(skipped, np.nan, lower.values), policy, bound)
        if residual == 0:
            break
        goal = residual / 10
    runner.handed_over = True
    return None
