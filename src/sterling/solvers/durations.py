"""Ordinary Bellman equations for a semi-Markov model, whose steps take different times."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sterling.arrays import INDEX, Flags, Floats, Integers, frozen, owners
from sterling.errors import SterlingError
from sterling.models import MDP
from sterling.models.clock import Clock
from sterling.models.rows import CompressedRows, SharedRows
from sterling.models.segments import any_in_group, expectations, sums
from sterling.models.successors import merged, with_endings
from sterling.models.transitions import SMALL
from sterling.solvers.end_components import end_components
from sterling.solvers.objective import LARGEST_DISCOUNT, Objective
from sterling.solvers.problem import BellmanSystem

_DERIVED_ROUNDING = 6.0
"""In epsilons of the values: a probability is rounded up to 2.5 epsilons more than the model's own,
and a reward, which may be twice a value, up to 1.5 of the same size."""

_LEAST_PROBABILITY = 1e-300
"""An outcome that takes very long is still possible."""


@dataclass(frozen=True, eq=False)
class EqualSteps:
    """The equations of a model in which time is the number of steps, or does not matter."""

    model: MDP
    discount: float

    @cached_property
    def system(self) -> BellmanSystem:
        return BellmanSystem.of(self.model.transitions, self.discount)

    def amounts(self, measure: str) -> Floats:
        """As `Formulation.amounts`."""
        return self.model._amounts(measure)

    def decisions(self, occupancy: Floats) -> Floats:
        """As `Formulation.decisions`."""
        return occupancy

    def relative_values(self, bias: Floats) -> Floats:
        """As `Formulation.relative_values`."""
        return bias

    def comparing(self, gain: Floats) -> BellmanSystem:
        """As `Formulation.comparing`."""
        return self.system

    def _derived(self, rows: CompressedRows, reward: Floats, like: BellmanSystem) -> BellmanSystem:
        stored = SharedRows.plain(*rows)
        if len(rows.probability) > SMALL:
            stored = merged(stored)
        like = BellmanSystem(like.equations, like.traits._replace(derived=_DERIVED_ROUNDING))
        return BellmanSystem.of_rows(self.model.transitions.pairs, stored, reward, like)

    def _name(self, pair: int) -> str:
        model = self.model
        state = model.states[model.transitions.states_of(np.array([pair]))[0]]
        if len(model.actions) == 1:
            return f"A step from state {state!r}"
        return f"Action {model.actions[model.transitions.action[pair]]!r} in state {state!r}"


@dataclass(frozen=True, eq=False)
class DiscountedTime(EqualSteps):
    """Each outcome's probability is scaled by the discount over its own time (Puterman 1994, 11.3).

    The pair that keeps the most probability sets the system's discount. What the others lack beside
    it is a chance of ending. If some step takes no time, the system's discount is 1.
    """

    clock: Clock
    for_ever: bool

    @cached_property
    def _listed(self) -> CompressedRows:
        transitions = self.model.transitions
        rows = with_endings(transitions.given, transitions.terminated, transitions.final)
        return rows.listed()

    def _by_outcome(self, measure: str) -> Floats:
        return self.model._outcome_amounts(measure)

    def _factors(self) -> tuple[Floats, Floats]:
        """Each outcome's discount, and 1 less that, both to full precision."""
        time = self._by_outcome(self.clock.measure)
        decay = -math.log(self.discount) * time
        if self.clock.has_rates:  # This is the mean of γ^t over an exponential time t.
            return 1 / (1 + decay), decay / (1 + decay)
        return self.discount**time, -np.expm1(-decay)

    @cached_property
    def system(self) -> BellmanSystem:
        transitions = self.model.transitions
        offsets, successor, probability = self._listed
        factor, loss = self._factors()
        ends = successor == transitions.size
        kept = np.where(ends, 0.0, np.maximum(probability * factor, _LEAST_PROBABILITY))
        total_kept = sums(kept, offsets)
        lost = sums(probability * np.where(ends, 1.0, loss), offsets)
        if lost.min(initial=1) < 1 - LARGEST_DISCOUNT:
            discount = 1.0
        else:
            discount = float(total_kept.max(initial=0)) or self.discount
            lost = 1 - total_kept / discount
        end = np.full(len(lost), transitions.size, INDEX)
        rows = _with_further_outcome(CompressedRows(offsets, successor, kept / discount), end, lost)
        reward = self.model.sign * self.amounts(self.model.measures[0])
        system = self._derived(rows, reward, BellmanSystem.of(transitions, discount))
        if self.for_ever and discount == 1:
            self._check_time_passes(system, lost == 0)
        return system

    def amounts(self, measure: str) -> Floats:
        if not self.clock.has_rates:
            return self.model._amounts(measure)
        offsets, _, probability = self._listed
        paid_later = self._by_outcome(measure) * self._factors()[0]
        return frozen(expectations(probability, paid_later, offsets)[0])

    def _check_time_passes(self, system: BellmanSystem, is_instant: Flags) -> None:
        circling = np.flatnonzero(end_components(system, is_instant).inside)
        if len(circling):
            raise SterlingError(
                f"{self._name(int(circling[0]))} is on a cycle that takes no time, so a policy "
                f"could keep the clock from running. Give one of its steps a "
                f"{self.clock.measure!r} above 0, or leave one out."
            )


