"""Compiled twins of Gymnasium's envs, by id. Each follows the env's equations and defaults."""

from collections.abc import Callable

from sterling.simulators.dynamics import Simulator
from sterling.simulators.twins.acrobot import acrobot
from sterling.simulators.twins.blackjack import blackjack
from sterling.simulators.twins.cart_pole import cart_pole
from sterling.simulators.twins.mountain_car import mountain_car
from sterling.simulators.twins.pendulum import pendulum

TWINS: dict[str, Callable[[], Simulator]] = {
    "Acrobot-v1": acrobot,
    "Blackjack-v1": blackjack,
    "CartPole-v1": cart_pole,
    "MountainCar-v0": mountain_car,
    "Pendulum-v1": pendulum,
}
