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

_SWEEPS_ON_TRUST = 2
_FEW_SWEEPS = 10
"""Policy iteration takes over once the pace of the sweeps shows that they would need more."""

_SWEEPS_PER_EVALUATION = 3

_PACE_CHECKS = 12
"""The pace of the later sweeps is checked so often, in the most sweeps that are allowed."""

_CHEAP_WORK = 2_000
_CHEAP_WORK_PER_OUTCOME = 12
"""An elimination with more work than their sum is tried only after sweeps have proved slow."""

_SPARSE = 4
"""A chain with at most so many outcomes for each state is eliminated without a sweep."""

_LEAST_RATIO, _MOST_RATIO = 0.4, 1 - 1e-6
_ALIGNED = 0.3
"""Values are extrapolated if their changes shrink by a ratio between those two, and that would
leave at most this share of the change."""

_INFLATION = EPSILON / 4
"""The errors are solved to at least this share of the values. A step adds four times as much."""

_SLOPPINESS = 64.0
"""Where the errors are so large that their own rounding shows, so many times that is allowed."""

_TIGHT = 1e-13
"""A chain whose elimination is proved to this share of its values needs no other proof."""

_SWEEPING, _ELIMINATING_CHEAPLY, _SWEEPING_LONG, _ELIMINATING, _FAILED = range(5)
"""The stages. Each is left for the next when it would take too long."""


class Effort(NamedTuple):
    """How much may be spent on a block before it is given up."""

    work: int
    """The most work in one elimination, beyond what is cheap."""
    evaluations: int
    sweeps: int


@part
class Workspace(NamedTuple):
    arrivals: Arrivals
    factors: Factors
    excess: Floats
    """Of each pair."""
    slack: Floats
    """In each state, a change that is too small to matter."""
    change: Floats
    """What the last sweep added to each value."""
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
            change=np.empty(size),
            errors=np.empty(size),
            policy=np.empty(size, INDEX),
        )


@part
def solve_block(
    block: Block,
    outline: Outline,
    space: Workspace,
    effort: Effort,
    evaluate_first: bool,
    roughness: float,
) -> float:
    """Improve the block's values and policy, and bound their errors, which are inf on failure.

    A change of less than the share `roughness` of a value does not matter. Returns the largest
    Bellman error that is left. The loops over states are all in kernels. So a large block can be
    solved from Python, which answers Ctrl-C in between.
    """
    size = outline.size
    factors = space.factors
    factors.clear()
    block.errors[:size] = np.inf
    space.errors[:size] = 0.0
    space.change[:size] = 0.0
    space.slack[:size] = UNDERFLOW
    rounding = (outline.longest + 16) * EPSILON
    inflation = max(roughness, _INFLATION)
    is_chain = block.pairs[size] == size
    is_sparse_chain = is_chain and block.outcomes[size] <= _SPARSE * size
    stage = _ELIMINATING_CHEAPLY if evaluate_first or is_sparse_chain else _SWEEPING
    is_solved_exactly = False
    residual = 0.0

    # The first pass finds the values. The others find the errors, each with more slack.
    for attempt in range(3):
        reward, values, policy = block.reward, block.values, block.policy
        precision = max(rounding, roughness)
        if attempt > 0:
            precision = rounding
            reward, values, policy = space.excess, space.errors, space.policy
            residual = _measure_excess(
                block, size, reward, values, policy, space.slack, precision, inflation
            )
        if attempt > 1 and not is_chain:
            factors.expire()
        stage, has_converged = _iterate(
            block, size, space, reward, values, policy, precision, stage, effort
        )
        is_proved = attempt > 0 and has_converged
        if is_proved and _accept_errors(space.errors, space.slack, size, precision, block.errors):
            break
        if is_chain and factors.is_current() and not is_solved_exactly:
            is_solved_exactly = True
            _solve_factored_chain(block, size, factors, space.excess)
            if factors.relative_error(size) <= _TIGHT:
                break
        if stage == _FAILED:
            break
    return residual


