"""LinUCB with disjoint linear models."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.random import Generator

from sterling import checks
from sterling.agents.bandits.arms import greedy_probability
from sterling.agents.bandits.ridge import AdaptiveRidge, FixedRidge
from sterling.agents.bandits.settings import BanditAgent
from sterling.arrays import Floats, Integers
from sterling.compiled import part
from sterling.functions import Linear
from sterling.functions.features import Features
from sterling.functions.kinds import Basis, plain_basis
from sterling.functions.values import Values
from sterling.models.log import Log
from sterling.policies.exploration import State, argmax
from sterling.simulators.steps import Transition
from sterling.training.agent import setting
from sterling.training.task import Task
from sterling.training.unused import Unused, unused_exploration

# Ours. Both were chosen on contextual, Gaussian and Bernoulli bandits.
_LOG_WEIGHT = 0.5
_OPTIMISM = 2.0

_PULLS, _SQUARED_DEVIATIONS, _SQUARED_ERRORS = range(3)


@dataclass(frozen=True, kw_only=True)
class LinUCB(BanditAgent):
    """LinUCB: upper confidence bounds for a contextual bandit whose rewards are linear.

    Each arm has a ridge regression of its rewards on the features x of the context, with
    A_a = λI + Σ x xᵀ and w_a = A_a⁻¹ Σ R x. It pulls:

        argmax_a  w_a·x + c √(xᵀ A_a⁻¹ x)

    Without `exploration`, its choices do not depend on the units of the rewards or the context:

    - The ridge shrinks each arm toward the mean of all rewards, rather than toward 0. With
      `RadialBasis` or a function as `features`, which may lack a constant, it is still toward 0.
    - By default λ is 1 for one-hot features and for kinds such as `Tiles`, which have no units. For
      other numbers it is a millionth of the square of each one's first value. On a log, it is the
      variance of each of the context's numbers.
    - At pull t, c is σ √(½ ln t), where σ is the standard deviation of the regressions' errors.
    - The bound adds a term that falls from 2 ρ in proportion to xᵀ A_a⁻¹ x, where ρ is the rewards'
      root mean square about the ridge's center. A good arm is then not dropped after a few pulls.

    With `exploration`, it is the paper's rule, whose ridge is toward 0. On a log the ridge is still
    toward the mean reward, so that a rare arm does not look cheap.

    References
    ----------
    Li, Chu, Langford and Schapire (2010). Silver, lecture 9.
    """

    exploration: float | None = setting(
        None, "c: a fixed width of the bound, in the rewards' units. By default it is learned."
    )
    regularization: float | None = setting(
        None,
        "λ: the ridge penalty on each arm's weights. By default it suits the scale of each "
        "feature, or is 1 if `exploration` is given.",
    )
    features: Any = setting(
        None, "The features of a context, as Linear takes them. By default its numbers and a 1."
    )

    uses_continuous_contexts: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.exploration is not None:
            checks.number("exploration", self.exploration, 0)
        if self.regularization is not None:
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
        variances = np.full(basis.size, 1 / (self.regularization or 1.0))
        width: FixedWidth | LearnedWidth
        ridge: FixedRidge | AdaptiveRidge
        if self.exploration is None:
            finds_scales = self.regularization is None and self._has_units(basis)
            if finds_scales:
                variances = self._first_variances(task, basis)
            width = LearnedWidth(np.zeros(3))
            ridge = AdaptiveRidge.of(variances, basis.constant, arms, finds_scales)
        else:
            if task.source.log is not None:
                weights += _weights_of_mean(task.source.log, basis)[:, None]
            width = FixedWidth(float(self.exploration))
            ridge = FixedRidge(0)
        inverse = np.diag(np.nan_to_num(variances, posinf=0))
        return LinUCBRule(
            q=Values.of(basis.encoding, weights, task.rate(0)),
            width=width,
            ridge=ridge,
            inverses=np.tile(inverse, (arms, 1, 1)),
            scratch_scores=np.zeros(arms),
            scratch_gain=np.zeros(basis.size),
        )

    def _has_units(self, basis: Basis) -> bool:
        """Whether the features are the user's own numbers, whose scale is unknown."""
        are_indicators = basis.binary and basis.constant is not None
        return not (are_indicators or isinstance(self.features, Features))

    def _first_variances(self, task: Task, basis: Basis) -> Floats:
        """1 / λ, where a log shows the scale of the context's numbers, and otherwise infinity."""
        variances = np.full(basis.size, np.inf)
        if task.source.log is not None and self.features is None:
            spreads = task.source.log.rows.state.var(axis=0, dtype=float)
            np.divide(1, spreads, out=variances[:-1], where=spreads > 0)
        return variances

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

    def bonus(self, variance: float, untried_variance: float) -> float:
        return self.c * math.sqrt(variance)

    def add(self, deviation: float, squared_error: float) -> None:
        pass


