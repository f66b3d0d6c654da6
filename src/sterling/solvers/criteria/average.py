"""The long-run reward per step, in periodic and multichain problems too."""

from typing import NamedTuple

import numpy as np

from sterling.arrays import Flags, Floats, Integers
from sterling.solvers.criteria.gains import Gains, component_gains
from sterling.solvers.criteria.quotient import Quotient
from sterling.solvers.criteria.total import ending
from sterling.solvers.graphs import end_components
from sterling.solvers.method_runner import BoundedValues, MethodRunner, WarmStart
from sterling.solvers.problem import NO_PAIR, Problem, renumbered


class _Plan(NamedTuple):
    gain: BoundedValues
    component: Integers
    inner: Gains


def average(
    problem: Problem, runner: MethodRunner, tolerance: float
) -> tuple[BoundedValues, Floats]:
    """The optimal gains with a policy that attains them, and that policy's bias.

    An episode that ends gains 0 from then on.
    """
    plan = _best_gains(problem, runner, tolerance)
    gain, relative = _with_cheap_transients(problem, plan, runner.aside(), tolerance)
    chain = problem.under(gain.policy)
    # The bias is the solution of h + g = r + P h whose own long-run average is 0.
    levels = _best_gains(chain.with_reward(relative[chain.state]), runner.aside(), tolerance)
    return gain, relative - levels.gain.values


def _best_gains(problem: Problem, runner: MethodRunner, tolerance: float) -> _Plan:
    """Every policy ends up staying in an end component, so what matters is in which."""
    inside, component = end_components(problem, np.ones(len(problem.reward), bool))
    # Far more exact than asked, because errors in the gain add up in the bias.
    inner = component_gains(
        problem, inside, component, runner, lambda lo, hi: hi - lo < 1e-3 * tolerance
    )
    unpaid = problem.with_reward(np.zeros(len(problem.reward)))
    quotient = Quotient(unpaid, inside, component, (inner.low + inner.high) / 2)
    found = ending(quotient.problem, runner.aside(), tolerance / 4, WarmStart())
    bound = found.bound + float((inner.high - inner.low).max(initial=0))
    gain = BoundedValues(
        found.values[quotient.names], quotient.expand(found.policy, inner.policy), bound
    )
    return _Plan(gain, component, inner)


def keeps_gain(problem: Problem, gain: Floats, bound: float) -> Flags:
    """Which pairs lose no gain, as far as the bound can tell."""
    return problem.expected(gain) >= gain[problem.state] - 2 * bound - problem.rounding(
        np.abs(gain).max()
    )


def _with_cheap_transients(
    problem: Problem, plan: _Plan, runner: MethodRunner, tolerance: float
) -> tuple[BoundedValues, Floats]:
    """The gain ignores what is earned on the way to a component. Make the most of that too.

    Returns the improved plan, and values that solve h + g = r + P h under its policy.
    """
    (gain, policy, bound), component, inner = plan
    leaves = np.append(inner.policy != policy, False) & np.append(component >= 0, False)
    left = np.isin(component, component[leaves[:-1]])
    passing = ((component < 0) | left) & (policy != NO_PAIR)
    settled = np.append(~passing, True) * inner.relative
    if not passing.any():
        return plan.gain, settled
    # A component that is left for one with the same gain could be circled at no loss.
    losing = (component < 0) | (
        np.append(inner.high, 0)[component] < gain[:-1] - 2 * bound - tolerance
    )
    taken = problem.flags_of(policy)
    free = keeps_gain(problem, gain, bound) & losing[problem.state]
    rewards = problem.action_values(settled) - gain[problem.state]
    names = np.where(np.append(passing, False), np.arange(problem.size + 1), problem.size)

    def best_among(allowed: Flags) -> tuple[Integers, Floats]:
        pairs = np.flatnonzero(allowed & passing[problem.state])
        counts = np.bincount(problem.state[pairs], minlength=problem.size)
        way = ending(
            problem.with_reward(rewards).rebuilt(pairs, counts, names),
            runner,
            tolerance,
            WarmStart(),
        )
        return np.where(passing, renumbered(way.policy, pairs), policy), settled + way.values

    improved, relative = best_among(taken | free)
    if (improved == policy).all():
        return plan.gain, relative
    # Many losses that are each too small to see could add up, so the new policy is evaluated.
    attained = _best_gains(problem.under(improved), runner, tolerance).gain
    total_bound = bound + attained.bound + float(np.abs(gain - attained.values).max())
    if total_bound <= max(tolerance, 4 * bound):
        return BoundedValues(gain, improved, total_bound), relative
    return plan.gain, best_among(taken)[1]
