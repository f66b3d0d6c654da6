"""The best average reward, or gain, inside each end component."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from sterling.arrays import Flags, Floats, Integers
from sterling.compiled.arithmetic import EPSILON
from sterling.solvers.end_components import EndComponents
from sterling.solvers.method_runner import MethodRunner
from sterling.solvers.problem import NO_PAIR, BellmanSystem, renumbered
from sterling.solvers.solver_state import SolverState

_MOST_ROUNDS = 60

_FIRST_HORIZON = 100.0
_LONGEST_HORIZON = 1e13
"""1 / (1 − γ) grows tenfold after each round that fails to cut a span to a tenth."""

_LONGEST_FOR_SWEEPS = 1e4
"""Sweeps would take too long to cover a longer horizon, so `auto` takes over."""

_ROUND_SPAN = 0.01
"""Each round is solved to this share of the span with which it begins."""


class Gains(NamedTuple):
    """No policy gains more than `high` in a component, and `policy` gains at least `low`."""

    low: Floats
    high: Floats
    policy: Integers
    relative_values: Floats
    """Values h with h + gain ≈ T h."""


def component_gains(
    problem: BellmanSystem,
    components: EndComponents,
    runner: MethodRunner,
    is_settled: Callable[[Floats, Floats], Flags],
    initial: Floats | None = None,
) -> Gains:
    """For any h, a component's gain lies between the least and the most of T h − h (Odoni 1969).

    h is improved by solving discounted problems whose rewards are its own advantages. Each such
    step leaves only (1 − γ) times its change in T h − h, and periodic chains need no special care.
    `is_settled(low, high)` says which components' bounds are tight enough, and `initial` is an h to
    start from.
    """
    inside, component = components
    inner = problem if inside.all() else problem.only(inside)
    h = np.zeros(problem.size + 1)
    if initial is not None:
        np.copyto(h[:-1], initial[:-1], where=component >= 0)
    members = np.flatnonzero(component >= 0)
    if not len(members):
        return Gains(np.zeros(0), np.zeros(0), np.full(problem.size, NO_PAIR), h)
    members = members[np.argsort(component[members], kind="stable")]
    of_member = component[members]
    counts = np.diff(inner.equations.pairs)
    firsts = np.unique(of_member, return_index=True)[1]

    horizon = _FIRST_HORIZON
    span_before = np.full(len(firsts), np.inf)
    for rounds in range(1, _MOST_ROUNDS + 1):
        advantages = inner.shifted(h)
        errors, policy = _greedy(advantages, members)  # T h − h
        low = np.minimum.reduceat(errors, firsts)
        high = np.maximum.reduceat(errors, firsts)
        # The advantages are compensated sums, so only the model's own rounding widens the bounds.
        scale = np.maximum.reduceat(np.abs(h[members]), firsts) + np.maximum(high, -low)
        noise = EPSILON * ((8 + problem.traits.derived) * scale + problem.traits.cancelled)
        span = high - low
        unsettled = ~is_settled(low - noise, high + noise) & (span > noise)
        if not unsettled.any() or rounds == _MOST_ROUNDS:
            break

        if (span > span_before / 10)[unsettled].any():
            horizon = min(10 * horizon, _LONGEST_HORIZON)
        if horizon > _LONGEST_FOR_SWEEPS:
            runner.handed_over = True
        span_before = span
        # Each component is centered and scaled to a span of 1. A settled one gets no rewards.
        divisor = np.where(unsettled, span, np.inf)
        unit = np.where(unsettled, span, 0.0)
        rewards = np.repeat(-((low + high) / 2)[component], counts)
        rewards += advantages.reward
        del advantages  # A number for each pair may take more memory than the model.
        rewards /= np.repeat(divisor[component], counts)
        solver = SolverState(inner.with_reward(rewards, 1 - 1 / horizon))
        runner.converge(solver, _ROUND_SPAN, unit.max())
        h[members] += solver.in_original_order(solver.improved)[members] * unit[of_member]
        h[members] -= np.maximum.reduceat(h[members], firsts)[of_member]
        del solver, rewards
    if inner is not problem:
        policy = renumbered(policy, np.flatnonzero(inside))
    return Gains(low - noise, high + noise, policy, h)


def _greedy(problem: BellmanSystem, states: Integers) -> tuple[Floats, Integers]:
    """The best reward of some states, and the policy that takes the best reward in all."""
    greedy = SolverState(problem)
    return greedy.improved[states], greedy.policy
