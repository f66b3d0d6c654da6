"""Drafts from Gymnasium envs that publish their transitions as `P`."""

from __future__ import annotations

import inspect
import sys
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

AnyEnv: TypeAlias = "Env | gymnasium.vector.VectorEnv[Any, Any, Any]"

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


def as_env(value: object) -> AnyEnv | None:
    """The value, if it is an env or a vector env. Gymnasium is not imported to find out."""
    if "gymnasium" not in sys.modules:
        return None
    import gymnasium

    return value if isinstance(value, gymnasium.Env | gymnasium.vector.VectorEnv) else None


def layers_of(env: AnyEnv) -> list[Any]:
    """An env's wrappers from the outside in, and then the env inside them."""
    layers: list[Any] = [env]
    while layers[-1] is not env.unwrapped:
        layers.append(vars(layers[-1]).get("env", env.unwrapped))
    return layers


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


def env_name(env: AnyEnv) -> str:
    """An env's id, or else the name of its class."""
    return env.spec.id if env.spec else type(env.unwrapped).__name__


def time_limit(env: Env) -> int | None:
    """The number of steps after which an env's episodes are truncated, if its spec has one."""
    return env.spec.max_episode_steps if env.spec else None


def initial_distribution(env: Env) -> ArrayLike | None:
    """The start distribution, under the name that Gymnasium's toy-text envs give it."""
    for layer in _layers_that_start_alike(env):
        if _defines(layer, "initial_state_distrib"):
            distribution: ArrayLike = layer.initial_state_distrib
            return distribution
    return None


def _layers_that_start_alike(env: Env) -> list[Any]:
    """The layers down to the first wrapper that may change what `reset` returns."""
    import gymnasium

    layers = layers_of(env)
    for depth, wrapper in enumerate(layers[:-1]):
        kind = type(wrapper)
        if kind.__name__ not in _HARMLESS_WRAPPERS and kind.reset is not gymnasium.Wrapper.reset:
            return layers[: depth + 1]
    return layers


def _defines(layer: Any, name: str) -> bool:
    """Whether a layer has an attribute of its own. Some wrappers pass on those of their env."""
    if layer is layer.unwrapped:
        return hasattr(layer, name)
    return inspect.getattr_static(layer, name, None) is not None


def _table_owner(env: Env) -> Any:
    """The outermost layer that has a `P`, or None."""
    return next((layer for layer in layers_of(env) if _defines(layer, "P")), None)


def grid_layout(env: Env) -> tuple[int, tuple[str, ...]] | None:
    """For Gymnasium's gridworlds, the width of the grid and the direction of each action."""
    core: Any = env.unwrapped
    if (env.observation_space, env.action_space) != (core.observation_space, core.action_space):
        return None
    if type(core).__name__ == "FrozenLakeEnv":
        return int(core.ncol), ("left", "down", "right", "up")
    if type(core).__name__ == "CliffWalkingEnv":
        return int(core.shape[1]), ("up", "right", "down", "left")
    return None


def why_not_a_model(env: Env) -> str | None:
    """Why an env's `P` cannot stand for the env, or None if it can."""
    owner = _table_owner(env)
    if owner is None:
        return "it has no table of transitions, P"
    if getattr(owner, "fickle_passenger", False):
        return "with fickle_passenger=True, its P is not what its step does"
    layer: Any = env
    while layer is not owner:
        wrapper = type(layer).__name__
        if wrapper not in _HARMLESS_WRAPPERS:
            return f"its P knows nothing of the wrapper {wrapper} (see env.unwrapped)"
        layer = layer.env
    return None


def has_trusted_table(env: Env) -> bool:
    """Only Gymnasium's own envs are known to do just what their `P` says."""
    is_gymnasiums = type(_table_owner(env)).__module__.startswith("gymnasium.envs.")
    return is_gymnasiums and why_not_a_model(env) is None


def draft_of_env(env: Env) -> Draft:
    """From `P[state][action]`, which lists (probability, next_state, reward, terminated)."""
    if cause := why_not_a_model(env):
        raise SterlingError(f"{env_name(env)} is not a model: {cause}. Use train to learn it.")
    states = space_of(env.observation_space, "observation_space")
    actions = space_of(env.action_space, "action_space")
    if not (isinstance(states, Labels) and isinstance(actions, Labels)):
        raise SterlingError(f"{env_name(env)} is not a model: its spaces are not finite.")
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
            for state, by_action in _items(_table_owner(env).P)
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
