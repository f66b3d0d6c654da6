"""The policy that users call "random"."""

from typing import Any, Self

import numpy as np
from numpy.random import Generator

from sterling.arrays import Flags
from sterling.policies.base import BasePolicy, Mixture
from sterling.policies.fixed import allowed_by
from sterling.spaces import Labels, Space


class UniformPolicy(BasePolicy):
    """Takes each available action with the same probability, or samples a continuous space."""

    def __init__(self, actions: Space, rng: Generator | None = None) -> None:
        self.actions = actions
        self._rng = rng or np.random.default_rng()
        if not isinstance(actions, Labels):
            self._sampler = actions.seeded(int(self._rng.integers(2**31)))

    @property
    def depends_on_mask(self) -> bool:
        return False

    def drawing_from(self, rng: Generator) -> Self:
        return type(self)(self.actions, rng)

    def decide(self, observation: Any, mask: Flags | None, step: int | None = None) -> Any:
        if not isinstance(self.actions, Labels):
            return self._sampler.sample()
        allowed = mask if mask is not None and mask.any() else np.ones(len(self.actions), bool)
        return Mixture.of(self.actions, allowed / allowed.sum())

    def __call__(self, observation: Any, mask: Any = None) -> Any:
        """An action at random, among those that `mask` allows."""
        if not isinstance(self.actions, Labels):
            return self._sampler.sample()
        allowed = None if mask is None else allowed_by(mask, self.actions)
        label = self.decide(observation, allowed).draw(self._rng)
        return self.actions.decode(self.actions.find(label))

    def __repr__(self) -> str:
        return f"Policy: uniform, over {self.actions}"
