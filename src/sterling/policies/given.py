"""A policy that the user gave, as a part: one to evaluate, or one to behave by."""

from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from sterling.arrays import Array, Flags, Floats, Integers
from sterling.compiled import Callback, part
from sterling.compiled.rows import put
from sterling.errors import SterlingError
from sterling.policies.exploration import ActionValues


class Stranded(Exception):
    """A policy has no available action in a state that was reached."""


class Row(NamedTuple):
    chances: Floats


@part
class Tabulated(NamedTuple):
    table: Floats

    def row(self, state: int, actions: Integers) -> Row:
        return Row(self.table[state])


@part
class Even(NamedTuple):
    ones: Floats

    def row(self, state: Any, actions: Integers) -> Row:
        return Row(self.ones)


@part
class Called(NamedTuple):
    function: Callback
    scratch_state: Array
    scratch_mask: Flags
    scratch_chances: Floats

    def row(self, state: Any, actions: Integers) -> Row:
        put(self.scratch_state, 0, state)
        for action in range(len(self.scratch_mask)):
            self.scratch_mask[action] = False
        for action in actions:
            self.scratch_mask[action] = True
        self.function.run()
        return Row(self.scratch_chances)


@part
class GivenChoice(NamedTuple):
    """π(a | s), rescaled over the actions that are available."""

    rows: Tabulated | Even | Called

    def total(self, chances: Floats, actions: Integers) -> float:
        total = 0.0
        for action in actions:
            total += chances[action]
        if total == 0 and len(actions) > 1:
            raise Stranded
        return total

    def draw(self, state: Any, actions: Integers, rng: Generator) -> int:
        return self.draw_with_chance(state, actions, rng)[0]

    def draw_with_chance(self, state: Any, actions: Integers, rng: Generator) -> tuple[int, float]:
        if len(actions) == 1:
            return actions[0], 1.0
        chances, choice = self.rows.row(state, actions).chances, actions[0]
        total = self.total(chances, actions)
        left = rng.random() * total
        for action in actions:
            if chances[action] > 0 and left >= 0:
                choice, left = action, left - chances[action]
        return choice, chances[choice] / total

    def chance(self, state: Any, actions: Integers, action: int) -> float:
        if len(actions) == 1:
            return 1.0
        chances = self.rows.row(state, actions).chances
        return chances[action] / self.total(chances, actions)

    def choose(self, options: ActionValues, rng: Generator) -> int:
        return self.draw(options.state, options.actions, rng)

    def expectation(self, options: ActionValues) -> float:
        """Σ_a π(a | S) Q(S, a)"""
        chances, mean, total = self.rows.row(options.state, options.actions).chances, 0.0, 0.0
        for action in options.actions:
            mean, total = mean + chances[action] * options.values[action], total + chances[action]
        return mean / total if total > 0 else options.mean_value()

    def discounted(self, options: ActionValues, discount: float) -> float:
        """γ Σ_a π(a | S) Q(S, a). The policy need not be defined where γ is 0."""
        if discount == 0:
            return 0.0
        self.total(self.rows.row(options.state, options.actions).chances, options.actions)
        return discount * self.expectation(options)


@part
class OnPolicy(NamedTuple):
    """Follows the policy that is being evaluated, so ρ = 1."""

    policy: GivenChoice

    def act(self, state: Any, actions: Integers, rng: Generator) -> int:
        return self.policy.draw(state, actions, rng)

    def ratio(self) -> float:
        return 1.0


@part
class OffPolicy(NamedTuple):
    """Follows `behavior`, and notes ρ = π(A | S) / b(A | S) for the action that it took."""

    policy: GivenChoice
    behavior: GivenChoice
    latest: Floats

    def act(self, state: Any, actions: Integers, rng: Generator) -> int:
        wanted, taken = self.policy.rows.row(state, actions), self.behavior.rows.row(state, actions)
        for action in actions:
            if wanted.chances[action] > 0 and taken.chances[action] == 0 and len(actions) > 1:
                raise SterlingError("behavior never takes an action that the policy may take.")
        action = self.behavior.draw(state, actions, rng)
        chance = self.policy.chance(state, actions, action)
        self.latest[0] = chance / self.behavior.chance(state, actions, action)
        return action

    def ratio(self) -> float:
        return self.latest[0]


@part
class Logged(NamedTuple):
    """On a log, the actions are taken already, and so ρ is known for each row."""

    ratios: Floats
    cursor: Integers
    """Its first entry is the row to come."""

    def act(self, state: Any, actions: Integers, rng: Generator) -> int:
        return 0

    def ratio(self) -> float:
        return self.ratios[self.cursor[0] - 1]


def even(actions: int) -> GivenChoice:
    return GivenChoice(Even(np.ones(actions)))
