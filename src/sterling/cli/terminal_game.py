"""A person's game against the computer, on standard input and output."""

import io
import re
import sys

import numpy as np
import typer

from sterling.evaluation.matches import Player, as_player
from sterling.simulators.games import Game, Position
from sterling.text import listing, printable, shortened

_INTERRUPTED = 130
_LISTED_MOVES = 60
_QUIT = ("quit", "q", "exit")


def play_in_terminal(game: Game, name: str, opponent: object, seat: int, seed: int) -> None:
    """Play one game, in which the person is player `seat`, against the opponent of that name."""
    if isinstance(sys.stdin, io.TextIOWrapper):
        sys.stdin.reconfigure(errors="replace")
    rng = np.random.default_rng(seed)
    position = game.after(seed=int(rng.integers(2**62)))
    try:
        computer = as_player(opponent, position, rng)
        print(printable(f"{game.name}: you are player {seat}, against {name}. Seed {seed}."))
        print("Type a move and press Enter, or type quit.")
        _take_turns(position, seat, printable(name), computer)
    except EOFError:
        print("\nYou left the game.")
    except KeyboardInterrupt:
        print("\nYou left the game.")
        raise typer.Exit(_INTERRUPTED) from None


def _take_turns(position: Position, seat: int, name: str, computer: Player) -> None:
    while not position.over:
        print(f"\n{position.board}", flush=True)
        if position.player == seat:
            position.play(_asked_move(position.legal))
        else:
            position.play(computer(position))
            print(f"{name} plays {printable(position.moves[-1])}.")
    print(f"\n{position.board}")
    score = -position.score if seat else position.score
    margin = "" if abs(score) == 1 else f" by {abs(score):g}"
    if score == 0:
        print("The game is a draw.")
    else:
        print(f"You {'win' if score > 0 else 'lose'}{margin}.")


def _asked_move(legal: list[object]) -> object:
    """Ask until the answer is a legal move. To quit is the same as to end the input."""
    while True:
        answer = input(printable(f"Your move ({listing(legal, _LISTED_MOVES)}): ")).strip()
        exact = [move for move in legal if str(move) == answer]
        alike = [move for move in legal if _words(str(move)) == _words(answer)]
        if exact or len(alike) == 1:
            return (exact or alike)[0]
        if answer.lower() in _QUIT:
            raise EOFError
        if answer:
            print(printable(f"{shortened(answer, 40)!r} is not a legal move."))


def _words(text: str) -> list[str]:
    """A label without its case and punctuation, so that 1 2 stands for (1, 2)."""
    return re.findall(r"[^\s,()'\"]+", text.lower())
