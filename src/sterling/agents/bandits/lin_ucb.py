"""LinUCB with disjoint linear models."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.random import Generator

from sterling import checks
from sterling.agents.bandits.arms import greedy_probability
from sterling.agents.bandits.settings import BanditAgent
from sterling.arrays import Floats, Integers
from sterling.compiled import part
from sterling.functions import Linear
from sterling.functions.kinds import Basis, plain_basis
from sterling.functions.values import Values
from sterling.models.log import Log
from sterling.policies.exploration import State, argmax
from sterling.simulators.steps import Transition
from sterling.training.agent import setting
from sterling.training.task import Task
from sterling.training.unused import Unused, unused_exploration


@dataclass(frozen=True, kw_only=True)
class LinUCB(BanditAgent):
    """LinUCB: upper confidence bounds for a contextual bandit whose rewards are linear.

    Each arm has a ridge regression of its rewards on the features x of the context, with
    A_a = λI + Σ x xᵀ and w_a = A_a⁻¹ Σ R x. It pulls:

        argmax_a  w_a·x + c √(xᵀ A_a⁻¹ x)

    On a log, the ridge shrinks each arm toward the log's mean reward rather than toward 0, which
    would make a rare arm look cheap.

    References
    ----------
    Li, Chu, Langford and Schapire (2010). Silver, lecture 9.
    """

    exploration: float = setting(
        1.0, "c: the number of standard errors to add, for rewards whose noise has a variance of 1."
    )
    regularization: float = setting(1.0, "λ: the ridge penalty on each arm's weights.")
    features: Any = setting(
        None, "The features of a context, as Linear takes them. By default its numbers and a 1."
    )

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
        if self.features is None:
            basis = plain_basis(task.states)
        else:
            basis = task.basis(Linear(self.features))
        arms = len(task.actions)
        checks.fits_in_memory("LinUCB", 16 * arms * basis.size**2, "Give it fewer features.")
        weights = np.zeros((basis.size, arms))
        if task.source.log is not None:
            weights += _weights_of_mean(task.source.log, basis)[:, None]
        return LinUCBRule(
            q=Values.of(basis.encoding, weights, task.rate(0)),
            c=float(self.exploration),
            inverses=np.tile(np.eye(basis.size) / self.regularization, (arms, 1, 1)),
            scratch_scores=np.zeros(arms),
            scratch_gain=np.zeros(basis.size),
        )

    def learned(self, rule: "LinUCBRule") -> Values:
        return rule.q


def _weights_of_mean(log: Log, basis: Basis) -> Floats:
    """The weights that predict the log's mean reward everywhere, if the features allow that."""
    if basis.constant is None:
        return np.zeros(1)
    return log.rows.reward.mean() * basis.constant


@part
class LinUCBRule(NamedTuple):
    q: Values
    c: float
    inverses: Floats
    """A⁻¹ for each arm, where A = λI + Σ x xᵀ."""
    scratch_scores: Floats
    scratch_gain: Floats

    def act(self, state: State, actions: Integers, rng: Generator) -> int:
        """argmax_a  w_a·x + c √(xᵀ A_a⁻¹ x)"""
        for arm in actions:
            bonus = self.c * math.sqrt(self.variance(state, arm))
            self.scratch_scores[arm] = self.q.value(state, arm) + bonus
        return argmax(self.scratch_scores, actions, rng)

    def variance(self, state: State, arm: int) -> float:
        """xᵀ A⁻¹ x"""
        x = self.q.features.of(state)
        total = 0.0
        for i in range(x.size()):
            row, x_i = x.item(i)
            for j in range(x.size()):
                column, x_j = x.item(j)
                total += x_i * self.inverses[arm, row, column] * x_j
        return max(total, 0.0)

    def probability(self, state: State, actions: Integers, action: int) -> float:
        return greedy_probability(self.scratch_scores, actions, action)

    def learn(self, step: Transition, rng: Generator) -> None:
        """Recursive least squares, by the Sherman-Morrison formula.

        With g = A⁻¹x and k = 1 + x·g:  w ← w + (R − w·x) g / k;  A⁻¹ ← A⁻¹ − g gᵀ / k
        """
        arm = step.action
        inverse = self.inverses[arm]
        error = step.reward - self.q.value(step.state, arm)
        k = 1 + self.variance(step.state, arm)
        x = self.q.features.of(step.state)
        g = self.scratch_gain
        for row in range(len(g)):
            g[row] = 0
            for i in range(x.size()):
                column, x_i = x.item(i)
                g[row] += inverse[row, column] * x_i
        for row in range(len(g)):
            self.q.weights[row, arm] += error * g[row] / k
            if g[row] != 0:  # With sparse features, most rows do not change.
                for column in range(len(g)):
                    inverse[row, column] -= g[row] * g[column] / k
