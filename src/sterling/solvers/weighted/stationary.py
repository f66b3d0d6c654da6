"""Weighted sums of measures over an infinite horizon, where a policy does not need the step."""

from abc import abstractmethod
from collections import deque
from collections.abc import Sequence
from functools import cached_property, reduce
from typing import NamedTuple

import numpy as np

from sterling.arrays import Floats, Integers, inner
from sterling.solvers.criteria.average import improve_transients, optimal_gains
from sterling.solvers.criteria.discounted import solve_discounted
from sterling.solvers.formulation import Formulation
from sterling.solvers.method_runner import BoundedValues, MethodRunner, WarmStart
from sterling.solvers.occupancy import DiscountedVisits, long_run, occupancy
from sterling.solvers.problem import NO_PAIR, BellmanSystem, renumbered
from sterling.solvers.weighted.subproblem import (
    COUNTING_ERROR,
    Column,
    Response,
    Subproblem,
    largest_sizes,
    typical_sizes,
)

_LONGEST_EXTRAPOLATION = 5.0
"""Earlier values are combined only by factors whose sizes add up to less. It is ours."""


class Restriction(NamedTuple):
    """A model's equations, less the pairs that no policy with finite totals takes."""

    system: BellmanSystem
    origins: Integers | None
    """The model's pair for each of these, or None if they are the same."""


class Solved(NamedTuple):
    result: BoundedValues
    values: Floats
    """What a similar problem can start from. They are linear in the rewards."""


class Stationary(Subproblem):
    """Each solve starts from values that are interpolated between those of the latest ones."""

    def __init__(self, formulation: Formulation, measures: Sequence[str]) -> None:
        super().__init__(formulation, measures)
        amounts = np.array([formulation.amounts(name) for name in measures])
        self.system, self.origins = self._restriction(amounts)
        self.amounts = amounts if self.origins is None else amounts[:, self.origins]
        self.largest = largest_sizes(self.amounts)
        self.start = np.zeros(self.system.size)
        self.start[: len(self.model.start)] = self.model.start
        self._latest: deque[tuple[Floats, Floats]] = deque(maxlen=len(measures))
        """The weights and the values of the latest solves."""

    def _restriction(self, amounts: Floats) -> Restriction:
        system = self.formulation.system()
        lifetimes = self.formulation.lifetimes()
        if lifetimes is None:
            return Restriction(system, None)
        if self.model.start[lifetimes.doomed].any():
            raise self.no_policy("risks a dead end")
        return Restriction(system.only(lifetimes.safe), np.flatnonzero(lifetimes.safe))

    @abstractmethod
    def _solve(self, system: BellmanSystem, tolerance: float, initial: Floats | None) -> Solved:
        """Solve by the criterion."""

    def typical_amounts(self) -> Floats:
        return typical_sizes(self.amounts)

    def respond(self, weights: Floats, tolerance: float, accuracy: float) -> Response:
        weighted = self.weighted(self.system, self.amounts, weights, self.largest)
        result, values = self._solve(weighted, tolerance, self._initial_values(weights))
        self._latest.append((weights, values))
        value = float(inner(self.start, result.values[:-1]))
        return Response(self.evaluate(result.policy, accuracy), value + result.bound)

    def _initial_values(self, weights: Floats) -> Floats | None:
        """For as long as the policy stays the same, the values are linear in the weights."""
        for first in range(len(self._latest)):
            earlier_weights, earlier_values = zip(*list(self._latest)[first:], strict=True)
            factors = np.linalg.lstsq(np.array(earlier_weights).T, weights)[0]
            if 0 < np.abs(factors).sum() < _LONGEST_EXTRAPOLATION:
                return reduce(np.add, map(np.multiply, factors, earlier_values))
        return None

    def _totals_of(self, policy: Integers, visits: Floats) -> tuple[Floats, Floats]:
        """The totals that these visits give, and about how far off they are."""
        visited = np.flatnonzero(visits)
        amounts = self.amounts.take(policy[visited], axis=1)
        sizes = inner(np.abs(amounts), visits[visited])
        return inner(amounts, visits[visited]), COUNTING_ERROR * sizes

    def in_model(self, policy: Integers) -> Integers:
        if self.origins is None:
            return policy
        return renumbered(policy, self.origins)[: len(self.model.states)]


class Discounted(Stationary):
    @cached_property
    def _visits(self) -> DiscountedVisits:
        return DiscountedVisits(self.system, self.start)

    def _solve(self, system: BellmanSystem, tolerance: float, initial: Floats | None) -> Solved:
        result = solve_discounted(system, MethodRunner(), tolerance, WarmStart(initial))
        return Solved(result, result.values)

    def evaluate(self, policy: Integers, accuracy: float = 0.0) -> Column:
        acting = policy != NO_PAIR
        amounts = self.amounts.take(policy[acting], axis=1)
        visits = self._visits.of(policy, accuracy, amounts)
        errors = max(accuracy, COUNTING_ERROR) * inner(np.abs(amounts), visits[acting])
        kept = () if accuracy > COUNTING_ERROR else (visits,)
        return Column(policy, inner(amounts, visits[acting]), errors, kept)


class Average(Stationary):
    def _solve(self, system: BellmanSystem, tolerance: float, initial: Floats | None) -> Solved:
        runner = MethodRunner()
        optimal = optimal_gains(system, runner, tolerance, initial)
        return Solved(*improve_transients(system, optimal, runner, tolerance))

    def evaluate(self, policy: Integers, accuracy: float = 0.0) -> Column:
        shares = long_run(self.system, policy, self.start)
        passing = np.nan_to_num(occupancy(self.system, policy, self.start), posinf=0.0)
        return Column(policy, *self._totals_of(policy, shares), visits=(shares, passing))
