"""Drafts from a function that lists the outcomes of an action."""

from __future__ import annotations

import gc
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager
from operator import itemgetter
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np

from sterling.arrays import Flags, Floats, Integers
from sterling.errors import SterlingError
from sterling.models.arguments import (
    ActionsLike,
    FirstStatesLike,
    Outcome,
    OutcomesFunction,
    TerminalLike,
)
from sterling.models.draft import Draft
from sterling.models.endings import terminal_predicate
from sterling.progress import progress
from sterling.spaces.labels import Labels, numbered, plain

MAX_STATES = 10_000_000
"""The default of `max_states`. It is ours, and stops a runaway search before memory runs out."""

_BATCH_SIZE = 4096
"""How many outcomes are kept as Python objects before they become arrays. The number is ours."""

_PROBABILITY = itemgetter(0)
_NEXT_STATE = itemgetter(1)
_REWARD = itemgetter(2)


def draft_of_function(
    outcomes: OutcomesFunction,
    actions: ActionsLike,
    start: FirstStatesLike,
    terminal: TerminalLike | None,
    max_states: int,
) -> tuple[Draft, dict[Hashable, float]]:
    """The draft, and the start as a mapping. The arguments are those of `MDP.from_function`."""
    if not callable(outcomes):
        raise SterlingError("outcomes must be a function of a state and an action.")
    actions_of = _actions_function(actions, terminal)
    weights = _start_weights(start, max_states)
    search = _Search(outcomes, actions_of, weights)
    with progress("Exploring") as report, _without_garbage_collection():
        while search.expanded < (found := len(search.states)):
            if found > max_states:
                raise SterlingError(
                    f"More than {max_states:,} states can be reached, such as "
                    f"{search.states.labels[-1]!r:.80}. Put a cap on whatever grows without "
                    "end, or raise max_states=."
                )
            search.expand()
            if len(search.rows) >= _BATCH_SIZE:
                search.flush()
                report(None, f"{search.expanded:,} of {found:,} states found so far")
        search.flush()
    return search.draft(), weights


class _Numbering(dict[Hashable, int]):
    """Looking a new label up gives it the next number."""

    def __init__(self) -> None:
        self.labels: list[Hashable] = []

    def __missing__(self, label: Hashable) -> int:
        number = len(self.labels)
        self[label] = number
        self.labels.append(label)
        return number

    def as_labels(self) -> tuple[Labels, Integers]:
        """The labels in the model's order, and the position there of each number."""
        are_plain = set(map(type, self.labels)) <= {int, str}
        return numbered(self.labels if are_plain else list(map(plain, self.labels)))


class _Batch(NamedTuple):
    """Some pairs and their outcomes, with states and actions numbered as they were found."""

    state: Integers
    action: Integers
    outcome_count: Integers
    next_state: Integers
    probability: Floats
    reward: Floats
    terminated: Flags


