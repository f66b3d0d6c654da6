"""Several loops at once, each in a thread and an env of its own, on weights that they share."""

from concurrent.futures import ThreadPoolExecutor, wait

import numpy as np

from sterling.loop.interaction import EPISODES, STEPS
from sterling.training.run import Run

_LONGEST_SHIFT = 2**14
"""The steps after which the threads' clocks, which schedules read, are set right."""


class HogwildWorkers:
    """A helper's steps and episodes are counted as the leader's. Only the leader is saved."""

    def __init__(self, leader: Run) -> None:
        self._leader, self._helpers = leader, leader.helpers()
        if self._helpers:
            self._pool = ThreadPoolExecutor(len(self._helpers), "sterling-crew")
        for run in (leader, *self._helpers):
            run.compiled("interact")

    def interact(self) -> bool:
        """Run one chunk."""
        if not self._helpers:
            return self._leader.compiled("interact")()
        episode_stats, began = self._leader.episode_stats, self._leader.episode_stats.clock.copy()
        share = np.minimum(
            (episode_stats.until - began) // (len(self._helpers) + 1), _LONGEST_SHIFT
        )
        episode_stats.until[:] = np.minimum(
            episode_stats.until - len(self._helpers) * share, began + _LONGEST_SHIFT
        )
        for helper in self._helpers:
            helper.episode_stats.clock[:], helper.episode_stats.until[:] = began, began + share
        futures = [self._pool.submit(_work, helper) for helper in self._helpers]
        try:
            succeeded = self._leader.compiled("interact")()
        finally:
            for helper in self._helpers:
                helper.episode_stats.until[STEPS] = 0
            wait(futures)
            for own in (helper.episode_stats for helper in self._helpers):
                ended = np.arange(own.clock[EPISODES] - began[EPISODES])
                here, there = (
                    (ended + c[EPISODES]) % len(own.returns) for c in (episode_stats.clock, began)
                )
                episode_stats.returns[here], episode_stats.lengths[here] = (
                    own.returns[there],
                    own.lengths[there],
                )
                episode_stats.clock[:] += own.clock - began
        for future in futures:
            future.result()
        return succeeded


def _work(helper: Run) -> None:
    with helper:
        if not helper.compiled("interact")():
            helper.source.steps.last[:] = True
            helper.source.raise_failure()
