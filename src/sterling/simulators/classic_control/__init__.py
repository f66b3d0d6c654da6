"""Compiled twins of Gymnasium's envs, by id. Each follows the env's equations and defaults."""

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

from sterling.simulators.classic_control.acrobot import acrobot
from sterling.simulators.classic_control.blackjack import blackjack
from sterling.simulators.classic_control.cart_pole import cart_pole
from sterling.simulators.classic_control.mountain_car import mountain_car
from sterling.simulators.classic_control.pendulum import pendulum
from sterling.simulators.dynamics import Simulator

if TYPE_CHECKING:
    from gymnasium.envs.registration import EnvSpec

CLASSIC_CONTROL: dict[str, Callable[[], Simulator]] = {
    "Acrobot-v1": acrobot,
    "Blackjack-v1": blackjack,
    "CartPole-v1": cart_pole,
    "MountainCar-v0": mountain_car,
    "Pendulum-v1": pendulum,
}

_AS_REGISTERED_BY_GYMNASIUM: dict[str, tuple[str, dict[str, bool]]] = {
    "Acrobot-v1": ("classic_control.acrobot:AcrobotEnv", {}),
    "Blackjack-v1": ("toy_text.blackjack:BlackjackEnv", {"sab": True, "natural": False}),
    "CartPole-v1": ("classic_control.cartpole:CartPoleEnv", {}),
    "MountainCar-v0": ("classic_control.mountain_car:MountainCarEnv", {}),
    "Pendulum-v1": ("classic_control.pendulum:PendulumEnv", {}),
}
"""The class within `gymnasium.envs` that each twin follows, and its options."""


def twin_of(spec: "EnvSpec") -> Simulator | None:
    """The twin of a registration, with its time limit. None if no twin is faithful to it."""
    if spec.id not in CLASSIC_CONTROL or spec.additional_wrappers:
        return None
    path, options = _AS_REGISTERED_BY_GYMNASIUM[spec.id]
    entry_point = spec.entry_point
    if isinstance(entry_point, type):
        entry_point = f"{entry_point.__module__}:{entry_point.__qualname__}"
    if entry_point != f"gymnasium.envs.{path}" or spec.kwargs != options:
        return None
    return replace(CLASSIC_CONTROL[spec.id](), max_episode_steps=spec.max_episode_steps)
