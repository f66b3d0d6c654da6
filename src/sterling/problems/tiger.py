"""The tiger behind one of two doors."""

import numpy as np

from sterling import checks
from sterling.models.pomdp import POMDP


def tiger(accuracy: float = 0.85, discount: float = 0.95) -> POMDP:
    """Listen, or open a door that may hide a tiger (Kaelbling, Littman and Cassandra 1998).

    Listening costs 1, the tiger 100, and the other door pays 10. Then the tiger is placed afresh.

    Parameters
    ----------
    accuracy : float
        The probability that listening tells the true side.
    discount : float
        The model's own discount, from 0 to 1.

    Returns
    -------
    POMDP
        Its hidden state is the side that the tiger is on.

    Examples
    --------
    >>> list(sl.problems.tiger().observations)
    ['hear-left', 'hear-right']
    """
    heard = checks.number("accuracy", accuracy, 0, 1)
    even = np.full((2, 2), 0.5)
    return POMDP.from_arrays(
        np.array([np.eye(2), even, even]),
        [[[heard, 1 - heard], [1 - heard, heard]], even, even],
        [[-1, -100, 10], [-1, 10, -100]],
        discount,
        axes="ass",
        states=["tiger-left", "tiger-right"],
        actions=["listen", "open-left", "open-right"],
        observations=["hear-left", "hear-right"],
    )._with(name="tiger")
