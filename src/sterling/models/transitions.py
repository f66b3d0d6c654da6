"""The sparse arrays of a finite model, and the checks that every model passes."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from sterling.arrays import (
    INDEX,
    Array,
    Flags,
    Floats,
    Integers,
    frozen,
    members,
    offsets_of,
    owners,
)
from sterling.compiled import kernel
from sterling.compiled.arithmetic import EPSILON, exact_sum
from sterling.compiled.threads import in_slices
from sterling.errors import SterlingError
from sterling.models.draft import Draft
from sterling.probabilities import sums_to_one
from sterling.spaces import Labels
from sterling.spaces.spelling import look_alikes

MOST_OUTCOMES = 2**31 - 1


class Traits(NamedTuple):
    """What a solver would otherwise have to read the whole model to learn."""

    ends: bool
    """Whether any outcome ends the episode."""
    ascending: bool
    """Whether each pair's successors are distinct and in order."""
    longest: int
    """The most outcomes of any pair."""
    largest_reward: float
    cancelled: float
    """The most that rewards of opposite signs cancel within one pair's expectation."""

    @classmethod
    def of(
        cls, size: int, outcomes: Integers, successor: Integers, reward: Floats, cancelled: float
    ) -> "Traits":
        rising = np.append(successor[1:] > successor[:-1], True)
        rising[outcomes[1:] - 1] = True
        return cls(
            ends=bool(successor.max(initial=0) == size),
            ascending=bool(rising.all()),
            longest=int(np.diff(outcomes).max(initial=0)),
            largest_reward=float(max(reward.max(initial=0), -reward.min(initial=0))),
            cancelled=cancelled,
        )


@dataclass(frozen=True, eq=False)
class Transitions:
    """A checked model. Costs are stored as negative rewards, and every array is read-only.

    State s has the pairs `pairs[s]:pairs[s + 1]`, in the order of their actions, and pair p has
    the outcomes `outcomes[p]:outcomes[p + 1]`. Outcomes that share a next state stay apart.
    """

    pairs: Integers
    action: Integers
    reward: Floats
    """The expected reward of each pair."""
    outcomes: Integers
    next_state: Integers
    successor: Integers
    """The next state, or the number of states where the outcome ends the episode."""
    probability: Floats
    outcome_reward: Floats | None
    """None where the rewards were given per pair."""
    terminated: Flags | None
    terminal: Flags
    dead_end: Flags
    """The states in which every action had the reward -inf. They have no pairs."""
    paid_once: Flags
    """The terminal states that have a reward. They are not `terminal`: they pay it, and end."""
    rescaled: float
    """The most by which the probabilities of a pair missed 1, as they were given."""
    measures: Mapping[str, Floats]
    """Other numbers per outcome, such as the further columns of a table."""
    traits: Traits

    def draft(self, states: Labels, actions: Labels, sign: float) -> Draft:
        per_outcome = self.outcome_reward is not None
        return Draft(
            *(states, actions, owners(self.pairs), self.action),
            *(self.outcomes, self.next_state, self.probability),
            reward=sign * (self.reward if self.outcome_reward is None else self.outcome_reward),
            reward_per_outcome=per_outcome,
            terminated=self.terminated,
            measures=self.measures,
            dead_end=self.dead_end,
            paid_once=self.paid_once,
        )

    def rewards_of_outcomes(self) -> Floats:
        if self.outcome_reward is None:
            return np.repeat(self.reward, np.diff(self.outcomes))
        return self.outcome_reward


@kernel
def _add_up(first: int, stop: int, values: Floats, offsets: Integers, out: Floats) -> None:
    for group in range(first, stop):
        total = lost = 0.0
        for i in range(offsets[group], offsets[group + 1]):
            total, error = exact_sum(total, values[i])
            lost += error
        out[group] = total + lost


def sums(values: Array, offsets: Integers) -> Floats:
    """The sum of each group, rounded only once however long the group is."""
    out = np.empty(len(offsets) - 1)
    in_slices(_add_up, len(out), len(values), frozen(values, float), frozen(offsets, INDEX), out)
    return out


