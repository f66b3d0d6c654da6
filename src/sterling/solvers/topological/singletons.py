"""Components of one state, which need one backup each. An acyclic model has no others."""

import numpy as np

from sterling.arrays import INDEX, unsigned
from sterling.compiled import kernel, part
from sterling.compiled.arithmetic import EPSILON, exact_sum
from sterling.models.rows import Row
from sterling.solvers.ordering import OUTCOMES_PER_CALL
from sterling.solvers.problem import NO_PAIR
from sterling.solvers.topological.collapsed import UNDERFLOW, CollapsedEquations, Enclosure


@part
def _action_value(
    row: Row, reward: float, reward_error: float, found: Enclosure, state: int
) -> tuple[float, float]:
    """What it is worth to take a pair until the state is left, and a bound on the error of that.

    A rough mean is corrected by the mean of the differences from it. Rounding then costs a share of
    those differences, and not of the values, so it hardly adds up along a path.
    """
    if row.length == 1 and row.successor(0) != state:
        value, lost = exact_sum(reward, found.values[row.successor(0)])
        of_reward = EPSILON * abs(reward) + reward_error
        return value, found.errors[row.successor(0)] + abs(lost) + of_reward

    moving = 0.0
    total = reward
    inherited = reward_error + UNDERFLOW
    for i in range(row.length):
        successor = row.successor(i)
        if successor != state:
            moving += row.probability(i)
            total += row.probability(i) * found.values[successor]
            inherited += row.probability(i) * found.errors[successor]
    if moving == 0:
        return -np.inf, 0.0
    steps = 1 / moving
    rough = total * steps

    correction = reward
    spread = abs(reward)
    for i in range(row.length):
        successor = row.successor(i)
        if successor != state:
            difference = row.probability(i) * (found.values[successor] - rough)
            correction += difference
            spread += abs(difference)
    value, lost = exact_sum(rough, correction * steps)
    return value, (inherited + (row.length + 3) * EPSILON * spread) * steps + abs(lost)


@kernel
def solve_singletons(
    system: CollapsedEquations, found: Enclosure, component: int
) -> tuple[int, int]:
    """Solve the components from this one on, for a while, and stop at one with several states.

    Returns the next component, and how many outcomes were read.
    """
    pairs = system.equations.pairs
    spent = 0
    while component < len(system.offsets) - 1 and spent < OUTCOMES_PER_CALL:
        position = system.offsets[unsigned(component)]
        if system.offsets[unsigned(component + 1)] > position + 1:
            break
        component += 1
        state = system.order[position]
        best = system.groups.value_of_staying(state)
        choice = INDEX(NO_PAIR)
        error = 0.0
        for pair in range(pairs[state], pairs[state + 1]):
            if system.allowed[pair]:
                row = system.equations.rows.of(pair)
                reward = system.equations.reward_of(pair)
                spent += row.length
                value, its_error = _action_value(row, reward, system.reward_error, found, state)
                # The error of a worse pair counts only as far as it reaches above the best.
                if value > best:
                    error = max(its_error, error - (value - best))
                    best = value
                    choice = INDEX(pair)
                elif value > -np.inf:
                    error = max(error, its_error - (best - value))
                elif value != value:  # It has overflowed.
                    error = np.inf
        found.policy[state] = choice
        if best > -np.inf:
            found.values[state] = best
            found.errors[state] = error
    return component, spent
