"""Any criterion without a horizon, on a model in which some states are worth -inf."""

import numpy as np

from sterling.arrays import INDEX, Floats
from sterling.models.dead_ends import Lifetimes
from sterling.solvers.method_runner import BoundedValues, WarmStart
from sterling.solvers.problem import NO_PAIR, BellmanSystem, renumbered


class SafeSubproblem:
    """The problem less every pair that risks a dead end, so that the solvers see finite values."""

    def __init__(self, whole: BellmanSystem, lifetimes: Lifetimes) -> None:
        self._whole = whole
        self._doomed = np.append(lifetimes.doomed, False)
        self._origins = np.flatnonzero(lifetimes.safe)
        self.problem = whole.only(lifetimes.safe)

    def restrict(self, warm_start: WarmStart) -> WarmStart:
        """A warm start of the whole problem, for the subproblem."""
        values = warm_start.values
        if values is not None:
            values = np.where(self._doomed, 0.0, values)
        if warm_start.policy is None:
            return WarmStart(values)
        new_number = np.full(self._whole.num_pairs, NO_PAIR, INDEX)
        new_number[self._origins] = np.arange(len(self._origins))
        policy = renumbered(warm_start.policy, new_number)
        was_unsafe = (policy == NO_PAIR) & self.problem.has_action()
        first_pairs = self.problem.equations.pairs[:-1]
        return WarmStart(values, np.where(was_unsafe, first_pairs, policy))

    def expand_values(self, values: Floats) -> Floats:
        return np.where(self._doomed, -np.inf, values)

    def expand(self, result: BoundedValues) -> BoundedValues:
        """The whole problem's result. Where every action is worth -inf, the first is taken."""
        hopeless = self._doomed[:-1] & self._whole.has_action()
        first_pairs = self._whole.equations.pairs[:-1]
        policy = np.where(hopeless, first_pairs, renumbered(result.policy, self._origins))
        return BoundedValues(self.expand_values(result.values), policy, result.bound)
