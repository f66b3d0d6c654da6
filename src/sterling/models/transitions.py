"""The sparse arrays of a finite model, and how a draft is assembled into them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from sterling.arrays import INDEX, Flags, Floats, Integers, frozen, members, offsets_of, owners
from sterling.errors import SterlingError
from sterling.models.draft import Draft
from sterling.models.segments import any_in_group as any_in_group, expectations
from sterling.models.validation import check_probabilities, check_rewards, normalized_probabilities
from sterling.spaces import Labels

MAX_OUTCOMES = 2**31 - 1
"""Positions have 32 bits, and must fit SciPy's signed indices too."""


class Traits(NamedTuple):
    """Facts that a solver would otherwise have to read the whole model to learn."""

    ends: bool
    """Whether any outcome ends the episode."""
    ascending: bool
    """Whether each pair's successors are distinct and in order."""
    longest: int
    """The most outcomes of any pair."""
    largest_reward: float
    """The largest size of a pair's expected reward."""
    cancelled: float
    """The most that rewards of opposite signs cancel within one pair's expectation."""

    @classmethod
    def of(
        cls, size: int, outcomes: Integers, successor: Integers, reward: Floats, cancelled: float
    ) -> "Traits":
        """The traits of a model with `size` states."""
        rising = np.append(successor[1:] > successor[:-1], True)
        rising[outcomes[1:] - 1] = True  # A pair's last outcome is not compared with the next's.
        return cls(
            ends=bool(successor.max(initial=0) == size),
            ascending=bool(rising.all()),
            longest=int(np.diff(outcomes).max(initial=0)),
            largest_reward=float(max(reward.max(initial=0), -reward.min(initial=0))),
            cancelled=cancelled,
        )


@dataclass(frozen=True, eq=False)
class Transitions:
    """A checked model in compressed sparse rows. Every array is read-only.

    State s has the (state, action) pairs `pairs[s]:pairs[s + 1]`, in the order of their actions,
    and pair p has the outcomes `outcomes[p]:outcomes[p + 1]`. Outcomes that share a next state stay
    apart. Costs are stored as negative rewards.
    """

    pairs: Integers
    action: Integers
    """The action of each pair."""
    reward: Floats
    """The expected reward of each pair."""
    outcomes: Integers
    next_state: Integers
    """The next state of each outcome."""
    successor: Integers
    """The next state, or the number of states if the outcome ends the episode."""
    probability: Floats
    """The probability of each outcome."""
    outcome_reward: Floats | None
    """The reward of each outcome, or None if the rewards were given by pair."""
    terminated: Flags | None
    """Whether each outcome was marked as ending the episode, or None if none was."""
    terminal: Flags
    """The states that have no action, or whose actions all loop with reward 0."""
    dead_end: Flags
    """The states in which every action had the reward -inf. They have no pairs."""
    paid_once: Flags
    """The terminal states that have a reward. They are not `terminal`: they pay it, and end."""
    rescaled: float
    """The most by which the probabilities of a pair missed 1, as they were given."""
    measures: Mapping[str, Floats]
    """Other numbers for each outcome, such as the further columns of a table."""
    traits: Traits

    def draft(self, states: Labels, actions: Labels, sign: float) -> Draft:
        """The inverse of `assemble`."""
        reward = self.reward if self.outcome_reward is None else self.outcome_reward
        return Draft(
            states=states,
            actions=actions,
            state=owners(self.pairs),
            action=self.action,
            outcomes=self.outcomes,
            next_state=self.next_state,
            probability=self.probability,
            reward=sign * reward,
            reward_per_outcome=self.outcome_reward is not None,
            terminated=self.terminated,
            measures=self.measures,
            dead_end=self.dead_end,
            paid_once=self.paid_once,
        )

    def actions_in(self, state: int) -> Integers:
        """The actions that are available in a state."""
        return self.action[self.pairs[state] : self.pairs[state + 1]]

    def outcome_states(self) -> Integers:
        """The state that each outcome leaves."""
        return owners(self.pairs)[owners(self.outcomes)]

    def rewards_of_outcomes(self) -> Floats:
        """The reward of each outcome, however the rewards were given."""
        if self.outcome_reward is None:
            return np.repeat(self.reward, np.diff(self.outcomes))
        return self.outcome_reward


