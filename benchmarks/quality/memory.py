"""PPO with and without memory, where the state is hidden: python run.py benchmark memory [PART...]

`cart_pole` hides the velocities, and `t_maze` shows the goal's side only at the first step. They
take about five minutes of one core together.
"""

from concurrent.futures import ProcessPoolExecutor

import gymnasium
import numpy as np
from threadpoolctl import threadpool_limits

import sterling as sl
from benchmarks.timing import parts_to_run

SEEDS = 5
_EPISODES = 100
_EVALUATIONS = 10


def cart_pole_without_velocities():
    env = gymnasium.make("CartPole-v1")
    seen = env.observation_space
    space = gymnasium.spaces.Box(seen.low[::2], seen.high[::2])
    return gymnasium.wrappers.TransformObservation(env, lambda state: state[::2], space)


class TMaze(gymnasium.Env):
    """Bakker's (2001) T-maze. The right turn pays 4, and the wrong one or a bump −0.1.

    The sign at the start says north or south, and the corridor and the junction say nothing.
    """

    NORTH, SOUTH, EAST, WEST = range(4)
    CORRIDOR, JUNCTION = 2, 3
    observation_space = gymnasium.spaces.Discrete(4)
    action_space = gymnasium.spaces.Discrete(4)

    def __init__(self, length=10):
        self.length = length

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.goal, self.place = int(self.np_random.integers(2)), 0
        return self.goal, {}

    def step(self, action):
        if self.place == self.length and action in (self.NORTH, self.SOUTH):
            return self.JUNCTION, 4.0 if action == self.goal else -0.1, True, False, {}
        before = self.place
        self.place = min(
            max(before + (action == self.EAST) - (action == self.WEST), 0), self.length
        )
        seen = {0: self.goal, self.length: self.JUNCTION}.get(self.place, self.CORRIDOR)
        return seen, -0.1 if self.place == before else 0.0, False, False, {}


def t_maze_of_10():
    return gymnasium.wrappers.TimeLimit(TMaze(10), 200)


def scores(problem, memory, steps, seed):
    """The mean returns of the kept policy and of the last one, each taken greedily."""
    agent = sl.PPO(function=sl.Network(64, memory=memory))
    with threadpool_limits(1):
        learner = sl.train(agent, problem, steps, seed=seed, keep_best=steps // _EVALUATIONS)
    policies = learner.policy.greedy(), learner.latest_policy.greedy()
    return [sl.evaluate(policy, problem, _EPISODES, seed=12_345).value for policy in policies]


def _table(problem, steps):
    print(f"| {problem.__name__}, {steps:,} steps | kept: median | worst | last: median | worst |")
    print("|---|--:|--:|--:|--:|")
    with ProcessPoolExecutor() as pool:
        for memory in (None, 64):
            runs = [pool.submit(scores, problem, memory, steps, seed) for seed in range(SEEDS)]
            figures = np.percentile([run.result() for run in runs], [50, 0], axis=0).T.ravel()
            print(f"| memory={memory} | {' | '.join(f'{x:.2f}' for x in figures)} |", flush=True)


def cart_pole():
    _table(cart_pole_without_velocities, 300_000)


def t_maze():
    _table(t_maze_of_10, 100_000)


def main(words):
    for part in parts_to_run(words, __doc__, [cart_pole, t_maze], default=[cart_pole, t_maze]):
        part()
