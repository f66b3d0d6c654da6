"""What every planner has in common: a budget, a depth and the form of its result."""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from numpy.random import Generator

from sterling import checks
from sterling.arrays import Floats, Integers
from sterling.errors import SterlingError
from sterling.probabilities import effective_horizon
from sterling.training.task import Task
from sterling.training.unused import Unused
from sterling.tree_search.generative import GenerativeModel

DEFAULT_SIMULATIONS = 1_000
UNLIMITED = 2**62

NEGLIGIBLE_DISCOUNT = 0.01
"""Ours. By default, a search stops where the discount has shrunk rewards to this share."""

_UNDISCOUNTED_DEPTH = 1_000
_MAX_DEPTH = 100_000

_CHUNK_SECONDS = 0.05
"""Compiled code returns to Python about this often, so that Ctrl-C is answered."""

_CHUNK_GROWTH = 64
_SHARE_OF_TIME_LEFT = 0.7
"""Ours. A chunk's pace is only a guess, so none is planned to take all the time that is left."""


class SearchResult(NamedTuple):
    """`q` is for the player to move. It is NaN for an action that was never tried."""

    action: int
    q: Floats
    visits: Integers
    simulations: int
    depth: int
    exact: bool = False


class SearchState(Protocol):
    """What a planner keeps from one search to the next, on one generative model."""

    def search(self, depth: int) -> SearchResult:
        """Search from the model's root. `depth` is at most the planner's `search_depth`."""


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
            checks.number("depth", checks.count("depth", self.depth), 1, _MAX_DEPTH)

    def unused_settings(self, task: Task, model: GenerativeModel) -> Iterator[Unused]:
        """The settings that were given, and would have no effect on a search in this model."""
        yield from ()

    def start(self, task: Task, model: GenerativeModel, rng: Generator) -> SearchState:
        """A new search in this model, which takes its random numbers from `rng`."""
        raise NotImplementedError

    def search_depth(self, task: Task) -> int:
        """By default, until the time limit or until the discount has shrunk rewards to 1%."""
        if self.depth is not None:
            return int(self.depth)
        time_limit = task.source.time_limit
        if task.discount < 1:
            horizon = effective_horizon(task.discount, NEGLIGIBLE_DISCOUNT)
        else:
            horizon = time_limit or _UNDISCOUNTED_DEPTH
        return int(min(horizon, time_limit or _MAX_DEPTH, _MAX_DEPTH))


class Budget:
    """Hands out simulations in chunks that end soon enough for the clock and for Ctrl-C."""

    def __init__(self, planner: Planner, default: int) -> None:
        """`default` is the number of simulations for a planner that has no budget of its own."""
        self._deadline = time.perf_counter() + (planner.seconds or math.inf)
        if planner.simulations:
            self._left = int(planner.simulations)
        elif planner.seconds:
            self._left = UNLIMITED
        else:
            self._left = default
        self.spent = 0

    def spend(self, amount: int) -> None:
        self.spent += amount
        self._left -= amount

    def chunks(self, room: Callable[[], int] = lambda: UNLIMITED) -> Iterator[int]:
        """The sizes of the chunks, each of which is at most `room()`.

        There is always one. Each is counted as spent when the next is asked for.
        """
        size = 1
        now = time.perf_counter()
        while self._left > 0 and (self.spent == 0 or now < self._deadline):
            began = now
            size = min(size, self._left, room())
            yield size
            self.spend(size)
            now = time.perf_counter()
            pace = size / max(now - began, 1e-9)
            seconds = min(_CHUNK_SECONDS, _SHARE_OF_TIME_LEFT * (self._deadline - now))
            size = max(1, min(_CHUNK_GROWTH * size, int(pace * seconds)))


def check_planner(planner: object) -> None:
    if not isinstance(planner, Planner):
        raise SterlingError(f"planner must be such as MCTS(), not {planner!r:.80}.")
