"""Worlds: a cursor that a search moves through a problem, and can put back.

Slot 0 is the cursor, and slot `ROOT` the state that is searched from. Rewards are the first
player's, and `side()` is 1 where that player is to move, and -1 where the other is.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from sterling.arrays import INDEX, Array, Flags, Floats, Integers, frozen, signed
from sterling.compiled import part
from sterling.compiled.arithmetic import mixed
from sterling.compiled.rows import put
from sterling.errors import SterlingError
from sterling.models.sampling import Sampler
from sterling.policies.distributions import Listed
from sterling.simulators.dynamics import DynamicsSource, DynamicsStepper
from sterling.simulators.model import ModelSource
from sterling.simulators.source import Source
from sterling.simulators.steps import Transition
from sterling.spaces import Labels

ROOT = 1


@part
class ModelWorld(NamedTuple):
    model: Sampler
    probability: Floats
    scratch_slots: Integers

    def place(self, state: int, actions: Integers) -> None:
        self.scratch_slots[ROOT] = state

    def update(self, step: Transition) -> None:
        pass

    def keep(self, slot: int) -> None:
        self.scratch_slots[slot] = self.scratch_slots[0]

    def back(self, slot: int, rng: Generator) -> None:
        self.scratch_slots[0] = self.scratch_slots[slot]

    def choices(self) -> Listed:
        pairs, state = self.model.pairs, self.scratch_slots[0]
        return Listed(self.model.action[pairs[state] : pairs[state + 1]])

    def seen(self) -> tuple[int]:
        return (self.scratch_slots[0],)

    def key(self) -> int:
        return int(self.scratch_slots[0])

    def side(self) -> float:
        return 1.0

    def knows(self, action: int) -> bool:
        return True

    def follow(self, outcome: int) -> tuple[float, bool]:
        self.scratch_slots[0] = self.model.next_state[outcome]
        return self.model.reward[outcome], self.model.ends(outcome)

    def step(self, action: int, rng: Generator) -> tuple[float, bool]:
        return self.follow(self.model.outcome(self.model.pair(self.scratch_slots[0], action), rng))

    def branch(
        self, action: int, i: int, samples: int, rng: Generator
    ) -> tuple[int, float, float, bool]:
        """Take outcome i. Returns how many there are, its chance, its reward, and if it ends."""
        pair = self.model.pair(self.scratch_slots[0], action)
        first, stop = signed(self.model.outcomes[pair]), signed(self.model.outcomes[pair + 1])
        reward, ended = self.follow(first + i)
        return stop - first, self.probability[first + i], reward, ended


@part
class DynamicsWorld(NamedTuple):
    scratch_stepper: DynamicsStepper
    """Its states are the slots."""
    real: Floats
    """The state of the simulator that is being stepped."""
    menu: Array
    scratch_bits: Integers
    scratch_actions: Integers
    scratch_seen: Array

    def place(self, state: Any, actions: Integers) -> None:
        put(self.scratch_stepper.state, ROOT, self.real[0])

    def update(self, step: Transition) -> None:
        pass

    def keep(self, slot: int) -> None:
        put(self.scratch_stepper.state, slot, self.scratch_stepper.state[0])

    def back(self, slot: int, rng: Generator) -> None:
        put(self.scratch_stepper.state, 0, self.scratch_stepper.state[slot])

    def choices(self) -> Listed:
        count = self.scratch_stepper.rules.listed(
            self.scratch_stepper.state[0], self.scratch_actions
        )
        return Listed(self.scratch_actions[:count])

    def seen(self) -> tuple[Any]:
        if not self.scratch_stepper.show(0, self.scratch_seen):
            raise SterlingError("The simulator gave an observation that is not in its space.")
        return (self.scratch_seen[0],)

    def key(self) -> int:
        key = 0
        for bits in self.scratch_bits:
            key = mixed(key + 1, int(bits))
        return key

    def side(self) -> float:
        return self.scratch_stepper.side(0)

    def knows(self, action: int) -> bool:
        return True

    def step(self, action: int, rng: Generator) -> tuple[float, bool]:
        return self.scratch_stepper.advance(0, self.menu, action, rng)

    def branch(
        self, action: int, i: int, samples: int, rng: Generator
    ) -> tuple[int, float, float, bool]:
        reward, ended = self.step(action, rng)
        return samples, 1 / samples, reward, ended


@part
class Imagined(NamedTuple):
    """A learned model, for TD search."""

    model: Any
    scratch_slots: Array

    def place(self, state: Any, actions: Integers) -> None:
        self.model.meet(state, actions)
        put(self.scratch_slots, ROOT, state)

    def update(self, step: Transition) -> None:
        self.model.update(step)

    def back(self, slot: int, rng: Generator) -> None:
        put(self.scratch_slots, 0, self.scratch_slots[slot])

    def choices(self) -> Listed:
        return self.model.actions(self.scratch_slots[0])

    def seen(self) -> tuple[Any]:
        return (self.scratch_slots[0],)

    def side(self) -> float:
        return 1.0

    def knows(self, action: int) -> bool:
        return self.model.knows(self.scratch_slots[0], action)

    def step(self, action: int, rng: Generator) -> tuple[float, bool]:
        outcome = self.model.sample(self.scratch_slots[0], action, rng)
        put(self.scratch_slots, 0, outcome.next_state)
        return outcome.reward, outcome.terminated


@part
class Masked(NamedTuple):
    """A world whose root offers only those of its actions that are `allowed`."""

    world: Any
    allowed: Flags
    at_root: Flags
    """One item: whether the cursor is at the root."""
    scratch_actions: Integers

    @classmethod
    def of(cls, world: object, width: int) -> "Masked":
        return cls(world, np.ones(width, bool), np.zeros(1, bool), np.zeros(width, INDEX))

    def keep(self, slot: int) -> None:
        self.world.keep(slot)

    def back(self, slot: int, rng: Generator) -> None:
        self.world.back(slot, rng)
        self.at_root[0] = slot == ROOT

    def choices(self) -> Listed:
        count = 0
        for action in self.world.choices().actions:
            if self.allowed[action] or not self.at_root[0]:
                self.scratch_actions[count] = action
                count += 1
        return Listed(self.scratch_actions[:count])

    def seen(self) -> tuple[Any]:
        return self.world.seen()

    def key(self) -> int:
        """The root's depends on the mask, so that no node with other actions stands for it."""
        key = self.world.key()
        if self.at_root[0]:
            for allowed in self.allowed:
                key = mixed(mixed(1, key), 1 if allowed else 2)
        return key

    def side(self) -> float:
        return self.world.side()

    def knows(self, action: int) -> bool:
        return self.world.knows(action)

    def step(self, action: int, rng: Generator) -> tuple[float, bool]:
        self.at_root[0] = False
        return self.world.step(action, rng)

    def branch(
        self, action: int, i: int, samples: int, rng: Generator
    ) -> tuple[int, float, float, bool]:
        self.at_root[0] = False
        return self.world.branch(action, i, samples, rng)


def compiled_world(source: Source, slots: int, menu: Array | None = None) -> Any:
    """None for an env or a POMDP. `menu` lists the continuous actions to try."""
    if isinstance(source, ModelSource):
        model = source.model
        return ModelWorld(model.sampler, model.transitions.probability, np.zeros(slots, np.int64))
    if not isinstance(source, DynamicsSource) or source.problem.view:
        return None
    stepper = source.simulator
    if menu is None:
        assert isinstance(source.actions, Labels)
        menu = np.arange(len(source.actions))
    states, rules = (
        np.zeros((slots, stepper.state.shape[1])),
        stepper.rules._replace(width=len(menu)),
    )
    scratch = states[0].view(np.int64), np.zeros(len(menu), INDEX), source.states.buffer(1)
    own = stepper._replace(state=states, rules=rules)
    return DynamicsWorld(own, frozen(stepper.state), frozen(menu), *scratch)
