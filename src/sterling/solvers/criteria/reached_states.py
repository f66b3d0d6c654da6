"""A proof that covers only the states which the policy reaches, for real-time DP."""

import itertools
from collections.abc import Callable

import numpy as np

from sterling.arrays import Floats, Integers
from sterling.solvers.graphs import made_proper
from sterling.solvers.method_runner import BoundedValues, MethodRunner, WarmStart
from sterling.solvers.methods.real_time import rtdp_rounds
from sterling.solvers.problem import NO_PAIR, BellmanSystem

_MOST_ROUNDS = 20_000

_ROUGH_TOLERANCE = 1e-2
"""For a first upper bound where no constant is one, as a share of the largest reward."""

Criterion = Callable[[BellmanSystem, MethodRunner, float, WarmStart], BoundedValues]


def constant_upper_bound(problem: BellmanSystem) -> Floats | None:
    """The least constant c with r + γ P c ≤ c for every pair, if there is one. Then v* ≤ c."""
    acting = np.append(problem.has_action(), False).astype(float)
    paying = problem.reward > 0
    leaving = 1 - problem.discount * problem.expected(acting)[paying] - problem.rounding(1.0)
    if not (leaving > 0).all():
        return None
    return acting * (problem.reward[paying] / leaving).max(initial=0)


def solve_reached_states(
    solve: Criterion, problem: BellmanSystem, runner: MethodRunner, tolerance: float
) -> BoundedValues | None:
    """Values that began above the optimum stay above it, and a policy's own value is below it.

    States that are not reached get NaN. None means that the whole problem must be solved, because
    the runner has no start or the two bounds did not meet. The runner's start is used up.
    """
    start = runner.starts
    if start is None:
        return None
    runner.starts = None
    upper = constant_upper_bound(problem)
    if upper is None:
        rough_tolerance = _ROUGH_TOLERANCE * problem.traits.largest_reward
        rough = solve(problem, runner.auxiliary(), rough_tolerance, WarmStart())
        upper = rough.values + np.append(rough.policy != NO_PAIR, False) * rough.bound

    goal = tolerance / 10
    rounds = rtdp_rounds(problem, upper, start, round_up=True)
    for residual, policy in itertools.islice(rounds, _MOST_ROUNDS):
        runner.record(residual)
        if residual > goal:
            continue
        result = _bound_policy(solve, problem, policy, upper, runner.auxiliary(), tolerance / 10)
        if result is not None and result.bound <= tolerance:
            return result
        if residual == 0:
            break
        goal = residual / 10
    runner.handed_over = True
    return None


def _bound_policy(
    solve: Criterion,
    problem: BellmanSystem,
    policy: Integers,
    upper: Floats,
    runner: MethodRunner,
    tolerance: float,
) -> BoundedValues | None:
    """The policy's values, with their gap to `upper` as the bound. None if it may never end."""
    chain = problem.under(policy)
    in_chain = np.where(policy == NO_PAIR, NO_PAIR, chain.equations.pairs[:-1])
    if problem.discount == 1 and made_proper(chain, in_chain) is not in_chain:
        return None
    acting = np.append(policy != NO_PAIR, False)
    lower = solve(chain, runner, tolerance, WarmStart(upper * acting))
    unreached = np.append(problem.has_action(), False) & ~acting
    bound = float(np.abs(upper - lower.values)[~unreached].max()) + 2 * lower.bound
    return BoundedValues(np.where(unreached, np.nan, lower.values), policy, bound)
