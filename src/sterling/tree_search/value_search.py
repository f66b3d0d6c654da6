"""Alpha-beta inside an agent's rule, with the values that the rule is learning at its leaves."""

from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.random import Generator

from sterling.arrays import Integers, frozen
from sterling.compiled import part
from sterling.errors import SterlingError
from sterling.functions.networks.values import NetworkValues
from sterling.functions.values import Values
from sterling.loop.growing import NEVER
from sterling.policies.exploration import ActionValues, State, random_action
from sterling.simulators.dynamics import DynamicsSource
from sterling.simulators.model import ModelSource
from sterling.simulators.opponent import OpponentSource, without_opponent
from sterling.simulators.source import Source
from sterling.training.task import Task
from sterling.tree_search.compiled_models import (
    generative_model_of,
)
from sterling.tree_search.expectimax import MAX_COMPILED_STEPS, Expectimax
from sterling.tree_search.generative import ROOT, GenerativeModel
from sterling.tree_search.observers import Observer
from sterling.tree_search.roots import SimulatorRoot

_TRIAL_STEPS = 1_000
"""Ours: a simulator that draws no random number in so many random steps has no chance in it."""


class _ModelOfRun(GenerativeModel, Protocol):
    def place(self, state: Any, actions: Integers) -> None:
        """Make the state that the run is in the root."""


@part
class _CurrentValues(NamedTuple):
    """State values that are being learned. Each is for the player to move."""

    v: Values | NetworkValues

    def leaf_value(self, model: GenerativeModel) -> float:
        return model.side() * self.v.value(model.seen()[0], 0)


@part
class ValueSearch(NamedTuple):
    """A search to a fixed depth from the state that a run is in. It stops at the time limit."""

    expectimax: Expectimax
    model: _ModelOfRun
    v: Values | NetworkValues
    depth: int
    samples: int
    time_limit: int
    moves: Integers
    """Its first item counts the moves of the episode so far."""

    def at(self, state: State, actions: Integers, rng: Generator) -> ActionValues:
        """q₊(S, ·): the value of each action by search. It holds until the next call."""
        search = self.expectimax
        self.model.place(state, actions)
        search.restart(min(self.depth, self.moves_left()), self.samples)
        search.allow(MAX_COMPILED_STEPS)
        if not search.run(self.model, rng):
            raise SterlingError("The search for one move takes too many steps. Lower depth.")
        return ActionValues(state, self.v.cell(state), actions, search.q)

    def value(self, state: State, actions: Integers, rng: Generator) -> float:
        """v₊(S), which is V(S) itself at the time limit."""
        if self.moves_left() == 0:
            return self.v.value(state, 0)
        return self.at(state, actions, rng).best_value()

    def most_leaves(self) -> int:
        """The leaves of a search without pruning, if a model's actions had one outcome each."""
        return (len(self.expectimax.q) * self.samples) ** self.depth

    def moves_left(self) -> int:
        return self.time_limit - int(self.moves[0])

    def latest_q(self, action: int) -> float:
        """q₊(S, A) in the latest search."""
        return float(self.expectimax.q[action])

    def was_best(self, action: int) -> bool:
        """Whether no action had a higher value in the latest search."""
        is_best = True
        for value in self.expectimax.q:
            is_best &= value <= self.latest_q(action)
        return is_best


def searched_source(source: Source) -> ModelSource | DynamicsSource | None:
    """What a run on this source can search in, if anything. An opponent is no part of that."""
    source = without_opponent(source)
    if isinstance(source, ModelSource | DynamicsSource) and source.pomdp is None:
        return source
    return None


def value_search(
    task: Task,
    source: ModelSource | DynamicsSource,
    v: Values | NetworkValues,
    depth: int,
    samples: int,
    observer: Observer,
) -> ValueSearch:
    """A search in the task's `searched_source`, which draws so many `samples` of each action."""
    action_count = len(task.actions)
    slots = ROOT + 1 + depth
    leaves = _CurrentValues(v)
    moves = task.source.moves if isinstance(task.source, OpponentSource) else task.episode_steps
    return ValueSearch(
        expectimax=Expectimax.of(
            depth, action_count, task.discount, leaves, source.is_game, observer
        ),
        model=generative_model_of(source, slots),
        v=v,
        depth=depth,
        samples=samples,
        time_limit=task.time_limit or NEVER,
        moves=frozen(moves),
    )


def has_chance(source: DynamicsSource) -> bool:
    """Whether any step of some random play draws a random number. The answer never varies."""
    rng = np.random.default_rng(0)
    chance = np.random.default_rng(1)
    unused_state = chance.bit_generator.state
    root = SimulatorRoot(source.another(), ROOT + 1, None, rng)
    steps_left = 0
    for _ in range(_TRIAL_STEPS):
        if steps_left == 0:
            root.move_to(None, None)
            root.model.restore(ROOT, rng)
            steps_left = source.time_limit or _TRIAL_STEPS
        actions = root.model.choices().actions
        _, ended = root.model.step(random_action(actions, rng), chance)
        steps_left = 0 if ended else steps_left - 1
        if chance.bit_generator.state != unused_state:
            return True
    return False
