"""Simulators that are written as compiled code: users' own, and the twins of Gymnasium's."""

import functools
import inspect
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from sterling import checks
from sterling.arrays import INDEX, Array, Flags, Floats, Integers
from sterling.compiled import arrays_of, part
from sterling.errors import SterlingError
from sterling.models.from_gymnasium import make_env, time_limit
from sterling.models.mdp import SIMULATOR_DISCOUNT
from sterling.simulators.env import EnvId
from sterling.simulators.source import Source, check_spaces_fit
from sterling.simulators.steps import Steps
from sterling.spaces import Labels, Product, Space, Vector, space_of
from sterling.spaces.storage import describe


@dataclass(frozen=True)
class Simulator:
    """A problem made of dynamics, which run compiled if they are a `@part`.

    `state_size` is the length of a state, where it is not that of an observation.
    """

    dynamics: Any
    observation_space: Any
    action_space: Any
    state_size: int | None = None
    max_episode_steps: int | None = None
    discount: float = SIMULATOR_DISCOUNT
    name: str = "the simulator"
    origin: EnvId | None = None
    """Its name in the catalog and its parameters, from which a saved learner makes it again."""
    minimize: bool = False
    """Whether `sample` returns costs."""
    view: Any = None
    """For a POMDP, what of it is shown."""

    def __post_init__(self) -> None:
        if not (_has_method(self.dynamics, "start") and _has_method(self.dynamics, "sample")):
            raise SterlingError(
                "dynamics must be an object with "
                "start(out, rng) and sample(state, action, out, rng)."
            )
        if (self.state_size is None) == hasattr(self.dynamics, "observe"):
            raise SterlingError("Give state_size if the dynamics have observe(), and only then.")
        for name in ("state_size", "max_episode_steps"):
            if getattr(self, name) is not None:
                checks.count(name, getattr(self, name))
        checks.flag("minimize", self.minimize)
        if self.discount is not None:
            checks.discount(self.discount)

    def fresh(self) -> "Simulator":
        """For a source of its own. Dynamics that have scratch space must be made again."""
        return self


def _has_method(dynamics: object, name: str) -> bool:
    return inspect.ismethod(getattr(dynamics, name, None))


@functools.cache
def like_env(env_id: str, dynamics: Any, state_size: int | None = None) -> Simulator:
    """A simulator with the name, the spaces and the time limit of a Gymnasium env."""
    env = make_env(env_id)
    spaces = env.observation_space, env.action_space
    return Simulator(dynamics, *spaces, state_size, time_limit(env), name=env_id)


@part
class _Transparent(NamedTuple):
    unused: int

    def observe(self, state: Floats, out: Floats) -> None:
        for i in range(len(state)):
            out[i] = state[i]


@part
class _Solo(NamedTuple):
    unused: int

    def player(self, state: Floats) -> int:
        return 0


@part
class _Open(NamedTuple):
    """Every action is always available."""

    width: int

    def listed(self, state: Floats, out: Integers) -> int:
        for action in range(self.width):
            out[action] = action
        return self.width

    def offer(self, state: Floats, steps: Steps, row: int) -> None:
        steps.next_span[row, 0], steps.next_span[row, 1] = 0, self.width

    def allows(self, steps: Steps, row: int) -> bool:
        return _is_action(steps.action, row, self.width)


@part
class _Ruled(NamedTuple):
    """The dynamics say which actions are available. Each row has two places in `choices`."""

    dynamics: Any
    width: int
    first_action: int
    barred: Flags
    """For each finite observation that was met."""

    def listed(self, state: Floats, out: Integers) -> int:
        count = self.dynamics.actions(state, out)
        if not 0 < count <= self.width:
            raise SterlingError("actions() must give at least one action until the episode ends.")
        for i in range(count):
            out[i] = np.int64(out[i]) - self.first_action
            if not 0 <= out[i] < self.width:
                raise SterlingError("actions() gave an action that is not in the action space.")
        return count

    def offer(self, state: Floats, steps: Steps, row: int) -> None:
        first = self.width * (2 * row + (steps.span[row, 0] == 2 * row * self.width))
        actions = steps.choices[first : first + self.width]
        count = 0 if steps.terminated[row] else self.listed(state, actions)
        steps.next_span[row, 0], steps.next_span[row, 1] = first, first + count
        _note_barred(self.barred, steps.next_state, row, actions[:count])

    def allows(self, steps: Steps, row: int) -> bool:
        found = False
        for i in range(steps.span[row, 0], steps.span[row, 1]):
            found |= steps.choices[i] == steps.action[row]
        return found


