"""Hogwild training (Niu et al. 2011), as in A3C: threads that update shared weights without locks.

Each thread has a loop and an env of its own.
"""

from concurrent.futures import ThreadPoolExecutor, wait

import numpy as np

from sterling.arrays import Integers
from sterling.loop.interaction import EPISODES, STEPS, EpisodeStats
from sterling.loop.seeding import generators
from sterling.simulators.source import Source
from sterling.training.run import Run

_MOST_STEPS_APART = 2**14
"""Ours: the steps after which the threads' clocks, which schedules read, are set right."""


class HogwildWorkers:
    """A leader's run in this thread, and a helper's run on each of `sources` in other threads.

    A helper's steps and episodes are counted as the leader's. Only the leader is saved.
    """

    def __init__(self, leader: Run, sources: list[Source]) -> None:
        rng, _, _ = generators([leader.seed, leader.steps])
        seeds = rng.integers(2**62, size=len(sources)).tolist()
        discount = leader.episode_stats.discount
        limit = leader.max_episode_steps
        self._leader = leader
        self._helpers = [
            Run(
                leader.agent, source, discount, seed, limit, leader, review=None, keeps_actions=True
            )
            for source, seed in zip(sources, seeds, strict=True)
        ]
        self._pool = ThreadPoolExecutor(len(sources), "sterling-hogwild")
        for helper in self._helpers:
            helper.compile()

    def interact(self) -> bool:
        """Run the leader's next chunk, shared among all the threads."""
        stats = self._leader.episode_stats
        began = stats.clock.copy()
        self._share_out(stats, began)
        futures = [self._pool.submit(_work, helper) for helper in self._helpers]
        try:
            succeeded = self._leader.kernels.interact()
        finally:
            for helper in self._helpers:
                helper.episode_stats.until[STEPS] = 0
            wait(futures)
            for helper in self._helpers:
                _add_counts(stats, helper.episode_stats, began)
        for future in futures:
            future.result()
        return succeeded

    def _share_out(self, stats: EpisodeStats, began: Integers) -> None:
        """Each helper gets an equal share of the steps and episodes, and the leader the rest."""
        helpers = len(self._helpers)
        share = np.minimum((stats.until - began) // (helpers + 1), _MOST_STEPS_APART)
        stats.until[:] = np.minimum(stats.until - helpers * share, began + _MOST_STEPS_APART)
        for helper in self._helpers:
            helper.episode_stats.clock[:] = began
            helper.episode_stats.until[:] = began + share


def _work(helper: Run) -> None:
    with helper:
        if not helper.kernels.interact():
            helper.source.steps.last[:] = True
            helper.source.raise_failure()


def _add_counts(leader: EpisodeStats, helper: EpisodeStats, began: Integers) -> None:
    """Count as the leader's the steps and episodes of a helper since its clock showed `began`."""
    ended = np.arange(helper.clock[EPISODES] - began[EPISODES])
    read_at = (began[EPISODES] + ended) % len(helper.returns)
    write_at = (leader.clock[EPISODES] + ended) % len(leader.returns)
    leader.returns[write_at] = helper.returns[read_at]
    leader.lengths[write_at] = helper.lengths[read_at]
    leader.clock[:] += helper.clock - began
    leader.terminations[:] += helper.terminations
    helper.terminations[:] = 0
