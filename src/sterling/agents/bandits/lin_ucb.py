"""LinUCB with a model for each arm (Li et al. 2010; Silver, lecture 9)."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.random import Generator

from sterling import checks
from sterling.agents.bandits.arms import BanditAgent, share
from sterling.arrays import Floats, Integers
from sterling.compiled import part
from sterling.functions import Linear
from sterling.functions.kinds import plain_basis
from sterling.functions.values import Values
from sterling.policies.exploration import ActionValues
from sterling.simulators.steps import Transition
from sterling.training.agent import setting
from sterling.training.task import Task
from sterling.training.unused import Unused, unused_exploration


@dataclass(frozen=True, kw_only=True)
class LinUCB(BanditAgent):
    """Fits each arm's reward to the context by ridge regression, and adds its uncertainty."""

    exploration: float = setting(1.0, "c: how many standard errors to add.")
    regularization: float = setting(1.0, "The ridge.")
    features: Any = setting(None, "As for Linear. By default, the context's numbers and a 1.")

    uses_continuous_contexts: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.number("exploration", self.exploration, 0)
        checks.number("regularization", self.regularization, 0, above=True)

    def unused_settings(self, task: Task) -> Iterator[Unused]:
        yield from super().unused_settings(task)
        if task.is_logged:
            yield from unused_exploration(self, "exploration")

    def build(self, task: Task) -> "LinUCBRule":
        basis = (
            plain_basis(task.states) if self.features is None else task.basis(Linear(self.features))
        )
        size, width = basis.size, len(task.actions)
        checks.fits_in_memory("LinUCB", 16 * width * size**2, "Give it fewer features.")
        q = Values.of(basis.encoding, np.zeros((size, width)), task.rate(0))
        inverses = np.tile(np.eye(size) / self.regularization, (width, 1, 1))
        return LinUCBRule(q, float(self.exploration), inverses, np.zeros(width), np.zeros(size))

    def learned(self, rule: Any) -> Any:
        return rule.q


@part
class LinUCBRule(NamedTuple):
    q: Values
    c: float
    inverses: Floats
    """A⁻¹ for each arm, where A = λI + Σ x xᵀ."""
    scratch_scores: Floats
    scratch_gain: Floats

    def variance(self, state: Any, arm: int) -> float:
        """xᵀ A⁻¹ x"""
        x, total = self.q.features.of(state), 0.0
        for i in range(x.size()):
            for j in range(x.size()):
                total += (
                    x.item(i)[1] * self.inverses[arm, x.item(i)[0], x.item(j)[0]] * x.item(j)[1]
                )
        return max(total, 0.0)

    def act(self, state: Any, actions: Integers, rng: Generator) -> int:
        for arm in actions:
            bonus = self.c * math.sqrt(self.variance(state, arm))
            self.scratch_scores[arm] = self.q.value(state, arm) + bonus
        return ActionValues(0, 0, actions, self.scratch_scores).best_action(rng)

    def chance(self, state: Any, actions: Integers, action: int) -> float:
        return share(self.scratch_scores, actions, action)

    def learn(self, step: Transition, rng: Generator) -> None:
        """With g = A⁻¹x and k = 1 + x·g:  w ← w + (R − w·x) g / k;  A⁻¹ ← A⁻¹ − g gᵀ / k"""
        arm, g, inverse = step.action, self.scratch_gain, self.inverses[step.action]
        error, k = step.reward - self.q.value(step.state, arm), 1 + self.variance(step.state, arm)
        x = self.q.features.of(step.state)
        for row in range(len(g)):
            g[row] = 0
            for i in range(x.size()):
                g[row] += inverse[row, x.item(i)[0]] * x.item(i)[1]
        for row in range(len(g)):
            self.q.weights[row, arm] += error * g[row] / k
            for column in range(len(g) if g[row] else 0):
                inverse[row, column] -= g[row] * g[column] / k
