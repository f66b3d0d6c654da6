"""The decisions of a solution that has a goal."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sterling.arrays import Flags, Floats
from sterling.solvers.end_components import end_components
from sterling.solvers.stage import Stage


@dataclass(eq=False, kw_only=True)
class GoalStage(Stage):
    """A stage in which some states have reached or missed the goal, and take no action."""

    decided: Flags
    relative_bound: float | None
    must_progress: Flags
    """The states in which going round in circles for ever is worth less than their value."""

    @cached_property
    def q(self) -> Floats:
        """The value of each pair. Once the goal is reached or missed, no action changes that."""
        state = self.problem.state
        q = self.problem.action_values(self.next_values)
        return np.where(self.decided[state], self.next_values[state], q)

    @cached_property
    def is_best(self) -> Flags:
        """Which pairs may be optimal, less those with which a policy could put off the goal.

        Free waiting has the best q, but never arrives. Any choice among the pairs that are left
        does arrive: a cycle of them could only be made of the policy's own pairs, which have none.
        """
        problem = self.problem
        tied = self._has_best_q()
        taken = problem.pairs_taken(self.pairs)
        doubtful = tied & self.must_progress[problem.state]
        if not (doubtful & ~taken).any():
            return tied
        return taken | (tied & ~end_components(problem, doubtful).inside)

    def leading(self, count: int) -> Stage:
        """Whether a tie could put off the goal depends on all the states."""
        return self

    def _has_best_q(self) -> Flags:
        tied = super()._has_best_q()
        if self.relative_bound is None or self.relative_bound == np.inf:
            return tied
        share = 2 * self.relative_bound + 2 * self.problem.rounding(1.0)
        chosen_q = self._chosen_q[self.problem.state]
        return tied & (chosen_q - self.q <= share * np.maximum(np.abs(chosen_q), np.abs(self.q)))
