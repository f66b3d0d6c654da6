"""Simulators that are written as compiled code: users' own, and the twins of Gymnasium's."""

import functools
import inspect
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from sterling import checks
from sterling.arrays import INDEX, Array, Flags, Floats, Integers, frozen
from sterling.compiled import part, rebuilt, shares_state
from sterling.errors import SterlingError
from sterling.formats.summaries import Summarized, Summary
from sterling.models.arguments import (
    ActionsLike,
    FirstStatesLike,
    OutcomesFunction,
    StatesBoxLike,
    TerminalLike,
)
from sterling.models.from_function import Description
from sterling.models.from_gymnasium import make_env, time_limit
from sterling.models.mdp import SIMULATOR_DISCOUNT
from sterling.models.named_amounts import minimizes_first
from sterling.models.objectives import default_name
from sterling.models.pomdp import POMDPView
from sterling.policies.provenance import Provenance
from sterling.simulators.available_actions import AllActions, ListedActions, integers_of
from sterling.simulators.env import EnvId
from sterling.simulators.from_function import FunctionDynamics, dynamics_of
from sterling.simulators.protocols import Dynamics, HasActions, HasObserve, HasPlayer
from sterling.simulators.source import Source, check_spaces_fit
from sterling.simulators.steps import LARGEST_REWARD, Steps
from sterling.spaces import Labels, Product, Space, Vector, space_of
from sterling.text import listing

_LARGEST_OBSERVATION = 1e38
"""Just under the largest float32."""

_BARRED = "barred.0"
"""The name of `ListedActions.barred` in a saved file."""


