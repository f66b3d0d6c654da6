"""The generative model that a search samples from (Kearns, Mansour and Ng 2002).

A model has a current state, which `step` moves on, and numbered slots in which states are saved.
Slot `ROOT` holds the state that is searched from. Rewards are always the first player's.
"""

from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.random import Generator

from sterling.arrays import INDEX, Flags, Integers
from sterling.compiled import part
from sterling.compiled.arithmetic import mixed
from sterling.policies.distributions import AvailableActions

CURRENT = 0
ROOT = 1


class SampleModel(Protocol):
    """What it takes to simulate episodes from the root, which is all that TD search needs."""

    def restore(self, slot: int, rng: Generator) -> None:
        """Go back to the state in a slot."""

    def choices(self) -> AvailableActions:
        """The actions that are available in the current state."""

    def seen(self) -> tuple[Any]:
        """The current observation. It is in a tuple, since a part cannot return a bare view."""

    def side(self) -> float:
        """1 where the first player is to move, and -1 where the other is."""

    def can_sample(self, action: int) -> bool:
        """False where a learned model has never seen this action in the current state."""

    def step(self, action: int, rng: Generator) -> tuple[float, bool]:
        """Sample an outcome of the action. Returns the reward, and whether the episode ended."""


class GenerativeModel(SampleModel, Protocol):
    """A model that can also tell states apart, and go through an action's outcomes."""

    def key(self) -> int:
        """A hash of the current state."""

    def save(self, slot: int) -> None:
        """Put the current state in a slot. The next move must come after a `restore`."""

    def branch(
        self, action: int, i: int, samples: int, rng: Generator
    ) -> tuple[int, float, float, bool]:
        """Take outcome i of the action, or draw one of `samples` if they cannot be listed.

        Returns the number of outcomes, this one's probability, its reward, and whether the episode
        ended.
        """


@part
class MaskedRoot(NamedTuple):
    """A generative model whose root offers only those of its actions that are `allowed`."""

    model: GenerativeModel
    allowed: Flags
    at_root: Flags
    """One item: whether the current state is the root."""
    scratch_actions: Integers

    @classmethod
    def of(cls, model: GenerativeModel, action_count: int) -> "MaskedRoot":
        allowed = np.ones(action_count, bool)
        return cls(model, allowed, np.zeros(1, bool), np.zeros(action_count, INDEX))

    def save(self, slot: int) -> None:
        self.model.save(slot)

    def restore(self, slot: int, rng: Generator) -> None:
        self.model.restore(slot, rng)
        self.at_root[0] = slot == ROOT

    def choices(self) -> AvailableActions:
        count = 0
        for action in self.model.choices().actions:
            if self.allowed[action] or not self.at_root[0]:
                self.scratch_actions[count] = action
                count += 1
        return AvailableActions(self.scratch_actions[:count])

    def seen(self) -> tuple[Any]:
        return self.model.seen()

    def key(self) -> int:
        """The root's key depends on the mask, so that no node with other actions stands for it."""
        key = self.model.key()
        if self.at_root[0]:
            for allowed in self.allowed:
                key = mixed(mixed(1, key), 1 if allowed else 2)
        return key

    def side(self) -> float:
        return self.model.side()

    def can_sample(self, action: int) -> bool:
        return self.model.can_sample(action)

    def step(self, action: int, rng: Generator) -> tuple[float, bool]:
        self.at_root[0] = False
        return self.model.step(action, rng)

    def branch(
        self, action: int, i: int, samples: int, rng: Generator
    ) -> tuple[int, float, float, bool]:
        self.at_root[0] = False
        return self.model.branch(action, i, samples, rng)
