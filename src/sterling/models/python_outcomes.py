"""Calling a plain Python `outcomes` function for every state that it reaches, or of a box."""

import array
import itertools
from collections.abc import Callable, Hashable, Iterable, Iterator, Sized
from dataclasses import replace
from operator import itemgetter
from typing import Any, NamedTuple, NoReturn

import numpy as np

from sterling.arrays import Flags, Integers
from sterling.compiled.constants import by_name
from sterling.errors import SterlingError
from sterling.garbage import without_garbage_collection
from sterling.models.arguments import Outcome, OutcomesFunction
from sterling.models.choices import ActionsOf, Numbering, list_of_actions
from sterling.models.draft import Draft
from sterling.models.exploring import too_many_states
from sterling.models.named_amounts import AmountsReader, fault_in
from sterling.models.segments import any_in_group
from sterling.progress import progress
from sterling.spaces.boxes import Box
from sterling.spaces.labels import Labels
from sterling.spaces.structured import Product

_BATCH_SIZE = 4096
"""How many outcomes are kept as Python objects before they become arrays. The number is ours."""

_PROBABILITY = itemgetter(0)
_NEXT_STATE = itemgetter(1)
_REWARD = itemgetter(2)

_MALFORMED = LookupError, TypeError, ValueError
"""What reading an outcome raises if it does not have the form of one."""


class Words(NamedTuple):
    """What errors call the user's function, one of its answers, and that answer's first item."""

    function: str
    answer: str
    weight: str

    def form(self) -> str:
        return (
            f"Each {self.answer} must be ({self.weight}, next_state, reward) or ({self.weight}, "
            "next_state, reward, terminated), with a hashable state, and True or False for "
            "terminated. The reward is a number, or a dict or a NamedTuple of several measures."
        )


OUTCOMES = Words("outcomes", "outcome", "probability")
EVENTS = Words("events", "event", "rate")


def outside_error(next_state: object, box: Box) -> str:
    """The text of the error for a next state that is not in the box, about some {pair}."""
    return f"{{pair}} leads to {next_state!r}, which {box.why_not(next_state)}."


