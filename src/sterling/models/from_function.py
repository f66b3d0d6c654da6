"""A model from a function that lists the outcomes of an action, compiled or not."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from operator import getitem
from types import FunctionType
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np

from sterling import checks
from sterling.arrays import Flags, Integers
from sterling.compiled import is_part
from sterling.compiled.threads import in_order, tasks_ahead
from sterling.errors import SterlingError
from sterling.models.arguments import (
    ActionsLike,
    FirstStatesLike,
    OutcomesFunction,
    StatesBoxLike,
    TerminalLike,
)
from sterling.models.assembling import Assembler, Batch, renumbered, tidied
from sterling.models.choices import ActionsOf, Answers, Choices, checked_actions, list_of_actions
from sterling.models.compiled_outcomes import NO_STATE, CompiledOutcomes, OutcomeBuffer
from sterling.models.draft import Draft, joined
from sterling.models.endings import check_all_declared, terminal_predicate
from sterling.models.exploring import Explorer
from sterling.models.named_amounts import minimizes_first, names_among
from sterling.models.python_outcomes import OUTCOMES, Search, Words, outside_error
from sterling.models.records import replaced
from sterling.models.replaying import COMPARED_PAIRS, check_as_in_python
from sterling.models.rows import BATCH_OUTCOMES, MAX_STORED
from sterling.models.state_numbers import BoxNumbering, Numbering, StateTable
from sterling.models.state_sets import state_flags
from sterling.models.transitions import SMALL, Transitions
from sterling.models.typos import check_states_without_rows
from sterling.progress import progress
from sterling.spaces.boxes import Box
from sterling.spaces.labels import Labels, numbered_integers, plain
from sterling.spaces.tuples import IntegerTuples, ListedTuples, StateForm

MAX_STATES = 10_000_000
MAX_COMPILED_STATES = 30_000_000
"""The defaults of `max_states`. They are ours, and stop a runaway search before memory runs out."""

_MOST_UNSORTED = 50_000
"""More states than this are sorted, if a compiled function reaches them, so that rows repeat."""

_ROUNDED_FROM = 1_000_000
"""From this many pairs on, the rewards of a compiled function's outcomes may be rounded."""

_BATCH_OUTCOMES = 3 * BATCH_OUTCOMES
"""Larger than usual, because threads take turns at the Python that each batch needs."""

_FEWEST_BATCHES = 100
"""The batches that are under way then take little memory beside the model."""

_SAMPLED_STATES = 64
_BYTES_PER_PAIR = 17
_BYTES_PER_STATE = 60
"""The least that building and solving take."""

_TOO_LARGE = "Use fewer states or actions, or learn from Simulator.from_function, which lists none."


