"""Real-time dynamic programming, or RTDP (Barto, Bradtke and Singh 1995)."""

from collections.abc import Iterator

import numpy as np
from numpy.random import Generator

from sterling.arrays import INDEX, Flags, Floats, Integers
from sterling.compiled import kernel, part
from sterling.models.sampling import draw
from sterling.solvers.problem import NO_PAIR, BellmanSystem, Equations, magnitude
from sterling.solvers.solver_state import SolverState

_TRIAL_STEPS = 200
"""A trial is cut off after at most so many steps. It is ours."""


@part
def _greedy(equations: Equations, values: Floats, state: int) -> tuple[float, int]:
    """A state's best q, and the pair that has it."""
    best = 0.0
    choice = INDEX(NO_PAIR)
    for pair in range(equations.pairs[state], equations.pairs[state + 1]):
        q = equations.q(pair, values)
        if choice == NO_PAIR or q > best:
            best = q
            choice = INDEX(pair)
    return best, choice


@kernel
def _run_trials(
    equations: Equations,
    values: Floats,
    margin: float,
    starts: Integers,
    cumulative: Floats,
    steps: int,
    rng: Generator,
) -> None:
    """v(S) ← max_a q(S, a), then take the greedy action and sample S′."""
    end = len(values) - 1
    state = end
    for step in range(steps):
        if state == end or step % _TRIAL_STEPS == 0:
            state = starts[draw(cumulative, 0, len(starts), rng)]
        value, pair = _greedy(equations, values, state)
        if pair == NO_PAIR:
            state = end
            continue
        values[state] = value + margin
        remaining = rng.random()
        row = equations.rows.of(pair)
        for k in range(row.length):
            state = row.successor(k)
            remaining -= row.probability(k)
            if remaining < 0:
                break


@kernel
def _back_up_reached(
    equations: Equations,
    values: Floats,
    margin: float,
    policy: Integers,
    seen: Flags,
    queue: Integers,
    count: int,
) -> tuple[float, int]:
    """Back up every state that the greedy policy reaches from queue[:count], the farthest first.

    Trials alone would seldom visit the unlikely ones. Returns their largest error and their number.
    """
    residual = 0.0
    done = 0
    while done < count:
        state = queue[done]
        done += 1
        value, pair = _greedy(equations, values, state)
        policy[state] = pair
        residual = max(residual, abs(value - values[state]))
        if pair != NO_PAIR:
            row = equations.rows.of(pair)
            for k in range(row.length):
                successor = row.successor(k)
                if not seen[successor]:
                    seen[successor] = True
                    queue[count] = successor
                    count += 1
    for state in queue[:count][::-1]:
        value, _ = _greedy(equations, values, state)
        if policy[state] != NO_PAIR:
            value += margin
        values[state] = value
    return residual, count


def rtdp_rounds(
    problem: BellmanSystem, values: Floats, start: Floats, round_up: bool
) -> Iterator[tuple[float, Integers]]:
    """Improve `values` in place. Yields the residual and the policy of the states reached.

    With `round_up`, each backup adds its largest rounding error, so that values which start above
    the optimum stay above it.
    """
    equations = problem.equations
    rng = np.random.default_rng(0)
    starts = np.flatnonzero(start).astype(INDEX)
    cumulative = np.cumsum(start[starts]) / start.sum()
    queue = np.empty(problem.size, INDEX)
    reached = len(starts)
    while True:
        margin = problem.rounding(magnitude(values)) if round_up else 0.0
        _run_trials(equations, values, margin, starts, cumulative, max(reached, _TRIAL_STEPS), rng)
        policy = np.full(problem.size, NO_PAIR, INDEX)
        seen = np.zeros(problem.size + 1, bool)
        seen[starts] = True
        seen[-1] = True
        queue[: len(starts)] = starts
        residual, reached = _back_up_reached(
            equations, values, margin, policy, seen, queue, len(starts)
        )
        yield max(0.0, residual - 2 * margin), policy


def real_time(solver: SolverState) -> Iterator[None]:
    """Back up only the states that the greedy policy visits from the start."""
    values = solver.values.copy()
    start = np.ones(solver.problem.size) if solver.starts is None else solver.starts
    for residual, _ in rtdp_rounds(solver.problem, values, start, round_up=False):
        solver.values = values.copy()
        yield
        if residual <= solver.goal / 4:
            return
