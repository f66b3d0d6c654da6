"""Drawing starts and outcomes from a finite model."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from sterling.arrays import INDEX, Array, Floats, Integers, frozen, signed
from sterling.compiled import kernel, part
from sterling.errors import SterlingError
from sterling.models.transitions import Transitions


@part
def bisect(ascending: Array, low: int, high: int, value: float) -> int:
    """The first position from `low` whose entry is above `value`, and at most `high`."""
    while low < high:
        middle = (low + high) >> 1
        if ascending[middle] > value:
            high = middle
        else:
            low = middle + 1
    return low


@part
def draw(cumulative: Floats, first: int, stop: int, rng: Generator) -> int:
    """A position from first:stop by its cumulative probability. A sure one uses no randomness."""
    if stop - first == 1:
        return first
    chance = rng.random()
    # Where the probabilities are even this guess is right, which saves a search of hard branches.
    guess = first + int(chance * (stop - first))
    if chance >= cumulative[guess]:
        return bisect(cumulative, min(guess + 1, stop - 1), stop - 1, chance)
    if guess > first and chance < cumulative[guess - 1]:
        return bisect(cumulative, first, guess - 1, chance)
    return guess


@kernel
def _accumulate(offsets: Integers, probability: Floats, out: Floats) -> None:
    for group in range(len(offsets) - 1):
        total = 0.0
        for i in range(offsets[group], offsets[group + 1]):
            total += probability[i]
            out[i] = total


def cumulative(offsets: Integers, probability: Floats) -> Floats:
    """Running sums that start again with each group."""
    out = np.empty(len(probability))
    _accumulate(frozen(offsets, INDEX), frozen(probability), out)
    return frozen(out)


@part
class Sampler(NamedTuple):
    """The arrays of `Transitions`, arranged for drawing from."""

    action_count: int
    pairs: Integers
    action: Integers
    outcomes: Integers
    cumulative: Floats
    next_state: Integers
    successor: Integers
    reward: Floats
    starts: Integers
    start_cumulative: Floats

    @classmethod
    def of(cls, t: Transitions, start: Floats, action_count: int) -> "Sampler":
        # An episode has at least one step, so it cannot start where there is no action.
        starts = np.flatnonzero((start > 0) & (np.diff(t.pairs) > 0))
        if not len(starts):
            raise SterlingError("No start state of the model has an action. Give another start=.")
        return cls(
            *(action_count, t.pairs, t.action, t.outcomes, cumulative(t.outcomes, t.probability)),
            *(t.next_state, t.successor, frozen(t.rewards_of_outcomes()), frozen(starts, INDEX)),
            frozen(np.cumsum(start[starts]) / start[starts].sum()),
        )

    def start(self, rng: Generator) -> int:
        return self.starts[draw(self.start_cumulative, 0, len(self.starts), rng)]

    def pair(self, state: int, action: int) -> int:
        """The pair of a state and an action, or -1 if the action is not available there."""
        first, stop = signed(self.pairs[state]), signed(self.pairs[state + 1])
        if stop - first == self.action_count:
            return first + action if 0 <= action < self.action_count else -1
        found = bisect(self.action, first, stop, signed(action) - 1)
        return found if found < stop and self.action[found] == action else -1

    def outcome(self, pair: int, rng: Generator) -> int:
        first, stop = signed(self.outcomes[pair]), signed(self.outcomes[pair + 1])
        return draw(self.cumulative, first, stop, rng)

    def ends(self, outcome: int) -> bool:
        return self.successor[outcome] == len(self.pairs) - 1