@dataclass(frozen=True)
class Description:
    """The arguments that `MDP.from_function` and `Simulator.from_function` share, checked."""

    outcomes: OutcomesFunction
    actions: ActionsOf | list[Hashable]
    start: dict[Hashable, float] | None
    """The probability of each first state. None is uniform over the box."""
    terminal: TerminalLike | None
    box: Box | None
    form: StateForm | None
    """None if the states are not made of integers."""

    @classmethod
    def of(
        cls,
        outcomes: OutcomesFunction,
        actions: ActionsLike,
        start: FirstStatesLike | None,
        states: StatesBoxLike | None,
        terminal: TerminalLike | None,
    ) -> Description:
        if not callable(outcomes):
            raise SterlingError("outcomes must be a function of a state and an action.")
        weights = None if start is None and states is not None else _start_weights(start)
        example = start[0] if isinstance(start, list) and start else start
        if weights is not None and not isinstance(example, np.ndarray):
            example = next(iter(weights), None)
        box = None if states is None else Box.of(states, example)
        form = StateForm.of(example) if box is None else box.form
        if box is not None:
            for state in weights or ():
                if not box.has(state):
                    raise SterlingError(f"The start state {state!r} {box.why_not(state)}.")
        return cls(outcomes, checked_actions(actions), weights, terminal, box, form)

    def on_labels(self) -> Description:
        """The same, where `actions` and `terminal` are given a state's label and not its array."""
        form = self.form
        if form is None or form.kind is not np.ndarray:
            return self

        def adapted(function: Any) -> Any:
            return (lambda label: function(form.value(label))) if callable(function) else function

        return replaced(self, actions=adapted(self.actions), terminal=adapted(self.terminal))

    def check_size(self, max_states: int | None) -> None:
        """Refuse a box that is too large to list."""
        if self.box is not None:
            _check_size(self.box, self.actions, max_states)

    def outcomes_on_labels(self) -> OutcomesFunction:
        """`outcomes` as a function of a state's label, even if it takes arrays."""
        takes_arrays = self.form is not None and self.form.kind is np.ndarray
        return _on_tuples(self.outcomes) if takes_arrays else self.outcomes

    def actions_in(self, state: Hashable) -> list[Hashable]:
        actions = self.actions(state) if callable(self.actions) else self.actions
        return list_of_actions(actions, state)

    def is_terminal(self) -> Callable[[Hashable], bool] | None:
        return None if self.terminal is None else terminal_predicate(self.terminal)

    def terminal_among(self, states: Labels) -> Flags:
        if self.terminal is None:
            return np.zeros(len(states), bool)
        return state_flags("terminal", self.terminal, states)

    def integer_form(self, user: str) -> StateForm:
        """The form of the states, for a `user` that needs every one to have it."""
        for state in [] if self.box else self.start or ():
            form = StateForm.of(state)
            if self.form is None or form is None or form.size != self.form.size:
                raise SterlingError(
                    f"{user} needs states that are integers, or tuples, NamedTuples or arrays of "
                    f"equally many integers, and a start state is {state!r:.80}. Number its "
                    "parts, or give the function to MDP.from_function without @sl.part."
                )
        assert self.form is not None
        return self.form

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The measures of the first outcomes, in plain Python. `self` is `on_labels`."""
        return names_among(self._first_outcomes())

    def _first_outcomes(self) -> Iterator[object]:
        """Those of a breadth-first search from the start, and from a few states of the box."""
        assert self.form is not None
        states = list(itertools.islice(self.start or (), _SAMPLED_STATES))
        if self.box is not None and self.box.size:
            sizes = [len(one) for one in self.box.ranges]
            for places in np.random.default_rng(0).integers(
                sizes, size=(_SAMPLED_STATES, len(sizes))
            ):
                states.append(self.form.label(list(map(getitem, self.box.ranges, places))))
        found = set(states)
        is_terminal = self.is_terminal() or (lambda state: False)
        for state in states:  # The list grows on the way.
            with suppress(Exception):  # An error is explained when the state is listed.
                for action in [] if is_terminal(state) else self.actions_in(state):
                    for outcome in self.outcomes(self.form.value(state), action):
                        yield outcome
                        probability, next_state, _, *ends = outcome
                        if probability and not any(ends) and plain(next_state) not in found:
                            states.append(plain(next_state))
                            found.add(states[-1])

    def start_integers(self) -> Integers:
        return np.array(list(self.start or ()), np.int64).reshape(len(self.start or ()), -1)


class Assembled(NamedTuple):
    """A model that was too large for one draft, and was stored as it was listed."""

    states: Labels
    actions: Labels
    transitions: Transitions

    @property
    def reward_name(self) -> str | None:
        return self.transitions.reward_name


def listed_by_function(
    given: Description, minimize: bool | None, max_states: int | None
) -> Draft | Assembled:
    """Call the function for every pair. `given` is `on_labels`."""
    given.check_size(max_states)
    if isinstance(given.outcomes, FunctionType) and is_part(given.outcomes):
        return _compiled(given.outcomes, given, minimize, max_states or MAX_COMPILED_STATES)
    return _uncompiled(given, minimize, max_states or MAX_STATES)


def check_endings(model: Assembled, given: Description) -> None:
    """Check the states that have no actions, as `FiniteModel._from_input` does in a draft."""
    states, actions, transitions = model
    undeclared = (np.diff(transitions.pairs) == 0) & ~transitions.dead_end
    if callable(given.terminal):
        suspects = np.flatnonzero(undeclared)
        undeclared[suspects] = ~given.terminal_among(Labels(states.listed(suspects)))
    else:
        undeclared &= ~given.terminal_among(states)
    has_text = not isinstance(states, IntegerTuples) and not isinstance(states.items, range)
    if undeclared.any() and (given.terminal is not None or has_text):
        outline = transitions.outline(states, actions, transitions.pairs_into(undeclared))
        if given.terminal is None:
            check_states_without_rows(outline)
        else:
            check_all_declared(outline, ~undeclared)


def _check_size(box: Box, actions: ActionsOf | list[Hashable], max_states: int | None) -> None:
    pairs = box.size * (len(actions) if isinstance(actions, list) else 1)
    if max_states is not None and box.size > max_states:
        raise SterlingError(f"states= has {box.size:,} states, and max_states is {max_states:,}.")
    if max(pairs, box.size) > MAX_STORED:
        raise SterlingError(
            f"states= has {box.size:,} states, and a model holds at most {MAX_STORED:,} pairs of a "
            f"state and an action. {_TOO_LARGE}"
        )
    size = _BYTES_PER_PAIR * pairs + _BYTES_PER_STATE * box.size
    checks.fits_in_memory(f"A model with {box.size:,} states", size, _TOO_LARGE)


def listed_in_python(given: Description, max_states: int, words: Words = OUTCOMES) -> Draft:
    """One draft of every pair, however many there are. `given` is `on_labels`."""
    given.check_size(max_states)
    search = search_of(given, max_states, words)
    whole = joined(list(search.drafts()))
    return Renumbering.of(search, given).applied_to(whole)


def search_of(given: Description, max_states: int, words: Words = OUTCOMES) -> Search:
    """A search that has not begun. `given` is `on_labels`."""
    is_terminal = given.is_terminal()
    if given.box is not None and not callable(given.terminal):
        labels = given.box.labels()
        terminal = set(labels.listed(np.flatnonzero(given.terminal_among(labels))))
        is_terminal = terminal.__contains__ if terminal else None
    outcomes = given.outcomes_on_labels()
    start = given.start or {}
    return Search(outcomes, given.actions, is_terminal, given.box, start, max_states, words)


class Renumbering(NamedTuple):
    """The model's states and the position there of each that a search found; and its actions."""

    states: Labels
    new_state: Integers
    actions: Labels
    new_action: Integers

    @classmethod
    def of(cls, search: Search, given: Description) -> Renumbering:
        states, new_state = search.state_labels()
        if given.box is None:
            states = _as_arrays(states, given.form)
        return cls(states, new_state, *search.actions.as_labels())

    def applied_to(self, draft: Draft) -> Draft:
        return replaced(
            draft,
            states=self.states,
            actions=self.actions,
            state=self.new_state[draft.state],
            action=self.new_action[draft.action],
            next_state=self.new_state[draft.next_state],
        )


