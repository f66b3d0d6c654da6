"""Two players against each other."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.random import Generator

from sterling.arrays import Array, Floats
from sterling.errors import SterlingError
from sterling.formats.results import Tabular
from sterling.formats.summaries import Summary
from sterling.policies.base import Mixture
from sterling.policies.fixed import Policy
from sterling.policies.forms import as_policy, unwrapped
from sterling.policies.uniform import UniformPolicy
from sterling.progress import progress
from sterling.simulators.games import Game, Position
from sterling.solvers.interval import Interval
from sterling.text import plural
from sterling.tree_search.planner import Planner
from sterling.tree_search.searcher import Searcher

LONGEST_GAME = 100_000
REPEATS = 10
"""Players who make the same moves in this many games in a row are taken to be deterministic."""

Player: TypeAlias = Callable[[Position], object]


@dataclass(frozen=True, eq=False, repr=False)
class Match(Tabular):
    """The games between two players, as `play` returns them.

    Attributes
    ----------
    game : str
        The game's name.
    scores : ndarray
        What the first player won in each game.
    seed : int
        The seed that repeats the match.
    opening : int
        How many moves at the start of each game were made at random.
    """

    game: str
    scores: Floats
    seed: int
    opening: int = 0

    @property
    def wins(self) -> int:
        """The games that the first player won."""
        return int((self.scores > 0).sum())

    @property
    def draws(self) -> int:
        """The games that ended with a score of 0."""
        return int((self.scores == 0).sum())

    @property
    def losses(self) -> int:
        """The games that the first player lost."""
        return int((self.scores < 0).sum())

    @property
    def score(self) -> Interval:
        """The first player's mean score, with its 95% interval."""
        # Even if every game ended alike, another might not.
        return Interval.of_mean(self.scores, unseen=max(abs(self.scores[0]), 1.0))

    def _columns(self) -> dict[str, Array]:
        return {"game": np.arange(1, len(self.scores) + 1), "score": self.scores}

    def _summary(self) -> Summary:
        facts = {
            "first player": f"won {self.wins:,}, drew {self.draws:,} and lost {self.losses:,}",
            "mean score": self.score.described(),
            "opening": f"{plural(self.opening, 'move')} at random" if self.opening else None,
            "seed": self.seed,
        }
        return Summary(f"Match: {plural(len(self.scores), 'game')} of {self.game}", facts)


def play_match(
    game: Game, entrants: Sequence[object], games: int, opening: int | None, seed: int
) -> Match:
    """Play so many games. With no `opening`, one is used only if the players repeat a game."""
    rng = np.random.default_rng(seed)
    position = game.after()
    players = [as_player(entrant, position, rng) for entrant in entrants]
    random_moves = opening or 0
    scores: list[float] = []
    first_games: list[list[object]] = []
    with progress("Playing") as report:
        while len(scores) < games:
            play_game(position, players, random_moves, rng)
            scores.append(position.score)
            report(len(scores) / games, f"{len(scores):,} games")
            if opening is None and len(first_games) < REPEATS:
                first_games.append(position.moves)
                if first_games.count(position.moves) == REPEATS and np.ptp(scores) == 0:
                    random_moves = 1
                    scores.clear()
    return Match(game.name, np.array(scores), seed, random_moves)


def play_game(position: Position, players: list[Player], random_moves: int, rng: Generator) -> None:
    """Play from the start to the end. `rng` decides the opening moves and the chance events."""
    position.restart(rng)
    while not position.over:
        if len(position.moves) >= LONGEST_GAME:
            raise SterlingError(f"A game has not ended after {LONGEST_GAME:,} moves.")
        if len(position.moves) < random_moves:
            position.play(random_move(position, rng))
        else:
            position.play(players[position.player](position))


def random_move(position: Position, rng: Generator) -> object:
    legal = position.legal
    return legal[rng.integers(len(legal))]


def as_player(given: object, position: Position, rng: Generator) -> Player:
    """A search is shown the whole position, and any other policy only its observation."""
    if isinstance(given, type):
        raise SterlingError(f"A player must be an instance: {given.__name__}().")
    if isinstance(given, Planner):
        return Searcher(given, position.game, int(rng.integers(2**62)))
    given = unwrapped(given)
    if isinstance(given, Searcher):
        return given
    policy = as_policy(given, position.source.states, position.source.actions).drawing_from(rng)
    if isinstance(policy, UniformPolicy):
        return lambda now: random_move(now, rng)

    def move(now: Position) -> object:
        mask, legal = now.mask, now.legal
        if isinstance(policy, Policy):  # A table may list only some moves, in an order of its own.
            mask = np.array([action in legal for action in policy.actions])
        decision = policy.decide(now.observation, mask, len(now.moves))
        if not isinstance(decision, Mixture):
            return decision
        allowed = Mixture((a, p) for a, p in decision.items() if p > 0 and a in legal)
        # With no legal move in the mixture, `Position.play` names the fault.
        return (allowed or decision).draw(rng)

    return move