def any_in_group(flags: Flags, offsets: Integers) -> Flags:
    found = np.logical_or.reduceat(np.append(flags, False), offsets[:-1])
    return found & (offsets[1:] > offsets[:-1])


def assemble(draft: Draft, sign: float) -> Transitions:
    """Check a draft and put it in order. `sign` is -1 where its rewards are costs."""
    size = len(draft.states)
    if max(size, len(draft.probability)) > MOST_OUTCOMES:
        raise SterlingError(f"A model holds at most {MOST_OUTCOMES:,} states and transitions.")
    if not size or not len(draft.actions):
        raise SterlingError("A model needs at least one state and one action.")
    given = draft
    draft = _sorted(_available(draft.without_impossible_outcomes(), sign))
    _check_numbers(draft, sign)
    probability, rescaled = _normalized(draft, given)
    reward = sign * draft.reward
    outcomes = draft.outcomes.astype(INDEX)
    expected, cancelled = (
        expectation(probability, reward, outcomes) if draft.reward_per_outcome else (reward, 0.0)
    )
    pairs = offsets_of(np.bincount(draft.state, minlength=size))
    next_state = successor = draft.next_state.astype(INDEX)
    nowhere = np.zeros(size, bool)
    dead_end = nowhere if draft.dead_end is None else draft.dead_end
    terminal = _terminal(draft, pairs, expected) & ~dead_end
    terminated = draft.terminated if np.any(draft.terminated) else None
    if terminal.any() or terminated is not None:
        ends = terminal[next_state] if terminated is None else terminal[next_state] | terminated
        successor = np.where(ends, INDEX(size), next_state)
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
        paid_once=frozen(nowhere if draft.paid_once is None else draft.paid_once & ~terminal),
        rescaled=rescaled,
        measures={name: frozen(column.copy()) for name, column in draft.measures.items()},
        traits=Traits.of(size, outcomes, successor, expected, cancelled),
    )


def expectation(probability: Floats, values: Floats, outcomes: Integers) -> tuple[Floats, float]:
    """Each pair's expected value, and the most that terms of opposite signs cancel in one."""
    out = np.empty(len(outcomes) - 1)
    arrays = frozen(outcomes), frozen(probability), frozen(values, float), out
    return out, max(in_slices(_expect, len(out), len(values), *arrays))


@kernel
def _expect(
    first: int, stop: int, outcomes: Integers, chances: Floats, values: Floats, out: Floats
) -> float:
    cancelled = 0.0
    for pair in range(first, stop):
        total = lost = size = 0.0
        for k in range(outcomes[pair], outcomes[pair + 1]):
            total, error = exact_sum(total, chances[k] * values[k])
            lost, size = lost + error, size + abs(chances[k] * values[k])
        out[pair], cancelled = total + lost, max(cancelled, size - abs(total))
    return cancelled


def _available(draft: Draft, sign: float) -> Draft:
    barred = draft.reward == -sign * np.inf
    if not barred.any():
        return draft
    if draft.reward_per_outcome:
        barred = any_in_group(barred, draft.outcomes)
    kept = draft.with_pairs(np.flatnonzero(~barred))
    stranded = draft.has_pairs() & ~kept.has_pairs()
    return replace(kept, dead_end=stranded if draft.dead_end is None else stranded | draft.dead_end)


def _sorted(draft: Draft) -> Draft:
    key = draft.pair_keys()
    if (key[1:] > key[:-1]).all():
        return draft
    order = np.argsort(key, kind="stable")
    repeats = np.flatnonzero(np.diff(key[order]) == 0)
    if len(repeats):
        raise draft.fault(order[repeats[0]], "the row of {pair} is given twice. Keep one.")
    return draft.with_pairs(order)


