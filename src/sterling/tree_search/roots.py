"""For each kind of problem: its generative model, and how a user's state becomes the root."""

from typing import Protocol

import numpy as np
from numpy.random import Generator

from sterling import checks
from sterling.arrays import Array, Floats, Integers
from sterling.errors import SterlingError
from sterling.models import MDP
from sterling.models.pomdp import POMDP
from sterling.simulators.dynamics import DynamicsSource
from sterling.simulators.env import EnvSource
from sterling.simulators.games import Position
from sterling.spaces import Labels
from sterling.tree_search.compiled_models import GenerativeMDP, GenerativeSimulator
from sterling.tree_search.env_copies import GenerativeEnv
from sterling.tree_search.generative import ROOT, GenerativeModel
from sterling.tree_search.pomcp import GenerativePOMDP

_BOUNDS_TOLERANCE = 1e-6
"""A space's bounds are often in single precision, so a state may pass them by this share."""


class Root(Protocol):
    @property
    def model(self) -> GenerativeModel: ...

    def move_to(self, state: object, mask: object) -> None:
        """Check the user's state, and make it the model's root. None stands for a start.

        Only an env needs the mask, since other problems know which actions they offer.
        """


class MDPRoot:
    """The state is a label."""

    def __init__(self, mdp: MDP, slots: int, rng: Generator) -> None:
        self.model = GenerativeMDP.of(mdp, slots)
        self._mdp = mdp
        self._rng = rng

    def move_to(self, state: object, mask: object) -> None:
        mdp = self._mdp
        index = mdp.sampler.start(self._rng) if state is None else mdp.states.encode(state, "state")
        if mdp.terminal[index]:
            raise SterlingError(
                f"The episode is over in state {mdp.states[index]!r}, so there is no move."
            )
        if mdp.dead_ends[index]:
            raise SterlingError(
                f"State {mdp.states[index]!r} cannot avoid a dead end, so no move is better "
                "than another."
            )
        self.model.scratch_slots[ROOT] = index


class BeliefRoot:
    """The state is a belief."""

    def __init__(self, pomdp: POMDP, shows_state: bool) -> None:
        self.model = GenerativePOMDP.of(pomdp, shows_state)
        self._pomdp = pomdp

    def move_to(self, state: object, mask: object) -> None:
        self.model.set_root(self._pomdp.belief(state))


class SimulatorRoot:
    """The state is a simulator's numbers, or a game's position."""

    def __init__(
        self, source: DynamicsSource, slots: int, candidates: Array | None, rng: Generator
    ) -> None:
        self.model = GenerativeSimulator.of(source, slots, candidates)
        self._source = source
        self._size = source.simulator.state.shape[1]
        self._rng = rng

    def move_to(self, state: object, mask: object) -> None:
        if state is None:
            vector = self._start()
        elif isinstance(state, Position):
            vector = self._of_position(state)
        else:
            vector = self._of_numbers(state)
        self.model.scratch_stepper.state[ROOT] = vector

    def _start(self) -> Floats:
        vector = np.zeros(self._size)
        self._source.simulator.dynamics.start(vector, self._rng)
        return vector

    def _of_position(self, position: Position) -> Floats:
        source = self._source
        states = position.source.simulator.state
        if position.game.name != source.name or states.shape != source.simulator.state.shape:
            raise SterlingError(f"That is a position of another game than {source.name}.")
        if position.over:
            raise SterlingError(f"The game is over after {position.moves}, so there is no move.")
        return states[0]

    def _of_numbers(self, state: object) -> Floats:
        source = self._source
        if source.is_game:
            raise SterlingError("The state of a game is a position, from game.after(moves).")
        vector = checks.finite("state", state).ravel()
        if len(vector) != self._size:
            raise SterlingError(
                f"A state of {source.name} has {self._size} numbers, which need not be "
                f"those of its observation, and {state!r} has {len(vector)}."
            )
        if source.problem.state_size:  # The state is not the observation, so it has no known space.
            return vector
        if isinstance(source.states, Labels):
            source.states.encode(state, "state")
        else:
            low, high = source.states.bounds()
            excess = np.abs(vector - np.clip(vector, low, high))
            if (excess > _BOUNDS_TOLERANCE * (1 + np.abs(vector))).any():
                raise SterlingError(f"Unknown state {state!r}. It must be in {source.states}.")
        return vector


class EnvRoot:
    """The search starts from wherever the env is, and the state is its latest observation."""

    def __init__(self, source: EnvSource, candidates: Array | None, made_here: bool) -> None:
        """An env that was `made_here`, from an id or a function, stays at its start."""
        self.model = GenerativeEnv(source, candidates)
        self._source = source
        self._made_here = made_here

    def move_to(self, state: object, mask: object) -> None:
        source = self._source
        observation = None if state is None else source.states.encode(state, "observation")
        offered: Integers | None = None
        if self._made_here:
            if state is not None:
                raise SterlingError(
                    "An env cannot be put in a state. Give the env object that is in it."
                )
            observation = source.steps.next_state[0]
            if isinstance(source.actions, Labels):
                first, stop = source.steps.next_span[0]
                offered = source.steps.choices[first:stop]
        if source.time_limit and self._elapsed_steps() >= source.time_limit:
            raise SterlingError(f"The episode of {source.name} is over, so there is no move.")
        actions = self.model.available(source.env, state, mask)
        if offered is not None:
            actions = np.intersect1d(actions, offered)
        if not len(actions):
            raise SterlingError("The mask allows no action.")
        self.model.set_root(observation, actions)

    def _elapsed_steps(self) -> int:
        env = self._source.env
        if not env.has_wrapper_attr("_elapsed_steps"):
            return 0
        return env.get_wrapper_attr("_elapsed_steps") or 0
