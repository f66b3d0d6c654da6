"""Games of two players in which one wins what the other loses, and their positions."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sterling import checks
from sterling.arrays import Flags
from sterling.errors import SterlingError
from sterling.simulators.dynamics import DynamicsSource, Simulator
from sterling.text import listing, summary


@dataclass(frozen=True)
class Game(Simulator):
    """A simulator whose dynamics also have `player(state)`. Player 1 pays player 0 the rewards."""

    discount: float = 1.0
    name: str = "the game"

    def __post_init__(self) -> None:
        super().__post_init__()
        if not hasattr(self.dynamics, "player"):
            raise SterlingError("A game's dynamics need player(state), which returns 0 or 1.")

    def after(self, moves: Any = (), seed: int | None = None) -> "Position":
        """The position that the moves lead to. `seed` is for games of chance."""
        position = Position(self, DynamicsSource(self))
        position.restart(np.random.default_rng(checks.seed(seed)))
        for move in checks.sequence("moves", moves):
            position.play(move)
        return position


@dataclass(eq=False, repr=False)
class Position:
    """A game under way. `score` is the first player's reward so far."""

    game: Game
    source: DynamicsSource
    moves: list[Any] = field(default_factory=list)
    score: float = 0.0

    def restart(self, rng: np.random.Generator) -> None:
        self.moves, self.score, self._rng, steps = [], 0.0, rng, self.source.steps
        steps.last[0] = False
        self._settle(self.source.simulator.reset(steps, 0, rng))

    def play(self, move: Any) -> None:
        if self.over:
            raise SterlingError(f"The game is over after {self.moves}, so {move!r} cannot follow.")
        if move not in self.legal:
            raise SterlingError(
                f"{move!r} is not a legal move after {self.moves}. Those are "
                f"{listing(self.legal, 12)}."
            )
        stepper, steps = self.source.simulator, self.source.steps
        steps.action[0], side = self.source.actions.encode(move, "move"), stepper.side(0)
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
        steps = self.source.steps
        actions = steps.choices[steps.span[0, 0] : steps.span[0, 1]]
        return np.bincount(actions, minlength=self.source.simulator.rules.width) > self.over

    @property
    def legal(self) -> list[Any]:
        return list(map(self.source.actions.decode, np.flatnonzero(self.mask)))

    def __repr__(self) -> str:
        turn = {"score": self.score} if self.over else {"to move": f"player {self.player}"}
        return summary(f"Position of {self.game.name}", {"moves": self.moves} | turn)
