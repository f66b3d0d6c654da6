"""Drafts from Gymnasium envs that publish their transitions as `P`."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from sterling import checks
from sterling.errors import SterlingError
from sterling.models.draft import Draft
from sterling.spaces import Labels, space_of

if TYPE_CHECKING:
    import gymnasium
    from gymnasium.envs.registration import EnvSpec

Env: TypeAlias = "gymnasium.Env[Any, Any]"
"""An env with any spaces."""

_HARMLESS_WRAPPERS = {
    "HumanRendering",
    "OrderEnforcing",
    "PassiveEnvChecker",
    "RecordEpisodeStatistics",
    "RecordVideo",
    "RenderCollection",
    "TimeLimit",
}
"""Gymnasium's wrappers that change no state, action or reward."""


def is_env(problem: object) -> bool:
    """Whether a problem is an env object. An env's class is a function that makes one."""
    return hasattr(problem, "unwrapped") and not isinstance(problem, type)


def registration(env_id: str) -> EnvSpec | None:
    """Gymnasium's entry for an id, or None."""
    import gymnasium

    return gymnasium.registry.get(env_id)


def make_env(env_id: str, **options: Any) -> Env:
    """`gymnasium.make`, with errors that say what was wrong with the id or the options."""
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


def env_name(env: Env | gymnasium.vector.VectorEnv[Any, Any, Any]) -> str:
    """An env's id, or else the name of its class."""
    return env.spec.id if env.spec else type(env.unwrapped).__name__


def time_limit(env: Env) -> int | None:
    """The number of steps after which an env's episodes are truncated, if its spec has one."""
    return env.spec.max_episode_steps if env.spec else None


def initial_distribution(env: Env) -> ArrayLike | None:
    """The start distribution, under the name that Gymnasium's toy-text envs give it."""
    return getattr(env.unwrapped, "initial_state_distrib", None)


def grid_layout(env: Env) -> tuple[int, tuple[str, ...]] | None:
    """For Gymnasium's gridworlds, the width of the grid and the direction of each action."""
    core: Any = env.unwrapped
    if type(core).__name__ == "FrozenLakeEnv":
        return int(core.ncol), ("left", "down", "right", "up")
    if type(core).__name__ == "CliffWalkingEnv":
        return int(core.shape[1]), ("up", "right", "down", "left")
    return None


def why_not_a_model(env: Env) -> str | None:
    """Why an env's `P` cannot stand for the env, or None if it can."""
    core = env.unwrapped
    if not hasattr(core, "P"):
        return "it has no table of transitions, P"
    if getattr(core, "fickle_passenger", False):
        return "with fickle_passenger=True, its P is not what its step does"
    layer: Any = env
    while layer is not core:
        wrapper = type(layer).__name__
        if wrapper not in _HARMLESS_WRAPPERS:
            return f"its P knows nothing of the wrapper {wrapper} (see env.unwrapped)"
        layer = layer.env
    return None


def draft_of_env(env: Env) -> Draft:
    """From `P[state][action]`, which lists (probability, next_state, reward, terminated)."""
    if cause := why_not_a_model(env):
        raise SterlingError(f"{env_name(env)} is not a model: {cause}. Use train to learn it.")
    states = space_of(env.observation_space, "observation_space")
    actions = space_of(env.action_space, "action_space")
    if not (isinstance(states, Labels) and isinstance(actions, Labels)):
        raise SterlingError(f"{env_name(env)} is not a model: its spaces are not finite.")
    core: Any = env.unwrapped
    try:
        rows = [
            (
                states.encode(state, "state"),
                actions.encode(action, "action"),
                states.encode(next_state, "state"),
                float(probability),
                float(reward),
                checks.flag("terminated", terminated),
            )
            for state, by_action in _items(core.P)
            for action, outcomes in _items(by_action)
            for probability, next_state, reward, terminated in outcomes
        ]
        columns = map(np.array, zip(*rows, strict=True))
        state, action, next_state, probability, reward, terminated = columns
    except (TypeError, ValueError) as error:
        raise SterlingError(
            f"{env_name(env)}: P[state][action] must list (probability, next_state, reward, "
            f"terminated). {error}"
        ) from error
    return Draft.of_rows(
        states,
        actions,
        state,
        action,
        next_state=next_state,
        probability=probability,
        reward=reward,
        terminated=terminated,
    )


def _items(table: Any) -> Iterable[tuple[Hashable, Any]]:
    """The keys and values of a dict, or the positions and items of a list."""
    return table.items() if hasattr(table, "items") else enumerate(table)
