"""Moore's mountain car. The state is the position and the speed."""

import math
from typing import NamedTuple

from numpy.random import Generator

from sterling.arrays import Floats
from sterling.compiled import part
from sterling.simulators.dynamics import Simulator, like_env


@part
class MountainCar(NamedTuple):
    force: float = 0.001
    gravity: float = 0.0025

    def start(self, out: Floats, rng: Generator) -> None:
        out[0], out[1] = -0.6 + 0.2 * rng.random(), 0.0

    def sample(self, state: Floats, action: int, out: Floats, rng: Generator) -> tuple[float, bool]:
        speed = state[1] + ((action - 1) * self.force - self.gravity * math.cos(3 * state[0]))
        speed = min(max(speed, -0.07), 0.07)
        position = min(max(state[0] + speed, -1.2), 0.6)
        out[0], out[1] = position, 0.0 if position == -1.2 and speed < 0 else speed
        return -1.0, position >= 0.5 and speed >= 0


def mountain_car() -> Simulator:
    return like_env("MountainCar-v0", MountainCar())
