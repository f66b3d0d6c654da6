"""Making envs, and closing those that were made."""

import inspect
import logging
import os
import weakref
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial

from sterling.models.from_gymnasium import AnyEnv, as_env

log = logging.getLogger("sterling")

_returned: "weakref.WeakValueDictionary[int, object]" = weakref.WeakValueDictionary()
"""The unwrapped envs that functions have returned, by id. An env need not be hashable."""

_to_close: set[int] = set()
"""The ids of those that are Sterling's, and still open."""


class EnvFactory:
    """Calls a function that makes envs, and closes them: when told, once collected, or at exit.

    A function may return an env that it did not make, as `lambda: env` does. One that it names, or
    has returned before, is the user's and stays open.
    """

    def __init__(self, make: Callable[[], object]) -> None:
        self._make = make
        self._made: list[AnyEnv] = []
        self.close_with(self)

    def make(self) -> object:
        """Whatever the function returns, which may be a problem other than an env."""
        named = [env.unwrapped for env in map(as_env, _named_by(self._make)) if env is not None]
        made = self._make()
        env = as_env(made)
        if env is None:
            return made
        key = id(env.unwrapped)
        if key in _returned or key in map(id, named):
            _to_close.discard(key)
        else:
            _returned[key] = env.unwrapped
            _to_close.add(key)
            self._made.append(env)
        return env

    def close(self) -> None:
        _close_all(self._made, os.getpid())

    def close_with(self, owner: object) -> None:
        """Close the envs when `owner` is collected, or else at exit."""
        weakref.finalize(owner, _close_all, self._made, os.getpid())


def _named_by(function: Callable[..., object]) -> Iterator[object]:
    """The values of a function's bound arguments, and of the outer variables that it refers to."""
    if isinstance(function, partial):
        yield from (*function.args, *function.keywords.values())
    elif inspect.isfunction(function):
        yield from function.__defaults__ or ()
        with suppress(ValueError):  # One of the variables has no value yet.
            variables = inspect.getclosurevars(function)
            yield from (*variables.nonlocals.values(), *variables.globals.values())


def _close_all(envs: list[AnyEnv], process: int) -> None:
    if process != os.getpid():  # A fork has copies of its parent's envs, and of their pipes.
        return
    while envs:
        env = envs.pop()
        if id(env.unwrapped) not in _to_close:
            continue
        _to_close.discard(id(env.unwrapped))
        try:
            env.close()
        except Exception as error:  # It must not cost the result, or keep the other envs open.
            log.warning("%s could not be closed: %r", env, error)
