"""The sum of rewards over a fixed number of steps. Row t of an array is for t steps gone by."""

from collections.abc import Callable

import numpy as np

from sterling import checks
from sterling.arrays import INDEX, Flags, Floats, Integers, offsets_of
from sterling.models.dead_ends import Lifetimes
from sterling.solvers.criteria.total import solve_shortest_path
from sterling.solvers.method_runner import BoundedValues, MethodRunner, WarmStart, solver_for
from sterling.solvers.problem import NO_PAIR, BellmanSystem, finite_magnitude, magnitude, renumbered

_BYTES_PER_VALUE = 28
_BYTES_PER_UNROLLED_OUTCOME = 100


def backward_induction(
    system_at: Callable[[int], BellmanSystem],
    runner: MethodRunner,
    horizon: int,
    final: Floats,
    lifetimes_at: Callable[[int], Lifetimes | None] = lambda _: None,
) -> BoundedValues:
    """v_t = T_t v_{t+1}, which is exact but for rounding.

    Each step adds its own rounding to γ times the error of the step after it. With dead ends, each
    step uses only the pairs that last for the steps that are left.
    """
    values = _table_of_values(horizon, final)
    policy = np.empty((horizon, len(final) - 1), INDEX)
    problem: BellmanSystem | None = None
    origins = None
    error = 0.0
    bound = 0.0
    for step in reversed(range(horizon)):
        steps_left = horizon - step
        later, problem = problem, system_at(step)
        lifetimes = lifetimes_at(step)
        loses_pairs = lifetimes is not None and (lifetimes.of_pairs == steps_left - 1).any()
        scale = 0.0
        if problem is not later or loses_pairs:
            lasting = None if lifetimes is None else lifetimes.of_pairs >= steps_left
            origins = None if lasting is None else np.flatnonzero(lasting)
            solver = solver_for(problem if lasting is None else problem.only(lasting))
            scale = magnitude(values[step + 1])
            if scale:  # States that have no pair now may have had a value one step later.
                solver.forget_ceilings()
        solver.values = values[step + 1]
        solver.backup()
        values[step] = solver.improved
        policy[step] = solver.policy if origins is None else renumbered(solver.policy, origins)
        error = problem.discount * error + _step_error(problem, max(scale, solver.scale))
        bound = max(bound, error)
        runner.record(solver.residual)
    return _with_dead_ends(BoundedValues(values, policy, bound), system_at, lifetimes_at)


def evaluate_over_horizon(
    system_at: Callable[[int], BellmanSystem],
    horizon: int,
    final: Floats,
    weights: Callable[[int], Floats],
    dead_ends: Callable[[int], Flags],
) -> tuple[Floats, float]:
    """The values of a policy, given its weight on each pair at each step, and their bound.

    A NaN weight marks a state where the policy is not defined, and spreads to the values.
    """
    values = _table_of_values(horizon, final)
    problem = None
    error = 0.0
    bound = 0.0
    for step in reversed(range(horizon)):
        later, problem = problem, system_at(step)
        if problem is not later:  # Averaging over a state's pairs rounds once more for each.
            averaging = 1 + int(np.diff(problem.equations.pairs).max()) / 8
        weight = weights(step)
        taken = np.flatnonzero(weight)
        q = problem.action_values(values[step + 1])[taken]
        values[step] = np.bincount(problem.state[taken], weight[taken] * q, problem.size + 1)
        values[step, :-1][dead_ends(step)] = -np.inf
        scale = finite_magnitude(np.append(q, values[step + 1]))
        error = problem.discount * error + averaging * _step_error(problem, scale)
        bound = max(bound, error)
    return values, bound


