"""The undiscounted sum of rewards, by reduction to a stochastic shortest path problem."""

import numpy as np

from sterling.arrays import Flags, Floats
from sterling.errors import SterlingError
from sterling.solvers.criteria.gains import component_gains
from sterling.solvers.criteria.plateaus import squeeze
from sterling.solvers.criteria.quotient import Quotient
from sterling.solvers.criteria.reached_states import Criterion, solve_reached_states
from sterling.solvers.criteria.remaining_steps import bound_by_remaining_steps
from sterling.solvers.graphs import EndComponents, end_components, surely_ending
from sterling.solvers.method_runner import BoundedValues, MethodRunner, WarmStart
from sterling.solvers.methods.classic import direct
from sterling.solvers.problem import NO_PAIR, BellmanSystem, magnitude, renumbered


class CycleError(Exception):
    """Rewards can be collected for ever around `state`: surely, or as far as float64 can tell."""

    def __init__(self, state: int, surely: bool) -> None:
        self.state = state
        self.surely = surely


def solve_total(
    problem: BellmanSystem, runner: MethodRunner, tolerance: float, warm_start: WarmStart
) -> BoundedValues:
    """Staying for ever where every reward is 0 counts as ending.

    A state from which no policy surely ends is worth -inf.
    """
    return _reduce_and_solve(solve_shortest_path, problem, runner, tolerance, warm_start)


def solve_shortest_path(
    problem: BellmanSystem, runner: MethodRunner, tolerance: float, warm_start: WarmStart
) -> BoundedValues:
    """Solve a problem in which every state can surely end, and every cycle loses.

    Those are the assumptions of Bertsekas and Tsitsiklis (1991), under which v* is unique.
    """
    reached = solve_reached_states(solve_shortest_path, problem, runner, tolerance)
    if reached is not None:
        return reached
    first_try = bound_by_remaining_steps(problem, runner, tolerance, warm_start)
    if first_try.bound != np.inf:
        return first_try

    def solve_variant(variant: BellmanSystem, within: float) -> BoundedValues:
        # Only exact evaluations can tell actions apart that differ by so little.
        exact = MethodRunner(direct, runner.report)
        try:
            return _reduce_and_solve(bound_by_remaining_steps, variant, exact, within, WarmStart())
        except CycleError:
            return first_try

    runner.handed_over = True
    result = squeeze(problem, solve_variant, tolerance, magnitude(first_try.values))
    if result.bound == np.inf:
        raise SterlingError(
            "Some states take so many steps to leave that float64 cannot prove their values. "
            "Give a discount below 1, or a horizon."
        )
    return result


def _reduce_and_solve(
    solve: Criterion,
    problem: BellmanSystem,
    runner: MethodRunner,
    tolerance: float,
    warm_start: WarmStart,
) -> BoundedValues:
    """Collapse the end components that pay nothing, and drop the pairs that may never end.

    What is left is a shortest path problem, for `solve`.
    """
    idle = end_components(problem, problem.reward == 0)
    quotient = Quotient(problem, idle, np.zeros(idle.component.max() + 1))
    collapsed = quotient.problem
    _refuse_gainful_cycles(collapsed, runner.auxiliary())
    kept = surely_ending(collapsed)
    safe = collapsed if kept.all() else collapsed.only(kept)
    can_end = np.append(safe.has_action(), False)
    doomed = np.append(collapsed.has_action(), False) & ~can_end

    if runner.starts is not None:
        starts = np.bincount(quotient.representative[:-1], runner.starts, problem.size)
        runner.starts = starts.astype(float)
    safe_start = WarmStart(
        values=None if warm_start.values is None else warm_start.values * can_end,
        policy=warm_start.policy if safe is problem else None,
    )
    found = solve(safe, runner, tolerance, safe_start)

    policy = renumbered(found.policy, np.flatnonzero(kept))
    policy[doomed[:-1]] = collapsed.equations.pairs[doomed]
    staying = np.full(problem.size, NO_PAIR)
    staying[problem.state[idle.inside]] = np.flatnonzero(idle.inside)
    values = np.where(doomed, -np.inf, found.values)[quotient.representative]
    return BoundedValues(values, quotient.expand(policy, staying), found.bound)


def _refuse_gainful_cycles(problem: BellmanSystem, runner: MethodRunner) -> None:
    """Prove that every end component's best gain is negative, or raise a `CycleError`."""
    if problem.reward.max(initial=0) <= 0:
        return
    inside, component = end_components(problem, problem.every_pair())
    paying = np.unique(component[problem.state[inside & (problem.reward > 0)]])
    if not len(paying):
        return
    component = np.where(np.isin(component, paying), np.searchsorted(paying, component), -1)
    inside &= component[problem.state] >= 0

    def is_settled(low: Floats, high: Floats) -> Flags:
        """A component surely loses, or some other one surely gains."""
        return (high < 0) | (low > 0).any()

    gains = component_gains(problem, EndComponents(inside, component), runner, is_settled)
    if gains.high.max() >= 0:
        worst = gains.low.argmax() if gains.low.max() > 0 else gains.high.argmax()
        # The best policy's own cycles are the ones to blame.
        on_cycle = end_components(problem, problem.pairs_taken(gains.policy)).component >= 0
        state = int(np.argmax(on_cycle & (component == worst)))
        raise CycleError(state, surely=gains.low[worst] > 0)
