"""The policy that users call "random"."""

from typing import Any, Self

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from sterling.arrays import Flags
from sterling.policies.base import BasePolicy, Mixture
from sterling.policies.fixed import allowed_by
from sterling.policies.vector_sampler import VectorSampler
from sterling.spaces import Labels, Parts, Space


class UniformPolicy(BasePolicy):
    """Takes each available action with the same probability, or samples a continuous space."""

    def __init__(self, actions: Space, rng: Generator | None = None) -> None:
        self.actions = actions
        self._rng = rng or np.random.default_rng()
        if not isinstance(actions, Labels | Parts):
            self.sampler = VectorSampler(actions, int(self._rng.integers(2**31)))

    @property
    def depends_on_mask(self) -> bool:
        return False

    def drawing_from(self, rng: Generator) -> Self:
        return type(self)(self.actions, rng)

    def decide(self, observation: object, mask: Flags | None, step: int | None = None) -> object:
        if isinstance(self.actions, Parts):
            return self.actions.sample(self._rng, mask)
        if not isinstance(self.actions, Labels):
            return self.sampler.sample()
        return _even(self.actions, mask)

    def __call__(self, observation: object, mask: ArrayLike | None = None) -> Any:
        """An action at random, among those that `mask` allows."""
        if not isinstance(self.actions, Labels | Parts):
            return self.sampler.sample()
        allowed = None if mask is None else allowed_by(mask, self.actions)
        if isinstance(self.actions, Parts):
            return self.actions.sample(self._rng, allowed)
        label = _even(self.actions, allowed).draw(self._rng)
        return self.actions.decode(self.actions.find(label))

    def __repr__(self) -> str:
        return f"Policy: uniform, over {self.actions}"


def describe_choices(actions: Space, *, some_are_barred: bool) -> str | None:
    """For a summary, the actions among which "random" draws. None if that needs no saying."""
    if not isinstance(actions, Labels | Parts) or (
        isinstance(actions, Labels) and len(actions) < 2
    ):
        return None
    if some_are_barred:
        return "only the actions that are available in each state"
    every = f"all {len(actions):,} actions" if isinstance(actions, Labels) else "all the actions"
    return f"{every} in every state, with no action mask"


def _even(actions: Labels, mask: Flags | None) -> Mixture:
    allowed = mask if mask is not None and mask.any() else np.ones(len(actions), bool)
    return Mixture.of(actions, allowed / allowed.sum())
