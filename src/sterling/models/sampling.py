"""Drawing starts and outcomes from a finite model."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from sterling.arrays import INDEX, Array, Flags, Floats, Integers, frozen, signed, unsigned
from sterling.compiled import kernel, part
from sterling.errors import SterlingError
from sterling.models.rows import SharedRewards, SharedRows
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
    """Draw a position from first:stop by inverse transform sampling.

    If there is only one, no random number is used.
    """
    if stop - first == 1:
        return first
    uniform = rng.random()
    # This guess is right if the probabilities are equal. It saves a binary search, whose branches
    # the processor cannot predict.
    guess = first + int(uniform * (stop - first))
    if uniform >= cumulative[guess]:
        return bisect(cumulative, min(guess + 1, stop - 1), stop - 1, uniform)
    if guess > first and uniform < cumulative[guess - 1]:
        return bisect(cumulative, first, guess - 1, uniform)
    return guess


def cumulative(offsets: Integers, probability: Floats) -> Floats:
    """Cumulative sums that start again with each group."""
    out = np.empty(len(probability))
    _accumulate(frozen(offsets, INDEX), frozen(probability), out)
    return frozen(out)


@kernel
def _accumulate(offsets: Integers, probability: Floats, out: Floats) -> None:
    for group in range(len(offsets) - 1):
        total = 0.0
        for i in range(offsets[group], offsets[group + 1]):
            total += probability[i]
            out[i] = total


@part
class Sampler(NamedTuple):
    """The arrays of `Transitions`, arranged for compiled code to draw from."""

    action_count: int
    pairs: Integers
    action: Integers
    rows: SharedRows
    cumulative: Floats
    """The cumulative sums of `rows.probability` within each row."""
    rewards: SharedRewards
    ending_states: Flags
    ending_entries: Flags
    """The states, and the entries of `rows.distance`, that end an episode. Either may be empty."""
    starts: Integers
    """The states in which an episode can start."""
    start_cumulative: Floats

    @classmethod
    def of(cls, transitions: Transitions, start: Floats, action_count: int) -> "Sampler":
        """The sampler of a model with this start distribution."""
        # An episode has at least one step, so it cannot start where there is no action.
        starts = np.flatnonzero((start > 0) & (np.diff(transitions.pairs) > 0))
        if not len(starts):
            raise SterlingError("No start state of the model has an action. Give another start=.")
        rows = transitions.given
        begins_row = np.zeros(len(rows.probability) + 1, bool)
        begins_row[rows.first_probability] = True
        begins_row[-1] = True
        ending_states, ending_entries = transitions.terminal, transitions.terminated
        if not len(rows.shift):  # Each entry has one next state, which saves a lookup in each step.
            entering = ending_states[rows.distance]
            ending_entries = entering if ending_entries is None else entering | ending_entries
            ending_states = ending_states[:0]
        return cls(
            action_count=action_count,
            pairs=transitions.pairs,
            action=transitions.action,
            rows=rows,
            cumulative=cumulative(np.flatnonzero(begins_row), rows.probability),
            rewards=transitions.rewards,
            ending_states=ending_states,
            ending_entries=frozen(np.zeros(0, bool) if ending_entries is None else ending_entries),
            starts=frozen(starts, INDEX),
            start_cumulative=frozen(np.cumsum(start[starts]) / start[starts].sum()),
        )

    def start(self, rng: Generator) -> int:
        """Draw the first state."""
        return self.starts[draw(self.start_cumulative, 0, len(self.starts), rng)]

    def pair(self, state: int, action: int) -> int:
        """The pair of a state and an action, or -1 if the action is not available there."""
        first = signed(self.pairs[state])
        stop = signed(self.pairs[state + 1])
        if stop - first == self.action_count:
            return first + action if 0 <= action < self.action_count else -1
        found = bisect(self.action, first, stop, signed(action) - 1)
        return found if found < stop and self.action[found] == action else -1

    def step(self, pair: int, rng: Generator) -> tuple[int, float, bool]:
        """Draw one of a pair's outcomes, and give its `result`."""
        row = self.rows.of(pair)
        first = row.first_probability
        return self.result(pair, draw(self.cumulative, first, first + row.length, rng) - first)

    def result(self, pair: int, i: int) -> tuple[int, float, bool]:
        """The next state of a pair's outcome, its reward, and whether it ends the episode."""
        row = self.rows.of(pair)
        next_state = row.successor(i)
        ends = len(self.ending_states) > 0 and self.ending_states[next_state]
        if len(self.ending_entries):
            ends |= self.ending_entries[unsigned(row.first + i)]
        return next_state, self.rewards.of(pair, i), ends
