"""Real-time dynamic programming (Barto, Bradtke and Singh 1995)."""

from collections.abc import Iterator

import numpy as np
from numpy.random import Generator

from sterling.arrays import INDEX, Flags, Floats, Integers
from sterling.compiled import kernel, part
from sterling.models.sampling import draw
from sterling.solvers.problem import NO_PAIR, Equations, Problem, magnitude
from sterling.solvers.solver_state import SolverState

_TRIAL_STEPS = 200


@part
def _greedy(e: Equations, values: Floats, state: int) -> tuple[float, int]:
    best, choice = 0.0, INDEX(NO_PAIR)
    for pair in range(e.pairs[state], e.pairs[state + 1]):
        q = e.q(pair, values)
        if choice == NO_PAIR or q > best:
            best, choice = q, INDEX(pair)
    return best, choice


@kernel
def _trials(
    e: Equations,
    values: Floats,
    pad: float,
    starts: Integers,
    cumulative: Floats,
    steps: int,
    rng: Generator,
) -> None:
    """v(S) ← max_a q(S, a), then take the greedy action and sample S′."""
    end = state = len(values) - 1
    for step in range(steps):
        if state == end or step % _TRIAL_STEPS == 0:
            state = starts[draw(cumulative, 0, len(starts), rng)]
        value, pair = _greedy(e, values, state)
        if pair == NO_PAIR:
            state = end
            continue
        values[state], left = value + pad, rng.random()
        for k in range(e.outcomes[pair], e.outcomes[pair + 1]):
            state, left = e.rows.successor[k], left - e.rows.probability[k]
            if left < 0:
                break


@kernel
def _check(
    e: Equations,
    values: Floats,
    pad: float,
    policy: Integers,
    seen: Flags,
    order: Integers,
    count: int,
) -> tuple[float, int]:
    """Back up every state that the greedy policy reaches from order[:count], the farthest first.

    Trials alone would seldom visit the unlikely ones. Returns their largest error and their number.
    """
    done, residual = 0, 0.0
    while done < count:
        state = order[done]
        done += 1
        value, pair = _greedy(e, values, state)
        policy[state], residual = pair, max(residual, abs(value - values[state]))
        if pair != NO_PAIR:
            for to in e.rows.successor[e.outcomes[pair] : e.outcomes[pair + 1]]:
                if not seen[to]:
                    seen[to], order[count] = True, to
                    count += 1
    for state in order[:count][::-1]:
        values[state] = _greedy(e, values, state)[0] + pad * (policy[state] != NO_PAIR)
    return residual, count


def rounds(
    problem: Problem, values: Floats, start: Floats, upward: bool
) -> Iterator[tuple[float, Integers]]:
    """Improve `values` in place. Yields the residual and the policy of the states reached.

    With `upward`, backups round up, so that values which start above the optimum stay above it.
    """
    starts, rng = np.flatnonzero(start).astype(INDEX), np.random.default_rng(0)
    cumulative, count = np.cumsum(start[starts]) / start.sum(), len(starts)
    e, order = problem.equations, np.empty(problem.size, INDEX)
    while True:
        pad = problem.rounding(magnitude(values)) * upward
        _trials(e, values, pad, starts, cumulative, max(count, _TRIAL_STEPS), rng)
        policy, seen = np.full(problem.size, NO_PAIR, INDEX), np.zeros(problem.size + 1, bool)
        seen[starts], seen[-1], order[: len(starts)] = True, True, starts
        residual, count = _check(e, values, pad, policy, seen, order, len(starts))
        yield max(0.0, residual - 2 * pad), policy


def real_time(solver: SolverState) -> Iterator[None]:
    """Back up only the states that the greedy policy visits from the start."""
    values = solver.values.copy()
    start = np.ones(solver.problem.size) if solver.starts is None else solver.starts
    for residual, _ in rounds(solver.problem, values, start, upward=False):
        solver.values = values.copy()
        yield
        if residual <= solver.goal / 4:
            return