def assemble(given: Draft, sign: float) -> Transitions:
    """Check a draft and put it in order. `sign` is -1 if its rewards are costs."""
    size = len(given.states)
    if max(size, len(given.probability)) > MAX_OUTCOMES:
        raise SterlingError(f"A model holds at most {MAX_OUTCOMES:,} states and transitions.")
    if not size or not len(given.actions):
        raise SterlingError("A model needs at least one state and one action.")
    draft = given.without_impossible_outcomes()
    draft = _without_unavailable_pairs(draft, sign)
    draft = _sorted(draft)
    check_probabilities(draft)
    check_rewards(draft, sign)
    probability, rescaled = normalized_probabilities(draft, given)

    pairs = offsets_of(np.bincount(draft.state, minlength=size))
    outcomes = draft.outcomes.astype(INDEX)
    reward = sign * draft.reward
    if draft.reward_per_outcome:
        expected, cancelled = expectations(probability, reward, outcomes)
    else:
        expected = reward
        cancelled = 0.0

    nowhere = np.zeros(size, bool)
    dead_end = nowhere if draft.dead_end is None else draft.dead_end
    terminal = _terminal_states(draft, pairs, expected) & ~dead_end
    paid_once = nowhere if draft.paid_once is None else draft.paid_once & ~terminal
    terminated = draft.terminated if np.any(draft.terminated) else None
    next_state = draft.next_state.astype(INDEX)
    successor = _successors(next_state, terminal, terminated)
    return Transitions(
        pairs=frozen(pairs),
        action=frozen(draft.action.astype(INDEX)),
        reward=frozen(expected),
        outcomes=frozen(outcomes),
        next_state=frozen(next_state),
        successor=frozen(successor),
        probability=frozen(probability),
        outcome_reward=frozen(reward) if draft.reward_per_outcome else None,
        terminated=None if terminated is None else frozen(terminated.copy()),
        terminal=frozen(terminal),
        dead_end=frozen(dead_end),
        paid_once=frozen(paid_once),
        rescaled=rescaled,
        measures={name: frozen(column.copy()) for name, column in draft.measures.items()},
        traits=Traits.of(size, outcomes, successor, expected, cancelled),
    )


def _without_unavailable_pairs(draft: Draft, sign: float) -> Draft:
    """Drop the pairs whose reward is -inf. A state that loses all of its pairs is a dead end."""
    unavailable = draft.reward == -sign * np.inf
    if not unavailable.any():
        return draft
    if draft.reward_per_outcome:
        unavailable = any_in_group(unavailable, draft.outcomes)
    kept = draft.with_pairs(np.flatnonzero(~unavailable))
    dead_end = draft.has_pairs() & ~kept.has_pairs()
    if draft.dead_end is not None:
        dead_end |= draft.dead_end
    return replace(kept, dead_end=dead_end)


def _sorted(draft: Draft) -> Draft:
    """The draft with its pairs in order of state and then of action."""
    key = draft.pair_keys()
    if (key[1:] > key[:-1]).all():
        return draft
    order = np.argsort(key, kind="stable")
    repeats = np.flatnonzero(np.diff(key[order]) == 0)
    if len(repeats):
        raise draft.pair_error(order[repeats[0]], "the row of {pair} is given twice. Keep one.")
    return draft.with_pairs(order)


def _terminal_states(draft: Draft, pairs: Integers, expected: Floats) -> Flags:
    """A state is terminal if it has no action, or if all its actions loop with reward 0."""
    # Only the pairs that pass a quick test on their first outcome are looked at in full.
    first_stays = draft.next_state[draft.outcomes[:-1]] == draft.state
    candidates = np.flatnonzero((expected == 0) & first_stays)
    outcomes, offsets = members(draft.outcomes, candidates)
    has_effect = draft.next_state[outcomes] != np.repeat(draft.state[candidates], np.diff(offsets))
    if draft.reward_per_outcome:
        has_effect |= draft.reward[outcomes] != 0
    loops = candidates[~any_in_group(has_effect, offsets)]
    return np.bincount(draft.state[loops], minlength=len(draft.states)) == np.diff(pairs)


def _successors(next_state: Integers, terminal: Flags, terminated: Flags | None) -> Integers:
    """`next_state`, with the number of states in the place of each that ends the episode."""
    if terminated is None and not terminal.any():
        return next_state
    ends = terminal[next_state]
    if terminated is not None:
        ends |= terminated
    return np.where(ends, INDEX(len(terminal)), next_state)