def _check_numbers(draft: Draft, sign: float) -> None:
    probability = draft.probability
    if len(probability) and not 0 <= probability.min() <= probability.max() <= 1 + 1e-5:
        at = int(np.argmin((probability >= 0) & (probability <= 1 + 1e-5)))
        is_large = 2 <= probability[at] < np.inf
        advice = " Divide percentages by 100, and counts by their sum." if is_large else ""
        raise draft.outcome_fault(
            at, f"a probability of {{pair}} is {probability[at]:g}. It must be from 0 to 1.{advice}"
        )
    if not -1e100 <= draft.reward.min(initial=0) <= draft.reward.max(initial=0) <= 1e100:
        at = int(np.argmin(np.abs(draft.reward) <= 1e100))
        barred = f", or {-sign * np.inf} for an unavailable action" if draft.has_choices else ""
        text = (
            f"the {'reward' if sign > 0 else 'cost'} of {{pair}} is {draft.reward[at]:g}. It must "
            f"be a number of size at most 1e100{barred}."
        )
        raise draft.outcome_fault(at, text) if draft.reward_per_outcome else draft.fault(at, text)


def _normalized(draft: Draft, given: Draft) -> tuple[Floats, float]:
    """Probabilities that sum to 1, and the most by which a sum missed it."""
    totals = sums(draft.probability, draft.outcomes)
    gaps = np.abs(totals - 1)
    # Rows that are right to rounding stay as they are, so that saving and reading changes no bit.
    inexact = gaps > 2 * EPSILON
    if not inexact.any():
        return draft.probability.copy(), 0.0
    zeros = _zeros_given(draft, given)
    whole = sums_to_one(draft.probability, draft.outcomes, totals, zeros=zeros)
    if not whole.all():
        raise _wrong_sum(draft, int(whole.argmin()), totals)
    divisors = np.repeat(np.where(inexact, totals, 1), np.diff(draft.outcomes))
    return np.divide(draft.probability, divisors, out=divisors), float(gaps.max())


def _zeros_given(draft: Draft, given: Draft) -> Integers | int:
    """How many probabilities of 0 each pair had, before they were dropped."""
    if draft.from_matrix:
        return len(draft.states) - np.diff(draft.outcomes).astype(np.int64)
    if draft is given:
        return 0
    keys = given.pair_keys()
    order = np.argsort(keys, kind="stable")
    same = order[np.searchsorted(keys[order], draft.pair_keys())]
    return sums(given.probability == 0, given.outcomes)[same].astype(np.int64)


def _wrong_sum(draft: Draft, pair: int, totals: Floats) -> SterlingError:
    keys = draft.action.astype(np.int64) * len(draft.states)
    arriving = np.unique(keys[owners(draft.outcomes)] + draft.next_state, return_inverse=True)[1]
    if totals[pair] == 0:
        advice = " If episodes end in that state, name it in terminal=."
        advice += " To leave the action out, mark it unavailable." * draft.has_choices
    elif np.allclose(np.bincount(arriving, draft.probability), 1, atol=1e-3):
        advice = " Those into each state do, so swap the states with the next states: transpose P."
    elif twin := _misspelled_twin(draft, pair):
        advice = f" There is also {twin}: spell them alike."
    elif abs(totals[pair] - 1) < 0.02:
        advice = " If they were rounded, give more digits."
    else:
        advice = ""
    return draft.fault(
        pair, f"the probabilities of {{pair}} sum to {totals[pair]:.7g}, not 1.{advice}"
    )


def _misspelled_twin(draft: Draft, pair: int) -> str | None:
    """Another spelling of a pair's state or action, which may have taken some of its outcomes."""
    for kind, labels, own in [
        ("action", draft.actions, draft.action),
        ("state", draft.states, draft.state),
    ]:
        label = labels[own[pair]]
        if isinstance(label, str):
            for _, other in look_alikes([label], [one for one in labels if one != label]):
                return f"the {kind} {other!r}"
    return None


def _terminal(draft: Draft, pairs: Integers, expected: Floats) -> Flags:
    """A state is terminal when it has no action, or all its actions loop with reward 0."""
    idle = (expected == 0) & (draft.next_state[draft.outcomes[:-1]] == draft.state)
    candidates = np.flatnonzero(idle)
    outcomes, offsets = members(draft.outcomes, candidates)
    moves = draft.next_state[outcomes] != np.repeat(draft.state[candidates], np.diff(offsets))
    if draft.reward_per_outcome:
        moves |= draft.reward[outcomes] != 0
    loops = draft.state[candidates[~any_in_group(moves, offsets)]]
    return np.bincount(loops, minlength=len(draft.states)) == np.diff(pairs)
