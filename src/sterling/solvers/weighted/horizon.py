"""Weighted sums of measures over a fixed number of steps, which are exact but for rounding."""

import functools
from collections.abc import Sequence

import numpy as np

from sterling.arrays import Floats, Integers, inner
from sterling.solvers.criteria.horizon import backward_induction
from sterling.solvers.formulation import Formulation
from sterling.solvers.method_runner import MethodRunner
from sterling.solvers.problem import NO_PAIR, BellmanSystem
from sterling.solvers.weighted.subproblem import (
    COUNTING_ERROR,
    Column,
    Response,
    Subproblem,
    largest_sizes,
    typical_sizes,
)


class OverHorizon(Subproblem):
    """Backward induction finds a policy, and one pass forward finds all of its totals."""

    def __init__(self, formulation: Formulation, measures: Sequence[str]) -> None:
        super().__init__(formulation, measures)
        model, objective = self.model, formulation.objective
        self._horizon = objective.horizon
        self._final = np.zeros((len(measures), len(model.states) + 1))
        """The terminal values, which only the objective has."""
        if objective.final is not None:
            self._final[0] = model.sign * objective.final
        self._amounts = functools.lru_cache(1)(self._amounts_at)
        lifetimes = formulation.lifetimes()
        if lifetimes is not None and model.start[lifetimes.of_states < self._horizon].any():
            raise self.no_policy("risks a dead end")

    def _amounts_at(self, step: int) -> Floats:
        return np.array([self.formulation.amounts(name, step) for name in self.measures])

    def typical_amounts(self) -> Floats:
        steps = range(self._horizon if self.model.horizon else 1)
        return typical_sizes(np.hstack(list(map(self._amounts, steps))))

    def respond(self, weights: Floats, tolerance: float, accuracy: float) -> Response:
        formulation = self.formulation

        @functools.lru_cache(1)
        def weighted(step: int) -> BellmanSystem:
            amounts = self._amounts(step)
            return self.weighted(formulation.system(step), amounts, weights, largest_sizes(amounts))

        result = backward_induction(
            lambda step: weighted(step if self.model.horizon else 0),
            MethodRunner(),
            self._horizon,
            weights @ self._final,
            formulation.lifetimes,
        )
        starts = np.flatnonzero(self.model.start)
        value = float(inner(self.model.start[starts], result.values[0, starts]))
        return Response(self.evaluate(result.policy, accuracy), value + result.bound)

    def evaluate(self, policy: Integers, accuracy: float = 0.0) -> Column:
        visits = np.zeros(policy.shape)
        totals = np.zeros(len(self.measures))
        sizes = np.zeros(len(self.measures))
        present = np.append(self.model.start, 0.0)
        for step, pairs in enumerate(policy):
            system = self.formulation.system(step)
            acting = np.flatnonzero((pairs != NO_PAIR) & (present[:-1] > 0))
            visits[step, acting] = present[acting]
            amounts = self._amounts(step if self.model.horizon else 0).take(pairs[acting], axis=1)
            totals += inner(amounts, present[acting])
            sizes += inner(np.abs(amounts), present[acting])
            flow = np.zeros(system.num_pairs)
            flow[pairs[acting]] = present[acting]
            present = system.discount * system.arrivals(flow)
        totals += inner(self._final, present)
        sizes += inner(np.abs(self._final), present)
        kept = () if accuracy else (visits,)  # They take much memory.
        return Column(policy, totals, COUNTING_ERROR * sizes, kept)

    def in_model(self, policy: Integers) -> Integers:
        return policy
