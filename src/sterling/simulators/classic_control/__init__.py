"""Compiled twins of Gymnasium's envs, by id. Each follows the env's equations and defaults."""

from collections.abc import Callable

from sterling.simulators.classic_control.acrobot import acrobot
from sterling.simulators.classic_control.blackjack import blackjack
from sterling.simulators.classic_control.cart_pole import cart_pole
from sterling.simulators.classic_control.mountain_car import mountain_car
from sterling.simulators.classic_control.pendulum import pendulum
from sterling.simulators.dynamics import Simulator

CLASSIC_CONTROL: dict[str, Callable[[], Simulator]] = {
    "Acrobot-v1": acrobot,
    "Blackjack-v1": blackjack,
    "CartPole-v1": cart_pole,
    "MountainCar-v0": mountain_car,
    "Pendulum-v1": pendulum,
}
