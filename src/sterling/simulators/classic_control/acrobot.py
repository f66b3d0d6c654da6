"""Sutton's acrobot, with links of unit mass, length and inertia: two angles and their speeds."""

import math
from typing import NamedTuple

from numpy.random import Generator

from sterling.arrays import Floats
from sterling.compiled import part
from sterling.simulators.dynamics import Simulator, like_env

Derivative = tuple[float, float, float, float]


@part
class Acrobot(NamedTuple):
    gravity: float = 9.8
    time_step: float = 0.2

    def start(self, out: Floats, rng: Generator) -> None:
        for i in range(4):
            out[i] = -0.1 + 0.2 * rng.random()

    def derivative(
        self, state: Floats, toward: Derivative, time: float, torque: float
    ) -> Derivative:
        """The derivative of the state, `time` ahead of it along another derivative."""
        angle1 = state[0] + time * toward[0]
        angle2 = state[1] + time * toward[1]
        velocity1 = state[2] + time * toward[2]
        velocity2 = state[3] + time * toward[3]
        sin, cos = math.sin(angle2), math.cos(angle2)
        # The names are those of Sutton (1996).
        d1 = 3.5 + cos
        d2 = 1.25 + 0.5 * cos
        phi2 = 0.5 * self.gravity * math.sin(angle1 + angle2)
        coriolis = (0.5 * velocity2 + velocity1) * velocity2 * sin
        phi1 = 1.5 * self.gravity * math.sin(angle1) + phi2 - coriolis
        acceleration2 = torque + d2 / d1 * phi1 - 0.5 * velocity1**2 * sin - phi2
        acceleration2 /= 1.25 - d2**2 / d1
        acceleration1 = -(d2 * acceleration2 + phi1) / d1
        return velocity1, velocity2, acceleration1, acceleration2

    def sample(self, state: Floats, action: int, out: Floats, rng: Generator) -> tuple[float, bool]:
        """One step of the classical Runge-Kutta method."""
        torque = action - 1.0
        time = self.time_step
        k1 = self.derivative(state, (0.0, 0.0, 0.0, 0.0), 0.0, torque)
        k2 = self.derivative(state, k1, time / 2, torque)
        k3 = self.derivative(state, k2, time / 2, torque)
        k4 = self.derivative(state, k3, time, torque)
        for i in range(4):
            value = state[i] + time / 6 * (k1[i] + 2 * k2[i] + 2 * k3[i] + k4[i])
            if i < 2:
                out[i] = (value + math.pi) % (2 * math.pi) - math.pi
            else:
                fastest = math.pi * (4 if i == 2 else 9)
                out[i] = min(max(value, -fastest), fastest)
        tip_height = -math.cos(out[0]) - math.cos(out[0] + out[1])
        reached = tip_height > 1
        return (0.0 if reached else -1.0), reached

    def observe(self, state: Floats, out: Floats) -> None:
        for joint in range(2):
            out[2 * joint] = math.cos(state[joint])
            out[2 * joint + 1] = math.sin(state[joint])
            out[4 + joint] = state[2 + joint]

    def locate(self, observation: Floats, out: Floats) -> None:
        for joint in range(2):
            out[joint] = math.atan2(observation[2 * joint + 1], observation[2 * joint])
            out[2 + joint] = observation[4 + joint]


def acrobot() -> Simulator:
    return like_env("Acrobot-v1", Acrobot(), state_size=4)
