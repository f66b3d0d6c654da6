"""What a comparison's folder records of a game."""

from dataclasses import replace

import sterling as sl
from sterling.comparison.digests import Digester
from sterling.comparison.games import as_recorded


def recorded(game):
    return Digester().digest(as_recorded(game))


def test_only_changed_symmetries_make_a_game_another():
    game = sl.problems.connect_four()
    as_once_released = replace(game, symmetries=(), board=None)
    assert (
        recorded(game) == recorded(replace(game, board=str)) == Digester().digest(as_once_released)
    )
    assert recorded(replace(game, symmetries=[])) != recorded(game)
    own = replace(game, origin=None)
    assert recorded(replace(own, symmetries=[])) != recorded(own)
