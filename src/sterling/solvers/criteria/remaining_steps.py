"""An error bound for a stochastic shortest path problem, from the steps that remain.

The expected number of steps to the end takes the place that 1 / (1 − γ) has under a discount.
"""

import numpy as np

from sterling.arrays import Flags, Floats
from sterling.compiled.arithmetic import EPSILON
from sterling.solvers.end_components import end_components
from sterling.solvers.graphs import made_proper, steered_toward, terminal_states
from sterling.solvers.method_runner import (
    BoundedValues,
    MethodRunner,
    WarmStart,
    error_budget,
    is_enough,
)
from sterling.solvers.problem import NO_PAIR, BellmanSystem, magnitude
from sterling.solvers.solver_state import SolverState

_MOST_REFINEMENTS = 6
_MOST_FAILURES = 3
"""So many rounds may find no bound on the steps before the proof is given up."""

_FIRST_SPAN = 1e-3
"""As a share of the tolerance. It is enough for episodes of up to about a thousand steps."""

_RETRY_REDUCTION = 1e-6
"""With no bound on the steps, the next round cuts the errors to this share, to break near ties."""

_NEARLY_BEST = 100
"""A pair is nearly the best if its advantage is above minus this multiple of the largest one."""

_MOST_WIDENINGS = 30
_MOST_STEPS = 1e12

_STEPS_SPAN = 0.1
_MOST_STEPS_ERROR = 0.9
"""The steps are solved for only roughly, and are of no use with a Bellman error near 1."""

_PROBABILITY_ROUNDING_STEPS = 1e4


def bound_by_remaining_steps(
    problem: BellmanSystem, runner: MethodRunner, tolerance: float, warm_start: WarmStart
) -> BoundedValues:
    """Solve by iterative refinement, until the bound meets the tolerance.

    If no advantage exceeds `above`, and none of the policy's is under −`below`, then v* and the
    policy's value lie in v + [−below, above] · w, where w bounds the steps that remain. The bound
    is infinite if there is no such w that float64 can find.
    """
    span = _FIRST_SPAN * tolerance
    solver = SolverState(problem)
    if not warm_start.is_empty or not runner.attempt(solver, span):
        initial = _value_of_a_proper_policy(problem, runner.auxiliary(), span, warm_start)
        solver = SolverState(problem, initial, warm_start.policy)

    values: Floats = np.zeros(problem.size + 1)
    advantages = problem
    results = []
    failures = 0
    for _ in range(_MOST_REFINEMENTS):
        runner.converge(solver, span)
        correction = solver.in_original_order(solver.improved)
        values = values + correction
        advantages = advantages.shifted(correction)
        policy = made_proper(problem, solver.original_policy())
        taken = problem.pairs_taken(policy)
        above = advantages.reward.max(initial=0)
        below = -advantages.reward[taken].min(initial=0)
        steps = _most_steps(advantages, taken, above, runner.auxiliary())
        if steps < np.inf:
            floor = _input_rounding(problem, magnitude(values), steps)
            result = BoundedValues(values, policy, float((above + below) * steps + floor))
            if is_enough(result.bound, tolerance, floor):
                return result
            results.append(result)
            span = error_budget(tolerance, floor) / (2 * steps)
        else:
            failures += 1
            if failures == _MOST_FAILURES:
                break
            span = _RETRY_REDUCTION * (above + below)
        solver = SolverState(advantages, None, policy)
    if failures:
        return BoundedValues(values, policy, np.inf)
    return min(results, key=lambda result: result.bound)


def _input_rounding(problem: BellmanSystem, scale: float, steps: float) -> float:
    """What the rounding of the model's own numbers adds up to over an episode.

    A row of probabilities is read as summing to 1 exactly, so their rounding neither makes nor
    loses value on a plateau. They are allowed for over 10,000 steps, and rewards over all. A pair
    that ends with probability p pays its reward about 1 / p times at most.
    """
    ending = 1 - problem.expected(np.append(problem.has_action(), 0.0))
    paid = np.minimum(np.abs(problem.reward), 2 * scale) / np.maximum(ending, 1 / steps)
    of_rewards = EPSILON * (paid.max(initial=0) + problem.traits.cancelled * steps)
    of_probabilities = problem.input_rounding(scale) * min(steps, _PROBABILITY_ROUNDING_STEPS)
    return 2 * (of_probabilities + float(of_rewards))


def _value_of_a_proper_policy(
    problem: BellmanSystem, runner: MethodRunner, span: float, warm_start: WarmStart
) -> Floats | None:
    """A start from below. From above, values fall slowly around a cycle that loses little."""
    is_chain = np.diff(problem.equations.pairs).max() <= 1
    if is_chain:
        return warm_start.values
    if warm_start.policy is not None:
        policy = made_proper(problem, warm_start.policy)
    elif warm_start.values is not None:
        policy = made_proper(problem, SolverState(problem, warm_start.values).policy)
    else:
        undecided = np.full(problem.size, NO_PAIR)
        policy = steered_toward(problem, problem.every_pair(), terminal_states(problem), undecided)
    solver = SolverState(problem.under(policy), warm_start.values)
    runner.converge(solver, span)
    return solver.in_original_order(solver.improved)


def _most_steps(
    advantages: BellmanSystem, taken: Flags, above: float, runner: MethodRunner
) -> float:
    """The largest entry of a w ≥ 0 for which v + above · w is an upper bound on v*, or inf.

    w ≥ 1 + P w is needed only for the pairs that are nearly the best. Each other pair must have
    advantage + above · (P w − w) ≤ 0. That is checked, and those that fail it join the first kind.
    """
    near = taken | (advantages.reward > -_NEARLY_BEST * above)
    for _ in range(_MOST_WIDENINGS):
        if (near & ~taken).any() and end_components(advantages, near).inside.any():
            break  # These pairs can go on for ever.
        one_for_each_step = np.ones(np.count_nonzero(near))
        solver = SolverState(advantages.only(near).with_reward(one_for_each_step))
        solver.value_limit = _MOST_STEPS
        runner.converge(solver, _STEPS_SPAN)
        if not solver.high + solver.noise < _MOST_STEPS_ERROR:
            break
        # If 1 + P u − u ≤ e < 1, then w = u / (1 − e) has w ≥ 1 + P w.
        w = solver.in_original_order(solver.values) / (1 - solver.high - solver.noise)
        extra_steps = advantages.expected(w) - w[advantages.state] + advantages.rounding(w.max())
        violating = ~near & (advantages.reward + above * extra_steps > 0)
        if not violating.any():
            return max(float(w.max()), 1.0)
        near |= violating | (advantages.reward > advantages.reward[violating].min())
    return np.inf
