"""How `keep_best` evaluates a policy."""

import functools
import math
from typing import Any

from sterling import checks
from sterling.errors import SterlingError
from sterling.experiments.exact import evaluate_exactly
from sterling.experiments.rollouts import returns_of
from sterling.loop.best import Best
from sterling.loop.run import Run
from sterling.loop.runner import NEVER
from sterling.planning.objective import Objective
from sterling.planning.solving import Unbounded
from sterling.simulators.several import VectorSource

EVERY, EPISODES, LONGEST_EPISODE = 5_000, 30, 10_000


def best_for(run: Run, keep_best: Any, *, strict: bool = True) -> Best | None:
    """With `strict`, a problem that cannot be evaluated is refused now."""
    if keep_best is False:
        return None
    every = EVERY if keep_best is True else checks.count("keep_best", keep_best)
    if run.agent.target() is not None:
        raise SterlingError("keep_best chooses among learned policies, and this agent's is given.")
    model, seed = run.task.model, run.seed + 2**62

    def exactly(policy: Any) -> float:
        assert model is not None
        discount, criterion = (
            (None, "average") if run.agent.averages else (run.tally.discount, None)
        )
        objective = Objective.of(model, discount, criterion, None, None)
        try:
            return model.sign * evaluate_exactly(policy, model, objective, "auto", 1, seed).value
        except Unbounded:
            return -math.inf

    @functools.cache
    def spare() -> Any:
        if (source := run.source.another()) is None or isinstance(source, VectorSource):
            raise SterlingError(
                "keep_best evaluates on a single env of its own. Give an id, or a function that "
                "makes a new env each time."
            )
        return source

    def simulated(policy: Any) -> float:
        limit = run.tally.time_limit if run.tally.time_limit < NEVER else LONGEST_EPISODE
        return run.source.sign * returns_of(policy, spare(), EPISODES, 1.0, limit, seed).mean()

    if model is None and strict:
        spare()
    return Best(every, simulated if model is None else exactly)
