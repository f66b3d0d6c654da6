"""A finite model that compiled code writes one outcome at a time, and then solves."""

import math
from typing import NamedTuple

import numpy as np

from sterling.arrays import INDEX, Floats, Integers
from sterling.compiled import part
from sterling.policies.distributions import ActionMasks
from sterling.policies.exploration import maximum

_ROUNDING = 1e-14
"""A change that is a smaller share of a value than this may never go away."""


@part
class SparseModel(NamedTuple):
    """The pairs of a state and an action are written in order, each from `begin` to `end`."""

    rewards: Floats
    """r(s, a)."""
    starts: Integers
    """Where each pair's outcomes start. The next pair's start is where they end."""
    next_states: Integers
    weights: Floats
    """Each outcome's probability, once its pair has ended."""

    @classmethod
    def empty(cls, states: int, actions: int, most_outcomes: int) -> "SparseModel":
        pairs = states * actions
        return cls(
            rewards=np.zeros((states, actions)),
            starts=np.zeros(pairs + 1, INDEX),
            next_states=np.zeros(pairs * most_outcomes, INDEX),
            weights=np.zeros(pairs * most_outcomes),
        )

    def begin(self, state: int, action: int) -> int:
        """Returns the pair's number."""
        pair = state * self.rewards.shape[1] + action
        self.starts[pair + 1] = self.starts[pair]
        return pair

    def add(self, pair: int, next_state: int, weight: float) -> None:
        outcome = self.starts[pair + 1]
        self.next_states[outcome] = next_state
        self.weights[outcome] = weight
        self.starts[pair + 1] = outcome + 1

    def end(self, pair: int) -> float:
        """Divide the pair's weights by their sum, and return that."""
        total = 0.0
        for outcome in range(self.starts[pair], self.starts[pair + 1]):
            total += self.weights[outcome]
        for outcome in range(self.starts[pair], self.starts[pair + 1]):
            self.weights[outcome] /= total
        return total

    def value_iteration(
        self, offered: ActionMasks, discount: float, tolerance: float, q: Floats, v: Floats
    ) -> None:
        """Q(s, a) ← r(s, a) + γ Σ p(s′ | s, a) V(s′), until V is right to the tolerance"""
        change = math.inf
        while change > tolerance * (1 - discount):
            change = 0.0
            for state in range(len(q)):
                actions = offered.at(state).actions
                for action in actions:
                    pair = state * q.shape[1] + action
                    future = 0.0
                    for outcome in range(self.starts[pair], self.starts[pair + 1]):
                        future += self.weights[outcome] * v[self.next_states[outcome]]
                    q[state, action] = self.rewards[state, action] + discount * future
                max_q = maximum(q[state], actions)
                if max_q == -math.inf:  # None of the actions has been tried.
                    max_q = 0.0
                change = max(change, abs(max_q - v[state]) - _ROUNDING * abs(max_q))
                v[state] = max_q
