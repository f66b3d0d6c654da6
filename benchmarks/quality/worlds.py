"""Simulated worlds, each of which breaks one assumption that is often made of a log.

A world is a function of a number of episodes, a generator and `act`. It calls `act(state, step)`
with an array of the states of all its episodes, gets their actions, and yields their rewards.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np


def trial(n, rng, act):
    """Treating first makes a response likelier. Treating second only costs."""
    first = act(rng.integers(2, size=n), 0)
    yield np.zeros(n)
    response = 1 * (rng.random(n) < 0.3 + 0.4 * first)
    yield 2 * response - 0.6 * act(response, 1) + rng.normal(size=n)


def drifting(n, rng, act):
    """Over eight stages, acting turns from a gain into a loss."""
    state = rng.integers(3, size=n)
    for step in range(8):
        action = act(state, step)
        yield 0.3 * state + action * (0.5 - 0.16 * step) + rng.normal(size=n)
        state = np.where(rng.random(n) < 0.5, rng.integers(2, size=n) + action, state)


def stores(weeks, mean_effect=-0.1):
    """Each store has a level of its own, and its own response to a promotion."""

    def world(n, rng, act):
        level, effect = rng.normal(size=(2, n))
        for week in range(weeks):
            state = rng.integers(3, size=n)
            promoted = act(state, week)
            yield 0.5 * level + promoted * (mean_effect + effect) + rng.normal(size=n)

    return world


def machine(steps):
    """It wears out unless it is serviced. Its output also follows slow swings that nobody logs."""

    def world(n, rng, act):
        wear = np.zeros(n, int)
        swing = np.zeros(n)
        for step in range(steps):
            serviced = act(wear, step)
            yield -wear - 1.5 * serviced + swing + rng.normal(size=n)
            swing = 0.9 * swing + 0.2 * rng.normal(size=n)
            wear = np.where(serviced, 0, np.minimum(wear + (rng.random(n) < 0.3), 3))

    return world


def carry_over(weeks, borrowed, fading=0.0):
    """A promotion gains 0.3 now, and takes `borrowed` from the weeks after. The state hides it."""

    def world(n, rng, act):
        stock = np.zeros(n)
        for week in range(weeks):
            state = rng.integers(2, size=n)
            promoted = act(state, week)
            yield 0.2 * state + 0.3 * promoted - borrowed * stock + rng.normal(size=n)
            stock = fading * stock + (1 - fading) * promoted

    return world


def payoffs(draw, steps=1):
    """Action 1 scales the rewards by 0.9."""

    def world(n, rng, act):
        for step in range(steps):
            action = act(rng.integers(3, size=n), step)
            yield draw(rng, 1 - 0.1 * action)

    return world


def lognormal(rng, scale):
    return scale * rng.lognormal(0, 1.5, len(scale))


def pareto(rng, scale):
    return scale * rng.pareto(2.2, len(scale))


def rare(rng, scale):
    return 1.0 * (rng.random(len(scale)) < 0.004 * scale)


def arms(n, rng, act):
    yield np.array([0.2, 0.0, 0.15])[act(np.zeros(n, int), 0)] + rng.normal(size=n)


def is_sick(X):
    return np.sin(2 * X[:, 0]) > X[:, 1]


def clinic(n, rng, act):
    """A curve in two of six covariates marks the sick. Treating does a little harm."""
    X = rng.normal(size=(n, 6))
    yield -0.05 * act(X, 0) + is_sick(X) + 0.5 * rng.normal(size=n)


def two_visits(n, rng, act):
    """The first treatment helps the young, by way of a marker. The second helps if that is low."""
    X = rng.normal(size=(n, 3))
    first = act(X, 0)
    yield np.zeros(n)
    X = X.copy()
    X[:, 1] = 0.5 * X[:, 1] - 0.6 * first * X[:, 0] + 0.5 * rng.normal(size=n)
    yield X[:, 1] + 0.6 * act(X, 1) * np.sign(-X[:, 1]) + rng.normal(size=n)


def tanks(steps):
    """A level drifts up until it is drained, and costs more than in proportion."""

    def world(n, rng, act):
        level = rng.random(n)
        for step in range(steps):
            drained = act(np.column_stack([level, rng.normal(size=n)]), step)
            yield -(level**2) - drained + 0.5 * rng.normal(size=n)
            level = np.where(drained, 0.3 * level, level) + 0.4 * rng.random(n)

    return world


def by_chance(of_state):
    """A behavior that takes action 1 with a probability that depends on the state."""

    def behavior(state, step):
        chance = np.broadcast_to(of_state(state), len(state))
        return np.column_stack([1 - chance, chance])

    return behavior


EVEN = by_chance(lambda state: 0.5)


class Family(NamedTuple):
    """A way of making logs, and the policy that is evaluated on them."""

    world: Callable
    episodes: int
    discount: float = 1.0
    """Episodes are cut off where it is under 1."""
    behavior: Callable | None = EVEN
    """None stands for Thompson sampling, which adapts after every 20 rows."""
    target: Callable = lambda state: 1


FAMILIES = {
    "stages differ: 2 stages, 300 patients": Family(trial, 300),
    "stages differ: 2 stages, 5,000 patients": Family(trial, 5_000),
    "stages differ: 8 stages, 500 patients": Family(drifting, 500),
    "stages differ: covariates, 1,500 patients": Family(two_visits, 1_500),
    "units differ: 100 stores, 50 weeks": Family(stores(50), 100, 0.9),
    "few episodes: 5 stores, 200 weeks": Family(stores(200), 5, 0.9),
    "few episodes: 10 stores": Family(stores(200), 10, 0.9),
    "few episodes: 30 stores": Family(stores(200), 30, 0.9),
    "few episodes: 10 tanks, covariates": Family(
        tanks(300), 10, 0.9, by_chance(lambda X: 0.4), lambda x: int(x[0] > 0.8)
    ),
    "one episode of 5,000 steps": Family(
        machine(5_000), 1, 0.9, by_chance(lambda wear: 0.2 + 0.1 * wear), lambda wear: int(wear > 0)
    ),
    "carry-over: 4 steps, 300 stores": Family(carry_over(4, 0.6), 300),
    "carry-over: 200 weeks, 20 stores": Family(carry_over(200, 0.6), 20, 0.9),
    "carry-over: hard to detect": Family(carry_over(200, 0.08), 20, 0.9),
    "carry-over: fading by half a week": Family(carry_over(200, 0.6, 0.5), 50, 0.9),
    "adaptive logger: 2,000 pulls": Family(arms, 2_000, behavior=None),
    "heavy tails: lognormal, 500 rows": Family(payoffs(lognormal), 500),
    "heavy tails: Pareto, 100 episodes of 10": Family(payoffs(pareto, 10), 100),
    "rare rewards: 0.4%, 2,000 rows": Family(payoffs(rare), 2_000),
    "nonlinear confounding: 1,000 rows": Family(
        clinic, 1_000, behavior=by_chance(lambda X: 0.2 + 0.6 * is_sick(X))
    ),
    "nonlinear confounding: 8,000 rows": Family(
        clinic, 8_000, behavior=by_chance(lambda X: 0.2 + 0.6 * is_sick(X))
    ),
}
