"""How far a policy falls short of a solution."""

import math
from typing import NamedTuple

from sterling.errors import SterlingError
from sterling.evaluation.exact import evaluate_exactly
from sterling.policies.base import BasePolicy
from sterling.solvers.solution import Solution
from sterling.solvers.solving import Unbounded
from sterling.text import figure, rounded_up


class Gap(NamedTuple):
    """A policy's exact value from the start, beside the optimum."""

    value: float
    optimum: float
    error_bound: float
    """How far from the truth their difference can be."""

    @classmethod
    def of(cls, policy: BasePolicy, solution: Solution) -> "Gap":
        """By the solution's own criterion. A total that has no end is infinitely bad."""
        try:
            estimate = evaluate_exactly(policy, solution.model, solution._objective, "auto", 1, 0)
        except Unbounded:
            return cls.endless(solution)
        bound = solution.error_bound + estimate.interval.margin
        if solution.relative_bound is not None and solution.relative_bound < 1:
            share = solution.relative_bound / (1 - solution.relative_bound)
            bound = min(bound, share * solution.start_value + estimate.interval.margin)
        return cls(estimate.value, solution.start_value, bound)

    @classmethod
    def endless(cls, solution: Solution) -> "Gap":
        worst = math.inf if solution.minimize else -math.inf
        return cls(worst, solution.start_value, solution.error_bound)

    @property
    def amount(self) -> float:
        """No policy beats the optimum, so the sign of the difference is known."""
        return abs(self.optimum - self.value)

    @property
    def share(self) -> float:
        """The amount as a share of the optimum."""
        if not self.optimum:
            return 0.0 if self.is_nil else math.inf
        return self.amount / abs(self.optimum)

    @property
    def is_nil(self) -> bool:
        return self.amount <= self.error_bound

    def is_below(self, other: "Gap") -> bool:
        """Whether it is smaller by more than the error bounds can explain."""
        return self.amount + self.error_bound < other.amount - other.error_bound

    def facts(self, name: str) -> dict[str, object]:
        """The lines of a summary, in which the amount has this `name`."""
        exactly = f"(exact, to within {rounded_up(self.error_bound)})"
        if math.isinf(self.amount):
            words = "inf, since the policy may never end, miss the goal or meet a dead end"
        elif self.is_nil:
            words = f"none {exactly}"
        elif math.isinf(self.share):
            words = f"{figure(self.amount)} {exactly}"
        else:
            words = f"{figure(self.amount)}, or {percentage(self.share)} {exactly}"
        return {name: words, "value": figure(self.value), "optimum": figure(self.optimum)}


def percentage(share: float) -> str:
    """A share to three significant digits, or to a whole percentage if that shows more."""
    return f"{100 * share:,.0f}%" if share >= 1 else f"{100 * share:.3g}%"


def check_comparable(solution: Solution) -> None:
    """Refuse a solution against which no policy's loss can be measured."""
    if len(solution.model.actions) < 2:
        raise SterlingError("The model has no choice of actions, so it needs no rule.")
    if not math.isfinite(solution.start_value):
        raise SterlingError(
            f"The optimal value of the start is {solution.start_value}, so no rule can be compared "
            "with it. Give a start= from which some policy is sure to succeed."
        )
