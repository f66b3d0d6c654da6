"""Moore's mountain car. The state is the position and the speed."""

import math
from typing import NamedTuple

from numpy.random import Generator

from sterling.arrays import Floats
from sterling.compiled import part
from sterling.simulators.dynamics import Simulator, like_env

_LEFT_WALL, _GOAL, _RIGHT_WALL = -1.2, 0.5, 0.6
_TOP_SPEED = 0.07


@part
class MountainCar(NamedTuple):
    force: float = 0.001
    gravity: float = 0.0025

    def start(self, out: Floats, rng: Generator) -> None:
        out[0] = -0.6 + 0.2 * rng.random()
        out[1] = 0.0

    def sample(self, state: Floats, action: int, out: Floats, rng: Generator) -> tuple[float, bool]:
        acceleration = (action - 1) * self.force - self.gravity * math.cos(3 * state[0])
        velocity = min(max(state[1] + acceleration, -_TOP_SPEED), _TOP_SPEED)
        position = min(max(state[0] + velocity, _LEFT_WALL), _RIGHT_WALL)
        out[0] = position
        out[1] = 0.0 if position == _LEFT_WALL and velocity < 0 else velocity
        return -1.0, position >= _GOAL and velocity >= 0


def mountain_car() -> Simulator:
    return like_env("MountainCar-v0", MountainCar())
