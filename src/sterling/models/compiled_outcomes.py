"""Calling a compiled `outcomes` function for many pairs of a state and an action."""

import inspect
import itertools
import traceback
from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import replace
from types import FunctionType, MethodType
from typing import NamedTuple

import numpy as np

from sterling.arrays import INDEX, Array, Flags, Floats, Integers, frozen, signed, unsigned
from sterling.compiled import bind, kernel, part
from sterling.compiled.constants import (
    Form,
    Function,
    Names,
    count_fields,
    field_of,
    fold,
    fourth_flag,
    in_form,
    integers_in,
    step_of_fold,
)
from sterling.compiled.diagnosis import error_at
from sterling.errors import SterlingError
from sterling.models.arguments import Outcome, OutcomesFunction
from sterling.models.draft import Draft
from sterling.models.named_amounts import fault_in
from sterling.models.rows import MAX_STORED, check_listable
from sterling.models.state_numbers import UNKNOWN, Numbering, StateTable
from sterling.spaces import Labels
from sterling.spaces.tuples import StateForm

_MOST_REPLAYED = 10**6

OTHER_LENGTH = "another kind of state"
"""What stands in an error for a next state that has too many integers, or too few."""

NO_STATE = INDEX(MAX_STORED)
"""The next state of an outcome that leads to a state with no number."""


def form_of_states(form: StateForm) -> Form:
    return Form([] if form.kind is np.ndarray else form.label([0] * form.size))


@part
class ActionTable(NamedTuple):
    """Actions as compiled code can look them up, each with a row of items."""

    form: Form
    items: Array

    @classmethod
    def of(cls, actions: Sequence[Hashable]) -> "ActionTable":
        first = actions[0]
        rows = [action if isinstance(action, tuple) else (action,) for action in actions]
        if all(isinstance(action, str) for action in actions):
            return cls(Form(""), frozen(np.array(rows)))
        shapes = {
            (isinstance(action, tuple), len(row)) for action, row in zip(actions, rows, strict=True)
        }
        items = [item for row in rows for item in row]
        if (
            len(shapes) > 1
            or not items
            or not all(isinstance(x, int | float | np.number) for x in items)
        ):
            raise SterlingError(
                "A compiled outcomes takes actions that are all numbers, all text, or all tuples "
                f"of as many numbers, and not {Labels(actions)}. Change them, or remove @sl.part."
            )
        example = [np.array(column)[0].item() for column in zip(*rows, strict=True)]
        is_whole = all(isinstance(item, int) for item in example)
        table = frozen(np.array(rows, np.int64 if is_whole else float))
        if not isinstance(first, tuple):
            return cls(Form(example[0]), table)
        return cls(Form(tuple.__new__(type(first), example)), table)

    def at(self, action: int) -> Hashable:
        return in_form(self.form, self.items[action])

    def find(self, action: object, guess: int) -> int:
        """The position of an action, or -1. The search begins at `guess`."""
        for i in range(len(self.items)):
            position = (guess + i) % len(self.items)
            if self.at(position) == action:
                return position
        return -1


@part
class _Pairs(NamedTuple):
    """The pairs for which the function is called, and what is noted of each."""

    state: Integers
    action: Integers
    outcomes: Integers
    zeros: Integers
    strays: Flags
    """Whether any next state has no number."""


@part
class OutcomeBuffer(NamedTuple):
    """Room for the outcomes of some pairs. Those that do not fit are only counted."""

    next_state: Integers
    probability: Floats
    amounts: Floats
    """One measure after another, each with as much room as `probability` has."""
    terminated: Flags
    scratch: Integers
    tally: Integers
    """The current pair, and how many of its outcomes are impossible, or lead to a stray."""

    @classmethod
    def of(cls, size: int, names: tuple[str, ...] = ()) -> "OutcomeBuffer":
        return cls(
            next_state=np.empty(size, INDEX),
            probability=np.empty(size),
            amounts=np.empty(size * max(len(names), 1)),
            terminated=np.empty(size, bool),
            scratch=np.empty(size, INDEX),
            tally=np.zeros(_TALLY_SIZE, np.int64),
        )


_PAIR, _ZEROS, _STRAYS = range(3)
_TALLY_SIZE = 32
"""More than is needed, so that two threads' tallies are never in one cache line."""


