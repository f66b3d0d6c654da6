"""Logit choice: v = τ log Σ exp(q / τ), which a softmax policy attains (Rust 1987)."""

import math

import numpy as np

from sterling.arrays import INDEX, Floats, Integers, unsigned
from sterling.compiled import kernel
from sterling.solvers.problem import NO_PAIR, BellmanSystem
from sterling.solvers.solver_state import ActionValues, rounded_up_for_single

NEGLIGIBLE = 37.0
"""An action that trails the best by so many temperatures has a weight below half an epsilon."""


@kernel
def logit_backup(
    first: int,
    stop: int,
    equations: ActionValues,
    values: Floats,
    out: Floats,
    policy: Integers,
    ceiling: Floats,
    drift: float,
    temperature: float,
    weight: Floats,
) -> int:
    """out = T values. As in the plain backup, a pair's q is at most its ceiling + drift.

    `weight` gets each pair's probability over that of the likeliest, which `policy` gets. Returns
    the number of states in which that has changed.
    """
    changes = 0
    reach = NEGLIGIBLE * temperature
    for i in range(first, stop):
        state = unsigned(i)
        current = policy[state]
        if current == NO_PAIR:
            continue
        pairs = range(equations.pairs[state], equations.pairs[unsigned(i + 1)])
        choice = current
        best = equations.q(current, values)
        ceiling[current] = rounded_up_for_single(best - drift)
        weight[current] = best
        for pair in pairs:
            if pair != current:
                q = -np.inf
                if ceiling[pair] + drift >= best - reach:
                    q = equations.q_if_above(pair, values, best - reach)
                    ceiling[pair] = rounded_up_for_single(q - drift)
                weight[pair] = q
                choice = INDEX(pair) if q > best else choice
                best = max(best, q)
        others = 0.0
        for pair in pairs:
            gap = weight[pair] - best
            weight[pair] = 0.0
            if gap > -reach and pair != choice:
                weight[pair] = math.exp(gap / temperature)
                others += weight[pair]
        weight[choice] = 1.0
        out[state] = best + temperature * math.log(1 + others) if others else best
        policy[state] = choice
        changes += choice != current
    return changes


def softmax(problem: BellmanSystem, q: Floats, temperature: float) -> Floats:
    """The probability of each pair. Where every q is -inf, the actions are equally likely."""
    best = problem.best_of(q)[problem.state]
    with np.errstate(invalid="ignore", over="ignore", under="ignore"):
        weight = np.exp(np.where(q == best, 0.0, q - best) / temperature)
        return weight / np.bincount(problem.state, weight)[problem.state]
