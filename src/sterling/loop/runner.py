"""Running the compiled loop in short chunks, between which Python can act."""

import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from sterling.arrays import Floats, Integers, latest
from sterling.errors import SterlingError
from sterling.loop.growing import NEVER
from sterling.loop.interaction import EPISODES, STEPS, EpisodeStats
from sterling.simulators.source import Source

_FIRST_CHUNK, _CHUNK_SECONDS = 2**10, 0.1
_CHUNK_EPISODES = 2**16


def generators(seed: int | list[int]) -> list[np.random.Generator]:
    """Independent generators for the agent, for the simulator, and for the first weights."""
    children = np.random.SeedSequence(seed).spawn(3)
    return [np.random.Generator(np.random.SFC64(child)) for child in children]


def new_episode_stats(
    discount: float, time_limit: int | None, return_discount: float = 1.0, rows: int = 1
) -> EpisodeStats:
    return EpisodeStats(
        discount=discount,
        time_limit=time_limit or NEVER,
        return_discount=return_discount,
        clock=np.zeros(2, np.int64),
        until=np.zeros(2, np.int64),
        running_return=np.zeros(rows),
        running_weight=np.ones(rows),
        running_length=np.zeros(rows, np.int64),
        returns=np.empty(_CHUNK_EPISODES),
        lengths=np.empty(_CHUNK_EPISODES, np.int64),
    )


class EndlessEpisode(SterlingError):
    """An episode that had to end did not."""


class Runner:
    """Runs a compiled loop. Chunking never changes its result.

    `loop` makes one chunk. Before each, `room` says how many steps the agent has memory for.
    """

    def __init__(
        self,
        loop: Callable[[], bool],
        source: Source,
        episode_stats: EpisodeStats,
        room: Callable[[], int] = lambda: NEVER,
    ) -> None:
        self._loop, self._source, self._tally, self._room = loop, source, episode_stats, room
        self._chunk, self._stopping, self._running = _FIRST_CHUNK, False, False

    def chunks(
        self,
        steps: int,
        episodes: int,
        longest: int,
        after_chunk: Callable[[Floats, Integers], None],
        explain: Callable[[], None] = lambda: None,
    ) -> Iterator[None]:
        """Yield after each chunk, until the clock shows `steps` or `episodes`.

        An episode of `longest` steps is an error.

        `after_chunk` gets the returns and lengths of the episodes that ended, whatever happens.
        `explain` raises the actor's own failure, if it had one.
        """
        episode_stats, clock, last = self._tally, self._tally.clock, self._source.steps.last
        while clock[STEPS] < steps and clock[EPISODES] < episodes and not self._stopping:
            room = longest - int((episode_stats.running_length * ~last).max())
            if room <= 0:
                raise EndlessEpisode(f"An episode has not ended after {longest:,} steps.")
            done, counted = clock.tolist()
            episode_stats.until[STEPS] = min(steps, done + min(self._chunk, room, self._room()))
            episode_stats.until[EPISODES] = min(episodes, counted + _CHUNK_EPISODES // 2)
            began = time.perf_counter()
            try:
                if not self._loop():
                    explain()
                    self._raise_failure()
                pace = (int(clock[STEPS]) - done) / max(time.perf_counter() - began, 1e-9)
                self._chunk = max(1, min(256 * self._chunk, int(pace * _CHUNK_SECONDS)))
            except BaseException:
                last[:] = True  # The step was left half done, so its episode cannot go on.
                raise
            finally:
                ended = int(clock[EPISODES]), int(clock[EPISODES]) - counted
                after_chunk(
                    latest(episode_stats.returns, *ended), latest(episode_stats.lengths, *ended)
                )
            yield

    def _raise_failure(self) -> None:
        try:
            self._source.raise_failure()
        except SterlingError as error:
            error.args = (f"{error} It happened at step {self._tally.clock[STEPS] + 1:,}.",)
            raise

    @contextmanager
    def stopping_on_ctrl_c(self) -> Iterator[None]:
        """Let Ctrl-C wait for the end of a step, and raise it when the block ends.

        A second Ctrl-C raises at once, in case the step itself hangs.
        """

        def stop(*_: Any) -> None:
            if self._stopping:
                raise KeyboardInterrupt
            self._stopping, self._tally.until[STEPS] = True, 0

        if self._running:
            raise SterlingError("This learner is training. A callback cannot train it too.")
        self._running = True
        ours = threading.current_thread() is threading.main_thread()
        ours = ours and signal.getsignal(signal.SIGINT) is signal.default_int_handler
        if ours:
            signal.signal(signal.SIGINT, stop)
        try:
            yield
            if self._stopping:
                raise KeyboardInterrupt
        finally:
            self._stopping = self._running = False
            if ours:
                signal.signal(signal.SIGINT, signal.default_int_handler)