@part
def _note_barred(barred: Flags, states: Array, row: int, actions: Integers) -> None:
    if states.ndim == 1:
        for action in range(barred.shape[1]):
            barred[states[row], action] = True
        for action in actions:
            barred[states[row], action] = False


@part
def _show(seen: Floats, low: Integers, sizes: Integers, single: bool, out: Array, row: int) -> bool:
    """Write an observation as a position or a vector. False means that it is not in its space."""
    position = 0
    for i in range(len(seen)):
        if out.ndim == 1:
            digit = seen[i] - low[i]
            if not (0 <= digit < sizes[i] and digit == int(digit)):
                return False
            out[row] = position = position * sizes[i] + int(digit)
        else:
            if not abs(seen[i]) < 1e38:
                return False
            out[row, i] = np.float32(seen[i]) if single else seen[i]
    return True


@part
def _sample(
    dynamics: Any, state: Floats, actions: Array, row: int, first: int, out: Floats, rng: Generator
) -> Any:
    if actions.ndim == 1:
        return dynamics.sample(state, actions[row] + first, out, rng)
    return dynamics.sample(state, actions[row], out, rng)


@part
def _is_action(actions: Array, row: int, count: int) -> bool:
    return 0 <= actions[row] < count if actions.ndim == 1 else True


@part
class DynamicsStepper(NamedTuple):
    dynamics: Any
    observer: Any
    rules: Any
    mover: Any
    low: Integers
    sizes: Integers
    single: bool
    first_action: int
    sign: float
    state: Floats
    scratch_next: Floats
    scratch_seen: Floats

    def show(self, row: int, out: Array) -> bool:
        self.observer.observe(self.state[row], self.scratch_seen)
        return _show(self.scratch_seen, self.low, self.sizes, self.single, out, row)

    def side(self, row: int) -> float:
        """What turns the first player's rewards into the mover's."""
        player = self.mover.player(self.state[row])
        if player != 0 and player != 1:
            raise SterlingError("player() must return 0 or 1.")
        return 1.0 - 2.0 * player

    def advance(self, row: int, actions: Array, which: int, rng: Generator) -> tuple[float, bool]:
        state, after = self.state[row], self.scratch_next
        for i in range(len(state)):
            after[i] = state[i]
        reward, ended = _sample(self.dynamics, state, actions, which, self.first_action, after, rng)
        for i in range(len(state)):
            state[i] = after[i]
        return self.sign * reward, bool(ended)

    def arrive(self, steps: Steps, row: int) -> bool:
        if not self.show(row, steps.next_state):
            return False
        self.rules.offer(self.state[row], steps, row)
        return True

    def reset(self, steps: Steps, row: int, rng: Generator) -> bool:
        self.dynamics.start(self.state[row], rng)
        steps.terminated[row] = False
        return self.arrive(steps, row)

    def step(self, steps: Steps, rng: Generator) -> bool:
        for row in range(len(steps.rows)):
            if not self.rules.allows(steps, row):
                return False
            side = self.side(row)
            reward, ended = self.advance(row, steps.action, row, rng)
            steps.reward[row], steps.terminated[row], steps.last[row] = side * reward, ended, ended
            steps.turn[row] = 1.0 if ended else side * self.side(row)
            if not (abs(reward) <= 1e100 and self.arrive(steps, row)):
                return False
        return True


def ranges_of(space: Space) -> list[range]:
    """The integers that make up a value of a finite space. Other labels go by position."""
    if isinstance(space, Product | Vector):
        return space.ranges if isinstance(space, Product) else []
    counted = isinstance(space.items, range) and space.items.step == 1
    return [space.items if counted else range(len(space))]  # type: ignore[list-item]


