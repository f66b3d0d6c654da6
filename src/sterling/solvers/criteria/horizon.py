"""The sum of rewards over a fixed number of steps. Row t is for t steps gone by."""

from collections.abc import Callable

import numpy as np

from sterling import checks
from sterling.arrays import INDEX, Flags, Floats, Integers, offsets_of
from sterling.models.dead_ends import Lifetimes
from sterling.solvers.criteria.total import ending
from sterling.solvers.method_runner import BoundedValues, MethodRunner, WarmStart
from sterling.solvers.problem import NO_PAIR, Problem, magnitude, renumbered
from sterling.solvers.solver_state import SolverState


def _table(problem: Problem, horizon: int, final: Floats) -> Floats:
    checks.fits_in_memory(
        f"A horizon of {horizon:,} steps over {problem.size:,} states",
        28 * horizon * (problem.size + 1),
        "Use a shorter horizon, a discount, or criterion='average'.",
    )
    values = np.zeros((horizon + 1, problem.size + 1))
    values[horizon] = final
    return values


def _finite_size(values: Floats) -> float:
    return magnitude(np.nan_to_num(values, neginf=0))


def _step_error(problem: Problem, scale: float) -> float:
    return 2 * (problem.rounding(scale) + problem.input_rounding(scale))


def _with_dead_ends(
    problem: Problem, answer: BoundedValues, lifetimes: Lifetimes | None
) -> BoundedValues:
    """Give -inf, and the first action, to each state that cannot last the steps that are left."""
    if lifetimes is not None:
        values, policy, _ = answer
        pairs = problem.equations.pairs
        lost = lifetimes.of_states < np.arange(len(policy), 0, -1)[:, None]
        values[:-1, :-1][lost] = -np.inf
        np.copyto(policy, pairs[:-1], where=lost & (np.diff(pairs) > 0))
    return answer


def backward_induction(
    problem: Problem, runner: MethodRunner, horizon: int, final: Floats, lifetimes: Lifetimes | None
) -> BoundedValues:
    """v_t = T v_{t+1}, which is exact but for rounding.

    With dead ends, each step uses only the pairs that last for the steps that are left.
    """
    values, policy = _table(problem, horizon, final), np.empty((horizon, problem.size), INDEX)
    solver, error, bound = SolverState(problem), 0.0, 0.0
    kept = None
    for step in reversed(range(horizon)):
        scale = 0.0
        if lifetimes is not None and (lifetimes.of_pairs == horizon - step - 1).any():
            lasting = lifetimes.of_pairs >= horizon - step
            solver, kept = SolverState(problem.only(lasting)), np.flatnonzero(lasting)
            # States that have just lost their last pair still had a value one step later.
            solver.forget_ceilings()
            scale = magnitude(values[step + 1])
        solver.values = values[step + 1]
        solver.backup()
        values[step] = solver.improved
        policy[step] = solver.policy if kept is None else renumbered(solver.policy, kept)
        error = problem.discount * error + _step_error(problem, max(scale, solver.scale))
        bound = max(bound, error)
        runner.record(solver.residual)
    return _with_dead_ends(problem, BoundedValues(values, policy, bound), lifetimes)


def follow(
    problem: Problem, horizon: int, final: Floats, weights: Callable[[int], Floats], dead_end: Flags
) -> tuple[Floats, float]:
    """The values of a policy, given its weight on each pair at each step, and their bound.

    A NaN weight marks a state where the policy is not defined, and spreads to the values.
    """
    values, error, bound = _table(problem, horizon, final), 0.0, 0.0
    most_pairs = int(np.diff(problem.equations.pairs).max())
    for step in reversed(range(horizon)):
        weight = weights(step)
        taken = np.flatnonzero(weight)
        q = problem.action_values(values[step + 1])[taken]
        values[step] = np.bincount(problem.state[taken], weight[taken] * q, problem.size + 1)
        values[step, :-1][dead_end] = -np.inf
        terms = np.append(q, values[step + 1])
        error = problem.discount * error + (1 + most_pairs / 8) * _step_error(
            problem, _finite_size(terms)
        )
        bound = max(bound, error)
    return values, bound


def unrolled(
    problem: Problem,
    runner: MethodRunner,
    tolerance: float,
    horizon: int,
    final: Floats,
    lifetimes: Lifetimes | None,
) -> BoundedValues:
    """Solve by any method, with the step as part of the state. Discounting becomes ending."""
    e, size, values = problem.equations, problem.size, _table(problem, horizon, final)
    pairs, discount = len(e.reward), problem.discount
    checks.fits_in_memory(
        f"This method, over {horizon:,} steps,",
        100 * horizon * problem.num_outcomes,
        "Use method='auto'.",
    )
    at = e.outcomes[1:].astype(np.int64) if discount < 1 else np.arange(0)
    successor, probability = np.insert(e.rows.successor, at, size), discount * e.rows.probability
    lengths: Integers = np.diff(e.outcomes) + (discount < 1)
    later = size * np.arange(1, horizon + 1)[:, None] + successor
    rewards = np.repeat(e.reward[None], horizon, axis=0)
    rewards[-1] = problem.action_values(final)
    long = Problem.of_arrays(
        offsets_of(np.tile(np.diff(e.pairs), horizon)),
        offsets_of(np.tile(lengths, horizon)),
        np.where(successor == size, size * horizon, np.minimum(later, size * horizon)).ravel(),
        np.tile(np.insert(probability, at, 1 - discount), horizon),
        rewards.ravel(),
        problem.with_reward(e.reward, 1.0),
    )
    if runner.starts is not None:
        runner.starts = np.append(runner.starts, np.zeros(size * (horizon - 1)))
    if lifetimes is None:
        found = ending(long, runner, tolerance / 2, WarmStart())
    else:
        lasting = (lifetimes.of_pairs >= np.arange(horizon, 0, -1)[:, None]).ravel()
        found = ending(long.only(lasting), runner, tolerance / 2, WarmStart())
        found = found._replace(policy=renumbered(found.policy, np.flatnonzero(lasting)))
    values[:-1, :-1] = found.values[:-1].reshape(horizon, size)
    policy = np.where(found.policy == NO_PAIR, NO_PAIR, found.policy % max(pairs, 1))
    bound = found.bound + _step_error(problem, _finite_size(values))
    return _with_dead_ends(
        problem, BoundedValues(values, policy.reshape(horizon, size), bound), lifetimes
    )
