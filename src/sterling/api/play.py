"""The verb `play`."""

from sterling import checks
from sterling.api.policy_files import loaded
from sterling.errors import SterlingError
from sterling.evaluation.matches import Match, play_match
from sterling.files import files_among
from sterling.policies.forms import PolicyLike
from sterling.problems import in_catalog
from sterling.simulators.games import Game
from sterling.tree_search.planner import Planner


def play(
    game: Game | str,
    first: "PolicyLike | Planner",
    second: "PolicyLike | Planner",
    games: int = 100,
    seed: int | None = None,
    *,
    opening: int | None = None,
) -> Match:
    """Match two players against each other.

    Parameters
    ----------
    game : Game or str
        The game, or its name in the catalog, such as "tic-tac-toe".
    first, second : planner, learner or policy
        Player 0 and player 1. Each is a planner such as `MCTS()`, or any form of policy that
        `evaluate` takes.
    games : int
        How many games to play.
    seed : int, optional
        Repeats the match. By default a new one is drawn, and shown in the result.
    opening : int, optional
        How many moves at the start of each game are made at random. By default there are none,
        unless the first ten games are all the same. The match then starts again with one.

    Returns
    -------
    Match
        The first player's `wins`, `draws`, `losses` and mean `score`.

    Examples
    --------
    >>> sl.play("tic-tac-toe", sl.AlphaBeta(), "random", games=20, seed=0).losses
    0
    """
    found = in_catalog(game) if isinstance(game, str) else game
    if not isinstance(found, Game):
        raise SterlingError(f"play needs a Game, such as 'tic-tac-toe', not {game!r:.80}.")
    games = checks.count("games", games)
    checks.fits_in_memory(f"A match of {games:,} games", 40 * games, "Lower games.")
    if opening is not None:
        opening = checks.count("opening", opening, 0)
    entrants = [loaded(first), loaded(second)]
    match = play_match(found, entrants, games, opening, checks.seed(seed))
    return match.computed_from(*files_among(first, second))
