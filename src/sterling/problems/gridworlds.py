"""Gridworlds. Cells are (row, column) from 0, with row 0 on top."""

from collections.abc import Mapping
from typing import NamedTuple

from sterling import checks
from sterling.errors import SterlingError
from sterling.models import MDP
from sterling.problems.naming import check_size, named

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
    rows, cells = [line.strip() for line in text.strip().splitlines()], {}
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

    `endings` maps the marks that end an episode to what entering them pays on top of
    `step_reward`; by default G pays 0 and X pays -100. With probability `slip` a move goes to one
    side or the other. Without an S, any free cell is a start.
    """
    for mark in endings:
        if not (isinstance(mark, str) and len(mark) == 1) or mark == "#":
            raise SterlingError(
                f"Each key of endings must be one character other than '#', not {mark!r}."
            )
    if isinstance(text, str):
        free = len(text) - sum(map(text.count, "# \n"))
        check_size(free, 3 * len(MOVES) * free, "Use a smaller map.")
    cells, slip = read_map(text, ".S" + "".join(endings)), checks.number("slip", slip, 0, 1)

    def outcomes(cell: Cell, action: str) -> list[tuple[float, Cell, float]]:
        down, right = MOVES[action]
        moves = [(1 - slip, down, right), (slip / 2, right, down), (slip / 2, -right, -down)]
        arrivals = [(chance, Cell(cell.row + i, cell.column + j)) for chance, i, j in moves]
        return [
            (chance, to if to in cells else cell, step_reward + endings.get(cells.get(to, ""), 0))
            for chance, to in arrivals
        ]

    mark = "S" if "S" in cells.values() else "."
    starts = sum(found == mark for found in cells.values())
    if not starts:
        raise SterlingError("The map has no free cell to start in.")
    start = {cell: (found == mark) / starts for cell, found in cells.items()}
    return MDP.from_function(
        outcomes, lambda c: [] if cells[c] in endings else MOVES, start, discount
    )


@named
def gridworld_4x4(discount: float = 1.0) -> MDP:
    """Reach either of two corners, at -1 a step (Sutton and Barto, example 4.1)."""
    return gridworld("G...\n....\n....\n...G", discount=discount)


@named
def gridworld_5x5(discount: float = 0.9) -> MDP:
    """Two cells pay and teleport, and the edges cost 1 (Sutton and Barto, example 3.5)."""
    cells = [Cell(row, column) for row in range(5) for column in range(5)]
    jumps = {Cell(0, 1): (Cell(4, 1), 10), Cell(0, 3): (Cell(2, 3), 5)}

    def outcomes(cell: Cell, action: str) -> list[tuple[float, Cell, float]]:
        to = Cell(cell.row + MOVES[action][0], cell.column + MOVES[action][1])
        return [(1.0, *jumps.get(cell, (to, 0) if to in cells else (cell, -1)))]

    return MDP.from_function(outcomes, MOVES, cells, discount)
