"""Problems in which some states look alike, so that the best policy is stochastic.

`solve` sees the true states. A learner sees the model's `features`, unless it is given a function.
"""

import numpy as np

from sterling.models import MDP
from sterling.problems.naming import named


@named
def short_corridor(discount: float = 1.0) -> MDP:
    """Three cells that look alike, with the moves swapped in one (Sutton and Barto, 13.1)."""

    def outcomes(cell: int, action: str) -> list[tuple[float, int, float, bool]]:
        to = max(cell + (1 if (action == "right") != (cell == 1) else -1), 0)
        return [(1.0, min(to, 2), -1, to == 3)]

    model = MDP.from_function(outcomes, ["left", "right"], 0, discount)
    return model._with(features=np.ones((3, 1)))


@named
def aliased_gridworld(discount: float = 0.9) -> MDP:
    """Money lies south of the middle of five cells, and cells 1 and 3 look alike (Silver)."""
    prizes = {0: -1, 2: 1, 4: -1}

    def outcomes(cell: int, action: str) -> list[tuple[float, int, float, bool]]:
        if action == "south" and cell in prizes:
            return [(1.0, cell, prizes[cell], True)]
        return [(1.0, min(max(cell + (action == "east") - (action == "west"), 0), 4), 0, False)]

    model = MDP.from_function(outcomes, ["north", "east", "south", "west"], range(5), discount)
    return model._with(features=np.eye(4)[[0, 1, 2, 1, 3]])
