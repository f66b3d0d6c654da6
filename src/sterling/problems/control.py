"""Problems that tell methods of control apart."""

import itertools
from statistics import NormalDist

import numpy as np

from sterling import checks
from sterling.models import MDP
from sterling.problems.gridworlds import MOVES, Cell
from sterling.problems.naming import Outcomes, check_size, named

_DIAGONALS = {"up-left": (-1, -1), "up-right": (-1, 1), "down-left": (1, -1), "down-right": (1, 1)}
_PRIZES_OF_A_GAMBLE = 200


def _starting_at(rows: int, columns: int, start: Cell) -> dict[Cell, float]:
    """A start distribution that lists every cell, so that the states are in the grid's order."""
    cells = itertools.starmap(Cell, itertools.product(range(rows), range(columns)))
    return {cell: float(cell == start) for cell in cells}


@named
def windy_gridworld(king: bool = False, stay: bool = False, discount: float = 1.0) -> MDP:
    """Cross a grid whose middle columns blow upward (Sutton and Barto, example 6.5).

    Parameters
    ----------
    king : bool
        Whether to add the diagonal moves.
    stay : bool
        Whether to add a move that goes nowhere.
    discount : float
        The model's own discount, from 0 to 1.

    Returns
    -------
    MDP
        Its states are (row, column).

    Examples
    --------
    >>> len(sl.problems.windy_gridworld(king=True).actions)
    8
    """
    wind = (0, 0, 0, 1, 1, 1, 2, 2, 1, 0)
    goal = Cell(3, 7)
    moves = dict(MOVES)
    if king:
        moves |= _DIAGONALS
    if stay:
        moves["stay"] = (0, 0)

    def outcomes(cell: Cell, action: str) -> Outcomes[Cell]:
        down, right = moves[action]
        row = cell.row + down - wind[cell.column]
        column = cell.column + right
        return [(1.0, Cell(min(max(row, 0), 6), min(max(column, 0), 9)), -1)]

    start = _starting_at(7, 10, Cell(3, 0))
    return MDP.from_function(outcomes, lambda cell: [] if cell == goal else moves, start, discount)


@named
def cliff_walking(discount: float = 1.0) -> MDP:
    """Walk along a cliff, where a fall costs 100 and starts again (Sutton and Barto, 6.6).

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
    >>> len(sl.problems.cliff_walking().states)
    38
    """
    home, goal = Cell(3, 0), Cell(3, 11)
    start = {cell: p for cell, p in _starting_at(4, 12, home).items() if not home < cell < goal}

    def outcomes(cell: Cell, action: str) -> Outcomes[Cell]:
        down, right = MOVES[action]
        to = Cell(min(max(cell.row + down, 0), 3), min(max(cell.column + right, 0), 11))
        return [(1.0, to, -1) if to in start else (1.0, home, -100)]

    return MDP.from_function(outcomes, lambda cell: [] if cell == goal else MOVES, start, discount)


@named
def maximization_bias(gambles: int = 10, mean: float = -0.1, discount: float = 1.0) -> MDP:
    """Go right for nothing, or left to gambles that lose on average (Sutton and Barto, 6.7).

    A gamble's reward takes 200 equally likely values, spread as a normal with variance 1 is.

    Parameters
    ----------
    gambles : int
        The number of actions in state B.
    mean : float
        The mean reward of each gamble.
    discount : float
        The model's own discount, from 0 to 1.

    Returns
    -------
    MDP
        Its states are "A", "B" and "end".

    Examples
    --------
    >>> list(sl.problems.maximization_bias().states)
    ['A', 'B', 'end']
    """
    levels = (np.arange(_PRIZES_OF_A_GAMBLE) + 0.5) / _PRIZES_OF_A_GAMBLE
    noise = np.array([NormalDist().inv_cdf(level) for level in levels])
    prizes = (mean + noise / noise.std()).tolist()
    gambles = checks.count("gambles", gambles)
    # A state's outcomes are all held as tuples at once, which takes half as much again.
    check_size(3, 1.5 * gambles * len(prizes), "Lower gambles.")
    actions = {"A": ["left", "right"], "B": range(gambles), "end": ()}

    def outcomes(state: str, action: str) -> Outcomes[str]:
        if state == "A":
            return [(1.0, "B" if action == "left" else "end", 0)]
        return [(1 / len(prizes), "end", prize) for prize in prizes]

    return MDP.from_function(outcomes, actions.get, "A", discount)
