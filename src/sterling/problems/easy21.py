"""Easy21, the assignment of Silver's course."""

import itertools
from typing import NamedTuple

import numpy as np

from sterling.arrays import Floats
from sterling.models import MDP
from sterling.problems.naming import EndingOutcomes, named

_CARDS = {sign * card: (2 if sign > 0 else 1) / 30 for sign in (1, -1) for card in range(1, 11)}
"""The probability of each card. Black cards add. Red ones subtract, and are half as common."""


class Deal(NamedTuple):
    dealer: int
    player: int


def _dealer_stops() -> Floats:
    """From each sum 1..16, the probability of stopping on 17..21 and then of going bust."""
    drawing = np.zeros((16, 16))
    stopping = np.zeros((16, 6))
    for total, (card, probability) in itertools.product(range(1, 17), _CARDS.items()):
        after = total + card
        if 1 <= after <= 16:
            drawing[total - 1, after - 1] += probability
        elif 17 <= after <= 21:
            stopping[total - 1, after - 17] += probability
        else:
            stopping[total - 1, -1] += probability
    return np.linalg.solve(np.eye(16) - drawing, stopping)


@named
def easy21(discount: float = 1.0) -> MDP:
    """Blackjack in which red cards subtract, and a sum below 1 is bust too.

    Parameters
    ----------
    discount : float
        The model's own discount, from 0 to 1.

    Returns
    -------
    MDP
        Its states are (dealer, player).

    Examples
    --------
    >>> len(sl.problems.easy21().states)
    210
    """
    stops = _dealer_stops()

    def outcomes(deal: Deal, action: str) -> EndingOutcomes[Deal]:
        if action == "stick":
            wins = [*np.sign(deal.player - np.arange(17, 22)), 1]
            return [
                (p, deal, win, True) for p, win in zip(stops[deal.dealer - 1], wins, strict=True)
            ]
        draws = [
            (probability, Deal(deal.dealer, deal.player + card))
            for card, probability in _CARDS.items()
        ]
        return [
            (p, to, 0, False) if 1 <= to.player <= 21 else (p, deal, -1, True) for p, to in draws
        ]

    deals = itertools.starmap(Deal, itertools.product(range(1, 11), range(1, 22)))
    start = {deal: 1 / 100 if deal.player <= 10 else 0.0 for deal in deals}
    return MDP.from_function(outcomes, ["stick", "hit"], start, discount)


def easy21_features(deal: Deal) -> list[bool]:
    """The assignment's overlapping cuboids: 18 for each action.

    Parameters
    ----------
    deal : Deal
        A state of `easy21()`.

    Returns
    -------
    list of bool
        Whether the state is in each cuboid.

    Examples
    --------
    >>> len(sl.problems.easy21_features(sl.problems.easy21().states[0]))
    18
    """
    dealers = [first <= deal.dealer <= first + 3 for first in (1, 4, 7)]
    players = [first <= deal.player <= first + 5 for first in (1, 4, 7, 10, 13, 16)]
    return [one and other for one, other in itertools.product(dealers, players)]
