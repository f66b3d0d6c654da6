"""Reaching a goal: the best total reward on the way, and the probability of getting there.

In both, the problem is on `rows_until(goal)`, and `goal` and `avoid` are disjoint sets of states.
The pairs of those states are ignored, and their policy is `NO_PAIR`.
"""

import numpy as np

from sterling.arrays import Flags, members
from sterling.solvers.criteria.by_components import solve_by_components
from sterling.solvers.criteria.qualitative import solve_qualitatively
from sterling.solvers.criteria.reduction import Reduction, without_rewards
from sterling.solvers.criteria.total import solve_reduced
from sterling.solvers.method_runner import BoundedValues, MethodRunner, WarmStart
from sterling.solvers.problem import NO_PAIR, BellmanSystem


def solve_total_to_goal(
    problem: BellmanSystem,
    goal: Flags,
    avoid: Flags,
    runner: MethodRunner,
    tolerance: float,
    warm_start: WarmStart,
) -> BoundedValues:
    """The best total reward over the policies that surely reach the goal, or -inf if none does.

    Such a policy neither enters `avoid` nor ends elsewhere, and free waiting is no way out. A
    gainful cycle from which the goal can be reached raises a `CycleError`.
    """
    reduction = Reduction.of_goal(problem, _pairs_outside(problem, goal | avoid), goal, runner)
    result = solve_reduced(reduction, runner, tolerance, warm_start)
    result.policy[avoid] = NO_PAIR
    return result


def solve_probability(
    problem: BellmanSystem,
    goal: Flags,
    avoid: Flags,
    minimize: bool,
    runner: MethodRunner,
    tolerance: float,
) -> BoundedValues:
    """The largest or the least probability of reaching the goal before `avoid`.

    It is the total reward if the goal is worth 1, or -1, and nothing else pays. The tolerance is
    relative. The relative bound holds in every state whose probability is 0 or above 1e-280.
    """
    final = np.append(goal, False) * (-1.0 if minimize else 1.0)
    problem = without_rewards(problem)
    if runner.is_automatic:
        found = solve_qualitatively(problem, goal | avoid, final, runner)
        if found is not None:
            return found._replace(values=np.abs(found.values))
    reduction = Reduction.of_total(problem, _pairs_outside(problem, goal | avoid), final, runner)
    own_runner = runner if runner.is_automatic else runner.auxiliary()
    result = reduction.completed(
        solve_by_components(reduction, own_runner, tolerance, WarmStart(), is_relative=True)
    )
    if not runner.is_automatic:
        result = _by_method(reduction, result, runner, tolerance)
    result.policy[goal | avoid] = NO_PAIR
    np.minimum(np.abs(result.values, out=result.values), 1.0, out=result.values)
    return result


def _by_method(
    reduction: Reduction, automatic: BoundedValues, runner: MethodRunner, tolerance: float
) -> BoundedValues:
    """A method proves an absolute bound, which must be a small share of the least probability.

    The automatic solution says how small that is, and where the probability is 0. It is returned
    if the method cannot get so near.
    """
    size = np.abs(automatic.values)
    is_zero = size == 0
    least = float(size[~is_zero].min(initial=1.0)) / (1 + (automatic.relative_bound or 0.0))
    found = solve_reduced(reduction, runner, tolerance * least, WarmStart())
    if found.bound > tolerance * least:
        runner.handed_over = True
        return automatic
    is_zero &= ~np.isnan(found.values)
    return BoundedValues(
        np.where(is_zero, 0.0, found.values),
        np.where(is_zero[:-1], automatic.policy, found.policy),
        found.bound,
        found.bound / least,
    )


def _pairs_outside(problem: BellmanSystem, states: Flags) -> Flags:
    allowed = problem.every_pair()
    allowed[members(problem.equations.pairs, np.flatnonzero(states))[0]] = False
    return allowed
