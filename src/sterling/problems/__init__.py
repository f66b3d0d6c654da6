"""The catalog. Each problem is a function, and most return a model, which is also a simulator."""

import functools
import os
from collections.abc import Callable
from inspect import signature
from typing import Protocol, TypeAlias, runtime_checkable

from sterling.errors import SterlingError, unknown
from sterling.models import MDP
from sterling.models.pomdp import POMDP
from sterling.problems.aliased import aliased_gridworld, short_corridor
from sterling.problems.blackjack import blackjack
from sterling.problems.car_rental import jacks_car_rental
from sterling.problems.chains import chain_walk, forest, gambler, river_swim
from sterling.problems.control import cliff_walking, maximization_bias, windy_gridworld
from sterling.problems.easy21 import easy21, easy21_features
from sterling.problems.exploring import blocking_maze, dyna_maze, shortcut_maze, testbed
from sterling.problems.games import connect_four, tic_tac_toe
from sterling.problems.gridworlds import gridworld, gridworld_4x4, gridworld_5x5
from sterling.problems.naming import catalog_name
from sterling.problems.operations import access_control, inventory, machine_replacement
from sterling.problems.othello import othello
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
from sterling.problems.stock import lost_sales, perishable
from sterling.problems.student import student, student_mrp
from sterling.problems.tiger import tiger
from sterling.simulators.bandit_problem import Bandit
from sterling.simulators.dynamics import Simulator

__all__ = [
    "CATALOG",
    "SIMULATED",
    "access_control",
    "aliased_gridworld",
    "baird",
    "baird_features",
    "blackjack",
    "blocking_maze",
    "boyan",
    "boyan_features",
    "chain_walk",
    "cliff_walking",
    "connect_four",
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
    "lost_sales",
    "machine_replacement",
    "maximization_bias",
    "othello",
    "perishable",
    "racetrack",
    "random_walk",
    "random_walk_19",
    "random_walk_1000",
    "river_swim",
    "short_corridor",
    "shortcut_maze",
    "student",
    "student_mrp",
    "testbed",
    "tic_tac_toe",
    "tiger",
    "windy_gridworld",
]

CatalogProblem: TypeAlias = MDP | POMDP | Simulator | Bandit

CATALOG: dict[str, Callable[..., MDP]] = {
    catalog_name(maker): maker
    for maker in (
        access_control,
        aliased_gridworld,
        baird,
        blackjack,
        boyan,
        chain_walk,
        cliff_walking,
        dyna_maze,
        easy21,
        forest,
        gambler,
        gridworld,
        gridworld_4x4,
        gridworld_5x5,
        inventory,
        jacks_car_rental,
        lost_sales,
        machine_replacement,
        maximization_bias,
        perishable,
        racetrack,
        random_walk,
        random_walk_19,
        random_walk_1000,
        river_swim,
        short_corridor,
        student,
        student_mrp,
        windy_gridworld,
    )
}
"""The models, by name."""

SIMULATED: dict[str, Callable[..., CatalogProblem]] = {
    "blocking-maze": blocking_maze,
    "connect-four": connect_four,
    "othello": othello,
    "shortcut-maze": shortcut_maze,
    "testbed": testbed,
    "tic-tac-toe": tic_tac_toe,
    "tiger": tiger,
}
"""The problems that are no MDP: mazes that change, games, a bandit and a POMDP."""


def in_catalog(name: str, /, **parameters: object) -> CatalogProblem | None:
    """The problem of that name, or None if the name may be a Gymnasium id."""
    for known, maker in (CATALOG | SIMULATED).items():
        if name.replace("_", "-") in (known, known.replace("-", "")):
            if not parameters and known in CATALOG:
                return _shared_model(CATALOG[known])
            accepted = signature(maker).parameters
            for parameter in parameters:
                if parameter not in accepted:
                    raise unknown(f"parameter of {known},", parameter, accepted)
            return maker(**parameters)
    if os.path.isfile(name):
        raise SterlingError(f"{name} is a file. Read it first, with read_model.")
    if name.islower() and not any(mark in name for mark in ("-v", "/", ":")):
        import gymnasium

        if name not in gymnasium.registry:
            raise unknown("problem", name, CATALOG | SIMULATED)
    return None


@functools.cache
def _shared_model(maker: Callable[[], MDP]) -> MDP:
    """A model never changes, so every use of a name shares one."""
    return maker()


@runtime_checkable
class _LearnedModel(Protocol):
    """What `fit_model` returns, whose class is in a higher layer."""

    def predict(self, state: object, action: object) -> object: ...

    def problem(self) -> MDP | Simulator: ...


def as_model(model: object) -> MDP:
    """The MDP for a model, a learned model, a name from the catalog or a Gymnasium id."""
    if isinstance(model, str):
        model = in_catalog(model) or MDP.from_gymnasium(model)
    if not isinstance(model, MDP) and isinstance(model, _LearnedModel):
        model = model.problem()
    if not isinstance(model, MDP):
        raise SterlingError(
            f"This needs a model with rewards, not a {type(model).__name__}. Make one with "
            "read_model, MDP.from_* or MRP."
        )
    return model
