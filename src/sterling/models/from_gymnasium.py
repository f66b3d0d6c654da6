"""Drafts from Gymnasium envs that publish their transitions as `P`."""

from typing import Any

import numpy as np

from sterling import checks
from sterling.errors import SterlingError
from sterling.models.draft import Draft
from sterling.spaces import Labels, space_of

_HARMLESS_WRAPPERS = {
    *("TimeLimit", "OrderEnforcing", "PassiveEnvChecker", "RecordEpisodeStatistics"),
    *("RecordVideo", "RenderCollection", "HumanRendering"),
}


def is_env(problem: Any) -> bool:
    """An env object. An env's class is a function that makes one."""
    return hasattr(problem, "unwrapped") and not isinstance(problem, type)


def registration(env_id: str) -> Any:
    """Gymnasium's entry for an id, or None."""
    import gymnasium

    return gymnasium.registry.get(env_id)


def make_env(env_id: str, **options: Any) -> Any:
    import gymnasium

    try:
        return gymnasium.make(env_id, **options)
    except (gymnasium.error.Error, ModuleNotFoundError) as error:
        raise SterlingError(
            f"{env_id!r} is not a file, a problem of the catalog or an env that Gymnasium can "
            f"make. Gymnasium says: {error}"
        ) from error
    except (KeyError, TypeError) as error:
        if set(options) <= {"max_episode_steps"}:
            raise
        raise SterlingError(f"{env_id} does not take the options {options}: {error}") from error


def env_name(env: Any) -> str:
    return env.spec.id if env.spec else type(env.unwrapped).__name__


def time_limit(env: Any) -> int | None:
    return env.spec.max_episode_steps if env.spec else None


def details(env: Any) -> dict[str, Any]:
    """What a model remembers of its env."""
    core, grid = env.unwrapped, None
    if type(core).__name__ == "FrozenLakeEnv":
        grid = int(core.ncol), ("left", "down", "right", "up")
    if type(core).__name__ == "CliffWalkingEnv":
        grid = int(core.shape[1]), ("up", "right", "down", "left")
    return {"name": env_name(env), "time_limit": time_limit(env), "grid": grid}


def obstacle(env: Any) -> str | None:
    """Why an env's `P` cannot stand for the env, if it cannot."""
    core = env.unwrapped
    if not hasattr(core, "P"):
        return "it has no table of transitions, P"
    if getattr(core, "fickle_passenger", False):
        return "with fickle_passenger=True, its P is not what its step does"
    while env is not core:
        if type(env).__name__ not in _HARMLESS_WRAPPERS:
            return f"its P knows nothing of the wrapper {type(env).__name__} (see env.unwrapped)"
        env = env.env
    return None


def draft_of_env(env: Any) -> Draft:
    if cause := obstacle(env):
        raise SterlingError(f"{env_name(env)} is not a model: {cause}. Use train to learn it.")
    states = space_of(env.observation_space, "observation_space")
    actions = space_of(env.action_space, "action_space")
    if not (isinstance(states, Labels) and isinstance(actions, Labels)):
        raise SterlingError(f"{env_name(env)} is not a model: its spaces are not finite.")
    try:
        rows = [
            (states.encode(s, "state"), actions.encode(a, "action"), states.encode(to, "state"),
             float(probability), float(reward), checks.flag("terminated", terminated))
            for s, options in _items(env.unwrapped.P)
            for a, outcomes in _items(options)
            for probability, to, reward, terminated in outcomes
        ]  # fmt: skip
        state, action, *others = map(np.array, zip(*rows, strict=True))
    except (TypeError, ValueError) as error:
        raise SterlingError(
            f"{env_name(env)}: P[state][action] must list (probability, next_state, reward, "
            f"terminated). {error}"
        ) from error
    names = ("next_state", "probability", "reward", "terminated")
    return Draft.of_rows(states, actions, state, action, **dict(zip(names, others, strict=True)))


def _items(table: Any) -> Any:
    return table.items() if hasattr(table, "items") else enumerate(table)