class _Search:
    """A breadth-first search over the states, which calls the user's functions.

    For speed, no Python statement runs once for each outcome. Outcomes are gathered in a list, and
    become arrays a batch at a time, through `map` and `np.fromiter`.
    """

    def __init__(
        self,
        outcomes: OutcomesFunction,
        actions_of: Callable[[Hashable], object],
        first_states: Iterable[Hashable],
    ) -> None:
        self.outcomes = outcomes
        self.actions_of = actions_of
        self.states = _Numbering()
        self.actions = _Numbering()
        for state in first_states:
            self.states[state]  # This numbers it.
        self.expanded = 0
        self.batches: list[_Batch] = []
        self._start_batch()

    def _start_batch(self) -> None:
        # For each outcome: what the function gave, and the number of its next state.
        self.rows: list[Outcome] = []
        self.next_states: list[int] = []
        # For each pair: the number of its state, its action, and where its rows stop.
        self.pair_states: list[int] = []
        self.pair_actions: list[Hashable] = []
        self.stops: list[int] = []

    def expand(self) -> None:
        """Expand known states until the batch is full, and number the states that they lead to."""
        # Local names are faster than attributes in the loop.
        outcomes = self.outcomes
        labels = self.states.labels
        rows = self.rows
        stops = self.stops
        first_new = len(rows)
        while self.expanded < len(labels) and len(rows) < _BATCH_SIZE:
            state = labels[self.expanded]
            actions = _list_of_actions(self.actions_of(state), state)
            for action in actions:
                listed = outcomes(state, action)
                if listed is None:
                    raise SterlingError(f"outcomes({state!r}, {action!r}) gave None, not a list.")
                rows += listed
                stops.append(len(rows))
            self.pair_actions += actions
            self.pair_states += [self.expanded] * len(actions)
            self.expanded += 1
        self._number_next_states(rows[first_new:])

    def _number_next_states(self, rows: list[Outcome]) -> None:
        with self._explaining_errors():
            if all(map(_PROBABILITY, rows)):
                self.next_states += map(self.states.__getitem__, map(_NEXT_STATE, rows))
            else:  # An outcome of probability 0 must not add a state.
                self.next_states += [self.states[row[1]] if row[0] else 0 for row in rows]

    def flush(self) -> None:
        """Turn the current batch into arrays, and start another."""
        rows = self.rows
        count = len(rows)
        with self._explaining_errors():
            lengths = set(map(len, rows))
            if not lengths <= {3, 4}:
                raise ValueError
            terminated = _terminated_flags(rows) if 4 in lengths else np.zeros(count, bool)
            probability = np.fromiter(map(_PROBABILITY, rows), float, count)
            reward = np.fromiter(map(_REWARD, rows), float, count)
            action = np.fromiter(map(self.actions.__getitem__, self.pair_actions), np.int64)
        batch = _Batch(
            state=np.array(self.pair_states, np.int64),
            action=action,
            outcome_count=np.diff(np.array([0, *self.stops])),
            next_state=np.fromiter(self.next_states, np.int64, count),
            probability=probability,
            reward=reward,
            terminated=terminated,
        )
        self.batches.append(batch)
        self._start_batch()

    def draft(self) -> Draft:
        """The draft of all the batches."""
        whole = _Batch._make(np.concatenate(column) for column in zip(*self.batches, strict=True))
        states, state_position = self.states.as_labels()
        actions, action_position = self.actions.as_labels()
        return Draft(
            states=states,
            actions=actions,
            state=state_position[whole.state],
            action=action_position[whole.action],
            outcomes=np.append(0, np.cumsum(whole.outcome_count)),
            next_state=state_position[whole.next_state],
            probability=whole.probability,
            reward=whole.reward,
            reward_per_outcome=True,
            terminated=whole.terminated,
        )

    @contextmanager
    def _explaining_errors(self) -> Iterator[None]:
        """If work on the whole batch fails, find the outcome that is at fault, and name it."""
        try:
            yield
        except (LookupError, TypeError, ValueError) as error:
            bad = next((i for i, row in enumerate(self.rows) if not _is_outcome(row)), None)
            if bad is None:
                raise SterlingError(f"Actions must be hashable: {error}.") from error
            pair = int(np.searchsorted(self.stops, bad, "right"))
            state = self.states.labels[self.pair_states[pair]]
            raise SterlingError(
                f"outcomes({state!r}, {self.pair_actions[pair]!r}) gave "
                f"{self.rows[bad]!r:.80}. Each outcome must be (probability, next_state, reward) "
                "or (probability, next_state, reward, terminated), with a hashable state, and True "
                "or False for terminated."
            ) from error


def _terminated_flags(rows: list[Outcome]) -> Flags:
    """Each outcome's `terminated`, which is False if it is left out."""
    flags = [row[3] if len(row) == 4 else False for row in rows]
    if not set(flags) <= {False, True}:
        raise ValueError
    return np.array(flags, bool)


def _is_outcome(row: Outcome) -> bool:
    """Whether what the function gave really has the form of an outcome."""
    try:
        _terminated_flags([row])
        float(_PROBABILITY(row))
        hash(_NEXT_STATE(row))
        float(_REWARD(row))
    except (LookupError, TypeError, ValueError):
        return False
    return len(row) in (3, 4)


def _list_of_actions(actions: object, state: Hashable) -> list[Hashable]:
    if isinstance(actions, list):  # This is much faster than the test for any iterable.
        return actions.copy()
    if isinstance(actions, str) or not isinstance(actions, Iterable):
        raise SterlingError(f"The actions of state {state!r} must be a list, not {actions!r}.")
    return list(actions)


def _actions_function(
    actions: ActionsLike, terminal: TerminalLike | None
) -> Callable[[Hashable], object]:
    """A function from a state to its actions. A terminal state has none."""
    actions_of = actions if callable(actions) else _always(_list_of_actions(actions, "any"))
    if terminal is None:
        return actions_of
    is_terminal = terminal_predicate(terminal)
    return lambda state: [] if is_terminal(state) else actions_of(state)


def _always(actions: list[Hashable]) -> Callable[[Hashable], Iterable[Hashable]]:
    return lambda _: actions


@runtime_checkable
class _HasItems(Protocol):
    """A mapping or a Series."""

    def items(self) -> Iterable[tuple[Hashable, Any]]: ...


def _start_weights(start: FirstStatesLike, max_states: int) -> dict[Hashable, float]:
    """The probability of each first state."""
    if isinstance(start, range) and len(start) > max_states:
        raise SterlingError(f"start has more than {max_states:,} states. Raise max_states=.")
    try:
        if isinstance(start, _HasItems):
            return dict(start.items())
        states: list[Any] = list(start) if isinstance(start, list | range | set) else [start]
        if start is not None and states:
            return {state: count / len(states) for state, count in Counter(states).items()}
    except TypeError:  # A state is not hashable.
        pass
    raise SterlingError(
        f"start must be a hashable state, a list of them, or a mapping, not {start!r:.80}."
    )


@contextmanager
def _without_garbage_collection() -> Iterator[None]:
    """The garbage collector would scan the growing table of states again and again."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