class Search:
    """A breadth-first search over the states, which calls the user's functions.

    For speed, outcomes are gathered in a list, and become arrays a batch at a time, through `map`
    and `np.fromiter`.
    """

    def __init__(
        self,
        outcomes: OutcomesFunction,
        actions: ActionsOf | list[Hashable],
        is_terminal: Callable[[Hashable], bool] | None,
        box: Box | None,
        first_states: Iterable[Hashable],
        max_states: int,
        words: Words = OUTCOMES,
    ) -> None:
        self.words = words
        self.reader = AmountsReader(outcomes)
        self.actions_of = actions
        self.is_terminal = is_terminal
        self.box = box
        self.max_states = max_states
        self.found = Numbering()
        self.actions = Numbering()
        for state in first_states:
            self.found[state]  # This numbers it.
        # Without a box, this sees each state as soon as it is found.
        self.states = Labels(self.found.labels) if box is None else box.labels()
        self._start_on(None)
        self._start_batch()

    def restart(
        self, outcomes: OutcomesFunction, actions: ActionsOf | list[Hashable], numbers: list[int]
    ) -> None:
        """Go on with other functions, in only these states or else in all those of the box.

        States and actions keep their numbers.
        """
        self.reader = AmountsReader(outcomes)
        self.actions_of = actions
        self._start_on(numbers if self.box is None else None)

    def _start_on(self, numbers: list[int] | None) -> None:
        """None stands for every state, with those that are yet to be found."""
        self.expanded = 0
        self._to_expand: Sized = self.states if numbers is None else numbers
        self._unexpanded: Iterator[tuple[int, Hashable]] = enumerate(self.states)
        if numbers is not None:
            labels = map(self.found.labels.__getitem__, numbers)
            self._unexpanded = zip(numbers, labels, strict=True)

    @property
    def is_done(self) -> bool:
        return self.expanded == len(self._to_expand)

    def drafts(self) -> Iterator[Draft]:
        """Some pairs at a time, with states and actions numbered as they were found."""
        description = "Exploring" if self.box is None else "Building"
        with progress(description) as report, without_garbage_collection():
            while not self.is_done:
                self.expand()
                yield self.flush()
                found = len(self.states)
                share = None if self.box is None else self.expanded / found
                report(share, f"{self.expanded:,} of {found:,} states")

    def state_labels(self) -> tuple[Labels, Integers]:
        """The states in the model's order, and the position there of each number."""
        if self.box is None:
            return self.found.as_labels()
        return self.states, np.arange(len(self.states))

    def _start_batch(self) -> None:
        # For each outcome: what the function gave, and the number of its next state.
        self.rows: list[Outcome] = []
        self.next_states: list[int] = []
        # For each pair: the number of its state, its action, and where its rows stop.
        self.pair_states: list[int] = []
        self.pair_actions: list[Hashable] = []
        self.stops: list[int] = []

    def expand(self) -> None:
        """Expand states until the batch is full or none is left, and number their next states."""
        # Local names are faster than attributes in the loop.
        reader = self.reader
        is_terminal = self.is_terminal
        rows = self.rows
        stops = self.stops
        actions_of = self.actions_of
        pair_actions = self.pair_actions
        pair_states = self.pair_states
        known = len(self.states)
        for number, state in self._unexpanded:
            if is_terminal is not None and is_terminal(state):
                actions = []
            elif callable(actions_of):
                actions = list_of_actions(actions_of(state), state)
            else:
                actions = actions_of
            for action in actions:
                try:
                    listed = reader.outcomes(state, action)
                    rows += () if listed is None else listed
                except Exception as error:
                    error.add_note(f"It was raised for state {state!r}, action {action!r}.")
                    raise
                if listed is None:
                    call = f"{self.words.function}({state!r}, {action!r})"
                    raise SterlingError(f"{call} gave None, not a list.")
                stops.append(len(rows))
                pair_states.append(number)
            pair_actions += actions
            self.expanded += 1
            if len(rows) >= _BATCH_SIZE:
                break
            if number + 1 == known:
                known = self._count_states()
        self._count_states()

    def _count_states(self) -> int:
        """Number the states that the newest outcomes lead to. Returns how many are known."""
        if self.box is not None:
            return self.box.size
        found = self.found
        next_states = self.next_states
        try:
            for row in self.rows[len(next_states) :]:
                # An outcome of probability 0 must not add a state.
                next_states.append(found[row[1]] if row[0] else 0)
        except _MALFORMED as error:
            self._explain(error)
        if len(found) > self.max_states:
            raise too_many_states(self.max_states, found.labels[-1])
        return len(found)

    def flush(self) -> Draft:
        """Turn the current batch into a draft, and start another."""
        rows = self.rows
        count = len(rows)
        try:
            lengths = set(map(len, rows))
            if not lengths <= {3, 4}:
                raise ValueError
            terminated = _terminated_flags(rows) if 4 in lengths else np.zeros(count, bool)
            probability = np.fromiter(map(_PROBABILITY, rows), float, count)
            reward, *others = self.reader.columns(map(_REWARD, rows), count)
        except _MALFORMED as error:
            self._explain(error)
        names = self.reader.names
        draft = Draft(
            states=self.states,
            actions=Labels(self.actions.labels),
            state=np.fromiter(self.pair_states, np.int64, len(self.stops)),
            action=self.actions.numbers(self.pair_actions),
            outcomes=np.fromiter([0, *self.stops], np.int64, len(self.stops) + 1),
            next_state=np.fromiter(self.next_states, np.int64, len(self.next_states)),
            probability=probability,
            reward=reward,
            reward_per_outcome=True,
            terminated=terminated,
            measures=dict(zip(names[1:], others, strict=True)),
            reward_name=names[0] if names else None,
        )
        if self.box is not None:
            draft = replace(draft, next_state=self._positions_in(self.box, draft))
        self._start_batch()
        return draft

    def _positions_in(self, box: Box, draft: Draft) -> Integers:
        next_states = list(map(_NEXT_STATE, self.rows))
        positions = self._positions_at_once(next_states)
        if positions is None:
            positions = np.array(list(map(self.states.find, next_states)), np.int64)
        # Where an outcome is impossible, or its action unavailable, any state will do.
        can_happen = (draft.probability != 0) & ~np.repeat(
            any_in_group(np.isinf(draft.reward), draft.outcomes), np.diff(draft.outcomes)
        )
        outside = np.flatnonzero((positions < 0) & can_happen)
        if len(outside):
            raise draft.outcome_error(int(outside[0]), outside_error(next_states[outside[0]], box))
        return np.maximum(positions, 0)

    def _positions_at_once(self, states: list[Any]) -> Integers | None:
        """The positions of tuples of integers, or None if the states are not all such tuples."""
        if not isinstance(self.states, Product):
            return None
        size = self.states.form.size
        try:
            if set(map(len, states)) != {size}:
                return None
            integers = array.array("q", list(itertools.chain.from_iterable(states)))
        except (OverflowError, TypeError):
            return None
        return self.states.positions(np.frombuffer(integers, np.int64).reshape(-1, size))

    def _explain(self, error: Exception) -> NoReturn:
        """Work on the whole batch has failed. Find the outcome that is at fault, and name it."""
        faults = (_fault_of(row, self.reader.names, self.words) for row in self.rows)
        bad, fault = next(filter(itemgetter(1), enumerate(faults)), (0, None))
        if fault is None:
            raise error
        pair = int(np.searchsorted(self.stops, bad, "right"))
        state = self.states[self.pair_states[pair]]
        raise SterlingError(
            f"{self.words.function}({state!r}, {self.pair_actions[pair]!r}) gave "
            f"{self.rows[bad]!r:.120}. {fault}"
        ) from error


def _terminated_flags(rows: list[Outcome]) -> Flags:
    """Each outcome's `terminated`, which is False if it is left out."""
    flags = [row[3] if len(row) == 4 else False for row in rows]
    if not set(flags) <= {False, True}:
        raise ValueError
    return np.array(flags, bool)


def _fault_of(row: Outcome, names: tuple[str, ...], words: Words) -> str | None:
    """What keeps the function's answer from being an outcome with these measures, if anything."""
    try:
        _terminated_flags([row])
        float(_PROBABILITY(row))
        hash(_NEXT_STATE(row))
        if by_name(_REWARD(row)) is None:
            float(_REWARD(row))
    except _MALFORMED:
        return words.form()
    return fault_in(_REWARD(row), names) if len(row) in (3, 4) else words.form()
