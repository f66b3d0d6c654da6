"""Running the compiled loop in short chunks, between which Python can act."""

import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np

from sterling.arrays import Floats, Integers, latest
from sterling.errors import SterlingError
from sterling.loop.growing import NEVER
from sterling.loop.interaction import EPISODES, STEPS, EpisodeStats
from sterling.simulators.source import Source

_CHUNK_SECONDS = 0.1
"""Ours: short enough for Ctrl-C and progress bars, and long enough to hide Python's overhead."""
_FIRST_CHUNK_STEPS = 2**10
_MOST_CHUNK_GROWTH = 256
"""Ours: a chunk is at most so many times as long as the last, whose timing may have misled."""
EPISODES_KEPT = 2**16
"""The size of the rings of returns and lengths. A chunk stops once it has filled half of them."""


def new_episode_stats(
    discount: float, time_limit: int | None, return_discount: float = 1.0, rows: int = 1
) -> EpisodeStats:
    """The counts of a loop that has not begun, over `rows` envs."""
    return EpisodeStats(
        discount=discount,
        time_limit=time_limit or NEVER,
        return_discount=return_discount,
        clock=np.zeros(2, np.int64),
        terminations=np.zeros(1, np.int64),
        until=np.zeros(2, np.int64),
        running_return=np.zeros(rows),
        running_weight=np.ones(rows),
        running_length=np.zeros(rows, np.int64),
        returns=np.empty(EPISODES_KEPT),
        lengths=np.empty(EPISODES_KEPT, np.int64),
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
        self._loop = loop
        self._source = source
        self._stats = episode_stats
        self._room = room
        self._chunk_steps = _FIRST_CHUNK_STEPS
        self._running = False
        self._stopping = False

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
        stats = self._stats
        clock = stats.clock
        while clock[STEPS] < steps and clock[EPISODES] < episodes and not self._stopping:
            steps_before, episodes_before = clock.tolist()
            size = min(self._chunk_steps, self._steps_until_endless(longest), self._room())
            stats.until[STEPS] = min(steps, steps_before + size)
            stats.until[EPISODES] = min(episodes, episodes_before + EPISODES_KEPT // 2)
            began = time.perf_counter()
            try:
                if not self._loop():
                    explain()
                    self._raise_failure()
                self._resize_chunk(int(clock[STEPS]) - steps_before, time.perf_counter() - began)
            except BaseException:
                # The step was left half done, so its episode cannot go on.
                self._source.steps.last[:] = True
                raise
            finally:
                total = int(clock[EPISODES])
                new = total - episodes_before
                after_chunk(latest(stats.returns, total, new), latest(stats.lengths, total, new))
            yield

    def _steps_until_endless(self, longest: int) -> int:
        """How many more steps the oldest episode under way may take."""
        under_way = ~self._source.steps.last
        left = longest - int(self._stats.running_length[under_way].max(initial=0))
        if left <= 0:
            raise EndlessEpisode(f"An episode has not ended after {longest:,} steps.")
        return left

    def _resize_chunk(self, steps: int, seconds: float) -> None:
        """Aim for chunks of `_CHUNK_SECONDS`, at the speed of the last one."""
        steps_per_second = steps / max(seconds, 1e-9)
        largest = _MOST_CHUNK_GROWTH * self._chunk_steps
        self._chunk_steps = max(1, min(largest, int(steps_per_second * _CHUNK_SECONDS)))

    def _raise_failure(self) -> None:
        try:
            self._source.raise_failure()
        except SterlingError as error:
            error.args = (f"{error} It happened at step {self._stats.clock[STEPS] + 1:,}.",)
            raise

    @contextmanager
    def stopping_on_ctrl_c(self) -> Iterator[None]:
        """Let Ctrl-C wait for the end of a step, and raise it when the block ends.

        A second Ctrl-C raises at once, in case the step itself hangs.
        """
        if self._running:
            raise SterlingError("This learner is training. A callback cannot train it too.")
        self._running = True
        # Only the main thread may set a handler, and one that the user has set is left alone.
        handles_signal = (
            threading.current_thread() is threading.main_thread()
            and signal.getsignal(signal.SIGINT) is signal.default_int_handler
        )
        if handles_signal:
            signal.signal(signal.SIGINT, self._on_ctrl_c)
        try:
            yield
            if self._stopping:
                raise KeyboardInterrupt
        finally:
            self._stopping = False
            self._running = False
            if handles_signal:
                signal.signal(signal.SIGINT, signal.default_int_handler)

    def _on_ctrl_c(self, *_: object) -> None:
        if self._stopping:
            raise KeyboardInterrupt
        self._stopping = True
        self._stats.until[STEPS] = 0
