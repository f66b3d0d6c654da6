"""Randomized trials with covariates, whose effects are known."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

COVARIATES = 8


class Trial(NamedTuple):
    effects: Callable
    """Those of the arms after the first, for rows of covariates."""
    level: Callable = lambda X: X[:, 0] + 0.5 * X[:, 3]
    arms: int = 2


TRIALS = {
    "the same for all": Trial(lambda X: [np.full(len(X), 0.3)]),
    "a threshold": Trial(lambda X: [np.where(X[:, 1] > 0.5, 0.6, -0.3)]),
    "a corner": Trial(lambda X: [np.where((X[:, 1] > 0) & (X[:, 2] < 0.3), 0.8, -0.4)]),
    "a slope": Trial(lambda X: [0.3 * (X[:, 1] + X[:, 2])]),
    "a checkerboard": Trial(lambda X: [0.5 * np.sign(X[:, 1] * X[:, 2])]),
    "a curved outcome": Trial(
        lambda X: [0.4 * X[:, 1]], lambda X: X[:, 0] ** 2 + np.sin(2 * X[:, 2])
    ),
    "three arms": Trial(lambda X: [0.5 * X[:, 1], 0.3 - 0.6 * (X[:, 2] > 0)], arms=3),
    "a faint effect": Trial(lambda X: [0.1 * X[:, 1]]),
}


def _means(trial, X):
    return np.column_stack([np.zeros(len(X)), *trial.effects(X)])


def simulate(trial, rows, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, COVARIATES))
    action = rng.integers(trial.arms, size=rows)
    reward = trial.level(X) + _means(trial, X)[np.arange(rows), action] + rng.normal(size=rows)
    return X, action, reward


def gain(trial, policy):
    """Over choosing at random. `policy` gives a row of probabilities for each row of covariates."""
    X = np.random.default_rng(10**6).normal(size=(50_000, COVARIATES))
    return float(((policy(X) - 1 / trial.arms) * _means(trial, X)).sum(axis=1).mean())
