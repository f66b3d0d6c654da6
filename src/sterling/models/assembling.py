"""From a draft, or from one batch of a draft after another, to a model's stored transitions."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sterling.arrays import INDEX, Flags, Floats, Integers, frozen, offsets_of, owners, sizes_of
from sterling.compiled.threads import in_order
from sterling.errors import SterlingError
from sterling.models.draft import Draft
from sterling.models.excesses import ExcessTable
from sterling.models.growing import GrowingArray
from sterling.models.interning import HashedRows, RowTable
from sterling.models.patterns import HashedPatterns, PatternTable
from sterling.models.rows import BATCH_OUTCOMES, MAX_STORED, SharedRewards, SharedRows, batch_edges
from sterling.models.segments import any_in_group, expectations
from sterling.models.transitions import SMALL, Transitions
from sterling.models.validation import (
    check_measures,
    check_probabilities,
    check_rewards,
    normalized_probabilities,
)

_LEAST_REMEMBERED = BATCH_OUTCOMES
_REMEMBERED_SHARE = 1 / 32
"""Checked rows are forgotten when they hold more than so many outcomes, and than this share of all
that were met. They then repeat too seldom to be worth their memory. The numbers are ours."""


def assemble(given: Draft, sign: float) -> Transitions:
    """Check a draft and store it. `sign` is -1 if its rewards are costs."""
    size = len(given.states)
    if max(size, len(given.probability)) > MAX_STORED:
        raise SterlingError(f"A model holds at most {MAX_STORED:,} states and transitions.")
    if not size or not len(given.actions):
        raise SterlingError("A model needs at least one state and one action.")
    draft = tidied(given, sign)
    if len(draft.probability) <= SMALL:
        transitions = _stored_as_it_is(draft, sign)
    else:
        assembler = Assembler(sign, len(draft.state), len(draft.probability))
        try:
            for batch in in_order(Batch.of, _slices(draft)):
                assembler.add(batch)
        except SterlingError:
            _checked(
                draft, sign
            )  # Some causes, such as a transposed matrix, show only in the whole.
            raise
        transitions = assembler.finish(draft.has_pairs())
    dead_end = given.dead_end
    if len(draft.state) < len(given.state):
        emptied = given.has_pairs() & ~draft.has_pairs()
        dead_end = emptied if dead_end is None else emptied | dead_end
    elif dead_end is not None:
        dead_end = dead_end.copy()
    return with_special_states(transitions, dead_end, given.paid_once)


def with_special_states(
    transitions: Transitions, dead_end: Flags | None, paid_once: Flags | None
) -> Transitions:
    """The transitions with these dead ends, and with these states paying once if they do pay."""
    if dead_end is not None:
        transitions = replace(transitions, dead_end=frozen(dead_end))
    if paid_once is None or not paid_once.any():
        return transitions
    return replace(transitions, paid_once=frozen(paid_once & ~transitions.final))


def tidied(draft: Draft, sign: float) -> Draft:
    """The draft without what cannot happen or be chosen, in order of state and then of action."""
    draft = draft.without_impossible_outcomes()
    unavailable = draft.reward == -sign * np.inf
    if np.count_nonzero(unavailable):
        if draft.reward_per_outcome:
            unavailable = any_in_group(unavailable, draft.outcomes)
        draft = draft.with_pairs(np.flatnonzero(~unavailable))
    key = draft.pair_keys()
    if not np.count_nonzero(key[1:] <= key[:-1]):
        return draft
    order = np.argsort(key, kind="stable")
    repeats = np.flatnonzero(np.diff(key[order]) == 0)
    if len(repeats):
        raise draft.pair_error(order[repeats[0]], "the row of {pair} is given twice. Keep one.")
    return draft.with_pairs(order)


def _checked(draft: Draft, sign: float) -> tuple[Floats, float]:
    """Probabilities that sum to 1 for each pair, and the most by which a given sum missed 1."""
    check_probabilities(draft)
    check_rewards(draft, sign)
    check_measures(draft)
    return normalized_probabilities(draft)


def _slices(draft: Draft) -> Iterator[Draft]:
    edges = batch_edges(np.diff(draft.outcomes)).tolist()
    return map(draft.between, edges[:-1], edges[1:])


def _narrow(action: Integers) -> Integers:
    return action.astype(np.min_scalar_type(action.max(initial=0)))


def _stored_as_it_is(draft: Draft, sign: float) -> Transitions:
    """A small model, in which no row is shared."""
    probability, rescaled = _checked(draft, sign)
    offsets = frozen(draft.outcomes.astype(INDEX))
    reward = sign * draft.reward
    if draft.reward_per_outcome:
        expected, cancelled = expectations(probability, reward, offsets)
        rewards = SharedRewards.by_outcome(expected, offsets, reward)
    else:
        cancelled = 0.0
        rewards = SharedRewards.by_pair(reward, int(sizes_of(offsets).max(initial=0)))
    measures = {}
    cancelled_in = {}
    for name, column in draft.measures.items():
        expected, cancelled_in[name] = expectations(probability, column, offsets)
        measures[name] = SharedRewards.by_outcome(expected, offsets, column.astype(float))
    terminated = draft.terminated
    nowhere = frozen(np.zeros(len(draft.states), bool))
    return Transitions(
        pairs=frozen(offsets_of(np.bincount(draft.state, minlength=len(draft.states)))),
        narrow_action=frozen(_narrow(draft.action)),
        given=SharedRows.plain(offsets, draft.next_state.astype(INDEX), probability),
        terminated=frozen(terminated.copy())
        if terminated is not None and np.count_nonzero(terminated)
        else None,
        rewards=rewards,
        reward_per_outcome=draft.reward_per_outcome,
        measures=measures,
        dead_end=nowhere,
        paid_once=nowhere,
        rescaled=rescaled,
        cancelled=cancelled,
        reward_name=draft.reward_name,
        cancelled_in=cancelled_in,
    )


class Batch(NamedTuple):
    """Some pairs with their rows hashed, which is the part of the work that threads can share."""

    draft: Draft
    patterns: HashedPatterns
    numbers: list[HashedRows]
    """The probabilities, the rewards if they are by outcome, and each measure."""

    @classmethod
    def of(cls, draft: Draft, scratch: Integers | None = None) -> "Batch":
        """From a `tidied` draft. `scratch`, if given, has room for a position for each outcome."""
        columns = [draft.probability, *draft.measures.values()]
        if draft.reward_per_outcome:
            columns.append(draft.reward)
        return cls(
            draft=draft,
            patterns=HashedPatterns.of(draft.outcomes, draft.next_state, draft.terminated, scratch),
            numbers=[HashedRows.of(np.asarray(one, float), draft.outcomes) for one in columns],
        )


class _Kinds:
    """Pairs are of one kind if they have the same probabilities, rewards and measures.

    Only the first pair of each kind has to be checked and stored.
    """

    def __init__(self) -> None:
        self._tables: list[RowTable] = []
        self._forgotten = 0
        self._outcomes_met = 0

    def classify(self, batch: Batch) -> tuple[Integers, Integers]:
        """The kind of each pair, and the pairs that are the first of their kinds."""
        most_remembered = max(_LEAST_REMEMBERED, _REMEMBERED_SHARE * self._outcomes_met)
        if not self._tables or len(self._tables[-1].values) > most_remembered:
            self._forgotten += len(self._tables[-1]) if self._tables else 0
            room = int(most_remembered) + 2 * BATCH_OUTCOMES
            self._tables = [RowTable(float, room) for _ in batch.numbers]
        self._outcomes_met += len(batch.draft.probability)

        known = len(self._tables[-1])
        zeros = batch.draft.zeros
        kind = np.zeros(len(batch.draft.state), INDEX) if zeros is None else zeros
        for table, rows in zip(self._tables, batch.numbers, strict=True):
            kind = table.add(rows, tags=kind)
        unknown = np.flatnonzero(kind >= known)
        firsts = unknown[np.diff(np.maximum.accumulate(kind[unknown]), prepend=known - 1) > 0]
        return kind + INDEX(self._forgotten), firsts


class Assembler:
    """Checks and stores a large model a batch at a time, so that it is never listed whole.

    The numbers of `pairs` and of `outcomes`, where they are known, save time.
    With `rounds_rewards`, rows of rewards that differ by a constant and by rounding are shared too.
    """

    def __init__(
        self, sign: float, pairs: int = 0, outcomes: int = 0, rounds_rewards: bool = False
    ) -> None:
        self._sign = sign
        self._rounds_rewards = rounds_rewards
        self._kinds = _Kinds()
        self._probabilities = RowTable(float, outcomes)
        self._patterns = PatternTable(pairs, outcomes)
        self._rewards = ExcessTable(rounds_rewards, outcomes, pairs)
        self._measures: dict[str, ExcessTable] = {}
        self._rescaled = 0.0
        self._reward_per_outcome = True
        self._reward_name: str | None = None
        self._first_probability_of_kind = GrowingArray(INDEX, pairs)
        self._pairs_of_state = GrowingArray(INDEX)
        # For each pair:
        self._action = GrowingArray(np.uint8, pairs)
        self._kind = GrowingArray(INDEX, pairs)
        self._pair_reward = GrowingArray(float)

    def add(self, batch: Batch) -> None:
        """Store the next pairs, which follow all those before in order of state."""
        draft = batch.draft
        if not len(draft.state):
            return
        self._reward_per_outcome = draft.reward_per_outcome
        self._reward_name = draft.reward_name
        kind, firsts = self._kinds.classify(batch)
        if len(firsts):
            self._add_kinds(draft if len(firsts) == len(kind) else draft.with_pairs(firsts))
        if not draft.reward_per_outcome:
            check_rewards(draft, self._sign)
            self._pair_reward.extend(self._sign * draft.reward)
        if draft.reward_per_outcome or draft.measures:
            self._kind.extend(kind)
        self._patterns.add(batch.patterns, self._first_probability_of_kind.take(kind))
        action = _narrow(draft.action)
        self._action.widen(action.dtype)
        self._action.extend(action)
        self._count_pairs(draft.state)

    def _add_kinds(self, draft: Draft) -> None:
        probability, rescaled = _checked(draft, self._sign)
        self._rescaled = max(self._rescaled, rescaled)
        numbers = self._probabilities.add(HashedRows.of(probability, draft.outcomes))
        self._first_probability_of_kind.extend(self._probabilities.offsets.take(numbers))
        if draft.reward_per_outcome:
            self._rewards.add(draft.outcomes, probability, self._sign * draft.reward)
        for name, column in draft.measures.items():
            table = self._measures.setdefault(name, ExcessTable(self._rounds_rewards))
            table.add(draft.outcomes, probability, column)

    def _count_pairs(self, state: Integers) -> None:
        first = int(state[0])
        stop = int(state[-1]) + 1
        self._pairs_of_state.extend(np.zeros(stop - len(self._pairs_of_state), INDEX))
        self._pairs_of_state.with_room(0)[first:stop] += np.bincount(state - first).astype(INDEX)

    def finish(self, had_pairs: Flags) -> Transitions:
        """The transitions. A state that `had_pairs`, and has lost them all, is a dead end."""
        size = len(had_pairs)
        del self._kinds, self._first_probability_of_kind
        probability = self._probabilities.values.finish()
        del self._probabilities
        given, terminated = self._patterns.finish(probability)
        kind = self._kind.finish()
        if self._reward_per_outcome:
            rewards = self._rewards.finish(kind)
        else:
            longest = int(np.diff(given.offsets).max(initial=0))
            rewards = SharedRewards.by_pair(self._pair_reward.finish(), longest)
        self._pairs_of_state.extend(np.zeros(size - len(self._pairs_of_state), INDEX))
        counts = self._pairs_of_state.finish()
        return Transitions(
            pairs=frozen(offsets_of(counts)),
            narrow_action=self._action.finish(),
            given=given,
            terminated=terminated,
            rewards=rewards,
            reward_per_outcome=self._reward_per_outcome,
            measures={name: table.finish(kind) for name, table in self._measures.items()},
            dead_end=frozen(had_pairs & (counts == 0)),
            paid_once=frozen(np.zeros(size, bool)),
            rescaled=self._rescaled,
            cancelled=self._rewards.cancelled,
            reward_name=self._reward_name,
            cancelled_in={name: table.cancelled for name, table in self._measures.items()},
        )


def renumbered(transitions: Transitions, new_state: Integers, new_action: Integers) -> Transitions:
    """The transitions in which state s is called `new_state[s]`, and action a `new_action[a]`."""
    if _is_identity(new_state) and _is_identity(new_action):
        return transitions
    new_state = new_state.astype(INDEX)
    action = _narrow(new_action)[transitions.narrow_action]
    order = np.lexsort((action, new_state[owners(transitions.pairs)])).astype(INDEX)
    old_state = np.argsort(new_state)

    patterns = PatternTable(len(order))
    old = transitions.given
    for pairs in old.batches(order):
        offsets, next_state, _ = old.listed(pairs)
        marks = transitions.terminated
        terminated = None if marks is None else marks[old.entries(pairs)]
        hashed = HashedPatterns.of(offsets, new_state[next_state], terminated)
        patterns.add(hashed, old.first_probabilities(pairs))
    given, terminated = patterns.finish(old.probability)
    return replace(
        transitions,
        pairs=frozen(offsets_of(np.diff(transitions.pairs)[old_state])),
        narrow_action=frozen(action[order]),
        given=given,
        terminated=terminated,
        rewards=transitions.rewards.of_pairs(order),
        measures={name: one.of_pairs(order) for name, one in transitions.measures.items()},
        dead_end=frozen(transitions.dead_end[old_state]),
        paid_once=frozen(transitions.paid_once[old_state]),
    )


def _is_identity(positions: Integers) -> bool:
    return bool((positions[1:] > positions[:-1]).all())
