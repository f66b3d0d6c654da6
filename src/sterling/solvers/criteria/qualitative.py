"""Problems that graph search solves alone, because every state is surely paid the same prize.

A probability that is 1 everywhere is the usual case (Baier and Katoen 2008, section 10.6.1). Most
other problems have a state that is stuck, or that must take a risk, and the search stops at that.
"""

import numpy as np

from sterling.arrays import INDEX, Flags, Floats, Integers, frozen, unsigned
from sterling.compiled import kernel
from sterling.compiled.arithmetic import EPSILON
from sterling.solvers.criteria.by_components import first_residual
from sterling.solvers.end_components import must_leave
from sterling.solvers.graphs import steered_toward
from sterling.solvers.method_runner import BoundedValues, MethodRunner
from sterling.solvers.ordering import turns
from sterling.solvers.problem import NO_PAIR, BellmanSystem, Equations
from sterling.solvers.topological.collapsed import UNDERFLOW

_FEW_OUTCOMES = 2_000
"""A smaller model does not repay compiling the search. The number is ours."""


def solve_qualitatively(
    problem: BellmanSystem, ends: Flags, final: Floats, runner: MethodRunner
) -> BoundedValues | None:
    """The solution if every state surely gets the prize, or if every state can escape paying it.

    The pairs of the states `ends` are ignored, and those states are worth `final`. Either that is 0
    everywhere, or there are no rewards and it is 0 or the prize. A prize may be a loss.
    """
    outcomes = problem.num_outcomes
    if outcomes <= _FEW_OUTCOMES or not problem.has_room_for(outcomes):
        return None
    ends = np.append(ends | ~problem.has_action(), True)
    prize = _prize(problem, ends, final)
    if prize == 0:
        return None
    rounding = (problem.traits.longest + 4) * EPSILON
    value = prize
    policy = _surely_paid(problem, ends, final, prize, rounding)
    if policy is None and prize < 0:
        value = rounding = 0.0
        policy = _never_paid(problem, ends, final)
    if policy is None:
        return None

    if not runner.residuals:
        runner.record(first_residual(problem, problem.every_pair(), final))
    runner.record(0.0)
    policy[ends[:-1]] = NO_PAIR
    # An episode ends once, so the rounding of all its steps' payments adds up to that of one. It
    # counts for the optimum and for the policy, in the test and in the model's own numbers.
    share = 4 * rounding
    return BoundedValues(np.where(ends, final, value), policy, share * abs(prize), share)


def _prize(problem: BellmanSystem, ends: Flags, final: Floats) -> float:
    """What the largest reward pays for each ending, or 0 if the rewards cannot be such payments."""
    if problem.traits.cancelled:
        return 0.0
    if problem.traits.largest_reward == 0:
        return float(final.max() + final.min())
    rewards, entry = problem.equations.rewards, problem.equations.reward_entry
    least, most = float(rewards.min()), float(rewards.max())
    if least != 0 and most != 0:
        return 0.0
    is_largest = rewards == least + most
    pair = np.argmax(is_largest[entry] if len(entry) else is_largest)
    _, successor, probability = problem.equations.rows.listed(np.array([pair]))
    ending = float(probability[ends[successor]].sum())
    prize = (least + most) / ending if ending > 0 else 0.0
    return prize if UNDERFLOW < abs(prize) < np.inf else 0.0


def _surely_paid(
    problem: BellmanSystem, ends: Flags, final: Floats, prize: float, rounding: float
) -> Integers | None:
    """An optimal policy, if some policy surely gets a gain, or if all surely take a loss."""
    is_safe = np.zeros(problem.num_pairs, bool)
    for first, stop in reversed(turns(problem, problem.size)):
        given = problem.equations, ends, frozen(final), prize, rounding
        if not _mark_safe_moves(first, stop, *given, is_safe):
            return None
    if prize < 0:
        return problem.equations.pairs[:-1].copy() if must_leave(problem, ~ends) else None
    undecided = np.full(problem.size, NO_PAIR, INDEX)
    policy = steered_toward(problem, is_safe, np.flatnonzero(ends), undecided)
    return policy if ((policy != NO_PAIR) | ends[:-1]).all() else None


@kernel
def _mark_safe_moves(
    first: int,
    stop: int,
    equations: Equations,
    ends: Flags,
    final: Floats,
    prize: float,
    rounding: float,
    is_safe: Flags,
) -> bool:
    """Mark the pairs that may leave their state, and that pay the prize for each ending.

    Returns False if a pair pays more, or a state has no such pair. For a loss, all must be such.
    """
    # States are often numbered as they were found, and those that are stuck are found late.
    for number in range(stop - 1, first - 1, -1):
        state = unsigned(number)
        if ends[state]:
            continue
        has_safe_move = False
        for pair in range(equations.pairs[state], equations.pairs[state + 1]):
            row = equations.rows.of(pair)
            paid = equations.reward_of(pair)
            ending = 0.0
            moves = False
            for i in range(row.length):
                moves |= row.successor(i) != state
                if ends[row.successor(i)]:
                    ending += row.probability(i)
                    paid += row.probability(i) * final[row.successor(i)]
            is_fair = paid == 0 and ending == 0
            if paid != 0:
                if min(abs(paid), ending) < UNDERFLOW:
                    return False
                share = paid / ending / prize
                if share > 1 + rounding:
                    return False
                is_fair = share >= 1 - rounding
            is_safe[pair] = moves and is_fair
            has_safe_move |= is_safe[pair]
            if prize < 0 and not is_safe[pair]:
                return False
        if not has_safe_move:
            return False
    return True


def _never_paid(problem: BellmanSystem, ends: Flags, final: Floats) -> Integers | None:
    """A policy that pays nothing in any state, if there is one."""
    policy = np.empty(problem.size, INDEX)
    for first, stop in reversed(turns(problem, problem.size)):
        if not _choose_unpaid(first, stop, problem.equations, ends, frozen(final), policy):
            return None
    return policy


@kernel
def _choose_unpaid(
    first: int, stop: int, equations: Equations, ends: Flags, final: Floats, policy: Integers
) -> bool:
    for number in range(stop - 1, first - 1, -1):
        state = unsigned(number)
        is_paid = not ends[state]
        for pair in range(equations.pairs[state], equations.pairs[state + 1]):
            if not is_paid:
                break
            policy[state] = pair
            is_paid = equations.reward_of(pair) != 0
            row = equations.rows.of(pair)
            for i in range(row.length):
                is_paid |= final[row.successor(i)] != 0
        if is_paid:
            return False
    return True
