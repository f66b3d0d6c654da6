"""Policy iteration for a discounted problem that flows one way, or does so but for a reset.

Given the values x of the feedback states, one pass in order finds the best value of every state,
and so new values F(x) for the feedback states. Under one policy F is affine, and Newton's method
for x = F(x) is policy iteration on those states alone. Without any, the first pass is the solution.
The constants are ours.
"""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from sterling.arrays import INDEX, Floats, Integers
from sterling.compiled import kernel
from sterling.solvers.feedback import OneWayOrder
from sterling.solvers.ordering import turns
from sterling.solvers.problem import NO_PAIR, BellmanSystem, Equations, magnitude
from sterling.solvers.solver_state import SolverState

_MOST_ROUNDS = 50

_MOST_KRYLOV_STEPS = 40
"""A reset needs one step for each distinct way in which it can spread over the feedback states."""

_LEAST_REDUCTION = 1e-3
_FULL_REDUCTION = 1e-12
"""GMRES stops when it has cut its residual to the second share, and has failed above the first."""


def one_way_policy_iteration(solver: SolverState, flow: OneWayOrder | None) -> Iterator[None]:
    """Given an order, solve the problem in one iteration unless a reset spreads in many ways."""
    if flow is not None:
        solver.values = solved_one_way(solver.problem, flow, solver.values, solver.goal / 4)
        solver.is_cold = False
        yield


def solved_one_way(problem: BellmanSystem, flow: OneWayOrder, start: Floats, goal: float) -> Floats:
    """Values whose Bellman errors are within `goal`, unless a reset spreads in many ways."""
    order, feedback = flow
    values = start.copy()
    policy = np.full(problem.size, NO_PAIR, INDEX)
    runs = [order[first:stop] for first, stop in turns(problem, problem.size)]
    product = partial(_product, problem.equations, runs, feedback, policy, np.zeros(len(values)))
    residual_before = np.inf
    for _ in range(_MOST_ROUNDS):
        guess = values[feedback]
        changes = sum(_greedy_pass(problem.equations, run, values, policy) for run in runs)
        errors = values[feedback] - guess
        residual = np.abs(errors).max(initial=0)
        if residual <= max(goal, problem.rounding(magnitude(values)) / 4):
            break
        if not changes and residual > residual_before / 2:  # Only rounding is left.
            break
        residual_before = residual
        step = _gmres(product, errors)
        if step is None:
            break
        values[feedback] = guess + step
    return values


@kernel
def _greedy_pass(equations: Equations, states: Integers, values: Floats, policy: Integers) -> int:
    """Back up the states in place and in turn. Returns how many changed their action."""
    changes = 0
    for state in states:
        _, choice = equations.back_up_in_place(state, values)
        changes += choice != policy[state]
        policy[state] = choice
    return changes


@kernel
def _pass_without_rewards(
    equations: Equations, states: Integers, values: Floats, policy: Integers
) -> None:
    for state in states:
        pair = policy[state]
        values[state] = 0.0 if pair == NO_PAIR else equations.jacobi_q(state, pair, 0.0, values)


def _product(
    equations: Equations,
    runs: list[Integers],
    feedback: Integers,
    policy: Integers,
    scratch: Floats,
    x: Floats,
) -> Floats:
    """(I − F′) x, where F′ is the derivative of F under the policy."""
    scratch[feedback] = x
    for run in runs:
        _pass_without_rewards(equations, run, scratch, policy)
    return x - scratch[feedback]


def _gmres(product: Callable[[Floats], Floats], b: Floats) -> Floats | None:
    """Solve product(x) = b by GMRES (Saad and Schultz 1986), or return None if that is slow."""
    unit = magnitude(b)
    b = b / unit
    basis = np.array([b / np.linalg.norm(b)])
    images = np.empty((0, len(b)))
    for _ in range(min(len(b), _MOST_KRYLOV_STEPS)):
        image = product(basis[-1])
        images = np.vstack([images, image])
        weights = np.linalg.lstsq(images.T, b, rcond=None)[0]
        x = weights @ basis
        left = magnitude(weights @ images - b)
        for _ in range(2):  # Once is not enough where most of the vector cancels.
            image = image - (basis @ image) @ basis
        if left <= _FULL_REDUCTION * magnitude(x) or not image.any():
            break
        basis = np.vstack([basis, image / np.linalg.norm(image)])
    return unit * x if left <= _LEAST_REDUCTION else None
