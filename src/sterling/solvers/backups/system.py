"""Bellman equations whose backup takes the worst case of each q, or averages the q's, or both."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sterling.arrays import INDEX, Flags, Floats, Integers, frozen
from sterling.compiled.arithmetic import EPSILON
from sterling.errors import SterlingError
from sterling.models.ambiguity import Distances
from sterling.models.dead_ends import doomed_states
from sterling.models.excesses import KEPT_BITS, LARGEST_ERROR
from sterling.models.rows import SharedRows
from sterling.models.successors import with_endings
from sterling.models.transitions import Transitions
from sterling.solvers.backups.worst_case import (
    NO_UNSEEN_OUTCOME,
    AmbiguitySets,
    Nature,
    UnseenOutcome,
    penalties,
    worst_rows,
)
from sterling.solvers.objective import Objective
from sterling.solvers.problem import BellmanSystem

_WORST_OF_ALL = -1e200
"""To nature, it stands for a value of -inf or NaN. No finite value is as low."""


def finite(values: Floats) -> Floats:
    """Values that may hold -inf or NaN, as nature needs them."""
    return np.fmax(values, _WORST_OF_ALL)


class UnseenOutcomes(NamedTuple):
    """What any pair may do that a log has not shown: pay the lowest reward, and lead anywhere."""

    reward: float
    successors: Integers
    """The states with actions that can avoid a dead end, and the end if any episode gets there."""

    @classmethod
    def of(cls, transitions: Transitions, lowest_reward: float) -> "UnseenOutcomes":
        goes_on = ~transitions.final & ~doomed_states(transitions)
        return cls(lowest_reward, np.flatnonzero(np.append(goes_on, transitions.traits.ends)))

    def worst(self, discount: float, values: Floats) -> UnseenOutcome:
        if not len(self.successors):
            return NO_UNSEEN_OUTCOME
        successor = int(self.successors[values[self.successors].argmin()])
        if not values[successor] > _WORST_OF_ALL:
            raise SterlingError(
                "In the worst case of a model from a log, any action may lead to any state. The "
                "policy has no finite value in some. Give it an action in every state, and one "
                "that avoids dead ends where that is possible."
            )
        return UnseenOutcome(successor, float(self.reward + discount * values[successor]))


class Ambiguity(NamedTuple):
    """Ambiguity sets, with what bounds the rounding of their penalties."""

    sets: AmbiguitySets
    longest: int
    most_budget: float
    most_reward: float
    """No expected reward is higher."""
    reward_spread: float
    """No two rewards of one pair differ by more."""
    storage_error: float
    """The most by which storage may have rounded an outcome's reward."""
    unseen: UnseenOutcomes | None

    @classmethod
    def of(cls, transitions: Transitions, distances: Distances, *, as_given: bool) -> "Ambiguity":
        """Unless `as_given`, outcomes that differ in nothing may be merged."""
        rows = transitions.rows
        if as_given or transitions.reward_per_outcome:
            rows = with_endings(transitions.given, transitions.terminated, transitions.final)
        budget = frozen(np.minimum(distances.of_pairs / 2, 1.0))
        rewards = transitions.rewards
        lowest, highest = rewards.excess.min(initial=0), rewards.excess.max(initial=0)
        storage_error = 0.0
        if transitions.reward_per_outcome:
            largest = np.abs(rewards.base).max(initial=0) + max(highest, -lowest)
            storage_error = math.ldexp(largest, 1 - KEPT_BITS)
        unseen = None
        if distances.reach_unseen_outcomes:
            lowest, highest = transitions.outcome_reward_range()
            unseen = UnseenOutcomes.of(transitions, lowest)
        return cls(
            sets=AmbiguitySets(rows, rewards, budget, np.zeros(transitions.num_pairs, INDEX)),
            longest=int(np.diff(rows.offsets).max(initial=1)),
            most_budget=float(budget.max(initial=0)),
            most_reward=float(rewards.expected.max(initial=0)),
            reward_spread=float(highest - lowest),
            storage_error=storage_error,
            unseen=unseen,
        )

    def nature(self, discount: float, values: Floats) -> Nature:
        unseen = NO_UNSEEN_OUTCOME if self.unseen is None else self.unseen.worst(discount, values)
        return Nature.at(self.sets, discount, values, unseen, self.longest)

    def rounding(self, scale: float) -> float:
        """The most that a penalty can be off, if neither a value nor its q is larger than `scale`.

        A penalty is a sum of n terms that are not negative, so it is off by n / 2 epsilons of
        itself. It is at least κ / 2 (t − min z), so a marginal outcome that the rounding of the
        probabilities has misplaced adds as much again. The rest is for the error of each z, which
        is in proportion to |z|: the sum of those over what is moved is at most 5 penalties, and
        3 κ times the scale.
        """
        by_spread = self.most_budget * (2 * scale + self.reward_spread)
        penalty = min(by_spread, self.most_reward + 2 * scale)
        moved = 5 * penalty + 6 * self.most_budget * scale
        stored = min(2 * self.most_budget * self.storage_error, LARGEST_ERROR * moved)
        return EPSILON * (2 * self.longest * penalty + 2 * moved) + stored


