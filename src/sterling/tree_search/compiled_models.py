"""The generative models of an MDP, of a simulator and of a learned model.

Dyna-2 searches in any of the three. It calls `place` to make the real state the root, and `update`
after each real step.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from sterling.arrays import INDEX, Array, Floats, Integers, frozen
from sterling.compiled import part
from sterling.compiled.arithmetic import mixed
from sterling.compiled.rows import put
from sterling.errors import SterlingError
from sterling.models import MDP
from sterling.models.sampling import Sampler
from sterling.policies.distributions import AvailableActions
from sterling.simulators.dynamics import DynamicsSource, DynamicsStepper
from sterling.simulators.model import ModelSource
from sterling.simulators.source import Source
from sterling.simulators.steps import Transition
from sterling.spaces import Labels
from sterling.tree_search.generative import CURRENT, ROOT


@part
class GenerativeMDP(NamedTuple):
    """A finite MDP, whose outcomes can be listed."""

    model: Sampler
    scratch_slots: Integers

    @classmethod
    def of(cls, model: MDP, slots: int) -> "GenerativeMDP":
        return cls(model.sampler, np.zeros(slots, np.int64))

    @property
    def slots(self) -> Array:
        return self.scratch_slots

    def place(self, state: int, actions: Integers) -> None:
        self.scratch_slots[ROOT] = state

    def update(self, step: Transition) -> None:
        pass

    def save(self, slot: int) -> None:
        self.scratch_slots[slot] = self.scratch_slots[CURRENT]

    def restore(self, slot: int, rng: Generator) -> None:
        self.scratch_slots[CURRENT] = self.scratch_slots[slot]

    def choices(self) -> AvailableActions:
        state = self.scratch_slots[CURRENT]
        pairs = self.model.pairs
        return AvailableActions(self.model.action[pairs[state] : pairs[state + 1]])

    def seen(self) -> tuple[int]:
        return (self.scratch_slots[CURRENT],)

    def key(self) -> int:
        return int(self.scratch_slots[CURRENT])

    def side(self) -> float:
        return 1.0

    def can_sample(self, action: int) -> bool:
        return True

    def step(self, action: int, rng: Generator) -> tuple[float, bool]:
        pair = self.model.pair(self.scratch_slots[CURRENT], action)
        self.scratch_slots[CURRENT], reward, ended = self.model.step(pair, rng)
        return reward, ended

    def branch(
        self, action: int, i: int, samples: int, rng: Generator
    ) -> tuple[int, float, float, bool]:
        pair = self.model.pair(self.scratch_slots[CURRENT], action)
        self.scratch_slots[CURRENT], reward, ended = self.model.result(pair, i)
        row = self.model.rows.of(pair)
        return row.length, row.probability(i), reward, ended


@part
class GenerativeSimulator(NamedTuple):
    """A simulator or a game, whose outcomes can only be sampled."""

    scratch_stepper: DynamicsStepper
    """The rows of its state are the slots."""
    real_state: Floats
    """A view of the state of the source's own simulator."""
    candidates: Array
    """What the simulator is given for each action of the search."""
    scratch_bits: Integers
    """A view of the current state as integers, for hashing."""
    scratch_actions: Integers
    scratch_seen: Array

    @classmethod
    def of(
        cls, source: DynamicsSource, slots: int, candidates: Array | None
    ) -> "GenerativeSimulator":
        stepper = source.simulator
        if candidates is None:
            assert isinstance(source.actions, Labels)
            candidates = np.arange(len(source.actions))
        states = np.zeros((slots, stepper.state.shape[1]))
        rules = stepper.rules._replace(width=len(candidates))
        return cls(
            scratch_stepper=stepper._replace(state=states, rules=rules),
            real_state=frozen(stepper.state),
            candidates=frozen(candidates),
            scratch_bits=states[CURRENT].view(np.int64),
            scratch_actions=np.zeros(len(candidates), INDEX),
            scratch_seen=source.states.buffer(1),
        )

    @property
    def slots(self) -> Array:
        return self.scratch_stepper.state

    def place(self, state: object, actions: Integers) -> None:
        """An observation may hide part of the state, so the simulator's own state is taken."""
        self.use_real_state()

    def use_real_state(self) -> None:
        put(self.scratch_stepper.state, ROOT, self.real_state[0])

    def update(self, step: Transition) -> None:
        pass

    def save(self, slot: int) -> None:
        put(self.scratch_stepper.state, slot, self.scratch_stepper.state[CURRENT])

    def restore(self, slot: int, rng: Generator) -> None:
        put(self.scratch_stepper.state, CURRENT, self.scratch_stepper.state[slot])

    def choices(self) -> AvailableActions:
        state = self.scratch_stepper.state[CURRENT]
        count = self.scratch_stepper.rules.listed(state, self.scratch_actions)
        return AvailableActions(self.scratch_actions[:count])

    def seen(self) -> tuple[Any]:
        if not self.scratch_stepper.show(CURRENT, self.scratch_seen):
            raise SterlingError("The simulator gave an observation that is not in its space.")
        return (self.scratch_seen[CURRENT],)

    def key(self) -> int:
        key = 0
        for bits in self.scratch_bits:
            key = mixed(key + 1, int(bits))
        return key

    def side(self) -> float:
        return self.scratch_stepper.side(CURRENT)

    def can_sample(self, action: int) -> bool:
        return True

    def step(self, action: int, rng: Generator) -> tuple[float, bool]:
        return self.scratch_stepper.advance(CURRENT, self.candidates, action, rng)

    def branch(
        self, action: int, i: int, samples: int, rng: Generator
    ) -> tuple[int, float, float, bool]:
        reward, ended = self.step(action, rng)
        return samples, 1 / samples, reward, ended


@part
class LearnedSampleModel(NamedTuple):
    """A learned model. It is only a `SampleModel`."""

    model: Any
    scratch_slots: Array

    def place(self, state: object, actions: Integers) -> None:
        self.model.meet(state, actions)
        put(self.scratch_slots, ROOT, state)

    def update(self, step: Transition) -> None:
        self.model.update(step)

    def restore(self, slot: int, rng: Generator) -> None:
        put(self.scratch_slots, CURRENT, self.scratch_slots[slot])

    def choices(self) -> AvailableActions:
        return self.model.actions(self.scratch_slots[CURRENT])

    def seen(self) -> tuple[Any]:
        return (self.scratch_slots[CURRENT],)

    def side(self) -> float:
        return 1.0

    def can_sample(self, action: int) -> bool:
        return self.model.knows(self.scratch_slots[CURRENT], action)

    def step(self, action: int, rng: Generator) -> tuple[float, bool]:
        outcome = self.model.sample(self.scratch_slots[CURRENT], action, rng)
        put(self.scratch_slots, CURRENT, outcome.next_state)
        return outcome.reward, outcome.terminated


def generative_model_of(source: Source, slots: int, candidates: Array | None = None) -> Any:
    """The generative model of an MDP or a simulator, or None for an env or a POMDP.

    `candidates` lists the continuous actions to try.
    """
    if isinstance(source, ModelSource):
        return GenerativeMDP.of(source.model, slots)
    if isinstance(source, DynamicsSource) and source.pomdp is None:
        return GenerativeSimulator.of(source, slots, candidates)
    return None
