"""The arrays through which simulators, the loop and agents talk."""

from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.random import Generator

from sterling.arrays import Array, Flags, Floats, Integers
from sterling.compiled import part
from sterling.compiled.rows import put
from sterling.spaces import Space

LARGEST_REWARD = 1e100
"""Ours. A larger reward is refused, so that the squares of returns stay finite."""


@part
class Transition(NamedTuple):
    """One step, as a rule's `learn` is given it: S, A, R, S′, and the actions available in S′.

    Attributes
    ----------
    state, next_state : int or array
        The position of a finite state, and otherwise a vector.
    action : int or array
        The position of a finite action, and otherwise a vector.
    reward : float
        A cost arrives as a negative reward. In a game it is the mover's reward.
    discount : float
        It is 0 if the episode terminated, and γ otherwise, at a time limit too. In a game, values
        are the mover's, so it is −γ where the turn passes to the other player.
    next_actions : array of int
        The actions that are available in `next_state`.
    first, last : bool
        Whether the step begins its episode, and whether it ends it, in whatever way.
    """

    state: Any
    action: Any
    reward: float
    discount: float
    next_state: Any
    next_actions: Integers
    first: bool
    last: bool


@part
class Steps(NamedTuple):
    """The current step of each env, one row per env.

    A finite state or action is its position, and any other is a vector. The actions available in
    a state are a slice of `choices`, so that a model lends its own array and nothing is copied.
    """

    rows: tuple[int] | Integers
    """Only its length matters. For one row it is a tuple, and the compiler drops the loops."""
    state: Array
    span: Integers
    """Where the state's available actions begin and end in `choices`."""
    action: Array
    reward: Floats
    next_state: Array
    next_span: Integers
    terminated: Flags
    first: Flags
    last: Flags
    idle: Flags
    """The step is not a real one: a vector env spent it on a reset."""
    turn: Floats
    """-1 where the other player of a game moves next, and otherwise 1."""
    discount: Floats
    choices: Integers

    @classmethod
    def of(cls, states: Space, actions: Space, choices: Integers, rows: int = 1) -> "Steps":
        return cls(
            rows=(0,) if rows == 1 else np.arange(rows),
            state=states.buffer(rows),
            span=np.zeros((rows, 2), np.uint32),
            action=actions.buffer(rows),
            reward=np.zeros(rows),
            next_state=states.buffer(rows),
            next_span=np.zeros((rows, 2), np.uint32),
            terminated=np.zeros(rows, bool),
            first=np.zeros(rows, bool),
            last=np.ones(rows, bool),
            idle=np.zeros(rows, bool),
            turn=np.ones(rows),
            discount=np.zeros(rows),
            choices=choices,
        )

    def only(self, row: int) -> "Steps":
        """A view of one row."""
        views = [column[row : row + 1] for column in self[1:-1]]
        return Steps._make([(0,), *views, self.choices])

    def transition(self, row: int) -> Transition:
        return Transition(
            self.state[row],
            self.action[row],
            self.reward[row],
            self.discount[row],
            self.next_state[row],
            self.choices[self.next_span[row, 0] : self.next_span[row, 1]],
            self.first[row],
            self.last[row],
        )

    def advance(self, row: int) -> None:
        """S ← S′"""
        put(self.state, row, self.next_state[row])
        self.span[row, 0], self.span[row, 1] = self.next_span[row, 0], self.next_span[row, 1]


class Stepper(Protocol):
    """A simulator as the loop sees it.

    Both methods return False if they failed, and the `Source` then raises the cause.
    """

    def reset(self, steps: Steps, row: int, rng: Generator) -> bool:
        """Write the first state of an episode to `next_state` and `next_span`."""

    def step(self, steps: Steps, rng: Generator) -> bool:
        """Take `action`. Write `reward`, `next_state`, `next_span`, `terminated` and `last`."""
