"""The Bellman equations of a model, as the solvers see them.

A *pair* is a state with one of its available actions, and an *outcome* is one successor of a pair.
A policy is an array that holds the chosen pair of each state. Every vector of values has one more
entry than there are states. It stands for the end of the episode, and is 0.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sterling.arrays import INDEX, Flags, Floats, Integers, frozen, offsets_of, owners, signed
from sterling.compiled import kernel, part
from sterling.compiled.arithmetic import EPSILON, dot, exact_product, exact_sum
from sterling.compiled.threads import in_slices
from sterling.models.transitions import Traits, Transitions

NO_PAIR = int(np.iinfo(INDEX).max)
"""What a policy holds for a state that has no action."""

LONG_ROW = 24
"""From this many outcomes on, a row is long enough for a dense dot product to pay. It is ours."""

_COMPENSATED_COST = 8
"""About how many plain multiplications one term of a compensated sum costs."""


@part
class PairRows(NamedTuple):
    """The transition probabilities, as a sparse row for each pair."""

    successor: Integers
    probability: Floats
    ascending: bool
    """Whether the successors in each row are distinct and in order."""

    def mean(self, first: int, stop: int, values: Floats) -> float:
        """Σ p(s′) v(s′) over the outcomes first:stop."""
        length = signed(stop) - signed(first)
        if length >= LONG_ROW and self.ascending:
            low = signed(self.successor[first])
            is_contiguous = self.successor[stop - 1] - low == length - 1
            if is_contiguous:
                return dot(self.probability[first:stop], values[low : low + length])
        total = 0.0
        for k in range(first, stop):
            total += self.probability[k] * values[self.successor[k]]
        return total


@part
class Equations(NamedTuple):
    """v(s) = max over the pairs p of s of reward[p] + γ Σ probability · v(successor)"""

    pairs: Integers
    """State s has the pairs `pairs[s]:pairs[s + 1]`."""
    outcomes: Integers
    """Pair p has the outcomes `outcomes[p]:outcomes[p + 1]`."""
    rows: PairRows
    reward: Floats
    discount: float

    def q(self, pair: int, values: Floats) -> float:
        mean = self.rows.mean(self.outcomes[pair], self.outcomes[pair + 1], values)
        return self.reward[pair] + self.discount * mean

    def jacobi_backup(self, state: int, values: Floats) -> float:
        """Solve one state's equation for its own value, with all others held at `values`.

        This divides out the probability of staying (Puterman 1994, section 6.3.3).
        """
        best = -np.inf if self.pairs[state + 1] > self.pairs[state] else 0.0
        for pair in range(self.pairs[state], self.pairs[state + 1]):
            elsewhere = 0.0
            staying = 0.0
            for k in range(self.outcomes[pair], self.outcomes[pair + 1]):
                successor = self.rows.successor[k]
                probability = self.rows.probability[k]
                staying += probability if successor == state else 0.0
                elsewhere += 0.0 if successor == state else probability * values[successor]
            value = self.reward[pair] + self.discount * elsewhere
            leaving = 1 - self.discount * staying
            if leaving > 4 * EPSILON:
                value /= leaving
            else:
                value += values[state]
            best = value if value > best else best
        return best


@kernel
def _action_values(
    first: int, stop: int, equations: Equations, values: Floats, out: Floats
) -> None:
    for pair in range(first, stop):
        out[pair] = equations.q(pair, values)


@kernel
def _advantages(first: int, stop: int, equations: Equations, values: Floats, out: Floats) -> None:
    """Σ p (r + γ v(s′) − v(s)), compensated to twice the working precision (Ogita et al. 2005)."""
    rows = equations.rows
    for state in range(first, stop):
        for pair in range(equations.pairs[state], equations.pairs[state + 1]):
            base, base_error = exact_sum(equations.reward[pair], -values[state])
            total = 0.0
            error = 0.0
            for k in range(equations.outcomes[pair], equations.outcomes[pair + 1]):
                ahead, ahead_error = exact_product(equations.discount, values[rows.successor[k]])
                gap, gap_error = exact_sum(base, ahead)
                term, term_error = exact_product(rows.probability[k], gap)
                total, sum_error = exact_sum(total, term)
                error += sum_error + term_error
                error += rows.probability[k] * (base_error + ahead_error + gap_error)
            out[pair] = total + error


@kernel
def _copy_rows(
    first: int,
    stop: int,
    source: Equations,
    chosen: Integers,
    new_number: Integers,
    outcomes: Integers,
    successor: Integers,
    probability: Floats,
) -> None:
    for i in range(first, stop):
        at = outcomes[i]
        for k in range(source.outcomes[chosen[i]], source.outcomes[chosen[i] + 1]):
            successor[at] = new_number[source.rows.successor[k]]
            probability[at] = source.rows.probability[k]
            at += 1


@dataclass(frozen=True, eq=False)
class BellmanSystem:
    """Bellman equations, with the operations on them that start from Python.

    Rewards are always maximized. The state numbered `size` stands for the end of the episode.
    """

    equations: Equations
    traits: Traits

    @classmethod
    def of(cls, transitions: Transitions, discount: float) -> "BellmanSystem":
        traits = transitions.traits
        rows = PairRows(transitions.successor, transitions.probability, traits.ascending)
        equations = Equations(
            transitions.pairs, transitions.outcomes, rows, transitions.reward, discount
        )
        return cls(equations, traits)

    @classmethod
    def of_arrays(
        cls,
        pairs: Integers,
        outcomes: Integers,
        successor: Integers,
        probability: Floats,
        reward: Floats,
        like: "BellmanSystem",
    ) -> "BellmanSystem":
        """A problem that is derived from `like`, and has its discount and its input rounding."""
        pairs = frozen(pairs, INDEX)
        outcomes = frozen(outcomes, INDEX)
        successor = frozen(successor, INDEX)
        traits = Traits.of(len(pairs) - 1, outcomes, successor, reward, like.traits.cancelled)
        rows = PairRows(successor, frozen(probability), traits.ascending)
        return cls(Equations(pairs, outcomes, rows, frozen(reward), like.discount), traits)

    @property
    def size(self) -> int:
        """The number of states."""
        return len(self.equations.pairs) - 1

    @property
    def num_pairs(self) -> int:
        return len(self.equations.reward)

    @property
    def num_outcomes(self) -> int:
        return len(self.equations.rows.successor)

    @property
    def discount(self) -> float:
        return self.equations.discount

    @property
    def reward(self) -> Floats:
        return self.equations.reward

    @cached_property
    def state(self) -> Integers:
        """The state of each pair."""
        return frozen(owners(self.equations.pairs))

    def has_action(self) -> Flags:
        """Which states have at least one pair."""
        pairs = self.equations.pairs
        return pairs[1:] > pairs[:-1]

    def every_pair(self) -> Flags:
        return np.ones(self.num_pairs, bool)

    def with_reward(self, reward: Floats, discount: float | None = None) -> "BellmanSystem":
        if discount is None:
            discount = self.discount
        equations = self.equations._replace(reward=frozen(reward), discount=discount)
        return replace(self, equations=equations)

    def action_values(self, values: Floats) -> Floats:
        """r + γ Σ p(s′) v(s′) for each pair."""
        if self.discount == 0:  # What follows does not count, even where it is -inf.
            return self.reward.copy()
        out = np.empty(self.num_pairs)
        in_slices(_action_values, len(out), self.num_outcomes, self.equations, values, out)
        return out

    def expected(self, values: Floats) -> Floats:
        """Σ p(s′) v(s′) for each pair."""
        return self.with_reward(np.zeros(self.num_pairs), 1.0).action_values(values)

    def best_of(self, per_pair: Floats) -> Floats:
        """The largest entry of each state, 0 where it has no pair, and 0 for the end."""
        best = np.zeros(self.size + 1)
        acting = np.flatnonzero(self.has_action())
        if len(acting):
            best[acting] = np.maximum.reduceat(per_pair, self.equations.pairs[acting])
        return best

    def shifted(self, values: Floats) -> "BellmanSystem":
        """The problem whose solution is v* − `values`, for iterative refinement.

        Its rewards are the advantages under `values`, as in potential-based shaping.
        """
        advantages = np.empty(self.num_pairs)
        cost = _COMPENSATED_COST * self.num_outcomes
        in_slices(_advantages, self.equations.pairs, cost, self.equations, values, advantages)
        return self.with_reward(advantages)

    def rounding(self, scale: float) -> float:
        """The most that a backup can be off, where no value is larger than `scale`.

        Each term of the longest row adds half an epsilon, and the rest covers the discount, the
        reward and the difference from the old value. A large reward does not count, because a pair
        whose q is near the best has |r| ≤ 2 · scale.
        """
        return (self.traits.longest / 2 + 5) * EPSILON * scale

    def input_rounding(self, scale: float) -> float:
        """How much one step's value can change because the model's own numbers are rounded."""
        return EPSILON * (8 * scale + self.traits.cancelled)

    def rebuilt(
        self, chosen: Integers, counts: Integers | Flags, new_number: Integers | None = None
    ) -> "BellmanSystem":
        """A problem from the chosen pairs, `counts` of them to each new state in turn.

        `new_number` gives the new number of each old state, and then of the end.
        """
        source = self.equations
        chosen = frozen(chosen, INDEX)
        if new_number is None:
            new_number = np.arange(self.size + 1)
        outcomes = offsets_of(source.outcomes[chosen + 1] - source.outcomes[chosen])
        successor = np.empty(outcomes[-1], INDEX)
        probability = np.empty(outcomes[-1])
        in_slices(
            _copy_rows,
            len(chosen),
            len(successor),
            source,
            chosen,
            frozen(new_number, INDEX),
            outcomes,
            successor,
            probability,
        )
        return BellmanSystem.of_arrays(
            offsets_of(counts), outcomes, successor, probability, source.reward[chosen], like=self
        )

    def only(self, kept: Flags) -> "BellmanSystem":
        """The same states with only some of their pairs."""
        counts = np.bincount(self.state[kept], minlength=self.size)
        return self.rebuilt(np.flatnonzero(kept), counts)

    def under(self, policy: Integers) -> "BellmanSystem":
        """The chain in which each state has only the pair that `policy` gives it."""
        acting = policy != NO_PAIR
        return self.rebuilt(policy[acting], acting)

    def pairs_taken(self, policy: Integers) -> Flags:
        """Which pairs a policy takes."""
        taken = np.zeros(self.num_pairs, bool)
        taken[policy[policy != NO_PAIR]] = True
        return taken


def renumbered(policy: Integers, origins: Integers) -> Integers:
    """A derived problem's policy in the original's pairs, given where each derived pair is from."""
    return np.append(origins, NO_PAIR).astype(INDEX)[np.minimum(policy, len(origins))]


def magnitude(values: Floats) -> float:
    """The largest absolute value, found without a temporary array."""
    return float(max(values.max(), -values.min()))


def finite_magnitude(values: Floats) -> float:
    """The same, where values of -inf and NaN do not count."""
    return magnitude(np.nan_to_num(values, neginf=0))