@part
class LearnedWidth(NamedTuple):
    """A bound with a term for the rewards' noise, and one for the bias of a few pulls.

    The bound of Abbasi-Yadkori, Pál and Szepesvári (2011) has such terms, with known constants.
    """

    reward_sums: Floats
    """The pulls, and the sums of squared deviations from the ridge's center and squared errors."""

    def bonus(self, variance: float, untried_variance: float) -> float:
        """`variance` is xᵀ A⁻¹ x, and `untried_variance` is that of an arm with no pulls."""
        pulls = self.reward_sums[_PULLS]
        if pulls == 0 or untried_variance == 0:
            return 0.0
        noise = self.reward_sums[_SQUARED_ERRORS] / pulls
        spread = math.sqrt(self.reward_sums[_SQUARED_DEVIATIONS] / pulls)
        for_noise = math.sqrt(_LOG_WEIGHT * math.log(pulls + 1) * noise * variance)
        return for_noise + _OPTIMISM * spread * min(variance / untried_variance, 1.0)

    def add(self, deviation: float, squared_error: float) -> None:
        self.reward_sums[_PULLS] += 1
        self.reward_sums[_SQUARED_DEVIATIONS] += deviation * deviation
        self.reward_sums[_SQUARED_ERRORS] += squared_error


@part
class LinUCBRule(NamedTuple):
    q: Values
    width: FixedWidth | LearnedWidth
    ridge: FixedRidge | AdaptiveRidge
    inverses: Floats
    """A⁻¹ for each arm, where A = λI + Σ x xᵀ."""
    scratch_scores: Floats
    scratch_gain: Floats

    def act(self, state: State, actions: Integers, rng: Generator) -> int:
        """argmax_a  w_a·x + c √(xᵀ A_a⁻¹ x)"""
        self.ridge.rescale(state, self.q, self.inverses)
        untried_variance = self.ridge.untried_variance(state, self.q)
        for arm in actions:
            bonus = self.width.bonus(self.variance(state, arm), untried_variance)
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
        self.ridge.rescale(step.state, self.q, self.inverses)
        deviation = self.ridge.recenter(step.reward, self.q)
        arm = step.action
        inverse = self.inverses[arm]
        error = step.reward - self.q.value(step.state, arm)
        k = 1 + self.variance(step.state, arm)
        self.width.add(deviation, error * error / k)
        x = self.q.features.of(step.state)
        g = self.scratch_gain
        for row in range(len(g)):
            g[row] = 0
            for i in range(x.size()):
                column, x_i = x.item(i)
                g[row] += inverse[row, column] * x_i
        self.ridge.learn(step.state, arm, self.q, g, k)
        for row in range(len(g)):
            self.q.weights[row, arm] += error * g[row] / k
            if g[row] != 0:  # With sparse features, most rows do not change.
                for column in range(len(g)):
                    inverse[row, column] -= g[row] * g[column] / k
