"""A pendulum of unit mass and length. The state is its angle from upright, and its speed."""

import math
from typing import NamedTuple

from numpy.random import Generator

from sterling.arrays import Floats
from sterling.compiled import part
from sterling.simulators.dynamics import Simulator, like_env


@part
class Pendulum(NamedTuple):
    gravity: float = 10.0
    seconds: float = 0.05

    def start(self, out: Floats, rng: Generator) -> None:
        out[0], out[1] = math.pi * (2 * rng.random() - 1), 2 * rng.random() - 1

    def sample(
        self, state: Floats, action: Floats, out: Floats, rng: Generator
    ) -> tuple[float, bool]:
        angle, spin, torque = state[0], state[1], min(max(action[0], -2.0), 2.0)
        off = (angle + math.pi) % (2 * math.pi) - math.pi
        faster = spin + (1.5 * self.gravity * math.sin(angle) + 3 * torque) * self.seconds
        out[1] = min(max(faster, -8.0), 8.0)
        out[0] = angle + out[1] * self.seconds
        return -(off**2 + 0.1 * spin**2 + 0.001 * torque**2), False

    def observe(self, state: Floats, out: Floats) -> None:
        out[0], out[1], out[2] = math.cos(state[0]), math.sin(state[0]), state[1]

    def locate(self, observation: Floats, out: Floats) -> None:
        out[0], out[1] = math.atan2(observation[1], observation[0]), observation[2]


def pendulum() -> Simulator:
    return like_env("Pendulum-v1", Pendulum(), 2)
