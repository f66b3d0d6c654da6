"""The Bellman equations of a model, as the solvers see them."""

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
"""The choice of a state that has no action."""

LONG_ROW = 24


@part
class PairRows(NamedTuple):
    """Sparse rows of probabilities. Vectors of values have one more entry, 0, for the end."""

    successor: Integers
    probability: Floats
    ascending: bool

    def mean(self, first: int, stop: int, values: Floats) -> float:
        """Σ p(s′) v(s′) over the outcomes first:stop."""
        length = signed(stop) - signed(first)
        if length >= LONG_ROW and self.ascending:
            low = signed(self.successor[first])
            if self.successor[stop - 1] - low == length - 1:
                return dot(self.probability[first:stop], values[low : low + length])
        total = 0.0
        for k in range(first, stop):
            total += self.probability[k] * values[self.successor[k]]
        return total


@part
class Equations(NamedTuple):
    """v(s) = max over the pairs p of s of reward[p] + γ Σ probability · v(successor)"""

    pairs: Integers
    outcomes: Integers
    rows: PairRows
    reward: Floats
    discount: float

    def q(self, pair: int, values: Floats) -> float:
        mean = self.rows.mean(self.outcomes[pair], self.outcomes[pair + 1], values)
        return self.reward[pair] + self.discount * mean

    def settle(self, state: int, values: Floats) -> float:
        """The value at which a state would come to rest, with all others held at `values`."""
        best = -np.inf if self.pairs[state + 1] > self.pairs[state] else 0.0
        for pair in range(self.pairs[state], self.pairs[state + 1]):
            away = stay = 0.0
            for k in range(self.outcomes[pair], self.outcomes[pair + 1]):
                to, chance = self.rows.successor[k], self.rows.probability[k]
                stay += chance if to == state else 0.0
                away += 0.0 if to == state else chance * values[to]
            value, leaving = self.reward[pair] + self.discount * away, 1 - self.discount * stay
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
def _advantages(first: int, stop: int, e: Equations, values: Floats, out: Floats) -> None:
    """Σ p (r + γ v(s′) − v(s)), in twice the working precision."""
    for state in range(first, stop):
        for pair in range(e.pairs[state], e.pairs[state + 1]):
            base, base_lost = exact_sum(e.reward[pair], -values[state])
            total = lost = 0.0
            for k in range(e.outcomes[pair], e.outcomes[pair + 1]):
                ahead, ahead_lost = exact_product(e.discount, values[e.rows.successor[k]])
                gap, gap_lost = exact_sum(base, ahead)
                term, term_lost = exact_product(e.rows.probability[k], gap)
                total, error = exact_sum(total, term)
                lost += error + term_lost
                lost += e.rows.probability[k] * (base_lost + ahead_lost + gap_lost)
            out[pair] = total + lost


@kernel
def _copy_rows(
    first: int,
    stop: int,
    source: Equations,
    chosen: Integers,
    names: Integers,
    outcomes: Integers,
    successor: Integers,
    probability: Floats,
) -> None:
    for i in range(first, stop):
        at = outcomes[i]
        for k in range(source.outcomes[chosen[i]], source.outcomes[chosen[i] + 1]):
            successor[at] = names[source.rows.successor[k]]
            probability[at] = source.rows.probability[k]
            at += 1


