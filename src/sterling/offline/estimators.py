"""The six estimators of a policy's value, as their papers write them.

The log has n episodes. At step t, the ratio is ρ_t = π(A_t | S_t) / b(A_t | S_t), and the weight is
W_t = ρ₀ ⋯ ρ_t. An episode's last weight is W, and its return is G.
"""

from typing import NamedTuple

from sterling.arrays import Floats
from sterling.offline.importance import ImportanceWeights, Statistic


class FittedValues(NamedTuple):
    """A model's values of the target policy, along the log."""

    start: Floats
    """v̂(S₀), for each episode."""
    taken: Floats
    """q̂(S_t, A_t), for each row."""
    following: Floats
    """v̂(S_{t+1}), for each row. It is 0 where the episode terminated."""

    def td_errors(self, rewards: Floats, discount: float) -> Floats:
        """δ_t = R_{t+1} + γ v̂(S_{t+1}) − q̂(S_t, A_t)"""
        return rewards + discount * self.following - self.taken


def importance_sampling(weights: ImportanceWeights, returns: Floats) -> Statistic:
    """IS = Σ W G / n (Precup, Sutton and Singh 2000)."""
    return weights.of_whole_episodes().mean(returns)


def weighted_importance_sampling(weights: ImportanceWeights, returns: Floats) -> Statistic:
    """WIS = Σ W G / Σ W (Precup, Sutton and Singh 2000)."""
    return weights.of_whole_episodes().normalized_mean(returns)


def per_decision_importance_sampling(weights: ImportanceWeights, rewards: Floats) -> Statistic:
    """PDIS = Σ_t γ^t Σ W_t R_{t+1} / n (Precup, Sutton and Singh 2000)."""
    return weights.mean(rewards)


def direct_method(start_values: Floats) -> Statistic:
    """DM = Σ v̂(S₀) / n."""
    return Statistic.mean_of(start_values)


def doubly_robust(weights: ImportanceWeights, rewards: Floats, model: FittedValues) -> Statistic:
    """DR = DM + Σ_t γ^t Σ W_t δ_t / n (Jiang and Li 2016)."""
    td_errors = model.td_errors(rewards, weights.discount)
    return weights.mean(td_errors).plus(direct_method(model.start))


def weighted_doubly_robust(
    weights: ImportanceWeights, rewards: Floats, model: FittedValues
) -> Statistic:
    """WDR = DM + Σ_t γ^t Σ W_t δ_t / Σ W_t (Thomas and Brunskill 2016)."""
    td_errors = model.td_errors(rewards, weights.discount)
    return weights.normalized_mean(td_errors).plus(direct_method(model.start))
