"""What the record of a comparison keeps of a game."""

from dataclasses import replace

from sterling.problems import SIMULATED
from sterling.simulators.games import Game


def as_recorded(problem: object) -> object:
    """A game without its board, on which no run depends. Any other problem stays as it is.

    A catalog game's origin implies its symmetries, so they are recorded only if they were changed.
    Folders from the releases in which it had none can therefore be resumed.
    """
    if not isinstance(problem, Game):
        return problem
    game = replace(problem, board=None)
    if game.origin is None or game.origin.id not in SIMULATED:
        return game
    original = SIMULATED[game.origin.id](**game.origin.options)
    if isinstance(original, Game) and original.symmetries == game.symmetries:
        return replace(game, symmetries=())
    return game, game.symmetries
