"""A game against a fixed opponent, as a problem for one player."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.random import Generator

from sterling.arrays import INDEX, Array, Flags, Floats, Integers
from sterling.compiled import part
from sterling.errors import SterlingError
from sterling.policies.exploration import State
from sterling.simulators.dynamics import DynamicsSource, DynamicsStepper
from sterling.simulators.source import Source
from sterling.simulators.steps import LARGEST_REWARD, Steps

FAILED = -1
"""In place of a move, from a player whose Python code has raised."""

_NO_LIMIT = 2**62
_MOST_IN_A_ROW = 100_000
"""Ours: more moves of the opponent in a row, or more games without a turn, are an error."""


class Player(Protocol):
    """An opponent as compiled code sees it."""

    def move(self, row: int, state: State, actions: Integers, rng: Generator, /) -> int:
        """One of the `actions` for the game in a row, whose observation is `state`, or `FAILED`."""


class SeatedPlayer(NamedTuple):
    """A player for one source, with what Python must do around it."""

    part: Player
    raise_failure: Callable[[], None] = lambda: None
    """Raises whatever made a move fail."""
    is_slow: bool = False
    """Whether Python works out every move."""


@dataclass(frozen=True)
class Opponent:
    """The fixed player that a learner faces."""

    name: str
    seat: Callable[[DynamicsSource, Integers], SeatedPlayer] | None
    """Makes a player for a game, from that and the count of each row's moves.

    It is None for a learner that was loaded from a file which could not hold its opponent.
    """
    recipe: object = None
    """What the user gave, if that is "random" or a planner, which a file may be able to hold."""
    files: tuple[str, ...] = ()


@part
class OpponentStepper(NamedTuple):
    """A step is the learner's move and all the replies to it. Rewards are the learner's."""

    game: DynamicsStepper
    opponent: Player
    move_limit: int
    seats: Floats
    """For each row, 1 while the learner is player 0, and -1 while it is player 1."""
    moves: Integers
    """For each row, the moves of both players in the episode so far."""
    earned: Floats
    """For each row, the reward that no step has reported yet."""
    scratch_seen: Array
    scratch_actions: Integers
    scratch_reply: Integers

    def play(self, steps: Steps, row: int, actions: Array, which: int, rng: Generator) -> None:
        """Make the move `actions[which]`, for either player."""
        reward, steps.terminated[row] = self.game.advance(row, actions, which, rng)
        self.earned[row] += self.seats[row] * reward
        self.moves[row] += 1

    def is_over(self, steps: Steps, row: int) -> bool:
        return steps.terminated[row] or self.moves[row] >= self.move_limit

    def reply(self, steps: Steps, row: int, rng: Generator) -> bool:
        """Play the opponent's moves, until it is the learner's turn or the game is over."""
        game = self.game
        for _ in range(_MOST_IN_A_ROW):
            if steps.terminated[row] or game.side(row) == self.seats[row]:
                return True
            if self.moves[row] >= self.move_limit:
                steps.terminated[row] = True  # The learner has no next state to look ahead to.
                return True
            if not game.show(row, self.scratch_seen):
                return False
            count = game.rules.listed(game.state[row], self.scratch_actions)
            actions = self.scratch_actions[:count]
            move = self.opponent.move(row, self.scratch_seen[row], actions, rng)
            if move == FAILED:
                return False
            self.scratch_reply[0] = move
            self.play(steps, row, self.scratch_reply, 0, rng)
        raise SterlingError("The opponent's turn never ends. Check the game's player().")

    def reset(self, steps: Steps, row: int, rng: Generator) -> bool:
        """Change seats. A game that is over before the learner's first turn is passed over."""
        for _ in range(_MOST_IN_A_ROW):
            self.seats[row] = -self.seats[row]
            self.moves[row] = 0
            self.earned[row] = 0.0
            steps.terminated[row] = False
            self.game.dynamics.start(self.game.state[row], rng)
            if not self.reply(steps, row, rng):
                return False
            if not self.is_over(steps, row):
                return self.game.arrive(steps, row)
        raise SterlingError("The learner never gets a turn. Check the game's player().")

    def step(self, steps: Steps, rng: Generator) -> bool:
        for row in range(len(steps.rows)):
            if not self.game.rules.allows(steps, row):
                return False
            self.play(steps, row, steps.action, row, rng)
            if not self.reply(steps, row, rng):
                return False
            steps.reward[row] = self.earned[row]
            self.earned[row] = 0.0
            steps.last[row] = self.is_over(steps, row)
            if not (abs(steps.reward[row]) <= LARGEST_REWARD and self.game.arrive(steps, row)):
                return False
        return True


class OpponentSource(Source):
    """A game in which the opponent's moves are part of the world. The seats alternate by episode.

    It shares its `steps` with `game`, whose simulator has the real state of each row. A
    `time_limit` replaces the game's, and like that it counts the moves of both players.
    """

    simulator: OpponentStepper | None

    def __init__(
        self, game: DynamicsSource, opponent: Opponent, time_limit: int | None = None
    ) -> None:
        super().__init__()
        self.game = game
        self.opponent = opponent
        self.name = game.name
        self.states = game.states
        self.actions = game.actions
        self.steps = game.steps
        self.rng = game.rng
        self.discount = game.discount
        self.sign = game.sign
        self.files = (*game.files, *opponent.files)
        self.time_limit = time_limit or game.time_limit
        self.keeps_time_limit = True
        self.moves = np.zeros(game.rows, np.int64)
        """For each row, the moves of both players in the episode so far."""
        self._seats = _seats_before_play(game.rows)
        self._earned = np.zeros(game.rows)
        self.player = None if opponent.seat is None else opponent.seat(game, self.moves)
        if self.player is not None:
            self.simulator = OpponentStepper(
                game=game.simulator,
                opponent=self.player.part,
                move_limit=self.time_limit or _NO_LIMIT,
                seats=self._seats,
                moves=self.moves,
                earned=self._earned,
                scratch_seen=game.states.buffer(game.rows),
                scratch_actions=np.zeros(game.simulator.rules.width, INDEX),
                scratch_reply=game.actions.buffer(1),
            )

    def another(self, rows: int = 1) -> "OpponentSource":
        return OpponentSource(self.game.another(rows), self.opponent, self.time_limit)

    def shares_state(self) -> bool:
        return self.game.shares_state()

    def seed(self, rng: Generator) -> None:
        super().seed(rng)
        self._seats[:] = _seats_before_play(self.rows)

    def bars_actions(self) -> bool:
        return self.game.bars_actions()

    def available(self) -> Flags:
        return self.game.available()

    def raise_failure(self) -> None:
        if self.player is not None:
            self.player.raise_failure()
        self.game.raise_failure()

    def _arrays(self) -> dict[str, Array]:
        return {"match.seats": self._seats, "match.moves": self.moves, "match.earned": self._earned}

    def pack(self) -> tuple[dict[str, Any], dict[str, Array]]:
        header, arrays = self.game.pack()
        return header, arrays | self._arrays()

    def resume(self, header: dict[str, Any], arrays: dict[str, Array]) -> bool:
        own = self._arrays()
        if not (self.game.resume(header, arrays) and own.keys() <= arrays.keys()):
            return False
        for name, array in own.items():
            array[:] = arrays[name]
        return True


def _seats_before_play(rows: int) -> Floats:
    """Each reset changes the seat, so the learner begins as player 0 in every other row."""
    return np.where(np.arange(rows) % 2, 1.0, -1.0)


def without_opponent(source: Source) -> Source:
    """The game itself, if the source is a game against an opponent, and otherwise the source."""
    return source.game if isinstance(source, OpponentSource) else source
