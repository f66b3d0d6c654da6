"""Value and policy iteration (Silver, lecture 3; Puterman 1994, chapter 6)."""

from collections.abc import Iterator

import numpy as np

from sterling.solvers.linear import Krylov, solve_directly
from sterling.solvers.solver_state import SolverState
from sterling.solvers.sweeping import PolicySweeps, sweep_in_place

_EVALUATION_SWEEPS = 20
_SMALL_FOR_LU = 2_000


def value_iteration(work: SolverState) -> Iterator[None]:
    """v(s) ← max_a [r(s, a) + γ Σ p(s′ | s, a) v(s′)]"""
    while True:
        work.values = work.improved
        yield


def q_iteration(work: SolverState) -> Iterator[None]:
    """q(s, a) ← r(s, a) + γ Σ p(s′ | s, a) max_a′ q(s′, a′)"""
    while True:
        q = work.problem.action_values(work.values)
        work.values = work.problem.best_of(q)
        yield


def in_place(work: SolverState) -> Iterator[None]:
    """Value iteration in which each state sees the newest values of those before it."""
    while True:
        work.values = work.values.copy()
        sweep_in_place(work.problem.equations, work.values, 0, work.problem.size, 1, 0.0)
        yield


def modified_policy_iteration(work: SolverState) -> Iterator[None]:
    """Evaluate the greedy policy by a few sweeps, v ← r_π + γ P_π v, and improve it."""
    sweeps = PolicySweeps(work.problem)
    while True:
        sweeps.follow(work.policy)
        values, spare = work.improved, np.zeros(len(work.values))
        for _ in range(_EVALUATION_SWEEPS):
            sweeps.sweep(values, spare)
            values, spare = spare, values
        work.values = values
        yield


def policy_iteration(work: SolverState, factorize: bool = False) -> Iterator[None]:
    """Evaluate the greedy policy exactly, v = r_π + γ P_π v, and improve it."""
    problem, unchanged = work.problem, 0
    # LU fills in on large models that mix quickly, and those are the ones that suit BiCGSTAB.
    krylov = None if factorize or problem.size <= _SMALL_FOR_LU else Krylov(problem)
    while unchanged < 3:
        work.keep_proper()
        # Solving for the change in v, rather than for v, also undoes the last solve's rounding.
        policy, errors = work.policy, work.improved - work.values
        change, solved = krylov.solve(policy, errors, 1e-10, 300) if krylov else (None, False)
        if not solved:
            krylov, change = None, solve_directly(problem, policy, errors)
        if change is None:
            work.backup()
            return
        work.values = work.values + change
        yield
        unchanged = 0 if work.changes else unchanged + 1


def direct(work: SolverState) -> Iterator[None]:
    """v = (I − γ P)⁻¹ r, by sparse LU."""
    return policy_iteration(work, factorize=True)