def _uncompiled(given: Description, minimize: bool | None, max_states: int) -> Draft | Assembled:
    search = search_of(given, max_states)
    waiting: list[Draft] = []
    assembler: Assembler | None = None
    acting: list[Integers] = []
    for draft in search.drafts():
        waiting.append(draft)
        is_enough = sum(len(one.probability) for one in waiting) > SMALL
        if is_enough or (assembler is not None and search.is_done):
            whole = joined(waiting)
            waiting = []
            acting.append(np.unique(whole.state).astype(np.int32))
            sign = _sign_of(whole, minimize)
            assembler = assembler or Assembler(sign)
            assembler.add(Batch.of(tidied(whole, sign)))

    renumbering = Renumbering.of(search, given)
    del search
    if assembler is None:
        return renumbering.applied_to(joined(waiting))
    states, new_state, actions, new_action = renumbering
    had_pairs = np.zeros(len(states), bool)
    had_pairs[np.concatenate(acting)] = True
    transitions = renumbered(assembler.finish(had_pairs), new_state, new_action)
    return Assembled(states, actions, transitions)


def _sign_of(draft: Draft, minimize: bool | None) -> float:
    return -1.0 if minimizes_first(draft.reward_name, minimize) else 1.0


def _on_tuples(outcomes: OutcomesFunction) -> OutcomesFunction:
    """A function of arrays as one of tuples. Each array is read before it can change again."""

    def on_tuples(state: tuple[int, ...], action: Hashable) -> Iterator[tuple[object, ...]]:
        for probability, next_state, *rest in outcomes(np.array(state), action):
            yield probability, plain(next_state), *rest

    return on_tuples


