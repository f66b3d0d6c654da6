"""The default agents on Gymnasium's harder problems: python run.py benchmark unseen [PART...]

`tuning` has problems on which the defaults were chosen, and `confirming` those on which they were
not, but for one look at LunarLander that docs/quality.md describes. They need
`pip install 'gymnasium[box2d,mujoco]'`, and take about an hour together.
"""

from concurrent.futures import ProcessPoolExecutor
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

import sterling as sl
from benchmarks.timing import parts_to_run

SEEDS = 5
_EPISODES = 20


class Goal(NamedTuple):
    agent: str
    problem: str
    steps: int
    target: float


TUNING = [
    Goal("PPO", "Taxi-v4", 1_000_000, 6),
    Goal("PPO", "CliffWalking-v1", 1_000_000, -14),
    Goal("SAC", "Pendulum-v1", 20_000, -200),
    Goal("TD3", "Pendulum-v1", 20_000, -200),
]
CONFIRMING = [
    Goal("PPO", "LunarLander-v3", 1_000_000, 242),
    Goal("PPO", "Hopper-v5", 1_000_000, 2_400),
    Goal("PPO", "HalfCheetah-v5", 1_000_000, 2_900),
    Goal("DQN", "LunarLander-v3", 300_000, 200),
    Goal("SAC", "MountainCarContinuous-v0", 100_000, 90),
    Goal("SAC", "Hopper-v5", 500_000, 2_300),
]
_TABULAR = "Taxi-v4", "CliffWalking-v1"


def score(goal, seed):
    """The last policy, taken greedily: its exact value at discount 0.99, or its mean return."""
    with threadpool_limits(1):
        policy = sl.train(getattr(sl, goal.agent)(), goal.problem, goal.steps, seed=seed).policy
    if goal.problem in _TABULAR:
        return sl.evaluate(policy.greedy(), sl.MDP.from_gymnasium(goal.problem, 0.99)).value
    return sl.evaluate(policy.greedy(), goal.problem, _EPISODES, seed=12_345).value


def _table(goals):
    print("| agent | problem | steps | target | median | worst | best |")
    print("|---|---|--:|--:|--:|--:|--:|")
    with ProcessPoolExecutor() as pool:
        for goal in goals:
            values = list(pool.map(score, [goal] * SEEDS, range(SEEDS)))
            figures = [goal.steps, goal.target, *np.percentile(values, [50, 0, 100]).round(2)]
            cells = [goal.agent, goal.problem, *(f"{figure:,.7g}" for figure in figures)]
            print(f"| {' | '.join(cells)} |", flush=True)


def tuning():
    _table(TUNING)


def confirming():
    _table(CONFIRMING)


def main(words):
    for part in parts_to_run(words, __doc__, [tuning, confirming], default=[tuning, confirming]):
        part()
