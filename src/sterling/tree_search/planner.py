"""What every planner has in common: a budget, and what it finds."""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from numpy.random import Generator

from sterling import checks
from sterling.arrays import Floats, Integers
from sterling.errors import SterlingError
from sterling.training.task import Task
from sterling.training.unused import Unused

DEEPEST = 100_000
_CHUNK_SECONDS = 0.05


class Found(NamedTuple):
    """`q` is for the player to move. It is NaN for an action that was never tried."""

    action: int
    q: Floats
    visits: Integers
    simulations: int
    depth: int
    exact: bool = False


class SearchState(Protocol):
    def think(self, depth: int) -> Found:
        """Search from the world's root, no deeper than the planner's `reach`."""


@dataclass(frozen=True, kw_only=True)
class Planner:
    """It stops after `simulations` or `seconds`, whichever comes first, and looks `depth` ahead."""

    simulations: int | None = None
    seconds: float | None = None
    depth: int | None = None

    def __post_init__(self) -> None:
        if self.simulations is not None:
            checks.count("simulations", self.simulations)
        if self.seconds is not None:
            checks.number("seconds", self.seconds, 0, above=True)
        if self.depth is not None:
            checks.number("depth", checks.count("depth", self.depth), 1, DEEPEST)

    def unused_settings(self, task: Task, world: object) -> Iterator[Unused]:
        """The settings that were given, and would have no effect on a search in this world."""
        yield from ()

    def start(self, task: Task, world: Any, rng: Generator) -> SearchState:
        raise NotImplementedError

    def reach(self, task: Task) -> int:
        """By default, until the time limit or until the discount has shrunk rewards to 1%."""
        discount, limit = task.discount, task.source.time_limit
        faded = math.log(0.01) / math.log(max(discount, 0.01)) if discount < 1 else limit or 1_000
        return int(self.depth or min(math.ceil(faded), limit or DEEPEST, DEEPEST))


class Budget:
    """Hands out work in chunks that end soon enough for the clock and for Ctrl-C."""

    def __init__(self, planner: Planner, default: int) -> None:
        self._deadline = time.perf_counter() + (planner.seconds or math.inf)
        self._left = int(planner.simulations or (2**62 if planner.seconds else default))
        self.spent = 0

    def spend(self, amount: int) -> None:
        self.spent, self._left = self.spent + amount, self._left - amount

    def chunks(self, room: Callable[[], int] = lambda: 2**62) -> Iterator[int]:
        """There is always one. Each is counted as spent when the next is asked for."""
        size, now = 1, time.perf_counter()
        while self._left > 0 and (self.spent == 0 or now < self._deadline):
            size, began = min(size, self._left, room()), now
            yield size
            self.spend(size)
            now = time.perf_counter()
            pace = size / max(now - began, 1e-9)
            size = max(
                1, min(64 * size, int(pace * min(_CHUNK_SECONDS, 0.7 * (self._deadline - now))))
            )


def check_planner(planner: Any) -> None:
    if not isinstance(planner, Planner):
        raise SterlingError(f"planner must be such as MCTS(), not {planner!r:.80}.")