def _as_arrays(states: Labels, form: StateForm | None) -> Labels:
    """The states that a search found, as arrays if the user gave the start as one."""
    if form is None or form.kind is not np.ndarray:
        return states
    if all(StateForm.of(state) == StateForm(form.size, tuple) for state in states):
        return ListedTuples(np.array(states.items), form)
    return states


def _compiled(
    outcomes: FunctionType, given: Description, minimize: bool | None, max_states: int
) -> Draft | Assembled:
    form = given.integer_form("A compiled outcomes")
    states, numbering, choices = _states_and_pairs(outcomes, given, form, max_states)
    if not choices.count:
        raise SterlingError("A model needs at least one state and one action.")
    function = CompiledOutcomes(outcomes, form, given.names, numbering, choices.actions)
    sample = _sample_of_pairs(choices, len(states))
    per_state = _outcomes_per_state(function, choices, sample, len(states))
    some = np.random.default_rng(0).permutation(len(sample[0]))[:COMPARED_PAIRS]
    tried, _ = function.draft(states, sample[0][some], sample[1][some], OutcomeBuffer.of(0))
    check_as_in_python(outcomes, form, tried)
    sign = _sign_of(tried, minimize)
    size = min(max(per_state * len(states) / _FEWEST_BATCHES, SMALL), _BATCH_OUTCOMES)
    step = max(1, int(size / per_state))
    buffers = [OutcomeBuffer.of(2 * int(size) + 1, given.names) for _ in range(tasks_ahead())]

    def draft_from(first: int, stop: int, slot: int) -> Draft:
        pairs = choices.between(first, min(stop, len(states)))
        draft, buffers[slot] = function.draft(states, *pairs, buffers[slot])
        return draft

    def checked_for_strays(draft: Draft) -> Draft:
        draft = tidied(draft, sign)
        if draft.next_state.max(initial=0) == NO_STATE:
            raise _stray_error(function, draft, given.box)
        return draft

    def batch_from(first: int) -> Batch:
        slot = first // step % len(buffers)
        draft = checked_for_strays(draft_from(first, first + step, slot))
        return Batch.of(draft, buffers[slot].scratch)

    if step >= len(states):
        draft = checked_for_strays(draft_from(0, len(states), 0))
        return replaced(draft, dead_end=choices.has_pairs() & ~draft.has_pairs())
    assembler = Assembler(sign, choices.count, rounds_rewards=choices.count >= _ROUNDED_FROM)
    firsts = range(0, len(states), step)
    with progress("Building") as report:
        for first, batch in zip(firsts, in_order(batch_from, firsts), strict=True):
            assembler.add(batch)
            report(first / len(states), f"{first:,} of {len(states):,} states")
    return Assembled(states, choices.actions, assembler.finish(choices.has_pairs()))


