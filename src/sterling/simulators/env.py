"""A Gymnasium env as a simulator, stepped through callbacks."""

from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from sterling.arrays import Array
from sterling.compiled import Callback, PythonCall, part
from sterling.errors import SterlingError
from sterling.models.from_gymnasium import env_name, time_limit
from sterling.models.mdp import SIMULATOR_DISCOUNT
from sterling.simulators.live import LiveSource
from sterling.simulators.steps import Steps
from sterling.spaces import space_of

_LONGEST_REPLAY = 100_000


@part
class EnvSimulator(NamedTuple):
    on_reset: Callback
    on_step: Callback

    def reset(self, steps: Steps, row: int, rng: Generator) -> bool:
        return self.on_reset.call(row)

    def step(self, steps: Steps, rng: Generator) -> bool:
        return self.on_step.call(0)


class EnvSource(LiveSource):
    """An env that was made here from `env_id` can be made again, and its episode replayed."""

    def __init__(self, env: Any, env_id: str | None = None) -> None:
        states = space_of(env.observation_space, "observation_space")
        super().__init__(states, space_of(env.action_space, "action_space"), env_name(env))
        self.env, self.env_id = env, env_id
        self.discount, self.time_limit = SIMULATOR_DISCOUNT, time_limit(env)
        self._calls = PythonCall(self._reset), PythonCall(self._step)
        self.simulator = EnvSimulator(*(call.callback for call in self._calls))
        self._seeded = False
        self._began: dict[str, Any] = {}
        """The seed, or the state of the env's generator, with which this episode began."""
        self._taken: list[Any] = []

    def seed(self, rng: Generator) -> None:
        super().seed(rng)
        self._seeded = False

    def _reset(self, _: int) -> None:
        seed = None if self._seeded else int(self.rng.integers(2**31))
        if self.env_id is not None:
            generator = self.env.np_random.bit_generator.state if self._seeded else None
            self._began, self._taken = {"seed": seed, "generator": generator}, []
        self._begin(seed)

    def _begin(self, seed: int | None) -> None:
        result = self.env.reset(seed=seed)
        if not (isinstance(result, tuple) and len(result) == 2 and hasattr(result[1], "get")):
            raise SterlingError(f"{self.name}: reset must return (observation, info).")
        self._seeded = True
        try:
            self.arrive(result[0], result[1].get("action_mask"))
        except SterlingError as error:
            raise SterlingError(f"{self.name}, in reset: {error}") from None

    def _step(self, _: int) -> None:
        action = self.steps.action[0]
        if self._width and not 0 <= action < self._width:
            super().raise_failure()
        result = self.env.step(self.actions.decode(action))
        if self._began and len(self._taken) <= _LONGEST_REPLAY:
            self._taken.append(action)
        try:
            observation, reward, terminated, truncated, info = result
            self.record(reward, observation, terminated, truncated, info.get("action_mask"))
        except SterlingError as error:
            state = self.states.decode(self.steps.state[0])
            place = f"after action {self.actions.decode(action)!r} in state {state!r}"
            raise SterlingError(f"{self.name}, {place}: {error}") from None
        except (AttributeError, TypeError, ValueError) as error:
            raise SterlingError(
                f"{self.name}: step must return (observation, reward, terminated, truncated, info)."
            ) from error

    def raise_failure(self) -> None:
        self._began = {}
        for call in self._calls:
            call.reraise()

    def pack(self) -> tuple[dict[str, Any], dict[str, Array]]:
        header, arrays = super().pack()
        began = self._began if len(self._taken) <= _LONGEST_REPLAY else {}
        header |= {"kind": "env", "id": self.env_id, "began": began}
        return header, arrays | {"taken": np.array(self._taken, np.int64)}

    def resume(self, header: dict[str, Any], arrays: dict[str, Array]) -> bool:
        same = self.env_id is not None and header.get("id") == self.env_id
        replayed = bool(same and header["began"]) and self._replay(header["began"], arrays["taken"])
        super().resume(header, arrays)
        return replayed

    def _replay(self, began: dict[str, Any], actions: Array) -> bool:
        """Run the saved episode again, and say whether it led to the saved state."""
        self.env.reset(seed=0)
        if began["generator"] is not None:
            self.env.np_random.bit_generator.state = began["generator"]
        observation, ended = self.env.reset(seed=began["seed"])[0], False
        for action in actions:
            if ended:
                return False
            observation, _, *flags, _ = self.env.step(self.actions.decode(action))
            ended = any(flags)
        self._seeded, self._began, self._taken = True, began, list(actions)
        return bool(self.states.encode(observation, "observation") == self.steps.state[0])
