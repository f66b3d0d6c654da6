"""The sparse arrays of a finite model, and the checks that every model passes."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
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
from sterling.spaces import Labels

MOST_OUTCOMES = 2**31 - 1


@dataclass(frozen=True)
class Draft:
    """A model as given, one entry per (state, action) pair, in any order and not yet checked.

    Pair p has the outcomes `outcomes[p]:outcomes[p + 1]`. A reward of -inf, or a cost of +inf,
    makes its pair unavailable.
    """

    states: Labels
    actions: Labels
    state: Integers
    action: Integers
    outcomes: Integers
    next_state: Integers
    probability: Floats
    reward: Floats
    reward_per_outcome: bool
    terminated: Flags | None = None
    measures: Mapping[str, Floats] = field(default_factory=dict)
    origin: Integers | None = None
    place: Callable[[int], str] | None = None
    """Names the place of an outcome's `origin`, for error messages."""

    @classmethod
    def of_rows(
        cls, states: Labels, actions: Labels, state: Integers, action: Integers, **rows: Array
    ) -> "Draft":
        """From one row per outcome, in any order."""
        key, origin = np.multiply(state, len(actions), dtype=np.int64), None
        key += action
        if (key[1:] < key[:-1]).any():
            origin = np.argsort(key, kind="stable")
            key, rows = key[origin], {name: column[origin] for name, column in rows.items()}
        first = np.flatnonzero(np.concatenate([[len(key) > 0], key[1:] != key[:-1]]))
        return cls(
            states,
            actions,
            *np.divmod(key[first], max(len(actions), 1)),
            np.append(first, len(key)),
            rows.pop("next_state"),
            rows.pop("probability"),
            rows.pop("reward"),
            reward_per_outcome=True,
            terminated=rows.pop("terminated", None),
            measures={name.removeprefix("measure "): column for name, column in rows.items()},
            origin=origin,
        )

    def fault(self, pair: int, text: str, outcome: int | None = None) -> SterlingError:
        """The error for a pair, which `text` mentions as {pair}."""
        state, action = self.states[self.state[pair]], self.actions[self.action[pair]]
        text = text.replace("{pair}", f"state {state!r}, action {action!r}")
        if self.place is None:
            return SterlingError(text[0].upper() + text[1:])
        outcome = int(self.outcomes[pair]) if outcome is None else outcome
        row = outcome if self.origin is None else int(self.origin[outcome])
        return SterlingError(f"{self.place(row)}: {text}")

    def outcome_fault(self, outcome: int, text: str) -> SterlingError:
        return self.fault(int(np.searchsorted(self.outcomes, outcome, "right")) - 1, text, outcome)

    def with_pairs(self, pairs: Integers) -> "Draft":
        kept, outcomes = members(self.outcomes, pairs)
        return replace(
            self._with_outcomes(kept, outcomes),
            state=self.state[pairs],
            action=self.action[pairs],
            reward=self.reward[kept if self.reward_per_outcome else pairs],
        )

    def without_impossible_outcomes(self) -> "Draft":
        if self.probability.all():
            return self
        kept = np.flatnonzero(self.probability)
        return self._with_outcomes(kept, np.searchsorted(kept, self.outcomes))

    def _with_outcomes(self, kept: Integers, outcomes: Integers) -> "Draft":
        return replace(
            self,
            outcomes=outcomes,
            next_state=self.next_state[kept],
            probability=self.probability[kept],
            reward=self.reward[kept] if self.reward_per_outcome else self.reward,
            terminated=None if self.terminated is None else self.terminated[kept],
            measures={name: column[kept] for name, column in self.measures.items()},
            origin=kept if self.origin is None else self.origin[kept],
        )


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
    draft = _sorted(_available(draft.without_impossible_outcomes(), sign))
    _check_numbers(draft, sign)
    probability, reward = _normalized(draft), sign * draft.reward
    outcomes = draft.outcomes.astype(INDEX)
    expected, cancelled = (
        expectation(probability, reward, outcomes) if draft.reward_per_outcome else (reward, 0.0)
    )
    pairs = offsets_of(np.bincount(draft.state, minlength=size))
    next_state = successor = draft.next_state.astype(INDEX)
    terminal = _terminal(draft, pairs, expected)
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
    return draft.with_pairs(np.flatnonzero(~barred))


def _sorted(draft: Draft) -> Draft:
    key = draft.state.astype(np.int64) * len(draft.actions) + draft.action
    if (key[1:] > key[:-1]).all():
        return draft
    order = np.argsort(key, kind="stable")
    repeats = np.flatnonzero(np.diff(key[order]) == 0)
    if len(repeats):
        raise draft.fault(order[repeats[0]], "the pair of {pair} is given twice. Keep one row.")
    return draft.with_pairs(order)


def _check_numbers(draft: Draft, sign: float) -> None:
    probability = draft.probability
    if len(probability) and not 0 <= probability.min() <= probability.max() <= 1 + 1e-5:
        at = int(np.argmin((probability >= 0) & (probability <= 1 + 1e-5)))
        raise draft.outcome_fault(
            at, f"a probability of {{pair}} is {probability[at]:g}. It must be from 0 to 1."
        )
    if not -1e100 <= draft.reward.min(initial=0) <= draft.reward.max(initial=0) <= 1e100:
        at = int(np.argmin(np.abs(draft.reward) <= 1e100))
        text = (
            f"the {'reward' if sign > 0 else 'cost'} of {{pair}} is {draft.reward[at]:g}. It must "
            f"be a number of size at most 1e100, or {-sign * np.inf} for an unavailable action."
        )
        raise draft.outcome_fault(at, text) if draft.reward_per_outcome else draft.fault(at, text)


def sum_slack(terms: Integers | int) -> Floats:
    """How far from 1 probabilities may sum: what typing each to six decimals can explain."""
    return np.minimum(1e-5 + 5e-7 * terms, 1e-3)


def _normalized(draft: Draft) -> Floats:
    lengths = np.diff(draft.outcomes)
    totals = sums(draft.probability, draft.outcomes)
    gaps = np.abs(totals - 1)
    # Rows that are right to rounding stay as they are, so that saving and reading changes no bit.
    inexact = gaps > 2 * EPSILON
    if not inexact.any():
        return draft.probability.copy()
    wrong = np.flatnonzero(gaps > sum_slack(lengths))
    if len(wrong):
        total = totals[wrong[0]]
        advice = " To leave the action out, mark it unavailable." if total == 0 else ""
        raise draft.fault(
            wrong[0], f"the probabilities of {{pair}} sum to {total:.7g}, not 1.{advice}"
        )
    divisors = np.repeat(np.where(inexact, totals, 1), lengths)
    return np.divide(draft.probability, divisors, out=divisors)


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