def _states_and_pairs(
    outcomes: FunctionType, given: Description, form: StateForm, max_states: int
) -> tuple[Labels, Numbering, Choices]:
    actions = given.actions
    if given.box is not None:
        states = given.box.labels()
        terminal = given.terminal_among(states)
        answers = actions if isinstance(actions, list) else Answers.of(actions, states, terminal)
        return states, BoxNumbering.of(given.box), Choices(answers, terminal)

    explorer = Explorer(outcomes, form, given.names, actions, given.is_terminal(), max_states)
    reached = explorer.reached(given.start_integers())
    order = None
    if len(reached) > _MOST_UNSORTED or form.kind is int:
        order = np.lexsort(reached.T[::-1])
        reached = reached[order]
    states, numbering = _labeled(reached, form)
    answers = actions if isinstance(actions, list) else explorer.answers
    return states, numbering, Choices(answers, given.terminal_among(states), order)


def _labeled(reached: Integers, form: StateForm) -> tuple[Labels, Numbering]:
    """The labels and the numbering of the states that were reached, which are in order."""
    is_large = len(reached) > _MOST_UNSORTED
    if is_large:
        ranges = map(range, reached.min(axis=0).tolist(), (reached.max(axis=0) + 1).tolist())
        box = Box(tuple(ranges), form)
        if box.size == len(reached):
            return box.labels(), BoxNumbering.of(box)
    states: Labels
    if form.kind is int:
        states, _ = numbered_integers(reached[:, 0])
    elif is_large or form.kind is np.ndarray:
        states = ListedTuples(reached, form)
    else:
        states = Labels(list(map(form.label, reached.tolist())))
    return states, StateTable.of(reached, len(reached))._replace(grows=False)


def _sample_of_pairs(choices: Choices, size: int) -> tuple[Integers, Integers]:
    """The state and the action of each pair of a few states."""
    sample = np.random.default_rng(0).choice(size, min(size, _SAMPLED_STATES), replace=False)
    states, actions = zip(
        *(choices.between(s, s + 1) for s in sorted(sample.tolist())), strict=True
    )
    return np.concatenate(states), np.concatenate(actions)


def _outcomes_per_state(
    function: CompiledOutcomes, choices: Choices, sample: tuple[Integers, Integers], size: int
) -> float:
    """An estimate, which decides how many states make a batch."""
    outcomes = int(function.run(*sample, OutcomeBuffer.of(0)).outcomes[-1])
    return max(1.0, choices.count / size, outcomes / min(size, _SAMPLED_STATES))


def _stray_error(function: CompiledOutcomes, draft: Draft, box: Box | None) -> SterlingError:
    outcome = int(draft.next_state.argmax())
    pair = int(np.searchsorted(draft.outcomes, outcome, "right")) - 1
    index = outcome - int(draft.outcomes[pair])
    next_state = function.next_state(int(draft.state[pair]), int(draft.action[pair]), index)
    if box is None:
        text = f"{{pair}} leads to {next_state!r}, but did not when it was first called."
        return draft.outcome_error(outcome, text + " It must always give the same outcomes.")
    return draft.outcome_error(outcome, outside_error(next_state, box))


@runtime_checkable
class _HasItems(Protocol):
    """A mapping or a Series."""

    def items(self) -> Iterable[tuple[Hashable, Any]]: ...


def _start_weights(start: FirstStatesLike | None) -> dict[Hashable, float]:
    """The probability of each first state."""
    if isinstance(start, range) and len(start) > MAX_COMPILED_STATES:
        raise SterlingError(
            f"start has more than {MAX_COMPILED_STATES:,} states. Give it as states=, with "
            "start=None."
        )
    try:
        # The test for a protocol is slow, beside the time that a small model takes to build.
        if not isinstance(start, int | str | tuple) and isinstance(start, _HasItems):
            weights = dict(start.items())
        else:
            listed: list[Any] = list(start) if isinstance(start, list | range | set) else [start]
            states = [plain(state) if isinstance(state, np.ndarray) else state for state in listed]
            weights = {state: count / len(states) for state, count in Counter(states).items()}
        if start is not None and weights:
            return weights
    except TypeError:  # A state is not hashable.
        pass
    raise SterlingError(
        f"start must be a hashable state, a list of them, or a mapping, not {start!r:.80}."
    )
