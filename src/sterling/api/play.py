"""Two players against each other."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from sterling import checks
from sterling.arrays import Array, Floats
from sterling.errors import SterlingError
from sterling.evaluation.estimate import Interval
from sterling.formats.results import Tabular
from sterling.models.following import takes
from sterling.policies.fixed import Policy
from sterling.policies.forms import as_policy, of_choices
from sterling.problems import in_catalog
from sterling.progress import progress
from sterling.simulators.games import Game, Position
from sterling.spaces import Labels
from sterling.text import plural, summary
from sterling.tree_search.planner import Planner
from sterling.tree_search.searcher import Searcher

LONGEST_GAME = 100_000


@dataclass(frozen=True, eq=False, repr=False)
class Match(Tabular):
    """`scores` holds what the first player won in each game."""

    game: str
    scores: Floats
    seed: int

    @property
    def wins(self) -> int:
        return int((self.scores > 0).sum())

    @property
    def draws(self) -> int:
        return int((self.scores == 0).sum())

    @property
    def losses(self) -> int:
        return int((self.scores < 0).sum())

    @property
    def score(self) -> Interval:
        """The mean, with its 95% interval."""
        return Interval.of_mean(self.scores)

    def _columns(self) -> dict[str, Array]:
        return {"game": np.arange(1, len(self.scores) + 1), "score": self.scores}

    def __repr__(self) -> str:
        facts = {
            "first player": f"won {self.wins:,}, drew {self.draws:,} and lost {self.losses:,}",
            "mean score": self.score.described(),
            "seed": self.seed,
        }
        return summary(f"Match: {plural(len(self.scores), 'game')} of {self.game}", facts)


def play(game: Any, first: Any, second: Any, games: int = 100, seed: int | None = None) -> Match:
    """`first` is player 0. A player is a planner, a learner, or any form of policy."""
    game = in_catalog(game) if isinstance(game, str) else game
    if not isinstance(game, Game):
        raise SterlingError(f"play needs a Game, such as 'tic-tac-toe', not {game!r:.80}.")
    games = checks.count("games", games)
    checks.fits_in_memory(f"A match of {games:,} games", 24 * games, "Lower games.")
    scores, seed = np.zeros(games), checks.seed(seed)
    rng, position = np.random.default_rng(seed), game.after()
    players = [_player(given, position, rng) for given in (first, second)]
    with progress("Playing") as report:
        for number in range(len(scores)):
            position.restart(rng)
            while not position.over:
                if len(position.moves) >= LONGEST_GAME:
                    raise SterlingError(f"A game has not ended after {LONGEST_GAME:,} moves.")
                position.play(players[position.player](position))
            scores[number] = position.score
            report(number / len(scores), f"{number:,} games")
    return Match(game.name, scores, seed)


def _player(given: Any, position: Position, rng: np.random.Generator) -> Any:
    if isinstance(given, type):
        raise SterlingError(f"A player must be an instance: {given.__name__}().")
    if isinstance(given, Planner):
        given = Searcher(given, position.game, int(rng.integers(2**62)))
    if isinstance(given, Searcher):
        return given
    policy: Any = as_policy(given, position.source.states, position.source.actions)
    if isinstance(policy, str):
        return lambda now: now.legal[rng.integers(len(now.legal))]
    policy = policy.drawing_from(rng) if hasattr(policy, "drawing_from") else policy
    masked = isinstance(policy, Policy) or takes(policy, "mask")

    def move(now: Position) -> Any:
        choice = policy(now.observation, **({"mask": now.mask} if masked else {}))
        if not isinstance(choice, Mapping):
            return choice
        mixed = of_choices(Labels(range(1)), Labels(now.legal), [choice])
        return mixed.drawing_from(rng)(0)

    return move
