"""How often each outcome has followed each state and action."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from sterling.arrays import Floats, Integers
from sterling.compiled import part
from sterling.errors import SterlingError
from sterling.learned_models.sampled_step import SampledStep
from sterling.loop.growing import padded
from sterling.policies.distributions import ActionMasks, AvailableActions
from sterling.simulators.steps import Transition
from sterling.training.task import Task

PAIR, NEXT, ENDED, SAME_PAIR, SAME_NEXT = range(5)
"""The columns of `Counts.links`: an outcome's pair, its next state, whether it ended the episode,
the outcome before it with the same pair, and the one before it with the same next state."""

NONE = -1

_FIRST_CAPACITY = 2**12


@part
class Counts(NamedTuple):
    """Each outcome that was seen is in two linked lists: its pair's, and its next state's.

    A pair is numbered state · actions + action.
    """

    retention: float
    """The share of a pair's past that each visit keeps."""
    offered: ActionMasks
    totals: Floats
    """The visits of each pair."""
    by_pair: Integers
    """The head of each pair's list."""
    by_next: Integers
    """The head of each next state's list."""
    used: Integers
    """The number of outcomes, as an array of one."""
    weights: Floats
    """The count of each outcome. This field and those after it grow together."""
    rewards: Floats
    """The mean reward of each outcome."""
    links: Integers

    @classmethod
    def of(cls, task: Task, forgetting: float = 0.0) -> "Counts":
        task.refuse_games("A learned model")
        if not task.is_finite:
            raise SterlingError("A table-lookup model needs finite states. Use NeuralModel.")
        num_states, num_actions = task.shape
        return cls(
            retention=1.0 - forgetting,
            offered=ActionMasks.of(np.ones((num_states, num_actions), bool)),
            totals=np.zeros(num_states * num_actions),
            by_pair=np.full(num_states * num_actions, NONE),
            by_next=np.full(num_states, NONE),
            used=np.zeros(1, np.int64),
            weights=np.zeros(_FIRST_CAPACITY),
            rewards=np.zeros(_FIRST_CAPACITY),
            links=np.zeros((_FIRST_CAPACITY, 5), np.int64),
        )

    def room(self) -> int:
        return len(self.links) - self.used[0] - 1

    def enlarged(self, size: int) -> "Counts":
        first = self._fields.index("weights")
        what = f"A table of {size:,} outcomes"
        return padded(self, first, size, what, "Use another kind of model.")

    def pair(self, state: int, action: int) -> int:
        return state * self.offered.masks.shape[1] + action

    def meet(self, state: int, actions: Integers) -> None:
        self.offered.keep(state, actions)

    def actions(self, state: int) -> AvailableActions:
        return self.offered.at(state)

    def knows(self, state: int, action: int) -> bool:
        return self.totals[self.pair(state, action)] > 0

    def update(self, step: Transition) -> None:
        links = self.links
        pair = self.pair(step.state, step.action)
        next_state = step.next_state
        ended = step.discount == 0
        if not ended:
            self.meet(next_state, step.next_actions)
        found = NONE
        at = self.by_pair[pair]
        while at != NONE:
            self.weights[at] *= self.retention
            if links[at, NEXT] == next_state and links[at, ENDED] == ended:
                found = at
            at = links[at, SAME_PAIR]
        if found == NONE:
            found = self.used[0]
            self.used[0] += 1
            links[found, PAIR] = pair
            links[found, NEXT] = next_state
            links[found, ENDED] = ended
            links[found, SAME_PAIR] = self.by_pair[pair]
            links[found, SAME_NEXT] = self.by_next[next_state]
            self.by_pair[pair] = found
            self.by_next[next_state] = found
        self.totals[pair] = self.retention * self.totals[pair] + 1
        self.weights[found] += 1
        self.rewards[found] += (step.reward - self.rewards[found]) / self.weights[found]

    def add(self, step: Transition) -> None:
        self.update(step)

    def sample(self, state: int, action: int, rng: Generator) -> SampledStep:
        """An action that was never tried stays put, and pays nothing."""
        reward = 0.0
        next_state = state
        ended = False
        pair = self.pair(state, action)
        remaining = rng.random() * self.totals[pair]
        at = self.by_pair[pair]
        while at != NONE and remaining >= 0:
            if self.weights[at] > 0:
                reward = self.rewards[at]
                next_state = self.links[at, NEXT]
                ended = self.links[at, ENDED] == 1
            remaining -= self.weights[at]
            at = self.links[at, SAME_PAIR]
        return SampledStep(reward, next_state, ended, self.offered.at(next_state).actions)

    def backup(self, pair: int, values: Floats, discount: float) -> float:
        """Σ p(s′ | s, a) [r + γ v(s′)], for a pair that was tried."""
        total = 0.0
        at = self.by_pair[pair]
        while at != NONE:
            ahead = 0.0 if self.links[at, ENDED] else discount * values[self.links[at, NEXT]]
            total += self.weights[at] * (self.rewards[at] + ahead)
            at = self.links[at, SAME_PAIR]
        return total / self.totals[pair]
