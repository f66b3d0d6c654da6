"""Choosing among policies whose values are uncertain."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from sterling.arrays import Flags, Floats


@dataclass(frozen=True)
class Choice:
    """The value of each policy (a column) in each scenario (a row), where higher is better."""

    values: Floats
    margins: Floats
    """The proven bound on the error of each value."""
    with_optimum: bool = False
    """Whether the last column is each scenario's own optimum, which nobody can choose."""

    def among(self, scenarios: slice) -> "Choice":
        return replace(self, values=self.values[scenarios], margins=self.margins[scenarios])

    @cached_property
    def _attains_best(self) -> Flags:
        surely_attained = (self.values - self.margins).max(axis=1, keepdims=True)
        return self.values + self.margins >= surely_attained

    @cached_property
    def is_best(self) -> Flags:
        """Which policies are best in each scenario, as far as the bounds can tell.

        A scenario's own optimum counts only where no other policy attains it.
        """
        is_best = self._attains_best.copy()
        if self.with_optimum:
            is_best[:, -1] = ~is_best[:, :-1].any(axis=1)
        return is_best

    @cached_property
    def credit(self) -> Floats:
        """Each scenario's unit of credit, in equal shares to its best policies."""
        return self.is_best / self.is_best.sum(axis=1, keepdims=True)

    @cached_property
    def regret(self) -> Floats:
        """How far each policy falls short of the best one of its scenario."""
        regret = np.zeros(self.values.shape)
        best = self.values.max(axis=1, keepdims=True)
        return np.subtract(best, self.values, out=regret, where=~self._attains_best)

    @cached_property
    def best(self) -> int:
        """The policy with the best mean, or the first of those."""
        candidates = self.regret[:, :-1] if self.with_optimum else self.regret
        return int(candidates.mean(axis=0).argmin())

    def lead(self, policy: int) -> Floats:
        """By how much a policy beats the best of the others, in each scenario."""
        return np.delete(self.regret, policy, axis=1).min(axis=1) - self.regret[:, policy]


def standard_error(samples: Floats) -> Floats:
    """That of the mean along the first axis. It is NaN where the mean is not finite."""
    with np.errstate(invalid="ignore"):
        return np.asarray(samples.std(axis=0, ddof=1) / np.sqrt(len(samples)))
