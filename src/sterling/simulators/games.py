"""Games of two players in which one wins what the other loses, and their positions."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sterling import checks
from sterling.arrays import Flags
from sterling.errors import SterlingError
from sterling.simulators.dynamics import DynamicsSource, Simulator
from sterling.simulators.protocols import HasPlayer
from sterling.text import listing, summary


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

    Examples
    --------
    >>> isinstance(sl.problems.tic_tac_toe(), sl.Game)
    True
    """

    discount: float = 1.0
    name: str = "the game"

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.dynamics, HasPlayer):
            raise SterlingError("A game's dynamics need player(state), which returns 0 or 1.")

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


@dataclass(eq=False, repr=False)
class Position:
    """A game under way, as `Game.after` returns it.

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

    def __repr__(self) -> str:
        turn = {"score": self.score} if self.over else {"to move": f"player {self.player}"}
        return summary(f"Position of {self.game.name}", {"moves": self.moves} | turn)