@dataclass(frozen=True)
class Simulator:
    """A problem made of dynamics, which run compiled if they are a `@part`.

    Parameters
    ----------
    dynamics : object
        It has `start(out, rng)` and `sample(state, action, out, rng)`, and may have `actions`,
        `observe`, `locate` and `player`. docs/extending.md describes each.
    observation_space : Gymnasium space, int or list
        Any space of a fixed size, a count, or a list of labels.
    action_space : Gymnasium space, int or list
        `Discrete`, a count, a list of labels, or a `Box` of floats.
    state_size : int, optional
        The length of a state. Give it if the dynamics have `observe`, and only then.
    max_episode_steps : int, optional
        The time limit of an episode.
    discount : float
        The discount that learners use unless they are given another.
    name : str
        What summaries and errors call it.
    origin : EnvId, optional
        For the catalog: the name and the parameters from which a saved learner makes it again.
    minimize : bool
        Whether `sample` returns costs.
    view : View, optional
        For a POMDP: what of it is shown.

    Examples
    --------
    >>> class Coin:
    ...     def start(self, out, rng):
    ...         out[0] = 0
    ...
    ...     def sample(self, state, action, out, rng):
    ...         return float(action), True
    >>> sl.evaluate([1], sl.Simulator(Coin(), 1, 2), episodes=10, seed=0).value
    1.0
    """

    dynamics: Dynamics
    observation_space: object
    action_space: object
    state_size: int | None = None
    max_episode_steps: int | None = None
    discount: float | None = SIMULATOR_DISCOUNT
    name: str = "the simulator"
    origin: EnvId | None = None
    minimize: bool = False
    view: POMDPView | None = None

    def __post_init__(self) -> None:
        if not (_has_method(self.dynamics, "start") and _has_method(self.dynamics, "sample")):
            raise SterlingError(
                "dynamics must be an object with "
                "start(out, rng) and sample(state, action, out, rng)."
            )
        if (self.state_size is not None) != isinstance(self.dynamics, HasObserve):
            raise SterlingError("Give state_size if the dynamics have observe(), and only then.")
        if self.state_size is not None:
            checks.count("state_size", self.state_size)
        if self.max_episode_steps is not None:
            checks.count("max_episode_steps", self.max_episode_steps)
        checks.flag("minimize", self.minimize)
        if self.discount is not None:
            checks.discount(self.discount)

    @staticmethod
    def from_function(
        outcomes: OutcomesFunction,
        actions: ActionsLike,
        start: "FirstStatesLike | None",
        discount: float | None = None,
        *,
        states: "StatesBoxLike | None" = None,
        minimize: bool | None = None,
        terminal: "TerminalLike | None" = None,
        max_episode_steps: int | None = None,
        all_actions: Iterable[Hashable] | None = None,
    ) -> "Simulator":
        """A simulator of the function that `MDP.from_function` takes. It lists no states.

        Each step calls the function and draws one of its outcomes. States must be integers, or
        tuples, NamedTuples or arrays of integers. It runs compiled if the function is a `@part`,
        and `actions` and `terminal` are then compiled too, if they are functions.

        Parameters
        ----------
        outcomes : function
            `outcomes(state, action)` yields (probability, next_state, reward), with an optional
            fourth item for whether that outcome ends the episode. Every reward must be finite. Of
            several measures, the first is the reward, and `evaluate` reports them all.
        actions : list or function
            The actions of every state, or a function that gives those of one state. They are
            numbers, text or tuples of numbers.
        start : state, list, dict or None
            A state, a list of equally likely states, or a dict from states to probabilities. With
            `states`, None is uniform over the non-terminal states.
        discount : float, optional
            The discount that every verb uses unless it is given another, as on a model. Without
            one, learners use 0.99, and `evaluate` adds up the rewards.
        states : range, or tuple or NamedTuple of ranges, optional
            The range of each integer of a state. A learner sees up to 30 million states as labels,
            just as it sees those of the model. It sees more, or any without this, as vectors.
        minimize : bool, optional
            Whether the rewards are costs. By default they are if the first measure is named "cost".
        terminal : list or function, optional
            The states in which episodes end.
        max_episode_steps : int, optional
            The time limit of an episode.
        all_actions : list, optional
            Every action that `actions` gives, if that is a function. By default they are found by
            asking it in up to 20,000 states of the box or near the start, and another is an error.

        Returns
        -------
        Simulator

        Examples
        --------
        >>> def outcomes(wear, repair):
        ...     yield 0.5, 0 if repair else wear, 5 * repair + wear
        ...     yield 0.5, 0 if repair else min(wear + 1, 9), 5 * repair + wear
        >>> pump = sl.Simulator.from_function(outcomes, [0, 1], 0, states=range(10), minimize=True)
        >>> sl.evaluate(lambda wear: 1, pump, episodes=1, max_episode_steps=4, discount=1).value
        20.0
        """
        given = Description.of(outcomes, actions, start, states, terminal)
        listed = None if all_actions is None else checks.sequence("all_actions", all_actions)
        dynamics, observations, labels = dynamics_of(given, listed)
        measures = dynamics.names.example
        return FunctionSimulator(
            dynamics,
            observations,
            labels,
            max_episode_steps=max_episode_steps,
            discount=SIMULATOR_DISCOUNT if discount is None else discount,
            minimize=minimizes_first(measures[0] if measures else None, minimize),
            stated_discount=discount,
            measures=measures,
        )

    def _provenance(self) -> Provenance | None:
        """The logged episodes that the dynamics were fitted to."""
        return None

    def fresh(self) -> "Simulator":
        """The simulator for one run to use.

        Returns
        -------
        Simulator
            This one. A subclass whose dynamics have scratch space makes them again.
        """
        return self


@dataclass(frozen=True, repr=False)
class FunctionSimulator(Summarized, Simulator):
    """What `Simulator.from_function` makes."""

    stated_discount: float | None = None
    """The discount that the user gave, which is then part of the problem."""
    measures: tuple[str, ...] = ()
    """The names of the function's measures, if it gives any. The first is the reward."""

    def _objective_in_words(self) -> str:
        name = self.measures[0] if self.measures else default_name(self.minimize)
        return f"{'minimize' if self.minimize else 'maximize'} {name}"

    def _paying(self, measure: str) -> Simulator:
        """The simulator whose reward is another of the measures."""
        assert isinstance(self.dynamics, FunctionDynamics)
        dynamics = self.dynamics._replace(measure=self.measures.index(measure))
        return replace(self, dynamics=dynamics, minimize=False)

    def fresh(self) -> Simulator:
        def copied(path: str, field: object) -> object:
            return field.copy() if isinstance(field, np.ndarray) and "scratch" in path else field

        return replace(self, dynamics=rebuilt(self.dynamics, copied))

    def _summary(self) -> Summary:
        facts = {
            "states": self.observation_space,
            "actions": self.action_space,
            "goal": self._objective_in_words(),
            "other measures": listing(self.measures[1:]) or None,
            "discount": "not set" if self.stated_discount is None else self.stated_discount,
            "time limit": self.max_episode_steps,
        }
        return Summary("Simulator of a function", facts)


def _has_method(dynamics: object, name: str) -> bool:
    return inspect.ismethod(getattr(dynamics, name, None))


