"""Drafts from a function that lists the outcomes of an action."""

import gc
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from operator import itemgetter
from typing import Any

import numpy as np

from sterling.arrays import Array
from sterling.errors import SterlingError
from sterling.models.draft import Draft
from sterling.models.endings import ends_by
from sterling.progress import progress
from sterling.spaces.labels import Labels, numbered, plain

MOST_STATES = 10_000_000
_BATCH = 4096


class _Numbering(dict[Any, int]):
    """Gives each new label the next number."""

    def __init__(self) -> None:
        self.labels: list[Any] = []

    def __missing__(self, label: Any) -> int:
        self[label] = number = len(self.labels)
        self.labels.append(label)
        return number

    def in_order(self) -> tuple[Labels, Array]:
        kinds = set(map(type, self.labels))
        return numbered(self.labels if kinds <= {int, str} else list(map(plain, self.labels)))


class _Explorer:
    """Calls the function breadth first. Outcomes become arrays in batches, by C-level loops."""

    def __init__(self, outcomes: Any, actions: Any) -> None:
        self.outcomes, self.options = outcomes, actions
        self.states, self.actions, self.explored = _Numbering(), _Numbering(), 0
        self.batches: list[list[Array]] = []
        self._clear()

    def _clear(self) -> None:
        self.rows: list[Any] = []
        self.targets: list[int] = []
        self.state: list[int] = []
        self.action: list[Any] = []
        self.stops: list[int] = []

    def explore(self) -> None:
        """Expand known states until a batch is full, and number the states that they lead to."""
        outcomes, labels, rows, stops = self.outcomes, self.states.labels, self.rows, self.stops
        first = len(rows)
        while self.explored < len(labels) and len(rows) < _BATCH:
            state = labels[self.explored]
            options = self._listed(self.options(state), state)
            for action in options:
                listed = outcomes(state, action)
                if listed is None:
                    raise SterlingError(f"outcomes({state!r}, {action!r}) gave None, not a list.")
                rows += listed
                stops.append(len(rows))
            self.action += options
            self.state += [self.explored] * len(options)
            self.explored += 1
        with self._blaming_rows():
            try:
                possible = all(map(_PROBABILITY, fresh := rows[first:]))
            except IndexError as error:
                raise ValueError from error
            if possible:
                self.targets += map(self.states.__getitem__, map(_NEXT_STATE, fresh))
            else:  # What cannot happen must not add a state.
                self.targets += [self.states[row[1]] if row[0] else 0 for row in fresh]

    @staticmethod
    def _listed(options: Any, state: Any) -> list[Any]:
        if not hasattr(options, "__iter__") or isinstance(options, str):
            raise SterlingError(f"The actions of state {state!r} must be a list, not {options!r}.")
        return list(options)

    def flush(self) -> None:
        rows, count = self.rows, len(self.rows)
        with self._blaming_rows():
            widths = set(map(len, rows))
            if not widths <= {3, 4}:
                raise ValueError
            ends = _flags(rows) if 4 in widths else np.zeros(count, bool)
            numbers = [
                np.fromiter(map(item, rows), float, count) for item in (_PROBABILITY, _REWARD)
            ]
            action = np.fromiter(map(self.actions.__getitem__, self.action), np.int64)
        lengths = np.diff(np.array([0, *self.stops]))
        state, targets = np.array(self.state, np.int64), np.fromiter(self.targets, np.int64, count)
        self.batches.append([state, action, lengths, targets, *numbers, ends])
        self._clear()

    @contextmanager
    def _blaming_rows(self) -> Iterator[None]:
        try:
            yield
        except (LookupError, TypeError, ValueError) as error:
            at = next((i for i, row in enumerate(self.rows) if not _is_outcome(row)), None)
            if at is None:
                raise SterlingError(f"Actions must be hashable: {error}.") from error
            pair = int(np.searchsorted(self.stops, at, "right"))
            raise SterlingError(
                f"outcomes({self.states.labels[self.state[pair]]!r}, {self.action[pair]!r}) gave "
                f"{self.rows[at]!r:.80}. Each outcome must be (probability, next_state, reward) or "
                "(probability, next_state, reward, terminated), with a hashable state, and True "
                "or False for terminated."
            ) from error


_PROBABILITY, _NEXT_STATE, _REWARD = map(itemgetter, range(3))


def _flags(rows: list[Any]) -> Array:
    """Each outcome's `terminated`, which is False where it is left out."""
    flags = [row[3] if len(row) == 4 else False for row in rows]
    if not set(flags) <= {False, True}:
        raise ValueError
    return np.array(flags, bool)


def _is_outcome(row: Any) -> bool:
    try:
        _flags([row])
        float(row[0]), hash(row[1]), float(row[2])
    except (LookupError, TypeError, ValueError):
        return False
    return len(row) in (3, 4)


@contextmanager
def _without_collection() -> Iterator[None]:
    """The garbage collector would scan the growing table of states again and again."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if collecting:
            gc.enable()


def draft_of_function(
    outcomes: Any, actions: Any, start: Any, terminal: Any, limit: int
) -> tuple[Draft, Any]:
    """The draft, and the start as a mapping. The arguments are those of `MDP.from_function`."""
    if not callable(outcomes):
        raise SterlingError("outcomes must be a function of a state and an action.")
    fixed = None if callable(actions) else _Explorer._listed(actions, "any")
    options = actions if fixed is None else lambda _: fixed
    if terminal is not None:
        options = _except_in(ends_by(terminal), options)
    explorer = _Explorer(outcomes, options)
    start = _start_weights(start, limit)
    for state in start:
        explorer.states[state]
    with progress("Exploring") as report, _without_collection():
        while explorer.explored < (found := len(explorer.states)):
            if found > limit:
                raise SterlingError(
                    f"More than {limit:,} states can be reached, such as "
                    f"{explorer.states.labels[-1]!r:.80}. Put a cap on whatever grows without "
                    "end, or raise max_states=."
                )
            explorer.explore()
            if len(explorer.rows) >= _BATCH:
                explorer.flush()
                report(None, f"{explorer.explored:,} of {found:,} states found so far")
        explorer.flush()
    state, action, lengths, target, probability, reward, ends = (
        np.concatenate(column) for column in zip(*explorer.batches, strict=True)
    )
    (states, state_order), (labels, action_order) = (
        explorer.states.in_order(),
        explorer.actions.in_order(),
    )
    draft = Draft(
        *(
            states,
            labels,
            state_order[state],
            action_order[action],
            np.append(0, np.cumsum(lengths)),
        ),
        *(state_order[target], probability, reward, True, ends),
    )
    return draft, start


def _except_in(is_terminal: Callable[[Any], bool], options: Any) -> Callable[[Any], Any]:
    return lambda state: [] if is_terminal(state) else options(state)


def _start_weights(start: Any, limit: int) -> dict[Any, float]:
    if isinstance(start, range) and len(start) > limit:
        raise SterlingError(f"start has more than {limit:,} states. Raise max_states=.")
    try:
        if hasattr(start, "items"):
            return dict(start.items())
        starts = list(start) if isinstance(start, list | range | set) else [start]
        if start is not None and starts:
            return {state: count / len(starts) for state, count in Counter(starts).items()}
    except TypeError:
        pass
    raise SterlingError(
        f"start must be a hashable state, a list of them, or a mapping, not {start!r:.80}."
    )
