"""SARSA(λ) on MountainCar-v0 in NumPy: 8 tilings of 8 by 8, and dense replacing traces.

The step size is 0.5 / 8, λ is 0.9 and the discount 1. It is greedy, from weights of 0.
"""

import gymnasium as gym
import numpy as np

from benchmarks.timing import mean_return, stopwatch

ENV, TILINGS, TILES = "MountainCar-v0", 8, 8
ALPHA, LAMBDA, GAMMA = 0.5 / TILINGS, 0.9, 1.0

env = gym.make(ENV)
LOW, HIGH = env.observation_space.low.astype(float), env.observation_space.high.astype(float)
ACTIONS, FEATURES = int(env.action_space.n), TILINGS * TILES**2
SCALE = (TILES - 1 + 1 / TILINGS - 1e-6) / (HIGH - LOW)
OFFSETS = np.outer(np.arange(TILINGS), [1, 3]) % TILINGS / TILINGS
FIRST, STRIDES = np.arange(TILINGS) * TILES**2, np.array([1, TILES])


def active_tiles(obs):
    return FIRST + ((obs - LOW) * SCALE + OFFSETS).astype(int) @ STRIDES


def numpy_runs(steps, seeds):
    runs = [numpy_loop(steps, seed) for seed in range(seeds)]
    return {
        "seconds": min(run["seconds"] for run in runs),
        "return": np.mean([run["return"] for run in runs]),
    }


def numpy_loop(steps, seed):
    w, z = np.zeros((2, ACTIONS, FEATURES))

    def choose(observation):
        tiles = active_tiles(observation)
        values = w.take(tiles, axis=1).sum(axis=1)
        action = int(values.argmax())
        return tiles, action, values[action]

    x, a, _ = choose(env.reset(seed=seed)[0])
    with stopwatch() as run:
        for _ in range(steps):
            observation, reward, terminated, truncated, _ = env.step(a)
            x2, a2, q2 = choose(observation)
            delta = reward + (0.0 if terminated else GAMMA * q2) - w[a][x].sum()
            z *= GAMMA * LAMBDA
            z[a][x] = 1.0
            w += ALPHA * delta * z
            x, a = x2, a2
            if terminated or truncated:
                x, a, _ = choose(env.reset()[0])
                z[:] = 0.0
    return {
        "seconds": run.seconds / steps,
        "return": mean_return(env, lambda seen: choose(seen)[1]),
    }