@dataclass(frozen=True, eq=False)
class Problem:
    """Equations with what Python needs to know about them. State `size` stands for the end."""

    equations: Equations
    traits: Traits

    @classmethod
    def of(cls, t: Transitions, discount: float) -> "Problem":
        rows = PairRows(t.successor, t.probability, t.traits.ascending)
        return cls(Equations(t.pairs, t.outcomes, rows, t.reward, discount), t.traits)

    @classmethod
    def of_arrays(
        cls,
        pairs: Integers,
        outcomes: Integers,
        successor: Integers,
        probability: Floats,
        reward: Floats,
        like: "Problem",
    ) -> "Problem":
        pairs, outcomes, successor = (frozen(a, INDEX) for a in (pairs, outcomes, successor))
        traits = Traits.of(len(pairs) - 1, outcomes, successor, reward, like.traits.cancelled)
        rows = PairRows(successor, frozen(probability), traits.ascending)
        return cls(Equations(pairs, outcomes, rows, frozen(reward), like.discount), traits)

    @property
    def size(self) -> int:
        return len(self.equations.pairs) - 1

    @property
    def num_outcomes(self) -> int:
        """The number of outcomes."""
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

    def with_reward(self, reward: Floats, discount: float | None = None) -> "Problem":
        discount = self.discount if discount is None else discount
        return replace(
            self, equations=self.equations._replace(reward=frozen(reward), discount=discount)
        )

    def action_values(self, values: Floats) -> Floats:
        if self.discount == 0:  # What follows does not count, even where it is -inf.
            return self.reward.copy()
        out = np.empty(len(self.reward))
        in_slices(_action_values, len(out), self.num_outcomes, self.equations, values, out)
        return out

    def expected(self, values: Floats) -> Floats:
        """Σ p(s′) v(s′) for each pair."""
        return self.with_reward(np.zeros(len(self.reward)), 1.0).action_values(values)

    def best_of(self, per_pair: Floats) -> Floats:
        """The largest entry of each state, 0 where it has no pair, and 0 for the end."""
        pairs, best = self.equations.pairs, np.zeros(self.size + 1)
        live = np.flatnonzero(pairs[1:] > pairs[:-1])
        best[live] = np.maximum.reduceat(per_pair, pairs[live]) if len(live) else 0
        return best

    def shifted(self, values: Floats) -> "Problem":
        """The problem whose solution is what `values` still lacks. Its rewards are advantages."""
        out = np.empty(len(self.reward))
        in_slices(
            _advantages, self.equations.pairs, 8 * self.num_outcomes, self.equations, values, out
        )
        return self.with_reward(out)

    def rounding(self, scale: float) -> float:
        """The most that a backup can be off, where no value is larger than `scale`.

        A large reward does not count: a pair whose q is near the best has |r| ≤ 2 · scale.
        """
        return (self.traits.longest / 2 + 5) * EPSILON * scale

    def input_rounding(self, scale: float) -> float:
        """How much one step's value can change because the model's own numbers are rounded."""
        return EPSILON * (8 * scale + self.traits.cancelled)

    def rebuilt(
        self, chosen: Integers, counts: Integers, names: Integers | None = None
    ) -> "Problem":
        """A problem from the chosen pairs, `counts` of them to each new state in turn.

        `names` gives the new number of each old state, and then of the end.
        """
        e, chosen = self.equations, frozen(chosen, INDEX)
        names = np.arange(self.size + 1) if names is None else names
        outcomes = offsets_of(e.outcomes[chosen + 1] - e.outcomes[chosen])
        successor, probability = np.empty(outcomes[-1], INDEX), np.empty(outcomes[-1])
        arrays = chosen, frozen(names, INDEX), outcomes, successor, probability
        in_slices(_copy_rows, len(chosen), len(successor), e, *arrays)
        return Problem.of_arrays(
            offsets_of(counts), outcomes, successor, probability, e.reward[chosen], self
        )

    def only(self, kept: Flags) -> "Problem":
        """The same states with only some of their pairs."""
        return self.rebuilt(
            np.flatnonzero(kept), np.bincount(self.state[kept], minlength=self.size)
        )

    def under(self, policy: Integers) -> "Problem":
        """The chain in which each state has only the pair that `policy` gives it."""
        return self.rebuilt(policy[policy != NO_PAIR], policy != NO_PAIR)

    def flags_of(self, policy: Integers) -> Flags:
        """Which pairs a policy takes."""
        taken = np.zeros(len(self.reward), bool)
        taken[policy[policy != NO_PAIR]] = True
        return taken


def renumbered(policy: Integers, pairs: Integers) -> Integers:
    """A policy of a derived problem in the pairs that its own pairs came from."""
    return np.append(pairs, NO_PAIR).astype(INDEX)[np.minimum(policy, len(pairs))]


def magnitude(values: Floats) -> float:
    return float(max(values.max(), -values.min()))
