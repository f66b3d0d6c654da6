"""Solving a block by Gauss-Seidel sweeps or by policy iteration, and proving it from both sides.

Let the excess of a pair be its advantage under the values v, or for the policy's own pair the size
of that, plus all that rounding can hide. If e ≥ excess + P e for every pair, then v + e lies above
the optimum, and v − e below the value of the policy. Such an e solves the same block with other
rewards, and need be found only roughly, since those are inflated a little (Rump 2010, section 13).
"""

import math
from typing import NamedTuple

import numpy as np

from sterling.arrays import INDEX, Floats, Integers, signed, unsigned
from sterling.compiled import kernel, part
from sterling.compiled.arithmetic import EPSILON
from sterling.solvers.topological.block_graphs import Arrivals, list_all_arrivals, steer_out
from sterling.solvers.topological.blocks import Block, Outline
from sterling.solvers.topological.collapsed import UNDERFLOW
from sterling.solvers.topological.elimination import (
    FACTORED,
    SINGULAR,
    Factors,
    factorize,
    substitute,
)

_SWEEPS_ON_TRUST = 3
_FEW_SWEEPS = 10
"""Policy iteration takes over once the pace of the sweeps shows that they would need more."""

_SWEEPS_PER_EVALUATION = 2

_INFLATION = EPSILON / 4
"""The errors are solved to this share of the values, and each step adds four times as much."""

_SLOPPINESS = 64.0
"""Where the errors are so large that their own rounding shows, so many times that is allowed."""

_TIGHT = 1e-13
"""A chain whose elimination is proved to this share of its values needs no other proof."""

_SWEEPING, _ELIMINATING, _ONLY_SWEEPING, _FAILED = range(4)


class Effort(NamedTuple):
    """How much may be spent on a block before it is given up."""

    work: int
    work_per_outcome: int
    """Their sum is the most work in one elimination."""
    evaluations: int
    sweeps: int
    """The most sweeps, where elimination takes too much work."""


@part
class Workspace(NamedTuple):
    arrivals: Arrivals
    factors: Factors
    excess: Floats
    """Of each pair."""
    slack: Floats
    """In each state, a change that is too small to matter."""
    errors: Floats
    policy: Integers
    """The policy under which errors add up to the most."""

    @classmethod
    def empty(cls, size: int, pairs: int, outcomes: int, entries: int) -> "Workspace":
        return cls(
            arrivals=Arrivals.empty(size, pairs, outcomes),
            factors=Factors.empty(size, entries),
            excess=np.empty(pairs),
            slack=np.empty(size),
            errors=np.empty(size),
            policy=np.empty(size, INDEX),
        )


@part
def solve_block(
    block: Block, outline: Outline, space: Workspace, effort: Effort, evaluate_first: bool
) -> None:
    """Improve the block's values and policy, and bound their errors, which are inf on failure.

    The loops over states are all in kernels. So a large block can be solved from Python, which
    answers Ctrl-C in between.
    """
    size = outline.size
    _reset(block, size, space)
    most_work = effort.work + effort.work_per_outcome * signed(block.outcomes[block.pairs[size]])
    precision = (outline.longest + 16) * EPSILON
    mode = _ELIMINATING if evaluate_first else _SWEEPING
    is_chain = block.pairs[size] == size
    if is_chain:
        mode = _ONLY_SWEEPING
        if factorize(block, size, block.policy, space.factors, most_work) == FACTORED:
            _solve_factored_chain(block, size, space)
            if space.factors.relative_error(size) <= _TIGHT:
                return
            mode = _ELIMINATING

    # The first pass finds the values. The others find the errors, each with more slack.
    for attempt in range(1 if is_chain and mode == _ELIMINATING else 0, 3):
        reward, values, policy = block.reward, block.values, block.policy
        if attempt > 0:
            _measure_excess(block, size, space, precision)
            reward, values, policy = space.excess, space.errors, space.policy
        mode, has_converged = _iterate(
            block, size, space, reward, values, policy, precision, mode, effort, most_work
        )
        if mode == _FAILED:
            return
        if attempt > 0 and has_converged and _accept_errors(block, size, space, precision):
            return


