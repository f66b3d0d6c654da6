"""One stretch of training, with its progress, checkpoints and evaluations."""

import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from sterling import checks
from sterling.compiled import is_ours
from sterling.errors import Diverged, SterlingError
from sterling.files import PathLike
from sterling.loop.growing import NEVER
from sterling.loop.interaction import EPISODES, STEPS
from sterling.loop.runner import Runner
from sterling.progress import progress
from sterling.training import checkpoints
from sterling.training.hogwild import HogwildWorkers
from sterling.training.run import Run
from sterling.training.unused import Unused, report as report_unused

LONGEST_EPISODE = 10_000_000
"""Where only `episodes=` would end training, an episode this long is an error."""

# Ours: a checkpoint is saved this often, unless saving would then take over 5% of the time.
CHECKPOINT_SECONDS = 2.0
_TRAINING_PER_SAVING = 20

# Ours: by default, a log is replayed so many times, and for at least so many steps.
REPLAYS = 10
LEAST_REPLAYED_STEPS = 200_000


class Duration(NamedTuple):
    """A length of training, in steps and in episodes. `NEVER` stands for no limit."""

    steps: int
    episodes: int


def budget_for(run: Run, steps: int | None, episodes: int | None) -> Duration:
    """How much longer to train, from the user's arguments."""
    left = run.source.steps_left()
    if steps is None and episodes is None:
        log = run.source.log
        if log is None:
            raise SterlingError("Say how long to train, with steps= or episodes=.")
        steps = max(REPLAYS * len(log), LEAST_REPLAYED_STEPS) if left is None else left
    budget = Duration(
        NEVER if steps is None else checks.count("steps", steps, 0),
        NEVER if episodes is None else checks.count("episodes", episodes, 0),
    )
    if left is None or min(budget) <= left:
        return budget
    name = "steps" if budget.steps <= budget.episodes else "episodes"
    because = f"it learns from each row once, and {run.source.name} has {left:,} left"
    owner = type(run.agent).__name__
    report_unused([Unused(owner, name, min(budget), because, "Leave it out.", refused=False)])
    return Duration(left, NEVER)


def runner_for(run: Run) -> Runner:
    """What runs the loop in chunks. It compiles now, while Ctrl-C still stops the compiler."""
    run.check_has_opponent()
    if run.source.simulator is None:
        raise SterlingError(
            f"This learner has no simulator of {run.source.name}. To train on, save it and give "
            "it one with load(path, problem=...). An agent that does not search can also learn by "
            "act and observe."
        )
    helper_sources = run.agent.helpers_for(run.source)
    loop = HogwildWorkers(run, helper_sources).interact if helper_sources else run.interact
    run.compile()
    return Runner(loop, run.source, run.episode_stats, run.make_room)


def run_training(
    run: Run,
    runner: Runner,
    budget: Duration,
    checkpoint: PathLike | None,
    should_stop: Callable[[], bool],
) -> None:
    """Train until either count of the budget is spent. `should_stop` is asked after each chunk."""
    start = Duration(run.steps, run.episodes)
    goal = Duration(
        start.steps + budget.steps - run.surplus[STEPS],
        start.episodes + budget.episodes - run.surplus[EPISODES],
    )
    next_save = time.monotonic() + CHECKPOINT_SECONDS
    if run.source.was_disturbed():
        run.abandon_episodes()
    try:
        with progress("Training") as report, run:
            _evaluate_if_due(run)
            for _ in _chunks(run, runner, budget, goal):
                run.watch()
                remark = f"{run.steps:,} steps, {run.episodes:,} episodes"
                report(_share_spent(run, start, budget), remark)
                _evaluate_if_due(run)
                if checkpoint is not None and time.monotonic() >= next_save:
                    next_save = _save(run, checkpoint)
                if should_stop():
                    break
            run.surplus = [max(run.steps - goal.steps, 0), max(run.episodes - goal.episodes, 0)]
            _check_users_weights(run)
    except Diverged:
        checkpoint = None  # The last one is worth more than these weights.
        raise
    finally:
        run.source.leave()
        if checkpoint is not None:
            checkpoints.save(run, checkpoint)


def _chunks(run: Run, runner: Runner, budget: Duration, goal: Duration) -> Iterator[None]:
    """Yield after each chunk. One ends at each step at which `keep_best` evaluates the policy."""
    could_hang = budget.steps == NEVER and run.episode_stats.time_limit == NEVER
    longest = LONGEST_EPISODE if could_hang else NEVER
    while True:
        pause = min(run.best.due(), goal.steps) if run.best else goal.steps
        yield from runner.chunks(pause, goal.episodes, longest, run.record)
        was_cut_short = run.steps < pause  # By the count of episodes, or by Ctrl-C.
        if was_cut_short or run.steps >= goal.steps:
            return


def _share_spent(run: Run, start: Duration, budget: Duration) -> float:
    steps = (run.steps - start.steps) / budget.steps
    episodes = (run.episodes - start.episodes) / budget.episodes
    return max(steps, episodes)


def _evaluate_if_due(run: Run) -> None:
    if run.best and run.steps >= run.best.due():
        run.best.consider(run.steps, run.learned())


def _save(run: Run, path: PathLike) -> float:
    """Save a checkpoint, and return the time at which the next one is due."""
    began = time.monotonic()
    checkpoints.save(run, path)
    ended = time.monotonic()
    return ended + max(CHECKPOINT_SECONDS, _TRAINING_PER_SAVING * (ended - began))


def _check_users_weights(run: Run) -> None:
    """Sterling's functions notice divergence at each update. A user's own arrays do not."""
    if (
        not is_ours(type(run.agent))
        and not np.isfinite(run.learned().policy_function.weights).all()
    ):
        raise FloatingPointError
