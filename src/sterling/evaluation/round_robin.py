"""Every player against every other, from both seats of each random opening."""

import itertools
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import numpy as np
from numpy.random import Generator

from sterling.errors import SterlingError
from sterling.evaluation.matches import Player, as_player, play_game, random_move
from sterling.evaluation.tournament import Tournament
from sterling.progress import progress
from sterling.simulators.games import Game, Position

_OPENINGS = 200
"""Ours. By default, an opening is long enough for there to be about this many different ones."""

_OPENING_SHARE = 1 / 3
"""Ours. It is never more than this share of a random game, so that the players decide the rest."""

_SAMPLED_GAMES = 20
_LONGEST_SAMPLE = 200
_MOST_TRIES = 1_000


def play_round_robin(
    game: Game, entrants: Mapping[str, object], games: int, opening: int | None, seed: int
) -> Tournament:
    """Each pair plays `games` games, which is an even number, on openings of its own."""
    rng = np.random.default_rng(seed)
    position = game.after()
    names = tuple(entrants)
    players = []
    for name, entrant in entrants.items():
        with _blaming(f"The player {name!r}"):
            players.append(as_player(entrant, position, rng))
    if opening is None:
        opening = default_opening(position)

    rounds = games // 2
    scores = np.zeros((len(names), len(names), rounds, 2))
    pairs = list(itertools.combinations(range(len(names)), 2))
    total = rounds * len(pairs)
    with progress("Playing") as report:
        for done, (k, (i, j)) in enumerate(itertools.product(range(rounds), pairs), 1):
            with _blaming(f"{names[i]!r} against {names[j]!r}"):
                scores[i, j, k] = _play_round(position, players[i], players[j], opening, rng)
            scores[j, i, k] = 0.0 - scores[i, j, k, ::-1]
            report(done / total, f"{2 * done:,} games")
    return Tournament(game.name, names, scores, seed, opening)


def default_opening(position: Position) -> int:
    """How many random moves make a game's openings varied. It depends only on the game.

    The number of openings is Knuth's estimate: the mean product of the numbers of legal moves.
    """
    rng = np.random.default_rng(0)
    choices = np.zeros((_SAMPLED_GAMES, _LONGEST_SAMPLE))
    for row in choices:
        position.restart(rng)
        while not position.over and len(position.moves) < _LONGEST_SAMPLE:
            row[len(position.moves)] = len(position.legal)
            position.play(random_move(position, rng))
    mean_length = np.count_nonzero(choices) / _SAMPLED_GAMES
    longest = max(int(_OPENING_SHARE * mean_length), int(mean_length >= 2))
    for moves in range(1, longest):
        if choices[:, :moves].prod(axis=1).mean() >= _OPENINGS:
            return moves
    return longest


def _play_round(
    position: Position, player: Player, opponent: Player, opening: int, rng: Generator
) -> tuple[float, float]:
    """What `player` wins from each seat. Both games draw their opening and their chance alike."""
    for _ in range(_MOST_TRIES):
        seed = rng.integers(2**62)
        play_game(position, [player, opponent], opening, np.random.default_rng(seed))
        if len(position.moves) > opening:  # Otherwise the opening ended the game.
            as_first = position.score
            play_game(position, [opponent, player], opening, np.random.default_rng(seed))
            return as_first, 0.0 - position.score
    raise SterlingError(f"Every game ended within its opening of {opening:,}. Lower opening.")


@contextmanager
def _blaming(who: str) -> Iterator[None]:
    try:
        yield
    except SterlingError as error:
        raise SterlingError(f"{who}: {error}") from error
