"""A finite model as a Gymnasium env."""

from typing import Any

import gymnasium
import numpy as np

from sterling import checks
from sterling.errors import SterlingError
from sterling.models.sampling import Sampler
from sterling.spaces import Labels


class ModelEnv(gymnasium.Env[Any, Any]):
    """An env whose observations and actions number `states` and `actions` in order."""

    def __init__(self, sampler: Sampler, states: Labels, actions: Labels) -> None:
        self.sampler = sampler
        self.states = states
        self.actions = actions
        self._first_state = _first_number(states)
        self._first_action = _first_number(actions)
        self.observation_space = gymnasium.spaces.Discrete(len(states), start=self._first_state)
        self.action_space = gymnasium.spaces.Discrete(len(actions), start=self._first_action)
        self._state: int | None = None

    def reset(
        self, *, seed: int | None = None, options: object = None
    ) -> tuple[int, dict[str, object]]:
        super().reset(seed=seed)
        self._state = int(self.sampler.start(self.np_random))
        return self._first_state + self._state, self._info(self._state)

    def step(self, action: int) -> tuple[int, float, bool, bool, dict[str, object]]:
        if self._state is None:
            raise gymnasium.error.ResetNeeded("Call reset before step.")
        if not self.action_space.contains(action):
            raise SterlingError(f"The action {action!r} is not in {self.action_space}.")
        first_pair, stop = self.sampler.pairs[self._state : self._state + 2]
        if first_pair == stop:
            return self._first_state + self._state, 0.0, True, False, self._info(self._state)

        pair = self.sampler.pair(self._state, int(action) - self._first_action)
        is_replaced = bool(pair < 0)
        if is_replaced:
            # Gymnasium's tools take any action in the space, so one that is not available cannot
            # raise. Staying put for free would be an option that the model does not offer.
            pair = int(first_pair)
        next_state, reward, terminated = self.sampler.step(pair, self.np_random)
        self._state = int(next_state)
        info = self._info(self._state)
        info["action_replaced"] = is_replaced
        return self._first_state + self._state, float(reward), bool(terminated), False, info

    def _info(self, state: int) -> dict[str, object]:
        mask = np.zeros(len(self.actions), np.int8)
        mask[self.sampler.action[self.sampler.pairs[state] : self.sampler.pairs[state + 1]]] = 1
        return {"action_mask": mask}


def _first_number(labels: Labels) -> int:
    """The number of the first label: itself if the labels are consecutive integers, else 0."""
    first = labels[0]
    if type(first) is int and labels == range(first, first + len(labels)):
        return first
    return 0


def env_of(
    sampler: Sampler, states: Labels, actions: Labels, max_episode_steps: int | None
) -> gymnasium.Env[int, int]:
    """A `ModelEnv` that has a spec, and a time limit if one is given."""
    if max_episode_steps is not None:
        max_episode_steps = checks.count("max_episode_steps", max_episode_steps)
    spec = gymnasium.envs.registration.EnvSpec(
        "SterlingModel-v0",
        lambda **_: ModelEnv(sampler, states, actions),
        max_episode_steps=max_episode_steps,
        order_enforce=False,
        disable_env_checker=True,
    )
    return gymnasium.make(spec)
