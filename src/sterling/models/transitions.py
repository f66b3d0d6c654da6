"""The stored form of a finite model's probabilities and rewards."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sterling.arrays import (
    INDEX,
    Flags,
    Floats,
    Integers,
    frozen,
    members,
    offsets_of,
    owners,
    sizes_of,
)
from sterling.compiled import kernel
from sterling.compiled.arithmetic import EPSILON
from sterling.compiled.threads import in_slices
from sterling.models.draft import Draft
from sterling.models.rows import SharedRewards, SharedRows, places
from sterling.models.segments import any_in_group, expectations
from sterling.models.successors import is_ascending, merged, pairs_that_may_end, with_endings
from sterling.spaces import Labels

SMALL = 50_000
"""Up to this many outcomes, looking for rows to share or merge costs more than it saves."""

_NOISE = 2 * EPSILON
"""A mean that is off by this share was only added up in another order."""


class Traits(NamedTuple):
    """Facts that a solver would otherwise have to read the whole model to learn."""

    ends: bool
    """Whether any outcome ends the episode."""
    ascending: bool
    """Whether each pair's successors are distinct and in order."""
    longest: int
    """The most outcomes of any pair."""
    outcomes: int
    """The number of outcomes of all the pairs."""
    largest_reward: float
    """The largest size of a pair's expected reward."""
    cancelled: float
    """The most that rewards of opposite signs cancel within one pair's expectation."""
    derived: float = 0.0
    """If the numbers were worked out from a model's, their further error in epsilons of a value."""

    @classmethod
    def of(cls, size: int, rows: SharedRows, reward: Floats, cancelled: float) -> "Traits":
        """The traits of a model with `size` states, whose expected rewards are among `reward`."""
        extent = Extent.of(rows)
        return cls(
            ends=extent.last_successor == size,
            ascending=is_ascending(rows),
            longest=extent.longest,
            outcomes=extent.outcomes,
            largest_reward=float(max(reward.max(initial=0), -reward.min(initial=0))),
            cancelled=cancelled,
        )


class Extent(NamedTuple):
    """The size of some rows, counting a shared one each time that it is used."""

    outcomes: int
    longest: int
    last_successor: int

    @classmethod
    def of(cls, rows: SharedRows) -> "Extent":
        if not rows.is_shared:
            longest = int(sizes_of(rows.offsets).max(initial=0))
            return cls(len(rows.distance), longest, int(rows.distance.max(initial=0)))
        reach = np.maximum.reduceat(rows.distance, rows.offsets[:-1])
        found = in_slices(_measure, rows.num_pairs, rows.num_pairs, rows, reach)
        outcomes, longest_rows, last_successors = zip(*found, strict=True)
        return cls(int(sum(outcomes)), int(max(longest_rows)), int(max(last_successors)))


@kernel
def _measure(first: int, stop: int, rows: SharedRows, reach: Integers) -> tuple[int, int, int]:
    """`reach` is the largest distance in each pattern."""
    outcomes = longest = last_successor = 0
    for pair in range(first, stop):
        row = rows.of(pair)
        outcomes += row.length
        longest = max(longest, row.length)
        last_successor = max(last_successor, row.shift + reach[rows.pattern[pair]])
    return outcomes, longest, last_successor


def _restore_means(reward: Floats, means: Floats, probability: Floats, offsets: Integers) -> None:
    """Give rewards that were rounded for storage their true means, each by a share of its size."""
    lacking = means - expectations(probability, reward, offsets)[0]
    lacking[np.abs(lacking) <= _NOISE * np.abs(means)] = 0
    if lacking.any():
        size = np.abs(reward)
        mean_size, _ = expectations(probability, size, offsets)
        share = np.divide(lacking, mean_size, out=np.zeros(len(means)), where=mean_size > 0)
        reward += size * np.repeat(share, np.diff(offsets))


