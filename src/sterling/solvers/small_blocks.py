"""Solving (I − γ P) x = b where the states fall into small blocks, as in a stack of models.

A block is a run of states, none of which leads to a state after the run. The matrix is diagonally
dominant if γ < 1, so Gaussian elimination of one block after another needs no pivoting.
"""

import numpy as np

from sterling.arrays import Floats, Integers, signed, unsigned
from sterling.compiled import kernel, part
from sterling.solvers.problem import NO_PAIR, BellmanSystem, Equations

LARGEST_BLOCK = 128
"""The most states of a block. A larger one may cost more than iterating does. It is ours."""


def solve_by_blocks(problem: BellmanSystem, policy: Integers, b: Floats) -> Floats | None:
    """The solution, or None if there is no discount or a block is too large."""
    if problem.discount == 1:
        return None
    x = np.zeros(len(b))
    matrix = np.empty((LARGEST_BLOCK, LARGEST_BLOCK))
    row_stops = np.empty(LARGEST_BLOCK, np.int64)
    return x if _solve(problem.equations, policy, b, x, matrix, row_stops) else None


@kernel
def _solve(
    equations: Equations,
    policy: Integers,
    b: Floats,
    x: Floats,
    matrix: Floats,
    row_stops: Integers,
) -> bool:
    size = len(equations.pairs) - 1
    first = stop = 0
    for state in range(size):
        stop = max(stop, state + 1)
        if policy[state] != NO_PAIR:
            row = equations.rows.of(policy[state])
            for i in range(row.length):
                successor = signed(row.successor(i))
                if successor < size:
                    stop = max(stop, successor + 1)
        if stop - first > LARGEST_BLOCK:
            return False
        if stop == state + 1:
            _load(equations, policy, b, x, first, stop, matrix)
            _eliminate(matrix, x[first:stop], row_stops)
            first = stop
    return True


@part
def _load(
    equations: Equations,
    policy: Integers,
    b: Floats,
    x: Floats,
    first: int,
    stop: int,
    matrix: Floats,
) -> None:
    """Write a block's matrix, and put its right side in `x`, which is known outside the block."""
    for state in range(first, stop):
        weights = matrix[state - first]
        for column in range(stop - first):
            weights[column] = 0.0
        weights[state - first] = 1.0
        if policy[state] == NO_PAIR:
            continue
        x[state] = b[state]
        row = equations.rows.of(policy[state])
        for i in range(row.length):
            successor = signed(row.successor(i))
            weight = equations.discount * row.probability(i)
            if first <= successor < stop:
                weights[successor - first] -= weight
            else:
                x[state] += weight * x[successor]


@part
def _eliminate(matrix: Floats, x: Floats, row_stops: Integers) -> None:
    """Turn the right side `x` into the solution. From `row_stops[i]` on, row i is all zeros."""
    size = len(x)
    for i in range(size):
        weights = matrix[i]
        for k in range(i):
            if weights[k] != 0:
                earlier = matrix[k]
                factor = weights[k] / earlier[k]
                for j in range(unsigned(k + 1), unsigned(row_stops[k])):
                    weights[j] -= factor * earlier[j]
                x[i] -= factor * x[k]
        stop = size
        while stop > i + 1 and weights[stop - 1] == 0:
            stop -= 1
        row_stops[i] = stop
    for i in range(size - 1, -1, -1):
        total = x[i]
        for j in range(unsigned(i + 1), unsigned(row_stops[i])):
            total -= matrix[i, j] * x[j]
        x[i] = total / matrix[i, i]
