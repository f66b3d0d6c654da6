"""`sterling play`."""

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import sterling as sl
from sterling.cli import options as o
from sterling.cli.output import INTERVAL_FIELDS, attributes, check_outputs, show, write
from sterling.cli.problems import is_file, values_by_name
from sterling.cli.scripts import built_by, script_named
from sterling.cli.settings import planner_named, with_budget
from sterling.errors import SterlingError
from sterling.files import suffix

if TYPE_CHECKING:
    from sterling.tree_search.planner import Planner

_SECONDS_AGAINST_A_PERSON = 1.0
_SECONDS_IN_A_TOURNAMENT = 0.01
_GAMES = 100
_SEATS = {"you": 0, "computer": 1}


def play(
    game: Annotated[
        str, Argument(help="A game from `sterling list`, or your function, as in nim.py:build.")
    ],
    players: Annotated[
        list[str] | None,
        Argument(
            help="Planners such as mcts or 'MCTS(exploration=1)', saved learners or policies, or "
            "'random'. You play against one, by default mcts. Several play a tournament.",
            show_default=False,
        ),
    ] = None,
    first: Annotated[
        str | None, Option(metavar="WHO", help="Who moves first: you (the default) or computer.")
    ] = None,
    seconds: Annotated[
        float | None,
        Option(help="A search's time for a move. By default 1, and in a tournament 0.01."),
    ] = None,
    simulations: Annotated[
        float | None, Option(metavar="COUNT", help="A search's budget for a move.")
    ] = None,
    depth: Annotated[int | None, Option(help="The most moves to look ahead.")] = None,
    no_search: Annotated[
        bool, Option("--no-search", help="Saved learners play by their policies alone.")
    ] = False,
    games: Annotated[
        float | None, Option(metavar="COUNT", help="The games of each pair. By default 100.")
    ] = None,
    opening: Annotated[
        int | None, Option(metavar="COUNT", help="The random moves that open a tournament's games.")
    ] = None,
    settings: Annotated[
        list[str] | None,
        Option("--set", metavar="NAME=VALUE", help="A parameter of the game. Repeatable."),
    ] = None,
    seed: o.Seed = None,
    out: o.Out = None,
    plot: o.Plot = None,
    json: o.Json = False,
) -> None:
    """Play a game in the terminal, or rate several players in a tournament."""
    from sterling import checks
    from sterling.cli.terminal_game import play_in_terminal

    names = players or ["mcts"]
    is_tournament = len(names) > 1
    if len(set(names)) < len(names):
        raise SterlingError("A player is listed twice. Keep one.")
    if is_tournament:
        _refuse("is for your own game. In a tournament, the players swap seats", first=first)
    else:
        reason = "is for a tournament, which needs two or more players"
        _refuse(reason, games=games, opening=opening, out=out, plot=plot, json=json or None)
    seat = _SEATS[checks.choice("--first", "you" if first is None else first, _SEATS)]
    check_outputs(out, plot)

    found = _game_named(game, values_by_name("--set", settings))
    budget = {"simulations": simulations, "seconds": seconds, "depth": depth}
    default_seconds = _SECONDS_IN_A_TOURNAMENT if is_tournament else _SECONDS_AGAINST_A_PERSON
    entrants = _entrants(names, found, budget, default_seconds, no_search)
    if not is_tournament:
        play_in_terminal(found, names[0], entrants[names[0]], seat, checks.seed(seed))
        return
    count = _GAMES if games is None else checks.count("games", games)
    tournament = sl.play(found, entrants, games=count, seed=seed, opening=opening)
    write(tournament, out, plot)
    show(tournament, _fields(tournament) if json else None)


def _refuse(reason: str, **options: object) -> None:
    for name, value in options.items():
        if value is not None:
            raise SterlingError(f"--{name} {reason}. Leave it out.")


def _game_named(name: str, parameters: Mapping[str, object]) -> "sl.Game":
    from sterling.problems import in_catalog

    found: object = None
    if script := script_named(name, "build"):
        found = built_by(script, parameters)
    elif not is_file(name):
        found = in_catalog(name, **parameters)
    if not isinstance(found, sl.Game):
        raise SterlingError(
            f"{name} is not a game. Name one such as connect-four, or a function that returns a "
            "Game, as in nim.py:build."
        )
    return found


def _entrants(
    names: list[str],
    game: "sl.Game",
    budget: Mapping[str, float | None],
    default_seconds: float,
    no_search: bool,
) -> dict[str, "sl.Learner | Planner | sl.BasePolicy | str"]:
    from sterling.tree_search.planner import Planner

    entrants = {name: _player_named(name, game) for name in names}
    if no_search and not any(isinstance(player, sl.Learner) for player in entrants.values()):
        raise SterlingError("--no-search is for a saved learner, and no player is one.")
    for name, player in entrants.items():
        if isinstance(player, sl.Learner):
            if no_search and isinstance(player.policy, sl.Searcher):
                raise SterlingError(f"{name} has no policy but its search. Leave out --no-search.")
            if not no_search and _can_guide_search(player):
                player = sl.MCTS(priors=player, value=player)
        if isinstance(player, Planner):
            planner = with_budget(player, budget)
            has_limit = planner.simulations or planner.seconds or planner.depth
            entrants[name] = planner if has_limit else replace(planner, seconds=default_seconds)
    if not any(isinstance(player, Planner) for player in entrants.values()):
        _refuse("is for a search, and every player here follows its own policy", **budget)
    return entrants


def _player_named(name: str, game: "sl.Game") -> "sl.Learner | Planner | sl.BasePolicy | str":
    """A string that is returned is "random", or the path of a policy's table."""
    if name == "random":
        return name
    if not is_file(name):
        return planner_named(name, {}, "A player")
    if not os.path.isfile(name):
        raise SterlingError(f"There is no file {name}.")
    from sterling.api.load import load_learner
    from sterling.api.policy_files import saved_policy
    from sterling.formats.tables import READERS
    from sterling.policies.portable.npz_file import holds_policy

    if suffix(name) in READERS:
        return name
    return saved_policy(name) if holds_policy(name) else load_learner(name, problem=game)


def _can_guide_search(learner: "sl.Learner") -> bool:
    """Whether it has learned both a distribution over moves and the values of states."""
    learned = learner._run.learned()
    try:
        return learned.distribution is not None and learned.estimates.columns == 1
    except SterlingError:  # It has learned no values.
        return False


def _fields(tournament: "sl.Tournament") -> dict[str, object]:
    ratings = tournament.ratings
    pairs = [tournament.pair(one, other) for one in ratings for other in ratings if one != other]
    return attributes(tournament, "game players games opening seed") | {
        "ratings": {name: attributes(rating, INTERVAL_FIELDS) for name, rating in ratings.items()},
        "pairs": [
            attributes(pair, "player opponent wins draws losses")
            | {
                "share": attributes(pair.share, INTERVAL_FIELDS),
                "rating_difference": attributes(pair.rating_difference, INTERVAL_FIELDS),
            }
            for pair in pairs
        ],
    }
