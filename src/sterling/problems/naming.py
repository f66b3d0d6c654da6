"""What every problem of the catalog has in common."""

import functools
from collections.abc import Callable
from typing import ParamSpec, TypeVar

from sterling.models import MDP

P = ParamSpec("P")
M = TypeVar("M", bound=MDP)


def named(maker: Callable[P, M]) -> Callable[P, M]:
    """Give the models that a function makes its name, for summaries and plots."""

    @functools.wraps(maker)
    def make(*args: P.args, **kwargs: P.kwargs) -> M:
        return maker(*args, **kwargs)._with(name=maker.__name__.replace("_", "-"))

    return make
