"""What every problem of the catalog has in common."""

import functools
from collections.abc import Callable, Collection, Mapping
from inspect import signature
from typing import Any, ParamSpec, TypeVar

import numpy as np

from sterling import checks
from sterling.errors import SterlingError
from sterling.models import MDP
from sterling.models.from_function import MOST_STATES

P = ParamSpec("P")
M = TypeVar("M", bound=MDP)

_STATE_BYTES, _OUTCOME_BYTES = 200, 85
"""The peak while a model is built, as measured on the catalog's with about 2,000,000 outcomes."""


def named(maker: Callable[P, M]) -> Callable[P, M]:
    """Check that parameters are of the same kind as their defaults, and name the model."""

    @functools.wraps(maker)
    def make(*args: P.args, **kwargs: P.kwargs) -> M:
        for name, value in signature(maker).bind_partial(*args, **kwargs).arguments.items():
            _check_like(name, value, signature(maker).parameters[name].default)
        return maker(*args, **kwargs)._with(name=maker.__name__.replace("_", "-"))

    return make


def check_size(states: int, outcomes: float, advice: str) -> None:
    """Refuse a model that `MDP.from_function` could not finish building, before it starts."""
    size = _STATE_BYTES * states + _OUTCOME_BYTES * outcomes
    checks.fits_in_memory("This model", size, advice)
    if states > MOST_STATES:
        raise SterlingError(
            f"This model would have {states:,} states, and a problem of the catalog has at most "
            f"{MOST_STATES:,}. {advice}"
        )


def _check_like(name: str, value: Any, default: Any) -> None:
    if isinstance(default, bool):
        checks.flag(name, value)
    elif type(default) in (int, float) and not (name == "discount" and value is None):
        checks.number(name, value)
    elif isinstance(default, tuple | Mapping):
        items = value.values() if isinstance(value, Mapping) else value
        if isinstance(default, Mapping) != isinstance(value, Mapping) or np.ndim(value) > 1:
            items = None
        if not isinstance(items, Collection) or isinstance(items, str) or not len(items):
            raise SterlingError(f"{name} must be like {default!r}, not {value!r}.")
        for item in items:
            checks.number(f"Each of {name}", item)
