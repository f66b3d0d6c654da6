"""What expectimax tells an observer as it searches, and the observers that agents learn from."""

from typing import NamedTuple, Protocol

import numpy as np
from numpy.random import Generator

from sterling.arrays import Array, Floats, Integers
from sterling.compiled import part
from sterling.compiled.rows import put
from sterling.spaces import Space
from sterling.tree_search.generative import ROOT, GenerativeModel


class Observer(Protocol):
    """The root is at level 0. The state at a level is in the model's slot `ROOT + level`."""

    def begin(self, model: GenerativeModel, leaf_discount: float, /) -> None:
        """A search begins at the model's current state. `leaf_discount` is γ to the depth."""

    def reach_end(self, level: int, /) -> None:
        """The episode has ended at this level."""

    def reach_leaf(self, model: GenerativeModel, level: int, /) -> None:
        """The model's current state is at the depth limit."""

    def finish_outcome(self, level: int, probability: float, rng: Generator, /) -> None:
        """An outcome of the action at this level has its value."""

    def finish_action(self, level: int, action: int, is_best: bool, /) -> None:
        """An action has its value. It `is_best` if that is above those of the earlier actions."""

    def finish_node(
        self, model: GenerativeModel, level: int, low: float, high: float, rng: Generator, /
    ) -> None:
        """The search is done with a state, whose value to its mover is from `low` to `high`."""


@part
class NoObserver(NamedTuple):
    """It does nothing, and so the compiler leaves it out."""

    unused: int

    def begin(self, model: GenerativeModel, leaf_discount: float) -> None:
        pass

    def reach_end(self, level: int) -> None:
        pass

    def reach_leaf(self, model: GenerativeModel, level: int) -> None:
        pass

    def finish_outcome(self, level: int, probability: float, rng: Generator) -> None:
        pass

    def finish_action(self, level: int, action: int, is_best: bool) -> None:
        pass

    def finish_node(
        self, model: GenerativeModel, level: int, low: float, high: float, rng: Generator
    ) -> None:
        pass


@part
class InteriorNodes(NamedTuple):
    """The interior nodes of a search, each after its children, with bounds on their values.

    The two bounds are equal where a value is exact. When the rows are full, each new node takes
    the place of the oldest, so the root is always kept.
    """

    states: Array
    low: Floats
    high: Floats
    finished: Integers
    """One item: how many nodes the search has finished."""

    @classmethod
    def of(cls, states: Space, capacity: int) -> "InteriorNodes":
        finished = np.zeros(1, np.int64)
        return cls(states.buffer(capacity), np.zeros(capacity), np.zeros(capacity), finished)

    def size(self) -> int:
        """How many rows hold a node."""
        return min(int(self.finished[0]), len(self.low))

    def begin(self, model: GenerativeModel, leaf_discount: float) -> None:
        self.finished[0] = 0

    def reach_end(self, level: int) -> None:
        pass

    def reach_leaf(self, model: GenerativeModel, level: int) -> None:
        pass

    def finish_outcome(self, level: int, probability: float, rng: Generator) -> None:
        pass

    def finish_action(self, level: int, action: int, is_best: bool) -> None:
        pass

    def finish_node(
        self, model: GenerativeModel, level: int, low: float, high: float, rng: Generator
    ) -> None:
        row = self.finished[0] % len(self.low)
        model.restore(ROOT + level, rng)
        put(self.states, row, model.seen()[0])
        self.low[row] = low
        self.high[row] = high
        self.finished[0] += 1


@part
class Leaves(NamedTuple):
    """Rows that each hold the end of a line of play."""

    states: Array
    weights: Floats
    """The derivative of the line's value at the root by the leaf's value, each for its own mover.

    It is ±γ to the depth, or 0 for a line that ends the episode.
    """

    @classmethod
    def of(cls, states: Space, rows: int) -> "Leaves":
        return cls(states.buffer(rows), np.zeros(rows))

    def take(self, row: int, other: "Leaves", other_row: int) -> None:
        put(self.states, row, other.states[other_row])
        self.weights[row] = other.weights[other_row]


@part
class PrincipalLeaves(NamedTuple):
    """The leaf of the principal variation that begins with each of the root's actions.

    Where an action has several outcomes, the variation follows one, drawn by their probabilities.
    """

    by_action: Leaves
    best: Leaves
    """For each level, that of the best action so far."""
    current: Leaves
    """For each level, that of the action that is being tried."""
    probabilities: Floats
    """For each level, the sum over that action's outcomes so far."""
    root_weight: Floats
    """One item: γ to the depth, with the sign of the root's mover."""

    @classmethod
    def of(cls, states: Space, action_count: int, depth: int) -> "PrincipalLeaves":
        return cls(
            by_action=Leaves.of(states, action_count),
            best=Leaves.of(states, depth + 1),
            current=Leaves.of(states, depth),
            probabilities=np.zeros(depth),
            root_weight=np.zeros(1),
        )

    def begin(self, model: GenerativeModel, leaf_discount: float) -> None:
        self.root_weight[0] = model.side() * leaf_discount
        for level in range(len(self.probabilities)):
            self.probabilities[level] = 0.0

    def reach_end(self, level: int) -> None:
        self.best.weights[level] = 0.0

    def reach_leaf(self, model: GenerativeModel, level: int) -> None:
        put(self.best.states, level, model.seen()[0])
        self.best.weights[level] = self.root_weight[0] * model.side()

    def finish_outcome(self, level: int, probability: float, rng: Generator) -> None:
        """Weighted reservoir sampling (Chao 1982)."""
        is_first = self.probabilities[level] == 0
        self.probabilities[level] += probability
        if is_first or rng.random() * self.probabilities[level] < probability:
            self.current.take(level, self.best, level + 1)

    def finish_action(self, level: int, action: int, is_best: bool) -> None:
        self.probabilities[level] = 0.0
        if level == 0:
            self.by_action.take(action, self.current, level)
        elif is_best:
            self.best.take(level, self.current, level)

    def finish_node(
        self, model: GenerativeModel, level: int, low: float, high: float, rng: Generator
    ) -> None:
        pass
