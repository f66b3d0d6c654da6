"""How both sides are timed on Pendulum-v1, on one core.

`start(seed)` gives a function that trains for one chunk, and one that acts greedily on a batch.
The first chunk only fills the buffer and compiles, and is not timed.
"""

import os

import gymnasium
import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.timing import best_of, stopwatch

CHUNK = 1_000
MOST_STEPS = 20_000
_GOAL = -200
_SEEDS = 5

if hasattr(os, "sched_setaffinity"):
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])


def _score(act):
    envs = gymnasium.make_vec("Pendulum-v1", 20)
    observations, _ = envs.reset(seed=0)
    total = 0.0
    for _ in range(200):
        observations, rewards, *_ = envs.step(act(observations))
        total += rewards.mean()
    return total


def per_step(start):
    advance, _ = start(0)
    advance()
    with threadpool_limits(1):
        return {"seconds": best_of(advance)[0] / CHUNK}


def _seconds_to_goal(advance, act):
    advance()
    seconds = 0.0
    for _ in range(MOST_STEPS // CHUNK - 1):
        with threadpool_limits(1), stopwatch() as watch:
            advance()
        seconds += watch.seconds
        if _score(act) >= _GOAL:
            return seconds
    return np.inf


def until_solved(start):
    """The median over the seeds."""
    return {"seconds": np.median([_seconds_to_goal(*start(seed)) for seed in range(_SEEDS)])}
