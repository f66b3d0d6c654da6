"""Othello on a board of 6 by 6, written as a user's game would be.

A state holds the discs of players 0 and 1 as two bitboards, and then who is to move. A cell's bit
is 7 · row + column. The seventh column stays empty, so that no line wraps round the edge.
"""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from sterling.arrays import Floats, Integers
from sterling.compiled import part
from sterling.simulators.env import EnvId
from sterling.simulators.games import Game, Position

_PASS = 36
_TURN = 2
_BOARD = sum(0b111111 << (7 * row) for row in range(6))
_DIRECTIONS = (1, 6, 7, 8, -1, -6, -7, -8)


@part
def _bit(cell: int) -> int:
    return 1 << (cell + cell // 6)


@part
def _shifted(discs: int, direction: int) -> int:
    return discs << direction if direction > 0 else discs >> -direction


@part
def _run(origins: int, other: int, direction: int) -> int:
    """The other player's discs that follow any of `origins` in an unbroken line."""
    run = 0
    for _ in range(4):
        run |= _shifted(origins | run, direction) & other
    return run


@part
def _playable(own: int, other: int) -> int:
    """The empty cells in which a new disc would flip some."""
    ends = 0
    for direction in _DIRECTIONS:
        ends |= _shifted(_run(own, other, direction), direction)
    return ends & _BOARD & ~(own | other)


@part
def _count(discs: int) -> int:
    count = 0
    while discs:
        discs &= discs - 1
        count += 1
    return count


@part
class Othello(NamedTuple):
    unused: int

    def start(self, out: Floats, rng: Generator) -> None:
        out[0] = _bit(15) | _bit(20)
        out[1] = _bit(14) | _bit(21)
        out[_TURN] = 0

    def player(self, state: Floats) -> int:
        return int(state[_TURN])

    def actions(self, state: Floats, out: Integers) -> int:
        player = int(state[_TURN])
        playable = _playable(int(state[player]), int(state[1 - player]))
        if not playable:
            out[0] = _PASS
            return 1
        count = 0
        for cell in range(36):
            out[count] = cell
            count += (playable & _bit(cell)) != 0
        return count

    def sample(self, state: Floats, move: int, out: Floats, rng: Generator) -> tuple[float, bool]:
        player = int(state[_TURN])
        own, other = int(state[player]), int(state[1 - player])
        if move != _PASS:
            disc = _bit(int(move))
            flipped = 0
            for direction in _DIRECTIONS:
                run = _run(disc, other, direction)
                if _shifted(run, direction) & own:
                    flipped |= run
            own |= disc | flipped
            other &= ~flipped
        out[player], out[1 - player] = own, other
        out[_TURN] = 1 - player
        if _playable(other, own) or _playable(own, other):
            return 0.0, False
        return float(np.sign(_count(int(out[0])) - _count(int(out[1])))), True

    def observe(self, state: Floats, out: Floats) -> None:
        player = int(state[_TURN])
        own, other = int(state[player]), int(state[1 - player])
        for cell in range(36):
            out[cell] = ((own & _bit(cell)) != 0) - ((other & _bit(cell)) != 0)


def _symmetries() -> list[tuple[Integers, Integers]]:
    """The square's rotations and reflections. A move goes with its cell, and a pass is a pass."""
    cells = np.arange(36).reshape(6, 6)
    images = [np.rot90(side, turns) for side in (cells, cells.T) for turns in range(4)]
    return [(image, np.append(image, _PASS)) for image in images[1:]]


def _board(position: Position) -> str:
    discs = position.observation.ravel() * (1 - 2 * position.player)
    marks = [{1: "X", -1: "O", 0: "."}[disc] for disc in discs]
    for move in position.legal:
        if move != _PASS:
            marks[move] = str(move)
    lines = [" ".join(f"{mark:>2}" for mark in marks[row : row + 6]) for row in range(0, 36, 6)]
    lines.append(f"Player 0 has {marks.count('X')} X, and player 1 has {marks.count('O')} O.")
    if position.legal == [_PASS]:
        lines.append(f"No disc can be placed. Move {_PASS} passes.")
    return "\n".join(lines)


def othello() -> Game:
    """Othello, 6 by 6. Moves are the cells 0 to 35, by rows, and 36 to pass.

    A new disc must enclose a line of the other player's discs, which are then flipped. A player
    passes only if no disc can be placed. When neither can place one, whoever has more discs wins.

    Returns
    -------
    Game
        Its observations have 6 rows and 6 columns. The mover's discs are 1, and the other's -1.

    Examples
    --------
    >>> sl.problems.othello().after().legal
    [8, 13, 22, 27]
    """
    from gymnasium.spaces import Box

    return Game(
        Othello(0),
        Box(-1, 1, (6, 6)),
        37,
        state_size=3,
        name="othello",
        origin=EnvId("othello", {}),
        symmetries=_symmetries(),
        board=_board,
    )
