"""Finding the states that a compiled function can reach, by breadth-first search."""

import itertools
from collections.abc import Callable, Hashable
from types import FunctionType

import numpy as np

from sterling import checks
from sterling.arrays import Integers
from sterling.compiled.threads import in_order, tasks_ahead
from sterling.errors import SterlingError
from sterling.models.choices import ActionsOf, Answers, ask
from sterling.models.compiled_outcomes import CompiledOutcomes, OutcomeBuffer
from sterling.models.state_numbers import StateTable
from sterling.progress import progress
from sterling.spaces import Labels
from sterling.spaces.tuples import StateForm

_FIRST_ROOM = 2**12
_STATES_PER_TASK = 2**11


def too_many_states(max_states: int, example: object) -> SterlingError:
    return SterlingError(
        f"More than {max_states:,} states can be reached, such as {example!r:.80}. Put a cap on "
        "whatever grows without end, or raise max_states=."
    )


class Explorer:
    """It numbers states just as a search in plain Python would, on any number of threads.

    Threads only look for the pairs that lead to a new state. Those are then called again in order.
    """

    def __init__(
        self,
        outcomes: FunctionType,
        form: StateForm,
        names: tuple[str, ...],
        actions: ActionsOf | list[Hashable],
        is_terminal: Callable[[Hashable], bool] | None,
        max_states: int,
    ) -> None:
        self._outcomes = outcomes
        self._form = form
        self._names = names
        self._actions = actions
        self._is_terminal = is_terminal
        self._max_states = max_states
        self.answers = Answers()
        """The actions of each state that was found, if they come from a function."""
        self._function: CompiledOutcomes | None = None

    def reached(self, starts: Integers) -> Integers:
        """The integers of each state that can be reached, in the order in which it was found."""
        table = StateTable.of(starts, max(_FIRST_ROOM, 2 * len(starts)))
        expanded = 0
        with progress("Exploring") as report:
            while expanded < table.known():
                waiting = table.known() - expanded
                is_wide = waiting >= 2 * _STATES_PER_TASK
                stop = expanded + min(waiting, 4 * tasks_ahead() * _STATES_PER_TASK)
                if not is_wide and isinstance(self._actions, list) and self._is_terminal is None:
                    stop = expanded + 2 * _STATES_PER_TASK  # Also those that are yet to be found.
                state, action = self._pairs(table, expanded, stop)
                if is_wide:
                    state, action = self._leading_to_new_states(table, state, action)
                table, skipped = self._expand(table, state, action)
                expanded = stop if skipped is None else skipped
                report(None, f"{expanded:,} of {table.known():,} states found so far")
        return table.integers[: table.known()]

    def _pairs(self, table: StateTable, first: int, stop: int) -> tuple[Integers, Integers]:
        state = np.arange(first, stop)
        labels: list[Hashable] = [None] * len(state)
        if callable(self._actions) or self._is_terminal is not None:
            labels = list(map(self._form.label, table.integers[first:stop].tolist()))
        acting = np.ones(len(state), bool)
        if self._is_terminal is not None:
            acting = np.array([not self._is_terminal(label) for label in labels], bool)
            labels = list(itertools.compress(labels, acting))
        counts, action = ask(self._actions, labels, self.answers.numbering)
        if callable(self._actions):
            self.answers.add(acting, counts, action)
        return np.repeat(state[acting], counts), action

    def _calling(self, table: StateTable) -> CompiledOutcomes:
        actions = self.answers.numbering.labels
        if self._function is None or len(self._function.actions) < len(actions):
            self._function = CompiledOutcomes(
                self._outcomes, self._form, self._names, table, Labels(actions[:])
            )
        self._function.numbering = table
        return self._function

    def _leading_to_new_states(
        self, table: StateTable, state: Integers, action: Integers
    ) -> tuple[Integers, Integers]:
        if not len(state):
            return state, action
        function = self._calling(table._replace(grows=False))

        def strays(pairs: Integers) -> Integers:
            return pairs[function.run(state[pairs], action[pairs], OutcomeBuffer.of(0)).strays]

        tasks = np.array_split(np.arange(len(state)), 4 * tasks_ahead())
        found = np.concatenate(list(in_order(strays, tasks)))
        return state[found], action[found]

    def _expand(
        self, table: StateTable, state: Integers, action: Integers
    ) -> tuple[StateTable, int | None]:
        """Add the next states of these pairs. Also returns the first state that was not known."""
        while len(state):
            function = self._calling(table)
            done = function.run(state, action, OutcomeBuffer.of(0))
            if table.known() > self._max_states:
                raise too_many_states(self._max_states, function.label(self._max_states))
            if not done.strays.any():
                skipped = state[len(done.state) :]
                return table, int(skipped[0]) if len(skipped) else None
            pair = int(done.strays.argmax())
            state, action = state[pair:], action[pair:]
            if table.known() < len(table.integers):
                raise SterlingError(
                    f"State {function.label(int(state[0]))!r}, action "
                    f"{function.actions[action[0]]!r} leads to a state that does not have "
                    f"{self._form.size} integers, as the start has."
                )
            room = 2 * table.known()
            size = (12 * self._form.size + 16) * room
            checks.fits_in_memory("Listing these states", size, "Lower max_states=.")
            table = StateTable.of(table.integers, room)
        return table, None
