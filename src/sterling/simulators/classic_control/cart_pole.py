"""Barto, Sutton and Anderson's cart and pole. The state is x, its speed, θ and its speed."""

import math
from typing import NamedTuple

from numpy.random import Generator

from sterling.arrays import Floats
from sterling.compiled import part
from sterling.simulators.dynamics import Simulator, like_env

_TRACK_LIMIT = 2.4
_ANGLE_LIMIT = math.pi / 15
"""12 degrees."""


@part
class CartPole(NamedTuple):
    gravity: float = 9.8
    pole_mass: float = 0.1
    total_mass: float = 1.1
    half_length: float = 0.5
    force: float = 10.0
    time_step: float = 0.02

    def start(self, out: Floats, rng: Generator) -> None:
        for i in range(4):
            out[i] = -0.05 + 0.1 * rng.random()

    def sample(self, state: Floats, action: int, out: Floats, rng: Generator) -> tuple[float, bool]:
        """One step of Euler's method."""
        x, velocity, angle, angular_velocity = state[0], state[1], state[2], state[3]
        sin, cos = math.sin(angle), math.cos(angle)
        force = (2 * action - 1) * self.force
        moment = self.pole_mass * self.half_length
        push = (force + moment * angular_velocity**2 * sin) / self.total_mass
        inertia = self.half_length * (4 / 3 - self.pole_mass * cos**2 / self.total_mass)
        angular_acceleration = (self.gravity * sin - cos * push) / inertia
        acceleration = push - moment * angular_acceleration * cos / self.total_mass
        out[0] = x + self.time_step * velocity
        out[1] = velocity + self.time_step * acceleration
        out[2] = angle + self.time_step * angular_velocity
        out[3] = angular_velocity + self.time_step * angular_acceleration
        return 1.0, abs(out[0]) > _TRACK_LIMIT or abs(out[2]) > _ANGLE_LIMIT


def cart_pole() -> Simulator:
    return like_env("CartPole-v1", CartPole())
