"""Which actions a simulator's dynamics make available in a state."""

from typing import NamedTuple

import numpy as np

from sterling.arrays import Array, Flags, Floats, Integers
from sterling.compiled import part
from sterling.errors import SterlingError
from sterling.simulators.protocols import HasActions
from sterling.simulators.steps import Steps
from sterling.spaces import Labels


def integers_of(labels: Labels) -> range:
    """Labels that count upward stand for themselves, and any others go by position."""
    if isinstance(labels.items, range) and labels.items.step == 1:
        return labels.items
    return range(len(labels))


@part
class AllActions(NamedTuple):
    """Every action is always available."""

    width: int
    """The number of actions, or 0 if they are continuous."""

    def listed(self, state: Floats, out: Integers) -> int:
        """Write the positions of the available actions, and return how many there are."""
        for action in range(self.width):
            out[action] = action
        return self.width

    def offer(self, state: Floats, steps: Steps, row: int) -> None:
        """Make the state's actions those of the row's next state."""
        steps.next_span[row, 0], steps.next_span[row, 1] = 0, self.width

    def allows(self, steps: Steps, row: int) -> bool:
        """Whether the row's action is available in its state."""
        return _is_action(steps.action, row, self.width)


@part
def _is_action(actions: Array, row: int, count: int) -> bool:
    return 0 <= actions[row] < count if actions.ndim == 1 else True


@part
class ListedActions(NamedTuple):
    """The dynamics say which actions are available. Each row has two places in `choices`."""

    dynamics: HasActions
    width: int
    first_action: int
    barred: Flags
    """For each finite observation that was met, the actions that it does not offer."""

    def listed(self, state: Floats, out: Integers) -> int:
        count = self.dynamics.actions(state, out)
        if not 0 < count <= self.width:
            raise SterlingError("actions() must give at least one action until the episode ends.")
        for i in range(count):
            out[i] = np.int64(out[i]) - self.first_action
            if not 0 <= out[i] < self.width:
                raise SterlingError("actions() gave an action that is not in the action space.")
        return count

    def offer(self, state: Floats, steps: Steps, row: int) -> None:
        first = 2 * row * self.width
        if steps.span[row, 0] == first:  # The current state's actions are in that place.
            first += self.width
        actions = steps.choices[first : first + self.width]
        count = 0 if steps.terminated[row] else self.listed(state, actions)
        steps.next_span[row, 0], steps.next_span[row, 1] = first, first + count
        if count:  # An episode may end in a state in which another goes on.
            _note_barred(self.barred, steps.next_state, row, actions[:count])

    def allows(self, steps: Steps, row: int) -> bool:
        found = False
        for i in range(steps.span[row, 0], steps.span[row, 1]):
            found |= steps.choices[i] == steps.action[row]
        return found


@part
def _note_barred(barred: Flags, states: Array, row: int, actions: Integers) -> None:
    if states.ndim == 1:
        for action in range(barred.shape[1]):
            barred[states[row], action] = True
        for action in actions:
            barred[states[row], action] = False
