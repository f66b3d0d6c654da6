"""The racetrack, after Sutton and Barto's exercise 5.12."""

import itertools
from typing import NamedTuple

from sterling import checks
from sterling.errors import SterlingError
from sterling.models import MDP
from sterling.problems.gridworlds import Cell, read_map
from sterling.problems.naming import check_size, named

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
    """
    cells, slip = read_map(text, ".SF"), checks.number("slip", slip, 0, 1)
    speeds = range(checks.count("top_speed", top_speed) + 1)
    starts = [Car(*cell, 0, 0) for cell, mark in cells.items() if mark == "S"]
    if not starts:
        raise SterlingError("The track has no start, S.")

    def drive(
        chance: float, car: Car, push: tuple[int, int]
    ) -> list[tuple[float, Car, float, bool]]:
        up, right = (min(max(v + dv, 0), speeds[-1]) for v, dv in zip(car[2:], push, strict=True))
        cell, n = Cell(car.row, car.column), max(up, right)
        for k in range(1, n + 1):
            cell = Cell(
                car.row - (2 * k * up + n) // (2 * n), car.column + (2 * k * right + n) // (2 * n)
            )
            if cell not in cells:
                return [(chance / len(starts), start, -1, False) for start in starts]
            if cells[cell] == "F":
                return [(chance, car, -1, True)]
        return [(chance, Car(*cell, up, right), -1, False)]

    road = [cell for cell, mark in cells.items() if mark != "F"]
    # A car that is too fast for the map leaves it, and then has an outcome for each start.
    too_fast = max(0.0, 1 - len(cells) / len(speeds) ** 2)
    size = len(road) * len(speeds) ** 2
    check_size(size, 18 * size * (1 + too_fast * (len(starts) - 1)), "Lower top_speed.")
    cars = [Car(*cell, up, right) for cell, up, right in itertools.product(road, speeds, speeds)]
    return MDP.from_function(
        lambda car, push: drive(1 - slip, car, push) + drive(slip, car, (0, 0)),
        list(itertools.product((-1, 0, 1), repeat=2)),
        {car: (car in starts) / len(starts) for car in cars},
        discount,
    )