@functools.cache
def like_env(env_id: str, dynamics: Dynamics, state_size: int | None = None) -> Simulator:
    """A simulator with the name, the spaces and the time limit of a Gymnasium env."""
    env = make_env(env_id)
    env.close()
    return Simulator(
        dynamics, env.observation_space, env.action_space, state_size, time_limit(env), name=env_id
    )


@part
class _FullyObserved(NamedTuple):
    """The observation is the state."""

    unused: int

    def observe(self, state: Floats, out: Floats) -> None:
        for i in range(len(state)):
            out[i] = state[i]


@part
class _SinglePlayer(NamedTuple):
    unused: int

    def player(self, state: Floats) -> int:
        return 0


@part
def _encode(seen: Floats, ranges: Integers, is_float32: bool, out: Array, row: int) -> bool:
    """Write an observation as a position or a vector. False means that it is not in its space."""
    position = 0
    for i in range(len(seen)):
        if out.ndim == 1:
            low, step, size = ranges[i, 0], ranges[i, 1], ranges[i, 2]
            digit = seen[i] - low if step == 1 else (seen[i] - low) / step
            if not (0 <= digit < size and digit == int(digit)):
                return False
            position = position * size + int(digit)
            out[row] = position
        else:
            if not abs(seen[i]) < _LARGEST_OBSERVATION:
                return False
            out[row, i] = np.float32(seen[i]) if is_float32 else seen[i]
    return True


@part
def _sample(
    dynamics: Dynamics,
    state: Floats,
    actions: Array,
    row: int,
    first: int,
    out: Floats,
    rng: Generator,
) -> tuple[float, bool]:
    if actions.ndim == 1:
        return dynamics.sample(state, actions[row] + first, out, rng)
    return dynamics.sample(state, actions[row], out, rng)


@part
class DynamicsStepper(NamedTuple):
    """Runs dynamics for the loop, with a row of `state` for each env."""

    dynamics: Dynamics
    observer: HasObserve
    rules: AllActions | ListedActions
    mover: HasPlayer
    ranges: Integers
    """The start, the step and the length of the range of each integer of a finite observation."""
    is_float32: bool
    """Whether observations are rounded to float32, as their space says."""
    first_action: int
    """What the dynamics call the action at position 0."""
    sign: float
    state: Floats
    scratch_next: Floats
    scratch_seen: Floats

    def show(self, row: int, out: Array) -> bool:
        """Write the row's observation. False means that it is not in its space."""
        self.observer.observe(self.state[row], self.scratch_seen)
        return _encode(self.scratch_seen, self.ranges, self.is_float32, out, row)

    def side(self, row: int) -> float:
        """1 where the first player is to move, and -1 where the second is."""
        player = self.mover.player(self.state[row])
        if player != 0 and player != 1:
            raise SterlingError("player() must return 0 or 1.")
        return 1.0 - 2.0 * player

    def advance(self, row: int, actions: Array, which: int, rng: Generator) -> tuple[float, bool]:
        """Take `actions[which]` in the row's state, and return (reward, terminated)."""
        state = self.state[row]
        after = self.scratch_next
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
            steps.reward[row] = side * reward
            steps.terminated[row] = steps.last[row] = ended
            steps.turn[row] = 1.0 if ended else side * self.side(row)
            if not (abs(reward) <= LARGEST_REWARD and self.arrive(steps, row)):
                return False
        return True


def _ranges_of(space: Space) -> list[range]:
    """The range of each integer that makes up a value. A space that is not finite has none."""
    if isinstance(space, Vector):
        return []
    return space.ranges if isinstance(space, Product) else [integers_of(space)]


def _check_action_space(actions: Space, dynamics: Dynamics) -> None:
    if isinstance(actions, Product):
        raise SterlingError("A simulator's action_space must be Discrete, or a Box of floats.")
    if isinstance(actions, Vector) and _has_method(dynamics, "actions"):
        raise SterlingError(
            f"The dynamics' actions() lists finite actions, and action_space is {actions}. "
            "Remove the method, or make the actions Discrete."
        )


