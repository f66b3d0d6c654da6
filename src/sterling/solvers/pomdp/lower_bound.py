"""The lower bound on the optimal value of a belief: the best of a set of alpha vectors."""

from typing import NamedTuple

import numpy as np

from sterling.arrays import Flags, Floats, Integers
from sterling.compiled import part

STORED, ACTIVE = range(2)
"""The places in `AlphaVectors.counters`."""


@part
def best_alpha_vector(
    vectors: Floats, first: int, stop: int, states: Integers, belief: Floats, scores: Floats
) -> int:
    """The best of the columns first:stop of `vectors`. Each one's value is left in `scores`."""
    values = scores[first:stop]
    for i in range(len(values)):
        values[i] = 0
    for k in range(len(states)):
        weight = belief[k]
        if weight != 0:
            row = vectors[states[k]][first:stop]
            for i in range(len(values)):
                values[i] += weight * row[i]
    best = 0
    best_value = values[0]
    for i in range(1, len(values)):
        if values[i] > best_value:
            best = i
            best_value = values[i]
    return first + best


@part
class AlphaVectors(NamedTuple):
    """Conditional plans, each with its alpha vector, its first action and its successors.

    Every plan that another goes on with is kept, so that the policy earns what its vectors say.
    Only the plans that have lately been best at some belief are active, and are searched.
    """

    counters: Integers
    vectors: Floats
    """(plans, S)"""
    actions: Integers
    successors: Integers
    """(plans, observations): the plan to go on with."""
    active: Floats
    """(S, active plans): a copy of their vectors, laid out for the search."""
    plan_of: Integers
    """The plan of each column of `active`."""
    was_best: Flags
    """Whether each active plan has been the best since the last pruning."""
    scratch_scores: Floats

    @classmethod
    def of_blind_policies(cls, values: Floats, num_observations: int) -> "AlphaVectors":
        """A plan for each action, which takes it for ever. `values` is (S, A)."""
        count = values.shape[1]
        plans = np.arange(count)
        return cls(
            counters=np.array([count, count]),
            vectors=values.T.copy(),
            actions=plans,
            successors=np.repeat(plans[:, None], num_observations, axis=1),
            active=values,
            plan_of=plans,
            was_best=np.ones(count, bool),
            scratch_scores=np.zeros(count),
        )

    def best(self, states: Integers, belief: Floats) -> tuple[int, float]:
        """The best active plan at a belief, and its value."""
        scores = self.scratch_scores
        column = best_alpha_vector(self.active, 0, self.counters[ACTIVE], states, belief, scores)
        self.was_best[column] = True
        return self.plan_of[column], scores[column]

    def keep_new_plan(self) -> None:
        """Store and activate the plan that has been written after the last one."""
        plan = self.counters[STORED]
        column = self.counters[ACTIVE]
        for state in range(len(self.active)):
            self.active[state, column] = self.vectors[plan, state]
        self.plan_of[column] = plan
        self.was_best[column] = True
        self.counters[STORED] = plan + 1
        self.counters[ACTIVE] = column + 1
