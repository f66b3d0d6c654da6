"""The undiscounted sum of rewards."""

import numpy as np

from sterling.arrays import Flags, Floats
from sterling.compiled.arithmetic import EPSILON
from sterling.errors import SterlingError
from sterling.solvers.criteria.gains import component_gains
from sterling.solvers.criteria.plateaus import squeezed
from sterling.solvers.criteria.quotient import Quotient
from sterling.solvers.criteria.reached_states import Criterion, from_starts
from sterling.solvers.graphs import approach, end_components, finished, made_proper, surely_ending
from sterling.solvers.method_runner import BoundedValues, MethodRunner, WarmStart, is_enough, room
from sterling.solvers.methods.classic import direct
from sterling.solvers.problem import NO_PAIR, Problem, magnitude, renumbered
from sterling.solvers.solver_state import SolverState

_MOST_STEPS = 1e12


class CycleError(Exception):
    """Rewards can be collected for ever around `state`: surely, or as far as float64 can tell."""

    def __init__(self, state: int, surely: bool) -> None:
        self.state, self.surely = state, surely


def total(
    problem: Problem, runner: MethodRunner, tolerance: float, warm_start: WarmStart
) -> BoundedValues:
    return _reduced(ending, problem, runner, tolerance, warm_start)


def _reduced(
    solve: Criterion,
    problem: Problem,
    runner: MethodRunner,
    tolerance: float,
    warm_start: WarmStart,
) -> BoundedValues:
    """Reduce any problem to one in which a policy that may never end is worth -inf.

    Staying for ever where every reward is 0 counts as ending. A state from which no policy surely
    ends is worth -inf.
    """
    idle, component = end_components(problem, problem.reward == 0)
    quotient = Quotient(problem, idle, component, np.zeros(component.max() + 1))
    collapsed = quotient.problem
    _refuse_gainful_cycles(collapsed, runner.aside())
    kept = surely_ending(collapsed)
    safe = collapsed if kept.all() else collapsed.only(kept)
    live = np.append(np.diff(safe.equations.pairs) > 0, False)
    doomed = np.append(np.diff(collapsed.equations.pairs) > 0, False) & ~live

    if runner.starts is not None:
        runner.starts = 1.0 * np.bincount(quotient.names[:-1], runner.starts, problem.size)
    values = None if warm_start.values is None else warm_start.values * live
    found = solve(
        safe, runner, tolerance, WarmStart(values, warm_start.policy if safe is problem else None)
    )

    policy = renumbered(found.policy, np.flatnonzero(kept))
    policy[doomed[:-1]] = collapsed.equations.pairs[doomed]
    stay = np.full(problem.size, NO_PAIR)
    stay[problem.state[idle]] = np.flatnonzero(idle)
    values = np.where(doomed, -np.inf, found.values)[quotient.names]
    return BoundedValues(values, quotient.expand(policy, stay), found.bound)


def _refuse_gainful_cycles(problem: Problem, runner: MethodRunner) -> None:
    if problem.reward.max(initial=0) <= 0:
        return
    inside, component = end_components(problem, np.ones(len(problem.reward), bool))
    paying = np.unique(component[problem.state[inside & (problem.reward > 0)]])
    if not len(paying):
        return
    component = np.where(np.isin(component, paying), np.searchsorted(paying, component), -1)
    inside &= component[problem.state] >= 0
    gains = component_gains(
        problem, inside, component, runner, lambda lo, hi: (hi < 0) | (lo > 0).any()
    )
    if gains.high.max() >= 0:
        worst = gains.low.argmax() if gains.low.max() > 0 else gains.high.argmax()
        # The best policy's own cycles are the ones to blame.
        on_cycle = end_components(problem, problem.flags_of(gains.policy))[1] >= 0
        raise CycleError(int(np.argmax(on_cycle & (component == worst))), gains.low[worst] > 0)


def ending(
    problem: Problem, runner: MethodRunner, tolerance: float, warm_start: WarmStart
) -> BoundedValues:
    """Solve a problem in which every state can surely end, and every cycle loses."""
    if reached := from_starts(ending, problem, runner, tolerance):
        return reached
    answer = _by_steps(problem, runner, tolerance, warm_start)
    if answer.bound == np.inf:

        def solve(other: Problem, within: float) -> BoundedValues:
            # Only exact evaluations can tell actions apart that differ by so little.
            try:
                return _reduced(
                    _by_steps, other, MethodRunner(direct, runner.report), within, WarmStart()
                )
            except CycleError:
                return answer

        runner.handed_over = True
        answer = squeezed(problem, solve, tolerance, magnitude(answer.values))
    if answer.bound == np.inf:
        raise SterlingError(
            "Some states take so many steps to leave that float64 cannot prove their values. "
            "Give a discount below 1, or a horizon."
        )
    return answer


