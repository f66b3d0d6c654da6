"""The verb `train`."""

from collections.abc import Callable
from typing import Any

from sterling.evaluation.keep_best import best_for
from sterling.files import PathLike
from sterling.inputs.problems import for_agent, source_of
from sterling.training.agent import Agent
from sterling.training.learner import Learner
from sterling.training.run import Run


def train(
    agent: Agent,
    problem: Any,
    steps: int | None = None,
    episodes: int | None = None,
    discount: float | None = None,
    seed: int | None = None,
    max_episode_steps: int | None = None,
    *,
    checkpoint: PathLike | None = None,
    keep_best: bool | int = False,
    callback: Callable[[Learner], Any] | None = None,
) -> Learner:
    """Train until `steps` or `episodes` is reached, whichever comes first.

    `problem` is a model, a Gymnasium id, an env or a function that makes one. `discount` is the
    model's by default, and 0.99 on other problems. With `checkpoint`, the learner is saved there
    every few seconds and when training stops for any reason; a longer run that was saved there is
    kept beside it. With `keep_best`, the policy is evaluated every 5,000 steps, or every so many,
    and `learner.policy` is the best one so far. `callback(learner)` is called about ten times a
    second and at the end. True from it stops training.
    """
    source = for_agent(agent, source_of(problem, max_episode_steps))
    run = Run(agent, source, discount, seed, max_episode_steps)
    run.best = best_for(run, keep_best)
    return Learner.of(run).train(steps, episodes, checkpoint=checkpoint, callback=callback)
