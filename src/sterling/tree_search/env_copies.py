"""A Gymnasium env as a world, by copying it. Such a search runs as plain Python."""

import copy
import random
from typing import Any

import numpy as np
from numpy.random import Generator

from sterling import checks
from sterling.arrays import Array, Integers
from sterling.compiled.arithmetic import mixed
from sterling.errors import SterlingError
from sterling.policies.distributions import Listed
from sterling.policies.fixed import allowed_by
from sterling.simulators.env import EnvSource
from sterling.spaces import Labels
from sterling.tree_search.worlds import ROOT


class EnvWorld:
    """A state is known by the observations since the root, because the env may hide some of it."""

    def __init__(self, source: EnvSource, menu: Array | None) -> None:
        self._source, self._slots = source, dict[int, tuple[Any, ...]]()
        actions: Any = source.actions
        self._menu = Labels(
            list(map(actions.decode, range(len(actions)) if menu is None else menu))
        )
        self._everything = np.arange(len(self._menu))
        self._check(source.env)

    def _check(self, env: Any) -> None:
        from gymnasium.utils import EzPickle

        if isinstance(env.unwrapped, EzPickle):
            raise self._uncopyable(
                "a copy of it starts afresh, as those of Box2D, MuJoCo and Atari do"
            )
        if env.has_wrapper_attr("_has_reset") and not env.get_wrapper_attr("_has_reset"):
            raise SterlingError(f"{self._source.name} has no state to search from. Reset it first.")

    def _uncopyable(self, cause: object) -> SterlingError:
        return SterlingError(
            f"Search needs copies of {self._source.name}, and it cannot be copied: {cause}. Write "
            "it as a Simulator, or fit a model to it."
        )

    def _copy(self, env: Any, rng: Generator) -> Any:
        """A copy that knew the env's own random numbers could see the future."""
        core = env.unwrapped
        shared = [
            getattr(core, name, None) for name in ("P", "spec", "observation_space", "action_space")
        ]
        memo = {id(item): item for item in shared if item is not None} | {id(core.np_random): rng}
        try:
            twin = copy.deepcopy(env, memo)
        except Exception as error:
            raise self._uncopyable(error) from error
        for item in memo.values():
            if isinstance(item, random.Random | np.random.RandomState):
                item.seed(int(rng.integers(2**32)))
            elif isinstance(item, Generator) and item is not rng:
                item.bit_generator.state = type(item.bit_generator)(rng.integers(2**62)).state
        return twin

    def place(self, state: Any, actions: Integers) -> None:
        self._check(self._source.env)
        self._slots[ROOT] = self._source.env, state, np.array(actions), 0

    def keep(self, slot: int) -> None:
        """The cursor must then be put `back` before it moves."""
        self._slots[slot] = self._env, self._state, self._actions, self._key

    def back(self, slot: int, rng: Generator) -> None:
        env, self._state, self._actions, self._key = self._slots[slot]
        self._env = self._copy(env, rng)

    def choices(self) -> Listed:
        return Listed(self._actions)

    def seen(self) -> tuple[Any]:
        if self._state is None:
            raise SterlingError("This search needs the env's latest observation, as state=.")
        return (self._state,)

    def key(self) -> int:
        return self._key

    def side(self) -> float:
        return 1.0

    def knows(self, action: int) -> bool:
        return True

    def step(self, action: int, rng: Generator) -> tuple[float, bool]:
        observation, reward, terminated, truncated, info = self._env.step(self._menu[action])
        self._state = self._source.states.encode(observation, "observation")
        seen = int.from_bytes(np.asarray(self._state).tobytes()) % (2**61 - 1)
        self._key, mask = mixed(mixed(self._key + 1, int(action)), seen), info.get("action_mask")
        self._actions = (
            self._everything if mask is None else np.flatnonzero(allowed_by(mask, self._menu))
        )
        return checks.number("The env's reward", float(reward)), bool(
            terminated or truncated or not len(self._actions)
        )

    def branch(
        self, action: int, i: int, samples: int, rng: Generator
    ) -> tuple[int, float, float, bool]:
        return samples, 1 / samples, *self.step(action, rng)
