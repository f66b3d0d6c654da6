"""Value and policy iteration (Silver, lecture 3; Puterman 1994, chapter 6).

The constants are ours.
"""

from collections.abc import Iterator
from functools import singledispatch

import numpy as np

from sterling.arrays import Floats
from sterling.solvers.linear_systems import BiCGSTAB, solve_by_lu
from sterling.solvers.small_blocks import solve_by_blocks
from sterling.solvers.solver_state import SolverState
from sterling.solvers.sweeping import PolicySweeps, gauss_seidel_sweep

FULL_REDUCTION = 1e-10
"""An iterative solve that cuts its residual to this share counts as exact."""

_KRYLOV_STEPS = 300
_EVALUATION_SWEEPS = 20

_SWEEPS_PER_SOLVE = 20
"""An exact evaluation is at least as much work as so many sweeps."""

_SMALL_FOR_LU = 2_000
"""With more states, LU fills in on chains that mix quickly, which are those that suit BiCGSTAB."""

_REFINEMENTS = 3
"""Policy iteration gives up after so many evaluations in a row that change no action."""


def value_iteration(solver: SolverState) -> Iterator[None]:
    """v(s) ← max_a [r(s, a) + γ Σ p(s′ | s, a) v(s′)]"""
    while True:
        solver.values = solver.improved
        yield


def q_iteration(solver: SolverState) -> Iterator[None]:
    """q(s, a) ← r(s, a) + γ Σ p(s′ | s, a) max_a′ q(s′, a′)"""
    while True:
        q = solver.problem.action_values(solver.values)
        solver.values = solver.problem.best_of(q)
        yield


def in_place(solver: SolverState) -> Iterator[None]:
    """Gauss-Seidel value iteration, in which each state sees the newest values of the others."""
    while True:
        solver.values = solver.values.copy()
        gauss_seidel_sweep(solver.problem.equations, solver.values, 0, solver.problem.size, 1, 0.0)
        yield


def modified_policy_iteration(solver: SolverState) -> Iterator[None]:
    """Evaluate the greedy policy by a few sweeps, v ← r_π + γ P_π v, and improve it."""
    sweeps = PolicySweeps(solver.problem)
    while True:
        sweeps.set_policy(solver.policy)
        latest = solver.improved
        previous: Floats = np.zeros(len(solver.values))
        for _ in range(_EVALUATION_SWEEPS):
            sweeps.sweep(latest, out=previous)
            latest, previous = previous, latest
        solver.values = latest
        solver.sweeps += _EVALUATION_SWEEPS
        yield


@singledispatch
def policy_iteration(solver: SolverState, always_by_lu: bool = False) -> Iterator[None]:
    """Evaluate the greedy policy exactly, v = r_π + γ P_π v, and improve it."""
    problem = solver.problem
    krylov = None if always_by_lu or problem.size <= _SMALL_FOR_LU else BiCGSTAB(problem)
    unchanged = 0
    while unchanged < _REFINEMENTS:
        solver.keep_proper()
        # Solving for the change in v, rather than for v, also undoes the last solve's rounding.
        errors = solver.improved - solver.values
        change: Floats | None = None
        if krylov is not None:
            change, solved = krylov.solve(solver.policy, errors, FULL_REDUCTION, _KRYLOV_STEPS)
            if not solved:
                krylov = change = None
        if always_by_lu:
            change = solve_by_blocks(problem, solver.policy, errors)
        if change is None:
            change = solve_by_lu(problem, solver.policy, errors)
        if change is None:
            solver.backup()
            return
        solver.values = solver.values + change
        solver.sweeps += _SWEEPS_PER_SOLVE
        yield
        unchanged = 0 if solver.changes else unchanged + 1


def direct(solver: SolverState) -> Iterator[None]:
    """v = (I − γ P)⁻¹ r, by LU: of each block if all are small, or else sparse."""
    return policy_iteration(solver, always_by_lu=True)
