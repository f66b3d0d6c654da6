"""Gymnasium envs as a simulator, alone or side by side. They are stepped through callbacks."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from sterling.arrays import Array, Flags
from sterling.compiled import Callback, PythonCall, part
from sterling.errors import SterlingError
from sterling.models.from_gymnasium import env_name, time_limit
from sterling.models.mdp import SIMULATOR_DISCOUNT
from sterling.policies.fixed import mask_size
from sterling.simulators.env_factory import EnvFactory
from sterling.simulators.live import LiveSource
from sterling.simulators.masks import env_mask, mask_method
from sterling.simulators.source import Source
from sterling.simulators.steps import Steps
from sterling.spaces import Parts, Space, space_of
from sterling.spaces.masks import MASK_KEY
from sterling.spaces.parts import action_space_of

_LONGEST_REPLAY = 100_000
"""Ours. A checkpoint keeps the actions of the episode under way, unless it is longer than this."""

_ARRAYS_OF_EACH_ENV = ("taken", "allowed")


@part
class EnvStepper(NamedTuple):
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


def declared_space(env: object, name: str) -> Space:
    """One of an env's spaces, which its author may have forgotten to set."""
    convert = action_space_of if name.endswith("action_space") else space_of
    return convert(getattr(env, name, None), f"The env's {name}")


class EnvSource(LiveSource):
    """An env that was made here from its `origin` can be made again, and its episode replayed."""

    keeps_time_limit = True

    def __init__(
        self, env: Any, origin: EnvId | None = None, factory: EnvFactory | None = None
    ) -> None:
        states = declared_space(env, "observation_space")
        actions = declared_space(env, "action_space")
        super().__init__(states, actions, env_name(env))
        self.env = env
        self.origin = origin
        self.factory = factory
        self._mask_method = mask_method(env) if mask_size(actions) else None
        self.strict = True
        """Whether an action that the mask bars is an error."""
        self.refusal_to_go_on: str | None = None
        """If there is one, a step that does not end its episode is an error with this message."""
        self.discount = SIMULATOR_DISCOUNT
        self.time_limit = time_limit(env)
        self._calls = PythonCall(self.reset), PythonCall(self.step)
        self.simulator = EnvStepper(*(call.callback for call in self._calls))
        self._seeded = False
        self._left_as: tuple[object, ...] | None = None
        """The env's fingerprint when the last run stopped."""
        self._began: dict[str, Any] = {}
        """The seed, or the state of the env's generator, with which this episode began."""
        self._taken: list[Array] = []
        """The actions of this episode."""

    def another(self, rows: int = 1) -> Source | None:
        if self.factory is None:
            return None
        sources = [EnvSource(self.factory.make(), self.origin, self.factory) for _ in range(rows)]
        distinct_envs = {id(source.env.unwrapped) for source in [self, *sources]}
        if len(distinct_envs) <= rows:
            return None
        if isinstance(self.actions, Parts):
            for source in sources:
                source.split_actions()
        return sources[0] if rows == 1 else EnvList(sources)

    def _fingerprint(self) -> tuple[object, ...]:
        """What changes when anyone steps or seeds the env."""
        generator = self.env.np_random
        steps = None
        if self.env.has_wrapper_attr("_elapsed_steps"):
            steps = self.env.get_wrapper_attr("_elapsed_steps")
        return generator, repr(generator.bit_generator.state), steps

    def leave(self) -> None:
        self._left_as = self._fingerprint()

    def was_disturbed(self) -> bool:
        """An env object may be stepped or seeded by others between two runs. It is seeded anew."""
        disturbed = self._left_as is not None and self._left_as != self._fingerprint()
        if disturbed:
            self._seeded = False
        return disturbed

    def seed(self, rng: Generator) -> None:
        super().seed(rng)
        self._seeded = False

    def reset(self, _: int) -> None:
        seed = None if self._seeded else int(self.rng.integers(2**31))
        if self.origin is not None:
            generator = self.env.np_random.bit_generator.state if self._seeded else None
            self._began = {"seed": seed, "generator": generator}
            self._taken = []
        result = self.env.reset(seed=seed)
        if not (isinstance(result, tuple) and len(result) == 2 and hasattr(result[1], "get")):
            raise SterlingError(f"{self.name}: reset must return (observation, info).")
        self._seeded = True
        try:
            self.arrive(result[0], self._mask(result[1].get(MASK_KEY)), acting=True)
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
            mask = info.get(MASK_KEY)
        except (AttributeError, TypeError, ValueError) as error:
            raise SterlingError(
                f"{self.name}: step must return (observation, reward, terminated, truncated, info)."
            ) from error
        try:
            ended = self.record(reward, terminated, truncated)
            if self.refusal_to_go_on and not ended:
                raise SterlingError(self.refusal_to_go_on)
            # An env's method need not work once its episode is over.
            self.arrive(observation, mask if terminated else self._mask(mask), not ended)
            self.steps.last[0] = ended
        except SterlingError as error:
            state = self.states.decode(self.steps.state[0])
            place = f"after action {self.actions.decode(action)!r} in state {state!r}"
            raise SterlingError(f"{self.name}, {place}: {error}") from None

    def _mask(self, from_info: object) -> object:
        if self._mask_method is None:
            return from_info
        return env_mask(self.actions, from_info, self._mask_method())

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
        replayed = False
        if same and header["began"]:
            replayed = self._replay(header["began"], arrays["taken"])
        super().resume(header, arrays)
        return replayed

    def _replay(self, began: dict[str, Any], actions: Array) -> bool:
        """Run the saved episode again, and say whether it led to the saved state."""
        self.env.reset(seed=0)
        if began["generator"] is not None:
            self.env.np_random.bit_generator.state = began["generator"]
        observation, _ = self.env.reset(seed=began["seed"])
        ended = False
        for action in actions:
            if ended:
                return False
            observation, _, terminated, truncated, _ = self.env.step(self.actions.decode(action))
            ended = terminated or truncated
        self._seeded = True
        self._began = began
        self._taken = list(actions)
        return np.array_equal(self.states.encode(observation, "observation"), self.steps.state[0])


