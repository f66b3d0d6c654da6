"""The catalog. Each problem is a function, and most return a model, which is also a simulator."""

import functools
import os
from collections.abc import Callable
from inspect import signature
from typing import Any

from sterling.errors import SterlingError, unknown
from sterling.models import MDP
from sterling.problems.aliased import aliased_gridworld, short_corridor
from sterling.problems.blackjack import blackjack
from sterling.problems.car_rental import jacks_car_rental
from sterling.problems.chains import chain_walk, forest, gambler, river_swim
from sterling.problems.control import cliff_walking, maximization_bias, windy_gridworld
from sterling.problems.easy21 import easy21, easy21_features
from sterling.problems.exploring import blocking_maze, dyna_maze, shortcut_maze, testbed
from sterling.problems.games import connect_four, tic_tac_toe
from sterling.problems.gridworlds import gridworld, gridworld_4x4, gridworld_5x5
from sterling.problems.operations import access_control, inventory, machine_replacement
from sterling.problems.prediction import (
    baird,
    baird_features,
    boyan,
    boyan_features,
    random_walk,
    random_walk_19,
    random_walk_1000,
)
from sterling.problems.racetrack import racetrack
from sterling.problems.student import student, student_mrp
from sterling.problems.tiger import tiger

__all__ = [
    "CATALOG",
    "access_control",
    "aliased_gridworld",
    "baird",
    "baird_features",
    "blackjack",
    "boyan",
    "boyan_features",
    "chain_walk",
    "cliff_walking",
    "dyna_maze",
    "easy21",
    "easy21_features",
    "forest",
    "gambler",
    "gridworld",
    "gridworld_4x4",
    "gridworld_5x5",
    "inventory",
    "jacks_car_rental",
    "machine_replacement",
    "maximization_bias",
    "racetrack",
    "random_walk",
    "random_walk_19",
    "random_walk_1000",
    "river_swim",
    "short_corridor",
    "student",
    "student_mrp",
    "windy_gridworld",
]
SIMULATED: dict[str, Callable[..., Any]] = {
    maker.__name__.replace("_", "-"): maker
    for maker in (blocking_maze, connect_four, shortcut_maze, testbed, tic_tac_toe, tiger)
}
"""The problems that are no MDP: mazes that change, games, a bandit and a POMDP."""

CATALOG: dict[str, Callable[..., MDP]] = {
    name.replace("_", "-"): globals()[name] for name in __all__[1:] if not name.endswith("features")
}
__all__ += [
    "SIMULATED",
    "blocking_maze",
    "connect_four",
    "shortcut_maze",
    "testbed",
    "tic_tac_toe",
    "tiger",
]


def in_catalog(name: str, /, **parameters: Any) -> Any:
    """The problem of that name, or None if the name may be a Gymnasium id."""
    for known, maker in (CATALOG | SIMULATED).items():
        if name.replace("_", "-") in (known, known.replace("-", "")):
            for parameter in set(parameters) - set(accepted := signature(maker).parameters):
                raise unknown(f"parameter of {known},", parameter, accepted)
            return maker(**parameters) if parameters or known in SIMULATED else _usual(maker)
    if os.path.isfile(name):
        raise SterlingError(f"{name} is a file. Read it first, with read_model.")
    if name.islower() and not any(mark in name for mark in ("-v", "/", ":")):
        import gymnasium

        if name not in gymnasium.registry:
            raise unknown("problem", name, CATALOG | SIMULATED)
    return None


@functools.cache
def _usual(maker: Callable[[], MDP]) -> MDP:
    """A model never changes, so every use of a name shares one."""
    return maker()


def as_model(model: Any) -> MDP:
    """A model, a name from the catalog or a Gymnasium id."""
    if isinstance(model, str):
        model = in_catalog(model) or MDP.from_gymnasium(model)
    model = model.problem() if hasattr(model, "predict") else model
    if not isinstance(model, MDP):
        raise SterlingError(
            f"This needs a model with rewards, not a {type(model).__name__}. Make one with "
            "read_model, MDP.from_* or MRP."
        )
    return model
