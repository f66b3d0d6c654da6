"""The values that a method is improving, under a backup that is robust, logit or both."""

import sys
from dataclasses import replace
from functools import cached_property

import numpy as np

from sterling.arrays import INDEX, Floats, Integers, frozen, offsets_of
from sterling.compiled.threads import in_slices
from sterling.solvers.backups.logit import logit_backup, softmax
from sterling.solvers.backups.mixing import mixed_chain
from sterling.solvers.backups.system import NonlinearSystem
from sterling.solvers.backups.worst_case import Nature, RobustEquations
from sterling.solvers.method_runner import solver_for
from sterling.solvers.problem import NO_PAIR, BellmanSystem
from sterling.solvers.solver_state import ActionValues, SolverState, greedy_backup

_UNLIKELY = 1e-3
"""A tangent leaves out the actions whose weight is below this share of 1 − γ. It is ours."""


class NonlinearState(SolverState):
    """Under logit choice, `policy` holds the likeliest pairs."""

    problem: NonlinearSystem

    def __init__(
        self, problem: NonlinearSystem, values: Floats | None = None, policy: Integers | None = None
    ) -> None:
        self.weights = np.empty(problem.num_pairs) if problem.temperature else problem.weights
        """If the choice is at random, a weight in proportion to each pair's probability."""
        self.is_in_order = False
        """Whether the states are in the order in which value flows."""
        self.scale = 0.0
        super().__init__(problem, values, policy)

    @property
    def span(self) -> float:
        """A cold start is measured by the ordinary backup, which proves nothing here."""
        return self.high - self.low if self.sweeps else np.inf

    @property
    def goal(self) -> float:
        """The backup's own rounding may hide more than the ordinary one's does."""
        hidden = self.problem.input_rounding(self.scale) / 4
        return min(max(super().goal, hidden), sys.float_info.max)

    def _add_drift(self) -> None:
        """The ceilings are also off by the rounding of the penalties."""
        super()._add_drift()
        self._drift += self.problem.input_rounding(self.scale)

    def _improve(self, has_policy_backup: bool) -> int:
        problem = self.problem
        if problem.weights is not None:
            shares = problem.weights * problem.action_values(self.values)
            self.improved = np.bincount(problem.state, shares, problem.size + 1).astype(float)
            return 0
        nature = None if problem.ambiguity is None else problem.nature(self.values)
        arguments = nature, self.improved, self._ceiling, self._drift
        return sum(
            in_slices(self._back_up, problem.equations.pairs, problem.num_outcomes, *arguments)
        )

    def _back_up(
        self,
        first: int,
        stop: int,
        nature: Nature | None,
        out: Floats,
        ceiling: Floats,
        drift: float,
    ) -> int:
        problem = self.problem
        equations: ActionValues = problem.equations
        if nature is not None:
            equations = RobustEquations(equations.pairs, problem.equations, nature.for_thread())
        arguments = first, stop, equations, self.values, out, self.policy, ceiling, drift
        if self.weights is None:
            return greedy_backup(*arguments, False)
        return logit_backup(*arguments, problem.temperature, self.weights)

    def sweep_in_place(self, first: int, stop: int) -> None:
        """A Gauss-Seidel sweep, in which each state sees the new values of those before it.

        `values` must be an array that has not been backed up.
        """
        problem = self.problem
        assert problem.weights is None
        assert problem.base is None
        nature = None if problem.ambiguity is None else problem.nature(self.values)
        self._back_up(first, stop, nature, self.values, self._unused_ceiling, np.inf)

    @cached_property
    def _unused_ceiling(self) -> Floats:
        """Values that change during a sweep can rise by any amount, so no action is eliminated."""
        return np.zeros_like(self._ceiling)

    def reorder(self, order: Integers) -> None:
        super().reorder(order)
        self.is_in_order = True
        if self.weights is not None and self._reordering is not None:
            self.weights = self.weights[self._reordering.origins]

    def with_choices_held(self, change: Floats) -> "NonlinearState":
        """A solver in which only nature chooses. It starts from the values plus the change."""
        problem = self.problem
        if problem.temperature:
            q = problem.action_values(self.values)
            entropy = self.improved[problem.state] - q  # That is −τ log of the probability.
            probability = softmax(problem, q, problem.temperature)
            mixed = replace(problem, temperature=0.0, weights=probability)
            held = mixed.with_reward(problem.reward + entropy).only(probability > 0)
        else:
            held = problem.under(self.policy)
        assert isinstance(held, NonlinearSystem)
        solver = NonlinearState(held, self.values + change)
        solver.is_in_order = self.is_in_order
        return solver

    def tangent(self) -> BellmanSystem:
        """The chain in which both the agent and nature keep the choices of the last backup.

        It pays the Bellman errors, so its values are the step of Newton's method.
        """
        problem = self.problem
        errors = self.improved - self.values
        if self.weights is None:
            acting = self.policy != NO_PAIR
            return problem.against_nature(
                self.values, self.policy[acting], offsets_of(acting), errors[:-1][acting]
            )
        least = _UNLIKELY * (1 - problem.discount) if problem.temperature else 0.0
        if problem.ambiguity is None:
            return mixed_chain(problem, self.weights, errors, least)
        taken = np.flatnonzero(self.weights > least).astype(INDEX)
        pairs = np.searchsorted(taken, problem.equations.pairs)
        worst = problem.against_nature(self.values, taken, pairs, frozen(np.zeros(len(taken))))
        return mixed_chain(worst, self.weights[taken], errors)


solver_for.register(NonlinearSystem, NonlinearState)
