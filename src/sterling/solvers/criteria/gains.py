"""The best average reward inside each end component."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from sterling.arrays import Flags, Floats, Integers
from sterling.compiled.arithmetic import EPSILON
from sterling.solvers.method_runner import MethodRunner
from sterling.solvers.problem import NO_PAIR, Problem, renumbered
from sterling.solvers.solver_state import SolverState


class Gains(NamedTuple):
    """No policy gains more than `high` in a component, and `policy` gains at least `low`."""

    low: Floats
    high: Floats
    policy: Integers
    relative: Floats
    """Values h with h + gain ≈ T h."""


def component_gains(
    problem: Problem,
    inside: Flags,
    component: Integers,
    runner: MethodRunner,
    enough: Callable[[Floats, Floats], Flags],
) -> Gains:
    """For any h, a component's gain lies between the least and the most of T h − h (Odoni 1969).

    h is improved by solving discounted problems whose rewards are its own advantages. Each such
    step leaves only (1 − γ) times its change in T h − h, and periodic chains need no special care.
    """
    inner, h = problem.only(inside), np.zeros(problem.size + 1)
    members = np.flatnonzero(component >= 0)
    if not len(members):
        return Gains(np.zeros(0), np.zeros(0), np.full(problem.size, NO_PAIR), h)
    members = members[np.argsort(component[members], kind="stable")]
    group, firsts = component[members], np.unique(component[members], return_index=True)[1]
    of_pair, horizon, before = component[inner.state], 100.0, np.full(len(firsts), np.inf)
    for round_ in range(60):
        advantages = inner.shifted(h)
        greedy = SolverState(advantages)
        low, high = (f.reduceat(greedy.improved[members], firsts) for f in (np.minimum, np.maximum))
        size = np.maximum.reduceat(np.abs(h[members]), firsts) + np.maximum(high, -low)
        noise = EPSILON * (8 * size + problem.traits.cancelled)
        span, busy = high - low, ~enough(low - noise, high + noise) & (high - low > noise)
        if not busy.any() or round_ == 59:
            break
        if (span > before / 10)[busy].any():
            horizon = min(10 * horizon, 1e13)
        # Sweeps would take too long to cover such a horizon.
        runner.handed_over |= horizon > 1e4
        unit, before = np.where(busy, span, np.inf), span
        rewards = (advantages.reward - ((low + high) / 2)[of_pair]) / unit[of_pair]
        solver = SolverState(inner.with_reward(rewards, 1 - 1 / horizon))
        runner.settle(solver, 0.01, np.max(span * busy))
        h[members] += solver.in_first_order(solver.improved)[members] * (span * busy)[group]
        h[members] -= np.maximum.reduceat(h[members], firsts)[group]
    return Gains(low - noise, high + noise, renumbered(greedy.policy, np.flatnonzero(inside)), h)
