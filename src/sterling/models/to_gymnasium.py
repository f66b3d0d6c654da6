"""A finite model as a Gymnasium env."""

from typing import Any

import gymnasium
import numpy as np

from sterling import checks
from sterling.errors import SterlingError
from sterling.models.sampling import Sampler
from sterling.spaces import Labels


def _first(labels: Labels) -> int:
    """The number of the first label: itself where labels are consecutive integers, else 0."""
    first = labels[0]
    return first if type(first) is int and labels == range(first, first + len(labels)) else 0


class ModelEnv(gymnasium.Env[Any, Any]):
    """Observations and actions number `states` and `actions` in order."""

    def __init__(self, sampler: Sampler, states: Labels, actions: Labels) -> None:
        self.sampler, self.states, self.actions = sampler, states, actions
        self._first_state, self._first_action = _first(states), _first(actions)
        self.observation_space = gymnasium.spaces.Discrete(len(states), start=self._first_state)
        self.action_space = gymnasium.spaces.Discrete(len(actions), start=self._first_action)
        self._state: int | None = None

    def _info(self, state: int) -> dict[str, Any]:
        mask = np.zeros(len(self.actions), np.int8)
        mask[self.sampler.action[self.sampler.pairs[state] : self.sampler.pairs[state + 1]]] = 1
        return {"action_mask": mask}

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[int, dict[str, Any]]:
        super().reset(seed=seed)
        self._state = int(self.sampler.start(self.np_random))
        return self._first_state + self._state, self._info(self._state)

    def step(self, action: Any) -> tuple[int, float, bool, bool, dict[str, Any]]:
        if self._state is None:
            raise gymnasium.error.ResetNeeded("Call reset before step.")
        if not self.action_space.contains(action):
            raise SterlingError(f"The action {action!r} is not in {self.action_space}.")
        first, stop = self.sampler.pairs[self._state : self._state + 2]
        if first == stop:
            return self._first_state + self._state, 0.0, True, False, self._info(self._state)
        pair = self.sampler.pair(self._state, int(action) - self._first_action)
        # Gymnasium's tools take any action in the space, so one that is not available cannot
        # raise. Staying put for free would be an option that the model does not offer.
        outcome = self.sampler.outcome(int(first) if pair < 0 else pair, self.np_random)
        self._state = int(self.sampler.next_state[outcome])
        reward, ends = float(self.sampler.reward[outcome]), bool(self.sampler.ends(outcome))
        info = self._info(self._state) | {"action_replaced": bool(pair < 0)}
        return self._first_state + self._state, reward, ends, False, info


def env_of(sampler: Sampler, states: Labels, actions: Labels, limit: int | None) -> Any:
    spec = gymnasium.envs.registration.EnvSpec(
        "SterlingModel-v0",
        lambda **_: ModelEnv(sampler, states, actions),
        max_episode_steps=None if limit is None else checks.count("max_episode_steps", limit),
        order_enforce=False,
        disable_env_checker=True,
    )
    return gymnasium.make(spec)
