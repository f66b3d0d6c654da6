"""Any endless criterion, on a model in which some states are worth -inf."""

import numpy as np

from sterling.arrays import INDEX, Floats
from sterling.models.dead_ends import Lifetimes
from sterling.solvers.method_runner import BoundedValues, WarmStart
from sterling.solvers.problem import NO_PAIR, Problem, renumbered


class SafePart:
    """The problem less every pair that risks a dead end, so that the solvers see finite values."""

    def __init__(self, whole: Problem, lifetimes: Lifetimes) -> None:
        self._whole, self._doomed = whole, np.append(lifetimes.doomed, False)
        self._kept = np.flatnonzero(lifetimes.safe)
        self.problem = whole.only(lifetimes.safe)

    def warm_start(self, given: WarmStart) -> WarmStart:
        """A warm start for the whole problem, as one for this part."""
        values = None if given.values is None else np.where(self._doomed, 0.0, given.values)
        if given.policy is None:
            return WarmStart(values)
        own = np.full(len(self._whole.reward), NO_PAIR, INDEX)
        own[self._kept] = np.arange(len(self._kept))
        policy, pairs = renumbered(given.policy, own), self.problem.equations.pairs
        lacking = (policy == NO_PAIR) & (np.diff(pairs) > 0)
        return WarmStart(values, np.where(lacking, pairs[:-1], policy))

    def values(self, found: Floats) -> Floats:
        return np.where(self._doomed, -np.inf, found)

    def answer(self, found: BoundedValues) -> BoundedValues:
        """Where every action is worth -inf, the policy takes the first."""
        policy, pairs = renumbered(found.policy, self._kept), self._whole.equations.pairs
        hopeless = self._doomed[:-1] & (np.diff(pairs) > 0)
        return BoundedValues(
            self.values(found.values), np.where(hopeless, pairs[:-1], policy), found.bound
        )
