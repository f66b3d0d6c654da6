"""The steps of the episode under way, for agents that look back."""

from typing import Any, NamedTuple

import numpy as np

from sterling import checks
from sterling.arrays import Array, Floats, Integers
from sterling.compiled import part
from sterling.compiled.rows import put
from sterling.loop.growing import NEVER, padded
from sterling.simulators.steps import Transition
from sterling.spaces import Space

_FIRST_CAPACITY = 2**13

# The columns of `Episode.numbers`. An attached vector takes those from _ATTACHED on.
_REWARD, _DISCOUNT, _RATIO, _FIRST_NOTE, _SECOND_NOTE, _ATTACHED = range(6)


class Visit(NamedTuple):
    """S_t and A_t, what followed them, and the importance ratio of A_t."""

    state: Any
    action: int
    reward: float
    discount: float
    ratio: float


@part
class Episode(NamedTuple):
    """Visits 0 to `length()`, of which the last has only its state and action.

    A `whole` episode is given more room between chunks. Any other keeps only its latest visits.
    """

    whole: bool
    steps: Integers
    """One item: the steps of the episode so far."""
    states: Array
    actions: Integers
    numbers: Floats
    """For each visit: the reward, the discount, the ratio, two notes of the agent's, and a vector
    that it attaches."""

    @classmethod
    def of(cls, states: Space, latest: int | None = None, attached: int = 0) -> "Episode":
        """For the `latest` steps, or for all. `attached` is the length of `add_with`'s vectors."""
        if latest is None:
            size = _FIRST_CAPACITY
            advice = "Use smaller spaces."
        else:
            size = 2 << latest.bit_length()
            advice = "Lower n."
        columns = _ATTACHED + attached
        row_bytes = states.buffer(1).nbytes + 8 + 8 * columns
        checks.fits_in_memory(f"A memory of {size:,} steps", size * row_bytes, advice)
        return cls(
            whole=latest is None,
            steps=np.zeros(1, np.int64),
            states=states.buffer(size),
            actions=np.zeros(size, np.int64),
            numbers=np.zeros((size, columns)),
        )

    def length(self) -> int:
        return self.steps[0]

    def row(self, t: int) -> int:
        """Where time t is kept. The arrays are a ring, whose size is a power of two."""
        return t & (len(self.actions) - 1)

    def extend(self, step: Transition) -> int:
        """Keep a step's states, reward and discount, and return its time."""
        t = 0 if step.first else self.steps[0]
        put(self.states, self.row(t), step.state)
        put(self.states, self.row(t + 1), step.next_state)
        self.numbers[self.row(t), _REWARD] = step.reward
        self.numbers[self.row(t), _DISCOUNT] = step.discount
        self.steps[0] = t + 1
        return t

    def add(self, step: Transition, next_action: int, ratio: float) -> None:
        """Keep a step, with A_{t+1} and the importance ratio of A_t."""
        t = self.extend(step)
        self.actions[self.row(t)] = step.action
        self.actions[self.row(t + 1)] = next_action
        self.numbers[self.row(t), _RATIO] = ratio

    def add_with(self, step: Transition, vector: Floats) -> None:
        """Keep a vector in place of the action."""
        at = self.row(self.extend(step))
        for i in range(len(vector)):
            self.numbers[at, _ATTACHED + i] = vector[i]

    def attached(self, t: int) -> tuple[Floats]:
        """The vector of time t. Compiled code can return a view only inside a tuple."""
        return (self.numbers[self.row(t)][_ATTACHED:],)

    def visit(self, t: int) -> Visit:
        at = self.row(t)
        return Visit(
            self.states[at],
            self.actions[at],
            self.numbers[at, _REWARD],
            self.numbers[at, _DISCOUNT],
            self.numbers[at, _RATIO],
        )

    def note(self, t: int, first: float, second: float) -> None:
        """Keep two numbers of the agent's own with time t."""
        self.numbers[self.row(t), _FIRST_NOTE] = first
        self.numbers[self.row(t), _SECOND_NOTE] = second

    def notes(self, t: int) -> tuple[float, float]:
        return self.numbers[self.row(t), _FIRST_NOTE], self.numbers[self.row(t), _SECOND_NOTE]

    def room(self) -> int:
        return len(self.actions) - 1 - self.length() if self.whole else NEVER

    def enlarged(self, size: int) -> "Episode":
        advice = "This agent keeps whole episodes. Give max_episode_steps=."
        first = self._fields.index("states")
        return padded(self, first, size, f"An episode of {size:,} steps", advice)
