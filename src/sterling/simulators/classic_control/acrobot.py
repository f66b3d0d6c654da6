"""Sutton's acrobot, with links of unit mass, length and inertia: two angles and their speeds."""

import math
from typing import NamedTuple

from numpy.random import Generator

from sterling.arrays import Floats
from sterling.compiled import part
from sterling.simulators.dynamics import Simulator, like_env

Slope = tuple[float, float, float, float]


@part
class Acrobot(NamedTuple):
    gravity: float = 9.8
    seconds: float = 0.2

    def start(self, out: Floats, rng: Generator) -> None:
        for i in range(4):
            out[i] = -0.1 + 0.2 * rng.random()

    def slope(self, state: Floats, toward: Slope, time: float, torque: float) -> Slope:
        """The derivative of the state, `time` ahead of it along another derivative."""
        upper, lower = state[0] + time * toward[0], state[1] + time * toward[1]
        spin1, spin2 = state[2] + time * toward[2], state[3] + time * toward[3]
        sin, cos = math.sin(lower), math.cos(lower)
        inertia, coupling = 3.5 + cos, 1.25 + 0.5 * cos
        pull2 = 0.5 * self.gravity * math.sin(upper + lower)
        pull1 = 1.5 * self.gravity * math.sin(upper) + pull2 - (0.5 * spin2 + spin1) * spin2 * sin
        turning2 = torque + coupling / inertia * pull1 - 0.5 * spin1**2 * sin - pull2
        turning2 /= 1.25 - coupling**2 / inertia
        return spin1, spin2, -(coupling * turning2 + pull1) / inertia, turning2

    def sample(self, state: Floats, action: int, out: Floats, rng: Generator) -> tuple[float, bool]:
        """One step of the classical Runge-Kutta method."""
        torque, time = action - 1.0, self.seconds
        k1 = self.slope(state, (0.0, 0.0, 0.0, 0.0), 0.0, torque)
        k2 = self.slope(state, k1, time / 2, torque)
        k3 = self.slope(state, k2, time / 2, torque)
        k4 = self.slope(state, k3, time, torque)
        for i in range(4):
            value = state[i] + time / 6 * (k1[i] + 2 * k2[i] + 2 * k3[i] + k4[i])
            if i < 2:
                out[i] = (value + math.pi) % (2 * math.pi) - math.pi
            else:
                fastest = math.pi * (4 if i == 2 else 9)
                out[i] = min(max(value, -fastest), fastest)
        high = -math.cos(out[0]) - math.cos(out[0] + out[1]) > 1
        return (0.0 if high else -1.0), high

    def observe(self, state: Floats, out: Floats) -> None:
        for i in range(2):
            out[2 * i], out[2 * i + 1], out[4 + i] = (
                math.cos(state[i]),
                math.sin(state[i]),
                state[2 + i],
            )

    def locate(self, observation: Floats, out: Floats) -> None:
        for joint in range(2):
            out[joint] = math.atan2(observation[2 * joint + 1], observation[2 * joint])
            out[2 + joint] = observation[4 + joint]


def acrobot() -> Simulator:
    return like_env("Acrobot-v1", Acrobot(), 4)
