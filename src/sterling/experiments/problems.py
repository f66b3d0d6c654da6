"""The forms in which users give a problem."""

from typing import Any

from sterling import checks
from sterling.errors import SterlingError
from sterling.models import MDP
from sterling.models.from_gymnasium import make_env, obstacle
from sterling.problems import in_catalog
from sterling.simulators.env import EnvId, EnvSource
from sterling.simulators.model import ModelSource
from sterling.simulators.source import Source


def source_of(problem: Any, max_episode_steps: int | None = None) -> Source:
    """A model, a name from the catalog, a Gymnasium id, an env, or a function that makes one.

    `max_episode_steps` replaces the time limit of an id.
    """
    if max_episode_steps is not None:
        max_episode_steps = checks.count("max_episode_steps", max_episode_steps)
    if isinstance(problem, str):
        problem = in_catalog(problem) or problem
    if isinstance(problem, MDP):
        return ModelSource(problem)
    if isinstance(problem, str):
        problem = EnvId(problem, {})
    if isinstance(problem, EnvId):
        env = make_env(problem.id, **{"max_episode_steps": max_episode_steps, **problem.options})
        # Only Gymnasium's own envs are known to do just what their P says.
        if type(env.unwrapped).__module__.startswith("gymnasium.envs.") and not obstacle(env):
            return ModelSource(MDP.from_gymnasium(env), twin=True)
        return EnvSource(env, problem)
    import gymnasium

    env = problem() if callable(problem) else problem
    if isinstance(env, MDP):
        return ModelSource(env)
    if not isinstance(env, gymnasium.Env):
        raise SterlingError(
            "A problem is a model, a catalog name, a Gymnasium id, a single gymnasium.Env or a "
            f"function that makes one, not {env!r:.80}."
        )
    return EnvSource(env)
