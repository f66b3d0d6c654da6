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

# Ours. Both were chosen on contextual, Gaussian and Bernoulli bandits, with offsets up to ±100.
_LOG_WEIGHT = 0.5
_OPTIMISM = 2.0

_PULLS, _SQUARED_REWARDS, _SQUARED_ERRORS = range(3)


@dataclass(frozen=True, kw_only=True)
class LinUCB(BanditAgent):
    """LinUCB: upper confidence bounds for a contextual bandit whose rewards are linear.

    Each arm has a ridge regression of its rewards on the features x of the context, with
    A_a = λI + Σ x xᵀ and w_a = A_a⁻¹ Σ R x. It pulls:

        argmax_a  w_a·x + c √(xᵀ A_a⁻¹ x)

    Without `exploration`, the bound adapts to the scale and the offset of the rewards. At pull t,
    c is σ √(½ ln t), where σ is the standard deviation of the regressions' errors. The bound also
    adds 2 ρ λ xᵀ A_a⁻¹ x / xᵀx, where ρ is the rewards' root mean square. That makes up for the
    ridge, which would make an arm with few pulls look poor.

    On a log, the ridge shrinks each arm toward the log's mean reward rather than toward 0, which
    would make a rare arm look cheap.

    References
    ----------
    Li, Chu, Langford and Schapire (2010). Silver, lecture 9.
    """

    exploration: float | None = setting(
        None, "c: a fixed width of the bound, in the rewards' units. By default it is learned."
    )
    regularization: float = setting(1.0, "λ: the ridge penalty on each arm's weights.")
    features: Any = setting(
        None, "The features of a context, as Linear takes them. By default its numbers and a 1."
    )

    uses_continuous_contexts: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.exploration is not None:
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
            width=self._new_width(),
            inverses=np.tile(np.eye(basis.size) / self.regularization, (arms, 1, 1)),
            scratch_scores=np.zeros(arms),
            scratch_gain=np.zeros(basis.size),
        )

    def _new_width(self) -> "FixedWidth | LearnedWidth":
        if self.exploration is None:
            return LearnedWidth(float(self.regularization), np.zeros(3))
        return FixedWidth(float(self.exploration))

    def learned(self, rule: "LinUCBRule") -> Values:
        return rule.q


def _weights_of_mean(log: Log, basis: Basis) -> Floats:
    """The weights that predict the log's mean reward everywhere, if the features allow that."""
    if basis.constant is None:
        return np.zeros(1)
    return log.rows.reward.mean() * basis.constant


@part
class FixedWidth(NamedTuple):
    """The confidence bound of the paper."""

    c: float

    def bonus(self, variance: float, squared_length: float) -> float:
        return self.c * math.sqrt(variance)

    def add(self, reward: float, squared_error: float) -> None:
        pass


@part
class LearnedWidth(NamedTuple):
    """A bound with a term for the rewards' noise, and one for the bias of the ridge toward 0.

    The bound of Abbasi-Yadkori, Pál and Szepesvári (2011) has such terms, with known constants.
    """

    regularization: float
    reward_sums: Floats
    """The pulls, and the sums of their squared rewards and squared errors."""

    def bonus(self, variance: float, squared_length: float) -> float:
        """`variance` is xᵀ A⁻¹ x, and `squared_length` is xᵀx."""
        pulls = self.reward_sums[_PULLS]
        if pulls == 0 or squared_length == 0:
            return 0.0
        noise = self.reward_sums[_SQUARED_ERRORS] / pulls
        typical_reward = math.sqrt(self.reward_sums[_SQUARED_REWARDS] / pulls)
        shrinkage = self.regularization * variance / squared_length
        for_noise = math.sqrt(_LOG_WEIGHT * math.log(pulls + 1) * noise * variance)
        return for_noise + _OPTIMISM * typical_reward * shrinkage

    def add(self, reward: float, squared_error: float) -> None:
        self.reward_sums[_PULLS] += 1
        self.reward_sums[_SQUARED_REWARDS] += reward * reward
        self.reward_sums[_SQUARED_ERRORS] += squared_error


@part
class LinUCBRule(NamedTuple):
    q: Values
    width: FixedWidth | LearnedWidth
    inverses: Floats
    """A⁻¹ for each arm, where A = λI + Σ x xᵀ."""
    scratch_scores: Floats
    scratch_gain: Floats

    def act(self, state: State, actions: Integers, rng: Generator) -> int:
        """argmax_a  w_a·x + c √(xᵀ A_a⁻¹ x)"""
        squared_length = self.squared_length(state)
        for arm in actions:
            bonus = self.width.bonus(self.variance(state, arm), squared_length)
            self.scratch_scores[arm] = self.q.value(state, arm) + bonus
        return argmax(self.scratch_scores, actions, rng)

    def squared_length(self, state: State) -> float:
        """xᵀx"""
        x = self.q.features.of(state)
        total = 0.0
        for i in range(x.size()):
            _, x_i = x.item(i)
            total += x_i * x_i
        return total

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
        self.width.add(step.reward, error * error / k)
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
