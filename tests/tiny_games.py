"""A game that is small enough to work out by recursion. It runs as plain Python."""

from typing import NamedTuple

import numpy as np
from gymnasium.spaces import MultiDiscrete

import sterling as sl

STONES = 7


class Pile(NamedTuple):
    """Move m takes m + 1 stones. Each move pays something, and some earn another move."""

    pays: np.ndarray
    """The first player's reward, by the stones, the player and the move."""
    again: np.ndarray
    slip: float = 0.0
    """The probability that a move takes only one stone."""

    def moves(self, state):
        return range(min(state[0], 3))

    def after(self, state, move):
        """The next state, the mover's reward, and 1, -1 or 0 as the turn stays, passes or ends."""
        stones, player = state
        again = self.again[stones, player, move]
        left = stones - move - 1
        reward = (1 - 2 * player) * self.pays[stones, player, move]
        turn = 0 if left == 0 else 1 if again else -1
        return (left, player if again else 1 - player), reward, turn

    def start(self, out, rng):
        out[:] = STONES, 0

    def player(self, state):
        return int(state[1])

    def actions(self, state, out):
        out[:] = range(3)
        return min(int(state[0]), 3)

    def sample(self, state, move, out, rng):
        move = 0 if self.slip and rng.random() < self.slip else int(move)
        stones, player = map(int, state)
        out[:], _, turn = self.after((stones, player), move)
        return self.pays[stones, player, move], turn == 0


def pile(seed=0, slip=0.0, **options):
    rng = np.random.default_rng(seed)
    shape = STONES + 1, 2, 3
    rules = Pile(rng.normal(size=shape), rng.random(shape) < 0.3, slip)
    return sl.Game(rules, MultiDiscrete([STONES + 1, 2]), 3, name="pile", **options)
