"""What bandit agents have in common: each arm's count and mean, and choosing by a score."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.random import Generator

from sterling.arrays import Floats, Integers
from sterling.compiled import part
from sterling.errors import SterlingError
from sterling.functions.encoding import OneHot, Single
from sterling.functions.values import Values
from sterling.policies.exploration import ActionValues
from sterling.simulators.bandits import BanditSource
from sterling.simulators.source import Source
from sterling.simulators.steps import Transition
from sterling.training.agent import Agent
from sterling.training.task import Task
from sterling.training.unused import Unused

SAMPLE_MEAN = -1.0
"""In place of a step size. It cannot be 0, at which a schedule may end."""


@dataclass(frozen=True, kw_only=True)
class BanditAgent(Agent):
    for_bandits: ClassVar[bool] = True
    uses_discount: ClassVar[bool] = False
    uses_continuous_contexts: ClassVar[bool] = False

    def unused_settings(self, task: Task) -> Iterator[Unused]:
        yield from super().unused_settings(task)
        if not (task.is_finite or self.uses_continuous_contexts):
            because, fix = "it tells only finite contexts apart", "LinUCB uses continuous ones."
            yield Unused(type(self).__name__, "context", task.states, because, fix, refused=False)

    def to_run_on(self, source: Source) -> Source:
        if not (
            isinstance(source, BanditSource) or source.simulator is None or source.is_one_step()
        ):
            raise SterlingError(
                f"{type(self).__name__} is for bandits, and in {source.name} an action has "
                "consequences beyond its reward. Use QLearning."
            )
        return super().to_run_on(source)

    def learned(self, rule: Any) -> Any:
        return rule.arms.q


@part
class Blind(NamedTuple):
    """Features that are the same in every context."""

    unused: int

    def of(self, state: Any) -> Single:
        return Single(0)

    def cell(self, state: Any) -> int:
        return 0


@part
class Arms(NamedTuple):
    """Finite contexts are told apart, and continuous ones are ignored."""

    q: Values
    pulls: Floats
    """(contexts, arms + 1). The last column is the total."""
    squares: Floats
    """Each arm's squared deviations."""
    seen: Floats
    """The least reward, the most, and how many were not 0 or 1."""
    scratch: Floats

    @classmethod
    def of(cls, task: Task, initial_value: float = 0.0) -> "Arms":
        rows, width = task.shape if task.is_finite else (1, len(task.actions))
        weights = np.full((rows, width), task.source.sign * float(initial_value))
        q = Values.of(OneHot(rows) if task.is_finite else Blind(0), weights, task.rate(0))
        return cls(
            q,
            np.zeros((rows, width + 1)),
            np.zeros((rows, width)),
            np.array([np.inf, -np.inf, 0]),
            np.zeros(width),
        )

    def add(self, step: Transition, step_size: float) -> None:
        """Q(A) ← Q(A) + α [R − Q(A)], where α is 1 / N(A) for `SAMPLE_MEAN`."""
        cell, arm = self.q.cell(step.state), step.action
        self.pulls[cell, arm] += 1
        self.pulls[cell, len(self.scratch)] += 1
        count, error = self.pulls[cell, arm], step.reward - self.q.weights[cell, arm]
        change = error / count if step_size == SAMPLE_MEAN else step_size * error
        self.q.weights[cell, arm] += change

    def add_with_spread(self, step: Transition) -> None:
        before = self.q.value(step.state, step.action)
        self.add(step, SAMPLE_MEAN)
        cell, reward, seen = self.q.cell(step.state), step.reward, self.seen
        self.squares[cell, step.action] += (reward - before) * (
            reward - self.q.weights[cell, step.action]
        )
        seen[0], seen[1] = min(seen[0], reward), max(seen[1], reward)
        seen[2] += reward != 0 and reward != 1

    def uncertainty(self, cell: int, arm: int) -> float:
        """σ / √N. A few equal rewards prove little, so σ also counts the range of all rewards."""
        squares = self.squares[cell, arm] + (self.seen[1] - self.seen[0]) ** 2
        return math.sqrt(squares) / self.pulls[cell, arm]

    def best(self, actions: Integers, rng: Generator) -> int:
        """By the scores in `scratch`."""
        return ActionValues(0, 0, actions, self.scratch).best_action(rng)


@part
def share(scores: Floats, actions: Integers, action: int) -> float:
    """The chance that an action is chosen as the best, with ties broken at random."""
    best, ties = ActionValues(0, 0, actions, scores).best_value(), 0
    for other in actions:
        ties += scores[other] == best
    return (scores[action] == best) / ties
