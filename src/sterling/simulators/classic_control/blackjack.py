"""Blackjack with an infinite deck, in which a natural beats any other 21."""

from typing import NamedTuple

from numpy.random import Generator

from sterling.arrays import Floats
from sterling.compiled import part
from sterling.simulators.dynamics import Simulator, like_env

_PLAYER, _ACE, _HITS, _SHOWN = range(4)
"""The state. A sum counts each ace as 1. The dealer's second card is drawn when it is shown, so
that a search cannot see it."""


@part
def _best(total: float, ace: bool) -> float:
    return total + 10 if ace and total <= 11 else total


@part
class Blackjack(NamedTuple):
    dealer_sticks: int = 17

    def card(self, rng: Generator) -> int:
        return min(int(13 * rng.random()) + 1, 10)

    def start(self, out: Floats, rng: Generator) -> None:
        out[_SHOWN] = self.card(rng)
        first, second = self.card(rng), self.card(rng)
        out[_PLAYER], out[_ACE], out[_HITS] = first + second, min(first, second) == 1, 0

    def sample(self, state: Floats, action: int, out: Floats, rng: Generator) -> tuple[float, bool]:
        if action == 1:
            card = self.card(rng)
            out[_PLAYER], out[_ACE], out[_HITS] = (
                state[_PLAYER] + card,
                state[_ACE] > 0 or card == 1,
                1,
            )
            return (-1.0 if out[_PLAYER] > 21 else 0.0), out[_PLAYER] > 21
        player = _best(state[_PLAYER], state[_ACE] > 0)
        hidden = self.card(rng)
        total, ace = state[_SHOWN] + hidden, min(state[_SHOWN], hidden) == 1
        unmatched_natural = player == 21 and state[_HITS] == 0 and _best(total, ace) < 21
        while _best(total, ace) < self.dealer_sticks:
            card = self.card(rng)
            total, ace = total + card, ace or card == 1
        dealer = _best(total, ace)
        if unmatched_natural or dealer > 21 or player > dealer:
            return 1.0, True
        return (0.0 if player == dealer else -1.0), True

    def observe(self, state: Floats, out: Floats) -> None:
        out[0], out[1] = _best(state[_PLAYER], state[_ACE] > 0), state[_SHOWN]
        out[2] = out[0] > state[_PLAYER]


def blackjack() -> Simulator:
    return like_env("Blackjack-v1", Blackjack(), 4)
