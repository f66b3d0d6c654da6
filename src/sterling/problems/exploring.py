"""Problems for planning with a learned model, and for exploration."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from sterling import checks
from sterling.arrays import Floats, frozen
from sterling.compiled import part
from sterling.models import MDP
from sterling.problems.gridworlds import MOVES, gridworld
from sterling.problems.naming import named
from sterling.simulators.bandit_problem import MOST_ARMS, Bandit
from sterling.simulators.dynamics import Simulator
from sterling.simulators.env import EnvId

_DYNA_MAZE = """
.......#G
..#....#.
S.#....#.
..#......
.....#...
.........
"""


@named
def dyna_maze(discount: float = 0.95) -> MDP:
    """A maze whose goal pays 1, 14 steps from the start (Sutton and Barto, example 8.1).

    Parameters
    ----------
    discount : float
        The model's own discount, from 0 to 1.

    Returns
    -------
    MDP
        Its states are (row, column).

    Examples
    --------
    >>> len(sl.problems.dyna_maze().states)
    47
    """
    return gridworld(_DYNA_MAZE, 0, {"G": 1}, discount=discount)


@part
class ChangingMaze(NamedTuple):
    """The state is the row, the column and a clock, which runs on from one episode to the next."""

    change: int
    walls: Floats
    """Before and after the change: the first and last columns of the wall in row 3."""
    moves: Floats

    def start(self, out: Floats, rng: Generator) -> None:
        out[0], out[1] = 5, 3

    def sample(self, state: Floats, action: int, out: Floats, rng: Generator) -> tuple[float, bool]:
        row = state[0] + self.moves[action, 0]
        column = state[1] + self.moves[action, 1]
        wall = self.walls[int(state[2] >= self.change)]
        blocked = row == 3 and wall[0] <= column <= wall[1]
        if 0 <= row < 6 and 0 <= column < 9 and not blocked:
            out[0], out[1] = row, column
        out[2] += 1
        arrived = out[0] == 0 and out[1] == 8
        return (1.0 if arrived else 0.0), arrived

    def observe(self, state: Floats, out: Floats) -> None:
        out[0], out[1] = state[0], state[1]


def _changing_maze(name: str, change: int, walls: list[list[int]]) -> Simulator:
    from gymnasium.spaces import Discrete, Tuple

    change = checks.count("change", change, 0)
    return Simulator(
        ChangingMaze(change, frozen(walls, float), frozen(list(MOVES.values()), float)),
        Tuple([Discrete(6), Discrete(9)]),
        list(MOVES),
        state_size=3,
        discount=0.95,
        name=name,
        origin=EnvId(name, {"change": change}),
    )


def blocking_maze(change: int = 1_000) -> Simulator:
    """The short way closes after so many steps, and a longer one opens (Sutton and Barto, 8.2).

    Parameters
    ----------
    change : int
        The number of steps, over all episodes, after which the wall moves.

    Returns
    -------
    Simulator
        Its observations are (row, column).

    Examples
    --------
    >>> sl.problems.blocking_maze(change=500).name
    'blocking-maze'
    """
    return _changing_maze("blocking-maze", change, [[0, 7], [1, 8]])


def shortcut_maze(change: int = 3_000) -> Simulator:
    """A shorter way opens after so many steps (Sutton and Barto, example 8.3).

    Parameters
    ----------
    change : int
        The number of steps, over all episodes, after which the shortcut opens.

    Returns
    -------
    Simulator
        Its observations are (row, column).

    Examples
    --------
    >>> sl.problems.shortcut_maze(change=500).name
    'shortcut-maze'
    """
    return _changing_maze("shortcut-maze", change, [[1, 8], [1, 7]])


def testbed(arms: int = 10) -> Bandit:  # noqa: PT028
    """A Gaussian bandit whose means each seed draws from N(0, 1) (Sutton and Barto, 2.3).

    Parameters
    ----------
    arms : int
        The number of arms.

    Returns
    -------
    Bandit
        Its rewards have a standard deviation of 1.

    Examples
    --------
    >>> len(sl.problems.testbed(arms=5).means)
    5
    """
    checks.number("arms", checks.count("arms", arms), 1, MOST_ARMS)
    return Bandit(np.zeros(int(arms)), 1.0, "testbed", spread=1.0)
