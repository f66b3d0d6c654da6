"""Depth-limited expectimax, with negamax values in a game and optional alpha-beta pruning.

The recursion is an explicit stack, so that the search can pause for the clock and go on again.
"""

import math
from typing import NamedTuple, Protocol

import numpy as np
from numpy.random import Generator

from sterling.arrays import Floats, Integers
from sterling.compiled import kernel, part
from sterling.errors import SterlingError
from sterling.tree_search.generative import ROOT, GenerativeModel
from sterling.tree_search.observers import Observer

MAX_COMPILED_STEPS = 200_000_000
"""Ours. A compiled search with no budget of its own that needs more steps is an error."""

_LEVEL, _DEPTH, _SAMPLES, _STEPS_LEFT, _CUT_OFF = range(5)
_ACTION_COUNT, _ACTION, _OUTCOME, _OUTCOME_COUNT = range(4)
_SIDE, _BEST, _Q, _PROBABILITY, _REWARD, _ALPHA, _BETA = range(7)

_NOT_STARTED = -1


class LeafValues(Protocol):
    def leaf_value(self, model: GenerativeModel, /) -> float:
        """What the model's current state is worth to the first player."""


@part
class Expectimax(NamedTuple):
    """The stack has a row for each level, whose values are for the player to move there."""

    prunes: bool
    discount: float
    value: LeafValues
    observer: Observer
    status: Integers
    """The level, the depth limit, the samples, the steps left, and whether a line was cut off."""
    actions: Integers
    """The actions that are available at each level."""
    cursors: Integers
    """The number of those, which action and outcome are being tried, and the number of outcomes."""
    frames: Floats
    """The side, the best Q, the Q so far, the outcome's probability and reward, α and β."""
    q: Floats
    """The values of the root's actions."""

    @classmethod
    def of(
        cls,
        depth: int,
        action_count: int,
        discount: float,
        value: LeafValues,
        prunes: bool,
        observer: Observer,
    ) -> "Expectimax":
        return cls(
            prunes=prunes,
            discount=discount,
            value=value,
            observer=observer,
            status=np.zeros(5, np.int64),
            actions=np.zeros((depth, action_count), np.int64),
            cursors=np.zeros((depth, 4), np.int64),
            frames=np.zeros((depth, 7)),
            q=np.zeros(action_count),
        )

    def restart(self, depth: int, samples: int) -> None:
        self.status[_LEVEL] = _NOT_STARTED
        self.status[_DEPTH] = depth
        self.status[_SAMPLES] = samples
        self.status[_CUT_OFF] = False
        for action in range(len(self.q)):
            self.q[action] = -math.inf

    def allow(self, steps: int) -> None:
        self.status[_STEPS_LEFT] = steps

    def steps_left(self) -> int:
        return int(self.status[_STEPS_LEFT])

    def was_cut_off(self) -> bool:
        """Whether any line came to the depth limit before its episode ended."""
        return bool(self.status[_CUT_OFF])

    def push(self, model: GenerativeModel, level: int, alpha: float, beta: float) -> None:
        """Begin on the model's current state."""
        actions = model.choices().actions
        for i, action in enumerate(actions):
            self.actions[level, i] = action
        cursor = self.cursors[level]
        cursor[_ACTION_COUNT] = len(actions)
        cursor[_ACTION] = 0
        cursor[_OUTCOME] = 0
        frame = self.frames[level]
        frame[_SIDE] = model.side()
        frame[_BEST] = -math.inf
        frame[_Q] = 0.0
        frame[_ALPHA] = alpha
        frame[_BETA] = beta
        self.status[_LEVEL] = level

    def back_up(self, level: int, next_value: float, rng: Generator) -> None:
        """Q(s, a) = Σ p (r + γ v(s′)), and v(s) = max_a Q(s, a). v(s′) is the first player's."""
        cursor = self.cursors[level]
        frame = self.frames[level]
        target = frame[_REWARD] + self.discount * next_value
        frame[_Q] += frame[_PROBABILITY] * frame[_SIDE] * target
        if not math.isfinite(frame[_Q]):
            raise SterlingError("The simulator gave a reward that is not finite.")
        self.observer.finish_outcome(level, frame[_PROBABILITY], rng)
        cursor[_OUTCOME] += 1
        if cursor[_OUTCOME] == cursor[_OUTCOME_COUNT]:
            action = self.actions[level, cursor[_ACTION]]
            if level == 0:
                self.q[action] = frame[_Q]
            self.observer.finish_action(level, action, frame[_Q] > frame[_BEST])
            frame[_BEST] = max(frame[_BEST], frame[_Q])
            frame[_Q] = 0.0
            cursor[_OUTCOME] = 0
            cursor[_ACTION] += 1

    def finish_node(self, model: GenerativeModel, level: int, rng: Generator) -> None:
        """A value that is not within its window is only a bound (Knuth and Moore 1975)."""
        frame = self.frames[level]
        low = frame[_BEST] if frame[_BEST] > frame[_ALPHA] else -math.inf
        high = frame[_BEST] if frame[_BEST] < frame[_BETA] else math.inf
        self.observer.finish_node(model, level, low, high, rng)

    def window(self, level: int, next_side: float) -> tuple[float, float]:
        """α and β for the next state. Outside them, its value cannot change the root's.

        The window is open under the root, whose every action needs a value, and under chance.
        """
        if not self.prunes or level == 0 or self.discount == 0:
            return -math.inf, math.inf
        if self.cursors[level, _OUTCOME_COUNT] > 1:
            return -math.inf, math.inf
        frame = self.frames[level]
        reward = frame[_SIDE] * frame[_REWARD]
        alpha = (max(frame[_ALPHA], frame[_BEST]) - reward) / self.discount
        beta = (frame[_BETA] - reward) / self.discount
        if next_side == frame[_SIDE]:
            return alpha, beta
        return -beta, -alpha

    def run(self, model: GenerativeModel, rng: Generator) -> bool:
        """Go on for the steps that are left, and return whether the search has finished."""
        status = self.status
        if status[_LEVEL] == _NOT_STARTED:
            model.restore(ROOT, rng)
            self.observer.begin(model, self.discount ** status[_DEPTH])
            self.push(model, 0, -math.inf, math.inf)
        while True:
            level = status[_LEVEL]
            cursor = self.cursors[level]
            frame = self.frames[level]

            # A state is done when all its actions have been tried, or at a beta cutoff.
            if cursor[_ACTION] == cursor[_ACTION_COUNT] or frame[_BEST] >= frame[_BETA]:
                self.finish_node(model, level, rng)
                if level == 0:
                    return True
                status[_LEVEL] -= 1
                self.back_up(level - 1, frame[_SIDE] * frame[_BEST], rng)
                continue

            if status[_STEPS_LEFT] == 0:
                return False
            status[_STEPS_LEFT] -= 1
            model.restore(ROOT + level, rng)
            action = self.actions[level, cursor[_ACTION]]
            outcomes, probability, reward, ended = model.branch(
                action, cursor[_OUTCOME], status[_SAMPLES], rng
            )
            cursor[_OUTCOME_COUNT] = outcomes
            frame[_PROBABILITY] = probability
            frame[_REWARD] = reward

            if ended:
                self.observer.reach_end(level + 1)
                self.back_up(level, 0.0, rng)
            elif level + 1 == status[_DEPTH]:
                status[_CUT_OFF] = 1
                self.observer.reach_leaf(model, level + 1)
                self.back_up(level, self.value.leaf_value(model), rng)
            else:
                model.save(ROOT + level + 1)
                alpha, beta = self.window(level, model.side())
                self.push(model, level + 1, alpha, beta)


@kernel
def run_expectimax(search: Expectimax, model: GenerativeModel, rng: Generator) -> bool:
    """`Expectimax.run`, for Python to call."""
    return search.run(model, rng)
