"""One stretch of training, with its progress, checkpoints and evaluations."""

import time
from collections.abc import Callable

import numpy as np

from sterling.compiled import is_ours
from sterling.errors import Diverged
from sterling.files import PathLike
from sterling.loop.growing import NEVER
from sterling.loop.interaction import EPISODES, STEPS
from sterling.loop.runner import Runner
from sterling.progress import progress
from sterling.training import checkpoints
from sterling.training.run import Run

LONGEST_EPISODE = 10_000_000
"""Where only `episodes=` would end training, an episode this long is an error."""

CHECKPOINT_SECONDS = 2.0


def run_training(
    run: Run, runner: Runner, more: list[int], path: PathLike | None, stop: Callable[[], bool]
) -> None:
    """Train for `more` steps or episodes. `stop` is asked after each chunk."""
    clock, before = run.episode_stats.clock, run.episode_stats.clock.tolist()
    goal = [done + n - extra for done, n, extra in zip(before, more, run.surplus, strict=True)]
    longest = LONGEST_EPISODE if more[STEPS] == run.episode_stats.time_limit == NEVER else NEVER
    due = time.monotonic() + CHECKPOINT_SECONDS

    def judge() -> None:
        if run.best and clock[STEPS] >= run.best.due():
            run.best.consider(int(clock[STEPS]), run.learned())

    def reach(steps: int) -> bool:
        """False if training has to end before then."""
        nonlocal due
        for _ in runner.chunks(steps, goal[EPISODES], longest, run.record):
            run.watch()
            now = clock.tolist()
            share = max((now[unit] - before[unit]) / more[unit] for unit in (STEPS, EPISODES))
            report(share, f"{now[STEPS]:,} steps, {now[EPISODES]:,} episodes")
            judge()
            if path is not None and (began := time.monotonic()) >= due:
                checkpoints.save(run, path)
                due = time.monotonic() + max(CHECKPOINT_SECONDS, 20 * (time.monotonic() - began))
            if stop():
                return False
        return bool(clock[STEPS] >= steps)

    if run.source.was_disturbed():
        run.make_room()
        run.compiled("abandon")()
    try:
        with progress("Training") as report, run:
            judge()
            while reach(min(run.best.due(), goal[STEPS]) if run.best else goal[STEPS]):
                if clock[STEPS] >= goal[STEPS]:
                    break
            run.surplus = np.maximum(clock - goal, 0).tolist()
            if not (is_ours(type(run.agent)) or np.isfinite(run.learned().deciding.weights).all()):
                raise FloatingPointError  # A user's own arrays have no other guard.
    except Diverged:
        path = None  # The last checkpoint is worth more than these weights.
        raise
    finally:
        run.source.leave()
        if path is not None:
            checkpoints.save(run, path)
