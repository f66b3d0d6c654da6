"""What the default agents reach: python run.py benchmark reaching [control] [minatar] [atari]

The last two need the torch extra, and `pip install minatar ale-py opencv-python-headless`.
"""

from concurrent.futures import ThreadPoolExecutor

import gymnasium
import numpy as np

import sterling as sl
from benchmarks.timing import parts_to_run, stopwatch

GOALS = [
    ("CartPole-v1", 475, sl.PPO, 100_000),
    ("CartPole-v1", 475, sl.DQN, 200_000),
    ("CartPole-v1", 475, sl.A2C, 500_000),
    ("CartPole-v1", 475, sl.A3C, 500_000),
    ("CartPole-v1", 475, sl.Reinforce, 500_000),
    ("Acrobot-v1", -100, sl.DQN, 300_000),
    ("Acrobot-v1", -100, sl.PPO, 300_000),
    ("Pendulum-v1", -200, sl.PPO, 500_000),
]


def _row(problem, agent, steps, goal, values):
    reached = sum(value >= goal for value in values)
    spread = f"{np.median(values):.4g} | {min(values):.4g}"
    print(f"| {problem} | {agent} | {steps:,} | {goal:g} | {reached} | {spread} |", flush=True)


def control():
    """The best periodic evaluation's policy, on 100 fresh episodes of Gymnasium's own env."""
    print("| problem | agent | steps | goal | seeds of 10 | median | worst |")
    print("|---|---|--:|--:|--:|--:|--:|")
    for name, goal, agent, steps in GOALS:
        with ThreadPoolExecutor(1 if agent is sl.A3C else 2) as pool:
            runs = [
                pool.submit(sl.train, agent(), name, steps, seed=seed, keep_best=True)
                for seed in range(10)
            ]
        env = gymnasium.make(name)
        values = [sl.evaluate(run.result(), env, 100, seed=12_345).value for run in runs]
        _row(name, agent.__name__, steps, goal, values)
    for name, goal in [("short-corridor", -11.8), ("aliased-gridworld", 0.77)]:
        for agent in (sl.Reinforce, sl.ActorCritic, sl.NaturalActorCritic):
            learners = [sl.train(agent(), name, 500_000, seed=seed) for seed in range(10)]
            _row(
                name, agent.__name__, 500_000, goal, [sl.evaluate(x, name).value for x in learners]
            )


def _against_random(name, agent, make, steps, episodes):
    with stopwatch() as run:
        learner = sl.train(agent, make, steps, seed=0)
    limits = {"episodes": episodes, "seed": 1, "max_episode_steps": 2_000}
    print(f"{name}: {steps:,} steps in {run.seconds:.0f} s")
    print(sl.evaluate(learner, make, baseline="random", **limits))


def minatar():
    from minatar.gym import BaseEnv

    agent = sl.DQN(batch_size=32, train_every=4, n=3, epsilon=sl.Decay(1, 0.05, 30_000))
    _against_random(
        "MinAtar Breakout",
        agent,
        lambda: BaseEnv("breakout", use_minimal_action_set=True),
        100_000,
        100,
    )


def atari():
    """Only that the recipe of the manual runs. Learning a game takes millions of steps."""
    import ale_py

    gymnasium.register_envs(ale_py)

    def make():
        env = gymnasium.wrappers.AtariPreprocessing(gymnasium.make("ALE/Pong-v5", frameskip=1))
        return gymnasium.wrappers.FrameStackObservation(env, 4)

    agent = sl.DQN(step_size=1e-4, batch_size=32, train_every=4)
    _against_random("Pong", agent, make, 2_000, 2)


def main(words):
    for part in parts_to_run(words, __doc__, [control, minatar, atari], default=[control]):
        part()
