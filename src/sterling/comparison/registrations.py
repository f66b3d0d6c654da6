"""Gymnasium's registry of envs, which a script fills in its own process only."""

import dataclasses
import sys
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from sterling.comparison.user_code import is_users
from sterling.simulators.env import EnvSource
from sterling.simulators.source import Source
from sterling.simulators.vector_env import VectorSource

if TYPE_CHECKING:
    from gymnasium.envs.registration import EnvSpec


def code_of_env(source: Source) -> "tuple[type, EnvSpec | None] | None":
    """The class of a source's env and its registration, to which an id alone does not lead."""
    if not isinstance(source, EnvSource | VectorSource):
        return None
    import gymnasium

    env = source.env.unwrapped
    spec = gymnasium.registry.get(env.spec.id) if env.spec else None
    return type(env), _with_code(spec) if spec else None


def registered_envs(sources: Iterable[Source]) -> "list[EnvSpec]":
    """Every registration, since the user's code may make an env of any id."""
    if "gymnasium" not in sys.modules:
        return []
    import gymnasium

    specs = dict(gymnasium.registry)
    for env_id, spec in specs.items():
        if str(spec.entry_point).startswith("__main__:"):  # Workers do not run the script.
            specs[env_id] = _with_code(spec)
    for source in sources:
        _, own = code_of_env(source) or (None, None)
        if own is not None:
            specs[own.id] = own
    return list(specs.values())


def envs_that_code_may_make(mentioned: Collection[str]) -> "list[EnvSpec]":
    """The registrations of the user's own envs, and of any whose id is `mentioned`."""
    if "gymnasium" not in sys.modules:
        return []
    import gymnasium

    def is_own(spec: "EnvSpec") -> bool:
        if callable(spec.entry_point):
            return is_users(spec.entry_point.__module__)
        module = (spec.entry_point or "gymnasium").partition(":")[0]
        return module in sys.modules and is_users(module)

    specs = gymnasium.registry.values()
    return [_with_code(spec) for spec in specs if spec.id in mentioned or is_own(spec)]


def register(specs: "list[EnvSpec]") -> None:
    if specs:
        import gymnasium

        gymnasium.registry.update({spec.id: spec for spec in specs})


def _with_code(spec: "EnvSpec") -> "EnvSpec":
    """A registration whose entry point is the class or function itself, if that can be found."""
    from gymnasium.envs.registration import load_env_creator

    if isinstance(spec.entry_point, str):
        with suppress(ImportError, AttributeError, ValueError):
            creator: Callable[..., Any] = load_env_creator(spec.entry_point)
            return dataclasses.replace(spec, entry_point=creator)
    return spec