@dataclass(frozen=True, eq=False)
class NonlinearSystem(BellmanSystem):
    """`equations` are those of the model. The further fields say how the backup departs from them.

    Every such backup is monotone, and adds γ c where c is added to the values. That is all that the
    bounds of the discounted criterion and of backward induction ask of it.
    """

    ambiguity: Ambiguity | None = None
    temperature: float = 0.0
    weights: Floats | None = None
    """The probability of each pair, if a given policy takes the place of the agent's choice."""
    base: Floats | None = None
    """The values that `shifted` has moved into the rewards. Nature still sees them."""

    @cached_property
    def nominal(self) -> BellmanSystem:
        """The equations of the model, with the ordinary backup."""
        return BellmanSystem(self.equations, self.traits)

    @property
    def is_game(self) -> bool:
        """Whether both nature and the agent choose."""
        return self.ambiguity is not None and self.weights is None and self._most_actions > 1

    @property
    def has_unseen_outcomes(self) -> bool:
        """Whether nature may leave the graph of the model's own outcomes."""
        return self.ambiguity is not None and self.ambiguity.unseen is not None

    def nature(self, values: Floats) -> Nature:
        assert self.ambiguity is not None
        whole = values if self.base is None else self.base + values
        return self.ambiguity.nature(self.discount, whole)

    def action_values(self, values: Floats) -> Floats:
        q = self.nominal.action_values(values)
        if self.ambiguity is not None:
            q -= penalties(self.nature(finite(values)), self.num_outcomes)
        return q

    def against_nature(
        self, values: Floats, chosen: Integers, pairs: Integers, reward: Floats
    ) -> BellmanSystem:
        """An ordinary problem of the `chosen` pairs, with their worst probabilities at `values`.

        State s has `pairs[s]:pairs[s + 1]` of them.
        """
        rows = worst_rows(self.nature(finite(values)), chosen)
        return BellmanSystem.of_rows(pairs, SharedRows.plain(*rows), reward, like=self)

    def at(self, values: Floats) -> BellmanSystem:
        if self.ambiguity is None:
            return self.nominal
        every_pair = np.arange(self.num_pairs, dtype=INDEX)
        return self.against_nature(values, every_pair, self.equations.pairs, self.reward)

    def shifted(self, values: Floats) -> "NonlinearSystem":
        base = values if self.base is None else self.base + values
        return replace(self, equations=self.nominal.shifted(values).equations, base=base)

    def rebuilt(
        self, chosen: Integers, counts: Integers | Flags, new_number: Integers | None = None
    ) -> "NonlinearSystem":
        assert new_number is None or self.base is None
        nominal = self.nominal.rebuilt(chosen, counts, new_number)
        traits = nominal.traits
        ambiguity = self.ambiguity
        if ambiguity is not None and ambiguity.unseen is not None:
            traits = traits._replace(ends=self.traits.ends)  # Nature can end any pair's episode.
            if new_number is not None:
                successors = new_number[ambiguity.unseen.successors]
                unseen = ambiguity.unseen._replace(successors=successors)
                ambiguity = ambiguity._replace(unseen=unseen)
        if ambiguity is not None:
            rows = nominal.equations.rows
            if ambiguity.sets.rows is not self.equations.rows:
                unmerged = BellmanSystem(
                    self.equations._replace(rows=ambiguity.sets.rows), self.traits
                )
                rows = unmerged.rebuilt(chosen, counts, new_number).equations.rows
            ambiguity = ambiguity._replace(sets=ambiguity.sets.of_pairs(chosen, rows))
        return replace(
            self,
            equations=nominal.equations,
            traits=traits,
            ambiguity=ambiguity,
            weights=None if self.weights is None else self.weights[chosen],
        )

    @cached_property
    def _most_actions(self) -> int:
        return int(np.diff(self.equations.pairs).max(initial=1))

    def input_rounding(self, scale: float) -> float:
        """It also has the errors that no refinement removes: those of penalties and of averages."""
        error = 0.0
        largest_q = scale
        terms = self.traits.longest + self._most_actions + 8 if self._averages else 0
        if self.temperature:
            # The likely actions have a q within the entropy of the value. The policy is the softmax
            # of q's that are each off by e, and so loses at most 2 e, or e² / τ.
            entropy = self.temperature * (1 + math.log(self._most_actions))
            largest_q += 2 * entropy
            off = self.rounding(largest_q)
            error = terms * EPSILON * entropy + off * min(2.0, off / self.temperature)
        if self.weights is not None:
            largest_q += self.traits.largest_reward
            if self.ambiguity is not None:
                largest_q += self.ambiguity.reward_spread
            error = terms * EPSILON * largest_q
        if self.ambiguity is not None:
            error += self.ambiguity.rounding(largest_q)
        return error + self.nominal.input_rounding(largest_q)

    @property
    def _averages(self) -> bool:
        return self.temperature > 0 or self.weights is not None


def with_backup(
    system: BellmanSystem, transitions: Transitions, objective: Objective
) -> BellmanSystem:
    """The equations of some transitions, with the backup that the objective asks for."""
    distances, temperature = objective.ambiguity, objective.temperature
    ambiguity = None
    if distances is not None and distances.of_pairs.any():
        is_random = transitions.num_outcomes > transitions.num_pairs
        if is_random or distances.reach_unseen_outcomes:
            ambiguity = Ambiguity.of(transitions, distances, as_given=False)
    if ambiguity is None and not temperature:
        return system
    entropy = idle_entropy(transitions, temperature) if temperature else None
    if entropy is not None:
        system = system.with_reward(system.reward - entropy)
    return NonlinearSystem(system.equations, system.traits, ambiguity, temperature)


def idle_entropy(transitions: Transitions, temperature: float) -> Floats | None:
    """What is taken off each pair, so that a choice in a terminal state earns no entropy.

    Such a state may list several actions, all alike. It is None if no state does.
    """
    counts = np.diff(transitions.pairs)
    is_idle = (transitions.terminal | transitions.paid_once) & (counts > 1)
    if not is_idle.any():
        return None
    return np.repeat(temperature * np.log(np.where(is_idle, counts, 1)), counts)
