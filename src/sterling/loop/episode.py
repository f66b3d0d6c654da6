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
    states: Array
    actions: Integers
    numbers: Floats
    """For each visit: the reward, the discount, the ratio, two notes of the agent's, and a vector
    that it attaches."""

    @classmethod
    def of(cls, states: Space, latest: int | None = None, attached: int = 0) -> "Episode":
        size = _FIRST_CAPACITY if latest is None else 2 << latest.bit_length()
        each = states.buffer(1).nbytes + 8 * (6 + attached)
        advice = "Use smaller spaces." if latest is None else "Lower n."
        checks.fits_in_memory(f"A memory of {size:,} steps", size * each, advice)
        empty = states.buffer(size), np.zeros(size, np.int64), np.zeros((size, 5 + attached))
        return cls(latest is None, np.zeros(1, np.int64), *empty)

    def length(self) -> int:
        return self.steps[0]

    def row(self, t: int) -> int:
        return t & (len(self.actions) - 1)

    def extend(self, step: Transition) -> int:
        """Keep a step's states, reward and discount, and return its time."""
        t = 0 if step.first else self.steps[0]
        put(self.states, self.row(t), step.state)
        put(self.states, self.row(t + 1), step.next_state)
        self.numbers[self.row(t), 0], self.numbers[self.row(t), 1] = step.reward, step.discount
        self.steps[0] = t + 1
        return t

    def add(self, step: Transition, next_action: int, ratio: float) -> None:
        t = self.extend(step)
        self.actions[self.row(t)], self.actions[self.row(t + 1)] = step.action, next_action
        self.numbers[self.row(t), 2] = ratio

    def add_with(self, step: Transition, vector: Floats) -> None:
        """Keep a vector in place of the action."""
        at = self.row(self.extend(step))
        for i in range(len(vector)):
            self.numbers[at, 5 + i] = vector[i]

    def attached(self, t: int) -> tuple[Floats]:
        return (self.numbers[self.row(t)][5:],)

    def visit(self, t: int) -> Visit:
        at, numbers = self.row(t), self.numbers
        return Visit(
            self.states[at], self.actions[at], numbers[at, 0], numbers[at, 1], numbers[at, 2]
        )

    def note(self, t: int, first: float, second: float) -> None:
        self.numbers[self.row(t), 3], self.numbers[self.row(t), 4] = first, second

    def notes(self, t: int) -> tuple[float, float]:
        return self.numbers[self.row(t), 3], self.numbers[self.row(t), 4]

    def room(self) -> int:
        return len(self.actions) - 1 - self.length() if self.whole else NEVER

    def enlarged(self, size: int) -> "Episode":
        advice = "This agent keeps whole episodes. Give max_episode_steps=."
        return padded(self, 2, size, f"An episode of {size:,} steps", advice)
