"""Value and policy iteration (Silver, lecture 3; Puterman 1994, chapter 6)."""

from collections.abc import Iterator

import numpy as np

from sterling.solvers.linear_systems import Krylov, solve_directly
from sterling.solvers.solver_state import SolverState
from sterling.solvers.sweeping import PolicySweeps, sweep_in_place

_EVALUATION_SWEEPS = 20
_SMALL_FOR_LU = 2_000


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
    """Value iteration in which each state sees the newest values of those before it."""
    while True:
        solver.values = solver.values.copy()
        sweep_in_place(solver.problem.equations, solver.values, 0, solver.problem.size, 1, 0.0)
        yield


def modified_policy_iteration(solver: SolverState) -> Iterator[None]:
    """Evaluate the greedy policy by a few sweeps, v ← r_π + γ P_π v, and improve it."""
    sweeps = PolicySweeps(solver.problem)
    while True:
        sweeps.follow(solver.policy)
        values, spare = solver.improved, np.zeros(len(solver.values))
        for _ in range(_EVALUATION_SWEEPS):
            sweeps.sweep(values, spare)
            values, spare = spare, values
        solver.values = values
        yield


def policy_iteration(solver: SolverState, factorize: bool = False) -> Iterator[None]:
    """Evaluate the greedy policy exactly, v = r_π + γ P_π v, and improve it."""
    problem, unchanged = solver.problem, 0
    # LU fills in on large models that mix quickly, and those are the ones that suit BiCGSTAB.
    krylov = None if factorize or problem.size <= _SMALL_FOR_LU else Krylov(problem)
    while unchanged < 3:
        solver.keep_proper()
        # Solving for the change in v, rather than for v, also undoes the last solve's rounding.
        policy, errors = solver.policy, solver.improved - solver.values
        change, solved = krylov.solve(policy, errors, 1e-10, 300) if krylov else (None, False)
        if not solved:
            krylov, change = None, solve_directly(problem, policy, errors)
        if change is None:
            solver.backup()
            return
        solver.values = solver.values + change
        yield
        unchanged = 0 if solver.changes else unchanged + 1


def direct(solver: SolverState) -> Iterator[None]:
    """v = (I − γ P)⁻¹ r, by sparse LU."""
    return policy_iteration(solver, factorize=True)
