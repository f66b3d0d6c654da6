"""A Gymnasium env as a generative model, by copying it. Such a search runs as plain Python."""

import copy
import random
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np
from numpy.random import Generator

from sterling import checks
from sterling.arrays import Array, Floats, Integers
from sterling.compiled.arithmetic import mixed
from sterling.errors import SterlingError
from sterling.policies.distributions import AvailableActions
from sterling.policies.fixed import allowed_in
from sterling.simulators.env import EnvSource
from sterling.simulators.masks import env_mask, mask_method
from sterling.spaces import Labels
from sterling.spaces.masks import MASK_KEY
from sterling.tree_search.generative import ROOT

if TYPE_CHECKING:
    import gymnasium

_Env: TypeAlias = "gymnasium.Env[Any, Any]"

_SHARED_ATTRIBUTES = ("P", "spec", "observation_space", "action_space")
"""A step never changes these, and they are slow to copy."""

_HASH_MODULUS = 2**61 - 1
"""A Mersenne prime, which folds an observation's bytes into 64 bits."""


def _is_for_drawing(item: object) -> bool:
    """An env that has been drawn holds pygame's objects, which cannot be copied."""
    first = item[0] if isinstance(item, list) and item else item
    return type(first).__module__.partition(".")[0] == "pygame"


class _Snapshot(NamedTuple):
    env: _Env
    observation: int | Floats | None
    actions: Integers
    key: int


class GenerativeEnv:
    """A state is known by the observations since the root, because the env may hide some of it."""

    def __init__(self, source: EnvSource, candidates: Array | None) -> None:
        self._source = source
        self._slots: dict[int, _Snapshot] = {}
        if candidates is None:
            assert isinstance(source.actions, Labels)
            candidates = np.arange(len(source.actions))
        self._env_actions = Labels([source.actions.decode(action) for action in candidates])
        self._all_actions = np.arange(len(candidates))
        self._check_env()

    def _check_env(self) -> None:
        from gymnasium.utils import EzPickle

        env = self._source.env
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

    def _copy(self, env: _Env, rng: Generator) -> _Env:
        """A copy with other random numbers. With the env's own, it could see the future."""
        core = env.unwrapped
        shared = [getattr(core, name, None) for name in _SHARED_ATTRIBUTES]
        shared += filter(_is_for_drawing, vars(core).values())
        memo = {id(item): item for item in shared if item is not None}
        memo[id(core.np_random)] = rng
        try:
            copied = copy.deepcopy(env, memo)
        except Exception as error:
            raise self._uncopyable(error) from error
        # The memo now holds everything that was copied, and so any other generators.
        for item in memo.values():
            if isinstance(item, random.Random | np.random.RandomState):
                item.seed(int(rng.integers(2**32)))
            elif isinstance(item, Generator) and item is not rng:
                item.bit_generator.state = type(item.bit_generator)(rng.integers(2**62)).state
        return copied

    def set_root(self, observation: int | Floats | None, actions: Integers) -> None:
        """Search from wherever the env now is."""
        self._check_env()
        self._slots[ROOT] = _Snapshot(self._source.env, observation, np.array(actions), 0)

    def available(self, env: _Env, observation: object, mask: object) -> Integers:
        """The actions that `mask`, the env's own method and its latest observation all allow."""
        actions = self._source.actions
        if not isinstance(actions, Labels):
            actions, observation = self._env_actions, None
        elif method := mask_method(env):
            mask = env_mask(actions, mask, method())
        allowed = allowed_in(observation, mask, actions)
        return self._all_actions if allowed is None else np.flatnonzero(allowed)

    def save(self, slot: int) -> None:
        self._slots[slot] = _Snapshot(self._env, self._observation, self._actions, self._key)

    def restore(self, slot: int, rng: Generator) -> None:
        saved = self._slots[slot]
        self._env: _Env = self._copy(saved.env, rng)
        self._observation: int | Floats | None = saved.observation
        self._actions: Integers = saved.actions
        self._key: int = saved.key

    def choices(self) -> AvailableActions:
        return AvailableActions(self._actions)

    def seen(self) -> tuple[int | Floats]:
        if self._observation is None:
            raise SterlingError("This search needs the env's latest observation, as state=.")
        return (self._observation,)

    def key(self) -> int:
        return self._key

    def side(self) -> float:
        return 1.0

    def can_sample(self, action: int) -> bool:
        return True

    def step(self, action: int, rng: Generator) -> tuple[float, bool]:
        observation, reward, terminated, truncated, info = self._env.step(self._env_actions[action])
        self._observation = self._source.states.encode(observation, "observation")
        bits = int.from_bytes(np.asarray(self._observation).tobytes()) % _HASH_MODULUS
        self._key = mixed(mixed(self._key + 1, int(action)), bits)
        self._actions = self._all_actions
        if not (terminated or truncated):
            self._actions = self.available(self._env, observation, info.get(MASK_KEY))
        ended = bool(terminated or truncated or not len(self._actions))
        return checks.number("The env's reward", float(reward)), ended

    def branch(
        self, action: int, i: int, samples: int, rng: Generator
    ) -> tuple[int, float, float, bool]:
        reward, ended = self.step(action, rng)
        return samples, 1 / samples, reward, ended
