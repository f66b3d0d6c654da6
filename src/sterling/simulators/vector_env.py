"""A Gymnasium vector env as a simulator."""

from collections.abc import Callable
from typing import Any

import numpy as np

from sterling.errors import SterlingError
from sterling.models.from_gymnasium import env_name
from sterling.simulators.env import EnvBatch, declared_space
from sterling.simulators.live import LiveSource
from sterling.simulators.source import Source
from sterling.spaces import Parts

_Arrival = tuple[object, object]
"""One env's observation and its mask."""


class VectorSource(EnvBatch):
    """A vector env has one of three autoreset modes. No transition crosses a reset in any."""

    def __init__(self, env: Any, make: Callable[[], object] | None = None) -> None:
        states = declared_space(env, "single_observation_space")
        actions = declared_space(env, "single_action_space")
        super().__init__([LiveSource(states, actions, env_name(env)) for _ in range(env.num_envs)])
        self.env = env
        self._make = make
        self._mode = getattr(env.metadata.get("autoreset_mode"), "name", "NEXT_STEP")
        self._seeded = False
        self._must_reset_all = False
        self._running = np.ones(self.rows, bool)
        """Whether each env is in the middle of an episode, as far as it knows."""
        self._starts: dict[int, _Arrival] = {}
        """The first observation of each env that has been reset, until the loop asks for it."""

    def another(self, rows: int = 1) -> Source | None:
        if self._make is None or rows != self.rows:
            return None
        env = self._make()
        if env is self.env:
            return None
        source = VectorSource(env, self._make)
        if isinstance(self.actions, Parts):
            source.split_actions()
        return source

    def was_disturbed(self) -> bool:
        """Nothing tells whether others have used an env object, so each run begins new episodes."""
        self._must_reset_all = self._make is None
        return self._must_reset_all

    def _split(self, observations: object, info: dict[str, Any]) -> list[_Arrival]:
        from gymnasium.vector.utils import iterate

        each = iterate(self.env.observation_space, observations)
        return [(observation, _mask(info, row)) for row, observation in enumerate(each)]

    def _reset(self, row: int) -> None:
        cut_short = (self.steps.last & self._running).any()
        if cut_short or self._must_reset_all:
            self._reset_all()
        elif row not in self._starts and self._mode == "DISABLED":
            options = {"reset_mask": np.arange(self.rows) == row}
            self._starts[row] = self._split(*self.env.reset(options=options))[row]
        # In the mode NEXT_STEP, an env spends its next step on the reset.
        self.steps.idle[row] = row not in self._starts
        if row in self._starts:
            self._members[row].arrive(*self._starts.pop(row), acting=True)
        self._running[row] = True

    def _reset_all(self) -> None:
        seed = None if self._seeded else int(self.rng.integers(2**30))
        self._starts = dict(enumerate(self._split(*self.env.reset(seed=seed))))
        self._seeded = True
        self._must_reset_all = False
        self._running[:] = False
        self.steps.last[:] = True

    def _step(self, _: int) -> None:
        from gymnasium.vector.utils import concatenate, create_empty_array

        space = self.env.single_action_space
        actions = list(map(self.actions.decode, self.steps.action))
        batch: Any = create_empty_array(space, self.rows)
        result = self.env.step(concatenate(space, actions, batch))
        observations, rewards, terminated, truncated, info = result
        for row, arrival in enumerate(self._split(observations, info)):
            member = self._members[row]
            idle = self.steps.idle[row]
            try:
                ended = idle or member.record(rewards[row], terminated[row], truncated[row])
                if ended and self._mode == "SAME_STEP":
                    self._starts[row] = arrival
                    arrival = info["final_obs"][row], _mask(info.get("final_info", {}), row)
                elif idle:
                    self._starts[row] = arrival
                member.arrive(*arrival, acting=not ended)
            except SterlingError as error:
                raise SterlingError(f"{self.name}, in env {row}: {error}") from None
            self.steps.last[row] = ended
            self._running[row] = not ended


def _mask(info: dict[str, Any], row: int) -> object:
    """One env's action mask, or None. Gymnasium's "_action_mask" says which envs gave one."""
    given = "action_mask" in info and ("_action_mask" not in info or info["_action_mask"][row])
    return info["action_mask"][row] if given else None
