"""Small envs with known answers."""

import gymnasium
from gymnasium import spaces

import sterling as sl

ONE_STEP_CONTROL = [sl.QLearning, sl.Sarsa, sl.ExpectedSarsa, sl.DoubleQLearning]


class Scripted(gymnasium.Env):
    """Its steps are whatever `answer(env, action)` returns."""

    def __init__(self, answer, first=0, observations=None, actions=None, info=None):
        self.observation_space = observations or spaces.Discrete(2)
        self.action_space = actions or spaces.Discrete(2)
        self.answer, self.first, self.info = answer, first, info or {}
        self.seeds, self.taken = [], []

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.seeds.append(seed)
        self.age = 0
        return self.first, self.info

    def step(self, action):
        assert self.action_space.contains(action)
        self.age += 1
        self.taken.append(action)
        return self.answer(self, action)


def endless():
    return Scripted(lambda env, action: (0, 1.0, False, False, {}))