def solve_unrolled(
    problem: BellmanSystem,
    runner: MethodRunner,
    tolerance: float,
    horizon: int,
    final: Floats,
    lifetimes: Lifetimes | None,
) -> BoundedValues:
    """Solve by any method, as a shortest path problem in which the step is part of the state."""
    size = problem.size
    values = _table_of_values(horizon, final)
    unrolled = _unroll(problem, horizon, final)
    if runner.starts is not None:
        runner.starts = np.append(runner.starts, np.zeros(size * (horizon - 1)))
    if lifetimes is None:
        found = solve_shortest_path(unrolled, runner, tolerance / 2, WarmStart())
        chosen = found.policy
    else:
        lasting = (lifetimes.of_pairs >= _steps_left(horizon)).ravel()
        found = solve_shortest_path(unrolled.only(lasting), runner, tolerance / 2, WarmStart())
        chosen = renumbered(found.policy, np.flatnonzero(lasting))
    values[:-1, :-1] = found.values[:-1].reshape(horizon, size)
    policy = np.where(chosen == NO_PAIR, NO_PAIR, chosen % max(problem.num_pairs, 1))
    # The terminal values went into the last step's rewards by one backup, which was rounded.
    bound = found.bound + _step_error(problem, finite_magnitude(values))
    result = BoundedValues(values, policy.reshape(horizon, size), bound)
    return _with_dead_ends(result, lambda _: problem, lambda _: lifetimes)


def _unroll(problem: BellmanSystem, horizon: int, final: Floats) -> BellmanSystem:
    """State s at step t becomes t · size + s. A discount becomes a chance of 1 − γ of ending."""
    checks.fits_in_memory(
        f"This method, over {horizon:,} steps,",
        _BYTES_PER_UNROLLED_OUTCOME * horizon * problem.num_outcomes,
        "Use method='auto'.",
    )
    equations = problem.equations
    size = problem.size
    outcomes, successor, probability = equations.rows.listed()
    probability = problem.discount * probability
    lengths: Integers = np.diff(outcomes)
    if problem.discount < 1:
        row_ends = outcomes[1:].astype(np.int64)
        successor = np.insert(successor, row_ends, size)
        probability = np.insert(probability, row_ends, 1 - problem.discount)
        lengths = lengths + 1
    end = size * horizon
    at_next_step = size * np.arange(1, horizon + 1)[:, None] + successor
    rewards = np.repeat(problem.reward[None], horizon, axis=0)
    rewards[-1] = problem.action_values(final)
    return BellmanSystem.of_arrays(
        offsets_of(np.tile(np.diff(equations.pairs), horizon)),
        offsets_of(np.tile(lengths, horizon)),
        np.where(successor == size, end, np.minimum(at_next_step, end)).ravel(),
        np.tile(probability, horizon),
        rewards.ravel(),
        like=problem.with_reward(problem.reward, 1.0),
    )


def _table_of_values(horizon: int, final: Floats) -> Floats:
    checks.fits_in_memory(
        f"A horizon of {horizon:,} steps over {len(final) - 1:,} states",
        _BYTES_PER_VALUE * horizon * len(final),
        "Use a shorter horizon, a discount, or criterion='average'.",
    )
    values = np.zeros((horizon + 1, len(final)))
    values[horizon] = final
    return values


def _steps_left(horizon: int) -> Integers:
    """A column with an entry for each step."""
    return np.arange(horizon, 0, -1)[:, None]


def _step_error(problem: BellmanSystem, scale: float) -> float:
    """One backup's rounding and the model's, doubled because it can also mislead the policy."""
    return 2 * (problem.rounding(scale) + problem.input_rounding(scale))


def _with_dead_ends(
    result: BoundedValues,
    system_at: Callable[[int], BellmanSystem],
    lifetimes_at: Callable[[int], Lifetimes | None],
) -> BoundedValues:
    """Give -inf, and the first action, to each state that cannot last the steps that are left."""
    horizon = len(result.policy)
    for step in range(horizon):
        lifetimes = lifetimes_at(step)
        if lifetimes is None:
            break
        problem = system_at(step)
        lost = lifetimes.of_states < horizon - step
        result.values[step, :-1][lost] = -np.inf
        first = problem.equations.pairs[:-1]
        np.copyto(result.policy[step], first, where=lost & problem.has_action())
    return result
