"""The forms in which users give a problem, and the source of experience that each one is."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias

from sterling import checks
from sterling.errors import SterlingError
from sterling.learned_models.fitted import FittedModel
from sterling.models import MDP
from sterling.models.from_gymnasium import has_trusted_table, is_env, make_env, registration
from sterling.models.log import Log
from sterling.models.pomdp import POMDP, POMDPView
from sterling.problems import in_catalog
from sterling.simulators.bandit_problem import Bandit
from sterling.simulators.bandits import BanditSource
from sterling.simulators.classic_control import twin_of
from sterling.simulators.dynamics import DynamicsSource, Simulator
from sterling.simulators.env import EnvId, EnvSource
from sterling.simulators.env_factory import EnvFactory
from sterling.simulators.linear_quadratic import LinearQuadratic
from sterling.simulators.model import ModelSource
from sterling.simulators.pomdp import simulator_of
from sterling.simulators.replayed import LogSource
from sterling.simulators.source import Source, closed_on_error
from sterling.simulators.vector_env import VectorSource
from sterling.training.agent import Agent
from sterling.training.run import check_is_agent

if TYPE_CHECKING:
    import gymnasium


@dataclass(frozen=True)
class EnvObject:
    """An env or a vector env that the user made."""

    env: object


@dataclass(frozen=True)
class EnvMaker:
    """A function or a class that makes a new env at each call."""

    make: Callable[[], object]


Problem: TypeAlias = (
    MDP
    | POMDP
    | POMDPView
    | LinearQuadratic
    | Log
    | Bandit
    | Simulator
    | EnvId
    | EnvObject
    | EnvMaker
)
"""A problem whose kind is known."""

ProblemLike: TypeAlias = (
    "Problem | FittedModel | str | gymnasium.Env[Any, Any] | "
    "gymnasium.vector.VectorEnv[Any, Any, Any] | Callable[[], object]"
)
"""Every form in which users may give a problem."""

_models: dict[str, tuple[object, str, MDP]] = {}
"""For each id: its registration, that as text since it can be changed in place, and its model.

A model takes longer to build than a million steps.
"""


def as_problem(given: object) -> Problem:
    """Decide what kind of problem was given. No env is made yet."""
    if isinstance(given, str):
        return in_catalog(given) or EnvId(given, {})
    if isinstance(given, FittedModel):
        return given.problem()
    if isinstance(given, Problem):
        return given
    if callable(given):
        return EnvMaker(given)
    if is_env(given):
        return EnvObject(given)
    raise _not_a_problem(given)


def source_of(given: object, max_episode_steps: int | None = None) -> Source:
    """A new source of experience. `max_episode_steps` replaces the time limit of an id.

    The caller closes it, or gives it an owner with `close_with`.
    """
    if max_episode_steps is not None:
        max_episode_steps = checks.count("max_episode_steps", max_episode_steps)
    match problem := as_problem(given):
        case MDP():
            return ModelSource(problem)
        case POMDP():
            return DynamicsSource(simulator_of(problem.showing(1)))
        case POMDPView():
            return DynamicsSource(simulator_of(problem))
        case LinearQuadratic():
            return DynamicsSource(problem.simulator())
        case Simulator():
            return DynamicsSource(problem)
        case Log():
            return LogSource(problem)
        case Bandit():
            return BanditSource(problem)
        case EnvId():
            return _source_of_id(problem, max_episode_steps)
        case EnvObject():
            return _source_of_env(problem.env, None)
        case EnvMaker():
            factory = EnvFactory(problem.make)
            made = factory.make()
            if isinstance(made, MDP | Simulator | Bandit):
                return source_of(made)
            with closed_on_error(factory):
                return _source_of_env(made, factory)


def _source_of_id(env_id: EnvId, max_episode_steps: int | None) -> Source:
    """The fastest faithful form of an id: compiled dynamics, its table, or the env itself."""
    spec = None if env_id.options else registration(env_id.id)
    if spec is not None and (twin := twin_of(spec)):
        return DynamicsSource(twin, env_id)
    as_registered = spec is not None and max_episode_steps is None
    if as_registered and env_id.id in _models:
        cached_spec, text, model = _models[env_id.id]
        if cached_spec is spec and text == repr(spec):
            return ModelSource(model, twin=True)

    options = {"max_episode_steps": max_episode_steps, **env_id.options}
    factory = EnvFactory(functools.partial(make_env, env_id.id, **options))
    env: Any = factory.make()
    with closed_on_error(factory):
        if not has_trusted_table(env):
            return EnvSource(env, env_id, factory)
        model = MDP.from_gymnasium(env)
    factory.close()
    if as_registered:
        _models[env_id.id] = spec, repr(spec), model
    return ModelSource(model, twin=True)


def _source_of_env(env: object, factory: EnvFactory | None) -> Source:
    import gymnasium

    if isinstance(env, gymnasium.vector.VectorEnv):
        return VectorSource(env, factory)
    if isinstance(env, gymnasium.Env):
        return EnvSource(env, None, factory)
    raise _not_a_problem(env)


def _not_a_problem(given: object) -> SterlingError:
    return SterlingError(
        "A problem is a model, a log, a catalog name, a Simulator, a Gymnasium id, a "
        f"gymnasium.Env or a function that makes one, not {given!r:.80}."
    )


def for_agent(agent: Agent, source: Source) -> Source:
    """The source, with its model changed as the agent needs."""
    check_is_agent(agent)
    changed = agent.to_train_on(source.model)
    if changed is None or changed is source.model:
        return source
    return ModelSource(changed, source.twin)


def source_maker(given: object, max_episode_steps: int | None) -> Callable[[], Source]:
    """A function that makes a source of its own for each run. A model is built once, and shared."""
    problem = as_problem(given)
    if isinstance(problem, EnvObject):
        raise SterlingError("Runs cannot share one env object. Give a function that makes the env.")
    first = source_of(problem, max_episode_steps)
    first.close()
    if first.model is not None:
        return functools.partial(ModelSource, first.model, first.twin)
    if isinstance(problem, EnvId) and isinstance(first, DynamicsSource):
        return functools.partial(DynamicsSource, first.problem, problem)  # Workers' ids may differ.
    shared = first.bandit if isinstance(first, BanditSource) else given
    return functools.partial(source_of, shared, max_episode_steps)
