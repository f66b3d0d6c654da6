"""What every criterion must be able to say about a weighted sum of measures.

A vector of weights, totals or errors has an entry for each measure, in the user's own sign.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sterling.arrays import Floats, Integers
from sterling.errors import SterlingError
from sterling.solvers.formulation import Formulation
from sterling.solvers.problem import BellmanSystem

COUNTING_ERROR = 1e-13
"""The error of a total that is found from visits, as a share of all that is added up."""

_LEAST_TYPICAL = 1e-9
"""A median below this share of the mean is that of a distribution's far tail. It is ours."""


@dataclass(frozen=True, eq=False)
class Column:
    """A deterministic policy, and what it yields of each measure from the start."""

    policy: Integers
    """In the subproblem's own pairs. Over a horizon, it has a row for each step."""
    totals: Floats
    errors: Floats
    visits: tuple[Floats, ...] = ()
    """If the totals are exact, the visits to each state, of each kind that the criterion has.

    A kind outweighs all later ones, as staying for ever outweighs passing through.
    """
    is_ray: bool = False
    """Whether this is a cycle, which can be repeated at will. Its totals are those of a step."""


class Response(NamedTuple):
    """The best policy for some weights."""

    column: Column
    upper_bound: float
    """No policy has a higher weighted total. It is inf if the column is a ray."""


class Subproblem(ABC):
    """A model, a criterion and some of the model's measures."""

    def __init__(self, formulation: Formulation, measures: Sequence[str]) -> None:
        self.formulation = formulation
        self.model = formulation.model
        self.measures = list(measures)
        by_step = [step.transitions.cancelled_in for step in self.model._steps]
        self._cancelled = np.array(
            [max(one.get(name, 0.0) for one in by_step) for name in measures]
        )

    @abstractmethod
    def respond(self, weights: Floats, tolerance: float, accuracy: float) -> Response:
        """Maximize the weighted total to within `tolerance`, and evaluate the policy."""

    @abstractmethod
    def evaluate(self, policy: Integers, accuracy: float = 0.0) -> Column:
        """A policy's totals, which may be off by about the share `accuracy` of what they add up."""

    @abstractmethod
    def in_model(self, policy: Integers) -> Integers:
        """A policy in the model's own pairs."""

    @abstractmethod
    def typical_amounts(self) -> Floats:
        """The size of what a step yields of each measure, which is above 0."""

    def weighted(
        self, system: BellmanSystem, amounts: Floats, weights: Floats, largest: Floats
    ) -> BellmanSystem:
        """The system whose reward is the weighted sum of the rows of `amounts`.

        Where terms cancel, their rounding is no longer in proportion to the reward, so it is noted.
        `largest` has the size of each row's largest entry.
        """
        terms = np.abs(weights) * largest
        between = 2 * np.count_nonzero(terms) * np.sort(terms)[:-1].sum()
        within = np.abs(weights) @ np.maximum(self._cancelled, system.traits.cancelled)
        traits = system.traits._replace(
            largest_reward=float(terms.sum()), cancelled=float(between + within)
        )
        reward = np.einsum("m,mp", weights, amounts)
        return BellmanSystem(system.with_reward(reward).equations, traits)

    def no_policy(self, fault: str) -> SterlingError:
        """The error for a start from which every policy has this fault."""
        return SterlingError(f"From the start, every policy {fault}, so none has finite totals.")


def largest_sizes(amounts: Floats) -> Floats:
    """The size of each row's largest entry."""
    return np.maximum(amounts.max(axis=1, initial=0), -amounts.min(axis=1, initial=0))


def typical_sizes(amounts: Floats) -> Floats:
    """The median size of each row's entries that are not 0, or 1 where there are none.

    A prohibitive amount would decide the mean.
    """
    typical = np.ones(len(amounts))
    for place, row in enumerate(amounts):
        sizes = np.abs(row[row != 0])
        if len(sizes):
            median = np.quantile(sizes, 0.5, method="lower")
            typical[place] = max(median, _LEAST_TYPICAL * sizes.mean())
    return typical
