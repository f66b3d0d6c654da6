"""Games. A state holds each player's pieces as the bits of a number, and who is to move."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from sterling.arrays import Flags, Floats, Integers, frozen
from sterling.compiled import part
from sterling.simulators.env import EnvId
from sterling.simulators.games import Game


@part
class TicTacToe(NamedTuple):
    wins: Flags
    """Whether each set of cells holds a line."""

    def start(self, out: Floats, rng: Generator) -> None:
        out[0] = out[1] = out[2] = 0

    def player(self, state: Floats) -> int:
        return int(state[2])

    def actions(self, state: Floats, out: Integers) -> int:
        taken, count = int(state[0] + state[1]), 0
        for cell in range(9):
            out[count] = cell
            count += 1 - (taken >> cell & 1)
        return count

    def sample(self, state: Floats, cell: int, out: Floats, rng: Generator) -> tuple[float, bool]:
        player = int(state[2])
        out[player], out[2] = state[player] + (1 << cell), 1 - player
        won = self.wins[int(out[player])]
        return (1.0 - 2 * player) * won, won or out[0] + out[1] == 511

    def observe(self, state: Floats, out: Floats) -> None:
        for cell in range(9):
            out[cell] = (int(state[0]) >> cell & 1) + 2 * (int(state[1]) >> cell & 1)


def tic_tac_toe() -> Game:
    """Three in a row. Moves are the cells 0 to 8, by rows. A cell is seen as 0, 1 (X) or 2 (O)."""
    from gymnasium.spaces import MultiDiscrete

    lines = np.array([0o7, 0o70, 0o700, 0o111, 0o222, 0o444, 0o421, 0o124])
    wins = (np.arange(512)[:, None] & lines == lines).any(axis=1)
    return Game(
        TicTacToe(frozen(wins)),
        MultiDiscrete([3] * 9),
        9,
        3,
        name="tic-tac-toe",
        origin=EnvId("tic-tac-toe", {}),
    )


_BOTTOM = sum(1 << 7 * column for column in range(7))


@part
class ConnectFour(NamedTuple):
    """Bit 7 · column + row, from the bottom. An empty seventh row keeps the columns apart."""

    unused: int

    def start(self, out: Floats, rng: Generator) -> None:
        out[0] = out[1] = out[2] = 0

    def player(self, state: Floats) -> int:
        return int(state[2])

    def actions(self, state: Floats, out: Integers) -> int:
        taken, count = int(state[0] + state[1]), 0
        for column in range(7):
            out[count] = column
            count += 1 - (taken >> 7 * column + 5 & 1)
        return count

    def sample(self, state: Floats, column: int, out: Floats, rng: Generator) -> tuple[float, bool]:
        player, taken = int(state[2]), int(state[0] + state[1])
        piece = taken + _BOTTOM & 63 << 7 * column
        own, lines = int(state[player]) | piece, 0
        for apart in (1, 6, 7, 8):
            pairs = own & own >> apart
            lines |= pairs & pairs >> 2 * apart
        out[player], out[2] = own, 1 - player
        return (1.0 - 2 * player) * (lines != 0), lines != 0 or taken | piece == 63 * _BOTTOM

    def observe(self, state: Floats, out: Floats) -> None:
        own, other = int(state[int(state[2])]), int(state[1 - int(state[2])])
        for cell in range(42):
            bit = 7 * (cell % 7) + 5 - cell // 7
            out[cell] = (own >> bit & 1) - (other >> bit & 1)


def connect_four() -> Game:
    """Four in a row. Moves are the columns 0 to 6. The mover's pieces are 1, and others -1."""
    from gymnasium.spaces import Box

    return Game(
        ConnectFour(0),
        Box(-1, 1, (6, 7)),
        7,
        3,
        name="connect-four",
        origin=EnvId("connect-four", {}),
    )
