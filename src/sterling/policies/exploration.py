"""Choosing among action values: greedily, ε-greedily or by softmax."""

import math
from typing import Any, NamedTuple, Protocol, TypeAlias

from numpy.random import Generator

from sterling.arrays import Array, Floats, Integers
from sterling.compiled import part
from sterling.policies.schedules import Rate

State: TypeAlias = int | Array
"""A state as a rule sees it: its position in a finite space, or else a vector."""

_UNDERFLOW = 745
"""exp(−x) is 0 in floating point for any x above this."""


@part
def random_action(actions: Integers, rng: Generator) -> int:
    """One of the actions, uniformly at random."""
    return actions[int(rng.random() * len(actions))]


@part
class ActionValues(NamedTuple):
    """Q(S, ·): the actions that are available in a state, and `values[action]` for each."""

    state: Any
    cell: int
    """The index under which schedules count the state's visits."""
    actions: Integers
    values: Floats

    def best_value(self) -> float:
        """max_a Q(S, a), which is 0 where there is no action."""
        if len(self.actions) == 0:
            return 0.0
        best = -math.inf
        for action in self.actions:
            value = self.values[action]
            best = value if value > best else best
        return best

    def mean_value(self) -> float:
        """The mean of Q(S, a) over the actions, which is 0 where there is none."""
        total = 0.0
        for action in self.actions:
            total += self.values[action]
        return total / max(len(self.actions), 1)

    def best_action(self, rng: Generator) -> int:
        """argmax_a Q(S, a), with ties broken uniformly at random."""
        best = -math.inf
        choice = 0
        ties = 0
        for action in self.actions:
            value = self.values[action]
            if value > best:
                best = value
                choice = action
                ties = 1
            elif value == best:
                ties += 1
        if ties > 1:
            ties_to_skip = int(rng.random() * ties)
            for action in self.actions:
                if self.values[action] == best:
                    ties_to_skip -= 1
                if ties_to_skip < 0:
                    return action
        return choice

    def first_best(self) -> int:
        """argmax_a Q(S, a), where the first of equals wins."""
        best = -math.inf
        choice = 0
        for action in self.actions:
            if self.values[action] > best:
                best = self.values[action]
                choice = action
        return choice

    def averaged_with(self, other: "ActionValues", scratch: Floats) -> "ActionValues":
        """The mean of two estimates for one state, which is written to `scratch`."""
        for action in self.actions:
            scratch[action] = (self.values[action] + other.values[action]) / 2
        return ActionValues(self.state, self.cell, self.actions, scratch)


@part
def argmax(values: Floats, actions: Integers, rng: Generator) -> int:
    """The available action with the highest value, with ties broken uniformly at random."""
    return ActionValues(0, 0, actions, values).best_action(rng)


@part
def maximum(values: Floats, actions: Integers) -> float:
    """The highest value of an available action, or 0 where there is none."""
    return ActionValues(0, 0, actions, values).best_value()


class Behavior(Protocol):
    """The policy π by which a control agent acts, given its action values."""

    def choose(self, q: ActionValues, rng: Generator, /) -> int:
        """A ~ π(· | S)"""

    def expectation(self, q: ActionValues, /) -> float:
        """Σ_a π(a | S) Q(S, a)"""


@part
class EpsilonGreedyChoice(NamedTuple):
    """π(a | s) = ε / |A(s)|, with the remaining 1 − ε shared by the best actions."""

    epsilon: Rate

    def choose(self, q: ActionValues, rng: Generator) -> int:
        if rng.random() < self.epsilon.visit(q.cell, 0):
            # Written out, because a method is bounds-checked when a user's rule calls it.
            return q.actions[int(rng.random() * len(q.actions))]
        return q.best_action(rng)

    def expectation(self, q: ActionValues) -> float:
        """Σ_a π(a | S) Q(S, a)"""
        epsilon = self.epsilon.at(q.cell, 0)
        return (1 - epsilon) * q.best_value() + epsilon * q.mean_value()


@part
class SoftmaxChoice(NamedTuple):
    """Boltzmann exploration: π(a | s) ∝ exp(Q(s, a) / τ). At τ = 0 it is greedy."""

    temperature: Rate
    scratch_weights: Floats

    def set_weights(self, q: ActionValues, temperature: float) -> float:
        """Give each action the weight exp((Q(S, a) − max Q) / τ), and return their sum."""
        best = q.best_value()
        total = 0.0
        for action in q.actions:
            gap = best - q.values[action]
            if gap < _UNDERFLOW * temperature:
                weight = math.exp(-gap / temperature)
            else:
                weight = 1.0 if gap == 0 else 0.0
            self.scratch_weights[action] = weight
            total += weight
        return total

    def choose(self, q: ActionValues, rng: Generator) -> int:
        total = self.set_weights(q, self.temperature.visit(q.cell, 0))
        remaining = rng.random() * total
        for action in q.actions:
            remaining -= self.scratch_weights[action]
            if remaining < 0:
                return action
        return q.best_action(rng)  # Only rounding leads here.

    def expectation(self, q: ActionValues) -> float:
        """Σ_a π(a | S) Q(S, a)"""
        total = self.set_weights(q, self.temperature.at(q.cell, 0))
        mean = 0.0
        for action in q.actions:
            mean += self.scratch_weights[action] / total * q.values[action]
        return mean
