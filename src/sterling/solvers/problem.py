"""The Bellman equations of a model, as the solvers see them.

A *pair* is a state with one of its available actions, and an *outcome* is one successor of a pair.
A policy is an array that holds the chosen pair of each state. Every vector of values has one more
entry than there are states. It stands for the end of the episode, and is 0.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sterling.arrays import (
    INDEX,
    Flags,
    Floats,
    Integers,
    frozen,
    offsets_of,
    owners,
    signed,
    unsigned,
)
from sterling.compiled import kernel, part
from sterling.compiled.arithmetic import EPSILON, exact_product, exact_sum
from sterling.compiled.threads import in_slices
from sterling.models.rows import NOT_SHARED, SharedRows, check_listable, places
from sterling.models.transitions import Traits, Transitions

NO_PAIR = int(np.iinfo(INDEX).max)
"""What a policy holds for a state that has no action."""

_BYTES_PER_OUTCOME = 12

_SMALL_COPY = 2**25
_COPY_PER_STORED = 3
"""To save time, a solver may list 400 MB of outcomes, or so many times the model. They are ours."""

_COMPENSATED_COST = 8
"""About how many plain multiplications one term of a compensated sum costs."""


@part
class Equations(NamedTuple):
    """v(s) = max over the pairs p of s of reward(p) + γ Σ probability · v(successor)"""

    pairs: Integers
    """State s has the pairs `pairs[s]:pairs[s + 1]`."""
    rows: SharedRows
    ascending: bool
    """Whether the successors in each row are distinct and in order."""
    reward_entry: Integers
    """The place of each pair in `rewards`. It is empty if each has its own."""
    rewards: Floats
    discount: float

    def shares_nothing(self) -> bool:
        rows = self.rows
        return len(rows.pattern) == 0 and len(rows.shift) == 0 and len(self.reward_entry) == 0

    def reward_of(self, pair: int) -> float:
        entry = self.reward_entry[pair] if len(self.reward_entry) else INDEX(pair)
        return self.rewards[entry]

    def q(self, pair: int, values: Floats) -> float:
        mean = self.rows.of(pair).mean(values, self.ascending)
        return self.reward_of(pair) + self.discount * mean

    def q_if_above(self, pair: int, values: Floats, floor: float) -> float:
        return self.q(pair, values)

    def jacobi_q(self, state: int, pair: int, reward: float, values: Floats) -> float:
        """Solve a pair's equation for its state's value, with all others held at `values`.

        This divides out the probability of staying (Puterman 1994, section 6.3.3).
        """
        elsewhere = 0.0
        staying = 0.0
        row = self.rows.of(pair)
        for i in range(row.length):
            successor = row.successor(i)
            if successor == state:
                staying += row.probability(i)
            else:
                elsewhere += row.probability(i) * values[successor]
        value = reward + self.discount * elsewhere
        if staying != 0:
            leaving = 1 - self.discount * staying
            value = value / leaving if leaving > 4 * EPSILON else value + values[state]
        return value

    def back_up_in_place(self, state: int, values: Floats) -> tuple[float, int]:
        """Give a state its best `jacobi_q`, or 0. Returns how far it moved, and the best pair."""
        first = self.pairs[state]
        stop = self.pairs[state + 1]
        best = -np.inf if first < stop else 0.0
        choice = first if first < stop else INDEX(NO_PAIR)
        for i in range(first, stop):
            pair = INDEX(i)
            value = self.jacobi_q(state, pair, self.reward_of(pair), values)
            choice = max(choice, INDEX(pair * (value > best)))  # A branch would be guessed wrong.
            best = value if value > best else best
        change = abs(best - values[state])
        values[state] = best
        return change, choice


@kernel
def _action_values(
    first: int, stop: int, equations: Equations, values: Floats, out: Floats
) -> None:
    for pair in range(first, stop):
        out[pair] = equations.q(pair, values)


@kernel
def _advantages(first: int, stop: int, equations: Equations, values: Floats, out: Floats) -> None:
    """Σ p (r + γ v(s′) − v(s)), compensated to twice the working precision (Ogita et al. 2005)."""
    for state in range(first, stop):
        for pair in range(equations.pairs[state], equations.pairs[state + 1]):
            base, base_error = exact_sum(equations.reward_of(pair), -values[state])
            total = 0.0
            error = 0.0
            row = equations.rows.of(pair)
            for i in range(row.length):
                ahead, ahead_error = exact_product(equations.discount, values[row.successor(i)])
                gap, gap_error = exact_sum(base, ahead)
                term, term_error = exact_product(row.probability(i), gap)
                total, sum_error = exact_sum(total, term)
                error += sum_error + term_error
                error += row.probability(i) * (base_error + ahead_error + gap_error)
            out[pair] = total + error


@kernel
def _lay_out(equations: Equations, chosen: Integers, outcomes: Integers, reward: Floats) -> int:
    """Find the chosen pairs' rewards, and their offsets side by side. Returns the last offset."""
    count = 0
    for i in range(len(chosen)):
        reward[i] = equations.reward_of(chosen[i])
        count += equations.rows.length(chosen[i])
        outcomes[i + 1] = count
    return count


@kernel
def _copy_rows(
    first: int,
    stop: int,
    source: SharedRows,
    chosen: Integers,
    new_number: Integers,
    outcomes: Integers,
    successor: Integers,
    probability: Floats,
) -> None:
    for i in range(first, stop):
        at = signed(outcomes[i])
        row = source.of(chosen[i])
        for k in range(row.length):
            successor[unsigned(at + k)] = new_number[row.successor(k)]
            probability[unsigned(at + k)] = row.probability(k)


