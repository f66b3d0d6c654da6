"""Several Gymnasium envs, stepped side by side: a list of them, or a vector env."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.random import Generator

from sterling.arrays import Array, Flags
from sterling.compiled import PythonCall
from sterling.errors import SterlingError
from sterling.models.from_gymnasium import env_name
from sterling.models.mdp import SIMULATOR_DISCOUNT
from sterling.simulators.env import EnvSimulator, EnvSource
from sterling.simulators.live import LiveSource
from sterling.simulators.source import Source
from sterling.spaces import space_of


class _Lanes(Source):
    """Each lane feeds one row."""

    keeps_time_limit = True

    def __init__(self, lanes: Sequence[LiveSource]) -> None:
        super().__init__()
        first, self._lanes = lanes[0], lanes
        self.name, self.states, self.actions = first.name, first.states, first.actions
        self.discount, self.time_limit = SIMULATOR_DISCOUNT, first.time_limit
        self.steps = first.new_steps(len(lanes))
        for row, lane in enumerate(lanes):
            lane.join(self.steps, row, first)
        self._calls = PythonCall(self._reset), PythonCall(self._step)
        self.simulator = EnvSimulator(*(call.callback for call in self._calls))

    def _reset(self, row: int) -> None:
        raise NotImplementedError

    def _step(self, _: int) -> None:
        raise NotImplementedError

    def available(self) -> Flags:
        return self._lanes[0].available()

    def raise_failure(self) -> None:
        for call in self._calls:
            call.reraise()

    def pack(self) -> tuple[dict[str, Any], dict[str, Array]]:
        return self._lanes[0].pack()

    def resume(self, header: dict[str, Any], arrays: dict[str, Array]) -> bool:
        self._lanes[0].resume(header, arrays)
        return False


class SeveralEnvs(_Lanes):
    _lanes: Sequence[EnvSource]

    def another(self, rows: int = 1) -> Source | None:
        return self._lanes[0].another(rows)

    def seed(self, rng: Generator) -> None:
        super().seed(rng)
        for lane in self._lanes:
            lane.seed(rng)
            lane.rng = self.rng

    def _reset(self, row: int) -> None:
        self._lanes[row].reset(0)

    def _step(self, _: int) -> None:
        for lane in self._lanes:
            lane.step(0)

    def pack(self) -> tuple[dict[str, Any], dict[str, Array]]:
        header, arrays = super().pack()
        header["lanes"] = []
        for row, (own, more) in enumerate(lane.pack() for lane in self._lanes):
            header["lanes"].append({"began": own["began"]})
            arrays |= {f"{name}.{row}": more[name] for name in _OWN}
        return header, arrays

    def resume(self, header: dict[str, Any], arrays: dict[str, Array]) -> bool:
        if len(header.get("lanes", ())) != self.rows:
            return super().resume(header, arrays)
        resumed = [
            lane.resume(header | own, arrays | {name: arrays[f"{name}.{row}"] for name in _OWN})
            for row, (lane, own) in enumerate(zip(self._lanes, header["lanes"], strict=True))
        ]
        return all(resumed)


_OWN = ("taken", "allowed")


class VectorSource(_Lanes):
    """A vector env resets itself in one of three ways. No transition crosses a reset in any."""

    def __init__(self, env: Any, make: Callable[[], Any] | None = None) -> None:
        names = "single_observation_space", "single_action_space"
        states, actions = (space_of(getattr(env, name), f"The env's {name}") for name in names)
        super().__init__([LiveSource(states, actions, env_name(env)) for _ in range(env.num_envs)])
        self.env, self._make, self._seeded, self._left = env, make, False, False
        self._mode = getattr(env.metadata.get("autoreset_mode"), "name", "NEXT_STEP")
        self._running = np.ones(self.rows, bool)
        self._starts: dict[int, tuple[Any, Any]] = {}
        """For each env that has been reset: its observation and its mask."""

    def another(self, rows: int = 1) -> Source | None:
        env = self._make() if self._make and rows == self.rows else self.env
        return None if env is self.env else VectorSource(env, self._make)

    def was_disturbed(self) -> bool:
        """Nothing tells whether others have used it since, so each run begins new episodes."""
        self._left = self._make is None
        return self._left

    def _split(self, observations: Any, info: dict[str, Any]) -> list[tuple[Any, Any]]:
        from gymnasium.vector.utils import iterate

        each = iterate(self.env.observation_space, observations)
        return [(observation, _mask(info, row)) for row, observation in enumerate(each)]

    def _reset(self, row: int) -> None:
        if (self.steps.last & self._running).any() or self._left:
            seed = None if self._seeded else int(self.rng.integers(2**30))
            self._starts = dict(enumerate(self._split(*self.env.reset(seed=seed))))
            self._seeded, self._running[:], self.steps.last[:] = True, False, True
            self._left = False
        elif row not in self._starts and self._mode == "DISABLED":
            chosen = {"reset_mask": np.arange(self.rows) == row}
            self._starts[row] = self._split(*self.env.reset(options=chosen))[row]
        self.steps.idle[row] = row not in self._starts
        if row in self._starts:
            self._lanes[row].arrive(*self._starts.pop(row), acting=True)
        self._running[row] = True

    def _step(self, _: int) -> None:
        from gymnasium.vector.utils import concatenate, create_empty_array

        space, actions = self.env.single_action_space, map(self.actions.decode, self.steps.action)
        empty: Any = create_empty_array(space, self.rows)
        taken = concatenate(space, list(actions), empty)
        observations, rewards, terminated, truncated, info = self.env.step(taken)
        for row, arrival in enumerate(self._split(observations, info)):
            lane, idle = self._lanes[row], self.steps.idle[row]
            try:
                ended = idle or lane.record(rewards[row], terminated[row], truncated[row])
                if idle or (ended and self._mode == "SAME_STEP"):
                    self._starts[row] = arrival
                if ended and self._mode == "SAME_STEP":
                    arrival = info["final_obs"][row], _mask(info.get("final_info", {}), row)
                lane.arrive(*arrival, acting=not ended)
            except SterlingError as error:
                raise SterlingError(f"{self.name}, in env {row}: {error}") from None
            self.steps.last[row], self._running[row] = ended, not ended


def _mask(info: dict[str, Any], row: int) -> Any:
    given = "action_mask" in info and ("_action_mask" not in info or info["_action_mask"][row])
    return info["action_mask"][row] if given else None