@part
def _iterate(
    block: Block,
    size: int,
    space: Workspace,
    reward: Floats,
    values: Floats,
    policy: Integers,
    precision: float,
    stage: int,
    effort: Effort,
) -> tuple[int, bool]:
    """Go on until a sweep changes nothing that matters, or an evaluated policy stays as it is.

    Returns the stage that was reached, and whether the last sweep showed convergence.
    """
    factors = space.factors
    outcomes = signed(block.outcomes[block.pairs[size]])
    cheap_work = _CHEAP_WORK + _CHEAP_WORK_PER_OUTCOME * outcomes
    check_every = effort.sweeps // _PACE_CHECKS
    evaluations = sweeps = 0
    digits_before = np.inf
    is_steered = False
    while stage != _FAILED:
        is_eliminating = stage in (_ELIMINATING_CHEAPLY, _ELIMINATING)
        is_evaluated = is_eliminating and sweeps % _SWEEPS_PER_EVALUATION == 0
        if is_evaluated:
            most_work = cheap_work + (effort.work if stage == _ELIMINATING else 0)
            result = factorize(block, size, policy, factors, most_work)
            if result == SINGULAR and not is_steered:
                is_steered = True
                list_all_arrivals(block, size, space.arrivals)
                steer_out(block, size, policy, space.arrivals)
                continue
            if result == SINGULAR or evaluations == effort.evaluations:
                break
            if result != FACTORED:
                stage, sweeps, is_steered = stage + 1, 0, False
                continue
            evaluations += 1
            substitute(block, size, policy, factors, reward, values)

        distance, changes, ratio = _sweep(
            block, size, reward, values, policy, space.slack, space.change, precision
        )
        sweeps += 1
        if changes > 0:
            factors.expire()
        if distance == 0 or (is_evaluated and changes == 0):
            return stage, distance == 0
        if not distance < np.inf:
            break
        if is_eliminating:
            continue
        if ratio > 0:
            _extrapolate(values, space.change, size, ratio)

        digits = math.log(distance)
        is_slow = False
        if stage == _SWEEPING:
            sweeps_left = _FEW_SWEEPS - sweeps / 4
            is_slow = sweeps >= _SWEEPS_ON_TRUST and digits > (digits_before - digits) * sweeps_left
            is_slow = is_slow or sweeps_left <= 0
            digits_before = digits
        elif (sweeps - 1) % check_every == 0:
            checks_left = _PACE_CHECKS - sweeps // check_every
            is_slow = sweeps > 1 and digits >= (digits_before - digits) * checks_left
            is_slow = is_slow or checks_left <= 0
            digits_before = digits
        if is_slow:
            stage, sweeps = stage + 1, 0
    return _FAILED, False


@kernel
def _sweep(
    block: Block,
    size: int,
    reward: Floats,
    values: Floats,
    policy: Integers,
    slack: Floats,
    last_change: Floats,
    precision: float,
) -> tuple[float, int, float]:
    """Back up each state in place. A gain that does not matter changes no action.

    Returns the sum of the changes that matter, each in units of the least that does, how many
    states changed their action, and the ratio by which the changes shrink if it is steady, or 0.
    """
    distance = 0.0
    changes = 0
    before = both = now = 0.0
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
        change = value - values[state]
        distance += 0.0 if abs(change) <= unit else min(abs(change) / unit, 1 / EPSILON)
        before += last_change[state] ** 2
        both += last_change[state] * change
        now += change**2
        last_change[state] = change
        values[state] = value
    if now != now:  # A value is NaN.
        return np.inf, changes, 0.0
    ratio = both / before
    is_aligned = now - ratio * both < now * (_ALIGNED * (1 - ratio)) ** 2
    return distance, changes, ratio if is_aligned and _LEAST_RATIO < ratio < _MOST_RATIO else 0.0


@kernel
def _extrapolate(values: Floats, last_change: Floats, size: int, ratio: float) -> None:
    """Add the rest of the geometric series of changes (Aitken 1926)."""
    for state in range(unsigned(size)):
        values[state] += last_change[state] * (ratio / (1 - ratio))
        last_change[state] = 0.0


@kernel
def _measure_excess(
    block: Block,
    size: int,
    excess: Floats,
    errors: Floats,
    policy: Integers,
    slack: Floats,
    precision: float,
    inflation: float,
) -> float:
    """Set up the problem that the errors solve. Returns the largest Bellman error of the values.

    After a sweep that shows convergence, a pair's equation can be missed by twice the slack of its
    state and of its successors: once by changes that did not matter, and once by rounding. Its
    excess is inflated by that much.
    """
    values = block.values
    residual = 0.0
    for state in range(unsigned(size)):
        of_errors = _SLOPPINESS * precision * abs(errors[state])
        slack[state] = inflation * abs(values[state]) + of_errors + UNDERFLOW
        policy[state] = block.policy[state]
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
            residual = max(residual, advantage)
            rounding = EPSILON * ((signed(stop - first) + 6) * spread + 4 * abs(given_up))
            added = 2 * (slack[state] + slack_ahead)
            excess[pair] = advantage + (rounding + block.reward_error[pair] + added)
    return residual


@kernel
def _accept_errors(
    found: Floats, slack: Floats, size: int, precision: float, errors: Floats
) -> bool:
    """Take the errors that were found, unless their own rounding is more than the slack covers."""
    for state in range(unsigned(size)):
        if not precision * abs(found[state]) <= slack[state] / 2:
            return False
    for state in range(unsigned(size)):
        errors[state] = min(errors[state], found[state])
    return True


@part
def _solve_factored_chain(block: Block, size: int, factors: Factors, excess: Floats) -> None:
    """Where no state has a choice, elimination proves its own result."""
    substitute(block, size, block.policy, factors, block.reward, block.values)
    _measure_rounding(block, size, factors.relative_error(size), excess)
    substitute(block, size, block.policy, factors, excess, block.errors)


@kernel
def _measure_rounding(block: Block, size: int, share: float, excess: Floats) -> None:
    for state in range(unsigned(size)):
        underflow = UNDERFLOW * (1 + abs(block.values[state]))
        of_rounding = share * abs(block.reward[state]) + underflow
        excess[state] = (1 + 2 * share) * (block.reward_error[state] + of_rounding)
