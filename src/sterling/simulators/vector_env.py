"""A Gymnasium vector env as a simulator."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from sterling.errors import SterlingError
from sterling.models.from_gymnasium import env_name, layers_of
from sterling.policies.fixed import mask_size
from sterling.simulators.env import EnvBatch, declared_space
from sterling.simulators.env_factory import EnvFactory
from sterling.simulators.live import LiveSource
from sterling.simulators.masks import MASK_METHOD, env_mask
from sterling.simulators.source import Source
from sterling.spaces import Parts
from sterling.spaces.masks import MASK_KEY

_Infos: TypeAlias = Mapping[str, Any] | Sequence[Mapping[str, Any]]
"""A vector env's dict of arrays or, under `DictInfoToList`, a dict for each env."""


class _Arrival(NamedTuple):
    """One env's observation, and its masks."""

    observation: object
    from_info: object
    from_method: object


class VectorSource(EnvBatch):
    """A vector env has one of three autoreset modes. No transition crosses a reset in any."""

    def __init__(self, env: Any, factory: EnvFactory | None = None) -> None:
        states = declared_space(env, "single_observation_space")
        actions = declared_space(env, "single_action_space")
        super().__init__([LiveSource(states, actions, env_name(env)) for _ in range(env.num_envs)])
        self.env = env
        self.factory = factory
        self._mode = _autoreset_mode(env)
        self._mask_method = _mask_method(env) if mask_size(actions) else None
        self._seeded = False
        self._must_reset_all = False
        self._running = np.ones(self.rows, bool)
        """Whether each env is in the middle of an episode, as far as it knows."""
        self._starts: dict[int, _Arrival] = {}
        """The first observation of each env that has been reset, until the loop asks for it."""

    def another(self, rows: int = 1) -> Source | None:
        if self.factory is None or rows != self.rows:
            return None
        env = self.factory.make()
        if env is self.env:
            return None
        source = VectorSource(env, self.factory)
        if isinstance(self.actions, Parts):
            source.split_actions()
        return source

    def was_disturbed(self) -> bool:
        """Nothing tells whether others have used an env object, so each run begins new episodes."""
        self._must_reset_all = self.factory is None
        return self._must_reset_all

    def _split(self, observations: object, infos: _Infos) -> list[_Arrival]:
        from gymnasium.vector.utils import iterate

        each = iterate(self.env.observation_space, observations)
        from_method = [None] * self.rows if self._mask_method is None else self._mask_method()
        return [
            _Arrival(observation, _entry(infos, MASK_KEY, row), from_method[row])
            for row, observation in enumerate(each)
        ]

    def _arrive(self, row: int, arrival: _Arrival, acting: bool) -> None:
        mask = env_mask(self.actions, arrival.from_info, arrival.from_method)
        self._members[row].arrive(arrival.observation, mask, acting)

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
            self._arrive(row, self._starts.pop(row), acting=True)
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
        observations, rewards, terminated, truncated, infos = result
        for row, arrival in enumerate(self._split(observations, infos)):
            member = self._members[row]
            idle = self.steps.idle[row]
            try:
                ended = idle or member.record(rewards[row], terminated[row], truncated[row])
                if ended and self._mode == "SAME_STEP":
                    self._starts[row] = arrival
                    final_mask = (_entry(infos, "final_info", row) or {}).get(MASK_KEY)
                    arrival = _Arrival(_entry(infos, "final_obs", row), final_mask, None)
                elif idle:
                    self._starts[row] = arrival
                self._arrive(row, arrival, acting=not ended)
            except SterlingError as error:
                raise SterlingError(f"{self.name}, in env {row}: {error}") from None
            self.steps.last[row] = ended
            self._running[row] = not ended


def _entry(infos: _Infos, key: str, row: int) -> Any:
    """One env's `info[key]`, or None. Gymnasium's `infos["_" + key]` says which envs gave one."""
    if not isinstance(infos, Mapping):
        return infos[row].get(key)
    if key not in infos or (f"_{key}" in infos and not infos[f"_{key}"][row]):
        return None
    value = infos[key]
    if not isinstance(value, Mapping):
        return value[row]
    return {inner: _entry(value, inner, row) for inner in value}


def _autoreset_mode(env: Any) -> str:
    """Gymnasium writes the mode to its envs' class as well, where the latest vector env wins."""
    from gymnasium.vector import AutoresetMode

    declared = env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP)
    mode = vars(env.unwrapped).get("autoreset_mode", declared)
    try:
        return AutoresetMode(mode).name
    except ValueError:
        raise SterlingError(
            f"{env_name(env)} has the autoreset_mode {mode!r}. It must be a "
            "gymnasium.vector.AutoresetMode."
        ) from None


def _mask_method(env: Any) -> Callable[[], Sequence[object]] | None:
    """What gives a mask for each env: the vector env's own method, or else each env's."""
    from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv

    for layer in layers_of(env):
        if method := getattr(layer, MASK_METHOD, None):
            return method
    core = env.unwrapped
    if not isinstance(core, SyncVectorEnv | AsyncVectorEnv):
        return None
    # Calling a method that an env lacks would end its process.
    has_method = core.call("has_wrapper_attr", MASK_METHOD)
    if any(has_method) and not all(has_method):
        raise SterlingError(
            f"In {env_name(env)}, env {has_method.index(False)} has no {MASK_METHOD}(), and others "
            "do. Give it one, which may return None."
        )
    return partial(core.call, MASK_METHOD) if any(has_method) else None