@part
def _iterate(
    block: Block,
    size: int,
    space: Workspace,
    reward: Floats,
    values: Floats,
    policy: Integers,
    precision: float,
    mode: int,
    effort: Effort,
    most_work: int,
) -> tuple[int, bool]:
    """Go on until a sweep changes nothing that matters, or an evaluated policy stays as it is.

    Returns the mode that was reached, and whether the last sweep showed convergence.
    """
    evaluations = 0
    sweeps = 0
    distance_before = np.inf
    is_steered = False
    while sweeps < effort.sweeps:
        is_evaluated = False
        if mode == _ELIMINATING and (evaluations == 0 or sweeps == _SWEEPS_PER_EVALUATION):
            if evaluations == effort.evaluations:
                break
            result = factorize(block, size, policy, space.factors, most_work)
            if result == SINGULAR:
                if is_steered:
                    break
                is_steered = True
                list_all_arrivals(block, size, space.arrivals)
                steer_out(block, size, policy, space.arrivals)
                continue
            evaluations += 1
            sweeps = 0
            is_evaluated = result == FACTORED
            if is_evaluated:
                substitute(block, size, policy, space.factors, reward, values)
            else:
                mode = _ONLY_SWEEPING

        distance, changes = _sweep(block, size, reward, values, policy, space.slack, precision)
        sweeps += 1
        if distance == 0 or (is_evaluated and changes == 0):
            return mode, distance == 0
        if not distance < np.inf:
            break
        progress = math.log(distance_before / distance)
        distance_before = distance
        is_too_slow = math.log(distance) > progress * effort.sweeps
        if mode == _SWEEPING and sweeps >= _SWEEPS_ON_TRUST:
            if math.log(distance) > progress * (_FEW_SWEEPS - sweeps / 4):
                mode = _ELIMINATING
        elif mode == _ONLY_SWEEPING and sweeps >= effort.sweeps // 16 and is_too_slow:
            break
    return _FAILED, False


@kernel
def _reset(block: Block, size: int, space: Workspace) -> None:
    for state in range(unsigned(size)):
        block.errors[state] = np.inf
        space.errors[state] = 0.0
        space.slack[state] = UNDERFLOW


@kernel
def _sweep(
    block: Block,
    size: int,
    reward: Floats,
    values: Floats,
    policy: Integers,
    slack: Floats,
    precision: float,
) -> tuple[float, int]:
    """Back up each state in place. A gain that does not matter changes no action.

    Returns the sum of the changes that matter, each in units of the least that does, and how many
    states changed their action.
    """
    distance = 0.0
    changes = 0
    for state in range(unsigned(size)):
        current = policy[state]
        choice = current
        value = best = -np.inf
        for pair in range(block.pairs[state], block.pairs[state + 1]):
            q = block.q(pair, reward, values)
            value = q if pair == current else value
            choice = INDEX(pair) if q > best else choice
            best = q if q > best else best
        if best - value > slack[state] + precision * abs(value):
            value = best
            policy[state] = choice
            changes += 1
        unit = slack[state] + precision * abs(value)
        change = abs(value - values[state])
        distance += 0.0 if change <= unit else min(change / unit, 1 / EPSILON)
        values[state] = value
    return distance, changes


@kernel
def _measure_excess(block: Block, size: int, space: Workspace, precision: float) -> None:
    """The rewards of the problem that the errors solve.

    After a sweep that shows convergence, a pair's equation can be missed by twice the slack of its
    state and of its successors: once by changes that did not matter, and once by rounding. Its
    excess is inflated by that much.
    """
    values, slack = block.values, space.slack
    for state in range(unsigned(size)):
        of_errors = _SLOPPINESS * precision * abs(space.errors[state])
        slack[state] = _INFLATION * abs(values[state]) + of_errors + UNDERFLOW
        space.policy[state] = block.policy[state]
    for state in range(unsigned(size)):
        for pair in range(block.pairs[state], block.pairs[state + 1]):
            given_up = block.leaving[pair] * values[state]
            advantage = block.reward[pair] - given_up
            spread = abs(advantage)
            slack_ahead = 0.0
            first, stop = block.outcomes[pair], block.outcomes[pair + 1]
            for k in range(first, stop):
                difference = block.probability[k] * (values[block.successor[k]] - values[state])
                advantage += difference
                spread += abs(difference)
                slack_ahead += block.probability[k] * slack[block.successor[k]]
            if pair == block.policy[state]:
                advantage = abs(advantage)
            rounding = EPSILON * ((signed(stop - first) + 6) * spread + 4 * abs(given_up))
            inflation = 2 * (slack[state] + slack_ahead)
            space.excess[pair] = advantage + (rounding + block.reward_error[pair] + inflation)


@kernel
def _accept_errors(block: Block, size: int, space: Workspace, precision: float) -> bool:
    """Take the errors that were found, unless their own rounding is more than the slack covers."""
    for state in range(unsigned(size)):
        if not precision * abs(space.errors[state]) <= space.slack[state] / 2:
            return False
    for state in range(unsigned(size)):
        block.errors[state] = min(block.errors[state], space.errors[state])
    return True


@kernel
def _solve_factored_chain(block: Block, size: int, space: Workspace) -> None:
    """Where no state has a choice, elimination proves its own result."""
    factors = space.factors
    substitute(block, size, block.policy, factors, block.reward, block.values)
    share = factors.relative_error(size)
    for state in range(unsigned(size)):
        underflow = UNDERFLOW * (1 + abs(block.values[state]))
        of_rounding = share * abs(block.reward[state]) + underflow
        space.excess[state] = (1 + 2 * share) * (block.reward_error[state] + of_rounding)
    substitute(block, size, block.policy, factors, space.excess, block.errors)