@dataclass(frozen=True, eq=False)
class AverageOverTime(EqualSteps):
    """Schweitzer's (1971) transformation, after which every step takes the same, shortest time.

    A pair pays its reward per unit of time, and moves on with the probability that makes it last as
    long as it should on average. Gains are then per unit of time, and so are shares of the steps.
    """

    clock: Clock

    @cached_property
    def _ordinary(self) -> BellmanSystem:
        return BellmanSystem.of(self.model.transitions, 1.0)

    @cached_property
    def _durations(self) -> Floats:
        """The mean of each pair. That of one which surely ends the episode does not matter."""
        durations = self.model._amounts(self.clock.measure)
        instant = np.flatnonzero(durations == 0)
        offsets, successor, _ = self._ordinary.equations.rows.listed(instant)
        goes_on = instant[any_in_group(successor != self._ordinary.size, offsets)]
        if len(goes_on):
            raise SterlingError(
                f"{self._name(int(goes_on[0]))} takes no time, so it has no average per unit of "
                "time. Make it one with the step that follows it, give it a short "
                f"{self.clock.measure!r}, or use a discount."
            )
        return np.where(durations == 0, durations.max(initial=0) or 1.0, durations)

    @cached_property
    def _shortest(self) -> float:
        return float(self._durations.min()) if len(self._durations) else 1.0

    @cached_property
    def system(self) -> BellmanSystem:
        ordinary = self._ordinary
        offsets, successor, probability = ordinary.equations.rows.listed()
        moving = self._shortest / self._durations
        scaled = np.maximum(probability * moving[owners(offsets)], _LEAST_PROBABILITY)
        rows = CompressedRows(offsets, successor, scaled)
        rows = _with_further_outcome(rows, ordinary.state, 1 - moving)
        traits = ordinary.traits._replace(cancelled=ordinary.traits.cancelled / self._shortest)
        like = BellmanSystem(ordinary.equations, traits)
        return self._derived(rows, ordinary.reward / self._durations, like)

    def amounts(self, measure: str) -> Floats:
        return self.model._amounts(measure) / self._durations

    def decisions(self, occupancy: Floats) -> Floats:
        return occupancy / self._durations

    def relative_values(self, bias: Floats) -> Floats:
        return self._shortest * bias

    def comparing(self, gain: Floats) -> BellmanSystem:
        ordinary = self._ordinary
        forgone = np.nan_to_num(gain, neginf=0)[ordinary.state] * (self._durations - 1)
        return ordinary.with_reward(ordinary.reward - forgone)


def timed(model: MDP, objective: Objective) -> EqualSteps:
    """The equations of a model that is the same at every step."""
    clock = model.clock
    if clock is not None and objective.criterion == "average":
        return AverageOverTime(model, 1.0, clock)
    if clock is not None and objective.discount < 1:
        return DiscountedTime(model, objective.discount, clock, for_ever=not objective.horizon)
    return EqualSteps(model, objective.discount)


def _with_further_outcome(
    rows: CompressedRows, successor: Integers, probability: Floats
) -> CompressedRows:
    """The rows with one more outcome each, and without those whose probability is not above 0."""
    row_ends = rows.offsets[1:].astype(np.int64)
    successors = np.insert(rows.successor, row_ends, successor)
    probabilities = np.insert(rows.probability, row_ends, probability)
    possible = np.flatnonzero(probabilities > 0)
    offsets = np.searchsorted(possible, rows.offsets + np.arange(len(rows.offsets)))
    return CompressedRows(offsets, successors[possible], probabilities[possible])
