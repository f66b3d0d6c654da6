"""The actions that a user's `actions` argument gives to each state."""

from collections.abc import Callable, Hashable, Iterable
from typing import TypeAlias

import numpy as np

from sterling.arrays import INDEX, Flags, Integers, members, offsets_of
from sterling.errors import SterlingError
from sterling.models.arguments import ActionsLike
from sterling.models.growing import GrowingArray
from sterling.spaces.labels import Labels, all_plain, numbered

ActionsOf: TypeAlias = Callable[[Hashable], object]

_STATES_AT_ONCE = 2**12


class Numbering(dict[Hashable, int]):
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
        return numbered(all_plain(self.labels))

    def numbers(self, actions: list[Hashable]) -> Integers:
        try:
            return np.fromiter(map(self.__getitem__, actions), np.int64, len(actions))
        except TypeError as error:
            raise SterlingError(f"Actions must be hashable: {error}.") from error


def list_of_actions(actions: object, state: Hashable) -> list[Hashable]:
    if isinstance(actions, list):  # This is much faster than the test for any iterable.
        return actions.copy()
    if isinstance(actions, str) or not isinstance(actions, Iterable):
        raise SterlingError(f"The actions of state {state!r} must be a list, not {actions!r}.")
    return list(actions)


def checked_actions(actions: ActionsLike) -> ActionsOf | list[Hashable]:
    """The function, or the list that every state has."""
    return actions if callable(actions) else list_of_actions(actions, "any")


def ask(
    actions: ActionsOf | list[Hashable], states: list[Hashable], numbering: Numbering
) -> tuple[Integers, Integers]:
    """How many actions each state has, and the numbers of them all."""
    if isinstance(actions, list):
        return np.full(len(states), len(actions)), np.tile(numbering.numbers(actions), len(states))
    lists = [list_of_actions(actions(state), state) for state in states]
    counts = np.fromiter(map(len, lists), np.int64, len(lists))
    return counts, numbering.numbers([action for one in lists for action in one])


class Answers:
    """What a function of the state gave as its actions, for one state after another."""

    def __init__(self) -> None:
        self.numbering = Numbering()
        self._counts = GrowingArray(INDEX)
        self._numbers = GrowingArray(np.uint8)

    @classmethod
    def of(cls, actions: ActionsOf, states: Labels, terminal: Flags) -> "Answers":
        """Ask in every state that is not terminal."""
        answers = cls()
        for first in range(0, len(states), _STATES_AT_ONCE):
            acting = ~terminal[first : first + _STATES_AT_ONCE]
            labels = states.listed(first + np.flatnonzero(acting))
            answers.add(acting, *ask(actions, labels, answers.numbering))
        return answers

    def add(self, acting: Flags, counts: Integers, numbers: Integers) -> None:
        """The next states, of which the `acting` ones were asked."""
        every_count = np.zeros(len(acting), INDEX)
        every_count[acting] = counts
        self._counts.extend(every_count)
        self._numbers.widen(np.min_scalar_type(len(self.numbering)))
        self._numbers.extend(numbers)

    def finish(self, order: Integers | None) -> tuple[Integers, Integers]:
        """The numbers of the actions, and where each state's begin, with the states in an order."""
        numbers, offsets = self._numbers.finish(), offsets_of(self._counts.finish())
        if order is None:
            return numbers, offsets
        batches = np.array_split(order, len(order) // _STATES_AT_ONCE + 1)
        reordered = np.concatenate([numbers[members(offsets, some)[0]] for some in batches])
        return reordered, offsets_of(np.diff(offsets)[order])


class Choices:
    """The pairs of a model whose states are known, in the model's order.

    If there is an `order`, the model's state s is the one that gave answer number `order[s]`.
    """

    def __init__(
        self, actions: Answers | list[Hashable], terminal: Flags, order: Integers | None = None
    ) -> None:
        self._terminal = terminal
        self._offsets: Integers | None = None
        if isinstance(actions, list):
            numbering = Numbering()
            self._numbers = numbering.numbers(actions)
            self.count = len(actions) * int(len(terminal) - terminal.sum())
        else:
            numbering = actions.numbering
            self._numbers, self._offsets = actions.finish(order)
            self.count = len(self._numbers)
        self.actions, self._position = numbering.as_labels()

    def has_pairs(self) -> Flags:
        """Whether each state has any action."""
        if self._offsets is None:
            return ~self._terminal & (len(self._numbers) > 0)
        return np.diff(self._offsets) > 0

    def between(self, first: int, stop: int) -> tuple[Integers, Integers]:
        """The state and the action of each pair of the states first:stop."""
        if self._offsets is None:
            acting = first + np.flatnonzero(~self._terminal[first:stop])
            action = np.sort(self._position[self._numbers])
            return np.repeat(acting, len(action)), np.tile(action, len(acting))
        offsets = self._offsets[first : stop + 1]
        state = np.repeat(np.arange(first, stop), np.diff(offsets))
        action = self._position[self._numbers[offsets[0] : offsets[-1]]]
        return state, action[np.argsort(state * len(self.actions) + action, kind="stable")]
