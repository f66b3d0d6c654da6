"""The verb `play`."""

import inspect
import os
from collections.abc import Mapping, Sequence
from numbers import Number
from typing import TypeAlias, overload

from sterling import checks
from sterling.api.policy_files import loaded
from sterling.errors import SterlingError
from sterling.evaluation.matches import Match, play_match
from sterling.evaluation.round_robin import play_round_robin
from sterling.evaluation.tournament import Tournament
from sterling.files import files_among
from sterling.policies.forms import PolicyLike
from sterling.problems import in_catalog
from sterling.simulators.games import Game
from sterling.training.learner import Learner
from sterling.training.unused import changed_settings
from sterling.tree_search.planner import Planner

PlayerLike: TypeAlias = "PolicyLike | Planner"
PlayersLike: TypeAlias = "Mapping[str, PlayerLike] | Sequence[PlayerLike]"

_TWO_FORMS = (
    "Give two players for a match, as in play(game, first, second), or several for a tournament, "
    "as in play(game, {'name': player, ...}, games=100)."
)


@overload
def play(
    game: Game | str,
    first: PlayerLike,
    second: PlayerLike,
    games: int = 100,
    seed: int | None = None,
    *,
    opening: int | None = None,
) -> Match: ...


@overload
def play(
    game: Game | str,
    first: PlayersLike,
    *,
    games: int = 100,
    seed: int | None = None,
    opening: int | None = None,
) -> Tournament: ...


def play(
    game: Game | str,
    first: "PlayerLike | PlayersLike",
    second: "PlayerLike | None" = None,
    games: int = 100,
    seed: int | None = None,
    *,
    opening: int | None = None,
) -> Match | Tournament:
    """Match two players against each other, or rate several in a round robin.

    In a match, `first` is always player 0. In a tournament, each pair of players plays each of
    its random openings twice, with the seats swapped.

    Parameters
    ----------
    game : Game or str
        The game, or its name in the catalog, such as "tic-tac-toe".
    first : player, or dict or list of players
        A player is a planner such as `MCTS()`, a learner, or any form of policy that `evaluate`
        takes. Without `second`, this holds a tournament's players: a dict by name, or a list.
    second : player, optional
        Player 1 of a match.
    games : int
        How many games each pair plays. In a tournament it is an even number.
    seed : int, optional
        Repeats the games. By default a new one is drawn, and shown in the result.
    opening : int, optional
        How many moves at the start of each game are made at random. In a match there are none by
        default. In a tournament there are enough for about 200 different openings, but they are at
        most a third of a random game. An opening that ends a tournament's game is drawn again. That
        gives openings of 2 moves in tic-tac-toe, 3 in connect four and 4 in Othello. With 0, every
        game is played from the start.

    Returns
    -------
    Match or Tournament
        A match has the first player's `wins`, `draws`, `losses` and mean `score`. A tournament has
        `ratings`, and the results of each `pair`.

    Notes
    -----
    The two games of an opening use the same random numbers for chance events, and count as one
    observation. Ratings are fitted by the Bradley-Terry model with Firth's penalty, which keeps
    them finite when a player wins every game. That player's `low` is then informative, but the
    games set no real upper limit. The ratings' intervals come from a Bayesian bootstrap, and a
    share has Student's t interval. The margin of a win does not count. If A beats B, B beats C and
    C beats A, the shares show it, but the ratings cannot.

    Examples
    --------
    >>> sl.play("tic-tac-toe", sl.AlphaBeta(), "random", games=20, seed=0).losses
    0
    >>> players = {"chance": "random", "perfect": sl.AlphaBeta()}
    >>> list(sl.play("tic-tac-toe", players, games=20, seed=0).ratings)
    ['perfect', 'chance']
    """
    found = in_catalog(game) if isinstance(game, str) else game
    if not isinstance(found, Game):
        raise SterlingError(f"play needs a Game, such as 'tic-tac-toe', not {game!r:.80}.")
    games = checks.count("games", games)
    if opening is not None:
        opening = checks.count("opening", opening, 0)
    if second is None:
        return _tournament(found, _by_name(first), games, opening, checks.seed(seed))
    if isinstance(second, Number):
        raise SterlingError(f"The second player cannot be {second!r}. {_TWO_FORMS}")
    checks.fits_in_memory(f"A match of {games:,} games", 40 * games, "Lower games.")
    entrants = [loaded(first), loaded(second)]
    match = play_match(found, entrants, games, opening or 0, checks.seed(seed))
    return match.computed_from(*files_among(first, second))


def _tournament(
    game: Game, players: dict[str, object], games: int, opening: int | None, seed: int
) -> Tournament:
    if games % 2:
        raise SterlingError(
            f"games must be even, not {games:,}, since each opening is played from both seats."
        )
    size = 24 * games * len(players) ** 2
    checks.fits_in_memory(f"A tournament of {games:,} games a pair", size, "Lower games.")
    entrants = {name: loaded(player) for name, player in players.items()}
    tournament = play_round_robin(game, entrants, games, opening, seed)
    return tournament.computed_from(*files_among(*players.values()))


def _by_name(given: object) -> dict[str, object]:
    """A tournament's players. A dict or a list of moves is one player, who lacks an opponent."""
    players: dict[str, object] = {}
    if isinstance(given, Mapping):
        for name, player in given.items():
            if not isinstance(name, str):
                raise SterlingError(f"A player's name must be text, not {name!r:.80}. {_TWO_FORMS}")
            players[name] = player
    elif isinstance(given, list | tuple):
        names = list(map(_name_of, given))
        for place, (name, player) in enumerate(zip(names, given, strict=True), 1):
            players[name if names.count(name) == 1 else f"{name} #{place}"] = player
    if len(players) < 2 or any(isinstance(player, Number) for player in players.values()):
        raise SterlingError(f"There is no second player. {_TWO_FORMS}")
    return players


def _name_of(player: object) -> str:
    if isinstance(player, str | os.PathLike):
        return str(player)
    if isinstance(player, Learner):
        return type(player.agent).__name__
    if isinstance(player, Planner):
        settings = [
            f"{name}={value if isinstance(value, Number) else '...'}"
            for name, value in changed_settings(player).items()
        ]
        return f"{type(player).__name__}({', '.join(settings)})"
    return player.__name__ if inspect.isfunction(player) else type(player).__name__
