"""Choosing among action values: greedily, ε-greedily or by softmax."""

import math
from typing import Any, NamedTuple, Protocol

from numpy.random import Generator

from sterling.arrays import Floats, Integers
from sterling.compiled import part
from sterling.policies.schedules import Rate


@part
class ActionValues(NamedTuple):
    """The actions available in a state, and `values[action]` for each."""

    state: Any
    cell: int
    """Where the state's visits are counted."""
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
        total = 0.0
        for action in self.actions:
            total += self.values[action]
        return total / max(len(self.actions), 1)

    def best_action(self, rng: Generator) -> int:
        """argmax_a Q(S, a), with ties broken uniformly at random."""
        best, choice, ties = -math.inf, 0, 0
        for action in self.actions:
            value = self.values[action]
            if value > best:
                best, choice, ties = value, action, 1
            elif value == best:
                ties += 1
        if ties > 1:
            skip = int(rng.random() * ties)
            for action in self.actions:
                skip -= self.values[action] == best
                if skip < 0:
                    return action
        return choice

    def first_best(self) -> int:
        """argmax_a Q(S, a), where the first of equals wins."""
        best, choice = -math.inf, 0
        for action in self.actions:
            if self.values[action] > best:
                best, choice = self.values[action], action
        return choice

    def averaged_with(self, other: "ActionValues", scratch: Floats) -> "ActionValues":
        for action in self.actions:
            scratch[action] = (self.values[action] + other.values[action]) / 2
        return ActionValues(self.state, self.cell, self.actions, scratch)


@part
class Greedy(NamedTuple):
    unused: int

    def discounted(self, options: ActionValues, discount: float) -> float:
        return discount * options.best_value()


@part
class EpsilonGreedyChoice(NamedTuple):
    """π(a | s) = ε / |A(s)|, with the remaining 1 − ε shared by the best actions."""

    epsilon: Rate

    def choose(self, options: ActionValues, rng: Generator) -> int:
        if rng.random() < self.epsilon.visit(options.cell, 0):
            return options.actions[int(rng.random() * len(options.actions))]
        return options.best_action(rng)

    def expectation(self, options: ActionValues) -> float:
        """Σ_a π(a | S) Q(S, a)"""
        epsilon = self.epsilon.at(options.cell, 0)
        return (1 - epsilon) * options.best_value() + epsilon * options.mean_value()


@part
class SoftmaxChoice(NamedTuple):
    """π(a | s) ∝ exp(Q(s, a) / τ). At τ = 0 it is greedy."""

    temperature: Rate
    scratch: Floats

    def weigh(self, options: ActionValues, temperature: float) -> float:
        """Put each action's weight in the scratch space, and return their sum."""
        best, total = options.best_value(), 0.0
        for action in options.actions:
            gap = best - options.values[action]
            weight = math.exp(-gap / temperature) if gap < 745 * temperature else 1.0 * (gap == 0)
            self.scratch[action] = weight
            total += weight
        return total

    def choose(self, options: ActionValues, rng: Generator) -> int:
        left = rng.random() * self.weigh(options, self.temperature.visit(options.cell, 0))
        for action in options.actions:
            left -= self.scratch[action]
            if left < 0:
                return action
        return options.best_action(rng)

    def expectation(self, options: ActionValues) -> float:
        """Σ_a π(a | S) Q(S, a)"""
        total, mean = self.weigh(options, self.temperature.at(options.cell, 0)), 0.0
        for action in options.actions:
            mean += self.scratch[action] / total * options.values[action]
        return mean


class Behavior(Protocol):
    def choose(self, options: ActionValues, rng: Generator) -> int: ...

    def expectation(self, options: ActionValues) -> float: ...
