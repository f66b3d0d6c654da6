"""Easy21, the assignment of Silver's course."""

import itertools
from typing import NamedTuple

import numpy as np

from sterling.arrays import Floats
from sterling.models import MDP
from sterling.problems.naming import named

_CARDS = {sign * card: (2 if sign > 0 else 1) / 30 for sign in (1, -1) for card in range(1, 11)}


class Deal(NamedTuple):
    dealer: int
    player: int


def _dealer_stops() -> Floats:
    """From each sum 1..16, the chance of stopping on 17..21 and then of going bust."""
    drawing, stopping = np.zeros((16, 16)), np.zeros((16, 6))
    for total, (card, chance) in itertools.product(range(1, 17), _CARDS.items()):
        if 1 <= total + card <= 16:
            drawing[total - 1, total + card - 1] += chance
        else:
            stopping[total - 1, total + card - 17 if 17 <= total + card <= 21 else 5] += chance
    return np.linalg.solve(np.eye(16) - drawing, stopping)


@named
def easy21(discount: float = 1.0) -> MDP:
    """Blackjack in which red cards subtract, and a sum below 1 is bust too."""
    stops = _dealer_stops()

    def outcomes(deal: Deal, action: str) -> list[tuple[float, Deal, float, bool]]:
        if action == "stick":
            wins = [*np.sign(deal.player - np.arange(17, 22)), 1]
            return [
                (p, deal, win, True) for p, win in zip(stops[deal.dealer - 1], wins, strict=True)
            ]
        draws = [(chance, Deal(deal.dealer, deal.player + card)) for card, chance in _CARDS.items()]
        return [
            (p, to, 0, False) if 1 <= to.player <= 21 else (p, deal, -1, True) for p, to in draws
        ]

    deals = itertools.starmap(Deal, itertools.product(range(1, 11), range(1, 22)))
    start = {deal: (deal.player <= 10) / 100 for deal in deals}
    return MDP.from_function(outcomes, ["stick", "hit"], start, discount)


def easy21_features(deal: Deal) -> list[bool]:
    """The assignment's overlapping cuboids: 18 for each action."""
    dealers = [first <= deal.dealer <= first + 3 for first in (1, 4, 7)]
    players = [first <= deal.player <= first + 5 for first in (1, 4, 7, 10, 13, 16)]
    return [one and other for one, other in itertools.product(dealers, players)]
