"""A Gymnasium env as a simulator, stepped through callbacks."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from sterling.arrays import Array
from sterling.compiled import Callback, PythonCall, part
from sterling.errors import SterlingError
from sterling.models.from_gymnasium import env_name, time_limit
from sterling.models.mdp import SIMULATOR_DISCOUNT
from sterling.simulators.live import LiveSource
from sterling.simulators.source import Source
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


class EnvId(NamedTuple):
    """How to make an env."""

    id: str
    options: dict[str, Any]


class EnvSource(LiveSource):
    """An env that was made here from its `origin` can be made again, and its episode replayed."""

    keeps_time_limit = True

    def __init__(
        self, env: Any, origin: EnvId | None = None, make: Callable[[], Any] | None = None
    ) -> None:
        states, actions = (
            space_of(getattr(env, name, None), f"The env's {name}")
            for name in ("observation_space", "action_space")
        )
        super().__init__(states, actions, env_name(env))
        self.env, self.origin, self._make = env, origin, make
        self.strict = True
        """Whether an action that the mask bars is an error."""
        self.discount, self.time_limit = SIMULATOR_DISCOUNT, time_limit(env)
        self._calls = PythonCall(self.reset), PythonCall(self.step)
        self.simulator = EnvSimulator(*(call.callback for call in self._calls))
        self._seeded, self._left_as = False, None
        self._began: dict[str, Any] = {}
        """The seed, or the state of the env's generator, with which this episode began."""
        self._taken: list[Any] = []

    def another(self, rows: int = 1) -> Source | None:
        from sterling.simulators.vector_env import SeveralEnvs

        if self._make is None:
            return None
        lanes = [EnvSource(self._make(), self.origin, self._make) for _ in range(rows)]
        if len({id(lane.env.unwrapped) for lane in [self, *lanes]}) <= rows:
            return None
        return lanes[0] if rows == 1 else SeveralEnvs(lanes)

    def _fingerprint(self) -> Any:
        generator = self.env.np_random
        steps = self.env.has_wrapper_attr("_elapsed_steps") and self.env.get_wrapper_attr(
            "_elapsed_steps"
        )
        return generator, repr(generator.bit_generator.state), steps

    def leave(self) -> None:
        self._left_as = self._fingerprint()

    def was_disturbed(self) -> bool:
        """An env object may be stepped or seeded by others between two runs. It is seeded anew."""
        disturbed = self._left_as is not None and self._left_as != self._fingerprint()
        self._seeded &= not disturbed
        return disturbed

    def seed(self, rng: Generator) -> None:
        super().seed(rng)
        self._seeded = False

    def reset(self, _: int) -> None:
        seed = None if self._seeded else int(self.rng.integers(2**31))
        if self.origin is not None:
            generator = self.env.np_random.bit_generator.state if self._seeded else None
            self._began, self._taken = {"seed": seed, "generator": generator}, []
        self._begin(seed)

    def _begin(self, seed: int | None) -> None:
        result = self.env.reset(seed=seed)
        if not (isinstance(result, tuple) and len(result) == 2 and hasattr(result[1], "get")):
            raise SterlingError(f"{self.name}: reset must return (observation, info).")
        self._seeded = True
        try:
            self.arrive(result[0], result[1].get("action_mask"), acting=True)
        except SterlingError as error:
            raise SterlingError(f"{self.name}, in reset: {error}") from None

    def step(self, _: int) -> None:
        action = self.steps.action[0]
        if self.strict:
            self.check_action()
        result = self.env.step(self.actions.decode(action))
        if self._began and len(self._taken) <= _LONGEST_REPLAY:
            self._taken.append(action.copy() if action.ndim else action)
        try:
            observation, reward, terminated, truncated, info = result
            ended = self.record(reward, terminated, truncated)
            self.arrive(observation, info.get("action_mask"), not ended)
            self.steps.last[0] = ended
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
        header |= {"kind": "env", "origin": self.origin, "began": began}
        return header, arrays | {"taken": np.array(self._taken, self.steps.action.dtype)}

    def resume(self, header: dict[str, Any], arrays: dict[str, Array]) -> bool:
        same = self.origin is not None and header.get("origin") == list(self.origin)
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
        return np.array_equal(self.states.encode(observation, "observation"), self.steps.state[0])
