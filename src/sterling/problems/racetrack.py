"""The racetrack, after Sutton and Barto's exercise 5.12."""

import itertools
from typing import NamedTuple

from sterling import checks
from sterling.errors import SterlingError
from sterling.models import MDP
from sterling.problems.gridworlds import Cell, read_map
from sterling.problems.naming import EndingOutcomes, check_size, named

_TRACK = """
###......F
##.......F
#........F
#....#####
#...######
#...######
#...######
#...######
#SSS######
"""


class Car(NamedTuple):
    row: int
    column: int
    up: int
    right: int


@named
def racetrack(
    text: str = _TRACK, slip: float = 0.1, top_speed: int = 4, discount: float = 1.0
) -> MDP:
    """Drive from an S to an F in few steps. Leaving the track puts the car back on an S.

    An action adds -1, 0 or 1 to the speeds up and to the right, and fails with probability `slip`.

    Parameters
    ----------
    text : str
        The map, in which "." is track, "#" is off it, "S" is a start and "F" is the finish.
    slip : float
        The probability that an action leaves the speeds as they are.
    top_speed : int
        The greatest speed in each direction.
    discount : float
        The model's own discount, from 0 to 1.

    Returns
    -------
    MDP
        Its states are (row, column, up, right), and every step pays -1.

    Examples
    --------
    >>> len(sl.problems.racetrack("S..F", top_speed=1).actions)
    9
    """
    cells = read_map(text, ".SF")
    slip = checks.number("slip", slip, 0, 1)
    speeds = range(checks.count("top_speed", top_speed) + 1)
    starts = [Car(*cell, 0, 0) for cell, mark in cells.items() if mark == "S"]
    if not starts:
        raise SterlingError("The track has no start, S.")

    def drive(probability: float, car: Car, push: tuple[int, int]) -> EndingOutcomes[Car]:
        up = min(max(car.up + push[0], 0), speeds[-1])
        right = min(max(car.right + push[1], 0), speeds[-1])
        cell = Cell(car.row, car.column)
        n = max(up, right)
        for k in range(1, n + 1):
            # The cell that is nearest to k / n of the way, with halves rounded up.
            row = car.row - (2 * k * up + n) // (2 * n)
            column = car.column + (2 * k * right + n) // (2 * n)
            cell = Cell(row, column)
            if cell not in cells:
                return [(probability / len(starts), start, -1, False) for start in starts]
            if cells[cell] == "F":
                return [(probability, car, -1, True)]
        return [(probability, Car(*cell, up, right), -1, False)]

    road = [cell for cell, mark in cells.items() if mark != "F"]
    # A car that is too fast for the map leaves it, and then has an outcome for each start.
    too_fast = max(0.0, 1 - len(cells) / len(speeds) ** 2)
    size = len(road) * len(speeds) ** 2
    check_size(size, 18 * size * (1 + too_fast * (len(starts) - 1)), "Lower top_speed.")
    cars = [Car(*cell, up, right) for cell, up, right in itertools.product(road, speeds, speeds)]
    return MDP.from_function(
        lambda car, push: drive(1 - slip, car, push) + drive(slip, car, (0, 0)),
        list(itertools.product((-1, 0, 1), repeat=2)),
        {car: 1 / len(starts) if car in starts else 0.0 for car in cars},
        discount,
    )
