"""A policy that the user gave, in the form that compiled code follows or evaluates."""

from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.random import Generator

from sterling.arrays import Array, Flags, Floats, Integers
from sterling.compiled import Callback, part
from sterling.compiled.rows import put
from sterling.errors import SterlingError
from sterling.policies.exploration import ActionValues, State


class NoAvailableAction(Exception):
    """A policy has no available action in a state that was reached."""


class ProbabilityRow(NamedTuple):
    """π(· | S), up to a factor. It is wrapped because a part's method cannot return a bare view."""

    probabilities: Floats


@part
class Tabulated(NamedTuple):
    """A policy that is an (S, A) array of probabilities."""

    table: Floats

    def row(self, state: State, actions: Integers) -> ProbabilityRow:
        return ProbabilityRow(self.table[state])


@part
class Uniform(NamedTuple):
    """The uniformly random policy."""

    ones: Floats

    def row(self, state: State, actions: Integers) -> ProbabilityRow:
        return ProbabilityRow(self.ones)


@part
class Called(NamedTuple):
    """A policy that is a Python function. It reads the state and the mask, and writes a row."""

    function: Callback
    scratch_state: Array
    scratch_mask: Flags
    scratch_probabilities: Floats

    def row(self, state: State, actions: Integers) -> ProbabilityRow:
        put(self.scratch_state, 0, state)
        for action in range(len(self.scratch_mask)):
            self.scratch_mask[action] = False
        for action in actions:
            self.scratch_mask[action] = True
        self.function.run()
        return ProbabilityRow(self.scratch_probabilities)


@part
class GivenChoice(NamedTuple):
    """π(a | s), rescaled over the actions that are available."""

    rows: Tabulated | Uniform | Called

    def available_total(self, probabilities: Floats, actions: Integers) -> float:
        """The sum over the available actions. Where there is a choice, it must not be 0."""
        total = 0.0
        for action in actions:
            total += probabilities[action]
        if total == 0 and len(actions) > 1:
            raise NoAvailableAction
        return total

    def require_action(self, state: State, actions: Integers) -> None:
        """Raise `NoAvailableAction` if the policy takes none of the available actions."""
        self.available_total(self.rows.row(state, actions).probabilities, actions)

    def draw(self, state: State, actions: Integers, rng: Generator) -> int:
        """A ~ π(· | S)"""
        return self.draw_with_probability(state, actions, rng)[0]

    def draw_with_probability(
        self, state: Any, actions: Integers, rng: Generator
    ) -> tuple[int, float]:
        """A ~ π(· | S), and π(A | S)"""
        if len(actions) == 1:
            return actions[0], 1.0
        probabilities = self.rows.row(state, actions).probabilities
        total = self.available_total(probabilities, actions)
        remaining = rng.random() * total
        choice = actions[0]
        for action in actions:
            if probabilities[action] > 0 and remaining >= 0:
                choice = action
                remaining -= probabilities[action]
        return choice, probabilities[choice] / total

    def probability(self, state: State, actions: Integers, action: int) -> float:
        """π(A | S)"""
        if len(actions) == 1:
            return 1.0
        probabilities = self.rows.row(state, actions).probabilities
        return probabilities[action] / self.available_total(probabilities, actions)

    def choose(self, q: ActionValues, rng: Generator) -> int:
        """As a control agent's `Behavior`, it ignores the values."""
        return self.draw(q.state, q.actions, rng)

    def expectation(self, q: ActionValues) -> float:
        """Σ_a π(a | S) Q(S, a), or the plain mean where the policy is not defined"""
        probabilities = self.rows.row(q.state, q.actions).probabilities
        weighted_sum = 0.0
        total = 0.0
        for action in q.actions:
            weighted_sum += probabilities[action] * q.values[action]
            total += probabilities[action]
        return weighted_sum / total if total > 0 else q.mean_value()


def even(actions: int) -> GivenChoice:
    """The uniformly random policy over so many actions."""
    return GivenChoice(Uniform(np.ones(actions)))


@part
class OnPolicy(NamedTuple):
    """Follows the policy that is being evaluated, so ρ = 1."""

    policy: GivenChoice

    def act(self, state: State, actions: Integers, rng: Generator) -> int:
        return self.policy.draw(state, actions, rng)

    def ratio(self) -> float:
        return 1.0


@part
class OffPolicy(NamedTuple):
    """Follows `behavior`, and notes ρ = π(A | S) / b(A | S) for the action that it took."""

    policy: GivenChoice
    behavior: GivenChoice
    latest: Floats
    """One item, ρ of the latest action."""

    def act(self, state: State, actions: Integers, rng: Generator) -> int:
        self.require_coverage(state, actions)
        action = self.behavior.draw(state, actions, rng)
        pi = self.policy.probability(state, actions, action)
        b = self.behavior.probability(state, actions, action)
        self.latest[0] = pi / b
        return action

    def require_coverage(self, state: State, actions: Integers) -> None:
        pi = self.policy.rows.row(state, actions).probabilities
        b = self.behavior.rows.row(state, actions).probabilities
        for action in actions:
            if pi[action] > 0 and b[action] == 0 and len(actions) > 1:
                raise SterlingError("behavior never takes an action that the policy may take.")

    def ratio(self) -> float:
        return self.latest[0]


@part
class Logged(NamedTuple):
    """On a log, the actions are taken already, and so ρ is known for each row."""

    ratios: Floats
    cursor: Integers
    """Its first item is the log's next row."""

    def act(self, state: State, actions: Integers, rng: Generator) -> int:
        """The log overrides this action with its own."""
        return 0

    def ratio(self) -> float:
        return self.ratios[self.cursor[0] - 1]


Policies: TypeAlias = OnPolicy | OffPolicy | Logged
"""How a prediction agent acts. `ratio()` is the importance ratio ρ of the latest action."""