def _by_steps(
    problem: Problem, runner: MethodRunner, tolerance: float, warm_start: WarmStart
) -> BoundedValues:
    """If no advantage exceeds `up`, and none of the policy's is below −`down`, then v* and the
    policy's value lie in v + [−down, up] · w, where w bounds the steps that remain.

    The bound is infinite if there is no such w that float64 can find.
    """
    span, values, lacking = 1e-3 * tolerance, np.zeros(problem.size + 1), problem
    solver = SolverState(problem)
    if any(given is not None for given in warm_start) or not runner.attempt(solver, span):
        solver = SolverState(
            problem, _from_below(problem, runner.aside(), span, warm_start), warm_start.policy
        )
    answers, failures = [], 0
    for _ in range(6):
        runner.settle(solver, span)
        found = solver.in_first_order(solver.improved)
        values, lacking = values + found, lacking.shifted(found)
        policy = made_proper(problem, solver.greedy())
        taken = problem.flags_of(policy)
        up, down = lacking.reward.max(initial=0), -lacking.reward[taken].min(initial=0)
        steps, span = _most_steps(lacking, taken, up, runner.aside()), 1e-6 * (up + down)
        answer = BoundedValues(values, policy, np.inf)
        if steps < np.inf:
            floor = _input_rounding(problem, magnitude(values), steps)
            answer = answer._replace(bound=float((up + down) * steps + floor))
            if is_enough(answer.bound, tolerance, floor):
                return answer
            span = room(tolerance, floor) / (2 * steps)
        answers.append(answer)
        if (failures := failures + (steps == np.inf)) == 3:
            break
        solver = SolverState(lacking, None, policy)
    return answer._replace(bound=np.inf) if failures else min(answers, key=lambda one: one.bound)


def _input_rounding(problem: Problem, scale: float, steps: float) -> float:
    """What the rounding of the model's own numbers adds up to over an episode.

    A row of probabilities is read as summing to 1 exactly, so their rounding neither makes nor
    loses value on a plateau. They are allowed for over 10,000 steps, and rewards over all.
    """
    ending = 1 - problem.expected(np.append(np.ones(problem.size), 0.0))
    paid = np.minimum(np.abs(problem.reward), 2 * scale) / np.maximum(ending, 1 / steps)
    rewards = EPSILON * (paid.max(initial=0) + problem.traits.cancelled * steps)
    return 2 * (problem.input_rounding(scale) * min(steps, 1e4) + float(rewards))


def _from_below(
    problem: Problem, runner: MethodRunner, span: float, warm_start: WarmStart
) -> Floats | None:
    """The value of a policy that ends. From above, a cycle that loses little is left slowly."""
    if np.diff(problem.equations.pairs).max() <= 1:
        return warm_start.values
    if warm_start.values is None and warm_start.policy is None:
        everything, nothing = np.ones(len(problem.reward), bool), np.full(problem.size, NO_PAIR)
        policy = approach(problem, everything, finished(problem), nothing)
    else:
        greedy = (
            SolverState(problem, *warm_start).policy
            if warm_start.policy is None
            else warm_start.policy
        )
        policy = made_proper(problem, greedy)
    solver = SolverState(problem.under(policy), warm_start.values)
    runner.settle(solver, span)
    return solver.in_first_order(solver.improved)


def _most_steps(advantages: Problem, taken: Flags, up: float, runner: MethodRunner) -> float:
    """The largest entry of a w ≥ 0 for which v + up · w is an upper bound, or inf.

    w ≥ 1 + P w is needed only for the pairs that are nearly as good as the best. The others have
    advantages too low to spoil the bound, which is checked.
    """
    near = taken | (advantages.reward > -100 * up)
    for _ in range(30):
        if (near & ~taken).any() and end_components(advantages, near)[0].any():
            break
        solver = SolverState(advantages.only(near).with_reward(np.ones(np.count_nonzero(near))))
        solver.limit = _MOST_STEPS
        runner.settle(solver, 0.1)
        if not solver.high + solver.noise < 0.9:
            break
        w = solver.in_first_order(solver.values) / (1 - solver.high - solver.noise)
        longer = advantages.expected(w) - w[advantages.state] + advantages.rounding(w.max())
        spoilers = ~near & (advantages.reward + up * longer > 0)
        if not spoilers.any():
            return max(float(w.max()), 1.0)
        near |= spoilers | (advantages.reward > advantages.reward[spoilers].min())
    return np.inf
