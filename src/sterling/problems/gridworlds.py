"""Gridworlds. Cells are (row, column) from 0, with row 0 on top."""

from collections.abc import Mapping
from typing import NamedTuple

from sterling import checks
from sterling.errors import SterlingError
from sterling.models import MDP
from sterling.problems.naming import Outcomes, check_size, named

MOVES = {"up": (-1, 0), "down": (1, 0), "left": (0, -1), "right": (0, 1)}

_ENDINGS = {"G": 0.0, "X": -100.0}
_ROOMS = """
S..#....
.#.#.##.
.#...X..
.####.#.
......#G
"""


class Cell(NamedTuple):
    row: int
    column: int


def read_map(text: str, marks: str) -> dict[Cell, str]:
    """The mark in each cell of a map that is not a wall, "#"."""
    if not isinstance(text, str) or not text.strip():
        raise SterlingError("A map is text, with a line for each row of cells.")
    rows = [line.strip() for line in text.strip().splitlines()]
    cells = {}
    for row, line in enumerate(rows):
        if len(line) != len(rows[0]):
            raise SterlingError(f"Row {row} of the map has {len(line)} cells, not {len(rows[0])}.")
        for column, mark in enumerate(line):
            if mark not in marks + "#":
                raise SterlingError(f"The map has {mark!r} at {row, column}. Use one of {marks}#.")
            if mark != "#":
                cells[Cell(row, column)] = mark
    return cells


@named
def gridworld(
    text: str = _ROOMS,
    step_reward: float = -1.0,
    endings: Mapping[str, float] = _ENDINGS,
    slip: float = 0.0,
    discount: float = 1.0,
) -> MDP:
    """A maze from a text map: "." is free, "#" a wall, "S" a start, "G" a goal and "X" a trap.

    Parameters
    ----------
    text : str
        The map, with a line for each row. Without an S, any free cell is a start.
    step_reward : float
        What every step pays.
    endings : dict
        The marks that end an episode, each with what entering it pays on top of `step_reward`. By
        default G pays 0 and X pays -100.
    slip : float
        The probability that a move goes to one side or the other.
    discount : float
        The model's own discount, from 0 to 1.

    Returns
    -------
    MDP
        Its states are (row, column).

    Examples
    --------
    >>> len(sl.problems.gridworld("S..G").states)
    4
    """
    for mark in endings:
        if not (isinstance(mark, str) and len(mark) == 1) or mark == "#":
            raise SterlingError(
                f"Each key of endings must be one character other than '#', not {mark!r}."
            )
    if isinstance(text, str):
        free = len(text) - sum(map(text.count, "# \n"))
        check_size(free, 3 * len(MOVES) * free, "Use a smaller map.")
    cells = read_map(text, ".S" + "".join(endings))
    slip = checks.number("slip", slip, 0, 1)

    def outcomes(cell: Cell, action: str) -> Outcomes[Cell]:
        down, right = MOVES[action]
        moves = [(1 - slip, down, right), (slip / 2, right, down), (slip / 2, -right, -down)]
        arrivals = [
            (probability, Cell(cell.row + i, cell.column + j)) for probability, i, j in moves
        ]
        return [
            (
                probability,
                to if to in cells else cell,
                step_reward + endings.get(cells.get(to, ""), 0),
            )
            for probability, to in arrivals
        ]

    mark = "S" if "S" in cells.values() else "."
    starts = sum(found == mark for found in cells.values())
    if not starts:
        raise SterlingError("The map has no free cell to start in.")
    start = {cell: 1 / starts if found == mark else 0.0 for cell, found in cells.items()}
    return MDP.from_function(
        outcomes, lambda c: [] if cells[c] in endings else MOVES, start, discount
    )


@named
def gridworld_4x4(discount: float = 1.0) -> MDP:
    """Reach either of two corners, at -1 a step (Sutton and Barto, example 4.1).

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
    >>> len(sl.problems.gridworld_4x4().states)
    16
    """
    return gridworld("G...\n....\n....\n...G", discount=discount)


@named
def gridworld_5x5(discount: float = 0.9) -> MDP:
    """Two cells pay and teleport, and the edges cost 1 (Sutton and Barto, example 3.5).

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
    >>> len(sl.problems.gridworld_5x5().states)
    25
    """
    cells = [Cell(row, column) for row in range(5) for column in range(5)]
    jumps = {Cell(0, 1): (Cell(4, 1), 10), Cell(0, 3): (Cell(2, 3), 5)}

    def outcomes(cell: Cell, action: str) -> Outcomes[Cell]:
        if cell in jumps:
            to, reward = jumps[cell]
            return [(1.0, to, reward)]
        down, right = MOVES[action]
        to = Cell(cell.row + down, cell.column + right)
        return [(1.0, to, 0) if to in cells else (1.0, cell, -1)]

    return MDP.from_function(outcomes, MOVES, cells, discount)
