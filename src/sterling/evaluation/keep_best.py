"""How `keep_best` evaluates a policy."""

import math
from typing import Any

from sterling import checks
from sterling.errors import SterlingError
from sterling.evaluation.exact import evaluate_exactly
from sterling.evaluation.simulation import returns_of
from sterling.simulators.vector_env import VectorSource
from sterling.solvers.objective import Objective
from sterling.solvers.solving import Unbounded
from sterling.training.best import Best
from sterling.training.run import Run

EVERY, EPISODES, LONGEST_EPISODE = 5_000, 30, 10_000


def best_for(run: Run, keep_best: Any) -> Best | None:
    if keep_best is False:
        return None
    every = EVERY if keep_best is True else checks.count("keep_best", keep_best)
    if run.agent.target() is not None:
        raise SterlingError("keep_best chooses among learned policies, and this agent's is given.")
    model, seed = run.task.model, run.seed + 2**62

    def exactly(policy: Any) -> float:
        assert model is not None
        discount, criterion = (
            (None, "average") if run.agent.averages else (run.episode_stats.discount, None)
        )
        objective = Objective.of(model, discount, criterion, None, None)
        try:
            return model.sign * evaluate_exactly(policy, model, objective, "auto", 1, seed).value
        except Unbounded:
            return -math.inf

    # A learner that was loaded with no simulator cannot train, and only holds its best policy.
    spare: Any = run.source.another()
    if run.source.simulator is not None and (spare is None or isinstance(spare, VectorSource)):
        raise SterlingError(
            "keep_best evaluates on a single env of its own. Give an id, or a function that makes "
            "a new env each time."
        )

    def simulated(policy: Any) -> float:
        limit = run.max_episode_steps or run.source.time_limit or LONGEST_EPISODE
        return (
            run.source.sign
            * returns_of(policy, spare, EPISODES, 1.0, limit, seed, paired=True).mean()
        )

    return Best(every, simulated if model is None else exactly)