@step_of_fold
def _record(context: tuple[Numbering, Names, OutcomeBuffer], count: int, outcome: Outcome) -> int:
    numbering, names, out = context
    if outcome[0] == 0:  # It must not add a state.
        out.tally[_ZEROS] += 1
        return count
    measures = count_fields(names, outcome[2])
    if not measures:
        raise ValueError("its outcomes do not all have the same measures")
    next_state = numbering.number(integers_in(outcome[1]))
    if next_state == UNKNOWN:
        out.tally[_STRAYS] += 1
        next_state = signed(NO_STATE)
    if count < len(out.probability):
        out.next_state[unsigned(count)] = next_state
        out.probability[unsigned(count)] = outcome[0]
        for i in range(measures):
            out.amounts[unsigned(i * len(out.probability) + count)] = field_of(names, outcome[2], i)
        out.terminated[unsigned(count)] = fourth_flag(outcome)
    elif count == MAX_STORED:
        raise OverflowError("it yields outcomes without end")
    return count + 1


@kernel
def _list_outcomes(
    outcomes: Function,
    form: Form,
    names: Names,
    actions: ActionTable,
    numbering: Numbering,
    pairs: _Pairs,
    out: OutcomeBuffer,
    integers: tuple[Integers, Integers],
) -> int:
    """Stops at a state that has no number yet, and returns how many pairs were done."""
    stored, given = integers
    context = numbering, names, out
    state = -1
    count = 0
    for pair in range(len(pairs.state)):
        if pairs.state[pair] != state:
            state = signed(pairs.state[pair])
            if state >= numbering.known():
                return pair
            numbering.read(state, stored)
        for i in range(len(stored)):  # The function may change an array that it is given.
            given[i] = stored[i]
        out.tally[_PAIR] = pair
        out.tally[_ZEROS] = out.tally[_STRAYS] = 0
        action = actions.at(pairs.action[pair])
        count = fold(outcomes, in_form(form, given), action, _record, context, count)
        pairs.outcomes[pair + 1] = count
        pairs.zeros[pair] = out.tally[_ZEROS]
        pairs.strays[pair] = out.tally[_STRAYS] > 0
    return len(pairs.state)