@dataclass(frozen=True, eq=False)
class Transitions:
    """A checked model in sparse rows, of which those that repeat are stored once.

    State s has the (state, action) pairs `pairs[s]:pairs[s + 1]`, in the order of their actions.
    Costs are stored as negative rewards. Every array is read-only.
    """

    pairs: Integers
    narrow_action: Integers
    """The action of each pair, in the smallest type that holds it."""
    given: SharedRows
    """The next states and their probabilities. Outcomes that share a next state stay apart."""
    terminated: Flags | None
    """Which entries of `given.distance` were marked as ending the episode, or None if none was."""
    rewards: SharedRewards
    reward_per_outcome: bool
    """False if the rewards were given by pair."""
    measures: Mapping[str, SharedRewards]
    """Other numbers for each outcome, such as the further columns of a table."""
    dead_end: Flags
    """The states in which every action had the reward -inf. They have no pairs."""
    paid_once: Flags
    """The terminal states that have a reward. They are not `terminal`: they pay it, and end."""
    rescaled: float
    """The most by which the probabilities of a pair missed 1, as they were given."""
    cancelled: float
    """The most that rewards of opposite signs cancel within one pair's expectation."""
    known_rows: SharedRows | None = None
    """`rows`, if they could be taken from another model."""
    known_terminal: Flags | None = None
    """`terminal`, if these are the transitions of one step, and so cannot tell it alone."""
    reward_name: str | None = None
    """What the objective is called, if the user named it."""
    cancelled_in: Mapping[str, float] = field(default_factory=dict)
    """As `cancelled`, for each of `measures`."""

    @property
    def size(self) -> int:
        """The number of states."""
        return len(self.pairs) - 1

    @property
    def num_pairs(self) -> int:
        return len(self.narrow_action)

    @cached_property
    def num_outcomes(self) -> int:
        """The number of outcomes, as they were given."""
        given = self.given
        return Extent.of(given).outcomes if given.is_shared else len(given.distance)

    @cached_property
    def action(self) -> Integers:
        """The action of each pair."""
        return frozen(self.narrow_action, INDEX)

    @cached_property
    def reward(self) -> Floats:
        """The expected reward of each pair."""
        return self.rewards.expectations()

    @cached_property
    def terminal(self) -> Flags:
        """The states that have no action, or whose actions all loop with reward 0."""
        if self.known_terminal is not None:
            return self.known_terminal
        terminal = self.pairs[1:] == self.pairs[:-1]
        acting = (~terminal).nonzero()[0].astype(INDEX)
        # Only the states that pass quick tests on their first and last pairs are looked at in full.
        acting = acting[self.rewards.expectations(self.pairs.take(acting)) == 0]
        if len(acting):
            acting = acting[self.rewards.expectations(self.pairs[1:].take(acting) - 1) == 0]
        if not len(acting):
            return frozen(terminal & ~self.dead_end)
        first_pair = self.pairs[acting]
        first_next = self.given.distance[self.given.offsets[places(self.given.pattern, first_pair)]]
        if len(self.given.shift):
            first_next += self.given.shift[first_pair]
        candidates = acting[first_next == acting]
        if not len(candidates):
            return frozen(terminal & ~self.dead_end)
        terminal[candidates] = True
        for pairs in self.given.batches(members(self.pairs, candidates)[0]):
            state = self.states_of(pairs)
            offsets, next_state, _ = self.given.listed(pairs)
            lengths = np.diff(offsets)
            has_effect = next_state != np.repeat(state, lengths)
            has_effect |= self.rewards.listed(pairs, lengths) != 0
            terminal[state[any_in_group(has_effect, offsets)]] = False
        return frozen(terminal & ~self.dead_end)

    @cached_property
    def final(self) -> Flags:
        """The terminal states in which no measure accrues either.

        The objective has nothing to gain in the other terminal states, so episodes end there too.
        But the equations keep their loops, in order to hold for every measure.
        """
        if not self.measures or not np.count_nonzero(sizes_of(self.pairs)[self.terminal]):
            return self.terminal
        final = self.terminal.copy()
        for pairs in self.given.batches(members(self.pairs, np.flatnonzero(final))[0]):
            lengths = self.given.lengths(pairs)
            for amounts in self.measures.values():
                accrues = any_in_group(amounts.listed(pairs, lengths) != 0, offsets_of(lengths))
                final[self.states_of(pairs[accrues])] = False
        return frozen(final)

    @cached_property
    def rows(self) -> SharedRows:
        """The rows that are solved, in which the successor `size` is the end of the episode."""
        if self.known_rows is not None:
            return self.known_rows
        rows = with_endings(self.given, self.terminated, self.final)
        return merged(rows) if self.num_outcomes > SMALL else rows

    @cached_property
    def _rows_without_end(self) -> SharedRows:
        if not self.final.any():
            return self.rows
        return merged(self.given) if self.num_outcomes > SMALL else self.given

    def rows_until(self, goal: Flags) -> SharedRows:
        """As `rows`, but an outcome that enters a goal keeps its next state, even if it ends.

        One that enters another terminal state may keep it too, which saves a copy of the rows.
        """
        if self.terminated is None:
            return self._rows_without_end
        rows = with_endings(self.given, self.terminated, self.terminal, goal)
        merging_pays = 2 * self.traits.outcomes < self.num_outcomes
        return merged(rows) if merging_pays else rows

    @cached_property
    def traits(self) -> Traits:
        """Those of `rows`."""
        return Traits.of(self.size, self.rows, self.rewards.expected, self.cancelled)

    def draft(
        self, states: Labels, actions: Labels, sign: float, pairs: Integers | None = None
    ) -> Draft:
        """The inverse of `assemble`, which lists the outcomes of some pairs or of all."""
        offsets, next_state, probability = self.given.listed(pairs)
        state = owners(self.pairs) if pairs is None else self.states_of(pairs)
        if pairs is None:
            pairs = np.arange(self.num_pairs)
        lengths = np.diff(offsets)

        def listed(amounts: SharedRewards) -> Floats:
            column = amounts.listed(pairs, lengths)
            _restore_means(column, amounts.expectations(pairs), probability, offsets)
            return column

        if self.reward_per_outcome:
            reward = listed(self.rewards)
        else:
            reward = self.rewards.expectations(pairs)
        terminated = self.terminated
        return Draft(
            states=states,
            actions=actions,
            state=state,
            action=self.narrow_action[pairs].astype(INDEX),
            outcomes=offsets,
            next_state=next_state,
            probability=probability,
            reward=sign * reward,
            reward_per_outcome=self.reward_per_outcome,
            terminated=None if terminated is None else terminated[self.given.entries(pairs)],
            measures={name: listed(one) for name, one in self.measures.items()},
            reward_name=self.reward_name,
            dead_end=self.dead_end,
            paid_once=self.paid_once,
        )

    def outline(self, states: Labels, actions: Labels, listed: Integers) -> Draft:
        """A draft with every pair and no rewards, where only `listed` pairs have outcomes."""
        some = self.draft(states, actions, 1.0, listed)
        lengths = np.zeros(self.num_pairs, INDEX)
        lengths[listed] = np.diff(some.outcomes)
        return replace(
            some,
            state=owners(self.pairs),
            action=self.narrow_action,
            outcomes=offsets_of(lengths),
            reward=np.zeros(self.num_pairs),
            reward_per_outcome=False,
        )

    def pairs_into(self, states: Flags) -> Integers:
        """The pairs that may lead to any of these states."""
        return np.flatnonzero(pairs_that_may_end(self.given, None, states))

    def bars_actions(self, actions: int) -> bool:
        """Whether a state that has actions, and is not terminal, has fewer than so many."""
        counts = sizes_of(self.pairs)
        return bool(((counts < actions) & ~self.terminal & ~self.dead_end).any())

    def always_ends(self) -> bool:
        """Whether every outcome ends the episode."""
        rows = self.rows
        return all((rows.listed(pairs).successor == self.size).all() for pairs in rows.batches())

    def outcome_reward_range(self) -> tuple[float, float]:
        """The least and the most that one step can pay."""
        least, most = np.inf, -np.inf
        for pairs in self.given.batches():
            rewards = self.rewards.listed(pairs, self.given.lengths(pairs))
            least, most = rewards.min(initial=least), rewards.max(initial=most)
        return float(least), float(most)

    def largest_outcome_reward(self) -> float:
        """The most that one step can pay."""
        return self.outcome_reward_range()[1]

    def states_of(self, pairs: Integers) -> Integers:
        """The state of each of some pairs."""
        return np.searchsorted(self.pairs, pairs.astype(INDEX, copy=False), "right") - 1

    def actions_in(self, state: int) -> Integers:
        """The actions that are available in a state."""
        return self.narrow_action[self.pairs[state] : self.pairs[state + 1]].astype(INDEX)

    def of_pairs(self, chosen: Integers, pairs: Integers, dead_end: Flags) -> "Transitions":
        """The model of the `chosen` pairs, of which state s has `pairs[s]:pairs[s + 1]`.

        Their outcomes are not copied.
        """
        selected = replace(
            self,
            pairs=frozen(pairs, INDEX),
            narrow_action=frozen(self.narrow_action[chosen]),
            given=self.given.of_pairs(chosen),
            terminated=self.terminated if len(chosen) else None,
            rewards=self.rewards.of_pairs(chosen),
            measures={name: one.of_pairs(chosen) for name, one in self.measures.items()},
            dead_end=frozen(dead_end),
            known_rows=None,
        )
        if np.array_equal(selected.final, self.final):
            return replace(selected, known_rows=self.rows.of_pairs(chosen))
        return selected

    def pair_offsets(self, chosen: Integers) -> Integers:
        """Where each state's pairs begin among the `chosen` ones, which are in order."""
        return np.searchsorted(chosen.astype(INDEX, copy=False), self.pairs).astype(INDEX)
