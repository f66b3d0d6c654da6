"""The ridge of LinUCB's regressions, as a prior on each arm's weights."""

from typing import NamedTuple

import numpy as np

from sterling.arrays import Floats, frozen
from sterling.compiled import part
from sterling.functions.values import Values
from sterling.policies.exploration import State

WEAK_RIDGE = 1e-6
"""Ours. A feature of unknown scale has this ridge, times the square of its first value."""

_LARGEST_VARIANCE = 1e12
"""Ours. Past this x² / λ, the Sherman-Morrison formula would keep under four digits."""

_LEAST_SQUARE = 1e-100
"""A feature whose square is less counts as 0, so that products of two 1 / λ stay finite."""


@part
class FixedRidge(NamedTuple):
    """The ridge of the paper, which never changes."""

    unused: int

    def rescale(self, state: State, q: Values, inverses: Floats) -> None:
        pass

    def recenter(self, reward: float, q: Values) -> float:
        return reward

    def untried_variance(self, state: State, q: Values) -> float:
        return 0.0

    def learn(self, state: State, arm: int, q: Values, gain: Floats, k: float) -> None:
        pass


@part
class AdaptiveRidge(NamedTuple):
    """A ridge toward the weights m u, which predict the mean reward m in every context.

    With the penalties Λ = diag(λ), an arm's weights are A⁻¹ (Σ R x + m Λ u).
    """

    is_centered: bool
    """Whether the features can express a constant. If not, m and u are 0."""
    finds_scales: bool
    constant: Floats
    """u, which is read-only and so is not saved."""
    variances: Floats
    """1 / λ for each feature. It is infinite until the feature has shown its scale."""
    center: Floats
    """m, and the number of rewards in it."""
    sensitivities: Floats
    """A⁻¹ Λ u, the derivative of the weights by m, with a column for each arm."""

    @classmethod
    def of(
        cls, variances: Floats, constant: Floats | None, arms: int, finds_scales: bool
    ) -> "AdaptiveRidge":
        u = np.zeros(len(variances))
        if constant is not None:
            u += constant
        return cls(
            is_centered=constant is not None,
            finds_scales=finds_scales,
            constant=frozen(u),
            variances=variances,
            center=np.zeros(2),
            sensitivities=np.tile(u[:, None], (1, arms)),
        )

    def rescale(self, state: State, q: Values, inverses: Floats) -> None:
        """Give a feature its λ at its first value that is not 0.

        If a later value dwarfs that one, the feature's weights start again from the prior.
        """
        if not self.finds_scales:
            return
        x = q.features.of(state)
        for i in range(x.size()):
            feature, value = x.item(i)
            square = value * value
            if square > _LEAST_SQUARE and square * self.variances[feature] > _LARGEST_VARIANCE:
                self.variances[feature] = 1 / (WEAK_RIDGE * square)
                self.restart(feature, q, inverses)

    def restart(self, feature: int, q: Values, inverses: Floats) -> None:
        for arm in range(len(inverses)):
            for other in range(len(self.variances)):
                inverses[arm, feature, other] = 0.0
                inverses[arm, other, feature] = 0.0
            inverses[arm, feature, feature] = self.variances[feature]
            self.sensitivities[feature, arm] = self.constant[feature]
            q.weights[feature, arm] = self.center[0] * self.constant[feature]

    def recenter(self, reward: float, q: Values) -> float:
        """Add a reward to m, and move the weights with it. Returns the reward less m."""
        if self.is_centered:
            self.center[1] += 1
            change = (reward - self.center[0]) / self.center[1]
            self.center[0] += change
            for feature in range(len(self.variances)):
                for arm in range(q.weights.shape[1]):
                    q.weights[feature, arm] += change * self.sensitivities[feature, arm]
        return reward - self.center[0]

    def untried_variance(self, state: State, q: Values) -> float:
        """xᵀ A⁻¹ x for an arm that has not been pulled.

        A weak ridge makes that huge, so each feature then counts as 1, as if its λ were x². With
        no center it stays huge, or the rewards' offset would weigh on the bound for too long.
        """
        counts_features = self.finds_scales and self.is_centered
        x = q.features.of(state)
        total = 0.0
        for i in range(x.size()):
            feature, value = x.item(i)
            square = value * value
            if square > _LEAST_SQUARE:
                total += 1.0 if counts_features else square * self.variances[feature]
        return total

    def learn(self, state: State, arm: int, q: Values, gain: Floats, k: float) -> None:
        """The sensitivities learn as the weights do, but from a reward of 0."""
        x = q.features.of(state)
        error = 0.0
        for i in range(x.size()):
            feature, value = x.item(i)
            error -= self.sensitivities[feature, arm] * value
        for feature in range(len(gain)):
            self.sensitivities[feature, arm] += error * gain[feature] / k
