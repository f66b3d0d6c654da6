"""Games. A state holds each player's pieces as a bitboard, and then who is to move."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from sterling.arrays import Flags, Floats, Integers, frozen
from sterling.compiled import part
from sterling.simulators.boards import grid
from sterling.simulators.env import EnvId
from sterling.simulators.games import Game, Position

_TURN = 2
"""Where a state says who is to move. Before it are the bitboards of players 0 and 1."""

_LEGEND = "Player 0 is X, and player 1 is O."

_FULL_GRID = 0o777
_LINES = (0o7, 0o70, 0o700, 0o111, 0o222, 0o444, 0o421, 0o124)
"""Tic-tac-toe's rows, columns and diagonals. Each octal digit is a row."""


@part
def _reward(player: int, won: bool) -> float:
    """The first player's reward for a move."""
    if not won:
        return 0.0
    return 1.0 if player == 0 else -1.0


@part
class TicTacToe(NamedTuple):
    wins: Flags
    """Whether each set of cells holds a line."""

    def start(self, out: Floats, rng: Generator) -> None:
        out[0] = out[1] = out[_TURN] = 0

    def player(self, state: Floats) -> int:
        return int(state[_TURN])

    def actions(self, state: Floats, out: Integers) -> int:
        taken = int(state[0] + state[1])
        count = 0
        for cell in range(9):
            out[count] = cell
            count += 1 - ((taken >> cell) & 1)  # With no branch, which search would mispredict.
        return count

    def sample(self, state: Floats, cell: int, out: Floats, rng: Generator) -> tuple[float, bool]:
        player = int(state[_TURN])
        own = int(state[player]) + (1 << cell)
        taken = int(state[0] + state[1]) + (1 << cell)
        out[player] = own
        out[_TURN] = 1 - player
        won = self.wins[own]
        return _reward(player, won), won or taken == _FULL_GRID

    def observe(self, state: Floats, out: Floats) -> None:
        for cell in range(9):
            cross = (int(state[0]) >> cell) & 1
            nought = (int(state[1]) >> cell) & 1
            out[cell] = cross + 2 * nought


def _tic_tac_toe_board(position: Position) -> str:
    legal = position.legal
    seen = position.observation
    marks = [str(cell) if cell in legal else ".XO"[seen[cell]] for cell in range(9)]
    return f"{grid([marks[:3], marks[3:6], marks[6:]])}\n{_LEGEND}"


def tic_tac_toe() -> Game:
    """Three in a row. Moves are the cells 0 to 8, by rows. A cell is seen as 0, 1 (X) or 2 (O).

    Returns
    -------
    Game
        X is player 0, and moves first.

    Examples
    --------
    >>> sl.problems.tic_tac_toe().after([0, 3, 1, 4, 2]).score
    1.0
    """
    from gymnasium.spaces import MultiDiscrete

    lines = np.array(_LINES)
    bitboards = np.arange(_FULL_GRID + 1)
    wins = ((bitboards[:, None] & lines) == lines).any(axis=1)
    cells = np.arange(9).reshape(3, 3)
    images = [np.rot90(side, turns) for side in (cells, cells.T) for turns in range(4)]
    return Game(
        TicTacToe(frozen(wins)),
        MultiDiscrete([3] * 9),
        9,
        state_size=3,
        name="tic-tac-toe",
        origin=EnvId("tic-tac-toe", {}),
        symmetries=[(image, image) for image in images[1:]],
        board=_tic_tac_toe_board,
    )


_BOTTOM_ROW = sum(1 << (7 * column) for column in range(7))
_FIRST_COLUMN = 0b111111
_FULL_BOARD = _FIRST_COLUMN * _BOTTOM_ROW


@part
class ConnectFour(NamedTuple):
    """Bit 7 · column + row, from the bottom. An empty seventh row keeps the columns apart."""

    unused: int

    def start(self, out: Floats, rng: Generator) -> None:
        out[0] = out[1] = out[_TURN] = 0

    def player(self, state: Floats) -> int:
        return int(state[_TURN])

    def actions(self, state: Floats, out: Integers) -> int:
        taken = int(state[0] + state[1])
        count = 0
        for column in range(7):
            out[count] = column
            top = 7 * column + 5
            count += 1 - ((taken >> top) & 1)
        return count

    def sample(self, state: Floats, column: int, out: Floats, rng: Generator) -> tuple[float, bool]:
        player = int(state[_TURN])
        taken = int(state[0] + state[1])
        # Adding the bottom row carries a bit into the lowest free cell of each column.
        piece = (taken + _BOTTOM_ROW) & (_FIRST_COLUMN << (7 * column))
        own = int(state[player]) | piece
        lines = 0
        for apart in (1, 6, 7, 8):  # Neighbors in a column, a diagonal, a row and a diagonal.
            pairs = own & (own >> apart)
            lines |= pairs & (pairs >> (2 * apart))
        out[player] = own
        out[_TURN] = 1 - player
        won = lines != 0
        return _reward(player, won), won or (taken | piece) == _FULL_BOARD

    def observe(self, state: Floats, out: Floats) -> None:
        player = int(state[_TURN])
        own = int(state[player])
        other = int(state[1 - player])
        for cell in range(42):
            bit = 7 * (cell % 7) + 5 - cell // 7
            out[cell] = ((own >> bit) & 1) - ((other >> bit) & 1)


def _connect_four_board(position: Position) -> str:
    pieces = position.observation * (1 - 2 * position.player)
    rows = [[{1: "X", -1: "O", 0: "."}[piece] for piece in row] for row in pieces]
    return f"{grid([*rows, range(7)])}\n{_LEGEND}"


def connect_four() -> Game:
    """Four in a row. Moves are the columns 0 to 6. The mover's pieces are 1, and others -1.

    Returns
    -------
    Game
        Its observations have 6 rows and 7 columns, with row 0 on top.

    Examples
    --------
    >>> sl.problems.connect_four().after([3] * 6).legal
    [0, 1, 2, 4, 5, 6]
    """
    from gymnasium.spaces import Box

    return Game(
        ConnectFour(0),
        Box(-1, 1, (6, 7)),
        7,
        state_size=3,
        name="connect-four",
        origin=EnvId("connect-four", {}),
        symmetries=[(np.arange(42).reshape(6, 7)[:, ::-1], np.arange(7)[::-1])],
        board=_connect_four_board,
    )
