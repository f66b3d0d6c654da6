"""Blackjack with an infinite deck (Sutton and Barto, example 5.1)."""

import functools
import itertools
from collections import defaultdict
from typing import NamedTuple

from sterling.models import MDP
from sterling.problems.naming import named

_CARDS = {card: (4 if card == 10 else 1) / 13 for card in range(1, 11)}


class Hand(NamedTuple):
    total: int
    dealer: int
    """The card that the dealer shows; an ace is 1."""
    usable_ace: bool


def _add(total: int, usable: bool, card: int) -> tuple[int, bool]:
    hard = total - 10 * usable + card
    usable = (usable or card == 1) and hard <= 11
    return hard + 10 * usable, usable


@functools.cache
def _drawing_to(least: int, total: int, usable: bool) -> dict[tuple[int, bool], float]:
    """The chance of each hand on which someone who draws below `least` stops."""
    if total >= least:
        return {(total, usable): 1.0}
    stops: dict[tuple[int, bool], float] = defaultdict(float)
    for card, chance in _CARDS.items():
        for hand, later in _drawing_to(least, *_add(total, usable, card)).items():
            stops[hand] += chance * later
    return stops


@named
def blackjack(naturals: bool = True, discount: float = 1.0) -> MDP:
    """Hit or stick against a dealer who draws to 17. A win pays 1, and a loss -1.

    The 200 states are hands of 12 to 21. With `naturals`, 21 in two cards wins at once unless the
    dealer has it too; such a deal is a state of its own, with the total 22 and only "stick".
    """

    def outcomes(hand: Hand, action: str) -> list[tuple[float, Hand, float, bool]]:
        if hand.total == 22:
            matched = _CARDS.get(11 - hand.dealer, 0) * (hand.dealer in (1, 10))
            return [(1 - matched, hand, 1, True), (matched, hand, 0, True)]
        if action == "stick":
            stops = _drawing_to(17, *_add(0, False, hand.dealer)).items()
            return [
                (
                    chance,
                    hand,
                    1 if total > 21 or total < hand.total else -(total > hand.total),
                    True,
                )
                for (total, _), chance in stops
            ]
        draws = [
            (chance, *_add(hand.total, hand.usable_ace, card)) for card, chance in _CARDS.items()
        ]
        return [
            (chance, hand, -1, True)
            if total > 21
            else (chance, Hand(total, hand.dealer, ace), 0, False)
            for chance, total, ace in draws
        ]

    hands = itertools.product(range(12, 22), _CARDS, (False, True))
    start = defaultdict(float, dict.fromkeys(itertools.starmap(Hand, hands), 0.0))
    for first, second, shown in itertools.product(_CARDS, repeat=3):
        dealt = _add(*_add(0, False, first), second)
        for (total, ace), chance in _drawing_to(12, *dealt).items():
            hand = Hand(total + (naturals and dealt[0] == 21), shown, ace)
            start[hand] += _CARDS[first] * _CARDS[second] * _CARDS[shown] * chance
    return MDP.from_function(
        outcomes, lambda hand: ["stick", "hit"][: 1 + (hand.total < 22)], start, discount
    )