def _stepper(problem: Simulator, states: Space, actions: Space, rows: int) -> DynamicsStepper:
    dynamics = problem.fresh().dynamics
    ranges = _ranges_of(states)
    observation_size = states.size if isinstance(states, Vector) else len(ranges)
    state_size = int(problem.state_size or observation_size)
    numbers = integers_of(actions) if isinstance(actions, Labels) else range(0)
    width = len(numbers)
    rules: AllActions | ListedActions = AllActions(width)
    if width and isinstance(dynamics, HasActions):
        count = len(states) if isinstance(states, Labels) else 0
        checks.fits_in_memory("A table of these observations", count * width, "Use a Box.")
        rules = ListedActions(dynamics, width, numbers.start, np.zeros((count, width), bool))
    return DynamicsStepper(
        dynamics=dynamics,
        observer=dynamics if isinstance(dynamics, HasObserve) else _FullyObserved(0),
        rules=rules,
        mover=dynamics if isinstance(dynamics, HasPlayer) else _SinglePlayer(0),
        ranges=frozen([[r.start, r.step, len(r)] for r in ranges], np.int64).reshape(-1, 3),
        is_float32=isinstance(states, Vector) and states.space.dtype == np.float32,
        first_action=numbers.start,
        sign=-1.0 if problem.minimize else 1.0,
        state=np.zeros((rows, state_size)),
        scratch_next=np.zeros(state_size),
        scratch_seen=np.zeros(observation_size),
    )


class DynamicsSource(Source):
    simulator: DynamicsStepper

    def __init__(self, problem: Simulator, origin: EnvId | None = None, rows: int = 1) -> None:
        super().__init__()
        self.problem = problem
        self.origin = origin or problem.origin
        self.name = problem.name
        self.discount = problem.discount
        self.time_limit = problem.max_episode_steps
        self.pomdp = problem.view.model if problem.view else None
        self.states = space_of(problem.observation_space, "observation_space")
        self.actions = space_of(problem.action_space, "action_space")
        _check_action_space(self.actions, problem.dynamics)
        check_spaces_fit(self.states, self.actions, rows)
        state_bytes = 8 * (rows + 1) * (problem.state_size or 0)
        checks.fits_in_memory("This simulator's state", state_bytes, "Lower state_size.")
        self.simulator = _stepper(problem, self.states, self.actions, rows)
        self.sign = self.simulator.sign
        self.is_game = not isinstance(self.simulator.mover, _SinglePlayer)
        rules = self.simulator.rules
        places = 2 * rows if isinstance(rules, ListedActions) else 1
        choices = np.tile(np.arange(rules.width, dtype=INDEX), places)
        self.steps = Steps.of(self.states, self.actions, choices, rows)

    @property
    def provenance(self) -> Provenance | None:
        return self.problem._provenance()

    def another(self, rows: int = 1) -> "DynamicsSource":
        return DynamicsSource(self.problem, self.origin, rows)

    def shares_state(self) -> bool:
        return shares_state(self.simulator.dynamics, self.problem.fresh().dynamics)

    def bars_actions(self) -> bool:
        return isinstance(self.simulator.rules, ListedActions)

    def available(self) -> Flags:
        assert isinstance(self.states, Labels)
        rules = self.simulator.rules
        if isinstance(rules, ListedActions):
            return ~rules.barred
        return np.ones((len(self.states), rules.width), bool)

    def raise_failure(self) -> None:
        if not (self.steps.last[0] or self.simulator.rules.allows(self.steps, 0)):
            super().raise_failure()
        unusable = self.steps.reward[~(np.abs(self.steps.reward) <= LARGEST_REWARD)]
        if len(unusable):
            self.steps.reward[:] = 0
            raise SterlingError(f"{self.name} gave the reward {unusable[0]}.")
        raise SterlingError(
            f"{self.name} gave the observation {self.simulator.scratch_seen.tolist()}, which is "
            f"not in {self.problem.observation_space}."
        )

    def pack(self) -> tuple[dict[str, Any], dict[str, Array]]:
        arrays: dict[str, Array] = {"simulator": self.simulator.state}
        if isinstance(self.simulator.rules, ListedActions):
            arrays[_BARRED] = self.simulator.rules.barred
        return self.header("dynamics", origin=self.origin), arrays

    def resume(self, header: dict[str, Any], arrays: dict[str, Array]) -> bool:
        state = self.simulator.state
        if header["kind"] != "dynamics" or arrays["simulator"].shape != state.shape:
            return False
        state[:] = arrays["simulator"]
        if isinstance(self.simulator.rules, ListedActions):
            self.simulator.rules.barred[...] = arrays.get(_BARRED, False)
        for row in np.flatnonzero(~self.steps.last).tolist():
            self.simulator.arrive(self.steps, row)
            self.steps.advance(row)
        return True
