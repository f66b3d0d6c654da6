"""Blackjack with an infinite deck (Sutton and Barto, example 5.1)."""

import functools
import itertools
from collections import defaultdict
from typing import NamedTuple

from sterling.models import MDP
from sterling.problems.naming import EndingOutcomes, named

_CARD_PROBABILITIES = {card: (4 if card == 10 else 1) / 13 for card in range(1, 11)}
_DEALER_STICKS = 17
_LEAST_TO_CHOOSE = 12
"""With less, the player cannot go bust, and always hits."""
_NATURAL = 22
"""The total that stands for 21 in two cards."""


class Hand(NamedTuple):
    total: int
    dealer: int
    """The card that the dealer shows; an ace is 1."""
    usable_ace: bool


def _add(total: int, usable: bool, card: int) -> tuple[int, bool]:
    """The total after one more card, and whether an ace then counts as 11."""
    hard = (total - 10 if usable else total) + card
    if (usable or card == 1) and hard <= 11:
        return hard + 10, True
    return hard, False


@functools.cache
def _drawing_to(least: int, total: int, usable: bool) -> dict[tuple[int, bool], float]:
    """The probability of each hand on which someone who draws below `least` stops."""
    if total >= least:
        return {(total, usable): 1.0}
    stops: dict[tuple[int, bool], float] = defaultdict(float)
    for card, probability in _CARD_PROBABILITIES.items():
        for hand, later in _drawing_to(least, *_add(total, usable, card)).items():
            stops[hand] += probability * later
    return stops


def _actions(hand: Hand) -> list[str]:
    return ["stick"] if hand.total == _NATURAL else ["stick", "hit"]


def _outcomes(hand: Hand, action: str) -> EndingOutcomes[Hand]:
    if hand.total == _NATURAL:
        matched = _CARD_PROBABILITIES[11 - hand.dealer] if hand.dealer in (1, 10) else 0
        return [(1 - matched, hand, 1, True), (matched, hand, 0, True)]
    if action == "stick":
        stops = _drawing_to(_DEALER_STICKS, *_add(0, False, hand.dealer))
        return [(p, hand, _payoff(hand.total, total), True) for (total, _), p in stops.items()]
    outcomes: EndingOutcomes[Hand] = []
    for card, probability in _CARD_PROBABILITIES.items():
        total, usable = _add(hand.total, hand.usable_ace, card)
        if total > 21:
            outcomes.append((probability, hand, -1, True))
        else:
            outcomes.append((probability, Hand(total, hand.dealer, usable), 0, False))
    return outcomes


def _payoff(player: int, dealer: int) -> int:
    if dealer > 21 or dealer < player:
        return 1
    return 0 if dealer == player else -1


def _deals(naturals: bool) -> dict[Hand, float]:
    """The probability of each hand with which the player first has a choice."""
    cards = _CARD_PROBABILITIES
    hands = itertools.product(range(_LEAST_TO_CHOOSE, 22), cards, (False, True))
    start = defaultdict(float, dict.fromkeys(itertools.starmap(Hand, hands), 0.0))
    for first, second, shown in itertools.product(cards, repeat=3):
        dealt, usable = _add(*_add(0, False, first), second)
        is_natural = naturals and dealt == 21
        for (total, ace), probability in _drawing_to(_LEAST_TO_CHOOSE, dealt, usable).items():
            hand = Hand(_NATURAL if is_natural else total, shown, ace)
            start[hand] += cards[first] * cards[second] * cards[shown] * probability
    return start


@named
def blackjack(naturals: bool = True, discount: float = 1.0) -> MDP:
    """Hit or stick against a dealer who draws to 17. A win pays 1, and a loss -1.

    The 200 states are hands of 12 to 21.

    Parameters
    ----------
    naturals : bool
        Whether 21 in two cards wins at once, unless the dealer has it too. Such a deal is a state
        of its own, with the total 22 and only "stick".
    discount : float
        The model's own discount, from 0 to 1.

    Returns
    -------
    MDP
        Its states are (total, dealer, usable_ace).

    Examples
    --------
    >>> len(sl.problems.blackjack(naturals=False).states)
    200
    """
    return MDP.from_function(_outcomes, _actions, _deals(naturals), discount)