class EnvBatch(Source):
    """Several envs that step side by side. Each member feeds one row of `steps`."""

    keeps_time_limit = True

    def __init__(self, members: Sequence[LiveSource]) -> None:
        super().__init__()
        self._members = members
        first = members[0]
        self.name = first.name
        self.factory = first.factory
        self.states = first.states
        self.discount = SIMULATOR_DISCOUNT
        self.time_limit = first.time_limit
        self._join_members()
        self._calls = PythonCall(self._reset), PythonCall(self._step)
        self.simulator = EnvStepper(*(call.callback for call in self._calls))

    def _join_members(self) -> None:
        first = self._members[0]
        self.actions = first.actions
        self.steps = first.new_steps(len(self._members))
        for row, member in enumerate(self._members):
            member.join(self.steps, row, first)

    def split_actions(self) -> None:
        for member in self._members:
            member.split_actions()
        if self._members[0].actions is not self.actions:
            self._join_members()

    def _reset(self, row: int) -> None:
        raise NotImplementedError

    def _step(self, _: int) -> None:
        raise NotImplementedError

    def available(self) -> Flags:
        return self._members[0].available()

    def raise_failure(self) -> None:
        for call in self._calls:
            call.reraise()

    def pack(self) -> tuple[dict[str, Any], dict[str, Array]]:
        return self._members[0].pack()

    def resume(self, header: dict[str, Any], arrays: dict[str, Array]) -> bool:
        self._members[0].resume(header, arrays)
        return False


class EnvList(EnvBatch):
    """Separate envs, which are stepped one after another."""

    _members: Sequence[EnvSource]

    def another(self, rows: int = 1) -> Source | None:
        return self._members[0].another(rows)

    def seed(self, rng: Generator) -> None:
        super().seed(rng)
        for member in self._members:
            member.seed(rng)
            member.rng = self.rng

    def _reset(self, row: int) -> None:
        self._members[row].reset(0)

    def _step(self, _: int) -> None:
        for member in self._members:
            member.step(0)

    def pack(self) -> tuple[dict[str, Any], dict[str, Array]]:
        header, arrays = super().pack()
        header["lanes"] = []
        for row, member in enumerate(self._members):
            own_header, own_arrays = member.pack()
            header["lanes"].append({"began": own_header["began"]})
            arrays |= {f"{name}.{row}": own_arrays[name] for name in _ARRAYS_OF_EACH_ENV}
        return header, arrays

    def resume(self, header: dict[str, Any], arrays: dict[str, Array]) -> bool:
        if len(header.get("lanes", ())) != self.rows:
            return super().resume(header, arrays)
        resumed = []
        for row, member in enumerate(self._members):
            own_arrays = {name: arrays[f"{name}.{row}"] for name in _ARRAYS_OF_EACH_ENV}
            resumed.append(member.resume(header | header["lanes"][row], arrays | own_arrays))
        return all(resumed)
