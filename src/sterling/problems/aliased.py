"""Problems in which some states look alike, so that the best policy is stochastic.

`solve` sees the true states. A learner sees the model's `features`, unless it is given a function.
"""

import numpy as np

from sterling.models import MDP
from sterling.problems.naming import EndingOutcomes, named


@named
def short_corridor(discount: float = 1.0) -> MDP:
    """Three cells that look alike, with the moves swapped in one (Sutton and Barto, 13.1).

    Parameters
    ----------
    discount : float
        The model's own discount, from 0 to 1.

    Returns
    -------
    MDP
        Its `features` are the same in every state.

    Examples
    --------
    >>> sl.problems.short_corridor().features.tolist()
    [[1.0], [1.0], [1.0]]
    """

    def outcomes(cell: int, action: str) -> EndingOutcomes[int]:
        step = 1 if action == "right" else -1
        if cell == 1:
            step = -step
        to = max(cell + step, 0)
        return [(1.0, min(to, 2), -1, to == 3)]

    model = MDP.from_function(outcomes, ["left", "right"], 0, discount)
    return model._with(features=np.ones((3, 1)))


@named
def aliased_gridworld(discount: float = 0.9) -> MDP:
    """Money lies south of the middle of five cells, and cells 1 and 3 look alike (Silver).

    Parameters
    ----------
    discount : float
        The model's own discount, from 0 to 1.

    Returns
    -------
    MDP
        Its `features` are the same in cells 1 and 3.

    Examples
    --------
    >>> list(sl.problems.aliased_gridworld().actions)
    ['north', 'east', 'south', 'west']
    """
    prizes = {0: -1, 2: 1, 4: -1}
    steps = {"north": 0, "east": 1, "south": 0, "west": -1}

    def outcomes(cell: int, action: str) -> EndingOutcomes[int]:
        if action == "south" and cell in prizes:
            return [(1.0, cell, prizes[cell], True)]
        return [(1.0, min(max(cell + steps[action], 0), 4), 0, False)]

    model = MDP.from_function(outcomes, list(steps), range(5), discount)
    return model._with(features=np.eye(4)[[0, 1, 2, 1, 3]])
