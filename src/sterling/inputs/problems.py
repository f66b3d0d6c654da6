"""The forms in which users give a problem."""

import functools
from collections.abc import Callable
from typing import Any

from sterling import checks
from sterling.errors import SterlingError
from sterling.learned_models.fitted import FittedModel
from sterling.models import MDP
from sterling.models.from_gymnasium import is_env, make_env, obstacle, registration
from sterling.models.log import Log
from sterling.models.pomdp import POMDP, View
from sterling.problems import in_catalog
from sterling.simulators.bandits import Bandit, BanditSource
from sterling.simulators.classic_control import CLASSIC_CONTROL
from sterling.simulators.dynamics import DynamicsSource, Simulator
from sterling.simulators.env import EnvId, EnvSource
from sterling.simulators.linear_quadratic import LinearQuadratic
from sterling.simulators.model import ModelSource
from sterling.simulators.pomdp import simulator_of
from sterling.simulators.replayed import LogSource
from sterling.simulators.source import Source
from sterling.simulators.vector_env import VectorSource
from sterling.training.run import check_is_agent

_models: dict[str, tuple[Any, MDP]] = {}
"""The model of each id, which takes longer to build than a million steps, with its registration."""


def source_of(problem: Any, max_episode_steps: int | None = None) -> Source:
    """A model, a name from the catalog, a Gymnasium id, an env, or a function that makes one.

    `max_episode_steps` replaces the time limit of an id.
    """
    if max_episode_steps is not None:
        max_episode_steps = checks.count("max_episode_steps", max_episode_steps)
    if isinstance(problem, str):
        problem = in_catalog(problem) or problem
    if isinstance(problem, FittedModel):
        problem = problem.problem()
    if isinstance(problem, POMDP | View):
        problem = simulator_of(problem.showing(1) if isinstance(problem, POMDP) else problem)
    if isinstance(problem, LinearQuadratic):
        problem = problem.simulator()
    if isinstance(problem, Log):
        return LogSource(problem)
    if isinstance(problem, Bandit):
        return BanditSource(problem)
    if isinstance(problem, MDP):
        return ModelSource(problem)
    if isinstance(problem, Simulator):
        return DynamicsSource(problem)
    if isinstance(problem, str):
        problem = EnvId(problem, {})
    if isinstance(problem, EnvId):
        if problem.id in CLASSIC_CONTROL and not problem.options:
            return DynamicsSource(CLASSIC_CONTROL[problem.id](), problem)
        options = {"max_episode_steps": max_episode_steps, **problem.options}
        make = functools.partial(make_env, problem.id, **options)
        usual = not problem.options and max_episode_steps is None
        known = usual and _models.get(problem.id)
        if known and known[0] is registration(problem.id):
            return ModelSource(known[1], twin=True)
        env = make()
        # Only Gymnasium's own envs are known to do just what their P says.
        if type(env.unwrapped).__module__.startswith("gymnasium.envs.") and not obstacle(env):
            model = MDP.from_gymnasium(env)
            if usual:
                _models[problem.id] = registration(problem.id), model
            return ModelSource(model, twin=True)
        return EnvSource(env, problem, make)
    import gymnasium

    env = problem() if callable(problem) else problem
    if isinstance(env, MDP | Simulator | Bandit):
        return source_of(env)
    maker = problem if callable(problem) else None
    if isinstance(env, gymnasium.vector.VectorEnv):
        return VectorSource(env, maker)
    if not isinstance(env, gymnasium.Env):
        raise SterlingError(
            "A problem is a model, a log, a catalog name, a Simulator, a Gymnasium id, a "
            f"gymnasium.Env or a function that makes one, not {env!r:.80}."
        )
    return EnvSource(env, None, maker)


def for_agent(agent: Any, source: Source) -> Source:
    """The source, with its model changed as the agent needs."""
    check_is_agent(agent)
    model = source.model if isinstance(source, ModelSource) else None
    changed = agent.to_train_on(model)
    return source if changed is model else ModelSource(changed, getattr(source, "twin", False))


def source_maker(problem: Any, max_episode_steps: int | None) -> Callable[[], Source]:
    """Makes a source of its own for each run. A model is built once, and shared."""
    if is_env(problem):
        raise SterlingError("Runs cannot share one env object. Give a function that makes the env.")
    first = source_of(problem, max_episode_steps)
    if isinstance(first, ModelSource):
        return functools.partial(ModelSource, first.model, first.twin)
    problem = getattr(first, "bandit", problem)
    return functools.partial(source_of, problem, max_episode_steps)
