"""Games of two players in which one wins what the other loses, and their positions."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from sterling import checks
from sterling.arrays import Flags
from sterling.errors import SterlingError
from sterling.files import PathLike
from sterling.formats.summaries import Summarized, Summary, TextSection
from sterling.policies.fixed import Turn
from sterling.simulators.boards import default_board
from sterling.simulators.dynamics import DynamicsSource, Simulator
from sterling.simulators.protocols import HasPlayer
from sterling.spaces import Labels
from sterling.text import listing, plural, printable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Symmetry: TypeAlias = tuple[tuple[int, ...], tuple[int, ...]]
"""A permutation of an observation's numbers, and one of the actions' positions."""

_LISTED_MOVES = 40


@dataclass(frozen=True)
class Game(Simulator):
    """A zero-sum game of two players who take turns. Player 1 pays player 0 the rewards.

    Parameters
    ----------
    dynamics : object
        As for a `Simulator`, with `player(state)`, which returns 0 or 1, and usually with
        `actions(state, out)`.
    observation_space, action_space, state_size, max_episode_steps, origin, minimize, view
        As for a `Simulator`.
    discount : float
        It is 1 by default.
    name : str
        What summaries and errors call it.
    symmetries : list of (cells, moves), optional
        Each is a pair of permutations, which are arrays of any shape.
        `observation.ravel()[cells]` is an equally good position. Its move at position i of the
        action space stands for the original move at position `moves[i]`. The identity is implied.
        Symmetries are checked before use, by replaying a few random games beside their mirror
        images. A difference in the observations, the legal moves or the rewards is an error. A
        replay stops at the first chance event. A symmetry that changes the start is checked only
        in combination with another that changes it back.
    board : function, optional
        `board(position)` returns the text that shows a `Position`. By default a 2-D observation
        is drawn as a grid, and any other is shown as it is. If there is a move for each cell or
        for each column, the grid shows the legal ones.

    Examples
    --------
    >>> isinstance(sl.problems.tic_tac_toe(), sl.Game)
    True
    """

    discount: float = 1.0
    name: str = "the game"
    symmetries: Sequence[tuple[ArrayLike, ArrayLike]] = field(default=(), repr=False)
    board: "Callable[[Position], str] | None" = field(default=None, repr=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.dynamics, HasPlayer):
            raise SterlingError("A game's dynamics need player(state), which returns 0 or 1.")
        if self.board is not None and not callable(self.board):
            raise SterlingError(
                f"board must be a function from a position to text, not {self.board!r:.80}."
            )
        # As tuples, they cannot change, and games can be compared.
        object.__setattr__(self, "symmetries", self._permutations)

    @property
    def _permutations(self) -> tuple[Symmetry, ...]:
        given = checks.sequence("symmetries", self.symmetries)
        return tuple(_symmetry(f"symmetries[{i}]", pair) for i, pair in enumerate(given))

    def after(self, moves: Iterable[object] = (), seed: int | None = None) -> "Position":
        """The position that some moves lead to from the start.

        Parameters
        ----------
        moves : sequence
            The moves of both players, in order.
        seed : int, optional
            Repeats the chance events of a game that has any.

        Returns
        -------
        Position

        Examples
        --------
        >>> position = sl.problems.tic_tac_toe().after([4, 0, 8])
        >>> position.player, position.legal
        (1, [1, 2, 3, 5, 6, 7])
        """
        position = Position(self, DynamicsSource(self))
        position.restart(np.random.default_rng(checks.seed(seed)))
        for move in checks.sequence("moves", moves):
            position.play(move)
        return position


def _symmetry(name: str, pair: object) -> Symmetry:
    if not isinstance(pair, tuple | list) or len(pair) != 2:
        raise SterlingError(
            f"{name} must be a pair (cells, moves), not {pair!r:.80}. Even one symmetry goes in a "
            "list, as in [(cells, moves)]."
        )
    cells, moves = pair
    return _permutation(f"The cells of {name}", cells), _permutation(f"The moves of {name}", moves)


def _permutation(name: str, given: object) -> tuple[int, ...]:
    order = checks.floats(name, given).ravel()
    missing = np.setdiff1d(np.arange(len(order)), order)
    if len(missing):
        raise SterlingError(
            f"{name} must be a permutation, which holds each of 0 to {len(order) - 1} once. "
            f"{missing[0]} is missing."
        )
    return tuple(map(int, order))


@dataclass(eq=False, repr=False)
class Position(Summarized, Turn):
    """A game under way, as `Game.after` returns it. It prints as a board.

    Attributes
    ----------
    game : Game
        The game that is being played.
    moves : list
        The moves so far.
    score : float
        The first player's reward so far.
    over : bool
        Whether the game has ended, or has reached its time limit.
    player : int
        Who is to move: 0 or 1.
    observation : object
        What the player to move sees.
    legal : list
        The moves that may be played now.
    mask : array of bool
        Whether each move of the action space is legal.
    board : str
        The position as the game draws it.
    """

    game: Game
    source: DynamicsSource
    moves: list[object] = field(default_factory=list)
    score: float = 0.0

    def restart(self, rng: np.random.Generator) -> None:
        """Go back to the start.

        Parameters
        ----------
        rng : numpy.random.Generator
            The source of the game's chance events from now on.
        """
        self.moves = []
        self.score = 0.0
        self._rng = rng
        steps = self.source.steps
        steps.last[0] = False
        self._settle(self.source.simulator.reset(steps, 0, rng))

    def play(self, move: object) -> None:
        """Make a move for the player whose turn it is.

        Parameters
        ----------
        move : object
            One of `legal`.
        """
        if self.over:
            raise SterlingError(f"The game is over after {self.moves}, so {move!r} cannot follow.")
        if move not in self.legal:
            raise SterlingError(
                f"{move!r} is not a legal move after {self.moves}. Those are "
                f"{listing(self.legal, 12)}."
            )
        stepper = self.source.simulator
        steps = self.source.steps
        steps.action[0] = self.source.actions.encode(move, "move")
        side = stepper.side(0)
        self._settle(stepper.step(steps, self._rng))
        self.moves.append(move)
        self.score += float(side * steps.reward[0])

    def _settle(self, succeeded: bool) -> None:
        if not succeeded:
            self.source.raise_failure()
        self.source.steps.advance(0)

    @property
    def over(self) -> bool:
        return bool(self.source.steps.last[0]) or len(self.moves) == self.game.max_episode_steps

    @property
    def player(self) -> int:
        return int(self.source.simulator.side(0) < 0)

    @property
    def observation(self) -> Any:
        return self.source.states.decode(self.source.steps.state[0])

    @property
    def mask(self) -> Flags:
        mask = np.zeros(self.source.simulator.rules.width, bool)
        if not self.over:
            first, stop = self.source.steps.span[0]
            mask[self.source.steps.choices[first:stop]] = True
        return mask

    @property
    def legal(self) -> list[Any]:
        return list(map(self.source.actions.decode, np.flatnonzero(self.mask)))

    @property
    def board(self) -> str:
        if self.game.board is None:
            actions = self.source.actions
            labels = actions if isinstance(actions, Labels) else Labels(())
            text = default_board(self.observation, labels, self.legal)
        else:
            text = self.game.board(self)
        if not isinstance(text, str):
            raise SterlingError(f"board(position) must return text, not {text!r:.80}.")
        return "\n".join(map(printable, text.splitlines()))

    def plot(self, path: PathLike | None = None) -> "Figure":
        """Draw `board`, with a cell for each of its marks.

        Parameters
        ----------
        path : str or Path, optional
            A file to save the figure to, in the format that its ending names.

        Returns
        -------
        matplotlib.figure.Figure
        """
        from sterling.plots.canvas import saved
        from sterling.plots.search import board

        title = f"{self.game.name} after {plural(len(self.moves), 'move')}"
        return saved(board(title, self.board), path)

    def _summary(self) -> Summary:
        facts: dict[str, object] = {"moves": self.moves}
        if self.over:
            facts["score"] = self.score
        else:
            facts["to move"] = f"player {self.player}"
            facts["legal"] = listing(self.legal, _LISTED_MOVES)
        board = TextSection(self.board.split("\n"), indent="", follows_blank_line=True)
        return Summary(f"Position of {self.game.name}", facts, [board])
