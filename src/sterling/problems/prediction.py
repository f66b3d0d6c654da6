"""Problems for prediction, and the features that go with them."""

import numpy as np

from sterling import checks
from sterling.arrays import Floats
from sterling.models import MDP
from sterling.problems.naming import EndingOutcomes, Outcomes, check_size, named


@named
def random_walk(length: int = 5, left: float = 0.0, jump: int = 1, discount: float = 1.0) -> MDP:
    """Wander from the middle of states 1..length until off an end (Sutton and Barto, 6.2).

    Parameters
    ----------
    length : int
        The number of states.
    left : float
        What leaving on the left pays. Leaving on the right pays 1.
    jump : int
        A step goes 1 to `jump` states either way, all equally likely.
    discount : float
        The model's own discount, from 0 to 1.

    Returns
    -------
    MDP
        It has one action, "go".

    Examples
    --------
    >>> sorted(sl.problems.random_walk().states)
    [1, 2, 3, 4, 5]
    """
    length = checks.count("length", length)
    jump = checks.count("jump", jump)
    check_size(length, 2 * jump * length, "Lower length or jump.")
    moves = [move for move in range(-jump, jump + 1) if move]
    probability = 1 / len(moves)

    def outcomes(state: int, _: str) -> EndingOutcomes[int]:
        found: EndingOutcomes[int] = []
        for move in moves:
            if state + move < 1:
                found.append((probability, state, left, True))
            elif state + move > length:
                found.append((probability, state, 1, True))
            else:
                found.append((probability, state + move, 0, False))
        return found

    return MDP.from_function(outcomes, ["go"], (length + 1) // 2, discount)


@named
def random_walk_19(discount: float = 1.0) -> MDP:
    """The random walk of 19 states, which pays -1 on the left (Sutton and Barto, 7.1).

    Parameters
    ----------
    discount : float
        The model's own discount, from 0 to 1.

    Returns
    -------
    MDP
        It has one action, "go".

    Examples
    --------
    >>> len(sl.problems.random_walk_19().states)
    19
    """
    return random_walk(19, -1, 1, discount)


@named
def random_walk_1000(discount: float = 1.0) -> MDP:
    """The random walk of 1,000 states, with jumps of up to 100 (Sutton and Barto, 9.1).

    Parameters
    ----------
    discount : float
        The model's own discount, from 0 to 1.

    Returns
    -------
    MDP
        It has one action, "go".

    Examples
    --------
    >>> len(sl.problems.random_walk_1000().states)
    1000
    """
    return random_walk(1_000, -1, 100, discount)


@named
def boyan(discount: float = 1.0) -> MDP:
    """Count down from 12 by one or two; `boyan_features()` fit its values exactly (Boyan 2002).

    Parameters
    ----------
    discount : float
        The model's own discount, from 0 to 1.

    Returns
    -------
    MDP
        Its states are 0 to 12, and it has one action, "go".

    Examples
    --------
    >>> len(sl.problems.boyan().states)
    13
    """

    def outcomes(state: int, _: str) -> Outcomes[int]:
        return [(1.0, 0, -2)] if state == 1 else [(0.5, state - 1, -3), (0.5, state - 2, -3)]

    return MDP.from_function(outcomes, lambda state: ["go"] if state > 0 else [], 12, discount)


def boyan_features() -> Floats:
    """Four tents, centered on the states 12, 8, 4 and 0.

    Returns
    -------
    array
        A row for each state of `boyan()`.

    Examples
    --------
    >>> sl.problems.boyan_features().shape
    (13, 4)
    """
    return np.maximum(0, 1 - np.abs(np.arange(13)[:, None] - [12, 8, 4, 0]) / 4)


@named
def baird(discount: float = 0.99) -> MDP:
    """Off-policy TD diverges here with `baird_features()` (Baird 1995; Sutton and Barto, 11.2).

    The policy to evaluate always takes "solid", and the behavior takes it one time in seven.

    Parameters
    ----------
    discount : float
        The model's own discount, from 0 to 1.

    Returns
    -------
    MDP
        Its states are 1 to 7, and every reward is 0.

    Examples
    --------
    >>> list(sl.problems.baird().actions)
    ['dashed', 'solid']
    """

    def outcomes(_: int, action: str) -> Outcomes[int]:
        return [(1.0, 7, 0)] if action == "solid" else [(1 / 6, to, 0) for to in range(1, 7)]

    return MDP.from_function(outcomes, ["dashed", "solid"], range(1, 8), discount)


def baird_features() -> Floats:
    """2 w_i + w_8 in the states i = 1..6, and w_7 + 2 w_8 in state 7.

    Returns
    -------
    array
        A row for each state of `baird()`.

    Examples
    --------
    >>> sl.problems.baird_features().shape
    (7, 8)
    """
    return np.column_stack([np.diag([2.0] * 6 + [1]), [1] * 6 + [2]])
