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
    repeats_one_game : bool
        Whether there were several games, and all had the same moves and the same score.
    """

    game: str
    scores: Floats
    seed: int
    opening: int = 0
    repeats_one_game: bool = False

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
        """The first player's mean score, with its 95% interval.

        If every score was -1, 0 or 1, the game is taken to have no others, and the interval stays
        within them.
        """
        # Even if every game ended alike, another might go the other way.
        mean = Interval.of_mean(self.scores, unseen=max(2 * abs(self.scores[0]), 1.0))
        if np.isin(self.scores, (-1, 0, 1)).all():
            return Interval(mean, max(mean.low, -1), min(mean.high, 1))
        return mean

    def _columns(self) -> dict[str, Array]:
        return {"game": np.arange(1, len(self.scores) + 1), "score": self.scores}

    def _summary(self) -> Summary:
        facts = {
            "first player": f"won {self.wins:,}, drew {self.draws:,} and lost {self.losses:,}",
            "mean score": self.score.described(),
            "opening": f"{plural(self.opening, 'move')} at random" if self.opening else None,
            "note": self._note(),
            "seed": self.seed,
        }
        return Summary(f"Match: {plural(len(self.scores), 'game')} of {self.game}", facts)

    def _note(self) -> str | None:
        advice = "To compare the players, give them as a list."
        if self.repeats_one_game:
            return f"Every game was the same. {advice}"
        if self.opening:
            return f"An opening may favor one seat. {advice}"
        return None


def play_match(
    game: Game, entrants: Sequence[object], games: int, opening: int, seed: int
) -> Match:
    """Play so many games, each of which begins with `opening` random moves."""
    rng = np.random.default_rng(seed)
    position = game.after()
    players = [as_player(entrant, position, rng) for entrant in entrants]
    scores = np.zeros(games)
    repeats_one_game = games > 1
    with progress("Playing") as report:
        for played in range(games):
            previous = position.moves, position.score
            play_game(position, players, opening, rng)
            scores[played] = position.score
            if played and (position.moves, position.score) != previous:
                repeats_one_game = False
            report((played + 1) / games, f"{played + 1:,} games")
    return Match(game.name, scores, seed, opening, repeats_one_game)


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
