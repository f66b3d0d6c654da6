"""A pendulum of unit mass and length. The state is its angle from upright, and its speed."""

import math
from typing import NamedTuple

from numpy.random import Generator

from sterling.arrays import Floats
from sterling.compiled import part
from sterling.simulators.dynamics import Simulator, like_env

_TOP_TORQUE = 2.0
_TOP_SPEED = 8.0


@part
class Pendulum(NamedTuple):
    gravity: float = 10.0
    time_step: float = 0.05

    def start(self, out: Floats, rng: Generator) -> None:
        out[0] = math.pi * (2 * rng.random() - 1)
        out[1] = 2 * rng.random() - 1

    def sample(
        self, state: Floats, action: Floats, out: Floats, rng: Generator
    ) -> tuple[float, bool]:
        angle, velocity = state[0], state[1]
        torque = min(max(action[0], -_TOP_TORQUE), _TOP_TORQUE)
        from_upright = (angle + math.pi) % (2 * math.pi) - math.pi
        acceleration = 1.5 * self.gravity * math.sin(angle) + 3 * torque
        out[1] = min(max(velocity + acceleration * self.time_step, -_TOP_SPEED), _TOP_SPEED)
        out[0] = angle + out[1] * self.time_step
        return -(from_upright**2 + 0.1 * velocity**2 + 0.001 * torque**2), False

    def observe(self, state: Floats, out: Floats) -> None:
        out[0] = math.cos(state[0])
        out[1] = math.sin(state[0])
        out[2] = state[1]

    def locate(self, observation: Floats, out: Floats) -> None:
        out[0] = math.atan2(observation[1], observation[0])
        out[1] = observation[2]


def pendulum() -> Simulator:
    return like_env("Pendulum-v1", Pendulum(), state_size=2)