class CompiledOutcomes:
    """A user's function, with the states and the actions that it is called for."""

    def __init__(
        self,
        outcomes: OutcomesFunction,
        form: StateForm,
        names: tuple[str, ...],
        numbering: Numbering,
        actions: Labels,
    ) -> None:
        self.numbering = numbering
        self.actions = actions
        self._outcomes = outcomes
        self._source = outcomes if isinstance(outcomes, FunctionType | MethodType) else None
        self._form = form
        self._names = names
        self._table = ActionTable.of(actions)

    def run(self, state: Integers, action: Integers, out: OutcomeBuffer) -> _Pairs:
        """Call the function for some pairs, up to the first whose state has no number."""
        count = len(state)
        pairs = _Pairs(
            state=frozen(state, INDEX),
            action=frozen(action, INDEX),
            outcomes=np.zeros(count + 1, INDEX),
            zeros=np.empty(count, INDEX),
            strays=np.empty(count, bool),
        )
        function = Function(self._outcomes)
        integers = np.empty((2, self._form.size + _TALLY_SIZE), np.int64)[:, : self._form.size]
        form = form_of_states(self._form)
        constants = function, form, Names(self._names), self._table
        call = bind(_list_outcomes, *constants, self.numbering, pairs, out, tuple(integers))
        try:
            done = call()
        except SterlingError:
            raise
        except Exception as error:
            pair = out.tally[_PAIR]
            raise self._failure(error, int(state[pair]), int(action[pair])) from error
        state, action, outcomes, zeros, strays = pairs
        return _Pairs(
            state[:done], action[:done], outcomes[: done + 1], zeros[:done], strays[:done]
        )

    def draft(
        self, states: Labels, state: Integers, action: Integers, out: OutcomeBuffer
    ) -> tuple[Draft, OutcomeBuffer]:
        """The draft of some pairs, and the buffer that holds it: `out`, or a larger one."""
        pairs = self.run(state, action, out)
        count = int(pairs.outcomes[-1])
        if count > len(out.probability):
            check_listable(count)
            return self.draft(
                states, state, action, OutcomeBuffer.of(count + count // 4, self._names)
            )
        names = self._names
        reward, *others = out.amounts.reshape(max(len(names), 1), -1)[:, :count]
        draft = Draft(
            states=states,
            actions=self.actions,
            state=pairs.state,
            action=pairs.action,
            outcomes=pairs.outcomes,
            next_state=out.next_state[:count],
            probability=out.probability[:count],
            reward=reward,
            reward_per_outcome=True,
            terminated=out.terminated[:count],
            measures=dict(zip(names[1:], others, strict=True)),
            reward_name=names[0] if names else None,
            zeros=pairs.zeros,
            may_have_typos=False,
        )
        return replace(draft, place=lambda row: self._place(draft, row)), out

    # Errors are explained by calling the function again, as plain Python.

    def label(self, state: int) -> Hashable:
        integers = np.empty(self._form.size, np.int64)
        self.numbering.read(state, integers)
        return self._form.label(integers.tolist())

    def next_state(self, state: int, action: int, index: int) -> object:
        """The next state of one of a pair's possible outcomes, even if it has no number."""
        draft = one_pair(
            self._outcomes, self._form, self._names, self.label(state), self.actions[action]
        )
        found = draft.next_state[index]
        return OTHER_LENGTH if found == NO_STATE else draft.states[found]

    def _line_of(self, state: int, action: int, index: int) -> int | None:
        """The line that gives one of a pair's possible outcomes, as far as Python can tell."""
        try:
            results = self._outcomes(self._form.value(self.label(state)), self.actions[action])
            possible = (outcome for outcome in results if outcome[0] != 0)
            next(itertools.islice(possible, index, None))
        except Exception:
            return None
        if inspect.isgenerator(results) and results.gi_frame is not None:
            return results.gi_frame.f_lineno
        return None

    def _place(self, draft: Draft, row: int) -> str:
        if self._source is None:
            return "outcomes"
        code = self._source.__code__
        pair = max(int(np.searchsorted(draft.outcomes, row, "right")) - 1, 0)
        index = row - int(draft.outcomes[pair])
        line = self._line_of(int(draft.state[pair]), int(draft.action[pair]), index)
        return f"{code.co_filename}, line {line or code.co_firstlineno}"

    def _misnamed(self, state: int, action: int) -> SterlingError | None:
        """The error for a pair's first outcome that has the wrong measures, if it has one."""
        label = self.label(state)
        with suppress(Exception):
            results = self._outcomes(self._form.value(label), self.actions[action])
            possible = (one for one in itertools.islice(results, _MOST_REPLAYED) if one[0] != 0)
            for index, outcome in enumerate(possible):
                if fault := fault_in(outcome[2], self._names):
                    text = (
                        f"In state {label!r}, action {self.actions[action]!r} gave "
                        f"{outcome[2]!r:.120}. {fault}"
                    )
                    line = self._line_of(state, action, index)
                    if self._source is None or line is None:
                        return SterlingError(text)
                    return error_at(self._source, line, text)
        return None

    def _failure(self, error: Exception, state: int, action: int) -> SterlingError:
        label = self.label(state)
        if misnamed := self._misnamed(state, action):
            return misnamed
        if self._source is None:
            raise error
        code = self._source.__code__
        line = code.co_firstlineno
        try:
            results = self._outcomes(self._form.value(label), self.actions[action])
            for _ in itertools.islice(results, _MOST_REPLAYED):
                pass
        except Exception as in_python:
            frames = traceback.walk_tb(in_python.__traceback__)
            lines = [number for frame, number in frames if frame.f_code is code]
            if isinstance(in_python, type(error)) and lines:
                error = in_python
                line = lines[-1]
        cause = f"{type(error).__name__}: {error}".rstrip(":. ")
        text = f"In state {label!r}, action {self.actions[action]!r} raised {cause}."
        return error_at(self._source, line, text)


def one_pair(
    outcomes: OutcomesFunction,
    form: StateForm,
    names: tuple[str, ...],
    state: Hashable,
    action: Hashable,
) -> Draft:
    """The draft of one pair. Its states are that pair's own, and then its next states."""
    table = StateTable.of(np.array(state, np.int64).reshape(1, -1), _MOST_REPLAYED)
    function = CompiledOutcomes(outcomes, form, names, table, Labels([action]))
    pair = np.zeros(1, INDEX)
    draft, _ = function.draft(Labels([state]), pair, pair, OutcomeBuffer.of(0))
    return replace(draft, states=Labels([function.label(s) for s in range(table.known())]))