@kernel
def _add_arrivals(rows: SharedRows, flow: Floats, out: Floats) -> None:
    for pair in range(len(flow)):
        if flow[pair] != 0:
            row = rows.of(pair)
            for i in range(row.length):
                out[row.successor(i)] += flow[pair] * row.probability(i)


@dataclass(frozen=True, eq=False)
class BellmanSystem:
    """Bellman equations, with the operations on them that start from Python.

    Rewards are always maximized. The state numbered `size` stands for the end of the episode.
    """

    equations: Equations
    traits: Traits

    @classmethod
    def of(
        cls, transitions: Transitions, discount: float, rows: SharedRows | None = None
    ) -> "BellmanSystem":
        """The equations of a model, with its own rows unless others are given."""
        rewards = transitions.rewards
        if rows is None or rows is transitions.rows:
            rows = transitions.rows
            traits = transitions.traits
        else:
            traits = Traits.of(transitions.size, rows, rewards.expected, transitions.cancelled)
        equations = Equations(
            transitions.pairs, rows, traits.ascending, rewards.entry, rewards.expected, discount
        )
        return cls(equations, traits)

    @classmethod
    def of_rows(
        cls, pairs: Integers, rows: SharedRows, reward: Floats, like: "BellmanSystem"
    ) -> "BellmanSystem":
        """A problem that is derived from `like`, and has its discount and its input rounding."""
        pairs = frozen(pairs, INDEX)
        traits = Traits.of(len(pairs) - 1, rows, reward, like.traits.cancelled)
        traits = traits._replace(derived=like.traits.derived)
        reward = frozen(reward)
        return cls(
            Equations(pairs, rows, traits.ascending, NOT_SHARED, reward, like.discount), traits
        )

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
        """As `of_rows`, where pair p has the outcomes `outcomes[p]:outcomes[p + 1]`."""
        return cls.of_rows(pairs, SharedRows.plain(outcomes, successor, probability), reward, like)

    @property
    def size(self) -> int:
        """The number of states."""
        return len(self.equations.pairs) - 1

    @property
    def num_pairs(self) -> int:
        return self.equations.rows.num_pairs

    @property
    def num_outcomes(self) -> int:
        return self.traits.outcomes

    @property
    def most_policy_outcomes(self) -> int:
        """No policy's pairs have more outcomes than this."""
        return min(self.num_outcomes, self.size * self.traits.longest)

    @property
    def discount(self) -> float:
        return self.equations.discount

    @property
    def ends(self) -> bool:
        """Whether a move may lead to a value that is fixed at 0.

        An undiscounted problem is solved only if it ends, which it may do in a state with no pair.
        """
        return self.traits.ends or self.discount == 1

    @cached_property
    def reward(self) -> Floats:
        """The reward of each pair."""
        entry, rewards = self.equations.reward_entry, self.equations.rewards
        return frozen(rewards[entry]) if len(entry) else rewards

    def rewards_of(self, pairs: Integers) -> Floats:
        return self.equations.rewards[places(self.equations.reward_entry, pairs)]

    @cached_property
    def state(self) -> Integers:
        """The state of each pair."""
        return frozen(owners(self.equations.pairs))

    def has_action(self) -> Flags:
        """Which states have at least one pair."""
        pairs = self.equations.pairs
        return pairs[1:] > pairs[:-1]

    def has_room_for(self, outcomes: int, small: int | None = None) -> bool:
        """Whether a copy of so many outcomes is small, or in proportion to the stored model."""
        stored = self.num_pairs + len(self.equations.rows.distance)
        return outcomes <= max(_SMALL_COPY if small is None else small, _COPY_PER_STORED * stored)

    def every_pair(self) -> Flags:
        return np.ones(self.num_pairs, bool)

    def with_reward(self, reward: Floats, discount: float | None = None) -> "BellmanSystem":
        if discount is None:
            discount = self.discount
        equations = self.equations._replace(
            reward_entry=NOT_SHARED, rewards=frozen(reward), discount=discount
        )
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

    def arrivals(self, flow: Floats) -> Floats:
        """Σ flow(pair) p(s′ | pair) for each state s′, and then for the end."""
        out = np.zeros(self.size + 1)
        _add_arrivals(self.equations.rows, frozen(flow, float), out)
        return out

    def at(self, values: Floats) -> "BellmanSystem":
        """The equations with the probabilities that hold if these values follow.

        They differ only where nature chooses them, as it does in `backups`.
        """
        return self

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
        return EPSILON * ((8 + self.traits.derived) * scale + self.traits.cancelled)

    def rebuilt(
        self, chosen: Integers, counts: Integers | Flags, new_number: Integers | None = None
    ) -> "BellmanSystem":
        """A problem from the chosen pairs, `counts` of them to each new state in turn.

        `new_number` gives the new number of each old state, and then of the end. Without it, rows
        that are shared stay so. Otherwise they are copied side by side.
        """
        source = self.equations.rows
        chosen = frozen(chosen, INDEX)
        pairs = offsets_of(counts)
        if new_number is None and source.is_shared:
            reward = self.rewards_of(chosen)
            return BellmanSystem.of_rows(pairs, source.of_pairs(chosen), reward, like=self)
        if new_number is None:
            new_number = np.arange(self.size + 1)
        outcomes = np.zeros(len(chosen) + 1, INDEX)
        reward = np.empty(len(chosen))
        check_listable(_lay_out(self.equations, chosen, outcomes, reward), _BYTES_PER_OUTCOME)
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
        return BellmanSystem.of_arrays(pairs, outcomes, successor, probability, reward, like=self)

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
