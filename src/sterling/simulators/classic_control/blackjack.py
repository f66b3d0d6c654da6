"""Blackjack with an infinite deck, in which a natural beats any other 21."""

from typing import NamedTuple

from numpy.random import Generator

from sterling.arrays import Floats
from sterling.compiled import part
from sterling.simulators.dynamics import Simulator, like_env

_PLAYER, _HAS_ACE, _HAS_HIT, _SHOWN = range(4)
"""The state. A sum counts each ace as 1. The dealer's second card is drawn when it is shown, so
that a search cannot see it."""

_HIT = 1


@part
def _hand_value(total: float, ace: bool) -> float:
    """An ace counts as 11 where that does not go bust."""
    return total + 10 if ace and total <= 11 else total


@part
class Blackjack(NamedTuple):
    dealer_sticks: int = 17

    def card(self, rng: Generator) -> int:
        return min(int(13 * rng.random()) + 1, 10)

    def start(self, out: Floats, rng: Generator) -> None:
        out[_SHOWN] = self.card(rng)
        first, second = self.card(rng), self.card(rng)
        out[_PLAYER] = first + second
        out[_HAS_ACE] = min(first, second) == 1
        out[_HAS_HIT] = 0

    def sample(self, state: Floats, action: int, out: Floats, rng: Generator) -> tuple[float, bool]:
        if action == _HIT:
            card = self.card(rng)
            out[_PLAYER] = state[_PLAYER] + card
            out[_HAS_ACE] = state[_HAS_ACE] > 0 or card == 1
            out[_HAS_HIT] = 1
            bust = out[_PLAYER] > 21
            return (-1.0 if bust else 0.0), bust
        player = _hand_value(state[_PLAYER], state[_HAS_ACE] > 0)
        hidden = self.card(rng)
        total = state[_SHOWN] + hidden
        ace = min(state[_SHOWN], hidden) == 1
        unmatched_natural = player == 21 and state[_HAS_HIT] == 0 and _hand_value(total, ace) < 21
        while _hand_value(total, ace) < self.dealer_sticks:
            card = self.card(rng)
            total += card
            ace = ace or card == 1
        dealer = _hand_value(total, ace)
        if unmatched_natural or dealer > 21 or player > dealer:
            return 1.0, True
        return (0.0 if player == dealer else -1.0), True

    def observe(self, state: Floats, out: Floats) -> None:
        """The player's sum, the dealer's card, and whether the player has a usable ace."""
        out[0] = _hand_value(state[_PLAYER], state[_HAS_ACE] > 0)
        out[1] = state[_SHOWN]
        out[2] = out[0] > state[_PLAYER]


def blackjack() -> Simulator:
    return like_env("Blackjack-v1", Blackjack(), state_size=4)