class DynamicsSource(Source):
    simulator: DynamicsStepper

    def __init__(self, problem: Simulator, origin: EnvId | None = None, rows: int = 1) -> None:
        super().__init__()
        self.problem, self.origin, self.name = problem, origin or problem.origin, problem.name
        self.states = states = space_of(problem.observation_space, "observation_space")
        self.actions = actions = space_of(problem.action_space, "action_space")
        if isinstance(actions, Product):
            raise SterlingError("A simulator's action_space must be Discrete, or a Box of floats.")
        if isinstance(actions, Vector) and _has_method(problem.dynamics, "actions"):
            raise SterlingError(
                f"The dynamics' actions() lists finite actions, and action_space is {actions}. "
                "Remove the method, or make the actions Discrete."
            )
        check_spaces_fit(states, actions, rows)
        state_bytes = 8 * (rows + 1) * (problem.state_size or 0)
        checks.fits_in_memory("This simulator's state", state_bytes, "Lower state_size.")
        self.sign = -1.0 if problem.minimize else 1.0
        self.pomdp = problem.view.model if problem.view else None
        self.discount, self.time_limit = problem.discount, problem.max_episode_steps
        digits, dynamics = ranges_of(states), problem.fresh().dynamics
        seen = states.size if isinstance(states, Vector) else len(digits)
        size, width = int(problem.state_size or seen), len(getattr(actions, "items", ()))
        items = getattr(actions, "items", None)
        first = items.start if isinstance(items, range) and items.step == 1 else 0
        rules: Any = _Open(width)
        if ruled := width > 0 and hasattr(dynamics, "actions"):
            count = len(states) if isinstance(states, Labels) else 0
            checks.fits_in_memory("A table of these observations", count * width, "Use a Box.")
            rules = _Ruled(dynamics, width, first, np.zeros((count, width), bool))
        choices = np.tile(np.arange(width, dtype=INDEX), 2 * rows if ruled else 1)
        self.steps, self.is_game = (
            Steps.of(states, actions, choices, rows),
            hasattr(dynamics, "player"),
        )
        self.simulator = DynamicsStepper(
            dynamics=dynamics,
            observer=dynamics if problem.state_size else _Transparent(0),
            rules=rules,
            mover=dynamics if self.is_game else _Solo(0),
            low=np.array([values.start for values in digits], np.int64),
            sizes=np.array(list(map(len, digits)), np.int64),
            single=getattr(getattr(states, "space", None), "dtype", None) == np.float32,
            first_action=first,
            sign=self.sign,
            state=np.zeros((rows, size)),
            scratch_next=np.zeros(size),
            scratch_seen=np.zeros(seen),
        )

    def another(self, rows: int = 1) -> "DynamicsSource":
        return DynamicsSource(self.problem, self.origin, rows)

    def available(self) -> Flags:
        assert isinstance(self.states, Labels)
        rules = self.simulator.rules
        return ~getattr(rules, "barred", np.zeros((len(self.states), rules.width), bool))

    def raise_failure(self) -> None:
        if not (self.steps.last[0] or self.simulator.rules.allows(self.steps, 0)):
            super().raise_failure()
        for reward in self.steps.reward[~(np.abs(self.steps.reward) <= 1e100)]:
            self.steps.reward[:] = 0
            raise SterlingError(f"{self.name} gave the reward {reward}.")
        raise SterlingError(
            f"{self.name} gave the observation {self.simulator.scratch_seen.tolist()}, which is "
            f"not in {self.problem.observation_space}."
        )

    def pack(self) -> tuple[dict[str, Any], dict[str, Array]]:
        spaces = {"states": describe(self.states), "actions": describe(self.actions)}
        header = {"kind": "dynamics", "name": self.name, "origin": self.origin, **spaces}
        return header, {"simulator": self.simulator.state} | arrays_of(
            self.simulator.rules[3:], "barred"
        )

    def resume(self, header: dict[str, Any], arrays: dict[str, Array]) -> bool:
        state = self.simulator.state
        if header["kind"] != "dynamics" or arrays["simulator"].shape != state.shape:
            return False
        state[:] = arrays["simulator"]
        for name, array in arrays_of(self.simulator.rules[3:], "barred").items():
            array[...] = arrays.get(name, False)
        for row in np.flatnonzero(~self.steps.last).tolist():
            self.simulator.arrive(self.steps, row)
            self.steps.advance(row)
        return True
