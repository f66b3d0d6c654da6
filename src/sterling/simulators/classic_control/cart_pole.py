"""Barto, Sutton and Anderson's cart and pole. The state is x, its speed, θ and its speed."""

import math
from typing import NamedTuple

from numpy.random import Generator

from sterling.arrays import Floats
from sterling.compiled import part
from sterling.simulators.dynamics import Simulator, like_env


@part
class CartPole(NamedTuple):
    gravity: float = 9.8
    pole_mass: float = 0.1
    total_mass: float = 1.1
    half_length: float = 0.5
    force: float = 10.0
    seconds: float = 0.02

    def start(self, out: Floats, rng: Generator) -> None:
        for i in range(4):
            out[i] = -0.05 + 0.1 * rng.random()

    def sample(self, state: Floats, action: int, out: Floats, rng: Generator) -> tuple[float, bool]:
        x, speed, angle, spin = state[0], state[1], state[2], state[3]
        sin, cos, moment = math.sin(angle), math.cos(angle), self.pole_mass * self.half_length
        push = ((2 * action - 1) * self.force + moment * spin**2 * sin) / self.total_mass
        inertia = self.half_length * (4 / 3 - self.pole_mass * cos**2 / self.total_mass)
        turning = (self.gravity * sin - cos * push) / inertia
        moving = push - moment * turning * cos / self.total_mass
        out[0], out[1] = x + self.seconds * speed, speed + self.seconds * moving
        out[2], out[3] = angle + self.seconds * spin, spin + self.seconds * turning
        return 1.0, abs(out[0]) > 2.4 or abs(out[2]) > math.pi / 15


def cart_pole() -> Simulator:
    return like_env("CartPole-v1", CartPole())
